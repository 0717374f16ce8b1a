//! Decides whether a host may be reached, and at which addresses.

use std::io;
use std::net::{IpAddr, SocketAddr};

use socket2::{Domain, Socket, Type};
use stockade_policy::reach::{LOCALHOST, Reach, Site, is_public};
use stockade_policy::{Network, Plan};

#[cfg(unix)]
const NO_SUCH_FAMILY: i32 = rustix::io::Errno::AFNOSUPPORT.raw_os_error();
/// `WSAEAFNOSUPPORT`.
#[cfg(windows)]
const NO_SUCH_FAMILY: i32 = 10047;

/// Why no connection was made.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The policy refuses it.
    #[error(transparent)]
    Blocked(#[from] Blocked),
    /// It is allowed, and failed as it would have without a sandbox.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A connection that the policy refuses.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{target} {reason}{}", .rule.as_ref().map(|rule| format!("; --allow-host {rule} allows it")).unwrap_or_default())]
pub struct Blocked {
    /// `HOST:PORT`.
    pub target: String,
    /// The narrowest host rule that would allow it, if there is a safe one.
    pub rule: Option<String>,
    /// Why, in words that follow the target.
    pub reason: String,
}

impl Blocked {
    pub(crate) fn unlisted(site: &Site, port: u16) -> Blocked {
        let reason = "is not an allowed host".into();
        Blocked { target: format!("{site}:{port}"), rule: suggestion(site, port), reason }
    }

    pub(crate) fn unreadable(text: &str, cause: &str) -> Blocked {
        let target = text.escape_default().take(300).collect();
        Blocked { target, rule: None, reason: format!("cannot be judged: {cause}") }
    }

    pub(crate) fn reflected(site: &Site, port: u16) -> Blocked {
        let reason = "was sent a TRACE, whose answer would show the password of your own proxy".into();
        Blocked { target: format!("{site}:{port}"), rule: None, reason }
    }

    pub(crate) fn unchecked(site: &Site, port: u16) -> Blocked {
        let reason = "was sent a request in which the host's name cannot be checked".into();
        Blocked { target: format!("{site}:{port}"), rule: None, reason }
    }
}

/// A cloud hands out its credentials at link-local and like addresses, so those are never suggested.
fn suggestion(site: &Site, port: u16) -> Option<String> {
    let is_ordinary = |address: IpAddr| match address {
        _ if is_public(address) || address.is_loopback() => true,
        IpAddr::V4(v4) => v4.is_private() || matches!(v4.octets(), [100, second, ..] if second != 100),
        IpAddr::V6(v6) => v6.is_unique_local() && v6.segments()[..2] != [0xfd00, 0xec2],
    };
    match site {
        Site::Address(address) if !is_ordinary(*address) => None,
        _ => Some(format!("{site}:{port}")),
    }
}

/// The addresses at which a plan allows a site to be reached. Connect to these, and not to the name.
///
/// A name that is not allowed is not looked up. This blocks while one that is allowed is.
pub fn resolve(plan: &Plan, site: &Site, port: u16) -> Result<Vec<SocketAddr>, Failure> {
    if plan.network == Network::Open {
        return Ok(look_up(site, port)?);
    }
    check_site(&plan.reach, site, port)?;
    Ok(check_addresses(&plan.reach, site, port, look_up(site, port)?, false)?)
}

pub(crate) fn check_site(reach: &Reach, site: &Site, port: u16) -> Result<(), Blocked> {
    reach.rule_for(site, Some(port)).map(drop).ok_or_else(|| Blocked::unlisted(site, port))
}

/// Keeps the addresses that are remote, or that a rule names. If another proxy chooses among them, all must be.
pub(crate) fn check_addresses(
    reach: &Reach,
    site: &Site,
    port: u16,
    found: Vec<SocketAddr>,
    is_indirect: bool,
) -> Result<Vec<SocketAddr>, Blocked> {
    let (allowed, refused): (Vec<_>, Vec<_>) = found
        .into_iter()
        .partition(|at| reach.rule_for(&at.ip().into(), Some(port)).is_some() || is_remote(*at));
    match refused.first().map(|at| Site::from(at.ip())) {
        Some(address) if allowed.is_empty() || is_indirect => Err(Blocked {
            target: format!("{site}:{port}"),
            rule: suggestion(&address, port),
            reason: match address {
                Site::Address(own) if is_public(own) => {
                    format!("leads to this machine's own address {address}")
                }
                _ => format!("leads to the private address {address}"),
            },
        }),
        _ => Ok(allowed),
    }
}

/// A public address may be this machine's own, with its services behind it. The system then sends from that same
/// address. Asking it which it would choose sends no packet.
fn is_remote(target: SocketAddr) -> bool {
    let target = SocketAddr::new(target.ip().to_canonical(), target.port());
    let is_elsewhere = |socket: Socket| {
        let source = socket.connect(&target.into()).and_then(|()| socket.local_addr());
        source.ok().and_then(|source| source.as_socket()).is_none_or(|source| source.ip() != target.ip())
    };
    // A system without IPv6 makes no such socket, and has no such address. Any other failure leaves it unknown.
    let is_unspoken = |error: io::Error| error.raw_os_error() == Some(NO_SUCH_FAMILY);
    let socket = || Socket::new(Domain::for_address(target), Type::DGRAM, None);
    is_public(target.ip()) && socket().map_or_else(is_unspoken, is_elsewhere)
}

pub(crate) fn localhost(port: u16) -> Vec<SocketAddr> {
    LOCALHOST.map(|address| (address, port).into()).into()
}

pub(crate) fn look_up(site: &Site, port: u16) -> io::Result<Vec<SocketAddr>> {
    match site {
        Site::Address(address) => Ok(vec![(*address, port).into()]),
        Site::Name(_) if site.is_localhost() => Ok(localhost(port)),
        Site::Name(name) => stockade_sandbox::look_up(name, port),
    }
}
