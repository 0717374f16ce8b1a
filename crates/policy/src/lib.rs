//! Turns a [`Policy`], which is what the operator wishes, into a [`Plan`]: resolved paths, each with
//! one access, that a back end can carry out and `explain` can print.
//!
//! This crate reads the file system and changes nothing in it.

#![forbid(unsafe_code)]

pub mod config;
mod error;
mod file;
#[cfg(test)]
mod fuzz;
pub mod git;
mod host;
pub mod narrow;
mod plan;
mod planner;
#[cfg_attr(target_os = "linux", path = "platform/linux.rs")]
#[cfg_attr(target_os = "macos", path = "platform/macos.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod platform;
mod policy;
pub mod reach;
mod resolve;
mod secrets;
mod suggest;
mod units;

pub use error::Error;
pub use host::Host;
pub use plan::{Access, Cache, Kind, Limits, Link, Plan, Private, Rule, Setting, Source};
pub use planner::agent_settings;
pub use policy::{Isolation, Network, Policy, Variable};
pub use resolve::covers;
pub use secrets::{has_name, is_secret_name, looks_secret};
pub use units::{Seconds, Size};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[cfg(test)]
stockade_fuzz::targets! {
    host_rule: fuzz::HOST_RULE,
    units: fuzz::UNITS,
    config_file: fuzz::CONFIG_FILE,
    user_settings: fuzz::USER_SETTINGS,
    git_config: git::fuzz::CONFIG,
    git_index: git::fuzz::INDEX,
    git_inert_keys: git::fuzz::INERT_KEYS,
    git_rebase_steps: git::fuzz::REBASE_STEPS,
}
