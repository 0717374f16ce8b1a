//! The one way into the action lane.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use stockade_command::{Cancel, Commons, DenialKind, PrivateFolders, Refusal};
use stockade_policy::{Host, Plan, agent_settings};
use stockade_sandbox::Repairs;

use crate::context::Context;
use crate::disk::{Staged, Unprivileged};
use crate::error::Error;
use crate::processes::Started;
use crate::{Action, Answer};

/// A call of an action.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ActionRequest")]
pub struct Request {
    /// The action's name, such as `listFiles`.
    pub name: String,
    /// Its parameters.
    #[serde(default)]
    pub parameters: Map<String, Value>,
    /// Whether a person or the embedding program has agreed to it. Never take this from a model.
    #[serde(default)]
    pub confirmed: bool,
}

/// Runs actions, from any number of threads. It owns the programs that `startProcess` starts, and
/// ends them when it is dropped.
#[derive(Debug)]
pub struct Lane {
    pub(crate) host: Host,
    pub(crate) commons: Option<Commons>,
    pub(crate) started: Started,
}

impl Lane {
    /// A lane for the operator whose home and config file `host` names.
    pub fn new(host: Host) -> Lane {
        Lane { host, commons: None, started: Started::default() }
    }

    /// Lets the programs that it starts and the commands that share `commons` reach each other's servers.
    pub fn share(mut self, commons: &Commons) -> Lane {
        self.commons = Some(commons.clone());
        self
    }

    /// Runs an action to its end, under a plan that has just been made. Relative paths start at the
    /// plan's `cwd`, and its time and output limits apply.
    ///
    /// Besides the usual codes, a refusal may have `actionFailed`, `unsupported`, `cancelled` or `timedOut`.
    pub fn run(&self, request: &Request, plan: &Plan, cancel: &Cancel) -> Result<Answer, Refusal> {
        let action = Action::named(&request.name)?;
        let call = action.call(&request.parameters)?;
        if action.needs_confirmation && !request.confirmed {
            let how = "give --yes, or `confirmed` from the embedding program";
            return Err(Error::Denied(format!(
                "{} changes things and was not confirmed; {how}",
                action.name
            ))
            .into());
        }
        let context = Context::new(self, plan, cancel);
        context.go_on()?;
        let has_paths = matches!(action.namespace, "files" | "data" | "archives");
        let writes = has_paths && action.needs_confirmation;
        // As a run does, this tells later plans where links are not to be trusted.
        let _private = writes.then(|| PrivateFolders::prepare(plan)).transpose()?;
        let _unprivileged = has_paths.then(Unprivileged::begin).transpose()?;
        // A mere link can lead the host's git to a repository that no run has looked over.
        let repairs = writes.then(|| Repairs::begin(plan));
        if writes {
            Staged::clear_leftovers(&context);
        }
        let answer = call.perform(&context).inspect_err(|_| context.unmake_ways());
        let mends = repairs.into_iter().flat_map(|repairs| repairs.finish(plan));
        let mends: Vec<_> =
            mends.filter(|mend| mend.kind != DenialKind::Sign).map(|mend| mend.target).collect();
        let mut answer = answer?;
        if !mends.is_empty() {
            return Err(Error::Denied(format!(
                "{} was carried out, but left a repository in need of repair; before you run git, look at {}",
                action.name,
                mends.join(", ")
            ))
            .into());
        }
        answer.skipped = context.into_skipped();
        if writes {
            let settings = agent_settings(&plan.workspace, &plan.cwd).into_iter();
            let new = settings.filter(|path| !plan.agent_settings.contains(path));
            answer.new_settings = new.map(|path| path.to_string_lossy().into_owned()).collect();
        }
        Ok(answer)
    }

    /// Waits until the programs that it has started have ended.
    pub fn wait(self) {
        self.started.wait();
    }
}
