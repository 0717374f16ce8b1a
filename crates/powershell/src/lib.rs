//! The script lane: PowerShell behind two gates, in a confined host.
//!
//! Every door calls a [`Lane`], and every script passes the same steps there: its provenance, the gates,
//! its grant, what it asks for, and then a host of its own that the operating system confines.

#![forbid(unsafe_code)]

mod admit;
pub mod broker;
mod flow;
mod host;
mod lane;
mod pool;
mod request;

pub use flow::{
    AddFlow, DeleteFlow, EditFlow, Flow, FlowList, FlowSummary, Parameter, ParameterType, Run, RunFlow,
    Saved, ShowFlow, TestFlow,
};
pub use lane::{Grants, Lane, Options};
pub use request::{COMMANDS, Provenance, Request, read_script};

use stockade_command::{Cancel, Error, Refusal};
use stockade_sandbox::lock;

fn denied(reason: impl std::fmt::Display) -> Refusal {
    Error::Denied(format!("policy denied: {reason}")).into()
}

fn invalid(message: impl Into<String>) -> Refusal {
    Error::Usage(message.into()).into()
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
