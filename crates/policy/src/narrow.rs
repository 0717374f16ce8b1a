//! What a request may take away from the operator's policy.
//!
//! A request's wishes cannot simply be laid over the operator's: a grant reopens what a default closes,
//! an operator's grant beneath a denied folder beats the denial, and a denial can make the defaults open
//! something else. So the plan that they give is held against the operator's own, path by path.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::reach::{HostRule, Reach};
use crate::resolve::{Resolver, covers};
use crate::{Access, Error, Host, Kind, Network, Plan, Policy, Seconds, Size, Source};

/// The `policy` of a request. Whatever in it is wider than the server's own is refused.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Narrowing {
    /// Paths to close, with all that the server grants beneath them.
    pub deny_read: Vec<PathBuf>,
    /// Paths to keep from being changed, likewise.
    pub deny_write: Vec<PathBuf>,
    /// Leaves only the private folders and `write` writable.
    pub read_only: Option<bool>,
    /// Paths that stay readable beneath a denied one.
    pub read: Vec<PathBuf>,
    /// Paths that stay writable beneath a denied one, or with `readOnly`.
    pub write: Vec<PathBuf>,
    /// `none` also takes away the server's hosts, sockets and published ports.
    pub network: Option<Network>,
    /// The only hosts to reach, out of those that the server allows.
    pub allow_hosts: Option<Vec<HostRule>>,
    /// The only sockets of the host to reach, likewise.
    pub allow_sockets: Option<Vec<PathBuf>>,
    /// Seconds after which the whole tree is ended.
    #[schemars(with = "Option<f64>")]
    pub timeout: Option<Seconds>,
    /// The memory of the whole tree, in bytes or like `512M`.
    #[schemars(schema_with = "size")]
    pub memory: Option<Size>,
    /// The number of processes alive at once.
    pub max_processes: Option<NonZeroU32>,
    /// Standard output and error together, in bytes or like `1M`.
    #[schemars(schema_with = "size")]
    pub max_output: Option<Size>,
    /// A key that only the operator may set, if the request has one.
    #[serde(flatten, deserialize_with = "reserved")]
    #[schemars(skip)]
    pub reserved: Option<String>,
}

/// Asking for one of these is a denial. Any other unknown key is a mistake.
fn reserved<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    const KEYS: &str = "env workspace profile isolation stateDir ephemeral publish powershell actions mcp";
    let others = BTreeMap::<String, IgnoredAny>::deserialize(deserializer)?;
    match others.keys().find(|key| !KEYS.split(' ').any(|known| known == *key)) {
        Some(key) => Err(D::Error::custom(format!("unknown field `{key}` in the policy"))),
        None => Ok(others.into_keys().next()),
    }
}

fn size(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": ["integer", "string"] })
}

/// Each round closes all that the last one left too wide, so more than two are rare.
const MAX_ROUNDS: usize = 16;
const MAX_PATHS: usize = 1000;
/// The time to plan a rule grows with the cube of its depth.
const MAX_DEPTH: usize = 128;

impl Narrowing {
    /// Narrows `ceiling`, which `policy` has just given on `host`. Relative paths start at its `cwd`.
    pub fn apply(&self, mut ceiling: Plan, policy: &Policy, host: &Host) -> Result<Plan, Error> {
        if let Some(key) = &self.reserved {
            return Err(Error::Refused(format!(
                "a request can only narrow the server's policy, and cannot set `{key}`"
            )));
        }
        let limits = &mut ceiling.limits;
        lower("timeout", &mut limits.timeout, self.timeout.map(|seconds| seconds.0))?;
        lower("memory", &mut limits.memory, self.memory.map(|size| size.0))?;
        lower("maxProcesses", &mut limits.max_processes, self.max_processes.map(Into::into))?;
        lower("maxOutput", &mut limits.max_output, self.max_output.map(|size| size.0))?;
        (ceiling.network, ceiling.reach) = self.reach(&ceiling, host)?;
        let bounds = Bounds::of(self, &ceiling, host)?;
        if self.read_only == Some(false) && ceiling.access(&ceiling.workspace) < Access::Write {
            return Err(wider("readOnly"));
        }
        if bounds.denials.is_empty() && !bounds.read_only {
            return Ok(ceiling);
        }
        let Plan { rules, pins, git, off_limits, hides_closed_files, .. } =
            self.replan(&bounds, policy.clone(), host)?;
        let mut reach = ceiling.reach.clone();
        reach.sockets.retain(|socket| bounds.asked(socket) > Access::None);
        Ok(Plan { rules, pins, git, off_limits, hides_closed_files, reach, ..ceiling })
    }

    fn reach(&self, ceiling: &Plan, host: &Host) -> Result<(Network, Reach), Error> {
        let (mut network, mut reach) = (ceiling.network, ceiling.reach.clone());
        match self.network {
            Some(Network::None) => (network, reach) = Default::default(),
            Some(Network::Open) if network != Network::Open => return Err(wider("network")),
            _ => {}
        }
        if let Some(hosts) = &self.allow_hosts {
            let is_within =
                |rule: &HostRule| ceiling.network == Network::Open || rule.is_within(&ceiling.reach.hosts);
            if let Some(rule) = hosts.iter().find(|rule| !is_within(rule)) {
                return Err(wider(&format!("host {rule}")));
            }
            (network, reach.hosts) = (Network::None, hosts.clone());
            reach.upstream = ceiling.reach.upstream.clone();
        }
        if let Some(paths) = &self.allow_sockets {
            let allowed = |path: &PathBuf| match locate("allowSockets", path, ceiling, host)? {
                (socket, _) if ceiling.reach.sockets.contains(&socket) => Ok(socket),
                _ => Err(wider(&format!("socket {}", path.display()))),
            };
            reach.sockets = paths.iter().map(allowed).collect::<Result<_, _>>()?;
        }
        Ok((network, reach))
    }

    fn replan(&self, bounds: &Bounds, mut policy: Policy, host: &Host) -> Result<Plan, Error> {
        let ceiling = bounds.ceiling;
        let layer = Policy {
            read: self.read.clone(),
            write: self.write.clone(),
            deny_read: self.deny_read.clone(),
            deny_write: self.deny_write.clone(),
            read_only: bounds.read_only.then_some(true),
            ..Policy::default()
        };
        policy.merge(layer.anchored(&ceiling.cwd));
        for _ in 0..MAX_ROUNDS {
            let plan = policy.plan(host)?;
            // Access changes only at these paths.
            let ruled = plan.rules.iter().chain(&ceiling.rules).map(|rule| &rule.path);
            let asked = bounds.denials.iter().chain(&bounds.grants).map(|(path, _)| path);
            let mut is_within = true;
            for path in ruled.chain(asked) {
                let most = bounds.most(path);
                if plan.access(path) > most {
                    is_within = false;
                    let denied =
                        if most == Access::None { &mut policy.deny_read } else { &mut policy.deny_write };
                    denied.push(path.clone());
                }
            }
            if is_within {
                return Ok(plan);
            }
        }
        Err(Error::Refused("the request's paths keep changing, so its policy cannot be enforced".into()))
    }
}

/// The most that a narrowed plan may allow.
struct Bounds<'a> {
    ceiling: &'a Plan,
    read_only: bool,
    denials: Vec<(PathBuf, Access)>,
    grants: Vec<(PathBuf, Access)>,
}

impl<'a> Bounds<'a> {
    fn of(request: &Narrowing, ceiling: &'a Plan, host: &Host) -> Result<Self, Error> {
        let lists = [&request.read, &request.write, &request.deny_read, &request.deny_write];
        if lists.iter().map(|paths| paths.len()).sum::<usize>() > MAX_PATHS {
            return Err(Error::Refused(format!(
                "a request's policy can name {MAX_PATHS} paths; name the folders that hold them"
            )));
        }
        let located = |lists: [(&'static str, &[PathBuf], Access); 2]| {
            let each = lists.into_iter().flat_map(|(key, paths, access)| {
                paths.iter().map(move |path| Ok((locate(key, path, ceiling, host)?.0, access)))
            });
            each.collect::<Result<Vec<_>, Error>>()
        };
        let grants =
            located([("read", &request.read, Access::Read), ("write", &request.write, Access::Write)])?;
        let given = request.read.iter().chain(&request.write);
        if let Some((path, _)) = given.zip(&grants).find(|(_, (path, access))| ceiling.access(path) < *access)
        {
            return Err(wider(&format!("grant of {}", path.display())));
        }
        let denials = located([
            ("denyRead", &request.deny_read, Access::None),
            ("denyWrite", &request.deny_write, Access::Read),
        ])?;
        Ok(Bounds { ceiling, read_only: request.read_only == Some(true), denials, grants })
    }

    fn most(&self, path: &Path) -> Access {
        match self.ceiling.rule_for(path) {
            // They lie in home, but a denial of home does not mean them.
            Some(rule) if rule.source == Source::Private => rule.access,
            rule => rule.map_or(Access::None, |rule| rule.access.min(self.asked(path))),
        }
    }

    /// What the request leaves. Only its own grant beneath a denial beats that.
    fn asked(&self, path: &Path) -> Access {
        let granted = |denied: Option<&Path>| {
            let is_beneath =
                |grant: &Path| denied.is_none_or(|denied| denied != grant && covers(denied, grant));
            let grants = self.grants.iter().filter(|(grant, _)| covers(grant, path) && is_beneath(grant));
            grants.map(|(_, access)| *access).max().unwrap_or(Access::None)
        };
        let denials = self.denials.iter().filter(|(denied, _)| covers(denied, path));
        let left = denials.map(|(denied, access)| granted(Some(denied)).max(*access));
        left.chain(self.read_only.then(|| granted(None).max(Access::Read))).min().unwrap_or(Access::Write)
    }
}

fn lower<T: PartialOrd + Copy>(key: &str, limit: &mut Option<T>, asked: Option<T>) -> Result<(), Error> {
    if limit.is_some() && asked > *limit {
        return Err(wider(key));
    }
    *limit = asked.or(*limit);
    Ok(())
}

fn wider(what: &str) -> Error {
    Error::Refused(format!(
        "the request's {what} is wider than the server's policy; only the server's own flags can grant more"
    ))
}

/// A request's path without links, and what it names. A relative one starts at the plan's `cwd`.
pub fn locate(key: &'static str, path: &Path, plan: &Plan, host: &Host) -> Result<(PathBuf, Kind), Error> {
    let absolute = if path.starts_with("~") { host.expand(path) } else { Some(plan.cwd.join(path)) };
    let absolute = absolute.ok_or_else(|| Error::Tilde { rule: key, path: path.into() })?;
    let shallow = |path: &Path| match path.components().nth(MAX_DEPTH) {
        Some(_) => Err(std::io::Error::other(format!("it is more than {MAX_DEPTH} folders deep"))),
        None => Ok(()),
    };
    let resolved = shallow(&absolute).and_then(|()| Resolver::default().resolve(&absolute));
    match resolved.and_then(|resolved| shallow(&resolved.path).map(|()| resolved)) {
        Ok(resolved) => Ok((resolved.path, resolved.kind)),
        Err(source) => Err(Error::Unresolvable { rule: key, path: path.into(), source }),
    }
}

/// What an absolute path leads to, and each name that could be replaced to make it lead elsewhere.
pub fn names_on_the_way(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    let resolved = Resolver::default().resolve(path)?;
    Ok(resolved
        .links
        .into_iter()
        .map(|link| link.path)
        .chain(resolved.detours)
        .chain([resolved.path])
        .collect())
}

impl Policy {
    /// This policy with a layer on top that a person has approved.
    pub fn widened(&self, approved: Policy) -> Policy {
        let mut widened = self.clone();
        widened.merge(approved);
        widened
    }
}

#[cfg(all(test, unix))]
mod tests;
