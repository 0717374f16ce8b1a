//! `request_permissions`.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use stockade_policy::config::Config;
use stockade_policy::narrow::locate;
use stockade_policy::reach::HostRule;
use stockade_policy::{Access, Kind, Network};

use super::Invocation;
use super::inputs::{Exec, Permission, RequestPermissions, Scope};
use crate::consent::{Grant, Grants, Need, Person, shown};
use crate::reply::{Reply, Stop};
use crate::{Mode, random_id};

const TOOL: &str = "request_permissions";
/// More would not be read.
const MAX_NEEDS: usize = 20;

pub async fn request(input: RequestPermissions, person: &Person<'_>) -> Result<Reply, Stop> {
    grant(input, person).await.map_err(|stop| {
        let status = if person.can_be_asked() { "denied" } else { "unsupported" };
        stop.detail("requested", person.arguments.clone()).amend(|reply| {
            reply.fields["status"] = status.into();
            (reply.fields["grant_id"], reply.fields["expires_at"]) = (Value::Null, Value::Null);
        })
    })
}

async fn grant(mut input: RequestPermissions, person: &Person<'_>) -> Result<Reply, Stop> {
    let (door, grants) = (&person.connection.door, &person.connection.grants);
    let (hosts, paths) = (take(&mut input.arguments, "host")?, take(&mut input.arguments, "path")?);
    let command = input.arguments.contains_key("cmd").then(|| Exec::deserialize(&input.arguments));
    let command = command.transpose().map_err(|error| Stop::invalid(format!("arguments: {error}")))?;
    let command = command.as_ref().map(|command| Invocation::of(command, door)).transpose()?;
    let reasons = match &command {
        Some(command) => command.reasons(door).await?,
        None => Vec::new(),
    };
    let mut needs = match input.permission {
        Permission::Network if hosts.is_empty() => {
            host_needs(&Vec::from_iter(reasons.iter().filter_map(|reason| reason.host.clone())), person)?
        }
        Permission::Network => host_needs(&hosts, person)?,
        Permission::ReadPath => path_needs(&paths, Access::Read, person)?,
        Permission::WritePath => path_needs(&paths, Access::Write, person)?,
        Permission::DestructiveCommand if door.mode != Mode::Dangerous => {
            let command =
                command.as_ref().ok_or_else(|| Stop::invalid("give the command as arguments.cmd"))?;
            command.needs(&reasons, Mode::Trusted, door, TOOL)?
        }
        Permission::PrivilegedExecutable => {
            return Err(Stop::new(
                "PERMISSION_DENIED",
                "permission",
                "no program gains privileges in the sandbox",
            ));
        }
        _ => Vec::new(),
    };
    let lasting = grants.lasting();
    needs.retain(|need| !lasting.contains(need));
    if needs.is_empty() {
        let text = "Nobody needs to be asked for this. Make the call; the sandbox is unchanged.";
        return Ok(granted(text, None, None, person));
    }
    let about = command.as_ref().map(|command| command.about(&reasons) + "\n").unwrap_or_default();
    let about = format!("{about}The agent's reason: {}", shown(&input.reason));
    let is_lasting = person.ask(&needs, &about, input.scope == Scope::Session).await?;
    // A grant that cannot be planned, such as to write all of home, would stop every later command.
    Grants::widen(&door.core, needs.clone())?;
    let seconds = input.ttl_seconds.or((!is_lasting).then(Default::default));
    let lifetime =
        seconds.map(|seconds| Duration::from_secs(seconds.0)).or(person.connection.longest_grant());
    let only_for = command.filter(|_| !is_lasting).map(|command| command.key());
    for need in needs {
        let expires = lifetime.map(|lifetime| Instant::now() + lifetime);
        grants.add(Grant { need, is_once: !is_lasting, only_for: only_for.clone(), expires });
    }
    let text = match (is_lasting, only_for) {
        (true, _) => "Granted for this connection.",
        (false, Some(_)) => "Granted for one run of that command.",
        (false, None) => "Granted for the next command or action only.",
    };
    let mut reply = granted(text, Some(random_id()?), lifetime, person);
    reply.fields["scope"] = json!(if is_lasting { Scope::Session } else { Scope::Once });
    Ok(reply)
}

fn granted(text: &str, id: Option<String>, lifetime: Option<Duration>, person: &Person) -> Reply {
    let door = &person.connection.door;
    let fields = json!({
        "status": "granted",
        "grant_id": id,
        "expires_at": lifetime.map(|lifetime| format!("{:.0}", jiff::Timestamp::now() + lifetime)),
        "constraints": { "mode": door.mode, "workspace": door.workspace.to_string_lossy(), "requested": person.arguments },
        "message": text,
        "warnings": [],
    });
    Reply { text: text.into(), fields }
}

/// The strings under `name` and under its plural.
fn take(arguments: &mut Map<String, Value>, name: &str) -> Result<Vec<String>, Stop> {
    let values =
        [name.into(), format!("{name}s")].into_iter().filter_map(|name: String| arguments.remove(&name));
    let list = values.flat_map(|value| if let Value::Array(list) = value { list } else { vec![value] });
    let texts: Option<Vec<String>> = list.map(|value| value.as_str().map(Into::into)).collect();
    let texts = texts.filter(|texts| texts.len() <= MAX_NEEDS);
    texts.ok_or_else(|| {
        Stop::invalid(format!("arguments.{name}s must be a list of at most {MAX_NEEDS} strings"))
    })
}

fn host_needs(hosts: &[String], person: &Person) -> Result<Vec<Need>, Stop> {
    let core = &person.connection.door.core;
    let (plan, table) = (core.plan()?, Config::read(core.host())?.mcp);
    if plan.network == Network::Open {
        return Ok(Vec::new());
    } else if hosts.is_empty() {
        return Err(Stop::invalid(
            "name the hosts that are not allowed yet in arguments.hosts, such as [\"example.com:443\", \"@npm\"]; \
             the user can also start the server with --allow-host",
        ));
    }
    let rules: Vec<HostRule> =
        hosts.iter().map(|host| host.parse()).collect::<Result<_, _>>().map_err(Stop::invalid)?;
    let lacking = rules.into_iter().filter(|rule| !rule.is_within(&plan.reach.hosts));
    lacking.map(|rule| offered(table.offers_host(&rule), Need::Host(rule), person)).collect()
}

fn path_needs(paths: &[String], access: Access, person: &Person) -> Result<Vec<Need>, Stop> {
    if paths.is_empty() {
        return Err(Stop::invalid("name the files or folders in arguments.paths"));
    }
    let door = &person.connection.door;
    let (mut plan, host) = (door.core.plan()?, door.core.host());
    plan.cwd.clone_from(&door.folder);
    let (table, mut needs) = (Config::read(host)?.mcp, Vec::new());
    for given in paths.iter().map(Path::new) {
        // Nothing is told of a path that is not on offer: not where it leads, nor whether it exists.
        let is_offered = |path: &Path| {
            table.offers_path(path, access, &plan, host)
                && (access < Access::Write
                    || door.core.denies_writing(path).is_ok_and(|is_denied| !is_denied))
        };
        match locate("paths", given, &plan, host) {
            Ok((path, _)) if plan.access(&path) >= access => {}
            Ok((path, kind)) if is_offered(&path) => {
                if kind == Kind::Missing {
                    return Err(Stop::new(
                        "NOT_FOUND",
                        "not_found",
                        format!("{given:?} does not exist; ask for its folder"),
                    ));
                }
                needs.push(Need::Path(path, access));
            }
            _ => needs.push(offered(false, Need::Path(given.into(), access), person)?),
        }
    }
    Ok(needs)
}

fn offered(is_offered: bool, need: Need, person: &Person) -> Result<Need, Stop> {
    match (is_offered, person.can_be_asked()) {
        (true, _) => Ok(need),
        (false, true) => Err(need.not_offered(TOOL)),
        (false, false) => Err(person.out_of_reach(&need, "this client cannot ask the user")),
    }
}
