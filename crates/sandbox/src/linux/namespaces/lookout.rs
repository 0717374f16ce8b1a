//! Keeps up the protection that mounts cannot hold by themselves: on names that do not exist yet, and on
//! files that the host replaces, which takes the mount on them along.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, StatVfsMountFlags, fstatvfs};
use stockade_policy::git::{Mend, new_names};
use stockade_policy::{Access, Kind, Plan, Rule, Source, covers};

use super::Mounter;
use super::cover::cover_again;
use super::exposure::Config;
use super::notices::Notices;
use crate::DenialKind;
use crate::git::mend_all;
use crate::linux::git_config::Folders;
use crate::linux::supervisor::Denials;
use crate::linux::sys::lock;
use crate::linux::sys::open_resolved;

/// Most runs are over by then, and never pay for a watch.
const DELAY: Duration = Duration::from_millis(2);
/// How often it looks unasked, with notices and without.
const INTERVALS: [Duration; 2] = [Duration::from_millis(500), Duration::from_millis(10)];
/// A name that the host has taken away for longer than this is not being replaced.
const ABSENCE: Duration = Duration::from_secs(1);

/// What a sandbox keeps for the lookouts of all its runs.
pub(in crate::linux) struct Post {
    mounter: Mounter,
    notices: Option<Notices>,
}

pub(in crate::linux) struct Lookout<'a> {
    plan: &'a Plan,
    post: &'a mut Post,
    folders: &'a Folders,
    denials: Denials,
    next_look: Instant,
    /// From the first look on.
    watched: Option<Watched<'a>>,
}

struct Watched<'a> {
    /// Each rule that takes writing away, and since when the host has left its path missing.
    rules: Vec<(&'a Rule, Option<Instant>)>,
    configs: Vec<Config>,
}

impl Post {
    pub fn new(mounter: Mounter) -> Post {
        Post { mounter, notices: None }
    }

    /// Whether a plan protects anything inside a write root.
    pub fn is_needed(plan: &Plan) -> bool {
        guarded(plan).next().is_some()
    }

    pub fn close(&mut self) {
        self.notices = None;
    }
}

fn guarded(plan: &Plan) -> impl Iterator<Item = &Rule> {
    plan.steps().filter(|(_, around)| *around == Access::Write).map(|(rule, _)| rule)
}

pub(in crate::linux) fn is_read_only(path: &Path) -> rustix::io::Result<bool> {
    Ok(fstatvfs(open_resolved(CWD, path)?)?.f_flag.contains(StatVfsMountFlags::RDONLY))
}

impl<'a> Lookout<'a> {
    pub fn new(plan: &'a Plan, post: &'a mut Post, folders: &'a Folders, denials: Denials) -> Lookout<'a> {
        Lookout { plan, post, folders, denials, next_look: Instant::now() + DELAY, watched: None }
    }

    pub fn next_look(&self) -> Instant {
        self.next_look
    }

    pub fn notices(&self) -> Option<BorrowedFd<'_>> {
        self.watched.as_ref().and(self.post.notices.as_ref()).map(AsFd::as_fd)
    }

    /// Does what is due. `false` means that the command cannot be kept from a protected file any more.
    pub fn look(&mut self, has_notices: bool) -> bool {
        let is_due = Instant::now() >= self.next_look;
        if !(has_notices && self.take_notices() || is_due) {
            return true;
        }
        if self.watched.is_none() {
            self.post.notices = self.post.notices.take().or_else(Notices::new);
            // Those are from between two runs.
            self.take_notices();
            let configs = self.plan.mounted_git_configs().map(Config::new).collect();
            self.watched =
                Some(Watched { rules: guarded(self.plan).map(|rule| (rule, None)).collect(), configs });
        }
        let is_watching = self.watch_folders();
        let turn = lock(&self.folders.turn);
        let holds = self.cover_again() && {
            self.take_notices();
            self.settle_configs(true)
        };
        drop(turn);
        self.set_aside_new_names();
        // What came meanwhile has been noted, and may need another look.
        let is_behind = self
            .watched
            .iter()
            .flat_map(|watched| &watched.configs)
            .any(|it| it.is_exposed() && it.path.exists());
        self.next_look = Instant::now() + INTERVALS[usize::from(!is_watching || is_behind)];
        holds
    }

    /// The last look, once the tree is gone.
    pub fn finish(mut self) {
        if self.watched.is_some() {
            self.take_notices();
            for config in self.watched.iter_mut().flat_map(|it| &mut it.configs) {
                // The host may have replaced it since the last look.
                if config.is_exposed()
                    && is_read_only(&config.path) == Ok(false)
                    && config.part_from_links().is_err()
                {
                    self.denials.record(DenialKind::Unmended, text(&config.path), None);
                }
            }
            self.settle_configs(false);
        }
        self.set_aside_new_names();
    }

    /// Says whether any of them concerns a protected path.
    fn take_notices(&mut self) -> bool {
        let notices = self.post.notices.as_mut().map(Notices::take).unwrap_or_default();
        let Some(Watched { rules, configs }) = &mut self.watched else { return false };
        configs.iter_mut().for_each(|config| notices.iter().for_each(|notice| config.note(notice)));
        let concerns = |path: &Path| {
            path.as_os_str().is_empty() || rules.iter().any(|(rule, _)| covers(path, &rule.path))
        };
        notices.iter().any(|notice| concerns(&notice.path))
    }

    /// Watches the nearest folder that exists above each path. Says whether all could be.
    fn watch_folders(&mut self) -> bool {
        let (Some(notices), Some(watched)) = (&mut self.post.notices, &self.watched) else { return false };
        let mut folders: Vec<&Path> =
            watched.rules.iter().filter_map(|(rule, _)| rule.path.parent()).collect();
        // Two renames over one name make one notice, unless another comes between them.
        folders.extend(watched.configs.first().map(|_| &*self.plan.workspace));
        folders.dedup();
        folders.into_iter().all(|folder| {
            let has_config = watched.configs.iter().any(|config| config.path.parent() == Some(folder));
            let nearest = folder.ancestors().find(|folder| folder.is_dir());
            nearest.is_some_and(|nearest| notices.watch(nearest, has_config && nearest == folder))
        })
    }

    /// The rules whose mounts the host has taken away.
    fn uncovered(&mut self) -> Vec<&'a Rule> {
        let rules = self.watched.iter_mut().flat_map(|it| &mut it.rules);
        let mut found = Vec::new();
        for (rule, missing_since) in rules.filter(|(rule, _)| rule.kind != Kind::Missing) {
            match is_read_only(&rule.path) {
                Ok(true) => {}
                Ok(false) if is_new_again(rule, missing_since.take()) => {
                    let mend = Mend::SetAside(rule.path.clone());
                    self.denials.extend(mend_all(self.plan, || [mend.clone()].into()));
                    *missing_since = Instant::now().checked_sub(ABSENCE);
                }
                Ok(false) => found.push(*rule),
                Err(_) => _ = missing_since.get_or_insert_with(Instant::now),
            }
        }
        found
    }

    fn cover_again(&mut self) -> bool {
        let uncovered = self.uncovered();
        let Some(Watched { configs, .. }) = &mut self.watched else { return true };
        if uncovered.is_empty() && !configs.iter().any(Config::is_held) {
            return true;
        }
        let faults = cover_again(self.plan, &self.post.mounter, &uncovered, configs);
        faults.iter().for_each(|(kind, path)| self.denials.record(*kind, text(path), None));
        faults.is_empty()
    }

    fn settle_configs(&mut self, is_running: bool) -> bool {
        let exposed = self.watched.iter().flat_map(|watched| &watched.configs).filter(|it| it.is_exposed());
        let with_writers: Vec<PathBuf> = exposed
            .filter(|config| is_running && config.keeps_a_writer())
            .map(|it| it.path.clone())
            .collect();
        if let Some(config) = with_writers.first() {
            // It is settled once the tree, and with it the writer, is gone.
            self.denials.record(DenialKind::Exposed, text(config), None);
            return false;
        }
        let is_covered = |config: &Config| !is_running || is_read_only(&config.path) == Ok(true);
        let configs = self.watched.iter().flat_map(|watched| &watched.configs);
        let covered: Vec<bool> =
            configs.map(|config| config.is_due(is_running) && is_covered(config)).collect();
        self.take_notices();
        for (config, was_covered) in
            self.watched.iter_mut().flat_map(|watched| &mut watched.configs).zip(covered)
        {
            let kind = match was_covered.then(|| config.settle(self.plan, self.folders, is_covered)) {
                None | Some(Ok(false)) => continue,
                Some(Ok(true)) => DenialKind::SetAside,
                Some(Err(_)) => DenialKind::Unmended,
            };
            self.denials.record(kind, text(&config.path), None);
        }
        true
    }

    fn set_aside_new_names(&self) {
        self.denials.extend(mend_all(self.plan, || new_names(self.plan)));
    }
}

/// Hooks that appear long after the host has removed the old ones are as suspect as any other new ones.
fn is_new_again(rule: &Rule, missing_since: Option<Instant>) -> bool {
    (rule.source, rule.kind) == (Source::Git, Kind::Folder)
        && missing_since.is_some_and(|since| since.elapsed() >= ABSENCE)
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}
