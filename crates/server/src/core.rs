//! One server: its ceiling, its lanes, and all that it has running.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};
use stockade_command::{Commons, Error, PrivateFolders, Refusal, current_host};
use stockade_policy::{Host, Plan, Policy, covers};
use stockade_powershell as scripts;

use crate::audit::Audit;
use crate::run::Circles;
use crate::{Control, denied, lock, refusal};

/// A kind of work that a server can offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Lane {
    /// Any program or shell text.
    Command,
    /// PowerShell scripts and flows, while the gates are open.
    Script,
    /// The built-in actions.
    Action,
}

impl FromStr for Lane {
    type Err = String;

    fn from_str(name: &str) -> Result<Lane, String> {
        match name.trim() {
            "command" | "run" => Ok(Lane::Command),
            "script" => Ok(Lane::Script),
            "action" => Ok(Lane::Action),
            _ => Err("the lanes are command, script and action".into()),
        }
    }
}

/// What the operator starts a server with.
#[derive(Clone, Debug)]
pub struct Options {
    /// What the audit log calls the server.
    pub door: &'static str,
    /// The ceiling.
    pub policy: Policy,
    /// The lanes that are on.
    pub lanes: Vec<Lane>,
    /// The PowerShell grants that a request may choose from.
    pub grants: Vec<String>,
    /// The file that the audit log is added to.
    pub audit_log: Option<PathBuf>,
}

/// A handle on a server. When the last one is dropped, all that it started ends.
#[derive(Clone)]
pub struct Core {
    pub(crate) policy: Arc<Policy>,
    /// The part of `policy` that a person has approved.
    pub(crate) approved: Option<Arc<Policy>>,
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    host: Host,
    workspace: PathBuf,
    lanes: Vec<Lane>,
    grants: Vec<String>,
    /// What may still be running, or `None` once the server is closed.
    live: Mutex<Option<Vec<Control>>>,
    pub actions: Mutex<Option<Arc<stockade_actions::Lane>>>,
    pub scripts: scripts::Lane,
    pub commons: Commons,
    pub circles: Circles,
    pub audit: Audit,
    /// The folders of an ephemeral server. Each run holds them too, and the last to let go removes them.
    pub private: Mutex<Option<Arc<PrivateFolders>>>,
}

impl Core {
    /// Refuses a policy or an audit log that no command could run with.
    pub fn new(options: Options) -> Result<Core, Refusal> {
        let Options { door, mut policy, lanes, grants, audit_log } = options;
        let host = current_host()?;
        let first = policy.plan(&host).map_err(Error::from)?;
        let audit = audit_log.map(|path| Audit::open(&path, door, &first, &grants, &host));
        let audit = audit.transpose()?.unwrap_or_default();
        policy.deny_read.extend(audit.file());
        let scripts = scripts::Lane::new(scripts::Options {
            policy: policy.clone(),
            grants: scripts::Grants::Only(grants.clone()),
            pool: lanes.contains(&Lane::Script),
        })?;
        let private = first.private.ephemeral.then(|| PrivateFolders::prepare(&first)).transpose()?;
        if let Some(name) = first.private.root.file_name().filter(|_| private.is_some()) {
            (policy.ephemeral, policy.ephemeral_name) = (Some(true), Some(name.to_string_lossy().into()));
        }
        let commons = Commons::default();
        let shared = Shared {
            actions: Mutex::new(Some(stockade_actions::Lane::new(host.clone()).share(&commons).into())),
            scripts,
            host,
            workspace: first.workspace,
            lanes,
            grants,
            live: Mutex::new(Some(Vec::new())),
            commons,
            circles: Circles::default(),
            audit,
            private: Mutex::new(private.map(Arc::new)),
        };
        Ok(Core { policy: policy.into(), approved: None, shared: shared.into() })
    }

    /// Whether the operator has left `lane` on.
    pub fn offers(&self, lane: Lane) -> bool {
        self.shared.lanes.contains(&lane)
    }

    /// The PowerShell grants that a request may choose from.
    pub fn grants(&self) -> &[String] {
        &self.shared.grants
    }

    /// The server's folder and environment.
    pub fn host(&self) -> &Host {
        &self.shared.host
    }

    /// The ceiling, as the files and the config are now.
    pub fn plan(&self) -> Result<Plan, Refusal> {
        Ok(self.ceiling()?.0)
    }

    /// That, and the policy that gave it.
    pub(crate) fn ceiling(&self) -> Result<(Plan, Arc<Policy>), Refusal> {
        let mut policy = self.policy.clone();
        let mut plan = policy.plan(self.host()).map_err(Error::from)?;
        // A repository that has come or gone must not move the workspace.
        if plan.workspace != self.shared.workspace {
            Arc::make_mut(&mut policy).workspace = Some(self.shared.workspace.clone());
            plan = policy.plan(self.host()).map_err(Error::from)?;
        }
        self.shared.audit.check_reach(&plan)?;
        // A command that could write there may have made it lead to what nobody has approved.
        let mut approved = self.approved.iter().flat_map(|layer| layer.read.iter().chain(&layer.write));
        if let Some(path) = approved.find(|path| plan.links.iter().any(|link| covers(&link.path, path))) {
            return Err(denied(format!("{} has become a link since it was approved", path.display())));
        }
        Ok((plan, policy))
    }

    /// The same server with a layer on top of its policy. Only for what a person has approved.
    /// Its paths must hold no link.
    pub fn widened(&self, approved: Policy) -> Result<Core, Refusal> {
        let policy = self.policy.widened(approved.clone()).into();
        let widened = Core { policy, approved: Some(approved.into()), shared: self.shared.clone() };
        let plan = widened.plan()?;
        self.shared.audit.write("widened", json!({ "plan": self.shared.audit.name_plan(&plan)? }))?;
        Ok(widened)
    }

    /// Whether it has such a layer.
    pub fn is_widened(&self) -> bool {
        self.approved.is_some()
    }

    /// Whether the operator has forbidden changes to a resolved path.
    pub fn denies_writing(&self, path: &Path) -> Result<bool, Refusal> {
        Ok(self.policy.denies_writing(path, &self.shared.workspace, self.host()).map_err(Error::from)?)
    }

    /// Adds a door's own event to the audit log. `fields` is an object. `arguments` are those of the call that
    /// it is about, whose secret variables are kept out of the line.
    pub fn record(&self, event: &str, fields: Value, arguments: &Map<String, Value>) -> Result<(), Refusal> {
        self.shared.audit.write_about(event, fields, arguments)
    }

    /// Ends all that is running, and refuses whatever comes later.
    pub fn close(&self) {
        self.shared.close();
    }

    /// Lets work begin in `lane`, which `control` can end.
    pub(crate) fn admit(&self, lane: Lane, control: &Control) -> Result<(), Refusal> {
        if !self.offers(lane) {
            return Err(denied(format!("the {} lane is off; add it to the server's --lanes", json!(lane))));
        }
        let mut live = lock(&self.shared.live);
        let live = live.as_mut().ok_or_else(stopping)?;
        live.retain(Control::is_held_elsewhere);
        live.push(control.clone());
        Ok(())
    }
}

pub(crate) fn stopping() -> Refusal {
    refusal("cancelled", "the server is stopping; nothing was run")
}

impl Shared {
    fn close(&self) {
        lock(&self.live).take().iter().flatten().for_each(Control::cancel);
        lock(&self.actions).take();
        self.scripts.close();
        lock(&self.private).take();
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.close();
    }
}
