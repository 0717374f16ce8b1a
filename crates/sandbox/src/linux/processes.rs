//! Finds, measures and ends the descendants of this process, which adopts every orphan among them.

use std::fmt::Display;
use std::fs;
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use rustix::io::Errno;
use rustix::process::{WaitOptions, getpid, wait};

use super::sys;

/// Reads a file of `/proc`, which reports no size to allocate by.
pub(super) fn read_proc(path: String) -> Option<String> {
    let mut bytes = Vec::with_capacity(2048);
    fs::File::open(path).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The value after `name` in a file of lines such as `Tgid:\t7`.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split('\n').find_map(|line| line.strip_prefix(name)?.split_whitespace().next())
}

/// The id here of the process that a pidfd stands for, unless that has been reaped.
pub(super) fn id_of(handle: OwnedFd) -> Option<u32> {
    field(&read_proc(format!("/proc/self/fdinfo/{}", handle.as_raw_fd()))?, "Pid:")?.parse().ok()
}

/// The fields of `/proc/PID/stat` that matter here.
pub(super) struct Stat {
    pub state: char,
    pub parent: i32,
    /// This and the session are 0 where they were founded outside this PID namespace.
    pub group: i32,
    session: i32,
    pub terminal: u32,
    /// In clock ticks.
    pub cpu_time: u64,
    pub threads: u32,
    pub resident_pages: u64,
}

impl Stat {
    pub fn of(process: impl Display) -> Option<Stat> {
        Stat::parse(&read_proc(format!("/proc/{process}/stat"))?)
    }

    /// A process chooses its own name, so only the last parenthesis ends it.
    fn parse(text: &str) -> Option<Stat> {
        let fields: Vec<&str> = text.rsplit_once(") ")?.1.splitn(23, ' ').collect();
        let number = |index: usize| fields.get(index)?.parse::<i64>().ok();
        Some(Stat {
            state: fields[0].chars().next()?,
            parent: number(1)? as i32,
            group: number(2)? as i32,
            session: number(3)? as i32,
            terminal: number(4)? as u32,
            cpu_time: (number(11)? + number(12)?) as u64,
            threads: number(17)? as u32,
            resident_pages: number(21)? as u64,
        })
    }

    /// A process whose first thread has exited shows as a zombie while the others run.
    pub fn is_alive(&self) -> bool {
        !matches!(self.state, 'Z' | 'X') || self.threads > 1
    }
}

pub(super) fn is_single_threaded(process: impl Display) -> bool {
    thread_count(process) == Some(1)
}

pub(super) fn thread_count(process: impl Display) -> Option<u64> {
    std::os::unix::fs::MetadataExt::nlink(&std::fs::metadata(format!("/proc/{process}/task")).ok()?)
        .checked_sub(2)
}

/// Whether this kernel lists each thread's children, without which no tree can be followed.
pub(super) fn check_visible() -> rustix::io::Result<()> {
    rustix::fs::access(c"/proc/thread-self/children", rustix::fs::Access::EXISTS)
}

/// The threads of a process.
pub(super) fn threads(process: impl Display) -> impl Iterator<Item = i32> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The link in `/proc` for each of a process's descriptors, with its text.
pub(super) fn descriptors(process: i32) -> impl Iterator<Item = (PathBuf, String)> {
    let links =
        fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten().map(|entry| entry.path());
    links.filter_map(|link| {
        fs::read_link(&link).ok().map(|target| (link, target.to_string_lossy().into_owned()))
    })
}

fn children(process: i32) -> Vec<i32> {
    let lists =
        threads(process).filter_map(|thread| read_proc(format!("/proc/{process}/task/{thread}/children")));
    lists
        .flat_map(|list| list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect::<Vec<i32>>())
        .collect()
}

fn own_pid() -> i32 {
    getpid().as_raw_pid()
}

/// Every descendant, zombies included, parents first.
pub(super) fn descendants() -> Vec<i32> {
    let mut found = children(own_pid());
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(children(pid));
        next += 1;
    }
    found
}

/// Whether a process or thread descends from this one. `None` means that there is no such process.
pub(super) fn is_descendant(pid: i32) -> Option<bool> {
    let mut parent = Stat::of(pid)?.parent;
    while parent > 0 && parent != own_pid() {
        match Stat::of(parent) {
            Some(stat) => parent = stat.parent,
            // An ancestor has just exited, so the process has new ones.
            None if sys::kill(parent, 0) == Err(Errno::SRCH) => return is_descendant(pid),
            None => return Some(false),
        }
    }
    Some(parent > 0)
}

/// Signals the descendants in a process group, and none of the outsiders that may share it.
pub(super) fn signal_group(group: i32, signal: i32) -> rustix::io::Result<()> {
    signal_each(signal, |pid| Stat::of(pid).is_some_and(|stat| stat.group == group))
}

/// Signals the chosen descendants. Like `kill`, it succeeds if it reached one.
pub(super) fn signal_each(signal: i32, is_chosen: impl Fn(i32) -> bool) -> rustix::io::Result<()> {
    let chosen: Vec<i32> = descendants().into_iter().filter(|&pid| is_chosen(pid)).collect();
    chosen.into_iter().map(|pid| sys::kill(pid, signal)).fold(Err(Errno::SRCH), Result::or)
}

/// Reaps the children that have exited. Says whether any are left.
pub(super) fn reap_exited() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// Kills and reaps every descendant.
///
/// Only this process's own children are named: until they are reaped, no other process can get their
/// numbers. Their children are adopted when they die, and are next.
pub(super) fn end_descendants() {
    let own_session = Stat::of("self").map(|stat| stat.session);
    loop {
        for child in children(own_pid()) {
            // One signal reaches a whole group before any member can fork again. A group is wholly the
            // run's if this child founded it, or if it lies in a session other than the inherited one.
            let elsewhere = Stat::of(child).filter(|stat| own_session.is_some_and(|own| own != stat.session));
            let group = elsewhere.map_or(child, |stat| stat.group);
            if group > 1 {
                let _ = sys::kill(-group, libc::SIGKILL);
            }
            let _ = sys::kill(child, libc::SIGKILL);
        }
        if !reap_exited() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_cannot_forge_its_parent_by_its_name() {
        let stat =
            Stat::parse("9 (x) S 1 1 1) R 7 8 9 34816 -1 0 0 0 0 0 3 4 0 0 20 0 2 0 5 100 42 0 0\n").unwrap();
        assert_eq!((stat.state, stat.parent, stat.group, stat.terminal), ('R', 7, 8, 34816));
        assert_eq!((stat.cpu_time, stat.threads, stat.resident_pages), (7, 2, 42));
    }
}
