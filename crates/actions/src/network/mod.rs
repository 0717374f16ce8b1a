//! The `network` namespace.

mod adapters;
mod connection;
mod dns;
#[cfg(test)]
pub(crate) mod fuzz;
mod ports;

use std::io;
use std::net::SocketAddr;

use stockade_policy::reach::Site;
use stockade_proxy::Failure;

use crate::context::Context;
use crate::error::{Error, Result};
pub(crate) use adapters::{IpConfig, NetworkAdapters};
pub(crate) use connection::TestConnection;
pub(crate) use dns::DnsLookup;
pub(crate) use ports::PortListeners;

/// The host that `name` names, if the plan allows it at `port`, or at some port. Even a look-up
/// would tell the name to others.
fn allowed(context: &Context, name: &str, port: Option<u16>) -> Result<Site> {
    let site: Site =
        name.parse().map_err(|cause| Error::Invalid(format!("{name:.300} is not a host: {cause}")))?;
    if context.plan.permit(&site, port).is_none() {
        let rule = port.map_or(site.to_string(), |port| format!("{site}:{port}"));
        return Err(Error::Denied(format!(
            "{rule} is not an allowed host; the operator can allow it with --allow-host"
        )));
    }
    Ok(site)
}

/// The site's addresses that the plan allows at `port`, unless the look-up fails.
fn addresses(context: &Context, site: &Site, port: u16) -> Result<io::Result<Vec<SocketAddr>>> {
    let (plan, site) = (context.plan.clone(), site.clone());
    match context.aside(move || stockade_proxy::resolve(&plan, &site, port))? {
        Ok(addresses) => Ok(Ok(addresses)),
        Err(Failure::Io(error)) => Ok(Err(error)),
        Err(blocked) => Err(Error::Denied(blocked.to_string())),
    }
}

/// A port at which the plan allows `site`, for what has no port of its own.
fn some_port(context: &Context, site: &Site) -> u16 {
    (1..=u16::MAX).find(|&port| context.plan.permit(site, Some(port)).is_some()).unwrap_or(1)
}
