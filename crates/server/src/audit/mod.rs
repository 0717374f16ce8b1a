//! The audit log: one JSON line for each start, end and refusal, and for each plan that was used.

#[cfg(test)]
pub(crate) mod fuzz;
mod redact;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use stockade_command::{Error, Refusal};
use stockade_policy::config::Config;
use stockade_policy::narrow::{locate, names_on_the_way};
use stockade_policy::{Access, Host, Plan, covers};

use crate::{Lane, denied, lock};
use redact::Secrets;

/// After this many plans, each is written out again when it is next used.
const REMEMBERED_PLANS: usize = 1024;

/// The parts of a result that are logged. Output and values are not.
const LOGGED: [&str; 9] = [
    "status",
    "exitCode",
    "signal",
    "durationMs",
    "isolation",
    "denials",
    "limit",
    "leftoverProcesses",
    "newSettings",
];

/// A server's log. Without a file, every call does nothing.
#[derive(Clone, Default)]
pub(crate) struct Audit(Option<Arc<Log>>);

struct Log {
    path: PathBuf,
    file: Mutex<File>,
    /// Tells this server's lines from those of others that share the file.
    server: String,
    secrets: Secrets,
    entries: AtomicU64,
    plans: Mutex<HashSet<String>>,
}

impl Audit {
    pub fn open(
        path: &Path,
        door: &str,
        plan: &Plan,
        grants: &[String],
        host: &Host,
    ) -> Result<Audit, Refusal> {
        // A leading `..` is the operator's own, and no link can lie in it.
        let above = path.components().take_while(|part| *part == Component::ParentDir).count();
        let start = host.cwd.ancestors().take(above + 1).last().unwrap_or(&host.cwd);
        let path = start.join(path.components().skip(above).collect::<PathBuf>());
        let defined = Config::read(host).map_err(Error::from)?.powershell.grants;
        let written = grants.iter().filter_map(|name| defined.get(name)).flat_map(|grant| &grant.write);
        let by_scripts = written.filter_map(|path| Some(locate("write", path, plan, host).ok()?.0));
        check_reach(&path, plan, &Vec::from_iter(by_scripts))?;
        let file = open(&path).map_err(Error::io(format_args!("open the audit log {}", path.display())))?;
        let server = getrandom::u64().map_err(io::Error::other).map_err(Error::io("name the server"))?;
        let variables = host.env.iter().chain(&plan.env);
        let audit = Audit(Some(Arc::new(Log {
            path,
            file: file.into(),
            server: format!("{server:016x}"),
            secrets: Secrets::among(variables.filter_map(|(name, value)| name.to_str().zip(value.to_str()))),
            entries: 1.into(),
            plans: Mutex::default(),
        })));
        let version = env!("CARGO_PKG_VERSION");
        audit.write("server", json!({ "door": door, "version": version, "pid": std::process::id() }))?;
        Ok(audit)
    }

    /// The log's path, unless it is a pipe or a device.
    pub fn file(&self) -> Option<PathBuf> {
        self.0.as_ref().and_then(|log| Host::real_path(&log.path).ok()).filter(|path| path.is_file())
    }

    /// Refuses a plan under which a command could change or move the log.
    pub fn check_reach(&self, plan: &Plan) -> Result<(), Refusal> {
        self.0.as_ref().map_or(Ok(()), |log| check_reach(&log.path, plan, &[]))
    }

    pub fn write(&self, event: &str, mut fields: Value) -> Result<(), Refusal> {
        let Some(log) = &self.0 else { return Ok(()) };
        log.secrets.redact(&mut fields);
        let mut line =
            json!({ "time": format!("{:.3}", jiff::Timestamp::now()), "server": log.server, "event": event });
        add(&mut line, fields);
        // One write, so that the lines of servers that share the file do not mix.
        let written = lock(&log.file).write_all(format!("{line}\n").as_bytes());
        Ok(written.map_err(Error::io(format_args!("write the audit log {}", log.path.display())))?)
    }

    /// [`write`](Self::write), without the secrets in the objects among a call's `arguments`.
    pub fn write_about(
        &self,
        event: &str,
        mut fields: Value,
        arguments: &Map<String, Value>,
    ) -> Result<(), Refusal> {
        if self.0.is_some() {
            Secrets::within(arguments.values()).hide_values(&mut fields);
        }
        self.write(event, fields)
    }

    /// A short name for `plan`. The first time, a line says what it stands for.
    pub fn name_plan(&self, plan: &Plan) -> Result<String, Refusal> {
        let Some(log) = &self.0 else { return Ok(String::new()) };
        let rule = |rule: &stockade_policy::Rule| json!({ "path": rule.path.to_string_lossy(), "access": rule.access, "source": rule.source });
        let fields = json!({
            "workspace": plan.workspace.to_string_lossy(),
            "rules": Vec::from_iter(plan.rules.iter().map(rule)),
            "network": plan.network,
            "hosts": plan.reach.hosts,
            "publish": plan.reach.publish,
            "sockets": Vec::from_iter(plan.reach.sockets.iter().map(|path| path.to_string_lossy())),
            "env": Vec::from_iter(plan.env.keys().map(|name| name.to_string_lossy())),
            "memory": plan.limits.memory,
            "maxProcesses": plan.limits.max_processes,
            "maxOutput": plan.limits.max_output,
        });
        let name: String =
            Sha256::digest(fields.to_string())[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let mut plans = lock(&log.plans);
        if !plans.contains(&name) {
            let mut line = json!({ "plan": name });
            add(&mut line, fields);
            self.write("plan", line)?;
            if plans.len() == REMEMBERED_PLANS {
                plans.clear();
            }
            plans.insert(name.clone());
        }
        Ok(name)
    }

    /// The record of one request, of which `what` gives the fields.
    pub fn entry(&self, lane: Lane, what: impl FnOnce() -> Value) -> Entry {
        let id = self.0.as_ref().map(|log| log.entries.fetch_add(1, Ordering::Relaxed));
        Entry { audit: self.clone(), id, lane, what: id.map(|_| what()), secrets: None }
    }
}

/// The lines of one request. Each is written before the client hears of what it records.
pub(crate) struct Entry {
    audit: Audit,
    id: Option<u64>,
    lane: Lane,
    /// What was asked for, until that has been written.
    what: Option<Value>,
    secrets: Option<Secrets>,
}

impl Entry {
    /// Keeps the values of the request's secret variables out of its lines.
    pub fn hide<'a>(&mut self, variables: impl Iterator<Item = (&'a String, &'a String)>) {
        self.secrets = self.id.map(|_| Secrets::among(variables.map(|(name, value)| (&**name, &**value))));
    }

    /// If this fails, the work must not start.
    pub fn begin(&mut self, plan: Option<&Plan>) -> Result<(), Refusal> {
        let mut fields = json!({});
        if let Some(plan) = plan.filter(|_| self.id.is_some()) {
            let timeout = plan.limits.timeout.map(|timeout| timeout.as_secs_f64());
            let name = self.audit.name_plan(plan)?;
            fields = json!({ "plan": name, "cwd": plan.cwd.to_string_lossy(), "timeout": timeout });
        }
        self.write("start", || fields)
    }

    pub fn refused(&mut self, refusal: &Refusal) {
        // Any other message may quote the data that it is about.
        let is_told = refusal.code == "policyDenied" || refusal.code.starts_with("sandbox");
        self.report(
            "refused",
            || json!({ "code": refusal.code, "message": is_told.then_some(&refusal.message) }),
        );
    }

    pub fn ended(mut self, result: Result<&impl Serialize, &Refusal>) {
        match result {
            Err(refusal) => self.refused(refusal),
            Ok(result) => self.report("end", || {
                let result = json!(result);
                let result = result.get("outcome").unwrap_or(&result);
                LOGGED.iter().filter_map(|&key| Some((key, result.get(key)?.clone()))).collect()
            }),
        }
    }

    /// What has happened cannot be refused any more, and its answer must not be lost.
    fn report(&mut self, event: &str, fields: impl FnOnce() -> Value) {
        if let Err(failure) = self.write(event, fields) {
            let _ = writeln!(io::stderr(), "stockade: {}", failure.message);
        }
    }

    fn write(&mut self, event: &str, fields: impl FnOnce() -> Value) -> Result<(), Refusal> {
        let Some(id) = self.id else { return Ok(()) };
        let mut line = json!({ "id": id, "lane": self.lane });
        add(&mut line, self.what.take().unwrap_or_default());
        add(&mut line, fields());
        self.secrets.iter().for_each(|secrets| secrets.hide_values(&mut line));
        self.audit.write(event, line)
    }
}

fn add(line: &mut Value, fields: Value) {
    if let (Value::Object(line), Value::Object(fields)) = (line, fields) {
        line.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
    }
}

/// The workspace counts even if it is read-only, since other runs can write it.
fn check_reach(path: &Path, plan: &Plan, more: &[PathBuf]) -> Result<(), Refusal> {
    let written = plan.rules.iter().filter(|rule| rule.access == Access::Write).map(|rule| &rule.path);
    let roots = Vec::from_iter(written.chain(more).chain([&plan.workspace]));
    let names =
        names_on_the_way(path).map_err(Error::io(format_args!("find the audit log {}", path.display())))?;
    match names.iter().find(|name| roots.iter().any(|root| covers(root, name))) {
        None => Ok(()),
        Some(name) => Err(denied(format!(
            "a command could change {}, and with it the audit log; give --audit-log a file outside the \
             workspace and all that is granted for writing",
            name.display()
        ))),
    }
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.append(true).create(true).open(path)?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) > 1 {
        return Err(io::Error::other("it has a second name, which a command may be able to write"));
    }
    Ok(file)
}
