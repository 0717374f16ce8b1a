//! The system calls that `rustix` lacks, each behind a safe function.

use std::ffi::{CString, c_void};
use std::mem::{MaybeUninit, size_of};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::{Arc, OnceLock};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::thread::CpuSet;

pub(super) use crate::lock;

/// The major device number of `/dev/pts/N`.
pub(super) const PSEUDO_TERMINALS: u32 = 136;

/// The file system of pipes that have no name.
pub(super) const PIPEFS_MAGIC: i64 = 0x5049_5045;

/// Turns a C call's -1 into its error.
pub(super) fn check(result: impl Into<i64>) -> Result<i64> {
    match result.into() {
        -1 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

/// A handle on a path that the plan has resolved. If a link has appeared in it since, this fails.
pub(super) fn open_resolved(folder: impl AsFd, path: &Path) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// The path by which a call that takes no descriptor reaches exactly what `fd` holds.
pub(super) fn path_of(fd: impl AsFd) -> CString {
    CString::new(format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())).unwrap_or_default()
}

pub(super) fn standard_streams() -> [BorrowedFd<'static>; 3] {
    [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()]
}

pub(super) fn set_stream(index: usize, to: impl AsFd) -> Result<()> {
    [rustix::stdio::dup2_stdin, rustix::stdio::dup2_stdout, rustix::stdio::dup2_stderr][index](to.as_fd())
}

/// Lets go of the standard streams, whose readers wait for every holder. `filler` keeps the numbers taken.
pub(super) fn release_streams(filler: impl AsFd) {
    (0..3).for_each(|index| _ = set_stream(index, &filler));
}

/// Closes every descriptor from 3 up, except `keep`.
///
/// # Safety
///
/// This process must be a fresh copy of the caller that will never use or drop the caller's other handles.
pub(super) unsafe fn close_all_but(keep: &[BorrowedFd<'_>]) -> Result<()> {
    let mut keep: Vec<u32> = keep.iter().map(|fd| fd.as_raw_fd() as u32).chain([u32::MAX]).collect();
    keep.sort_unstable();
    let mut first = 3;
    for kept in keep {
        if kept > first {
            // SAFETY: by this function's contract, nothing refers to these descriptors any more.
            check(unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) })?;
        }
        first = first.max(kept.saturating_add(1));
    }
    Ok(())
}

/// Ends this process without running the destructors and exit handlers that it copied from the caller.
pub(super) fn exit(status: i32) -> ! {
    // SAFETY: `_exit` touches no memory.
    unsafe { libc::_exit(status) }
}

/// Sends a signal by number to a process, or with a negative `target` to a group.
pub(super) fn kill(target: i32, signal: i32) -> Result<()> {
    // SAFETY: `kill` takes only numbers.
    check(unsafe { libc::kill(target, signal) }).map(drop)
}

/// A set of signals, as the kernel counts them: the C library's own sets leave two out.
#[derive(Clone, Copy)]
pub(super) struct Signals(u64);

impl Signals {
    pub const NONE: Signals = Signals(0);
    pub const ALL: Signals = Signals(u64::MAX);

    pub fn of(signals: &[i32]) -> Signals {
        Signals(signals.iter().fold(0, |set, signal| set | 1 << (signal - 1)))
    }

    /// Changes this thread's blocked signals as `how` says, and returns those from before.
    pub fn mask(self, how: i32) -> Signals {
        let mut before = 0u64;
        // SAFETY: both pointers are to live sets of the size that is passed.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &self.0, &mut before, size_of::<u64>()) };
        Signals(before)
    }

    /// A descriptor from which these signals can be taken while they are blocked.
    pub fn descriptor(self) -> Result<SignalQueue> {
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the pointer is to a live set of the size that is passed.
        let fd = check(unsafe { libc::syscall(libc::SYS_signalfd4, -1, &self.0, size_of::<u64>(), flags) })?;
        // SAFETY: the call made this descriptor, so nothing else owns it.
        Ok(SignalQueue(unsafe { OwnedFd::from_raw_fd(fd as RawFd) }))
    }
}

pub(super) struct SignalQueue(pub OwnedFd);

impl SignalQueue {
    /// The next pending signal, and its `si_code`.
    pub fn take(&self) -> Option<(i32, i32)> {
        let mut info = [0u8; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        let fields = info.as_chunks().0;
        Some((i32::from_ne_bytes(fields[0]), i32::from_ne_bytes(fields[2])))
    }
}

/// Forgets the caller's signal handlers. What it ignores stays ignored, as across `exec`, except
/// SIGPIPE, which Rust's runtime ignores unasked, and SIGCHLD, without which no status can be had.
/// Without `may_have_handlers`, only those two are looked at.
pub(super) fn reset_signal_handlers(may_have_handlers: bool) {
    let is_special = |signal: &i32| matches!(*signal, libc::SIGPIPE | libc::SIGCHLD);
    for signal in (1..=libc::SIGRTMAX()).filter(|signal| may_have_handlers || is_special(signal)) {
        let mut action = MaybeUninit::<libc::sigaction>::zeroed();
        // SAFETY: zeroes are a valid `sigaction`, which the first call only overwrites with another;
        // the default disposition runs no code of ours.
        unsafe {
            libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
            let handler = action.assume_init().sa_sigaction;
            if is_special(&signal) || !matches!(handler, libc::SIG_DFL | libc::SIG_IGN) {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
    }
}

/// Moves a new thread or process that is to work alongside this one to another CPU, and then gives it
/// all of them back. In a virtual machine the scheduler passes over an idle CPU whose host thread
/// sleeps, and the two would take turns instead.
pub(super) fn send_elsewhere(set_cpus: impl Fn(&CpuSet) -> Result<()>) -> Result<()> {
    let Ok(all) = rustix::thread::sched_getaffinity(None) else { return Ok(()) };
    let mut others = all;
    others.unset(rustix::thread::sched_getcpu().min(CpuSet::MAX_CPU - 1));
    set_cpus(&others).map_or(Ok(()), |()| set_cpus(&all))
}

type Work<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Starts a thread without `std::thread`, whose global locks another of the caller's threads may have
/// held when this process was copied from it.
///
/// # Safety
///
/// All that `work` borrows must outlive the thread.
unsafe fn start_thread(work: Work<'_>) -> Result<libc::pthread_t> {
    extern "C" fn run(work: *mut c_void) -> *mut c_void {
        // SAFETY: `start_thread` made this pointer from a box, and gave it to this thread alone.
        (unsafe { Box::from_raw(work.cast::<Work<'_>>()) })();
        ptr::null_mut()
    }
    let work = Box::into_raw(Box::new(work));
    let (mut thread, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the attributes are initialised before they are used and `thread` is read only on success;
    // on failure no thread got the box, so it is still ours to free.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), 512 << 10);
        let error = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), run, work.cast());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if error != 0 {
            drop(Box::from_raw(work));
            return Err(Errno::from_raw_os_error(error));
        }
        Ok(thread.assume_init())
    }
}

/// Runs `work` on a thread of its own.
pub(super) fn detach(work: impl FnOnce() + Send + 'static) -> Result<()> {
    // SAFETY: `work` borrows nothing, and the new thread is detached exactly once.
    unsafe { start_thread(Box::new(work)).map(|thread| _ = libc::pthread_detach(thread)) }
}

/// Runs `here` on this thread and `beside` on another, at the same time. That thread goes on to `afterwards`.
pub(super) fn both<A, B: Send>(
    here: impl FnOnce() -> A,
    beside: impl FnOnce() -> B + Send,
    afterwards: impl FnOnce() + Send + 'static,
) -> Result<(A, B)> {
    struct Awaited(libc::pthread_t, Arc<OnceLock<()>>);
    impl Drop for Awaited {
        fn drop(&mut self) {
            self.1.wait();
            // SAFETY: the thread is neither detached nor joined elsewhere.
            unsafe { libc::pthread_detach(self.0) };
        }
    }
    let (mut second, done) = (None, Arc::new(OnceLock::new()));
    let (first_part, has_ended): (Work<'_>, _) = (Box::new(|| second = Some(beside())), done.clone());
    // A pointer, because a borrow would have to stay valid for as long as the thread's closure runs.
    let first_part = AtomicPtr::new(Box::into_raw(Box::new(first_part)).cast::<c_void>());
    let work = move || {
        // SAFETY: the pointer was made from a box just above, for this thread alone.
        (unsafe { Box::from_raw(first_part.into_inner().cast::<Work<'_>>()) })();
        has_ended.get_or_init(|| ());
        afterwards();
    };
    // SAFETY: only `first_part` borrows, and `thread` waits for its end before this function returns or unwinds.
    let thread = Awaited(unsafe { start_thread(Box::new(work)) }?, done);
    // A thread that stayed on fewer CPUs would only be slower.
    let _ = send_elsewhere(|cpus| {
        // SAFETY: the thread is not detached yet, and a `CpuSet` is a `cpu_set_t` of the size that is passed.
        let error = unsafe {
            libc::pthread_setaffinity_np(thread.0, size_of::<CpuSet>(), ptr::from_ref(cpus).cast())
        };
        if error == 0 { Ok(()) } else { Err(Errno::from_raw_os_error(error)) }
    });
    let first = here();
    drop(thread);
    second.map(|second| (first, second)).ok_or(Errno::CHILD)
}
