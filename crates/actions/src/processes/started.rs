//! The programs that `startProcess` has started.
//!
//! Their lane holds them. So that another stockade can know them too, each has an empty file named by
//! its id in the workspace's private folder, which commands cannot reach. It is locked while the run lasts.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use stockade_command::{Child, Switch};
use stockade_policy::Plan;
use stockade_sandbox::lock;

use crate::error::{Result, Step};

/// How long an ended program is remembered.
const MEMORY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Default)]
pub(crate) struct Started(Mutex<Runs>);

#[derive(Debug, Default)]
struct Runs {
    live: Vec<Run>,
    ever: BTreeSet<u32>,
}

#[derive(Debug)]
struct Run {
    id: u32,
    switch: Switch,
    waiter: JoinHandle<()>,
}

impl Started {
    /// Keeps a run until it ends.
    pub fn adopt(&self, mut child: Child, id: u32) -> Result<()> {
        let folder = folder(child.plan());
        for (path, is_running) in records(child.plan()) {
            let age =
                path.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
            if !is_running && age.is_some_and(|age| age > MEMORY) {
                let _ = fs::remove_file(path);
            }
        }
        let record = || {
            let file =
                fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(id.to_string())))?;
            file.lock().map(|()| file)
        };
        let record = record().step("record the program in", folder.display())?;
        let switch = child.switch();
        let waiter =
            thread::Builder::new().spawn(move || drop((child.wait(), record))).step("start", "a thread")?;
        let mut runs = self.runs();
        runs.live.retain(|run| !run.waiter.is_finished());
        runs.live.push(Run { id, switch, waiter });
        runs.ever.insert(id);
        Ok(())
    }

    /// The ids of those that still run, from this lane or in this plan's workspace.
    pub fn running(&self, plan: &Plan) -> BTreeSet<u32> {
        let recorded = records(plan)
            .filter(|record| record.1)
            .filter_map(|(path, _)| path.file_name()?.to_str()?.parse().ok());
        let runs = self.runs();
        runs.live.iter().filter(|run| !run.waiter.is_finished()).map(|run| run.id).chain(recorded).collect()
    }

    /// Whether one has had this id, even if it has ended.
    pub fn knows(&self, plan: &Plan, id: u32) -> bool {
        self.runs().ever.contains(&id) || folder(plan).join(id.to_string()).exists()
    }

    pub fn wait(&self) {
        let live = std::mem::take(&mut self.runs().live);
        live.into_iter().for_each(|run| drop(run.waiter.join()));
    }

    fn runs(&self) -> MutexGuard<'_, Runs> {
        lock(&self.0)
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.runs().live.iter().for_each(|run| run.switch.kill());
        self.wait();
    }
}

fn folder(plan: &Plan) -> PathBuf {
    plan.private.root.join("started")
}

/// Each record, and whether its run lasts.
fn records(plan: &Plan) -> impl Iterator<Item = (PathBuf, bool)> {
    let is_locked = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    let entries = fs::read_dir(folder(plan)).into_iter().flatten().flatten();
    entries.map(move |entry| (entry.path(), File::open(entry.path()).is_ok_and(is_locked)))
}
