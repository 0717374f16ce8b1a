//! The script and action lanes of a server. Each call goes to the lane's own entry point.

use serde::Serialize;
use serde_json::{Map, Value, json};
use stockade_actions::{self as actions, Action};
use stockade_command::{Cancel, Outcome, Refusal};
use stockade_policy::config::Config;
use stockade_powershell::{
    self as scripts, AddFlow, DeleteFlow, EditFlow, Flow, FlowList, RunFlow, Saved, ShowFlow, TestFlow,
};

use crate::audit::Entry;
use crate::core::stopping;
use crate::{Control, Core, Lane, lock};

/// The parameters of actions that hold a file's content, which is never logged.
const CONTENT: [&str; 2] = ["content", "data"];

impl Core {
    /// Runs an action under the server's policy. `confirmed` must never come from a model.
    pub fn action(&self, request: &actions::Request, control: &Control) -> Result<actions::Answer, Refusal> {
        let what = || {
            // In a wrong call, content could stand under any name.
            let is_valid =
                Action::named(&request.name).is_ok_and(|action| action.check(&request.parameters).is_ok());
            let is_logged =
                |name: &str| is_valid && !CONTENT.iter().any(|content| name.eq_ignore_ascii_case(content));
            let logged = request.parameters.iter().filter(|(name, _)| is_logged(name));
            let parameters: Map<_, _> = logged.map(|(name, value)| (name.clone(), value.clone())).collect();
            json!({ "action": request.name, "parameters": parameters, "confirmed": request.confirmed })
        };
        self.logged(Lane::Action, what, control, |entry| {
            let (lane, plan) = (lock(&self.shared.actions).clone().ok_or_else(stopping)?, self.plan()?);
            entry.begin(Some(&plan))?;
            lane.run(request, &plan, &control.as_cancel())
        })
    }

    /// Whether the script lane is on and both gates are open now.
    pub fn scripts_are_open(&self) -> bool {
        self.offers(Lane::Script) && self.shared.scripts.is_open()
    }

    /// Runs a PowerShell script.
    pub fn script(&self, request: &scripts::Request, control: &Control) -> Result<Outcome, Refusal> {
        let scripts::Request { script, provenance, parameters, grant, .. } = request;
        let what = || self.with_run(json!({ "script": script, "provenance": provenance }), parameters, grant);
        self.scripted(what, control, |lane, cancel| lane.run(request, cancel))
    }

    /// Lists the stored flows.
    pub fn list_flows(&self, control: &Control) -> Result<FlowList, Refusal> {
        self.scripted(|| json!({ "method": "flow.list" }), control, |lane, _| lane.list_flows())
    }

    /// Gives one flow with its script.
    pub fn show_flow(&self, request: &ShowFlow, control: &Control) -> Result<Flow, Refusal> {
        let what = || json!({ "method": "flow.show", "flow": request.name });
        self.scripted(what, control, |lane, _| lane.show_flow(request))
    }

    /// Stores a new flow.
    pub fn add_flow(&self, request: &AddFlow, control: &Control) -> Result<Saved, Refusal> {
        let AddFlow { name, script, provenance, run, .. } = request;
        let what = || {
            let fields =
                json!({ "method": "flow.add", "flow": name, "script": script, "provenance": provenance });
            run.iter().fold(fields, |fields, run| self.with_run(fields, &run.parameters, &run.grant))
        };
        self.scripted(what, control, |lane, cancel| lane.add_flow(request, cancel))
    }

    /// Stores a new revision of a flow.
    pub fn edit_flow(&self, request: &EditFlow, control: &Control) -> Result<Saved, Refusal> {
        let what = || {
            let fields = json!({ "method": "flow.edit", "flow": request.name, "script": request.script });
            request.run.iter().fold(fields, |fields, run| self.with_run(fields, &run.parameters, &run.grant))
        };
        self.scripted(what, control, |lane, cancel| lane.edit_flow(request, cancel))
    }

    /// Runs a script as a flow without storing it.
    pub fn test_flow(&self, request: &TestFlow, control: &Control) -> Result<Outcome, Refusal> {
        let TestFlow { script, provenance, run, .. } = request;
        let what = || {
            let fields = json!({ "method": "flow.test", "script": script, "provenance": provenance });
            self.with_run(fields, &run.parameters, &run.grant)
        };
        self.scripted(what, control, |lane, cancel| lane.test_flow(request, cancel))
    }

    /// Runs a stored flow.
    pub fn run_flow(&self, request: &RunFlow, control: &Control) -> Result<Outcome, Refusal> {
        let RunFlow { name, parameters, grant, .. } = request;
        let what = || {
            let flow = self.shared.scripts.show_flow(&ShowFlow { name: name.clone(), revision: None });
            let revision = flow.ok().map(|flow| flow.revision);
            self.with_run(
                json!({ "method": "flow.run", "flow": name, "revision": revision }),
                parameters,
                grant,
            )
        };
        self.scripted(what, control, |lane, cancel| lane.run_flow(request, cancel))
    }

    /// Removes a flow.
    pub fn delete_flow(&self, request: &DeleteFlow, control: &Control) -> Result<(), Refusal> {
        let what = || json!({ "method": "flow.delete", "flow": request.name });
        self.scripted(what, control, |lane, _| lane.delete_flow(request))
    }

    /// Adds to an entry's fields the names of a script's parameters, and its grant as it is defined now.
    fn with_run(&self, mut fields: Value, parameters: &Map<String, Value>, named: &Option<String>) -> Value {
        let table = Config::read(self.host()).unwrap_or_default().powershell;
        let name =
            named.as_ref().or(table.default_grant.as_ref()).filter(|name| self.grants().contains(name));
        fields["parameters"] = parameters.keys().cloned().collect();
        if let Some((name, grant)) = name.and_then(|name| table.grants.get_key_value(name)) {
            let [read, write] = [&grant.read, &grant.write]
                .map(|paths| Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())));
            fields["grant"] = json!({
                "name": name,
                "read": read,
                "write": write,
                "commands": grant.commands,
                "modules": grant.modules,
                "programs": grant.programs,
                "syntax": format!("{:?}", grant.syntax).to_lowercase(),
            });
        }
        fields
    }

    fn scripted<T: Serialize>(
        &self,
        what: impl FnOnce() -> Value,
        control: &Control,
        work: impl FnOnce(&scripts::Lane, &Cancel) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.logged(Lane::Script, what, control, |entry| {
            entry.begin(None)?;
            work(&self.shared.scripts, &control.as_cancel())
        })
    }

    fn logged<T: Serialize>(
        &self,
        lane: Lane,
        what: impl FnOnce() -> Value,
        control: &Control,
        work: impl FnOnce(&mut Entry) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut entry = self.shared.audit.entry(lane, what);
        let result = self.admit(lane, control).and_then(|()| work(&mut entry));
        control.end();
        entry.ended(result.as_ref());
        result
    }
}
