//! The audit log.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use stockade_harness::{SECRET, World, each};

use crate::client::Client;
use crate::once;

pub const FLAG: &str = "--audit-log @home/audit.jsonl";

pub fn events(world: &World, event: &str) -> Vec<Value> {
    let log = world.read("@home/audit.jsonl");
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["event"] == event).collect()
}

#[test]
fn it_says_what_ran_under_which_plan_and_what_was_denied() {
    each(|world| {
        world.init_repository();
        let mut client = Client::start(world, FLAG);
        client.call("run", json!({ "argv": ["sh", "-c", "exit 3"] }));
        let outcome = client.call("run", json!({ "command": "touch .git/hooks/a" }));
        client.call("run", json!({ "command": "true", "policy": { "readOnly": true } }));
        client.refused("run", json!({ "command": "wider", "policy": { "network": "open" } }), "policyDenied");

        let [starts, ends, plans, refused] =
            ["start", "end", "plan", "refused"].map(|event| events(world, event));
        assert_eq!((&starts[0]["command"], &ends[0]["exitCode"]), (&json!("sh -c 'exit 3'"), &json!(3)));
        assert_eq!((&ends[1]["id"], &ends[1]["denials"]), (&starts[1]["id"], &outcome["denials"]));
        assert_eq!((&refused[0]["command"], &refused[0]["code"]), (&json!("wider"), &json!("policyDenied")));
        for (start, access) in starts.iter().zip(["write", "write", "read"]) {
            let plan = plans.iter().find(|plan| plan["plan"] == start["plan"]).unwrap();
            let rule =
                plan["rules"].as_array().unwrap().iter().find(|rule| rule["path"] == world.expand("@work"));
            assert_eq!(rule.unwrap()["access"], access);
        }
        assert_eq!((starts.len(), plans.len()), (3, 2));
    });
}

#[test]
fn it_holds_no_secrets_and_is_added_to() {
    once(|world| {
        world.write("file", SECRET);
        let words = world.stockade_words("serve", &format!("{FLAG} --env DEPLOY_TOKEN"));
        let mut client = Client::of(world.command(&words).env("DEPLOY_TOKEN", SECRET));
        client.sh(&format!(": {SECRET}"));
        let mut client = Client::start(world, FLAG);
        client.prints(
            json!({ "command": "cat - file; cat file >&2", "stdin": SECRET, "env": { "PLAIN": SECRET } }),
        );
        client.prints(json!({ "argv": ["true", SECRET], "env": { "API_KEY": SECRET } }));
        let quote = format!("it's {SECRET}");
        client.prints(json!({ "argv": ["true", format!("say {quote}!")], "env": { "API_KEY": quote } }));
        client.sh(&format!(": --password {SECRET} https://ada:{SECRET}@example.test"));
        let write = json!({ "name": "writeFile", "parameters": { "path": "new", "content": SECRET }, "confirmed": true });
        client.call("action", write);
        client.call("action", json!({ "name": "readFile", "parameters": { "path": "new" } }));
        let wrong =
            json!({ "name": "writeFile", "parameters": { "path": "new", "text": SECRET, "append": SECRET } });
        client.refused("action", wrong, "invalidRequest");
        let log = world.read("@home/audit.jsonl");
        assert!(!log.contains(SECRET), "{log}");
        assert_eq!((events(world, "server").len(), events(world, "end").len()), (2, 7));
        assert_eq!(world.path("@home/audit.jsonl").metadata().unwrap().mode() & 0o777, 0o600);
    });
}

#[test]
fn commands_cannot_read_it_beneath_a_wider_grant() {
    each(|world| {
        let mut client = Client::start(world, "--read @home --audit-log ../audit.jsonl");
        assert_eq!(client.sh("cat ../audit.jsonl ../sibling/file; true"), SECRET);
        assert_eq!(events(world, "end").len(), 1);
    });
}

#[test]
fn a_path_that_commands_could_write_or_redirect_is_refused() {
    once(|world| {
        world.host(
            "mkdir ../logs ../out; ln -s ../logs link; ln -s work/log ../into; touch twin; ln twin ../twin",
        );
        for flags in [
            "log",
            "log --read-only",
            "link/log",
            "../into",
            "../out/log --write ../out",
            "../twin",
            "../no/log",
        ] {
            world.stockade("serve", &format!("--audit-log {flags}")).refused("audit log");
        }
        assert!(!world.exists("log") && !world.exists("../logs/log"));
    });
}

#[test]
fn nothing_runs_that_cannot_be_logged() {
    once(|world| {
        world.host("mkfifo @home/audit.jsonl");
        let reader = world.spawn(&mut world.host_command("head -1 @home/audit.jsonl"));
        let mut client = Client::start(world, FLAG);
        assert_eq!(reader.finish().json()["event"], "server");
        assert!(
            client.refused("run", json!({ "command": "touch ran" }), "sandboxFailed").contains("audit log")
        );
        assert!(!world.exists("ran"));
    });
}
