//! One `--allow-host`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Site;
use super::site::split_port;

/// The named sets. Each allows its hosts at port 443.
#[rustfmt::skip]
pub const SETS: &[(&str, &[&str])] = &[
    ("@npm", &["registry.npmjs.org", "registry.yarnpkg.com"]),
    ("@pypi", &["pypi.org", "files.pythonhosted.org"]),
    ("@crates", &["index.crates.io", "static.crates.io"]),
    ("@go", &["proxy.golang.org", "sum.golang.org"]),
    ("@maven", &["repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"]),
    ("@nuget", &["api.nuget.org", "globalcdn.nuget.org"]),
    ("@rubygems", &["rubygems.org", "index.rubygems.org"]),
    ("@conda", &["conda.anaconda.org", "repo.anaconda.com"]),
    ("@github", &[
        "github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com",
        "objects.githubusercontent.com", "release-assets.githubusercontent.com",
    ]),
];

/// `NAME`, `*.NAME` or an address, with `:PORT` or for every port; or a [set](SETS) such as `@npm`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRule {
    text: String,
    hosts: Vec<Hosts>,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    One(Site),
    /// Every name that ends in this, which starts with a dot.
    Beneath(String),
}

impl Hosts {
    fn include(&self, site: &Site) -> bool {
        match (self, site) {
            (Hosts::One(own), _) => own == site || (own.is_localhost() && site.is_localhost()),
            (Hosts::Beneath(end), Site::Name(name)) => name.ends_with(end),
            (Hosts::Beneath(_), Site::Address(_)) => false,
        }
    }

    fn cover(&self, other: &Hosts) -> bool {
        match (self, other) {
            (_, Hosts::One(site)) => self.include(site),
            (Hosts::Beneath(end), Hosts::Beneath(other)) => other.ends_with(end),
            (Hosts::One(_), Hosts::Beneath(_)) => false,
        }
    }
}

impl HostRule {
    /// Whether it allows a site at a port, or with `None` at some port.
    pub fn allows(&self, site: &Site, port: Option<u16>) -> bool {
        self.port.zip(port).is_none_or(|(own, port)| own == port)
            && self.hosts.iter().any(|hosts| hosts.include(site))
    }

    /// Whether `wider` together allow all that this rule does.
    pub fn is_within(&self, wider: &[HostRule]) -> bool {
        let at_port = wider.iter().filter(|rule| rule.port.is_none() || rule.port == self.port);
        self.hosts
            .iter()
            .all(|own| at_port.clone().flat_map(|rule| &rule.hosts).any(|hosts| hosts.cover(own)))
    }

    /// Its port, unless it allows every port.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// The port, if it names a service on the host's loopback.
    pub fn local_port(&self) -> Option<u16> {
        self.port.filter(|_| matches!(&self.hosts[..], [Hosts::One(site)] if site.is_localhost()))
    }
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<HostRule, String> {
        if text.starts_with('@') {
            let Some((_, names)) = SETS.iter().find(|(set, _)| *set == text) else {
                let sets: Vec<&str> = SETS.iter().map(|(set, _)| *set).collect();
                return Err(format!("the sets are {}", sets.join(", ")));
            };
            let hosts = names.iter().map(|&name| Hosts::One(Site::Name(name.into()))).collect();
            return Ok(HostRule { text: text.into(), hosts, port: Some(443) });
        }
        let (host, port) = split_port(text)?;
        let (star, rest) = host.strip_prefix("*.").map_or(("", host), |rest| ("*.", rest));
        if rest.contains('*') {
            return Err(
                "a wildcard stands only at the start, as in *.example.com; for every host use --network open"
                    .into(),
            );
        }
        let site: Site = rest.parse()?;
        let text = format!("{star}{site}{}", port.map(|port| format!(":{port}")).unwrap_or_default());
        let hosts = match site {
            Site::Name(name) if !star.is_empty() => Hosts::Beneath(format!(".{name}")),
            Site::Address(_) if !star.is_empty() => {
                return Err("a wildcard cannot stand in an address".into());
            }
            // Without one, it would open every service of this machine.
            _ if site.is_this_machine() && port.is_none() => {
                return Err("name the service's port, as in localhost:5432".into());
            }
            site => Hosts::One(site),
        };
        Ok(HostRule { text, hosts: vec![hosts], port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Serialize for HostRule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for HostRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|cause| D::Error::custom(format!("{text:?} is not a host rule: {cause}")))
    }
}

impl JsonSchema for HostRule {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "HostRule".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn allows(rule: &str, target: &str) -> bool {
        let (site, port) = Site::with_port(target).unwrap();
        rule.parse::<HostRule>().unwrap().allows(&site, port)
    }

    #[test]
    fn a_rule_allows_whole_names_at_its_port() {
        assert!(
            allows("Example.com.", "example.COM:22") && allows("*.example.com:443", "a.b.example.com:443")
        );
        assert!(allows("localhost:5432", "[::1]:5432") && allows("@pypi", "pypi.org:443"));
        for target in ["example.com:443", "badexample.com:443", "a.example.com.b:443", "a.example.com:80"] {
            assert!(!allows("*.example.com:443", target), "{target}");
        }
        assert!(!allows("localhost:5432", "127.0.0.2:5432") && !allows("@pypi", "pypi.org:80"));
    }

    #[test]
    fn this_machine_is_allowed_only_by_the_port() {
        for host in ["localhost", "127.0.0.1", "127.0.0.2", "0.0.0.0", "[::1]", "[::]", "[::ffff:7f00:1]"] {
            assert!(host.parse::<HostRule>().unwrap_err().contains("port"), "{host}");
            assert!(allows(&format!("{host}:1"), &format!("{host}:1")));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn within_means_that_nothing_more_is_allowed(
            narrow in "(\\*\\.)?([ab]\\.)?[ab](:[12])?",
            wide in "(\\*\\.)?([ab]\\.)?[ab](:[12])?",
        ) {
            let starts = ["", "a.", "b.", "c.", "c.a.", "c.b."].into_iter();
            let mut targets = starts.flat_map(|start| ["a:1", "a:2", "a:3", "b:1", "b:2", "b:3"].map(|end| format!("{start}{end}")));
            let is_subset = targets.all(|target| !allows(&narrow, &target) || allows(&wide, &target));
            prop_assert_eq!(narrow.parse::<HostRule>().unwrap().is_within(&[wide.parse().unwrap()]), is_subset);
        }
    }
}
