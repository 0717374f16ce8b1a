//! Waits for whatever ends a run, and passes signals and stops along meanwhile.

use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, WaitOptions, pidfd_open, wait};

use super::{Orders, Run, sampler};
use crate::End;
use crate::linux::job_control::Group;
use crate::linux::message::{Event, Request};
use crate::linux::namespaces::Lookout;
use crate::linux::processes;
use crate::linux::sys::{self, Signals};
use crate::unix::message::IDLE_INTERVAL;

/// `None` means that the caller is gone, or that the warden cannot go on watching.
pub(super) fn until_the_end(
    orders: &Orders<'_>,
    run: &mut Run,
    mut lookout: Option<&mut Lookout<'_>>,
) -> Option<End> {
    let limits = &orders.launch.plan.limits;
    let children = Signals::of(&[libc::SIGCHLD]).descriptor().ok()?;
    let deadline = limits.timeout.map(|timeout| Instant::now() + timeout);
    let mut next_sample = sampler::is_needed(limits).then(|| Instant::now() + sampler::INTERVAL);
    let mut interval = sampler::INTERVAL;
    let mut may_be_called = true;
    loop {
        let caller = orders.caller.unwrap_or(orders.channel.as_fd());
        let listener =
            run.supervisor.as_ref().filter(|_| may_be_called).map_or(children.0.as_fd(), AsFd::as_fd);
        let notices = lookout.as_deref().and_then(Lookout::notices).unwrap_or(children.0.as_fd());
        let mut sources = [children.0.as_fd(), orders.channel.as_fd(), caller, listener, notices]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let patience = deadline
            .into_iter()
            .chain(next_sample)
            .chain(lookout.as_deref().map(Lookout::next_look))
            .min()
            .map(|next| next.saturating_duration_since(Instant::now()));
        let waited =
            poll(&mut sources, patience.and_then(|patience| Timespec::try_from(patience).ok()).as_ref());
        waited.or_else(|error| if error == Errno::INTR { Ok(0) } else { Err(error) }).ok()?;
        let [has_child, has_request, caller_died, has_call, has_notices] =
            sources.map(|source| source.revents());
        if orders.caller.is_some() && !caller_died.is_empty() {
            return None;
        }
        // The listener hangs up as the last process begins to exit, which a large one takes long to do.
        may_be_called &= !has_call.contains(PollFlags::HUP);
        if let Some(supervisor) =
            run.supervisor.take_if(|_| may_be_called && has_call.contains(PollFlags::IN))
        {
            supervisor.start(orders.launch.plan).ok()?;
        }
        if !has_request.is_empty() {
            match orders.channel.receive()? {
                Request::Stop(end) => return Some(end),
                Request::Signal { number, whole_group } => {
                    signal(orders.group, run.command, number, whole_group)
                }
                Request::Identify => {
                    let handle = Pid::from_raw(run.command).map(|pid| pidfd_open(pid, PidfdFlags::empty()));
                    let handle = handle.and_then(Result::ok);
                    orders.channel.send_with(&Event::Command(run.command), handle.as_slice()).ok()?;
                }
                Request::Idle(is_idle) => {
                    interval = if is_idle { IDLE_INTERVAL } else { sampler::INTERVAL };
                    next_sample = next_sample.map(|next| next.min(Instant::now() + interval));
                }
                Request::Foreground => drop(
                    run.terminal
                        .as_ref()
                        .zip(Pid::from_raw(run.command))
                        .map(|(terminal, group)| rustix::termios::tcsetpgrp(terminal, group)),
                ),
            }
        }
        if !has_child.is_empty()
            && children.take().is_some()
            && let Some(end) = reap(orders, run.command)
        {
            return Some(end);
        }
        if lookout.as_mut().is_some_and(|lookout| !lookout.look(!has_notices.is_empty())) {
            return Some(End::Signaled(libc::SIGKILL));
        }
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Some(End::TimedOut);
        }
        if next_sample.is_some_and(|next| Instant::now() >= next) {
            let began = Instant::now();
            if let Some(limit) = sampler::exceeded(limits, !orders.duties.shares_host) {
                return Some(End::LimitExceeded(limit));
            }
            // A large tree takes long to measure, and gets no more than a fifth of a CPU for it.
            next_sample = Some(Instant::now() + interval.max(4 * began.elapsed()));
        }
    }
}

/// Reaps the orphans that have exited, and tells the caller what became of the command.
fn reap(orders: &Orders<'_>, command: i32) -> Option<End> {
    // Bounded, so that orphans which keep coming cannot keep the warden from its deadline.
    for _ in 0..1024 {
        let (pid, status) =
            wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED).ok()??;
        if pid.as_raw_pid() != command {
            continue;
        }
        match (status.exit_status(), status.terminating_signal()) {
            (Some(code), _) => return Some(End::Exited(code)),
            (_, Some(signal)) => return Some(End::Signaled(signal)),
            _ if orders.launch.stand_in => {
                orders.channel.send(&status.stopping_signal().map_or(Event::Continued, Event::Stopped))
            }
            // Any other caller may not be reading, and the ending must find room in the channel.
            _ => {}
        }
    }
    let _ = sys::kill(rustix::process::getpid().as_raw_pid(), libc::SIGCHLD);
    None
}

fn signal(group: Group, command: i32, number: i32, whole_group: bool) {
    let _ = match (whole_group, group) {
        (false, _) => sys::kill(command, number),
        (true, Group::Shared) => {
            processes::Stat::of(command).map_or(Ok(()), |stat| processes::signal_group(stat.group, number))
        }
        (true, _) => sys::kill(-command, number).or_else(|_| sys::kill(command, number)),
    };
}
