//! Fuzz targets.

use std::net::UdpSocket;
use std::thread;

use simple_dns::TYPE;
use stockade_fuzz::Target;

/// What follows the id in the reply of a server on loopback. It gives no more records than it says it has.
pub const DNS_REPLY: Target = Target {
    check: |bytes| {
        let Some((&flags, rest)) = bytes.split_first() else { return };
        let server = UdpSocket::bind("127.0.0.1:0").unwrap();
        let answer = thread::scope(|scope| {
            scope.spawn(|| {
                let mut query = [0; 512];
                let (_, client) = server.recv_from(&mut query).unwrap();
                // Never as truncated, since the TCP port of this number may be another program's.
                server.send_to(&[&query[..2], &[flags & !2], rest].concat(), client).unwrap();
            });
            super::dns::ask(server.local_addr().unwrap(), "a.test", TYPE::MX)
        });
        if let Ok(Some(records)) = answer {
            assert!(records.len() <= u16::from_be_bytes([bytes[4], bytes[5]]).into());
        }
    },
    seeds: &[
        b"\x81\x80\0\x01\0\x01\0\0\0\0\x01a\x04test\0\0\x0f\0\x01\xc0\x0c\0\x0f\0\x01\0\0\0\x3c\0\x09\0\x0a\x04mail\xc0\x0c",
        b"\x81\x80\0\0\0\x02\0\0\0\0\x01a\0\0\x10\0\x01\0\0\0\0\0\x03\x02hi\xc0\x0c\0\x21\0\x01\0\0\0\0\0\x08\0\0\0\0\0\x01\xc0\x0c",
    ],
};
