//! Fuzz targets for what the operator writes.

use std::time::Duration;

use stockade_fuzz::{Target, texts};

use crate::reach::{HostRule, Site};
use crate::secrets::without_secrets;
use crate::{Error, Seconds, Size, file};

/// Two rules and a target.
pub const HOST_RULE: Target = Target {
    check: |bytes| {
        let [narrow, wide, target] = texts(bytes);
        let target = Site::with_port(&target).ok();
        if let Some((site, _)) = &target {
            assert_eq!(site.to_string().parse().as_ref(), Ok(site));
            // A URL parser sees the same host, unless it refuses the punycode or the name.
            let seen = url::Host::parse(&site.to_string()).ok().map(|host| match host {
                url::Host::Domain(name) => Site::Name(name),
                url::Host::Ipv4(address) => Site::Address(address.into()),
                url::Host::Ipv6(address) => Site::Address(address.into()),
            });
            assert!(seen.is_none_or(|seen| seen == *site), "{site}");
        }
        let Ok(narrow) = narrow.parse::<HostRule>() else { return };
        assert_eq!(narrow.to_string().parse().as_ref(), Ok(&narrow));
        assert!(narrow.is_within(std::slice::from_ref(&narrow)));
        if let (Ok(wide), Some((site, port))) = (wide.parse::<HostRule>(), target) {
            let is_wider = narrow.allows(&site, port) && !wide.allows(&site, port);
            assert!(!is_wider || !narrow.is_within(&[wide]));
        }
    },
    seeds: &[
        b"*.A.example.com.:443\0*.example.com\0b.a.example.com:443",
        b"localhost:80\0[::1]:80\0[::ffff:127.0.0.1]:80",
        b"@npm\0*.org:443\0registry.npmjs.org",
        b"203.0.113.7\0::ffff:cb00:7107\x000x7f.1",
    ],
};

pub const UNITS: Target = Target {
    check: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        if let Ok(size) = text.parse::<Size>() {
            assert_eq!(size.to_string().parse(), Ok(size));
            assert!(size.0 > 0 && text.parse::<u64>().ok().is_none_or(|number| number == size.0));
        }
        if let Ok(Seconds(time)) = text.parse() {
            // To a timer, no time can mean no limit.
            assert!(time > Duration::ZERO && time <= Duration::from_hours(366 * 24));
        }
    },
    seeds: &[b"512", b"1.5 GiB", b"64kb", b"0.5", b"1e3", b"8191T", b"9007199254740993", b"1e-30"],
};

/// A mistake is shown at a line that the file has, and a Windows editor's way of saving changes nothing.
pub const CONFIG_FILE: Target = Target {
    check: |bytes| {
        for is_config in [true, false] {
            let read = |bytes: &[u8]| file::parse(bytes, "file".as_ref(), is_config);
            let plain = read(bytes);
            if let Err(Error::Syntax { line, .. }) = plain {
                assert!((1..=bytes.split(|&byte| byte == b'\n').count()).contains(&line));
            }
            // In a string of several lines, the line ends are content.
            let is_plain = |text: &&str| !["\r", "\u{feff}", "\"\"\"", "\'\'\'"].iter().any(|it| text.contains(it));
            if let Some(text) = str::from_utf8(bytes).ok().filter(is_plain) {
                let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
                assert_eq!(read(saved.as_bytes()).ok(), plain.ok());
            }
        }
    },
    seeds: &[
        b"read = ['~/a']\ndenyWrite = [\"b\"]\nenv = ['A', 'B=c']\nallowHosts = ['@npm', '*.a:1']\npublish = [1]\n",
        b"timeout = 0.5\nmemory = '1G'\nmaxProcesses = 3\nnetwork = 'open'\nisolation = 'auto' # a\n",
        b"[profiles.a]\nreadOnly = true\n[actions]\ncontrolServices = ['a']\n[mcp]\naskAnyHost = true\n",
        b"[powershell]\ndynamicExecution.enabled = true\ngrants = { a = { syntax = 'any', maxOutput = 1 } }\n",
    ],
};

/// What is kept of a user's settings has no secret left to take out, and TOML stays TOML.
pub const USER_SETTINGS: Target = Target {
    check: |bytes| {
        let is_toml = toml::from_slice::<toml::Table>(bytes).is_ok();
        let (kept, _) = without_secrets(bytes, is_toml);
        assert!(!is_toml || toml::from_slice::<toml::Table>(&kept).is_ok());
        assert!(!without_secrets(&kept, is_toml).1);
    },
    seeds: &[
        b"token = 'a'\n[env]\nA_KEY = { value = 'c' }\nURL = ['https://me:d@x']\n[[a]]\nb = 1\n",
        b"registry=https://a/\r\n//a/:_authToken=a\n# b=token\nkey=c\n",
    ],
};
