//! SOCKS5 (RFC 1928), with a password (RFC 1929). Of its commands only CONNECT exists here.

use std::io;
use std::net::{IpAddr, SocketAddr};

use stockade_policy::reach::Site;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::Proxy;
use crate::judge::Failure;
use crate::ticket::Guest;

pub(crate) const VERSION: u8 = 5;
const CONNECT: u8 = 1;
const OPEN: u8 = 0;
const PASSWORD: u8 = 2;
const NO_METHOD: u8 = 0xff;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// Hears a client out, and returns the `HOST:PORT` that it asks for.
pub(crate) async fn hear<'a>(
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
    proxy: &'a Proxy,
) -> io::Result<Option<(Guest<'a>, String)>> {
    client.read_u8().await?;
    if !counted(client).await?.contains(&PASSWORD) {
        return client.write_all(&[VERSION, NO_METHOD]).await.map(|()| None);
    }
    client.write_all(&[VERSION, PASSWORD]).await?;
    let (_version, _user) = (client.read_u8().await?, counted(client).await?);
    let guest = proxy.guest(&counted(client).await?);
    client.write_all(&[1, guest.is_none().into()]).await?;
    let Some(guest) = guest else { return Ok(None) };
    match message(client).await? {
        (CONNECT, target) => Ok(Some((guest, target))),
        _ => client.write_all(&reply(7)).await.map(|()| None),
    }
}

/// The answer to a CONNECT.
pub(crate) fn answer(failure: Option<&Failure>) -> [u8; 10] {
    reply(match failure {
        None => 0,
        Some(Failure::Blocked(_)) => 2,
        Some(Failure::Io(error)) if error.kind() == io::ErrorKind::ConnectionRefused => 5,
        Some(Failure::Io(_)) => 4,
    })
}

fn reply(code: u8) -> [u8; 10] {
    [VERSION, code, 0, IPV4, 0, 0, 0, 0, 0, 0]
}

/// Asks the operator's own proxy for a connection.
pub(crate) async fn ask(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    login: Option<(&str, &str)>,
    site: &Site,
    port: u16,
) -> io::Result<()> {
    let with_length = |text: &str| match u8::try_from(text.len()) {
        Ok(length) => Ok([&[length], text.as_bytes()].concat()),
        Err(_) => Err(io::Error::other("its user name or password is too long")),
    };
    stream
        .write_all(if login.is_some() { &[VERSION, 2, OPEN, PASSWORD] } else { &[VERSION, 1, OPEN] })
        .await?;
    let is_admitted = match (stream.read_u16().await?.to_be_bytes(), login) {
        ([VERSION, PASSWORD], Some((user, password))) => {
            stream.write_all(&[vec![1], with_length(user)?, with_length(password)?].concat()).await?;
            stream.read_u16().await?.to_be_bytes()[1] == 0
        }
        (chosen, _) => chosen == [VERSION, OPEN],
    };
    if !is_admitted {
        return Err(io::Error::other("it refused the login"));
    }
    let (kind, host) = match site {
        Site::Name(name) => (NAME, with_length(name)?),
        Site::Address(IpAddr::V4(address)) => (IPV4, address.octets().into()),
        Site::Address(IpAddr::V6(address)) => (IPV6, address.octets().into()),
    };
    stream.write_all(&[&[VERSION, CONNECT, 0, kind], &host[..], &port.to_be_bytes()].concat()).await?;
    match message(stream).await? {
        (0, _) => Ok(()),
        (code, _) => Err(io::Error::other(format!("it answered with SOCKS error {code}"))),
    }
}

/// A request or a reply: its command or code, and its `HOST:PORT`.
async fn message(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, String)> {
    let [VERSION, code, _, kind] = stream.read_u32().await?.to_be_bytes() else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let address: Result<IpAddr, String> = match kind {
        IPV4 => Ok(stream.read_u32().await?.to_be_bytes().into()),
        IPV6 => Ok(stream.read_u128().await?.to_be_bytes().into()),
        NAME => {
            let name = String::from_utf8_lossy(&counted(stream).await?).into_owned();
            name.parse().map_err(|_| name)
        }
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    let port = stream.read_u16().await?;
    Ok((
        code,
        address.map_or_else(|name| format!("{name}:{port}"), |ip| SocketAddr::new(ip, port).to_string()),
    ))
}

/// Bytes after their number.
async fn counted(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}
