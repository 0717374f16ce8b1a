//! Waits for whatever ends a run, and passes signals and stops along meanwhile.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitOptions, getpgid, getppid, waitpid};

use super::{Orders, Run};
use crate::macos::channel::{HEARTBEAT, Word};
use crate::macos::members::Census;
use crate::macos::signals::Mask;
use crate::macos::{darwin, job_control, sys};
use crate::unix::job_control::Group;
use crate::unix::message::{Event, IDLE_INTERVAL, Request};
use crate::{End, Limit};

/// The pause between two measurements of memory and processes.
pub(in crate::macos) const SAMPLING_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Watch<'a> {
    orders: &'a Orders<'a>,
    run: &'a Run,
    is_stopped: bool,
    /// The signal of a stop that the caller has not heard of.
    untold: Option<i32>,
    /// Whether the caller has heard of a stop and not answered, and so may have stopped itself.
    caller_sleeps: bool,
}

impl<'a> Watch<'a> {
    pub fn new(orders: &'a Orders<'a>, run: &'a Run) -> Watch<'a> {
        Watch { orders, run, is_stopped: false, untold: None, caller_sleeps: false }
    }

    /// `None` means that the caller is gone.
    pub fn until_the_end(&mut self) -> Option<End> {
        let (channel, limits) = (&self.orders.channel, &self.orders.launch.plan.limits);
        let is_sampled = limits.memory.is_some() || limits.max_processes.is_some();
        let (started, mut sampled) = (Instant::now(), Instant::now());
        let mut census = Census::new(self.orders.mark);
        let mut interval = SAMPLING_INTERVAL;
        while self.caller_lives() {
            while self.run.children.take().is_some() {}
            if let Some(end) = self.follow_command() {
                return Some(end);
            }
            let time_left =
                limits.timeout.map_or(HEARTBEAT, |timeout| timeout.saturating_sub(started.elapsed()));
            if time_left.is_zero() {
                return Some(End::TimedOut);
            }
            if is_sampled && sampled.elapsed() >= interval {
                if let Some(limit) = self.exceeded(&mut census) {
                    return Some(End::LimitExceeded(limit));
                }
                sampled = Instant::now();
            }
            let patience = time_left.min(if is_sampled { interval.min(HEARTBEAT) } else { HEARTBEAT });
            let await_news = || sys::await_input(channel.as_fd(), Some(self.run.children.as_fd()), patience);
            if Mask::all().except(libc::SIGCHLD).during(await_news) {
                match channel.receive()? {
                    Word::Awake => self.caller_sleeps = false,
                    Word::Request(Request::Stop(end)) => return Some(end),
                    Word::Request(Request::Signal { number, whole_group }) => {
                        self.signal(number, whole_group)
                    }
                    Word::Request(Request::Identify) => {
                        channel.send(&Event::Command(self.run.command.as_raw_pid()))
                    }
                    Word::Request(Request::Idle(is_idle)) => {
                        interval = if is_idle { IDLE_INTERVAL } else { SAMPLING_INTERVAL }
                    }
                    Word::Request(Request::Foreground) => {
                        self.run.terminal.iter().for_each(|tty| job_control::hand_over(tty, self.run.command))
                    }
                }
            }
        }
        None
    }

    /// Gives the caller the last news, and wakes it until it answers: it may be only about to stop.
    pub fn tell(&mut self, event: &Event) {
        let channel = &self.orders.channel;
        channel.send(event);
        while self.caller_sleeps && self.caller_lives() {
            self.wake_caller();
            if channel.has_news(HEARTBEAT) {
                self.caller_sleeps = matches!(channel.receive(), Some(Word::Request(_)));
            }
        }
    }

    fn caller_lives(&self) -> bool {
        getppid() == Some(self.orders.caller)
    }

    fn wake_caller(&self) {
        sys::kill(self.orders.caller.as_raw_pid(), libc::SIGCONT);
    }

    /// Keeps a stand-in stopped for as long as the command is, and says if the command has ended.
    fn follow_command(&mut self) -> Option<End> {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        if let Ok(Some((_, status))) = waitpid(Some(self.run.command), options) {
            let end =
                status.exit_status().map(End::Exited).or(status.terminating_signal().map(End::Signaled));
            if end.is_some() {
                return end;
            }
            self.untold = status.stopping_signal();
            self.is_stopped = self.untold.is_some();
        }
        // One stop at a time, so that a caller which does not listen cannot fill the channel.
        if self.caller_sleeps && !self.is_stopped {
            self.wake_caller();
        } else if let Some(signal) =
            self.untold.take_if(|_| self.orders.launch.stand_in && !self.caller_sleeps)
        {
            self.orders.channel.send(&Event::Stopped(signal));
            self.caller_sleeps = true;
        }
        None
    }

    /// If the processes cannot be listed, the limit cannot be kept, and counts as passed.
    fn exceeded(&self, census: &mut Census) -> Option<Limit> {
        let limits = &self.orders.launch.plan.limits;
        let members = census.members().ok();
        let count = members.as_ref().map_or(usize::MAX, Vec::len);
        if limits.max_processes.is_some_and(|most| count > most as usize) {
            return Some(Limit::Processes);
        }
        let most = limits.memory?;
        let used =
            members.map_or(u64::MAX, |members| members.into_iter().filter_map(darwin::footprint).sum());
        (used > most).then_some(Limit::Memory)
    }

    fn signal(&self, number: i32, whole_group: bool) {
        let command = self.run.command;
        if whole_group && self.orders.seat.group == Group::Shared {
            // The caller and its neighbours are in that group too.
            let members = Census::new(self.orders.mark).members().unwrap_or_default();
            let is_beside = |pid: &i32| getpgid(Pid::from_raw(*pid)) == getpgid(Some(command));
            members.into_iter().filter(is_beside).for_each(|pid| _ = sys::kill(pid, number));
        } else if !(whole_group && sys::kill(-command.as_raw_pid(), number)) {
            sys::kill(command.as_raw_pid(), number);
        }
    }
}
