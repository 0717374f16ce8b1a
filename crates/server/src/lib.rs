//! What stockade's servers share, and the door that speaks JSON-RPC.
//!
//! A [`Core`] holds the operator's policy, lanes and audit log. Every door starts its work through one,
//! so none can skip the ceiling or the log. All calls block, and may come from any thread.

#![forbid(unsafe_code)]

mod audit;
mod core;
mod lanes;
pub mod rpc;
mod run;

use stockade_command::Refusal;
use stockade_sandbox::lock;

pub use crate::core::{Core, Lane, Options};
pub use run::{Control, Input, Program, Request, Run, Signal, Stream};
pub use stockade_policy::narrow::Narrowing;

fn refusal(code: &'static str, message: impl Into<String>) -> Refusal {
    Refusal { code, message: message.into(), retryable: false }
}

fn invalid(message: impl Into<String>) -> Refusal {
    refusal("invalidRequest", message)
}

fn denied(message: impl Into<String>) -> Refusal {
    refusal("policyDenied", message)
}

fn busy(message: impl Into<String>) -> Refusal {
    Refusal { retryable: true, ..refusal("busy", message) }
}

#[cfg(test)]
stockade_fuzz::targets! {
    audit_redactor: audit::fuzz::REDACTOR,
}
