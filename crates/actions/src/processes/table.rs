//! The system's live processes. Their command lines and variables may hold secrets, and are never shown.

#[cfg(not(target_os = "linux"))]
use std::io;
use std::time::Duration;

#[cfg(not(target_os = "linux"))]
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::{Result, Step};

pub(crate) struct Process {
    pub id: u32,
    pub parent: Option<u32>,
    pub name: String,
    pub memory: u64,
    pub cpu: Duration,
    /// Tells it from a later process with the same id.
    pub(super) start: u64,
}

impl Process {
    /// Its name, with and without `.exe`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let stem = self.name.rsplit_once('.').filter(|(_, end)| end.eq_ignore_ascii_case("exe"));
        [self.name.as_str()].into_iter().chain(stem.map(|(stem, _)| stem))
    }

    pub fn is_alive(&self) -> Result<bool> {
        // Some systems count the start from the time of boot, which moves a little with the clock.
        Ok(Process::with_id(self.id)?.is_some_and(|now| now.start.abs_diff(self.start) <= 1))
    }

    /// Asks it to end, or with `force` ends it.
    #[cfg(unix)]
    pub fn stop(&self, force: bool) -> Result<()> {
        use rustix::io::Errno;
        use rustix::process::{Pid, Signal};

        let Some(id) = self.id.try_into().ok().and_then(Pid::from_raw) else { return Ok(()) };
        let signal = if force { Signal::KILL } else { Signal::TERM };
        // Taken before the check, the handle cannot come to mean another process.
        #[cfg(target_os = "linux")]
        let handle = rustix::process::pidfd_open(id, rustix::process::PidfdFlags::empty());
        if !self.is_alive()? {
            return Ok(());
        }
        #[cfg(target_os = "linux")]
        let sent = handle.and_then(|handle| rustix::process::pidfd_send_signal(handle, signal));
        #[cfg(not(target_os = "linux"))]
        let sent = rustix::process::kill_process(id, signal);
        if sent == Err(Errno::SRCH) { Ok(()) } else { sent.step("stop process", self.id) }
    }

    /// Windows has no way to ask.
    #[cfg(windows)]
    pub fn stop(&self, _force: bool) -> Result<()> {
        let id = Pid::from_u32(self.id);
        let system = look(ProcessesToUpdate::Some(&[id]))?;
        let process = system.process(id).filter(|now| now.start_time() == self.start);
        if process.is_some_and(|process| !process.kill()) && self.is_alive()? {
            return Err(io::Error::from(io::ErrorKind::PermissionDenied)).step("stop process", self.id);
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
impl Process {
    pub fn all() -> Result<Vec<Process>> {
        Ok(look(ProcessesToUpdate::All)?.processes().values().filter_map(Process::of).collect())
    }

    pub fn with_id(id: u32) -> Result<Option<Process>> {
        let id = Pid::from_u32(id);
        Ok(look(ProcessesToUpdate::Some(&[id]))?.process(id).and_then(Process::of))
    }

    fn of(process: &sysinfo::Process) -> Option<Process> {
        (!matches!(process.status(), sysinfo::ProcessStatus::Zombie | sysinfo::ProcessStatus::Dead)).then(
            || Process {
                id: process.pid().as_u32(),
                parent: process.parent().map(Pid::as_u32),
                name: process.name().to_string_lossy().into(),
                memory: process.memory(),
                cpu: Duration::from_millis(process.accumulated_cpu_time()),
                start: process.start_time(),
            },
        )
    }
}

#[cfg(not(target_os = "linux"))]
fn look(which: ProcessesToUpdate) -> Result<System> {
    let mut system = System::new().map_err(io::Error::other).step("list", "the processes")?;
    let facts = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
    system.refresh_processes_specifics(which, true, facts);
    Ok(system)
}
