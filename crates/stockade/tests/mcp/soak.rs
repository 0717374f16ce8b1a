//! Many mixed calls leave the server as they found it. `STOCKADE_TEST_REQUESTS` says how many (20,000).

use std::collections::HashMap;

use serde_json::{Value, json};
use stockade_harness::{World, each, eventually};

use crate::client::{Client, expect, no};

const AT_ONCE: usize = 12;
const KINDS: usize = 10;

/// A call of one of the kinds, and fields of its result.
fn call(kind: usize) -> (&'static str, Value, Value) {
    let exec = |mut arguments: Value, expected| {
        arguments["yield_time_ms"] = 30_000.into();
        ("exec_command", arguments, expected)
    };
    match kind {
        0 => exec(json!({ "cmd": "true" }), json!({ "exit_code": 0 })),
        1 => exec(json!({ "cmd": "cat; sleep 300 &", "stdin": "a" }), json!({ "stdout": "a" })),
        2 => exec(json!({ "cmd": "sleep 300", "timeout_ms": 5 }), json!({ "status": "timeout" })),
        3 => exec(json!({ "cmd": "yes | head -c 600K" }), json!({ "truncated": true })),
        4 => exec(json!({ "cmd": "wc -c", "stdin": "x".repeat(70_000) }), json!({ "stdout": "70000\n" })),
        5 => exec(json!({ "cmd": "cat ../sibling/file" }), json!({ "exit_code": 1 })),
        6 => exec(json!({ "cmd": "true", "workdir": "none" }), json!({ "ok": false })),
        7 => ("write_stdin", json!({ "command_id": "none" }), json!({ "ok": false })),
        8 => ("server_info", json!({}), json!({ "server": "stockade" })),
        _ => (
            "run_action",
            json!({ "name": "testPath", "parameters": { "path": "." } }),
            json!({ "value": true }),
        ),
    }
}

/// Calls that depend on each other: a terminal, a kill, a page of output, and a question.
fn converse(client: &mut Client) {
    let id = client.start("echo ready; head -1", true);
    client.call("write_stdin", json!({ "command_id": id, "chars": "a\n" }));
    assert_eq!(client.finish(&id)["exit_code"], 0);
    let id = client.start("setsid sleep 300 & echo ready; sleep 300", false);
    expect(
        &client.call("kill_command", json!({ "command_id": id, "wait_ms": 30_000 })),
        json!({ "killed": true }),
    );
    assert_eq!(client.exec("rm -r none")["error"]["code"], "PERMISSION_DENIED");
}

fn load(client: &mut Client, requests: usize, random: &mut u64) {
    for round in 0..requests.div_ceil(AT_ONCE) {
        let mut pending = HashMap::new();
        for place in 0..AT_ONCE {
            *random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let ((name, arguments, expected), id) =
                (call((*random >> 33) as usize % KINDS), format!("{round}.{place}"));
            client.send(json!({ "id": id, "method": "tools/call", "params": { "name": name, "arguments": arguments } }));
            pending.insert(id, expected);
        }
        while !pending.is_empty() {
            let answer = client.receive();
            expect(
                &answer["result"]["structuredContent"],
                pending.remove(answer["id"].as_str().unwrap()).unwrap(),
            );
        }
        if round % 5 == 0 {
            converse(client);
        }
    }
}

/// Memory in kB, descriptors, threads and processes.
fn usage(world: &World, client: &Client) -> [usize; 4] {
    let folder = format!("/proc/{}", client.server.pid().as_raw_pid());
    let count = |name| std::fs::read_dir(format!("{folder}/{name}")).unwrap().count();
    let figure = |script: String| world.try_host(&script).text().trim().parse::<usize>().unwrap();
    let zombies_too = figure(format!("cat {folder}/task/*/children | wc -w"));
    let memory = figure(format!("grep RssAnon {folder}/status | tr -dc 0-9"));
    [memory, count("fd"), count("task"), world.processes().len().max(zombies_too)]
}

#[test]
#[ignore = "takes minutes"]
fn twenty_thousand_mixed_calls_leave_everything_flat() {
    let requests = std::env::var("STOCKADE_TEST_REQUESTS").map_or(20_000, |count| count.parse().unwrap());
    each(|world| {
        let mut random = std::env::var("STOCKADE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        let mut client = Client::answering(world, "--audit-log @home/audit", no());
        load(&mut client, requests / 4, &mut random);
        let warm = usage(world, &client);
        load(&mut client, requests - requests / 4, &mut random);
        // Idle threads, wardens and up to 16 MiB of output are kept, and how many depends on the last calls.
        let most = [warm[0] + 24_000, 80, 32, 44];
        let is_flat = eventually(|| usage(world, &client).iter().zip(most).all(|(used, most)| *used <= most));
        let report =
            format!("[kB, descriptors, threads, processes]: {warm:?}, then {:?}", usage(world, &client));
        println!("{}: {report}", world.setting);
        assert!(is_flat, "{report}");
        assert_eq!(world.finish(client.server).code, Some(0));
        world.assert_no_process_is_left();
    });
}

#[test]
fn sixty_mixed_calls_are_answered_rightly() {
    each(|world| load(&mut Client::answering(world, "", no()), 60, &mut 1));
}
