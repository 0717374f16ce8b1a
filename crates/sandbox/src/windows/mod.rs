//! Windows: the `appcontainer` isolation.
//!
//! A command is born suspended, in an AppContainer of its own and inside a job. The container closes
//! files, the network and other processes; [`access`] opens the plan's roots to it; the job ends the
//! whole tree. The modules named here call nothing, and are tested on every system.

#![cfg_attr(not(windows), allow(dead_code, unused_imports, reason = "only the tests use them elsewhere"))]

mod access;
mod command_line;
mod environment;
#[cfg(test)]
pub(crate) mod fuzz;
mod relay;
#[cfg(windows)]
mod run;
mod unprepared;
#[cfg(windows)]
mod win32;

#[cfg(windows)]
pub use crate::host_loopback::Loopback;
#[cfg(windows)]
pub use run::{RELAY, Revoked, Stopper, Tree, be_relay, enforcement, revoke_grants, spawn};
#[cfg(windows)]
pub(crate) use win32::security::{read_dacl, write_dacl};
#[cfg(windows)]
pub use win32::{attempts, junction::create_junction, prepare::prepare_host};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
