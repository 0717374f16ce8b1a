//! Looks up names: addresses as every program does, and other records at the system's DNS servers.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use stockade_policy::reach::Site;

use super::{addresses, allowed, some_port};
use crate::Answer;
use crate::context::Context;
use crate::error::{Error, Result, Step};
use crate::parameters::parameters;
use crate::registry::Perform;

/// For each server.
const PATIENCE: Duration = Duration::from_secs(5);

parameters! {
    pub struct DnsLookup {
        /// A name, or an address whose name is wanted.
        name: String,
        /// The kind of record. By default the addresses, or for an address `PTR`.
        r#type: Option<Kind>,
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Kind {
    A,
    Aaaa,
    Cname,
    Mx,
    Ns,
    Ptr,
    Soa,
    Srv,
    Txt,
}

impl Perform for DnsLookup {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let site = allowed(context, &self.name, None)?;
        let (name, kind) = match (&site, self.r#type) {
            (Site::Address(address), None | Some(Kind::Ptr)) => (reversed(*address), TYPE::PTR),
            (Site::Address(_), _) => {
                return Err(Error::Invalid("type: an address has only a PTR record".into()));
            }
            (Site::Name(name), None | Some(Kind::A | Kind::Aaaa)) => {
                let found = addresses(context, &site, some_port(context, &site))?.step("look up", name)?;
                let records =
                    found.iter().map(|at| (if at.is_ipv4() { Kind::A } else { Kind::Aaaa }, at.ip()));
                let wanted = records.filter(|(kind, _)| self.r#type.is_none_or(|wanted| wanted == *kind));
                return Ok(context.rows().of(wanted.map(|(kind, address)| record(name, kind, address))));
            }
            (Site::Name(name), Some(Kind::Cname)) => (name.clone(), TYPE::CNAME),
            (Site::Name(name), Some(Kind::Mx)) => (name.clone(), TYPE::MX),
            (Site::Name(name), Some(Kind::Ns)) => (name.clone(), TYPE::NS),
            (Site::Name(name), Some(Kind::Ptr)) => (name.clone(), TYPE::PTR),
            (Site::Name(name), Some(Kind::Soa)) => (name.clone(), TYPE::SOA),
            (Site::Name(name), Some(Kind::Srv)) => (name.clone(), TYPE::SRV),
            (Site::Name(name), Some(Kind::Txt)) => (name.clone(), TYPE::TXT),
        };
        let mut records = Err(io::Error::other("this system names no DNS server"));
        for server in super::adapters::dns_servers().into_iter().take(3) {
            let name = name.clone();
            records = context.aside(move || ask((server, 53).into(), &name, kind))?;
            if records.is_ok() {
                break;
            }
        }
        let records =
            records.step("look up", &name)?.ok_or_else(|| Error::Missing(format!("the name {name}")))?;
        Ok(context.rows().of(records))
    }
}

fn record(name: impl ToString, kind: Kind, data: impl ToString) -> Value {
    json!({ "name": name.to_string(), "type": kind, "data": data.to_string() })
}

fn reversed(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => {
            format!("{}.in-addr.arpa", Ipv4Addr::from_bits(address.to_bits().swap_bytes()))
        }
        IpAddr::V6(address) => {
            format!("{:032x}", address.to_bits())
                .chars()
                .rev()
                .flat_map(|digit| [digit, '.'])
                .collect::<String>()
                + "ip6.arpa"
        }
    }
}

/// The records that `server` gives, or `None` if it knows no such name.
pub(super) fn ask(server: SocketAddr, name: &str, kind: TYPE) -> io::Result<Option<Vec<Value>>> {
    let mut query = Packet::new_query(RandomState::new().hash_one(0) as u16);
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    query.questions.push(Question::new(Name::new_unchecked(name), kind.into(), CLASS::IN.into(), false));
    let reply = exchange(server, &query.build_bytes_vec().map_err(io::Error::other)?)?;
    let reply = Packet::parse(&reply).map_err(io::Error::other)?;
    match reply.rcode() {
        _ if reply.id() != query.id() => {
            return Err(io::Error::other("the server answered another question"));
        }
        RCODE::NoError => {}
        RCODE::NameError => return Ok(None),
        other => return Err(io::Error::other(format!("the server said {other:?}"))),
    }
    let records = reply.answers.into_iter().filter_map(|answer| {
        let (kind, data) = match answer.rdata {
            RData::CNAME(name) => (Kind::Cname, name.0.to_string()),
            RData::MX(mx) => (Kind::Mx, format!("{} {}", mx.preference, mx.exchange)),
            RData::NS(name) => (Kind::Ns, name.0.to_string()),
            RData::PTR(name) => (Kind::Ptr, name.0.to_string()),
            RData::SOA(soa) => (Kind::Soa, format!("{} {} {}", soa.mname, soa.rname, soa.serial)),
            RData::SRV(srv) => {
                (Kind::Srv, format!("{} {} {} {}", srv.priority, srv.weight, srv.port, srv.target))
            }
            RData::TXT(text) => (Kind::Txt, String::try_from(text).unwrap_or("(not text)".into())),
            _ => return None,
        };
        Some(record(answer.name, kind, data))
    });
    Ok(Some(records.collect()))
}

/// By UDP, and again by TCP if the reply did not fit.
fn exchange(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    const TRUNCATED: u8 = 0x02;
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let (socket, mut reply) = (UdpSocket::bind((any, 0))?, vec![0; 4096]);
    socket.connect(server).and_then(|()| socket.set_read_timeout(Some(PATIENCE)))?;
    let length =
        socket.send(query).and_then(|_| socket.recv(&mut reply)).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
            _ => error,
        })?;
    reply.truncate(length);
    if reply.get(2).is_some_and(|flags| flags & TRUNCATED != 0) {
        let (mut stream, mut length) = (TcpStream::connect_timeout(&server, PATIENCE)?, [0; 2]);
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(&[&(query.len() as u16).to_be_bytes(), query].concat())?;
        stream.read_exact(&mut length)?;
        reply.resize(u16::from_be_bytes(length).into(), 0);
        stream.read_exact(&mut reply)?;
    }
    Ok(reply)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    /// The reply to `query`, with these flags and one MX record that points at the question's name.
    fn reply(query: &[u8], flags: [u8; 2]) -> Vec<u8> {
        let record = b"\xc0\x0c\0\x0f\0\x01\0\0\0\x3c\0\x09\0\x0a\x04mail\xc0\x0c";
        [&query[..2], &flags, b"\0\x01\0\x01\0\0\0\0", &query[12..], record].concat()
    }

    #[test]
    fn a_server_is_asked_by_udp_and_then_by_tcp() {
        let both = || {
            let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
            Some((UdpSocket::bind(tcp.local_addr().unwrap()).ok()?, tcp))
        };
        let (udp, tcp) = (0..100).find_map(|_| both()).unwrap();
        let address = udp.local_addr().unwrap();
        let server = std::thread::spawn(move || {
            let mut query = [0; 512];
            for flags in [[0x81, 0x80], [0x81, 0x83], [0x83, 0x80]] {
                let (length, from) = udp.recv_from(&mut query).unwrap();
                udp.send_to(&reply(&query[..length], flags), from).unwrap();
            }
            let mut stream = tcp.accept().unwrap().0;
            stream.read_exact(&mut query[..2]).unwrap();
            let length = usize::from(query[1]);
            stream.read_exact(&mut query[..length]).unwrap();
            let whole = reply(&query[..length], [0x81, 0x80]);
            stream.write_all(&[&[0, whole.len() as u8], &whole[..]].concat()).unwrap();
        });
        let records = Some(vec![json!({ "name": "shop.test", "type": "MX", "data": "10 mail.shop.test" })]);
        for expected in [records.clone(), None, records] {
            assert_eq!(ask(address, "shop.test", TYPE::MX).unwrap(), expected);
        }
        server.join().unwrap();
    }

    #[test]
    fn an_address_is_asked_for_backwards() {
        assert_eq!(reversed([127, 0, 0, 1].into()), "1.0.0.127.in-addr.arpa");
        assert_eq!(reversed(Ipv6Addr::LOCALHOST.into()), format!("1.{}ip6.arpa", "0.".repeat(31)));
    }
}
