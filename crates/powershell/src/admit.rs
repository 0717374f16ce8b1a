//! Decides whether a script may start, and with what. Nothing here starts PowerShell.

use std::path::Path;
use std::time::Duration;

use stockade_command::{Error, Refusal};
use stockade_policy::config::Config;
use stockade_policy::config::powershell::{Grant, NO_POWERSHELL, Syntax, Table};
use stockade_policy::{Host, Plan, Source};

use crate::{COMMANDS, Request, denied, invalid};

const DEFAULT_TIME: Duration = Duration::from_secs(30);
pub(crate) const MAX_TIME: Duration = Duration::from_secs(120);
pub(crate) const MAX_OUTPUT: u64 = 1 << 20;

/// Every host with a grant has these loaded.
pub(crate) const USUAL_MODULES: [&str; 3] =
    ["Microsoft.PowerShell.Core", "Microsoft.PowerShell.Management", "Microsoft.PowerShell.Utility"];

/// The config file, for messages.
pub(crate) fn config_name(host: &Host) -> String {
    host.config_file().map_or("the config file".into(), |path| path.display().to_string())
}

/// `[powershell]` as it is now, if both gates are open.
pub(crate) fn gates(host: &Host) -> Result<Table, Refusal> {
    let config = Config::read(host).map_err(|error| {
        denied(format!("both gates stay closed while the config file is broken: {error}"))
    })?;
    let table = config.powershell;
    let gates = [("dynamicExecution", table.dynamic_execution), ("brokerExecution", table.broker_execution)];
    let closed: Vec<_> = gates
        .iter()
        .filter(|(_, gate)| !gate.enabled)
        .map(|(name, _)| format!("`{name}.enabled = true`"))
        .collect();
    match closed.is_empty() {
        true => Ok(table),
        false => Err(denied(format!(
            "dynamic PowerShell is off; to turn it on, the operator writes {} under [powershell] in {}",
            closed.join(" and "),
            config_name(host)
        ))),
    }
}

pub(crate) fn defined<'a>(table: &'a Table, name: &str, host: &Host) -> Result<&'a Grant, Refusal> {
    table.grants.get(name).ok_or_else(|| {
        denied(format!("there is no grant `{name}`; add [powershell.grants.{name}] to {}", config_name(host)))
    })
}

/// What a request comes to under its grant.
pub(crate) struct Terms {
    /// What the script may call, where the syntax rules hold.
    pub commands: Vec<String>,
    pub time: Duration,
    pub max_output: u64,
}

/// Holds all that a request asks for, other than paths, against its grant.
pub(crate) fn terms(request: &Request, grant: Option<&Grant>) -> Result<Terms, Refusal> {
    let nothing = Grant::default();
    let usual = USUAL_MODULES.iter().copied().filter(|_| grant.is_some());
    let grant = grant.unwrap_or(&nothing);
    if request.network {
        return Err(denied("the script asks for the network, which no script gets"));
    }
    covered("module", &request.modules, usual.chain(grant.modules.iter().flat_map(|it| names(it))))?;
    let programs = || grant.programs.iter().flat_map(|program| names(program));
    covered("program", &request.programs, programs())?;
    let allowed = || COMMANDS.into_iter().chain(grant.commands.iter().map(String::as_str)).chain(programs());
    let commands = match &request.commands {
        Some(_) if grant.syntax == Syntax::Any => {
            return Err(invalid(
                "`commands` cannot be enforced under a grant with syntax = \"any\"; leave it out",
            ));
        }
        Some(wanted) => covered("command", wanted, allowed()).map(|()| wanted.clone())?,
        None => allowed().map(Into::into).collect(),
    };
    let (usual, most) = grant.timeout.map_or((DEFAULT_TIME, MAX_TIME), |time| (time.0, time.0));
    let time = bounded("timeoutMs", request.timeout_ms, most.as_millis() as u64)?
        .map_or(usual, Duration::from_millis);
    let most = grant.max_output.map_or(MAX_OUTPUT, |size| size.0);
    let max_output = bounded("maxOutputBytes", request.max_output_bytes, most)?.unwrap_or(most);
    Ok(Terms { commands, time, max_output })
}

/// Refuses a path that the grant does not open.
pub(crate) fn paths(request: &Request, plan: &Plan) -> Result<(), Refusal> {
    let is_granted = |path: &Path| {
        let rule = Host::real_path(path).ok().and_then(|real| plan.rule_for(&real));
        rule.is_some_and(|rule| {
            rule.access > stockade_policy::Access::None
                && matches!(rule.source, Source::Operator | Source::Git | Source::Settings)
        })
    };
    match request.paths.iter().find(|path| !is_granted(path)) {
        Some(path) => Err(lacks("path", &path.to_string_lossy())),
        None => Ok(()),
    }
}

/// What a script may call a program or module that a grant names, perhaps by its path.
pub(crate) fn names(entry: &str) -> impl Iterator<Item = &str> {
    let file = entry.rsplit(std::path::is_separator).next().unwrap_or(entry);
    let bare = [".exe", ".psd1", ".psm1"].into_iter().find_map(|ending| file.strip_suffix(ending));
    [entry, file].into_iter().chain(bare)
}

fn covered<'a>(kind: &str, wanted: &[String], granted: impl Iterator<Item = &'a str>) -> Result<(), Refusal> {
    let granted: Vec<&str> = granted.collect();
    match wanted.iter().find(|name| !granted.iter().any(|other| other.eq_ignore_ascii_case(name))) {
        Some(name) => Err(lacks(kind, name)),
        None => Ok(()),
    }
}

pub(crate) fn lacks(kind: &str, name: &str) -> Refusal {
    denied(format!(
        "the script needs the {kind} `{name:.200}`, which it is not granted; only the operator can grant it, \
         under [powershell.grants] in the config file"
    ))
}

fn bounded(field: &str, wanted: Option<u64>, most: u64) -> Result<Option<u64>, Refusal> {
    match wanted {
        Some(0) => Err(invalid(format!("{field} must be positive"))),
        Some(wanted) if wanted > most => {
            Err(denied(format!("{field} is {wanted}, and the most allowed is {most}")))
        }
        wanted => Ok(wanted),
    }
}

/// A fault in a grant is the operator's to mend, so the message says which grant it is.
pub(crate) fn unplanned(grant: Option<&str>, error: stockade_policy::Error) -> Refusal {
    let refusal = Error::from(error).refusal();
    match grant {
        _ if refusal.message.starts_with(NO_POWERSHELL) => Refusal { code: "hostMissing", ..refusal },
        Some(name) => Refusal { message: format!("grant `{name}`: {}", refusal.message), ..refusal },
        None => refusal,
    }
}
