//! Puts a question to the person behind a client, by elicitation. No argument of a tool can answer one.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::time::Instant;

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest,
    InputRequiredResult, JsonObject, ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde::Deserialize;
use serde_json::json;

use super::{Grant, Need};
use crate::handler::Connection;
use crate::reply::Stop;
use crate::{lock, random_id};

const MAX_OPEN_QUESTIONS: usize = 64;
const MAX_SHOWN: usize = 4000;
const KEY: &str = "approval";

/// The questions that clients have been sent away with: a handle, and a keyed digest of call and question.
#[derive(Default)]
pub struct Questions {
    open: Mutex<VecDeque<(String, u64)>>,
    keys: RandomState,
}

/// Whoever stands behind one call.
pub struct Person<'a> {
    pub connection: &'a Connection,
    pub context: &'a RequestContext<RoleServer>,
    pub call: &'a CallToolRequestParams,
    pub arguments: &'a JsonObject,
}

impl Person<'_> {
    pub fn can_be_asked(&self) -> bool {
        let elicitation = self.context.client_capabilities().and_then(|client| client.elicitation);
        elicitation.is_some_and(|ways| ways.form.is_some() || ways.url.is_none())
    }

    /// The refusal for a need that nobody could be asked for.
    pub fn out_of_reach(&self, need: &Need, cause: &str) -> Stop {
        let tool = &*self.call.name;
        let code =
            if tool == "request_permissions" { "ELICITATION_UNSUPPORTED" } else { "PERMISSION_REQUIRED" };
        need.refusal(code, tool, cause)
    }

    /// Asks for what one piece of work needs and has not been granted, and returns that.
    pub async fn approve(
        &self,
        mut needs: Vec<Need>,
        key: Option<&str>,
        about: impl FnOnce() -> String,
    ) -> Result<Vec<Need>, Stop> {
        let grants = &self.connection.grants;
        needs.retain(|need| !grants.has(need, key));
        if !needs.is_empty() && self.ask(&needs, &about(), false).await? {
            let expires = self.connection.longest_grant().map(|lifetime| Instant::now() + lifetime);
            let lasting = |need| Grant { need, is_once: false, only_for: None, expires };
            needs.drain(..).map(lasting).for_each(|grant| grants.add(grant));
        }
        Ok(needs)
    }

    /// Succeeds if the person agrees to all of `needs`, and says whether that is to last.
    pub async fn ask(&self, needs: &[Need], about: &str, proposes_lasting: bool) -> Result<bool, Stop> {
        let tool = &*self.call.name;
        let unasked = |cause: &str| self.out_of_reach(&needs[0], cause);
        if !self.can_be_asked() {
            return Err(unasked("this client cannot ask the user"));
        }
        let list: String = needs.iter().map(|need| format!("- {need}\n")).collect();
        // Some clients show only the message, and then the proposal stands.
        let how_long = if proposes_lasting { ", from now on and without asking again" } else { "" };
        let message = format!("Allow the agent to{how_long}:\n{list}\n{about}");
        let lasts = match self.connection.is_shared {
            true => "Allow this for all of this server's clients, for an hour",
            false => "Allow this for the rest of this connection",
        };
        let remember = json!({ "type": "boolean", "title": "Do not ask again", "description": lasts, "default": proposes_lasting });
        let schema = json!({ "type": "object", "properties": { "remember": remember } });
        let question = json!({ "mode": "form", "message": message, "requestedSchema": schema });
        let question = ElicitRequestParams::deserialize(question).map_err(Stop::internal)?;
        let answer = if self.context.protocol_version().is_some_and(|it| it >= ProtocolVersion::V_2026_07_28)
        {
            self.by_round_trip(question, &message)?
        } else {
            let answer = self.context.peer.create_elicitation(question).await;
            answer.map_err(|error| unasked(&format!("the client failed to ask the user ({error})")))?
        };
        let is_approved = answer.action == ElicitationAction::Accept;
        let remember = answer.content.and_then(|content| content.get("remember").map(|it| it == true));
        let is_lasting = is_approved && remember.unwrap_or(proposes_lasting);
        let needs = Vec::from_iter(needs.iter().map(Need::to_string));
        let fields = json!({ "tool": tool, "needs": needs, "approved": is_approved, "lasting": is_lasting });
        self.connection.door.core.record("asked", fields, self.arguments)?;
        let declined =
            || Stop::new("PERMISSION_DENIED", "permission", "the user declined; do not try it another way");
        is_approved.then_some(is_lasting).ok_or_else(declined)
    }

    /// From protocol 2026-07-28 on, the client takes the question away and repeats the call with the answer.
    /// An answer counts once, and only for the call and the question that it was given to.
    fn by_round_trip(&self, question: ElicitRequestParams, message: &str) -> Result<ElicitResult, Stop> {
        let questions = &self.connection.questions;
        let digest = questions.keys.hash_one((&self.call.name, self.arguments, message));
        let mut open = lock(&questions.open);
        let is_this = |(handle, own): &(String, u64)| {
            Some(handle) == self.call.request_state.as_ref() && *own == digest
        };
        let asked = open.iter().position(is_this).and_then(|at| open.remove(at));
        let answer = asked.and_then(|_| self.call.input_responses.as_ref()?.get(KEY));
        if let Some(answer) = answer {
            return ElicitResult::deserialize(answer)
                .map_err(|error| Stop::wrong_call("invalid_arguments", error));
        }
        let handle = random_id()?;
        open.truncate(MAX_OPEN_QUESTIONS - 1);
        open.push_front((handle.clone(), digest));
        let requests = [(KEY.into(), InputRequest::Elicitation(ElicitRequest::new(question)))];
        Err(Stop::Question(InputRequiredResult::new(Some(requests.into()), Some(handle)).into()))
    }
}

/// A model's text as a person is shown it: on one line, with nothing that could hide or reorder a part.
pub fn shown(text: &str) -> String {
    let visible = |c: char| if "\"'\\".contains(c) { c.to_string() } else { c.escape_debug().to_string() };
    let start: String = text.chars().take(MAX_SHOWN).map(visible).collect();
    match text.chars().skip(MAX_SHOWN).count() {
        0 => start,
        more => format!("{start} [and {more} more characters that are not shown]"),
    }
}
