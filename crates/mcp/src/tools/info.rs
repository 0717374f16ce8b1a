//! The tools that describe the sandbox and the server.

use std::path::Path;

use rmcp::model::ProtocolVersion;
use serde_json::{Value, json};
use stockade_command::Error;
use stockade_policy::config::Config;
use stockade_policy::{Access, Isolation, Network, Plan, Source};

use crate::commands::buffer::{HEAD, TAIL};
use crate::consent::{Need, Person};
use crate::http::ENDPOINT;
use crate::reply::{Reply, Stop};

pub fn environment(person: &Person) -> Result<Reply, Stop> {
    let door = &person.connection.door;
    let plan = door.core.plan()?;
    let enforcement = stockade_sandbox::enforcement(&plan).map_err(|error| Error::from(error).refusal())?;
    let table = Config::read(door.core.host())?.mcp;
    let abi = enforcement
        .host
        .split_once("ABI ")
        .and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok());
    let has_own_tmp = enforcement.isolation == Isolation::Namespaces && plan.has_own_tmp();
    let temp = if has_own_tmp { Path::new("/tmp") } else { &plan.private.temp };
    Ok(Reply::of(json!({
        "workspace": plan.workspace.to_string_lossy(),
        "permission_mode": door.mode,
        "network_allowed": plan.network == Network::Open,
        "runtime_dir": plan.private.root.to_string_lossy(),
        "home": plan.private.home.to_string_lossy(),
        "tmpdir": temp.to_string_lossy(),
        "cache_dir": plan.private.home.join(".cache").to_string_lossy(),
        "landlock_enabled": enforcement.isolation == Isolation::Landlock || abi.is_some_and(|abi| abi >= 2),
        "landlock_abi": abi,
        "global_tmp_write": "blocked",
        "isolation": enforcement.isolation,
        "writable": paths(&plan, temp, |access, source| access == Access::Write && source != Source::System),
        "also_readable": paths(&plan, temp, |access, source| access == Access::Read && source == Source::Operator),
        "allowed_hosts": plan.reach.hosts,
        "granted": Vec::from_iter(person.connection.grants.lasting().iter().map(Need::to_string)),
        "can_ask_user": person.can_be_asked(),
        "can_ask_for": {
            "hosts": table.ask_hosts,
            "any_host": table.ask_any_host,
            "read": table.ask_read,
            "write": table.ask_write,
        },
        "warnings": enforcement.differences,
    })))
}

/// As commands know them.
fn paths(plan: &Plan, temp: &Path, is_wanted: fn(Access, Source) -> bool) -> Value {
    let rules = plan.rules.iter().filter(|rule| is_wanted(rule.access, rule.source));
    rules
        .map(|rule| if rule.path == plan.private.temp { temp } else { &rule.path }.to_string_lossy())
        .collect()
}

pub fn server(person: &Person) -> Result<Reply, Stop> {
    const SHARED: usize = 7;
    let (door, sandbox) = (&person.connection.door, environment(person)?.fields);
    let tools = Vec::from_iter(super::list(door).into_iter().map(|tool| tool.name));
    let mut fields = json!({
        "server": "stockade",
        "title": "stockade",
        "version": env!("CARGO_PKG_VERSION"),
        "supported_protocol_versions": Vec::from_iter(ProtocolVersion::KNOWN_VERSIONS.iter().rev()),
        "auth_enabled": door.is_http,
        "dangerously_skip_all_permissions": false,
        "annotation_override": null,
        "landlock": {
            "available": !sandbox["landlock_abi"].is_null(),
            "abi_version": sandbox["landlock_abi"],
            "enabled": sandbox["landlock_enabled"],
        },
        "exec_policy": {
            "shell_expansion": "allowed",
            "inline_script": "allowed",
            "global_tmp_write": "blocked",
            "secret_env_filter": "enabled",
        },
        "shell_env_inherit": "core",
        "shell_env_include_only": [],
        "shell_env_exclude": [],
        "output_retention": { "buffer_bytes_per_stream": HEAD + TAIL, "head_bytes_per_stream": HEAD },
        "endpoint_path": ENDPOINT,
        "running_commands": Vec::from_iter(door.commands.running().iter().map(|job| job.id.clone())),
        "tool_count": tools.len(),
        "tools": tools,
    });
    // The first fields of the environment belong to both.
    for (name, value) in sandbox.as_object().into_iter().flatten().take(SHARED) {
        fields[name] = value.clone();
    }
    Ok(Reply::of(fields))
}
