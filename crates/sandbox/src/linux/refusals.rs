//! Turns what a command tried in vain into denials.
//!
//! Only the caller sees the host as it is, and so can tell whether the same call would have worked there.

use std::ffi::OsString;
use std::fs::File;
use std::io::Seek;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Access as Mode, MemfdFlags, access, memfd_create};
use rustix::net::SocketType;
use serde::{Deserialize, Serialize};
use stockade_policy::reach::LOCALHOST;
use stockade_policy::{Access, Network, Plan};

use super::listening;
use super::processes::read_proc;
use super::warden::Orders;
use crate::{Denial, DenialKind, End, quoted};

const MAX_DENIALS: usize = 100;
const DNS: u16 = 53;

/// What the C library and its kin try at each start, and do well without.
const OPTIONAL_SERVICES: [&str; 6] = [
    "/run/nscd",
    "/run/systemd/userdb",
    "/run/systemd/resolve",
    "/run/systemd/journal",
    "/var/lib/sss",
    "/run/avahi-daemon",
];

/// Something that the plan does not allow.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Attempt {
    File(Need, OsString),
    /// A Unix socket, by its path.
    Socket(OsString),
    /// A TCP port on loopback at which no server of the run's listened.
    Port(SocketAddr),
    /// Another machine.
    Address(SocketAddr),
    /// A name server.
    Lookup,
    /// One of the last two, of which only a count has been seen.
    Unrouted,
}

/// What a call needs of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Need {
    /// That it can be seen.
    Look,
    Read,
    /// To change what exists.
    Change,
    /// That, or else to create it.
    Write,
    Create,
    Remove,
    /// To put something else under its name.
    Replace,
}

impl Need {
    pub fn access(self) -> Access {
        if matches!(self, Need::Look | Need::Read) { Access::Read } else { Access::Write }
    }

    /// Whether it changes the folder that holds the name, and not what a link there leads to.
    pub fn is_about_name(self) -> bool {
        matches!(self, Need::Create | Need::Remove | Need::Replace)
    }
}

impl Attempt {
    /// Connecting a UDP socket `sends` nothing: programs do it to learn their own address.
    pub fn afar(peer: SocketAddr, sends: bool) -> Option<Attempt> {
        if peer.port() == DNS { Some(Attempt::Lookup) } else { sends.then_some(Attempt::Address(peer)) }
    }
}

/// Nothing is told of what a network namespace has no way for, but the kernel counts it. This is for the
/// warden, once a command that had the namespace to itself has failed.
pub(super) fn unrouted(orders: &Orders<'_>, end: End) -> Option<Attempt> {
    let launch = orders.launch;
    let is_shared = orders.duties.shares_host || launch.loopback.is_some_and(|loopback| loopback.is_lasting);
    if !matches!(end, End::Exited(1..)) || is_shared || launch.trace || launch.plan.network != Network::None {
        return None;
    }
    let counters = read_proc("/proc/thread-self/net/snmp".into())?;
    let has_counted = |protocol: &str, name: &str| {
        let mut rows =
            counters.lines().filter_map(|row| row.strip_prefix(protocol)).map(str::split_whitespace);
        let mut columns = rows.next().into_iter().flatten().zip(rows.next().into_iter().flatten());
        columns.any(|(column, count)| column == name && count != "0")
    };
    // A question to a resolver on loopback, as systemd's is, is a datagram to a closed port.
    let is_resolver_local = || {
        let settings = read_proc("/etc/resolv.conf".into()).unwrap_or_default();
        super::processes::field(&settings, "nameserver").is_none_or(|address| address.starts_with("127."))
    };
    (has_counted("Ip:", "OutNoRoutes") || has_counted("Udp:", "NoPorts") && is_resolver_local())
        .then_some(Attempt::Unrouted)
}

/// A file that carries the attempts to the caller, if there are any. They would not fit in a message.
pub(super) fn pack(attempts: &[Attempt]) -> Option<OwnedFd> {
    attempts.first()?;
    let mut file = File::from(memfd_create(c"attempts", MemfdFlags::CLOEXEC).ok()?);
    std::io::Write::write_all(&mut file, &serde_json::to_vec(attempts).ok()?).ok()?;
    file.rewind().ok().map(|()| file.into())
}

pub(super) fn unpack(file: OwnedFd) -> Vec<Attempt> {
    serde_json::from_reader(std::io::BufReader::new(File::from(file))).unwrap_or_default()
}

/// Adds a denial for each attempt that only the sandbox stood in the way of.
pub(super) fn confirm(plan: &Plan, attempts: Vec<Attempt>, denials: &mut Vec<Denial>) {
    let confirmed: Vec<_> =
        attempts.iter().filter_map(|attempt| Some((attempt, denial(plan, attempt)?))).collect();
    // A look at a file, or at a folder on the way to it, says nothing that the use of that file does not.
    let is_prelude = |attempt: &Attempt, denial: &Denial| {
        let is_look = |attempt: &Attempt| matches!(attempt, Attempt::File(Need::Look, _));
        let goes_further = |(other, further): &(&Attempt, Denial)| {
            Path::new(&further.target).starts_with(&denial.target)
                && (further.target != denial.target || !is_look(other))
        };
        is_look(attempt) && confirmed.iter().any(goes_further)
    };
    for (attempt, denial) in &confirmed {
        let is_known = |known: &Denial| (known.kind, &known.target) == (denial.kind, &denial.target);
        if denials.len() < MAX_DENIALS && !denials.iter().any(is_known) && !is_prelude(attempt, denial) {
            denials.push(denial.clone());
        }
    }
}

fn denial(plan: &Plan, attempt: &Attempt) -> Option<Denial> {
    let network = |target: String, grant| Some(Denial { kind: DenialKind::Network, target, grant });
    match attempt {
        Attempt::File(need, path) => file_denial(plan, *need, path.as_ref()),
        Attempt::Socket(path) => {
            let real = Path::new(path).canonicalize().ok().filter(|real| !is_optional(real))?;
            (access(&real, Mode::WRITE_OK).is_ok() && listening::is_bound(&real)).then_some(())?;
            let is_sound = plan.may_suggest_socket(&real);
            network(text(path), is_sound.then(|| flag("--allow-socket", &real)))
        }
        Attempt::Port(peer) => {
            let ip = if peer.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { peer.ip() };
            listening::at(SocketType::STREAM, SocketAddr::new(ip, peer.port())).first()?;
            match LOCALHOST.contains(&ip) {
                true => network(
                    format!("localhost:{}", peer.port()),
                    Some(format!("--allow-host localhost:{}", peer.port())),
                ),
                false => network(peer.to_string(), Some("--network open".into())),
            }
        }
        // With a proxy to turn to, most programs would have needed only one host.
        Attempt::Lookup | Attempt::Unrouted if plan.reach.hosts.is_empty() && !plan.reach.always_proxy => {
            network(Denial::ANY_HOST.into(), None)
        }
        // The program has passed the proxy by, so no allowed host would help it.
        Attempt::Address(peer) => network(peer.to_string(), Some("--network open".into())),
        Attempt::Lookup => network("DNS".into(), Some("--network open".into())),
        Attempt::Unrouted => network("the network without the proxy".into(), Some("--network open".into())),
    }
}

fn file_denial(plan: &Plan, need: Need, path: &Path) -> Option<Denial> {
    let exists = path.symlink_metadata().is_ok();
    let (granted, mode) = match need {
        _ if is_optional(path) => return None,
        Need::Look => (path, Mode::EXISTS),
        Need::Read => (path, Mode::READ_OK),
        Need::Change => (path, Mode::WRITE_OK),
        Need::Write if exists => (path, Mode::WRITE_OK),
        // Making sure of a folder that is there, as `mkdir -p` does, fails only where that is hidden.
        Need::Create if exists && plan.access(path) == Access::None && path.is_dir() => {
            (path, Mode::WRITE_OK)
        }
        Need::Create if exists => return None,
        Need::Remove if !exists => return None,
        Need::Create => (path.ancestors().find(|folder| folder.is_dir())?, Mode::WRITE_OK),
        Need::Write | Need::Remove | Need::Replace => (path.parent()?, Mode::WRITE_OK),
    };
    access(granted, mode).ok()?;
    let (kind, name) = match need.access() {
        Access::Write => (DenialKind::Write, "--write"),
        _ => (DenialKind::Read, "--read"),
    };
    // Both spellings count: the sandbox may have hidden a link.
    let real = granted.canonicalize().ok()?;
    let target: PathBuf = real.components().chain(path.strip_prefix(granted).ok()?.components()).collect();
    let is_sound =
        plan.may_suggest(need.access(), path, granted) && plan.may_suggest(need.access(), &target, &real);
    Some(Denial { kind, target: text(path), grant: is_sound.then(|| flag(name, granted)) })
}

/// Python's attempts to cache what it has compiled are among these.
fn is_optional(path: &Path) -> bool {
    let path = path
        .strip_prefix("/var")
        .ok()
        .filter(|rest| rest.starts_with("run"))
        .map_or(path.into(), |rest| Path::new("/").join(rest));
    OPTIONAL_SERVICES.iter().any(|folder| path.starts_with(folder))
        || path.iter().any(|name| name == "__pycache__")
}

fn flag(name: &str, path: &Path) -> String {
    format!("{name} {}", quoted(&text(path)))
}

fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}
