//! The plan as people and programs read it.

mod answers;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use stockade_policy::reach::{HostRule, SETS, gives_up_sandbox};
use stockade_policy::{
    Access, Isolation, Kind, Network, Plan, Policy, Size, Source, has_name, is_secret_name,
};
use stockade_sandbox::Promise;

use crate::{Error, printable};
pub use answers::Answers;

/// Tracked files from which a hook manager takes what to run.
const HOOK_MANAGERS: [&str; 5] =
    [".husky", ".pre-commit-config.yaml", "lefthook.*", ".lefthook*", ".overcommit.yml"];

/// What a command would get under a policy, and what would enforce it on this host.
///
/// It displays as the text of `stockade explain` and serializes to its JSON. It holds no variable's value.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    workspace: String,
    cwd: String,
    isolation: Isolation,
    host: String,
    network: Network,
    allow_hosts: Vec<HostRule>,
    allow_sockets: Vec<Socket>,
    publish: Vec<u16>,
    rules: Vec<Rule>,
    pinned: Vec<String>,
    env: Vec<String>,
    limits: Limits,
    promises: Vec<Kept>,
    differences: Vec<String>,
    exposed: Vec<Exposed>,
    notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct Rule {
    path: String,
    access: Access,
    source: Source,
    exists: bool,
}

impl Rule {
    fn of(rule: &stockade_policy::Rule) -> Rule {
        let path = rule.path.to_string_lossy().into_owned();
        Rule { path, access: rule.access, source: rule.source, exists: rule.kind != Kind::Missing }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Socket {
    path: String,
    gives_up_sandbox: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Limits {
    timeout: Option<f64>,
    memory: Option<u64>,
    max_processes: Option<u32>,
    max_output: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Kept {
    promise: Promise,
    enforced_by: String,
}

/// Something in the workspace that the operator may want to close.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Exposed {
    path: String,
    kind: &'static str,
    close_with: String,
}

impl Explanation {
    /// Plans `policy` for the current folder. It is refused wherever a run would be.
    pub fn of(policy: &Policy) -> Result<Explanation, Error> {
        let plan = policy.plan(&crate::command::current_host()?)?;
        let enforcement = stockade_sandbox::enforcement(&plan)?;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let socket = |path: &PathBuf| Socket { path: text(path), gives_up_sandbox: gives_up_sandbox(path) };
        let limits = plan.limits;
        Ok(Explanation {
            workspace: text(&plan.workspace),
            cwd: text(&plan.cwd),
            isolation: enforcement.isolation,
            host: enforcement.host,
            network: plan.network,
            allow_hosts: plan.reach.hosts.clone(),
            allow_sockets: plan.reach.sockets.iter().map(socket).collect(),
            publish: plan.reach.publish.clone(),
            rules: plan.rules.iter().map(Rule::of).collect(),
            pinned: plan.pins.iter().map(|(path, _)| text(path)).collect(),
            env: plan.env.keys().map(|name| text(name.as_ref())).collect(),
            limits: Limits {
                timeout: limits.timeout.map(|timeout| timeout.as_secs_f64()),
                memory: limits.memory,
                max_processes: limits.max_processes,
                max_output: limits.max_output,
            },
            promises: enforcement
                .promises
                .into_iter()
                .map(|(promise, enforced_by)| Kept { promise, enforced_by })
                .collect(),
            differences: enforcement.differences,
            exposed: exposed(&plan),
            notes: plan.notes,
        })
    }
}

fn exposed(plan: &Plan) -> Vec<Exposed> {
    let mut found = BTreeMap::new();
    for entry in [&plan.workspace, &plan.cwd].into_iter().flat_map(std::fs::read_dir).flatten().flatten() {
        let path = entry.path();
        let (kind, flag) = match plan.access(&path) {
            Access::Read | Access::Write if is_secret_name(&path) => ("secret", "--deny-read"),
            Access::Write if has_name(&path, &HOOK_MANAGERS) => ("hookManager", "--deny-write"),
            _ => continue,
        };
        let argument = path.strip_prefix(&plan.cwd).unwrap_or(&path).to_string_lossy();
        let close_with = format!("{flag} {}", stockade_sandbox::quoted(&argument));
        found.insert(path.clone(), Exposed { path: path.to_string_lossy().into_owned(), kind, close_with });
    }
    found.into_values().collect()
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let network = match self.network {
            Network::None if self.allow_hosts.is_empty() => "none, but for the command's own servers",
            Network::None => "the hosts below, and the command's own servers",
            Network::Open if !self.allow_sockets.is_empty() => {
                "open; the host's Unix sockets stay closed, but for those below"
            }
            Network::Open => "open; the host's Unix sockets stay closed",
        };
        let limits = [
            self.limits.timeout.map(|seconds| format!("{seconds} s")),
            self.limits.memory.map(|bytes| format!("{} of memory", Size(bytes))),
            self.limits.max_processes.map(|count| format!("{count} processes")),
            self.limits.max_output.map(|bytes| format!("{} of output", Size(bytes))),
        ];
        let limits = limits.into_iter().flatten().reduce(|all, next| all + ", " + &next);
        writeln!(f, "Workspace    {}", printable(&self.workspace))?;
        writeln!(f, "Starts in    {}", printable(&self.cwd))?;
        writeln!(f, "Isolation    {} ({})", self.isolation, self.host)?;
        writeln!(f, "Network      {network}")?;
        writeln!(f, "Limits       {}", limits.as_deref().unwrap_or("none"))?;
        writeln!(f, "Environment  {}", self.env.join(" "))?;

        let hosts = self.allow_hosts.iter().map(|rule| {
            let set = SETS.iter().find(|(name, _)| *name == rule.to_string());
            match set {
                Some((_, names)) => format!("connect  {rule} ({}, at port 443)", names.join(", ")),
                None if rule.local_port().is_some() => format!("connect  {rule}, by plain TCP"),
                None => format!("connect  {rule}, through the proxy"),
            }
        });
        let sockets = self.allow_sockets.iter().map(|socket| {
            let warning = ", WHICH GIVES UP THE SANDBOX: its server runs any command outside";
            format!("connect  {}{}", socket.path, if socket.gives_up_sandbox { warning } else { "" })
        });
        let ports = self.publish.iter().map(|port| format!("serve    localhost:{port}"));
        section(f, "Connections", Vec::from_iter(hosts.chain(sockets).chain(ports)).into_iter())?;

        let rule = |rule: &Rule| {
            let access = ["closed", "read", "write"][rule.access as usize];
            format!(
                "{access:<7}{:<16}{}{}",
                reason(rule.source),
                rule.path,
                if rule.exists { "" } else { " (does not exist)" }
            )
        };
        section(f, "Files (the nearest rule holds; all else is closed)", self.rules.iter().map(rule))?;
        section(f, "Cannot be renamed or removed", self.pinned.iter().cloned())?;
        let kept = |kept: &Kept| format!("{:<14}{}", format!("{:?}", kept.promise), kept.enforced_by);
        section(f, "Enforced by", self.promises.iter().map(kept))?;
        section(f, "With this isolation", self.differences.iter().cloned())?;
        let exposed = |exposed: &Exposed| {
            let what = if exposed.kind == "secret" {
                "may hold secrets"
            } else {
                "tells a hook manager what to run"
            };
            format!("{} {what}; close it with {}", exposed.path, exposed.close_with)
        };
        section(f, "Open in the workspace", self.exposed.iter().map(exposed))?;
        section(f, "Notes", self.notes.iter().cloned())
    }
}

fn section(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    mut lines: impl ExactSizeIterator<Item = String>,
) -> fmt::Result {
    if lines.len() > 0 {
        writeln!(f, "\n{title}")?;
    }
    lines.try_for_each(|line| writeln!(f, "  {}", printable(&line)))
}

fn reason(source: Source) -> &'static str {
    match source {
        Source::Operator => "your policy",
        Source::Workspace => "workspace",
        Source::Private => "private",
        Source::System => "system",
        Source::SystemSecret => "system secret",
        Source::Toolchain => "toolchain",
        Source::Credentials => "credentials",
        Source::Surroundings => "surroundings",
        Source::Git => "git",
        Source::Settings => "settings",
    }
}
