//! Holds the whole tree still for a moment, and finds what it has open meanwhile.
//!
//! It is done as a debugger would, and not by SIGSTOP: no shell sees its job stop, a job that was stopped
//! stays so, and no SIGCONT of the command's own can end it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::getpid;

use crate::linux::processes::{self, Stat};
use crate::linux::sys::{self, check};

/// Only a tree that keeps forking to stay ahead takes so long.
const PATIENCE: Duration = Duration::from_secs(20);
/// A thread that sleeps in the kernel runs no more of its own code, but may be about to finish a call.
const LAST_CALL: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_micros(50);

/// The tree goes on when this is dropped.
pub(super) struct Standstill {
    threads: BTreeSet<i32>,
    /// Those that could not be traced, as under `strace`, and got a signal instead.
    signalled: Vec<i32>,
    /// The tracing thread, which ends with this channel. The kernel then lets go of all that it traces.
    tracer: Option<(i32, std::sync::mpsc::Sender<()>)>,
}

impl Standstill {
    /// `None` means that the tree could not be stopped. The caller is the first process of the PID namespace.
    pub fn begin() -> Option<Standstill> {
        let ((report, stopped), (release, released)) = (channel(), channel());
        let trace = move || {
            let tracer = Some((rustix::thread::gettid().as_raw_pid(), release));
            let mut all = Standstill { threads: BTreeSet::new(), signalled: Vec::new(), tracer };
            let is_still = all.stop().is_some();
            let _ = report.send((all, is_still));
            let _ = released.recv();
        };
        getpid().is_init().then(|| sys::detach(trace))?.ok()?;
        stopped.recv().ok().filter(|(_, is_still)| *is_still).map(|(all, _)| all)
    }

    fn stop(&mut self) -> Option<()> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let new = all_threads().map(|(_, thread)| thread).filter(|&thread| self.threads.insert(thread));
            let (traced, mut others): (Vec<i32>, Vec<i32>) = new.partition(|&thread| interrupt(thread));
            if traced.is_empty() && others.is_empty() {
                return Some(());
            }
            // One that is in the middle of a fork has yet to show its child.
            await_halt(&traced, deadline)?;
            // Their own tracers are still by now, and so one that has stopped stays so.
            others.retain(|&thread| matches!(state_of(thread), Some('R' | 'S' | 'D')) && send_stop(thread));
            self.signalled.extend(&others);
            await_halt(&others, deadline)?;
        }
        None
    }

    /// What the tree holds among the `wanted` paths by a writable mount. A later mount does not reach such
    /// a handle, and even one for reading can be opened again for writing.
    pub fn handles(&self, wanted: impl Fn(&Path) -> bool) -> BTreeSet<PathBuf> {
        let links = all_threads().flat_map(|(process, thread)| {
            let cwd = PathBuf::from(format!("/proc/{thread}/cwd"));
            let folder = cwd.read_link().map(|target| (cwd, target));
            // Hundreds of threads can share thousands of descriptors.
            let is_known = thread != process && share_descriptors(process, thread);
            let descriptors = (!is_known).then(|| processes::descriptors(thread)).into_iter().flatten();
            descriptors.map(|(link, target)| (link, target.into())).chain(folder)
        });
        let is_writable =
            |link: &Path| statvfs(link).is_ok_and(|it| !it.f_flag.contains(StatVfsMountFlags::RDONLY));
        links.filter(|(link, target)| wanted(target) && is_writable(link)).map(|(_, target)| target).collect()
    }

    /// Ends the tree before it can take another step.
    pub fn kill(self) {
        // `begin` has made sure that this reaches only the namespace.
        let _ = sys::kill(-1, libc::SIGKILL);
    }
}

impl Drop for Standstill {
    fn drop(&mut self) {
        self.signalled.iter().for_each(|&thread| _ = sys::kill(thread, libc::SIGCONT));
        let Some((tracer, release)) = self.tracer.take() else { return };
        drop(release);
        // Until it is gone, the warden's `wait` would report its stops as the command's own.
        while Path::new(&format!("/proc/self/task/{tracer}")).exists() {
            std::thread::sleep(PAUSE);
        }
    }
}

/// Each after its process.
fn all_threads() -> impl Iterator<Item = (i32, i32)> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    pids.filter(|&pid| pid != 1).flat_map(|pid| processes::threads(pid).map(move |thread| (pid, thread)))
}

fn share_descriptors(one: i32, other: i32) -> bool {
    const KCMP_FILES: i32 = 2;
    // SAFETY: the call takes only numbers.
    unsafe { libc::syscall(libc::SYS_kcmp, one, other, KCMP_FILES, 0usize, 0usize) == 0 }
}

fn state_of(thread: i32) -> Option<char> {
    Stat::of(format_args!("{thread}/task/{thread}")).map(|stat| stat.state)
}

fn await_halt(threads: &[i32], deadline: Instant) -> Option<()> {
    let asked = Instant::now();
    for &thread in threads {
        while state_of(thread)
            .is_some_and(|state| state == 'R' || (state == 'D' && asked.elapsed() < LAST_CALL))
        {
            (Instant::now() < deadline).then(|| std::thread::sleep(PAUSE))?;
        }
    }
    Some(())
}

fn send_stop(thread: i32) -> bool {
    // SAFETY: the call takes only numbers.
    check(unsafe { libc::syscall(libc::SYS_tkill, thread, libc::SIGSTOP) }).is_ok()
}

fn interrupt(thread: i32) -> bool {
    // SAFETY: with no address and no data, these two requests touch no memory.
    let request = |what| check(unsafe { libc::ptrace(what, thread, 0usize, 0usize) }).is_ok();
    request(libc::PTRACE_SEIZE) && request(libc::PTRACE_INTERRUPT)
}
