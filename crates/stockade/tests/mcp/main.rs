//! `stockade mcp`, driven by hand. `.ci/mcp` drives it with the official SDKs.
#![cfg(target_os = "linux")]

mod client;
mod commands;
mod consent;
mod http;
mod lanes;
mod soak;

use stockade_harness::{World, each};

/// Runs a case that does not depend on the isolation in the first setting only.
fn once(case: impl Fn(&World)) {
    let is_first = std::cell::Cell::new(true);
    each(|world| {
        if is_first.take() {
            case(world);
        }
    });
}
