//! Programs that use the network, and the hosts that their arguments name.

use stockade_policy::reach::Site;
use stockade_policy::{Network, Plan};

use super::{Call, Finding, git};
use crate::Concern;
use crate::read::UNKNOWN;

const FETCHERS: [&str; 8] =
    ["curl", "wget", "aria2c", "invoke-webrequest", "invoke-restmethod", "iwr", "irm", "start-bitstransfer"];
const COPIERS: [&str; 3] = ["scp", "rsync", "git"];
/// Their first operand is a host.
const CALLERS: [&str; 13] = [
    "ssh",
    "sftp",
    "ftp",
    "telnet",
    "nc",
    "ncat",
    "netcat",
    "ping",
    "dig",
    "nslookup",
    "test-netconnection",
    "test-connection",
    "resolve-dnsname",
];
const INSTALLERS: [&str; 14] = [
    "pip", "pip3", "uv", "poetry", "npm", "pnpm", "yarn", "bun", "cargo", "go", "gem", "apt", "apt-get",
    "brew",
];

pub fn is_known(name: &str) -> bool {
    [&FETCHERS[..], &COPIERS, &CALLERS, &INSTALLERS].iter().any(|names| names.contains(&name))
}

pub fn judge(call: &Call) -> Vec<Finding> {
    let plan = call.place.plan;
    let lacking = |(host, port): (&str, u16)| {
        let host = format!("{}:{port}", host.to_ascii_lowercase());
        let message = format!("reaches {host}, which the policy does not allow");
        Finding { host: Some(host), ..Finding::new(Concern::Network, message) }
    };
    match uses(call).filter(|_| plan.network != Network::Open) {
        Some(hosts) if hosts.is_empty() && plan.reach.hosts.is_empty() => {
            vec![Finding::new(Concern::Network, "is likely to need the network, and the policy allows none")]
        }
        hosts => {
            let hosts = hosts.into_iter().flatten();
            hosts.filter(|(host, port)| !is_own(host) && !allows(plan, host, *port)).map(lacking).collect()
        }
    }
}

fn allows(plan: &Plan, host: &str, port: u16) -> bool {
    host.parse::<Site>().is_ok_and(|site| plan.permit(&site, Some(port)).is_some())
}

/// The hosts that a call names, which may be none, if it uses the network.
fn uses<'a>(call: &Call<'a>) -> Option<Vec<(&'a str, u16)>> {
    let named = |hosts: Vec<_>| Some(hosts).filter(|hosts| !hosts.is_empty());
    match call.name {
        // The URL does not say where it connects.
        "curl" if ["--unix-socket", "--resolve", "--connect-to"].iter().any(|option| call.has(option)) => {
            None
        }
        name if FETCHERS.contains(&name) => {
            let mut operands = call.operands_without(|option| takes_value(name, option)).peekable();
            let first = operands.peek().copied().filter(|first| !first.contains("://"));
            let bare = || first.and_then(|first| address(first, 80)).filter(|(host, _)| host.contains('.'));
            let has_url = call.args.iter().any(|arg| arg.contains("://"));
            named(if has_url { operands.filter_map(url).collect() } else { bare().into_iter().collect() })
        }
        name if CALLERS.contains(&name) => {
            let is_local = call.dialect == crate::Dialect::Sh && call.has_letter(&['G', 'V', 'Q', 'U']);
            let is_server = name.starts_with('n') && call.has_letter(&['l']);
            let mut operands = call.operands_without(|option| takes_value(name, option));
            let (host, usual) = address(operands.next().filter(|_| !is_local && !is_server)?, 0)?;
            let given = call.args.iter().skip_while(|arg| *arg != "-p").nth(1).map(String::as_str);
            let port = given.or(operands.next()).and_then(|port| port.parse().ok());
            // A host with no port, as for `ping`, is nothing that a host rule could open.
            match port.or(name.starts_with('s').then_some(22)).or((usual > 0).then_some(usual)) {
                Some(port) => Some(vec![(host, port)]),
                None => (!is_own(host)).then(Vec::new),
            }
        }
        "scp" | "rsync" => named(call.operands().filter_map(remote).collect()),
        "git" => {
            let (git, _) = git::subcommand(call)?;
            let verbs = ["clone", "fetch", "pull", "push", "ls-remote"];
            let first = git.operands().next().unwrap_or_default();
            let is_remote_name = git.name != "clone" && !first.contains(['/', '\\', '.', UNKNOWN]);
            let found = named(git.operands().filter_map(url).chain(scp_like(first)).collect());
            found.or(is_remote_name.then(Vec::new)).filter(|_| verbs.contains(&git.name))
        }
        name if name.starts_with("python") && call.args.get(..2)? == ["-m", "pip"] => {
            uses(&Call { name: "pip", args: &call.args[2..], ..*call })
        }
        name if INSTALLERS.contains(&name) => {
            let mut operands = call.operands().skip_while(|operand| *operand == "pip");
            let verb = operands.next()?;
            let is_file = |name: &str| {
                name.starts_with(['.', '/', UNKNOWN])
                    || name.starts_with("file:")
                    || [".whl", ".gz", ".tgz"].iter().any(|end| name.ends_with(end))
            };
            let is_offline = ["--offline", "--no-index", "--path"].iter().any(|option| call.has(option));
            let fetches = ["install", "i", "add", "get", "download"].contains(&verb)
                && operands.any(|name| !is_file(name));
            (!is_offline && (fetches || ["update", "publish"].contains(&verb))).then(Vec::new)
        }
        _ => None,
    }
}

fn takes_value(program: &str, option: &str) -> bool {
    let long = ["--output", "--header", "--data", "--data-raw", "--referer", "-outfile", "-body", "-method"];
    let letters = match program {
        "curl" => "oHdXueAbcFTwmx",
        "wget" => "OoPTtiU",
        "ssh" | "sftp" => "ipPloFJLRDEe",
        _ => "cwWp",
    };
    let is_short = !option.starts_with("--") && (option.len() == 2 || program == "curl" || program == "wget");
    long.contains(&option.to_ascii_lowercase().as_str())
        || is_short && option.ends_with(|c| letters.contains(c))
}

fn url(word: &str) -> Option<(&str, u16)> {
    let (scheme, rest) = word.split_once("://")?;
    let ports = [("https", 443), ("http", 80), ("ssh", 22), ("git", 9418), ("ftp", 21), ("rsync", 873)];
    address(rest, ports.iter().find(|(known, _)| scheme.eq_ignore_ascii_case(known))?.1)
}

fn remote(word: &str) -> Option<(&str, u16)> {
    url(word).or_else(|| scp_like(word))
}

/// `[USER@]HOST:PATH`. One letter before the colon is a drive.
fn scp_like(word: &str) -> Option<(&str, u16)> {
    let (host, path) = word.split_once(':')?;
    address(host, 22).filter(|_| host.len() > 1 && !host.contains('/') && !path.starts_with("//"))
}

/// `[USER@]HOST[:PORT][/PATH]`, if the text shows all of the host and port.
fn address(text: &str, usual_port: u16) -> Option<(&str, u16)> {
    let authority = text.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()?),
        None => (authority, usual_port),
    };
    let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_[]:".contains(c));
    (is_plain && (1..=253).contains(&host.len())).then_some((host, port))
}

/// Whether it is where a command's own servers listen.
fn is_own(host: &str) -> bool {
    let is_beneath = |site: &Site| matches!(site, Site::Name(name) if name.ends_with(".localhost"));
    host.parse().is_ok_and(|site: Site| site.is_this_machine() || is_beneath(&site))
}
