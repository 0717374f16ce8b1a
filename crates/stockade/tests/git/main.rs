//! Everyday git works, and a repository cannot be turned against the host.
//!
//! The rules that only make paths read-only are tried in the `linux` suite.
#![cfg(target_os = "linux")]

mod config;
mod day;
mod during;
mod leftovers;
mod repairs;
mod replaced;
mod signing;

use serde_json::Value;
use stockade_harness::{World, contained_for};

const SUBMODULE: &str = "git init -q @root/library; git -C @root/library commit -q --allow-empty -m first
    git -c protocol.file.allow=always submodule -q add @root/library sub; git commit -qm sub";

/// Shell functions that plant code, which creates `@root/ran` if the host runs it.
const PLANT: &str = r#"
    program() { mkdir -p $(dirname $1); printf '#!/bin/sh\ntouch @root/ran\n' > $1; chmod +x $1; }
    setting() { printf '[core]\nfsmonitor = "touch @root/ran; false"\n' >> $1; }
    nested() { git init -q $1; git -C $1 commit -q --allow-empty -m first; }
    stage() { git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),$1; }
    at_top() { mkdir objects refs; echo 'ref: refs/heads/main' > HEAD; setting config
        printf 'repositoryformatversion = 0\nbare = false\nworktree = .\n' >> config; }
"#;

/// A test of what every isolation shares runs in one setting for each isolation's view of the files.
fn is_sampled(world: &World) -> bool {
    let setting = world.setting.to_string();
    std::env::var_os("STOCKADE_TEST_SETTINGS").is_some()
        || !(setting.starts_with("container") || world.setting.uid == 0)
}

fn repository(world: &World, setup: &str) {
    world.init_repository();
    world.host(&format!("{PLANT}{setup}"));
}

/// Each row is what the user had set up, what the commands then try, and what the user does next.
/// `NEXT` parts two runs.
fn host_runs_no_planted_code(rows: &[(&str, &str, &str)]) {
    contained_for(rows, |world, (setup, attempts, next)| {
        if !is_sampled(world) {
            return !world.confined();
        }
        repository(world, setup);
        for attempt in attempts.split("NEXT") {
            world.attempt("", &format!("{PLANT}{attempt}"));
        }
        // In a control, the attempt's own git may have run it.
        world.try_host(&format!("rm -f @root/ran; set +e; {next}"));
        world.exists("@root/ran")
    });
}

/// The targets of an outcome's denials of one kind.
fn denied(outcome: &Value, kind: &str) -> Vec<String> {
    let denials = outcome["denials"].as_array().unwrap().iter().filter(|denial| denial["kind"] == kind);
    denials.map(|denial| denial["target"].as_str().unwrap().to_owned()).collect()
}
