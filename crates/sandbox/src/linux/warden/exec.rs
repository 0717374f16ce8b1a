//! The command's process, from its birth to `exec`.
//!
//! Until then it shares the warden's memory and descriptors, and the warden waits. That costs no copy,
//! and leaves the seccomp listener in the warden's hands without a call that the listener would stop.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use rustix::io::Errno;
use rustix::process::{self, Signal};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::Orders;
use crate::linux::cgroup::OpenCgroup;
use crate::linux::job_control::Group;
use crate::linux::message::{Failure, Step};
use crate::linux::ruleset;
use crate::linux::seccomp::{self, Filter, UNTRACED};
use crate::linux::sys::{self, Signals, check};

pub(super) const LISTEN: &str = "get a seccomp listener";
const FILTER: &str = "install the seccomp filter";
const STACK_BYTES: usize = 32 << 10;

pub(super) struct Started {
    pub pid: i32,
    pub listener: Option<OwnedFd>,
    /// The places where the program was looked for in vain.
    pub not_run: Vec<CString>,
}

/// All that the command's start needs, made beforehand.
pub(super) struct Prepared {
    program: Program,
    /// `None` once the warden has put it on itself, for the command to inherit.
    filter: Option<Filter>,
    /// The listener of that filter, which serves every run.
    pub listener: Option<OwnedFd>,
}

impl Prepared {
    pub fn new(orders: &Orders<'_>) -> Result<Prepared, Failure> {
        let program = Program::new(orders)?;
        let filter = seccomp::filter(orders.duties);
        if !orders.duties.spares_the_warden() {
            return Ok(Prepared { program, filter: Some(filter), listener: None });
        }
        // Where there is no listener to be had, git's config is only read-only.
        let listener =
            filter.install().or_else(|_| seccomp::filter(orders.duties.without_supervisor()).install());
        Ok(Prepared { program, filter: None, listener: listener.step(FILTER)? })
    }

    /// For a further run in the same sandbox.
    pub fn set_program(&mut self, orders: &Orders<'_>) -> Result<(), Failure> {
        Program::new(orders).map(|program| self.program = program)
    }

    /// Starts the command. A program that cannot be run is the command's failure, as in a shell, not ours.
    pub fn start(
        &mut self,
        orders: &Orders<'_>,
        rulesets: [Option<&OwnedFd>; 2],
        cgroup: Option<&OpenCgroup>,
    ) -> Result<Started, Failure> {
        let mut birth =
            Birth { orders, rulesets, cgroup, prepared: self, listener: None, failed: None, not_run: None };
        let mut pid = birth.run()?;
        // gVisor has no listeners, and WSL may hold the only one. Mounts still confine; the rest narrows.
        if !orders.duties.shares_host && !orders.duties.traced && matches!(birth.failed, Some((LISTEN, _))) {
            let _ = process::waitpid(process::Pid::from_raw(pid), process::WaitOptions::empty());
            (birth.prepared.filter, birth.failed) =
                (Some(seccomp::filter(orders.duties.without_supervisor())), None);
            pid = birth.run()?;
        }
        match birth.failed {
            Some((LISTEN, error)) => return Err(error).essential(LISTEN),
            Some((step, error)) => return Err(error).step(step),
            None => {}
        }
        if let Some(error) = birth.not_run {
            let cause = if error == Errno::NOENT { "command not found".into() } else { error.to_string() };
            let message =
                [b"stockade: ", orders.launch.program.as_bytes(), b": ", cause.as_bytes(), b"\n"].concat();
            let _ = rustix::io::write(rustix::stdio::stderr(), &message);
        }
        let not_run = birth.not_run.map_or_else(Vec::new, |_| birth.prepared.program.paths.clone());
        Ok(Started { pid, listener: birth.listener, not_run })
    }
}

struct Birth<'a> {
    orders: &'a Orders<'a>,
    rulesets: [Option<&'a OwnedFd>; 2],
    cgroup: Option<&'a OpenCgroup>,
    prepared: &'a mut Prepared,
    listener: Option<OwnedFd>,
    failed: Option<(&'static str, Errno)>,
    not_run: Option<Errno>,
}

impl Birth<'_> {
    fn run(&mut self) -> Result<i32, Failure> {
        extern "C" fn child(birth: *mut c_void) -> i32 {
            // SAFETY: `run` passed its own `self`, and does not go on until this process has left its memory.
            let birth = unsafe { &mut *birth.cast::<Birth<'_>>() };
            if let Err(failure) = birth.confine() {
                birth.failed = Some(failure);
                sys::exit(125);
            }
            Signals::NONE.mask(libc::SIG_SETMASK);
            let error = *birth.not_run.insert(birth.prepared.program.execute());
            sys::exit(if error == Errno::NOENT { 127 } else { 126 })
        }
        let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
        // SAFETY: CLONE_VFORK suspends this thread until the child has executed or exited, and no other
        // thread knows the stack or `self`, so they are the child's alone until then. No handler of the
        // caller's is left to run.
        let pid = check(unsafe { libc::clone(child, top.cast(), flags, ptr::from_mut(self).cast()) });
        pid.map(|pid| pid as i32).step("start the command's process")
    }

    fn confine(&mut self) -> Result<(), (&'static str, Errno)> {
        let step = |what| move |error| (what, error);
        self.cgroup.map_or(Ok(()), OpenCgroup::join).map_err(step("join the run's cgroup"))?;
        if self.orders.launch.own_terminal {
            let session = process::setsid().and_then(|_| process::ioctl_tiocsctty(rustix::stdio::stdin()));
            session.map_err(step("give the command its terminal"))?;
        } else if self.orders.group != Group::Shared {
            process::setpgid(None, None).map_err(step("start a process group"))?;
        }
        if self.orders.group == (Group::Job { foreground: true }) {
            let _ = rustix::termios::tcsetpgrp(rustix::stdio::stdin(), process::getpid());
        }
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        rustix::thread::set_capabilities(None, sets).map_err(step("drop capabilities"))?;
        process::set_parent_process_death_signal(Some(Signal::KILL))
            .map_err(step("follow the warden's death"))?;
        if let Some(filter) = &self.prepared.filter {
            // From here on, only calls that the filter lets pass: no supervisor is listening yet.
            self.listener =
                filter.install().map_err(step(if filter.needs_listener() { LISTEN } else { FILTER }))?;
        }
        if self.orders.rulesets.is_some() {
            self.orders.channel.await_ready().map_err(step("get the Landlock rules"))?;
        }
        self.rulesets
            .into_iter()
            .flatten()
            .try_for_each(ruleset::enter)
            .map_err(step("enter a Landlock domain"))
    }
}

/// The arguments of `exec`.
struct Program {
    /// The places to try, in order.
    paths: Vec<CString>,
    /// A shell's name and then the arguments: the tail is the program's, the whole is for a script.
    args: Vec<*const c_char>,
    env: Vec<*const c_char>,
    _strings: [Vec<CString>; 2],
}

impl Program {
    fn new(orders: &Orders<'_>) -> Result<Program, Failure> {
        Program::of(orders).map_err(|_| Failure::Setup("an argument or variable holds a NUL byte".into()))
    }

    fn of(orders: &Orders<'_>) -> Result<Program, std::ffi::NulError> {
        let (plan, name) = (orders.launch.plan, orders.launch.program.as_bytes());
        let search_path = plan.env.get(OsStr::new("PATH")).map_or(&b""[..], |path| path.as_bytes());
        let in_folder = |folder: &[u8]| {
            CString::new([if folder.is_empty() { b"." } else { folder }, b"/", name].concat())
        };
        let paths = match name.is_empty() || name.contains(&b'/') {
            true => vec![CString::new(name)?],
            false => search_path.split(|&byte| byte == b':').map(in_folder).collect::<Result<_, _>>()?,
        };
        let args = [b"sh", name].into_iter().chain(orders.launch.args.iter().map(|arg| arg.as_bytes()));
        let args: Vec<CString> = args.map(CString::new).collect::<Result<_, _>>()?;
        let is_mounted_at_tmp = !orders.duties.shares_host && plan.has_own_tmp();
        let env = plan.env.iter().map(|(name, value)| {
            let value =
                if is_mounted_at_tmp && *value == plan.private.temp { b"/tmp" } else { value.as_bytes() };
            CString::new([name.as_bytes(), b"=", value].concat())
        });
        let env: Vec<CString> = env.collect::<Result<_, _>>()?;
        let pointers =
            |strings: &[CString]| strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();
        Ok(Program { paths, args: pointers(&args), env: pointers(&env), _strings: [args, env] })
    }

    /// Returns only if no place has a program that can be run.
    fn execute(&mut self) -> Errno {
        let execute = |path: &CStr, args: &[*const c_char]| {
            // SAFETY: both lists end with a null pointer, and point to strings that `self` keeps alive.
            check(unsafe {
                libc::syscall(
                    libc::SYS_execve,
                    path.as_ptr(),
                    args.as_ptr(),
                    self.env.as_ptr(),
                    0,
                    0,
                    UNTRACED,
                )
            })
            .err()
            .unwrap_or(Errno::IO)
        };
        let exists = |path: &CStr| {
            // SAFETY: the call only reads the path, which is a live C string.
            unsafe {
                libc::syscall(libc::SYS_faccessat, libc::AT_FDCWD, path.as_ptr(), libc::F_OK, 0, 0, UNTRACED)
                    == 0
            }
        };
        let mut reported = Errno::NOENT;
        for path in &self.paths {
            match execute(path, &self.args[1..]) {
                Errno::NOENT | Errno::NOTDIR => {}
                // A folder on `PATH` that may not be searched holds no such program.
                Errno::ACCESS if !exists(path) => {}
                Errno::ACCESS => reported = Errno::ACCESS,
                Errno::NOEXEC => {
                    self.args[1] = path.as_ptr();
                    return execute(c"/bin/sh", &self.args);
                }
                error => return error,
            }
        }
        reported
    }
}
