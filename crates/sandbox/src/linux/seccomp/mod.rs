//! Decides what the supervisor must do on this host, and installs the filter that sends it those calls.

mod bpf;
mod table;

use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use rustix::io::{Errno, Result};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use stockade_policy::{Isolation, Network, Plan};

use super::floor::Gaps;
use super::job_control::Group;
use super::ruleset::Abi;
use super::sys::check;
pub(super) use table::{SYS_FCHMODAT2, SYS_PLAIN_RENAME, SYS_RENAMEAT};

/// As a call's sixth argument, it keeps the call from being traced: nobody would answer before the first `exec`.
pub(super) const UNTRACED: u64 = 0x5f3a_c1d7;

/// What neither namespaces nor this Landlock ABI hold, and so is left to seccomp and the supervisor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Duties {
    pub abi: Abi,
    /// There are no namespaces: the files, ports, processes and IPC objects are the host's.
    pub shares_host: bool,
    /// The file operations that the floor leaves open.
    pub gaps: Gaps,
    /// `access` must call closed files missing.
    pub hides_closed_files: bool,
    /// Addresses of sockets must be judged.
    pub sockets: bool,
    /// IP addresses too, and not only those of Unix sockets.
    pub ip: bool,
    /// `pidfd_getfd` works, so the supervisor need not create the sockets that it acts on.
    pub can_borrow: bool,
    /// The command shares a process group or a terminal that Landlock does not keep its signals from.
    pub unscoped_group: bool,
    /// There is no listener, so what it would judge is refused.
    pub unsupervised: bool,
    /// Mounts hold a git config, so the supervisor must make the renames that change it.
    pub renames: bool,
    /// No second process may start.
    pub one_process: bool,
    /// Each call that names a path or a peer is shown to the supervisor.
    pub traced: bool,
}

impl Duties {
    pub fn of(plan: &Plan, isolation: Isolation, abi: Abi, group: Group) -> Duties {
        let shares_host = isolation == Isolation::Landlock;
        let ip = shares_host && plan.network == Network::None;
        let gaps = if shares_host { Gaps::of(plan) } else { Gaps::default() };
        // Binding a Unix socket makes a file.
        let sockets = ip || abi < Abi::UNIX_PATHS || gaps.changes;
        let borrow = || pidfd_getfd(pidfd_open(getpid(), PidfdFlags::empty())?, 0, PidfdGetfdFlags::empty());
        Duties {
            abi,
            shares_host,
            gaps,
            hides_closed_files: shares_host && plan.hides_closed_files,
            sockets,
            ip,
            can_borrow: sockets && borrow().is_ok(),
            unscoped_group: abi < Abi::SCOPES && group != Group::Detached,
            unsupervised: !shares_host && sockets && ptrace_scope() > 2,
            renames: !shares_host && plan.editable_git_configs().next().is_some(),
            one_process: plan.limits.max_processes == Some(1),
            traced: false,
        }
    }

    pub fn without_supervisor(self) -> Duties {
        Duties { unsupervised: self.sockets, renames: false, ..self }
    }

    /// Whether the filter stops no call that the warden makes, so that the warden can wear it too.
    pub fn spares_the_warden(self) -> bool {
        !(self.traced || self.shares_host || self.sockets || self.one_process)
    }

    fn needs_listener(self) -> bool {
        self.traced || (!self.unsupervised && (self.shares_host || self.sockets || self.renames))
    }
}

/// Yama's setting: 2 lets only a holder of `CAP_SYS_PTRACE` read another process, and 3 nobody.
pub(super) fn ptrace_scope() -> u32 {
    let text = super::processes::read_proc("/proc/sys/kernel/yama/ptrace_scope".into());
    text.and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

pub(super) struct Filter {
    program: Vec<libc::sock_filter>,
    needs_listener: bool,
}

pub(super) fn filter(duties: Duties) -> Filter {
    Filter {
        program: bpf::compile(&table::with_tracing(duties), table::LAST_KNOWN),
        needs_listener: duties.needs_listener(),
    }
}

/// Says of a call's number and arguments whether it would have passed, were it not for the tracing.
pub(super) fn passes_untraced(duties: Duties) -> impl Fn(i64, &[u64; 6]) -> bool + Send + use<> {
    let table = table::of(duties);
    move |number, args| {
        let verdict = table.iter().rfind(|row| row.0 == number);
        verdict.is_none_or(|(_, verdict)| *verdict.given(args) == bpf::Verdict::Allow)
    }
}

/// Whether this process could have a listener. It keeps a filter that allows everything.
pub(super) fn probe_listener() -> Result<()> {
    Filter { program: bpf::compile(&[], table::LAST_KNOWN), needs_listener: true }.install().map(drop)
}

impl Filter {
    pub fn needs_listener(&self) -> bool {
        self.needs_listener
    }

    /// Filters this thread and all that it starts. It allocates nothing.
    pub fn install(&self) -> Result<Option<OwnedFd>> {
        let program =
            libc::sock_fprog { len: self.program.len() as u16, filter: self.program.as_ptr().cast_mut() };
        // Speculation stays as the command would have it unconfined: side channels are not promised.
        let install = |flags: libc::c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
            // SAFETY: the kernel only reads the program, which `self` keeps alive, up to its stated length.
            check(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) })
        };
        if !self.needs_listener {
            return install(0).map(|_| None);
        }
        // The second flag keeps a signal from restarting a call that the supervisor has already carried
        // out. It is as old as the Landlock ABI that file operations need; sockets can do without it.
        let listener = match install(
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
        ) {
            Err(Errno::INVAL) => install(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER),
            installed => installed,
        }?;
        // SAFETY: the call made this descriptor, so nothing else owns it.
        Ok(Some(unsafe { OwnedFd::from_raw_fd(listener as RawFd) }))
    }
}
