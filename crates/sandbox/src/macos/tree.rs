//! The caller's handle on a run.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, getpgrp, getpid, waitpid};
use stockade_policy::Isolation;

use super::channel::{Channel, HEARTBEAT};
use super::invocation::Invocation;
use super::job_control::{self, JobControl};
use super::members::{Census, Mark};
use super::{sys, warden};
use crate::unix::message::{Event, Failure, Request};
use crate::{End, Ending, Error, Launch};

/// A confined command and all its descendants. Dropping it ends them.
pub struct Tree {
    stopper: Stopper,
    job_control: JobControl,
    mark: Mark,
    warden: Pid,
    is_reaped: bool,
    id: Option<u32>,
    state: State,
}

enum State {
    Starting,
    Running,
    Refused(Failure),
    Ended(Ending),
    Survived(String),
    WardenDied,
}

/// Ends or signals a [`Tree`] from any thread. Once the tree is gone it does nothing.
#[derive(Clone, Debug)]
pub struct Stopper {
    channel: Arc<Channel>,
    own_session: bool,
}

impl Stopper {
    /// Ends the whole tree, and gives `end` as the reason.
    pub fn stop(&self, end: End) {
        self.channel.ask(Request::Stop(end));
    }

    /// Sends a signal to the command, or in a session of its own to its process group.
    pub fn signal(&self, number: i32) {
        self.channel.ask(Request::Signal { number, whole_group: self.own_session });
    }
}

impl Tree {
    /// Starts a warden, and waits for its word that the sandbox stands.
    pub(super) fn start(launch: &Launch<'_>, invocation: &Invocation, mark: Mark) -> Result<Tree, Error> {
        let failed = |step| move |source| Error::Os { step, source };
        let job_control = JobControl::new(launch).map_err(failed("take over signals"))?;
        let (ours, channel) = Channel::pair().map_err(failed("make a socket pair"))?;
        let (seat, caller, caller_group) = (&job_control.seat, getpid(), getpgrp());
        let orders = warden::Orders { launch, invocation, mark, seat, channel, caller, caller_group };
        // SAFETY: the warden only allocates and makes system calls; all else was prepared for it.
        let warden = unsafe { sys::fork(|| warden::run(&orders)) }.map_err(failed("start a process"))?;
        drop(orders);
        let stopper = Stopper { channel: Arc::new(ours), own_session: launch.own_session };
        let mut tree =
            Tree { stopper, job_control, mark, warden, is_reaped: false, id: None, state: State::Starting };
        while matches!(tree.state, State::Starting) {
            tree.listen(HEARTBEAT);
        }
        tree.ending().map(|_| tree)
    }

    /// The command's process id on the host, unless it is over.
    pub fn id(&mut self) -> Result<Option<u32>, Error> {
        self.stopper.channel.ask(Request::Identify);
        while self.id.is_none() && self.ending()?.is_none() {
            self.listen(HEARTBEAT);
        }
        Ok(self.id)
    }

    /// While it is idle, the tree is measured against its limits only once a second.
    pub fn set_idle(&self, is_idle: bool) {
        self.stopper.channel.ask(Request::Idle(is_idle));
    }

    /// What confines it.
    pub fn isolation(&self) -> Isolation {
        Isolation::Seatbelt
    }

    /// A way to end it while another thread waits for it.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Waits until every process is gone.
    pub fn wait(&mut self) -> Result<Ending, Error> {
        loop {
            match self.ending()? {
                Some(ending) => return Ok(ending),
                None => self.listen(HEARTBEAT),
            };
        }
    }

    /// The ending, if every process is gone.
    pub fn try_wait(&mut self) -> Result<Option<Ending>, Error> {
        while matches!(self.state, State::Running) && self.listen(Duration::ZERO) {}
        self.ending()
    }

    fn ending(&self) -> Result<Option<Ending>, Error> {
        match &self.state {
            State::Starting | State::Running => Ok(None),
            State::Ended(ending) => Ok(Some(ending.clone())),
            State::Refused(Failure::Unusable(reason)) => Err(Error::Unavailable { reason: reason.clone() }),
            State::Refused(Failure::Setup(cause)) => Err(Error::Setup(cause.clone())),
            State::Survived(cause) => Err(Error::Os {
                step: "end the command's processes",
                source: io::Error::other(cause.clone()),
            }),
            State::WardenDied => Err(Error::SupervisorDied),
        }
    }

    /// Acts on the warden's next message or its death, and says whether there was either.
    fn listen(&mut self, patience: Duration) -> bool {
        let channel = self.stopper.channel.clone();
        sys::await_input(channel.as_fd(), self.job_control.signals.as_ref().map(AsFd::as_fd), patience);
        self.job_control.pass_on_signals(&channel, self.warden);
        // In this order, so that its last words are heard.
        self.reap(WaitOptions::NOHANG);
        let event = match channel.has_news(Duration::ZERO) {
            true => channel.receive(),
            false if self.is_reaped => None,
            false => return false,
        };
        match event {
            Some(Event::Started | Event::Continued) => self.state = State::Running,
            Some(Event::Command(id)) => self.id = Some(id as u32),
            Some(Event::Stopped(signal)) => self.job_control.follow_stop(signal, &channel, self.warden),
            Some(Event::Ended(ending)) => self.finish(State::Ended(ending)),
            Some(Event::Failed(failure)) if matches!(self.state, State::Starting) => {
                self.finish(State::Refused(failure))
            }
            Some(Event::Failed(_)) | None => self.take_over(),
        }
        true
    }

    /// Ends the tree in the place of a warden that could not.
    fn take_over(&mut self) {
        let mut census = Census::new(self.mark);
        if let Some(terminal) = &self.job_control.seat.terminal {
            job_control::take_back(terminal, &census.members().unwrap_or_default(), getpgrp());
        }
        self.finish(
            census.end_all().map_or_else(|error| State::Survived(error.to_string()), |()| State::WardenDied),
        );
    }

    fn finish(&mut self, state: State) {
        self.state = state;
        self.reap(WaitOptions::empty());
    }

    /// An error means that another part of the caller has reaped it.
    fn reap(&mut self, options: WaitOptions) {
        self.is_reaped =
            self.is_reaped || !matches!(retry_on_intr(|| waitpid(Some(self.warden), options)), Ok(None));
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.stopper.stop(End::Cancelled);
        let _ = self.wait();
    }
}
