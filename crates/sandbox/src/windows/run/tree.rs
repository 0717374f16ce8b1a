//! The caller's handle on a run.

use std::fs::File;
use std::io::Write;
use std::os::windows::io::OwnedHandle;
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use stockade_policy::{Isolation, Plan};

use super::describe;
use super::network::Relay;
use super::program::Unrunnable;
use super::state::Lease;
use super::streams::Relays;
use super::watch::Control;
use crate::git::Repairs;
use crate::windows::win32::console;
use crate::windows::win32::desktop::Desktop;
use crate::windows::win32::job::Job;
use crate::windows::win32::process::Process;
use crate::{End, Ending, Error};

/// The number of SIGINT, so that Ctrl-C gives the same status on every system.
const INTERRUPT: i32 = 2;

/// A confined command and all its descendants. Dropping it ends them.
pub struct Tree {
    stopper: Stopper,
    id: Option<u32>,
    watcher: Option<JoinHandle<Result<Ending, Error>>>,
    ending: Option<Ending>,
}

/// Ends a [`Tree`] from any thread. Once the tree is gone it does nothing.
#[derive(Clone, Debug)]
pub struct Stopper(Weak<Control>);

impl Stopper {
    /// Ends the whole tree, and gives `end` as the reason.
    pub fn stop(&self, end: End) {
        if let Some(control) = self.0.upgrade() {
            control.stop(end);
        }
    }
}

/// All that belongs to a command that has started.
pub(super) struct Running {
    pub process: Process,
    pub plan: Plan,
    pub repairs: Repairs,
    /// A copy of its standard error.
    pub errors: OwnedHandle,
    /// What to add there if it fails.
    pub hint: Option<&'static str>,
    pub relays: Relays,
    /// The pins, the relay, the desktop and the profile, which must last until the last process is gone.
    pub held: (Vec<File>, Option<Relay>, Option<Desktop>, Lease),
}

impl Tree {
    /// A thread does the watching, so that the limits hold whether or not the caller waits.
    pub(super) fn watch(job: Job, running: Running, stand_in: bool) -> Result<Tree, Error> {
        let control = Arc::new(Control::new(job));
        let stopper = Stopper(Arc::downgrade(&control));
        if stand_in {
            let stopper = stopper.clone();
            console::on_interrupt(move || stopper.stop(End::Signaled(INTERRUPT)))
                .map_err(Error::os("take over Ctrl-C"))?;
        }
        Tree::of(stopper, Some(running.process.id), move || {
            let Running { process, plan, repairs, errors, hint, relays, held } = running;
            let mut ending =
                control.watch(&process, &plan.limits).map_err(Error::os("wait for the command"))?;
            drop(held);
            ending.denials.extend(repairs.finish(&plan));
            say(errors, describe::advice(ending.end, hint));
            relays.drain();
            Ok(ending)
        })
    }

    /// A run that ends as a shell's does when it cannot start the program.
    pub(super) fn not_started(
        why: Unrunnable,
        streams: [OwnedHandle; 3],
        relays: Relays,
    ) -> Result<Tree, Error> {
        Tree::of(Stopper(Weak::new()), None, move || {
            let [input, output, errors] = streams;
            drop((input, output));
            say(errors, Some(&why.message));
            relays.drain();
            Ok(Ending { end: End::Exited(why.status), leftovers: 0, denials: Vec::new() })
        })
    }

    fn of(
        stopper: Stopper,
        id: Option<u32>,
        work: impl FnOnce() -> Result<Ending, Error> + Send + 'static,
    ) -> Result<Tree, Error> {
        let watcher = thread::Builder::new().spawn(work).map_err(Error::os("start a thread"))?;
        Ok(Tree { stopper, id, watcher: Some(watcher), ending: None })
    }

    /// The command's process id, unless it could not be started.
    pub fn id(&mut self) -> Result<Option<u32>, Error> {
        Ok(self.id)
    }

    /// A job object keeps the limits, at no cost while the tree is idle.
    pub fn set_idle(&self, _is_idle: bool) {}

    /// What confines it.
    pub fn isolation(&self) -> Isolation {
        Isolation::AppContainer
    }

    /// A way to end it while another thread waits for it.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Waits until every process is gone.
    pub fn wait(&mut self) -> Result<Ending, Error> {
        if let Some(watcher) = self.watcher.take() {
            self.ending = Some(watcher.join().map_err(|_| Error::SupervisorDied)??);
        }
        self.ending.clone().ok_or(Error::SupervisorDied)
    }

    /// The ending, if every process is gone.
    pub fn try_wait(&mut self) -> Result<Option<Ending>, Error> {
        match self.watcher.as_ref().is_none_or(JoinHandle::is_finished) {
            true => self.wait().map(Some),
            false => Ok(None),
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.stopper.stop(End::Cancelled);
        let _ = self.wait();
    }
}

/// Writes a last line to the command's standard error, and closes it. A full pipe that nobody reads
/// must not keep the run from ending.
fn say(errors: OwnedHandle, message: Option<&str>) {
    let Some(line) = message.map(|message| format!("stockade: {message}\n")) else { return };
    let (done, written) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || done.send(File::from(errors).write_all(line.as_bytes())));
    let _ = written.recv_timeout(Duration::from_secs(1));
}
