//! Whether a command would reach one host or path, and by which rule.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use stockade_policy::reach::{HostRule, Permit, Site};
use stockade_policy::{Access, Host, Isolation, Plan, Policy, covers};
use stockade_proxy::Failure;
use stockade_sandbox::quoted;

use super::{Rule, reason};
use crate::{Error, printable};

/// What a back end on a Unix system opens by itself, outside the plan's rules.
const DEVICES: [&str; 7] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx"];

/// What `stockade explain --host` and `--path` say. It displays as their text and serializes to their JSON.
#[derive(Clone, Debug, Serialize)]
pub struct Answers {
    hosts: Vec<HostAnswer>,
    paths: Vec<PathAnswer>,
}

#[derive(Clone, Debug, Serialize)]
struct HostAnswer {
    host: String,
    allowed: bool,
    /// The flag that names it.
    rule: Option<String>,
    /// The flag that it still needs.
    grant: Option<String>,
    reason: String,
}

#[derive(Clone, Debug, Serialize)]
struct PathAnswer {
    /// Without links.
    path: String,
    access: Access,
    rule: Option<Rule>,
    reason: String,
}

impl Answers {
    /// Plans `policy` for the current folder, and asks about each `HOST[:PORT]` and path. It looks up the
    /// names that are allowed, and connects to nothing.
    pub fn of(policy: &Policy, hosts: &[String], paths: &[PathBuf]) -> Result<Answers, Error> {
        let caller = crate::current_host()?;
        let plan = policy.plan(&caller)?;
        let isolation = stockade_sandbox::enforcement(&plan)?.isolation;
        Ok(Answers {
            hosts: hosts.iter().map(|host| about_host(&plan, host)).collect::<Result<_, _>>()?,
            paths: paths
                .iter()
                .map(|path| about_path(&plan, isolation, &caller, path))
                .collect::<Result<_, _>>()?,
        })
    }
}

fn about_host(plan: &Plan, text: &str) -> Result<HostAnswer, Error> {
    let (site, port) =
        Site::with_port(text).map_err(|cause| Error::Usage(format!("--host {text}: {cause}")))?;
    let host = port.map_or(site.to_string(), |port| format!("{site}:{port}"));
    let permit = plan.permit(&site, port);
    let rule = permit.map(|permit| permit.to_string());
    let named_port = match permit {
        Some(Permit::Open) => {
            return Ok(HostAnswer {
                host,
                allowed: true,
                rule,
                grant: None,
                reason: "by --network open".into(),
            });
        }
        Some(Permit::Rule(rule)) => rule.port(),
        None => None,
    };
    let by = rule.as_deref().unwrap_or_default();
    let (allowed, grant, reason) =
        match stockade_proxy::resolve(plan, &site, port.or(named_port).unwrap_or(443)) {
            Ok(_) => (true, None, format!("by {by}")),
            Err(Failure::Io(error)) => {
                (true, None, format!("by {by}, though it is not found here ({error})"))
            }
            Err(Failure::Blocked(blocked)) if permit.is_some() => {
                (false, blocked.rule, format!("{by} names it, but it {}", blocked.reason))
            }
            // Without a port, the question is about all of them.
            Err(Failure::Blocked(blocked)) => {
                let grant = blocked.rule.and(host.parse::<HostRule>().ok()).map(|rule| rule.to_string());
                (false, grant, "no rule names it".into())
            }
        };
    Ok(HostAnswer {
        host,
        allowed,
        rule,
        grant: grant.map(|rule| format!("--allow-host {}", quoted(&rule))),
        reason,
    })
}

fn about_path(plan: &Plan, isolation: Isolation, caller: &Host, path: &Path) -> Result<PathAnswer, Error> {
    let path = caller.follow(path).map_err(Error::io(format_args!("follow --path {}", path.display())))?;
    let (rule, is_in) = (plan.rule_for(&path), |folder: &str| covers(folder.as_ref(), &path));
    let (access, mut why) = match rule {
        _ if DEVICES.iter().any(|name| path == Path::new("/dev").join(name)) => {
            (Access::Write, "every command gets this device".into())
        }
        _ if cfg!(target_os = "linux") && is_in("/proc") => {
            (Access::Read, "every command gets /proc, without the secrets of other processes".into())
        }
        Some(rule) => {
            (rule.access, format!("by the rule on {} ({})", rule.path.display(), reason(rule.source)))
        }
        None if isolation == Isolation::Namespaces && is_in("/tmp") => {
            (Access::None, "no rule covers the host's; the command has a /tmp of its own".into())
        }
        None => (Access::None, "no rule covers it".into()),
    };
    if plan.pins.iter().any(|(pin, _)| *pin == path) {
        why += "; it cannot be renamed or removed";
    }
    if plan.reach.sockets.contains(&path) {
        why += "; --allow-socket lets the command connect to it";
    }
    Ok(PathAnswer {
        path: path.to_string_lossy().into_owned(),
        access,
        rule: rule.map(Rule::of),
        reason: why,
    })
}

impl fmt::Display for Answers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = self.hosts.iter().map(|HostAnswer { host, allowed, grant, reason, .. }| {
            let remedy = grant.as_ref().map(|grant| format!("; {grant} allows it")).unwrap_or_default();
            format!("{host} is {}: {reason}{remedy}", if *allowed { "allowed" } else { "refused" })
        });
        let paths = self.paths.iter().map(|PathAnswer { path, access, reason, .. }| {
            format!("{path} is {}: {reason}", ["closed", "read-only", "writable"][*access as usize])
        });
        hosts.chain(paths).try_for_each(|line| writeln!(f, "{}", printable(&line)))
    }
}
