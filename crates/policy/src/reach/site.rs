//! A host's name or address, in the one spelling by which it is judged and then reached.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

/// A host. It displays as it is written in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    /// A name in lower case, without a final dot. No resolver takes it for an address.
    Name(String),
    /// An address. One that IPv6 maps from IPv4 is in its IPv4 form.
    Address(IpAddr),
}

impl Site {
    /// Reads `HOST` or `HOST:PORT`. An IPv6 address needs brackets only before a port.
    pub fn with_port(text: &str) -> Result<(Site, Option<u16>), String> {
        let (host, port) = split_port(text)?;
        Ok((host.parse()?, port))
    }

    /// Whether it is `localhost`, `127.0.0.1` or `::1`, which count as one host.
    pub fn is_localhost(&self) -> bool {
        match self {
            Site::Name(name) => name == "localhost",
            Site::Address(IpAddr::V4(address)) => *address == Ipv4Addr::LOCALHOST,
            Site::Address(address) => address.is_loopback(),
        }
    }

    /// Whether it means the machine that connects, whichever that is.
    pub fn is_this_machine(&self) -> bool {
        matches!(self, Site::Address(address) if address.is_loopback() || address.is_unspecified())
            || self.is_localhost()
    }
}

pub(super) fn split_port(text: &str) -> Result<(&str, Option<u16>), String> {
    if text.contains('/') {
        return Err("write one host as NAME or NAME:PORT, without a scheme, a path or a range".into());
    }
    match text.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']')) {
        None => Ok((text, None)),
        Some((host, port)) => match port.parse() {
            Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
            _ => Err("a port is a number from 1 to 65535".into()),
        },
    }
}

impl From<IpAddr> for Site {
    fn from(address: IpAddr) -> Site {
        Site::Address(address.to_canonical())
    }
}

impl FromStr for Site {
    type Err = String;

    fn from_str(text: &str) -> Result<Site, String> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = bracketed.map_or_else(|| text.parse(), |inner| inner.parse().map(IpAddr::V6)) {
            return Ok(address.into());
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..64).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // The C library reads `127.1` and `0x7f000001` as addresses.
        let is_number = |label: &str| match label.strip_prefix("0x") {
            Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
            None => label.bytes().all(|byte| byte.is_ascii_digit()),
        };
        if !name.is_ascii() {
            Err("write a name that is not ASCII in punycode (xn--...)".into())
        } else if name.len() > 253 || name.starts_with('-') || !name.split('.').all(is_label) {
            Err("it is neither a host's name nor an address".into())
        } else if name.rsplit('.').next().is_some_and(is_number) {
            Err("write an IPv4 address as four decimal numbers without leading zeros".into())
        } else {
            Ok(Site::Name(name))
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Site::Name(name) => f.write_str(name),
            Site::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Site::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Whether an address lies beyond this machine and the networks around it.
pub fn is_public(address: IpAddr) -> bool {
    let embedded =
        |high: u16, low: u16| is_public(IpAddr::V4((u32::from(high) << 16 | u32::from(low)).into()));
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..128, ..]
                | [169, 254, ..]
                | [172, 16..32, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                // Azure's services for its own machines.
                | [168, 63, 129, 16]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address within.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
            // Teredo does too, and hides it.
            [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn each_host_has_one_spelling() {
        for (text, usual) in
            [("EXample.COM.", "example.com"), ("[::FFFF:7f00:1]", "127.0.0.1"), ("0::1", "[::1]")]
        {
            assert_eq!(text.parse::<Site>().unwrap().to_string(), usual);
        }
        let odd = "127.1 2130706433 0x7f000001 0177.0.0.1 1.2.3.4. 1.0X1 a..b a.b.. .a a@b a%2eb a\0b [a] \
                   [1.2.3.4] fe80::1%lo bücher.example \u{212a}.example -o *";
        for text in odd.split(' ').chain(["", "a b", &"a".repeat(64), &"a.".repeat(128)]) {
            assert!(text.parse::<Site>().is_err(), "{text}");
        }
    }

    #[test]
    fn private_addresses_are_known_in_every_wrapping() {
        let private = "0.0.0.0 127.8.0.1 10.0.0.1 172.31.0.1 192.168.1.1 169.254.1.1 100.127.0.1 224.0.0.1 \
                       255.255.255.255 :: ::1 ::7f00:1 ::ffff:10.0.0.1 fe80::1 fd00::1 ff02::1 64:ff9b::a00:1 \
                       64:ff9b:1::1 2002:c0a8:101::1";
        let public = "203.0.113.1 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::cb00:7101";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split(' ') {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_is_never_an_address_to_a_url_parser(text in "(0x|0X|[0-9]{1,3}|[afg]){1,2}(\\.(0x|[0-9]{1,3}|[afg]){1,2}){0,3}\\.?") {
            if let Ok(Site::Name(name)) = text.parse() {
                prop_assert_eq!(url::Host::parse(&name), Ok(url::Host::Domain(name)));
            }
        }

        #[test]
        fn an_address_and_port_are_read_back(address: IpAddr, port in 1..=u16::MAX) {
            let site = Site::from(address);
            prop_assert_eq!(Site::with_port(&format!("{site}:{port}")), Ok((site, Some(port))));
        }
    }
}
