//! The action lane: a fixed registry of reviewed actions with typed parameters, which take no script text.
//!
//! [`ACTIONS`] describes them, and [`Lane::run`] is the one entry point that every door calls.

#![forbid(unsafe_code)]

mod answer;
mod archives;
mod context;
mod data;
mod disk;
mod error;
mod files;
mod lane;
mod manual;
mod network;
mod parameters;
mod processes;
mod registry;
mod services;
mod system;
mod table;
mod text;
mod tool;

pub use answer::Answer;
pub use lane::{Lane, Request};
pub use manual::summary;
pub use registry::{ACTIONS, Action};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[cfg(test)]
stockade_fuzz::targets! {
    json: data::fuzz::JSON,
    csv: data::fuzz::CSV,
    dns_reply: network::fuzz::DNS_REPLY,
}
