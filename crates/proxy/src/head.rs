//! The head of an HTTP/1 request. It is passed on only as written anew, so no server can read it otherwise.

use std::io;

use base64::Engine;
use httparse::Status;

use crate::wire::{Inbound, Parsed, malformed};

pub(crate) const MAX_HEADERS: usize = 200;

#[derive(Debug, PartialEq)]
pub(crate) struct Head {
    pub method: String,
    pub target: String,
    minor_version: u8,
    headers: Vec<(String, Vec<u8>)>,
}

/// Where a request's body ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Body {
    Length(u64),
    Chunked,
}

pub(crate) fn keeps_alive(header: &str) -> bool {
    ["connection", "proxy-connection", "keep-alive"].iter().any(|name| header.eq_ignore_ascii_case(name))
}

impl Head {
    /// The next head, or `None` if the client has closed.
    pub async fn read(client: &mut Inbound<'_>) -> io::Result<Option<Head>> {
        client.take(Head::parse).await
    }

    pub fn parse(bytes: &[u8]) -> Parsed<Head> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let Status::Complete(length) = request.parse(bytes).map_err(malformed)? else { return Ok(None) };
        let head = Head {
            method: request.method.unwrap_or_default().into(),
            target: request.path.unwrap_or_default().into(),
            minor_version: request.version.unwrap_or_default(),
            headers: request.headers.iter().map(|header| (header.name.into(), header.value.into())).collect(),
        };
        Ok(Some((head, length)))
    }

    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.headers
            .iter()
            .filter(move |(own, _)| own.eq_ignore_ascii_case(name))
            .map(|(_, value)| &value[..])
    }

    /// The password that it shows the proxy.
    pub fn password(&self) -> Option<Vec<u8>> {
        let (scheme, login) = self.values("proxy-authorization").next()?.split_at_checked(6)?;
        let login = base64::prelude::BASE64_STANDARD.decode(login.trim_ascii()).ok()?;
        let password = login.splitn(2, |&byte| byte == b':').nth(1)?;
        scheme.eq_ignore_ascii_case(b"basic ").then(|| password.into())
    }

    /// The host of an absolute `http://` target, without user info, and what follows the host.
    pub fn url(&self) -> Option<(&str, &str)> {
        let (_, rest) =
            self.target.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        Some((authority.rsplit('@').next()?, path))
    }

    /// Refuses every framing that two servers could read in two ways.
    pub fn body(&self) -> io::Result<Body> {
        let [lengths, codings] =
            ["content-length", "transfer-encoding"].map(|name| Vec::from_iter(self.values(name)));
        let body = match (&lengths[..], &codings[..]) {
            ([], []) => Some(Body::Length(0)),
            ([length], []) if length.iter().all(u8::is_ascii_digit) => {
                String::from_utf8_lossy(length).parse().ok().map(Body::Length)
            }
            ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") && self.minor_version == 1 => {
                Some(Body::Chunked)
            }
            _ => None,
        };
        body.ok_or_else(|| malformed("the request's length is ambiguous"))
    }

    /// Whether it asks to leave HTTP for a WebSocket. No other offer is passed on: HTTP/2 names hosts anew.
    pub fn is_upgrade(&self) -> bool {
        let mut offers = self.values("upgrade").peekable();
        offers.peek().is_some() && offers.all(|offer| offer.eq_ignore_ascii_case(b"websocket"))
    }

    /// Makes it ask for its connection to be closed after the answer.
    pub fn make_last(&mut self) {
        if !self.is_upgrade() {
            self.headers.retain(|(name, _)| !keeps_alive(name));
            self.headers.push(("Connection".into(), "close".into()));
        }
    }

    /// The head for the next hop. `more` is whole header lines.
    pub fn written(&self, target: &str, more: &str) -> Vec<u8> {
        let mut bytes =
            format!("{} {target} HTTP/1.{}\r\n{more}", self.method, self.minor_version).into_bytes();
        for (name, value) in &self.headers {
            let is = |other: &str| name.eq_ignore_ascii_case(other);
            if !(is("proxy-authorization") || is("proxy-connection") || (is("upgrade") && !self.is_upgrade()))
            {
                bytes.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
            }
        }
        [bytes, b"\r\n".into()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn head(target: &str, headers: &str) -> Head {
        Head::parse(format!("PUT {target} HTTP/1.1\r\n{headers}\r\n").as_bytes()).unwrap().unwrap().0
    }

    #[test]
    fn the_host_is_what_follows_the_user_info() {
        for (target, url) in [
            ("HTTP://a.test:1@b.test/c@d", Some(("b.test", "/c@d"))),
            ("http://a.test#@b.test", Some(("a.test", "#@b.test"))),
            ("http://a.test?x", Some(("a.test", "?x"))),
            ("/http://a.test", None),
            ("ftp://a.test/", None),
        ] {
            assert_eq!(head(target, "").url(), url);
        }
    }

    #[test]
    fn a_length_that_could_be_read_in_two_ways_is_refused() {
        assert_eq!(head("/", "content-LENGTH: 12\r\n").body().unwrap(), Body::Length(12));
        for headers in [
            "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
            "Content-Length: 1\r\nContent-Length: 1\r\n",
            "Content-Length: +1\r\n",
            "Content-Length: 99999999999999999999\r\n",
            "Transfer-Encoding: chunked, identity\r\n",
        ] {
            assert!(head("/", headers).body().is_err(), "{headers}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_written_reads_back_the_same(headers in "([Ab-]{1,2}:[ \t]?[a :\t\r\né]{0,3}\r?\n){0,3}") {
            if let Ok(Some((head, _))) = Head::parse(format!("GET / HTTP/1.1\n{headers}\n").as_bytes()) {
                let written = head.written("/", "");
                prop_assert_eq!(Head::parse(&written).unwrap(), Some((head, written.len())));
            }
        }
    }
}
