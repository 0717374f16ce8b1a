//! What listens on TCP ports.

use std::io;
use std::net::SocketAddr;

use serde_json::json;

use crate::Answer;
use crate::context::Context;
use crate::error::{Result, Step};
use crate::parameters::{count, parameters};
use crate::processes::Process;
use crate::registry::Perform;

parameters! {
    pub struct PortListeners {
        /// Only this port.
        port: Option<u16>,
    }
}

impl Perform for PortListeners {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let is_wanted = |at: SocketAddr| count(self.port).is_none_or(|port| port == at.port());
        let mut found = listeners(is_wanted).step("list", "the listeners")?;
        found.sort_by_key(|&(at, id)| (at.port(), at.ip(), id));
        let row = |(at, id): (SocketAddr, Option<u32>)| {
            let name = id
                .and_then(|id| Process::with_id(id).ok()?)
                .map_or("(unknown)".into(), |process| process.name);
            json!({ "localAddress": at.ip(), "localPort": at.port(), "processId": id, "processName": name })
        };
        Ok(context.rows().of(found.into_iter().map(row)))
    }
}

/// Each listener, and its process if this user may know. The crate that serves the other systems would
/// leave out other users' listeners here, which are most of them.
#[cfg(target_os = "linux")]
fn listeners(is_wanted: impl Fn(SocketAddr) -> bool) -> io::Result<Vec<(SocketAddr, Option<u32>)>> {
    use std::collections::HashMap;
    use std::fs;
    use std::net::IpAddr;

    const LISTEN: &str = "0A";
    // The address is in words of 32 bits, each in this machine's byte order.
    let address = |text: &str| {
        let (words, port) = text.split_once(':')?;
        let word = |at| Some(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
        let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
        let address = <[u8; 4]>::try_from(&*bytes)
            .map(IpAddr::from)
            .or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
        Some(SocketAddr::new(address.ok()?, u16::from_str_radix(port, 16).ok()?))
    };
    let tables =
        fs::read_to_string("/proc/net/tcp")? + &fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    let socket = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, _, _, _, _, _, inode, ..] => {
            Some((format!("socket:[{inode}]").into(), (address(local).filter(|at| is_wanted(*at))?, None)))
        }
        _ => None,
    };
    let mut sockets: HashMap<std::path::PathBuf, (SocketAddr, Option<u32>)> =
        tables.lines().filter_map(socket).collect();
    for id in crate::processes::linux::ids()? {
        if sockets.values().all(|(_, owner)| owner.is_some()) {
            break;
        }
        for handle in fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten() {
            if let Some((_, owner)) =
                handle.path().read_link().ok().and_then(|target| sockets.get_mut(&target))
            {
                owner.get_or_insert(id);
            }
        }
    }
    Ok(sockets.into_values().collect())
}

#[cfg(not(target_os = "linux"))]
fn listeners(is_wanted: impl Fn(SocketAddr) -> bool) -> io::Result<Vec<(SocketAddr, Option<u32>)>> {
    use listeners::{Protocol, SocketState};

    let sockets = listeners::get_all().map_err(|cause| io::Error::other(cause.to_string()))?.into_iter();
    let listening =
        sockets.filter(|socket| socket.protocol == Protocol::TCP && socket.state == SocketState::Listen);
    Ok(listening
        .filter(|socket| is_wanted(socket.socket))
        .map(|socket| (socket.socket, Some(socket.process.pid)))
        .collect())
}
