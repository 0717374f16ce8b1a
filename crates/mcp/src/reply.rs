//! What a tool answers.

use std::fmt::Display;

use rmcp::ErrorData;
use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock, InputRequiredResult};
use serde_json::{Value, json};
use stockade_command::{Denial, Refusal};

/// A tool's result: a digest for the model, and the fields of `structuredContent`.
pub struct Reply {
    pub text: String,
    pub fields: Value,
}

/// Why a tool has no result.
pub enum Stop {
    /// It failed, and the model is told why.
    Failed(Box<Reply>),
    /// The call does not fit the list of tools.
    WrongCall(Box<ErrorData>),
    /// The client is to ask the person and call again.
    Question(Box<InputRequiredResult>),
}

impl Reply {
    /// A result whose digest is its JSON.
    pub fn of(fields: Value) -> Reply {
        Reply { text: fields.to_string(), fields }
    }

    pub fn respond(reply: Result<Reply, Stop>) -> Result<CallToolResponse, ErrorData> {
        let (ok, Reply { text, mut fields }) = match reply {
            Ok(reply) => (true, reply),
            Err(Stop::Failed(reply)) => (false, *reply),
            Err(Stop::WrongCall(error)) => return Err(*error),
            Err(Stop::Question(question)) => return Ok((*question).into()),
        };
        fields["ok"] = ok.into();
        let content = vec![ContentBlock::text(text)];
        let mut result = if ok { CallToolResult::success(content) } else { CallToolResult::error(content) };
        result.structured_content = Some(fields);
        Ok(result.into())
    }
}

impl Stop {
    pub fn new(code: &str, category: &str, message: impl Display) -> Stop {
        let message = message.to_string();
        let retryable = matches!(code, "COMMAND_LIMIT_REACHED" | "BUSY");
        let error = json!({ "code": code, "message": message, "category": category, "retryable": retryable, "details": {} });
        Stop::Failed(Reply { text: format!("{code}: {message}"), fields: json!({ "error": error }) }.into())
    }

    pub fn invalid(message: impl Display) -> Stop {
        Stop::new("INVALID_ARGUMENT", "validation", message)
    }

    pub fn internal(cause: impl Display) -> Stop {
        Stop::new("INTERNAL_ERROR", "internal", cause)
    }

    pub fn wrong_call(reason: &str, message: impl Display) -> Stop {
        Stop::WrongCall(
            ErrorData::invalid_params(message.to_string(), Some(json!({ "reason": reason }))).into(),
        )
    }

    /// Changes a failure, and leaves anything else as it is.
    pub fn amend(mut self, change: impl FnOnce(&mut Reply)) -> Stop {
        if let Stop::Failed(reply) = &mut self {
            change(reply);
        }
        self
    }

    pub fn detail(self, name: &str, value: impl Into<Value>) -> Stop {
        self.amend(|reply| reply.fields["error"]["details"][name] = value.into())
    }
}

impl From<Refusal> for Stop {
    fn from(Refusal { code, message, retryable }: Refusal) -> Stop {
        let stop = match code {
            "policyDenied" => Stop::new("PERMISSION_DENIED", "permission", message),
            "invalidRequest" => Stop::invalid(message),
            "inputClosed" | "cancelled" => Stop::new("COMMAND_CLOSED", "runtime", message),
            _ => {
                let capitals = |c: char| c.is_uppercase().then_some('_').into_iter().chain(c.to_uppercase());
                Stop::new(&code.chars().flat_map(capitals).collect::<String>(), "runtime", message)
            }
        };
        stop.detail("refusal", code).amend(|reply| reply.fields["error"]["retryable"] = retryable.into())
    }
}

impl From<stockade_policy::Error> for Stop {
    fn from(error: stockade_policy::Error) -> Stop {
        stockade_command::Error::from(error).refusal().into()
    }
}

/// A status line, the two streams, what the sandbox refused, and notes.
pub fn digest(status: String, [stdout, stderr]: [&str; 2], denials: &[Denial], notes: &[String]) -> String {
    const MAX_DENIALS: usize = 10;
    let denial = |denial: &Denial| {
        let grant = denial.grant.as_ref().map(|flag| format!(" (the user can allow it with {flag})"));
        let refusal = || format!("{:?} {}{}", denial.kind, denial.target, grant.unwrap_or_default());
        format!("sandbox denied: {}", denial.note().unwrap_or_else(refusal))
    };
    let stderr = if stderr.is_empty() { String::new() } else { format!("stderr:\n{stderr}") };
    let denials = Vec::from_iter(denials.iter().take(MAX_DENIALS).map(denial));
    let parts = [stdout, &stderr].into_iter().chain(denials.iter().chain(notes).map(String::as_str));
    parts.filter(|part| !part.is_empty()).fold(status, |text, part| {
        let gap = if text.ends_with('\n') { "" } else { "\n" };
        text + gap + part
    })
}
