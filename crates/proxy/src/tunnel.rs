//! An open tunnel. It carries any protocol, but TLS and HTTP may ask only for a name that is allowed.

use stockade_policy::reach::Site;
use tokio::net::TcpStream;

use crate::dial::Route;
use crate::judge::Failure;
use crate::ticket::Guest;
use crate::tls::{self, Opening};
use crate::wire::{self, Inbound, MAX_HEAD};
use crate::worker::Unsent;
use crate::{refusal, requests};

/// A fatal alert, `access_denied`.
const TLS_REFUSAL: [u8; 7] = [21, 3, 3, 0, 2, 2, 49];

/// Connects to a `HOST:PORT`. The client sends nothing until then, so a run that ends does not wait for this.
pub(crate) async fn open(
    guest: &Guest<'_>,
    target: &str,
    unsent: &Unsent,
) -> Result<(Route, TcpStream), Failure> {
    unsent.release();
    let (site, port) = guest.target(target, None)?;
    let route = guest.route(site, port, false).await?;
    let server = route.connect().await?;
    unsent.hold();
    Ok((route, server))
}

pub(crate) async fn serve(
    client: &mut Inbound<'_>,
    guest: &Guest<'_>,
    route: &Route,
    server: TcpStream,
    unsent: &Unsent,
) {
    let stream = client.stream;
    let mut is_checked = matches!(route.site, Site::Name(_));
    if is_checked && client.held.is_empty() {
        // A server that speaks or closes first awaits neither TLS nor HTTP.
        let mut first = [0];
        tokio::select! { biased; _ = client.fill() => {}, _ = server.peek(&mut first) => is_checked = false }
    }
    if is_checked && first_line(&client.held) == Line::Http {
        if let Err(failure) = requests::serve_in_tunnel(client, guest, route, server, unsent).await {
            refusal::refuse(client, &failure).await;
        }
        return;
    }
    let up = async {
        if is_checked && check_opening(client, guest, route, &server).await.is_err() {
            // Nothing more of the client's passes. The server sees the end, and then closes too.
            return wire::end(stream).and(wire::end(&server));
        }
        client.pass_all(&server).await
    };
    wire::both_ways((stream, &server), unsent.until(up), Inbound::new(&server).pass_all(stream)).await;
}

/// Returns once the client's stream is known to be harmless. What has not been passed on is still held.
async fn check_opening(
    client: &mut Inbound<'_>,
    guest: &Guest<'_>,
    route: &Route,
    server: &TcpStream,
) -> Result<(), Failure> {
    let checked = loop {
        match tls::opening(&client.held) {
            Opening::Other => return check_first_line(client, guest, route, server).await,
            Opening::Unfinished if client.held.len() <= MAX_HEAD => {
                if !client.fill().await? {
                    return Ok(());
                }
            }
            Opening::Unfinished | Opening::Malformed => break Err(guest.refuse_unchecked(route)),
            Opening::Hello(names) => break names.iter().try_for_each(|name| guest.check_claim(route, name)),
        }
    };
    if checked.is_err() {
        wire::send(client.stream, &TLS_REFUSAL).await?;
    }
    checked
}

/// Other protocols may await an answer in the middle of a line, so bytes pass as they come. If the line
/// then turns out to start an HTTP request, its end is not passed on.
async fn check_first_line(
    client: &mut Inbound<'_>,
    guest: &Guest<'_>,
    route: &Route,
    server: &TcpStream,
) -> Result<(), Failure> {
    let mut line = Vec::new();
    loop {
        line.extend(if line.is_empty() { client.held.trim_ascii_start() } else { &client.held });
        match first_line(&line) {
            Line::Http => return Err(guest.refuse_unchecked(route)),
            Line::Other => return Ok(()),
            Line::Unfinished => wire::send(server, &std::mem::take(&mut client.held)).await?,
        }
        // Of what has been seen, only the two ends still matter.
        if line.len() > 16 {
            line.drain(8..line.len() - 8);
        }
        if !client.fill().await? {
            return Ok(());
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Line {
    Unfinished,
    Http,
    Other,
}

/// Errs towards HTTP, since servers are lenient. Its oldest form has no version, but may have a URL.
pub(crate) fn first_line(bytes: &[u8]) -> Line {
    let bytes = bytes.trim_ascii_start();
    let end = bytes.iter().position(|&byte| byte == b'\n' || byte == 0);
    let line = bytes[..end.unwrap_or(bytes.len())].to_ascii_uppercase();
    let has = |part: &[u8]| line.windows(part.len()).any(|window| window == part);
    match end {
        _ if has(b"HTTP/") || (line.starts_with(b"GET") && has(b"://")) => Line::Http,
        Some(_) => Line::Other,
        None => Line::Unfinished,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn http_is_told_from_other_protocols() {
        for (expected, lines) in [
            (
                Line::Http,
                &["\r\n\nGET / HTTP/1.1\r\n", "x-1\t/ http/1", "GET http://a/\n", "PRI * HTTP/2.0"][..],
            ),
            (Line::Other, &["SSH-2.0-x\r\n", "\0\0\0\x08", "*1\r\nGET / HTTP/1.1"]),
            (Line::Unfinished, &["", "\n", "ping", "GET / HT"]),
        ] {
            lines.iter().for_each(|line| assert_eq!(first_line(line.as_bytes()), expected, "{line:?}"));
        }
    }
}
