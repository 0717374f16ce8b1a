//! A running command.

use std::io::{PipeReader, PipeWriter};
use std::thread;
use std::time::Instant;

use stockade_policy::{Isolation, Plan, agent_settings};
use stockade_sandbox::{End, Ending, Limit, Stopper, Tree};

use crate::network::Pass;
use crate::private::PrivateFolders;
use crate::streams::{Meter, Wiring, capture};
use crate::{Error, Outcome, Terminal};

/// How much of each stream is captured when the policy sets no output limit.
const DEFAULT_CAPTURE: u64 = 4 << 20;

/// A confined command and all that it has started, like [`std::process::Child`].
///
/// Unlike that one, it ends the whole tree when it is dropped.
pub struct Child {
    /// The command's standard input, if it was piped.
    pub stdin: Option<PipeWriter>,
    /// Its standard output, if it was piped.
    pub stdout: Option<PipeReader>,
    /// Its standard error, if it was piped.
    pub stderr: Option<PipeReader>,
    /// Its terminal, if it was given one.
    pub terminal: Option<Terminal>,
    // Dropped in this order: the tree is gone before its private folders are released.
    tree: Tree,
    parts: Parts,
    meter: Meter,
    outcome: Option<Outcome>,
}

/// What a run holds besides its tree and its streams.
pub(crate) struct Parts {
    pub plan: Plan,
    pub private: Option<PrivateFolders>,
    pub pass: Pass,
    pub started: Instant,
    pub shell: Option<String>,
}

/// Ends or signals a [`Child`] from any thread. Once the run is over it does nothing.
#[derive(Clone, Debug)]
pub struct Switch(Stopper);

impl Switch {
    /// Ends the whole tree at once. The outcome is then [`Cancelled`](crate::Status::Cancelled).
    pub fn kill(&self) {
        self.0.stop(End::Cancelled);
    }

    /// Like [`kill`](Self::kill), for a caller that keeps the time itself. The outcome is then
    /// [`TimedOut`](crate::Status::TimedOut).
    pub fn time_out(&self) {
        self.0.stop(End::TimedOut);
    }

    /// Sends a signal to the command. On Linux, one in a session of its own gets it with its whole process group.
    #[cfg(unix)]
    pub fn signal(&self, number: i32) {
        self.0.signal(number);
    }
}

impl Child {
    pub(crate) fn new(
        tree: Tree,
        mut wiring: Wiring,
        terminal: Option<Terminal>,
        parts: Parts,
    ) -> Result<Child, Error> {
        let max_output = parts.plan.limits.max_output.unwrap_or(u64::MAX);
        let meter = wiring.meter(max_output, &tree.stopper()).map_err(Error::io("start a thread"))?;
        let [stdout, stderr] = wiring.outputs;
        Ok(Child { stdin: wiring.stdin, stdout, stderr, terminal, tree, parts, meter, outcome: None })
    }

    /// The plan that it runs under.
    pub fn plan(&self) -> &Plan {
        &self.parts.plan
    }

    /// The command's process id as the host knows it. One that is over may have none.
    pub fn id(&mut self) -> Result<Option<u32>, Error> {
        Ok(self.tree.id()?)
    }

    /// For a program of the caller's own that only waits. Meanwhile, limits that are kept by measuring the
    /// tree are looked at once a second.
    pub fn set_idle(&self, is_idle: bool) {
        self.tree.set_idle(is_idle);
    }

    /// A way to end it while another thread waits for it.
    pub fn switch(&self) -> Switch {
        Switch(self.tree.stopper())
    }

    /// What confines the command.
    pub fn isolation(&self) -> Isolation {
        self.tree.isolation()
    }

    /// Ends the whole tree at once. The outcome is then [`Cancelled`](crate::Status::Cancelled).
    pub fn kill(&self) {
        self.switch().kill();
    }

    /// Sends a signal to the command.
    #[cfg(unix)]
    pub fn signal(&self, number: i32) {
        self.switch().signal(number);
    }

    /// Closes the command's piped input, and waits until its whole tree is gone.
    pub fn wait(&mut self) -> Result<Outcome, Error> {
        self.stdin = None;
        let ending = self.tree.wait()?;
        Ok(self.finish(ending))
    }

    /// The outcome, if the run is over.
    pub fn try_wait(&mut self) -> Result<Option<Outcome>, Error> {
        let ending = self.tree.try_wait()?.filter(|ending| is_cut_short(ending) || self.meter.is_drained());
        Ok(ending.map(|ending| self.finish(ending)))
    }

    /// Like [`wait`](Self::wait), and captures the piped output. Unless the policy limits output, the
    /// first 4 MiB of each stream are kept, and the outcome says if there was more.
    pub fn wait_with_output(mut self) -> Result<Outcome, Error> {
        let limit = self.parts.plan.limits.max_output.unwrap_or(DEFAULT_CAPTURE);
        let start = |pipe: Option<PipeReader>| {
            let reader = pipe.map(|pipe| thread::Builder::new().spawn(move || capture(pipe, limit)));
            reader.transpose().map_err(Error::io("start a thread"))
        };
        let readers = [start(self.stdout.take())?, start(self.stderr.take())?];
        let mut outcome = self.wait()?;
        for (reader, kept) in readers.into_iter().zip([&mut outcome.stdout, &mut outcome.stderr]) {
            if let Some(reader) = reader {
                let captured = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                let (bytes, more) = captured.map_err(Error::io("read the command's output"))?;
                *kept = bytes;
                outcome.truncated |= more;
            }
        }
        Ok(outcome)
    }

    fn finish(&mut self, mut ending: Ending) -> Outcome {
        if let Some(outcome) = &self.outcome {
            return outcome.clone();
        }
        let duration = self.parts.started.elapsed();
        if !is_cut_short(&ending) {
            self.meter.drain();
            // A short command can be over before its output has been counted.
            if self.meter.exceeded() {
                ending.end = End::LimitExceeded(Limit::Output);
            }
        }
        self.parts.private = None;
        ending.denials.extend(self.parts.pass.end());
        let mut outcome = Outcome::new(ending, duration, self.isolation());
        outcome.truncated = self.meter.exceeded();
        outcome.shell = self.parts.shell.take();
        let settings = agent_settings(&self.parts.plan.workspace, &self.parts.plan.cwd).into_iter();
        let new = settings.filter(|path| !self.parts.plan.agent_settings.contains(path));
        outcome.new_settings = new.map(|path| path.to_string_lossy().into_owned()).collect();
        self.outcome.insert(outcome).clone()
    }
}

/// A run that was cut short does not wait for a reader that has stopped reading.
fn is_cut_short(ending: &Ending) -> bool {
    matches!(ending.end, End::TimedOut | End::Cancelled)
}

impl std::fmt::Debug for Child {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Child")
            .field("workspace", &self.parts.plan.workspace)
            .field("outcome", &self.outcome)
            .finish_non_exhaustive()
    }
}
