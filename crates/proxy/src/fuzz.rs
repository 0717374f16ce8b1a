//! Fuzz targets. None opens a socket.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use stockade_fuzz::{Target, texts};
use stockade_policy::reach::{Reach, Site, Upstream};

use crate::dial::Upstreams;
use crate::head::Head;
use crate::tls::{self, Opening};
use crate::tunnel::{Line, first_line};
use crate::{Proxy, answer, socks};

/// The lines of a head in lower case, as a lenient reader finds them: ended by either CR or LF.
fn lines(head: &[u8]) -> Vec<Vec<u8>> {
    head.split(|byte| b"\r\n".contains(byte))
        .filter(|line| !line.is_empty())
        .map(<[u8]>::to_ascii_lowercase)
        .collect()
}

/// What is passed on has the hosts and the length that were judged, for any reader, and not our password.
pub const HTTP_HEAD: Target = Target {
    check: |bytes| {
        let Ok(Some((head, _))) = Head::parse(bytes) else { return };
        assert!(head.url().is_none_or(|(host, _)| !host.contains(['@', '/', '?', '#'])));
        let (written, _) = (head.written(&head.target, ""), head.password());
        let (again, length) = Head::parse(&written).unwrap().unwrap();
        assert_eq!((length, again.body().ok(), again.is_upgrade()), (written.len(), head.body().ok(), head.is_upgrade()));
        assert!(first_line(&written) == Line::Http && !written.contains(&0));
        let count = |name: &str| lines(&written)[1..].iter().filter(|line| line.starts_with(format!("{name}:").as_bytes())).count();
        assert_eq!((count("host"), count("proxy-authorization")), (head.values("host").count(), 0));
        assert!(head.body().is_err() || count("content-length") + count("transfer-encoding") <= 1);
    },
    seeds: &[
        b"POST http://u@a.test:1/b?c HTTP/1.1\r\nHost: a.test\r\nProxy-Authorization: Basic YTpi\r\nContent-Length: 1\r\n\r\na",
        b"\nGET * HTTP/1.0\nUpgrade: websocket\nTransfer-Encoding:\tchunked \n\n",
    ],
};

/// A final answer tells the client to close, and nothing else of its connection.
pub const HTTP_ANSWER: Target = Target {
    check: |bytes| {
        let Ok(Some(((status, written), _))) = answer::parse(bytes) else { return };
        let lines = lines(&written);
        let about = Vec::from_iter(lines.iter().filter(|line| line.starts_with(b"connection:")));
        assert!(status < 200 || about == [b"connection: close"]);
        // The header that was added may be one too many.
        if let Ok(again) = answer::parse(&written) {
            assert_eq!(again, Some(((status, written.clone()), written.len())));
        }
    },
    seeds: &[
        b"HTTP/1.1 200 OK\r\nConnection : keep-alive\r\nA: b\r\n c\r\nProxy-Status: a\r\n\r\nbody",
        b"HTTP/1.0 101\nConnection: upgrade\n\n",
        b"HTTP/1.1 503 No\r\nX-Squid-Error: a\r\n\r\n",
    ],
};

/// Runs one side of a talk in memory, where nothing waits.
fn at_once<T>(side: impl Future<Output = T>) -> T {
    let Poll::Ready(result) = pin!(side).poll(&mut Context::from_waker(Waker::noop())) else {
        unreachable!()
    };
    result
}

/// A client's request. Only the password admits it, and asking another proxy for its target names the same.
pub const SOCKS: Target = Target {
    check: |bytes| {
        let proxy = Proxy::new(&Reach::default()).unwrap();
        let ticket = proxy.admit().unwrap();
        let url = ticket.url(1);
        let password = url.split([':', '@']).nth(2).unwrap();
        let hear = |said: &[u8]| {
            let heard = at_once(socks::hear(&mut tokio::io::join(said, Vec::new()), &proxy));
            heard.ok().flatten().map(|(_, target)| target)
        };
        assert_eq!(hear(bytes), None);
        let target = hear(&[b"\x05\x01\x02\x01\0\x20", password.as_bytes(), bytes].concat());
        let Some(Ok((site, Some(port)))) = target.as_deref().map(Site::with_port) else { return };
        // The request also stands in for the other proxy's reply.
        let replies = [b"\x05\x02\x01\0", bytes].concat();
        let mut talk = tokio::io::join(&replies[..], Vec::new());
        assert!(at_once(socks::ask(&mut talk, Some(("a", password)), &site, port)).is_err());
        assert_eq!(Site::with_port(&hear(talk.writer()).unwrap()), Ok((site, Some(port))));
    },
    seeds: &[
        b"\x05\x01\0\x03\x07A.test.\0\x50",
        b"\x05\x01\0\x01\x7f\0\0\x01\x01\xbb",
        b"\x05\x01\0\x04\0\0\0\0\0\0\0\0\0\0\xff\xff\x0a\0\0\x01\0\x01",
        b"\x05\x02\0\x02\x01\x01a\x01b\x05\x01\0\x03\x03::1\0\x01",
    ],
};

/// A verdict does not depend on how the bytes arrive, or on how the hello is cut into records.
pub const TLS_HELLO: Target = Target {
    check: |bytes| {
        let whole = tls::opening(bytes);
        for end in (1..bytes.len()).step_by(1 + bytes.len() / 32) {
            let early = tls::opening(&bytes[..end]);
            assert!(early == Opening::Unfinished || early == whole, "at {end}");
        }
        let in_records = |size| {
            let record = |part: &[u8]| [&[22, 3, 1], &(part.len() as u16).to_be_bytes()[..], part].concat();
            tls::opening(&Vec::from_iter(bytes.get(5..).unwrap_or_default().chunks(size).flat_map(record)))
        };
        assert_eq!(in_records(3), in_records(1 << 14));
    },
    seeds: &[
        b"\x16\x03\x01\0\x42\x01\0\0\x3e\x03\x03................................\0\0\x02\x13\x01\x01\0\
          \0\x13\0\x17\0\0\0\0\0\x0b\0\x09\0\0\x06a.test",
        b"\x15\x03\x01\0\x02\x01\x5a",
    ],
};

/// A user name and a password. Whatever they hold, the proxy that errors name is the one after them.
pub const UPSTREAM_URL: Target = Target {
    check: |bytes| {
        let [user, password] = texts(bytes);
        for scheme in ["http://", "socks5://", ""] {
            let all = format!("{scheme}{user}:{password}@proxy.test:1");
            let Ok(upstreams) = Upstreams::new(&Upstream { all, ..Upstream::default() }) else { continue };
            let found = upstreams.matcher.intercept(&"https://a.test".parse().unwrap()).unwrap();
            assert_eq!(found.uri().authority().unwrap(), "proxy.test:1");
        }
    },
    seeds: &[b"me\0p@ss/w#rd?%40", b"a\\b\0://[::1]"],
};
