//! One confined PowerShell process, which runs `host.ps1` and through that one script.
//!
//! They talk in exchanges: a [message] on standard input, and then on each output stream whatever came of
//! it, a marker and a verdict. The first sets the host up, and the last is the script.

mod blueprint;
mod capture;
mod job;
mod message;

use std::hash::{BuildHasher, RandomState};
use std::io::{PipeReader, Read, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Map;
use stockade_command::{Child, Command, Error, Outcome, Refusal, Status, Stdio};

use crate::admit::{MAX_OUTPUT, Terms};
use crate::{COMMANDS, Cancel, denied};
pub(crate) use blueprint::Blueprint;
use blueprint::Likeness;
use capture::Capture;
pub(crate) use job::Job;
use job::setup;

const CODE: [&str; 2] = [include_str!("rules.ps1"), include_str!("host.ps1")];

/// Scripts that take a waiting host through what real ones need, so that .NET has compiled it.
const WARM_UP: &str = include_str!("warm-up.ps1");

/// For PowerShell to load, which is not taken from the script's time.
const START_TIME: Duration = Duration::from_secs(60);

/// How often a silent host is looked at. On Windows, its streams may stay open until its end is noticed.
const PATIENCE: Duration = Duration::from_millis(250);

/// What came of an exchange. Without a verdict, the host has ended.
pub(crate) struct Reply {
    verdict: Option<String>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    truncated: bool,
}

impl Reply {
    fn exit_code(&self) -> Option<i32> {
        self.verdict.as_ref()?.strip_prefix("exit ")?.parse().ok()
    }

    fn fill(self, mut outcome: Outcome) -> Outcome {
        (outcome.stdout, outcome.stderr, outcome.truncated) = (self.stdout, self.stderr, self.truncated);
        outcome
    }
}

/// Dropping it ends the process and removes its private folder.
pub(crate) struct PowerShell {
    child: Child,
    /// What has been read, with the stream's index.
    chunks: Receiver<(usize, Vec<u8>)>,
    marker: String,
    /// The first message, until it has been sent.
    setup: Option<Vec<u8>>,
    likeness: Likeness,
}

impl PowerShell {
    pub fn start(Blueprint { planned, likeness, .. }: Blueprint) -> Result<PowerShell, Refusal> {
        let marker = format!("<stockade-{:016x}>", RandomState::new().hash_one(0));
        let setup = setup(&marker, &planned.modules, &likeness)?;

        // The code is an argument, which no script can change and no execution policy applies to.
        let code =
            CODE.iter().flat_map(|file| file.lines()).map(str::trim).filter(|line| !line.starts_with('#'));
        let mut child = Command::new(&planned.executable)
            .args(["-NoLogo", "-NoProfile", "-NonInteractive"])
            .args(["-ExecutionPolicy", "Bypass"].iter().filter(|_| cfg!(windows)))
            .args(["-Command", &code.collect::<Vec<_>>().join("\n")])
            .detach()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .under(planned.plan)
            .spawn()?;
        let (sender, chunks) = sync_channel(16);
        for (index, pipe) in [child.stdout.take(), child.stderr.take()].into_iter().flatten().enumerate() {
            let sender = sender.clone();
            thread::Builder::new()
                .spawn(move || forward(index, pipe, &sender))
                .map_err(Error::io("start a thread"))?;
        }
        Ok(PowerShell { child, chunks, marker, setup: Some(setup), likeness })
    }

    pub fn fits(&self, blueprint: &Blueprint) -> bool {
        self.likeness == blueprint.likeness
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn warm(mut self, cancel: &Cancel) -> Result<PowerShell, Refusal> {
        cancel.arm(self.child.switch());
        self.set_up()?;
        let parameters =
            serde_json::json!({ "text": "name,size\nb,2\na,1", "count": 2, "more": [{ "on": true }] });
        for script in WARM_UP.split("\n# Next") {
            let terms =
                Terms { commands: COMMANDS.map(Into::into).into(), time: START_TIME, max_output: MAX_OUTPUT };
            let job = Job::new(script, parameters.as_object().unwrap_or(&Map::new()), terms, false)?;
            let reply = self.exchange(job, false)?;
            if reply.exit_code() != Some(0) {
                return Err(not_started(&reply));
            }
        }
        self.child.set_idle(true);
        Ok(self)
    }

    /// Returns the reply if the host was cancelled on the way.
    fn set_up(&mut self) -> Result<Option<Reply>, Refusal> {
        let Some(message) = self.setup.take() else { return Ok(None) };
        let reply = self.exchange(Job { message, time: START_TIME, max_output: 4096 }, false)?;
        match reply.verdict.as_deref() {
            Some("ready") => Ok(None),
            None if matches!(self.child.wait()?.status, Status::Cancelled | Status::LimitExceeded) => {
                Ok(Some(reply))
            }
            _ => Err(not_started(&reply)),
        }
    }

    /// Runs the host's one script.
    pub fn run(&mut self, job: Job, cancel: &Cancel) -> Result<Reply, Refusal> {
        cancel.arm(self.child.switch());
        self.child.set_idle(false);
        let reply = self.set_up()?.map_or_else(|| self.exchange(job, true), Ok)?;
        // Without the syntax rules there are no denials, and a script could make one up after it has run.
        match reply.verdict.as_ref().and_then(|verdict| verdict.strip_prefix("denied ")) {
            Some(reason) if self.likeness.is_restricted() => Err(denied(reason)),
            _ => Ok(reply),
        }
    }

    /// The outcome before the host is gone, if nothing that the host could still do or tell would matter.
    pub fn answer_early(&self, reply: Reply) -> Result<Outcome, Reply> {
        if reply.exit_code() != Some(0) || !self.likeness.grant.write.is_empty() {
            return Err(reply);
        }
        Ok(reply.fill(Outcome::exited(0, self.child.isolation())))
    }

    /// Ends the host, and waits until it and its private folder are gone.
    pub fn finish(mut self, reply: Reply) -> Result<Outcome, Refusal> {
        if reply.verdict.is_some() {
            self.child.kill();
        }
        let mut outcome = self.child.wait()?;
        if let Some(code) = reply.exit_code() {
            (outcome.status, outcome.exit_code) = (Status::Exited, Some(code));
            (outcome.signal, outcome.limit) = (None, None);
        }
        if reply.verdict.as_deref().is_some_and(|verdict| verdict.starts_with("timeout")) {
            (outcome.status, outcome.exit_code, outcome.signal) = (Status::TimedOut, None, None);
        }
        // They name flags of `stockade run`, which do nothing for a script.
        outcome.denials.iter_mut().for_each(|denial| denial.grant = None);
        Ok(reply.fill(outcome))
    }

    /// After the last message the input is closed, so that a program which reads it does not wait.
    fn exchange(&mut self, job: Job, is_last: bool) -> Result<Reply, Refusal> {
        let input = match is_last {
            true => self.child.stdin.take().map(Ok),
            false => self.child.stdin.as_ref().map(|input| input.try_clone()),
        };
        // A thread, because a host that has stopped reading must still run out of time.
        let send = |mut input: std::io::PipeWriter| {
            thread::Builder::new().spawn(move || input.write_all(&job.message))
        };
        input.map(|input| input.and_then(send)).transpose().map_err(Error::io("write to PowerShell"))?;

        let mut deadline = Some(Instant::now() + job.time);
        let mut streams = [(); 2].map(|()| Capture::new(&self.marker, job.max_output));
        while streams.iter().any(|stream| stream.verdict().is_none()) {
            if deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                self.child.switch().time_out();
            }
            let left =
                deadline.map_or(PATIENCE, |deadline| deadline.saturating_duration_since(Instant::now()));
            match self.chunks.recv_timeout(left.min(PATIENCE)) {
                Ok((index, chunk)) => streams[index].feed(&chunk),
                Err(RecvTimeoutError::Timeout) => drop(self.child.try_wait()?),
                Err(RecvTimeoutError::Disconnected) if self.child.try_wait()?.is_some() => break,
                // A script can close its streams and go on, so its time must still be kept.
                Err(RecvTimeoutError::Disconnected) => thread::sleep(Duration::from_millis(2)),
            }
        }
        let verdict = streams[1].verdict().and(streams[0].verdict());
        let [(stdout, more), (stderr, more_errors)] = streams.map(Capture::finish);
        let truncated = more || more_errors || verdict.as_deref() == Some("timeout cut");
        Ok(Reply { verdict, stdout, stderr, truncated })
    }
}

fn forward(index: usize, mut pipe: PipeReader, chunks: &SyncSender<(usize, Vec<u8>)>) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match pipe.read(&mut buffer) {
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            Ok(length @ 1..) if chunks.send((index, buffer[..length].into())).is_ok() => {}
            _ => return,
        }
    }
}

fn not_started(reply: &Reply) -> Refusal {
    let said = String::from_utf8_lossy(if reply.stderr.is_empty() { &reply.stdout } else { &reply.stderr });
    let source = std::io::Error::other(
        Some(said.trim()).filter(|said| !said.is_empty()).unwrap_or("it gave no answer"),
    );
    Error::Io { step: "start PowerShell".into(), source }.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_code_can_travel_as_an_argument_on_windows() {
        let code = super::CODE.concat();
        assert!(code.is_ascii() && !code.contains('"') && code.len() < 30_000);
    }
}
