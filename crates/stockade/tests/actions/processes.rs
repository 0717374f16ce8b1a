//! Processes. Only those that a test started are stopped.

use serde_json::{Value, json};
use stockade_harness::{Running, SECRET, World, each, eventually};

use crate::{Act, Prepare, column, command, once};

/// A copy of `program` in the workspace, under a name that no other process has.
fn own_program(world: &World, program: &str) -> String {
    let name = format!("{}-with-a-long-name", world.path("@root").file_name().unwrap().display());
    world.host(&format!("cp $(command -v {program}) {name}"));
    name
}

/// A shell on the host that waits for its input.
fn outsider(world: &World, name: &str) -> Running {
    let mut shell = world.command(&[&format!("./{name}"), "-c", "echo ready; read line", SECRET]);
    let mut running = world.spawn(shell.env("TOKEN", SECRET));
    running.expect("ready");
    running
}

#[test]
fn the_lists_show_processes_and_none_of_their_secrets() {
    once(|world| {
        let name = own_program(world, "bash");
        let running = outsider(world, &name);
        let listed = world.value("listProcesses", json!({ "name": name.to_uppercase() }));
        assert_eq!(
            [column(&listed, "id"), column(&listed, "name")],
            [json!([running.pid().as_raw_pid()]), json!([name])]
        );
        assert!(listed[0]["memory"].as_u64() > Some(0));
        assert!(!world.act("listProcesses", json!({})).leaks());
        for (action, key) in [("processMemory", "memory"), ("processCpu", "cpuSeconds")] {
            let top = column(&world.value(action, json!({ "topN": 3 })), key);
            let top: Vec<f64> = serde_json::from_value(top).unwrap();
            assert!(top.len() == 3 && top.is_sorted_by(|a, b| a >= b) && top[0] > 0.0, "{top:?}");
        }
        for action in ["listProcesses", "processMemory", "processCpu"] {
            world.fails(action, json!({ "topN": "many" }), "invalidRequest", "topN");
        }
    });
}

#[test]
fn a_started_program_is_confined_outlives_the_call_and_can_be_stopped() {
    each(|world| {
        let name = own_program(world, "sleep");
        let script = format!(
            "cat ../sibling/file > seen; echo $TOKEN $0 >> seen; touch ../escaped; exec ./{name} 600"
        );
        let start = json!({ "path": "sh", "arguments": format!("-c '{script}' \"a b\"") });
        let id =
            world.output(command(world, "startProcess", &start).env("TOKEN", SECRET)).json()["value"]["id"]
                .take();
        assert!(eventually(
            || column(&world.value("listProcesses", json!({ "name": name })), "id") == json!([id])
        ));
        assert_eq!((&*world.read("seen"), world.exists("../escaped")), ("a b\n", false));

        world.fails("waitProcess --timeout 0.1", json!({ "id": id }), "timedOut", "time limit");
        world.denies("stopProcess --workspace ../sibling", json!({ "id": id }));
        assert_eq!(world.value("stopProcess", json!({ "name": name })), json!([{ "id": id, "name": name }]));
        world.value("waitProcess", json!({ "id": id }));
        world.assert_no_process_is_left();
    });
}

#[test]
fn a_short_program_can_be_waited_for_and_a_wrong_one_is_refused() {
    once(|world| {
        let started = world.value("startProcess", json!({ "path": "touch", "arguments": "made" }));
        world.value("waitProcess", started);
        assert!(world.exists("made"));
        world.fails("startProcess", json!({ "path": "no-such-program" }), "actionFailed", "does not exist");
        world.fails("startProcess", json!({ "path": "./made" }), "actionFailed", "not an executable");
        world.fails(
            "startProcess",
            json!({ "path": "sh", "arguments": "'" }),
            "invalidRequest",
            "never closed",
        );
        world.denies("startProcess", json!({ "path": "../sibling/file" }));
        let bare = world.value("startProcess", json!({ "path": "env", "arguments": "-i sleep 600" }));
        world.value("stopProcess", bare);
        // On a busy machine the time may be up before the call has answered.
        let timed = world.act("startProcess --timeout 0.2", json!({ "path": "sleep", "arguments": "600" }));
        assert!(matches!(timed.code, Some(0 | 124)), "{timed:?}");
        world.assert_no_process_is_left();
    });
}

#[test]
fn another_process_is_stopped_only_if_the_config_allows_it() {
    once(|world| {
        let name = own_program(world, "bash");
        let mut running = outsider(world, &name);
        let id = json!({ "id": running.pid().as_raw_pid(), "name": "ignored" });
        world.fails("stopProcess", id.clone(), "policyDenied", "stopAnyProcess");
        world.fails("waitProcess --timeout 0.1", json!({ "name": name }), "timedOut", "");
        world.configure("stopAnyProcess = true");
        for action in ["stopProcess", "waitProcess"] {
            world.fails(action, json!({}), "invalidRequest", "give `id` or `name`");
            world.fails(action, json!({ "name": format!("{name}*") }), "actionFailed", "does not exist");
        }
        world.value("stopProcess", id);
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&running.wait()), Some(15));

        let call = world.stockade_words("action", "stopProcess --yes").join(" ");
        let output = world.try_host(&format!("{call} --params '{{\"id\": '$$'}}' || echo alive"));
        assert!(output.text() == "alive\n" && output.stderr.contains("runs under"), "{output:?}");
    });
}

#[test]
fn a_server_cancels_a_wait_and_takes_its_programs_with_it() {
    each(|world| {
        let mut server = world.spawn(&mut world.command(&world.stockade_words("serve", "")));
        let send = |server: &mut Running, id: u32, method: &str, params: Value| {
            server.send(format!(
                "{}\n",
                json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
            ));
        };
        let start = json!({ "name": "startProcess", "parameters": { "path": "sleep", "arguments": "600" }, "confirmed": true });
        send(&mut server, 1, "action", start);
        let started: Value = serde_json::from_str(&server.expect("\n")).unwrap();
        let id = &started["result"]["value"]["id"];
        assert!(world.processes().iter().any(|pid| *id == pid.as_raw_pid()), "{started}");
        send(&mut server, 2, "action", json!({ "name": "waitProcess", "parameters": { "id": id } }));
        send(&mut server, 3, "cancel", json!({ "id": 2 }));
        server.expect("\"code\":\"cancelled\"");
        world.finish(server);
        world.assert_no_process_is_left();
    });
}

#[test]
fn programs_that_start_together_each_get_their_own_id() {
    each(|world| {
        let mut server = world.spawn(&mut world.command(&world.stockade_words("serve", "")));
        for id in 600..608 {
            let parameters = json!({ "path": "env", "arguments": format!("-i sleep {id}") });
            let params = json!({ "name": "startProcess", "parameters": parameters, "confirmed": true });
            server.send(format!(
                "{}\n",
                json!({ "jsonrpc": "2.0", "id": id, "method": "action", "params": params })
            ));
        }
        for _ in 600..608 {
            let started: Value = serde_json::from_str(&server.expect("\n")).unwrap();
            let line = format!("/proc/{}/cmdline", started["result"]["value"]["id"]);
            let expected = format!("sleep\0{}\0", started["id"]);
            assert!(
                eventually(|| std::fs::read_to_string(&line).is_ok_and(|line| line == expected)),
                "{started}"
            );
        }
        world.finish(server);
        world.assert_no_process_is_left();
    });
}
