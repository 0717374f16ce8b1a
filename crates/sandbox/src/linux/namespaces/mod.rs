//! The `namespaces` isolation: the warden's steps from fresh namespaces to the command's own world.

mod cover;
mod exposure;
mod layout;
mod lookout;
mod mounter;
mod mounts;
mod notices;
mod standstill;
mod streams;

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::OnceLock;

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::thread::UnshareFlags;
use stockade_policy::{Network, Plan};

use super::loopback::{self, Loopback};
use super::message::{Failure, Step};
use super::ruleset::{Abi, CHANGE, READ, TRUNCATE};
use super::sys::{self, check};
pub(super) use lookout::{Lookout, Post, is_read_only};
use mounter::Mounter;
use mounts::Root;
pub(super) use streams::Streams;

/// The namespaces that the warden is born in. It is their PID 1: when it dies, the kernel ends the rest.
pub(super) const AT_BIRTH: i32 = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID;

/// The caller's user and group, which cannot be asked for from inside until they are mapped.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    user: u32,
    group: u32,
}

impl Identity {
    pub fn current() -> Identity {
        Identity { user: rustix::process::geteuid().as_raw(), group: rustix::process::getegid().as_raw() }
    }

    /// The command keeps the caller's numbers, so its files and `whoami` are as they are outside.
    pub fn map(self) -> Result<(), Failure> {
        let write = |path, text: String| {
            let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
            rustix::io::write(file, text.as_bytes())
        };
        write(c"/proc/self/setgroups", "deny".into())
            .and_then(|_| write(c"/proc/self/uid_map", format!("{0} {0} 1", self.user)))
            .and_then(|_| write(c"/proc/self/gid_map", format!("{0} {0} 1", self.group)))
            .map(drop)
            .essential("map the user into the namespace")
    }
}

#[derive(Default)]
pub(super) struct Entered {
    /// The Landlock ruleset that backs the mounts up.
    pub ruleset: Option<OwnedFd>,
    pub streams: Streams,
    /// What listens for the host on a new loopback interface.
    pub listeners: Vec<OwnedFd>,
    /// Unless nothing is protected inside a write root.
    pub post: Option<Post>,
}

/// Builds the command's world around this process. `meanwhile` runs on this thread, which by then needs
/// no more privilege.
pub(super) fn enter<T>(
    plan: &Plan,
    loopback: Option<&Loopback>,
    identity: Identity,
    abi: Abi,
    meanwhile: impl FnOnce() -> Result<T, Failure>,
) -> Result<(T, Entered), Failure> {
    let mut streams = Streams::inspect(plan).step("inspect the standard streams")?;
    let terminal = streams.terminal().cloned();
    // What is closed is not mounted at all, so checking each read again would only slow it. But through
    // `/proc/self/fd` a stream leads to the host's own mount, and could be reopened there to be read.
    let handled = if streams.has_file_of_host() { READ | CHANGE } else { CHANGE & !TRUNCATE };
    let (root, share_here) = (OnceLock::new(), OnceLock::new());
    // Both threads mount, once the one has made the network namespace and the other the skeleton.
    let here = || {
        let mounted = isolate_network_and_ipc(plan, loopback).and_then(|listeners| match root.wait() {
            Some(root) => Root::mount(root).map(|()| listeners),
            None => Ok(listeners),
        });
        share_here.get_or_init(|| mounted.is_ok());
        mounted.and_then(|listeners| Ok((meanwhile()?, listeners)))
    };
    let beside = || {
        let mut failure = None;
        let made = identity.map().and_then(|()| Root::new(layout::of(plan, terminal.as_ref()), abi, handled));
        let Some(root) = root.get_or_init(|| made.map_err(|cause| failure = Some(cause)).ok()) else {
            return failure.map_or(Ok(None), Err);
        };
        root.mount()?;
        if !share_here.wait() {
            return Ok(None);
        }
        streams.reopen(&root.handle).step("reopen the standard streams")?;
        root.enter(&plan.reach.sockets)
    };
    let (mounter, serve) = Mounter::new();
    // Without it, the thread has nothing to wait for and ends.
    let post = Post::is_needed(plan).then(|| Post::new(mounter));
    match sys::both(here, beside, serve).step("start a thread")? {
        // A host that refuses one step may break later ones too, and another isolation may still work.
        (Err(failure @ Failure::Unusable(_)), _) | (_, Err(failure)) | (Err(failure), _) => Err(failure),
        (Ok((prepared, listeners)), Ok(ruleset)) => {
            Ok((prepared, Entered { ruleset, streams, listeners, post }))
        }
    }
}

/// Takes the steps that a host may refuse, and none that depends on the plan's files.
pub(super) fn probe(plan: &Plan, identity: Identity) -> Result<(), Failure> {
    identity.map()?;
    isolate_network_and_ipc(plan, None)?;
    let root = Root::new(layout::bare(), Abi(0), CHANGE)?;
    root.mount().and_then(|()| root.enter(&[])).map(drop)
}

/// Returns what listens on the loopback interface, if that is new. A lasting one has been joined already.
fn isolate_network_and_ipc(plan: &Plan, loopback: Option<&Loopback>) -> Result<Vec<OwnedFd>, Failure> {
    let is_new = plan.network == Network::None && !loopback.is_some_and(|loopback| loopback.is_lasting);
    let flags = UnshareFlags::NEWIPC | if is_new { UnshareFlags::NEWNET } else { UnshareFlags::empty() };
    // SAFETY: only unsharing the descriptor table could invalidate another thread's handles.
    unsafe { rustix::thread::unshare_unsafe(flags) }.essential("create a network namespace")?;
    match is_new {
        true => bring_loopback_up().and_then(|()| loopback::listen(loopback.map_or(&[], |it| &it.ports))),
        false => Ok(Vec::new()),
    }
}

pub(super) fn bring_loopback_up() -> Result<(), Failure> {
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None);
    // SAFETY: zeroes are a valid `ifreq`, and the call reads no more than that struct.
    let up = socket.and_then(|socket| unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as i16;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request))
    });
    up.map(drop).essential("bring the loopback interface up")
}
