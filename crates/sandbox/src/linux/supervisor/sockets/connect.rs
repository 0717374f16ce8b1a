//! Connects the command's sockets, to the run's own servers and those that the operator allows.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;

use libc::{AT_FDCWD, SYS_connect};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketType, sockopt};

use super::Sockets;
use super::address::{Address, Meaning};
use super::registry::Socket;
use super::servers::Name;
use crate::linux::listening;
use crate::linux::refusals::Attempt;
use crate::linux::supervisor::call::Call;
use crate::linux::supervisor::listener::Answer;
use crate::linux::supervisor::locate::{Last, locate, real_path};
use crate::linux::supervisor::waiting::in_background;
use crate::linux::sys::path_of;

/// An address that has been judged, and the handle that it leads through.
pub(super) struct Peer {
    pub address: Address,
    pub _file: Option<OwnedFd>,
}

impl Sockets {
    /// Judges where a socket is to connect or send to.
    pub(super) fn peer(&mut self, call: &Call, socket: &Socket, mut address: Address) -> Result<Peer> {
        let (name, file) = match address.meaning(socket, self.duties.ip)? {
            Meaning::Free => return Ok(Peer { address, _file: None }),
            Meaning::Nothing => return Err(Errno::AFNOSUPPORT),
            Meaning::Abstract(name) => (Name::Abstract(socket.kind, name), None),
            Meaning::Path(path) => {
                let file = locate(call, AT_FDCWD, &path, Last::Follow)?.hold()?;
                address = Address::unix(path_of(&file).as_bytes());
                (Name::of_file(&file)?, Some(file))
            }
            Meaning::Ip(wanted) => {
                let Some(local) = address.aim_at_loopback() else {
                    let sends = socket.kind == SocketType::STREAM || call.number != SYS_connect;
                    Attempt::afar(wanted, sends)
                        .into_iter()
                        .for_each(|attempt| self.denials.attempt(attempt));
                    return Err(Errno::NETUNREACH);
                };
                self.keep_to_loopback(socket)?;
                (Name::Ip(socket.kind, local), None)
            }
        };
        if self.servers.is_own(&name) || self.outside.allows(&name) {
            return Ok(Peer { address, _file: file });
        }
        let attempt = match (name, file) {
            (Name::Ip(SocketType::STREAM, local), _)
                if !listening::at(SocketType::STREAM, local).is_empty() =>
            {
                Some(Attempt::Port(local))
            }
            // A resolver on the host's loopback, as systemd's is, is as closed as any other.
            (Name::Ip(_, local), _) => Attempt::afar(local, false),
            (_, Some(file)) => real_path(file).ok().map(|path| Attempt::Socket(OsString::from_vec(path))),
            _ => None,
        };
        attempt.into_iter().for_each(|attempt| self.denials.attempt(attempt));
        Err(Errno::CONNREFUSED)
    }

    /// A UDP socket gets its port with its first use, and answers come back to that.
    pub(super) fn prepare_datagrams(&mut self, socket: &Socket) -> Result<()> {
        if !(self.duties.ip && socket.is_ip() && socket.kind == SocketType::DGRAM)
            || self.servers.has(socket.inode)
        {
            return Ok(());
        }
        // This fails if it has a port already.
        let _ = Address::wildcard(socket.family).bind(socket);
        self.serve(socket)
    }

    pub(super) fn connect(&mut self, call: &Call) -> Result<Answer> {
        let socket = self.registry.find(call)?.ok_or(Errno::ISCONN)?;
        let address = Address::read(call, call.args[1], call.int(2))?;
        if matches!(address.meaning(&socket, self.duties.ip)?, Meaning::Nothing)
            && socket.kind == SocketType::DGRAM
        {
            // Disconnecting gives up the port and the tie to the device.
            self.servers.forget_ip(socket.inode);
            address.connect(&socket)?;
            return self
                .keep_to_loopback(&socket)
                .and_then(|()| self.prepare_datagrams(&socket))
                .map(|()| Answer::DONE);
        }
        let peer = self.peer(call, &socket, address)?;
        self.prepare_datagrams(&socket)?;
        let registry = self.registry.clone();
        let is_stream = socket.kind != SocketType::DGRAM && socket.family != AddressFamily::NETLINK;
        if !is_stream {
            return peer.address.connect(&socket).map(|()| Answer::DONE);
        }
        // A listener that was shut down can become a client, and then has its port no more.
        if sockopt::socket_acceptconn(&socket.fd) != Ok(true) {
            self.servers.forget_ip(socket.inode);
        }
        let is_blocking = !fcntl_getfl(&socket.fd)?.contains(OFlags::NONBLOCK);
        // Another thread could make the socket blocking at any moment, so even this one may wait.
        let mut is_retry = false;
        in_background(call, move |call| {
            let peer = &peer;
            let connected = match peer.address.connect(&socket) {
                Err(Errno::ISCONN) if is_retry => Ok(()),
                connected => connected,
            };
            is_retry = true;
            let is_under_way = connected == Err(Errno::INPROGRESS) && !is_blocking;
            if is_under_way && registry.holds(&socket) && !is_ready(&socket, Some(&Timespec::default())) {
                call.answer(Err(Errno::INPROGRESS));
                while registry.holds(&socket) && !is_ready(&socket, None) {}
            }
            if rustix::net::getpeername(&socket.fd).is_ok() {
                registry.release(&socket);
            }
            connected.map(|()| Answer::DONE)
        })
    }
}

fn is_ready(socket: &Socket, patience: Option<&Timespec>) -> bool {
    poll(&mut [PollFd::new(&socket.fd, PollFlags::OUT)], patience).is_ok_and(|ready| ready > 0)
}
