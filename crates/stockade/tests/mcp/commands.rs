//! The command tools.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;
use stockade_harness::{SECRET, each, eventually};

use crate::client::{Client, expect, fails, greeting, has};
use crate::once;

pub const SERVER: &str = r#"python3 -ISuc "import socket; s = socket.create_server(('127.0.0.1', 0))
open('port', 'w').write(str(s.getsockname()[1])); print('ready'); s.accept()[0].send(b'served'); __import__('time').sleep(300)""#;

#[test]
fn a_command_is_confined_in_every_mode() {
    each(|world| {
        assert_eq!(world.host("cat ../sibling/file"), SECRET);
        world.init_repository();
        for mode in ["safe", "trusted", "dangerous"] {
            let mut client = Client::new(world, &format!("--permission-mode {mode}"));
            let result =
                client.exec("touch made; cat ../sibling/file; touch ../sibling/new; echo out; exit 7");
            expect(
                &result,
                json!({ "ok": true, "status": "exited", "exit_code": 7, "signal": null, "stdout": "out\n" }),
            );
            assert!(world.exists("made") && !world.exists("../sibling/new"));
            if world.isolation() == "landlock" {
                assert!(
                    has(&result["denials"][0]["target"], "sibling") && has(&result["text"], "sandbox denied")
                );
            }
        }
    });
}

#[test]
fn a_command_gets_its_folder_variables_and_input() {
    once(|world| {
        world.write("sub/file", "");
        world.host("ln -s ../sibling out; mkdir ../sibling/inner");
        let mut client = Client::new(world, "");
        let text = "basename $PWD; echo $A; cat; echo e >&2";
        let arguments = json!({ "cmd": text, "workdir": "sub", "env": { "A": "é" }, "stdin": "in", "yield_time_ms": 30_000 });
        let result = client.call("exec_command", arguments);
        expect(
            &result,
            json!({ "stdout_output_lines": 3, "denials": [], "text": "exit 0\nsub\né\nin\nstderr:\ne\n" }),
        );
        for (workdir, code) in [
            ("/", "ABSOLUTE_PATH_DENIED"),
            ("sub/..", "PATH_OUTSIDE_WORKSPACE"),
            ("out/inner", "PATH_OUTSIDE_WORKSPACE"),
            ("out", "SYMLINK_ESCAPE"),
            ("none", "NOT_FOUND"),
            ("sub/file", "NOT_A_DIRECTORY"),
            ("a\0", "INVALID_ARGUMENT"),
        ] {
            fails(&client.call("exec_command", json!({ "cmd": "true", "cwd": workdir })), code, "workdir");
        }
        fails(&client.exec("echo \0"), "INVALID_ARGUMENT", "NUL");
    });
}

#[test]
fn a_wrong_message_gets_an_error_and_the_server_goes_on() {
    once(|world| {
        let mut client = Client::new(world, "");
        for (tool, arguments, reason) in [
            ("apply_patch", json!({}), "unknown_tool"),
            ("exec_command", json!({ "cmd": "" }), "invalid_arguments"),
            ("exec_command", json!({ "cmd": "true", "timeout_ms": 600_001 }), "invalid_arguments"),
            ("exec_command", json!({ "cmd": "true", "policy": {} }), "invalid_arguments"),
        ] {
            expect(
                &client.raw_call(tool, arguments)["error"],
                json!({ "code": -32602, "data": { "reason": reason } }),
            );
        }
        client.server.send("not json\n[]\n");
        fails(&client.call("write_stdin", json!({ "command_id": "x" })), "COMMAND_NOT_FOUND", "expired");
        fails(&client.call("read_output", json!({ "output_ref": "x" })), "INVALID_ARGUMENT", "output_ref");
        assert_eq!(client.exec("no-such-program")["diagnostics"][0]["code"], "EXECUTABLE_NOT_FOUND");
    });
}

#[test]
fn a_terminal_takes_input_and_a_pipe_does_not() {
    each(|world| {
        let mut client = Client::new(world, "");
        let id = client.start("test -t 0 && echo ready; read -r name; echo \"hello $name\" >&2", true);
        let typed = client.call("write_stdin", json!({ "command_id": id, "chars": "Ada\n" }));
        let last = client.finish(&id);
        assert!(
            format!("{}{}", typed["stdout"].as_str().unwrap(), last["stdout"].as_str().unwrap())
                .contains("hello Ada")
        );
        fails(
            &client.call("write_stdin", json!({ "command_id": id, "chars": "x" })),
            "COMMAND_CLOSED",
            "tty",
        );
        let id = client.start("echo ready; sleep 300", false);
        fails(
            &client.call("write_stdin", json!({ "command_id": id, "chars": "x" })),
            "COMMAND_CLOSED",
            "tty",
        );
    });
}

#[test]
fn a_command_is_ended_by_a_signal_or_its_time() {
    each(|world| {
        let mut client = Client::new(world, "");
        let id = client.start("echo ready; exec sleep 300", false);
        let result = client.call("kill_command", json!({ "command_id": id, "wait_ms": 30_000 }));
        expect(
            &result,
            json!({ "status": "terminated", "killed": true, "exit_code": -15, "signal": "SIGTERM" }),
        );
        expect(
            &client.call("kill_command", json!({ "command_id": id })),
            json!({ "status": "exited", "killed": false }),
        );
        let id = client.start("trap '' TERM; setsid sleep 300 & echo ready; sleep 300", false);
        let result =
            client.call("kill_command", json!({ "command_id": id, "wait_ms": 20, "kill_wait_ms": 30_000 }));
        expect(&result, json!({ "status": "killed", "signal_sent": "SIGKILL", "exit_code": -9 }));
        let arguments =
            json!({ "cmd": "trap '' TERM; sleep 300 | cat", "timeout_ms": 100, "yield_time_ms": 0 });
        let id = client.call("exec_command", arguments)["command_id"].clone();
        expect(&client.finish(&id), json!({ "ok": true, "status": "timeout", "timed_out": true }));
    });
}

#[test]
fn long_output_is_cut_and_can_be_paged() {
    once(|world| {
        let mut client = Client::new(world, "");
        let all: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
        let result = client.exec("seq 200000");
        expect(
            &result,
            json!({ "stdout": all[all.len() - 14_000..], "stdout_truncated_by": "lines", "truncated": true }),
        );
        let (mut next, mut pages) = (result["next_action"].clone(), String::new());
        while !next.is_null() {
            next["arguments"]["limit"] = 200_000.into();
            let page = client.call("read_output", next["arguments"].take());
            pages += page["content"].as_str().unwrap();
            next = page["next_action"].clone();
        }
        assert!(pages == [&all[..65_536], &all[all.len() - 458_752..]].concat());
        let arguments =
            json!({ "cmd": "seq 100", "verbosity": "preview", "preview_bytes": 15, "yield_time_ms": 30_000 });
        let result = client.call("exec_command", arguments);
        expect(&result, json!({ "preview": "1\n2\n\n[...]\n100\n", "preview_truncated": true }));
        assert!(has(&result["summary"], "100 lines | 100") && result.get("stdout").is_none());
    });
}

#[test]
fn sixteen_run_at_once_and_thirty_two_are_kept() {
    once(|world| {
        let mut client = Client::new(world, "");
        let ended = Vec::from_iter((0..33).map(|_| client.exec("true")["command_id"].clone()));
        assert_eq!(client.finish(&ended[1])["exit_code"], 0);
        fails(&client.call("write_stdin", json!({ "command_id": ended[0] })), "COMMAND_NOT_FOUND", "");
        let running = Vec::from_iter((0..16).map(|_| client.start("echo ready; exec sleep 300", false)));
        expect(&client.exec("true")["error"], json!({ "code": "COMMAND_LIMIT_REACHED", "retryable": true }));
        client.call("kill_command", json!({ "command_id": running[0], "wait_ms": 30_000 }));
        assert_eq!(client.exec("true")["exit_code"], 0);
    });
}

#[test]
fn one_commands_server_is_reached_by_the_next() {
    each(|world| {
        let mut client = Client::new(world, "");
        client.start(SERVER, false);
        assert_eq!(client.exec("head -c 6 < /dev/tcp/127.0.0.1/$(cat port)")["stdout"], "served");
    });
}

#[test]
fn the_servers_end_is_the_end_of_its_commands() {
    each(|world| {
        for (signal, status) in [(None, 0), (Some(Signal::TERM), 143), (Some(Signal::KILL), 137)] {
            let mut client = Client::new(world, "");
            client.start("setsid sleep 300 & echo ready; sleep 300", false);
            if let Some(signal) = signal {
                client.server.signal(signal);
                client.server.wait();
            }
            assert_eq!(world.finish(client.server).status(), status);
            world.assert_no_process_is_left();
        }
    });
}

#[test]
fn floods_and_cancels_leave_no_descriptor_behind() {
    once(|world| {
        let mut client = Client::new(world, "");
        let folder = format!("/proc/{}/fd", client.server.pid().as_raw_pid());
        let descriptors = || std::fs::read_dir(&folder).unwrap().count();
        for round in 0..100 {
            let arguments =
                json!({ "cmd": "yes", "yield_time_ms": 0, "max_output_bytes": 1, "tty": round % 2 == 0 });
            let id = client.call("exec_command", arguments)["command_id"].clone();
            let poll =
                json!({ "name": "write_stdin", "arguments": { "command_id": id, "max_output_bytes": 1 } });
            client.send(json!({ "id": format!("poll{round}"), "method": "tools/call", "params": poll }));
            client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": format!("poll{round}") } }));
            let kill =
                json!({ "command_id": id, "signal": "KILL", "wait_ms": 30_000, "max_output_bytes": 1 });
            assert_eq!(client.call("kill_command", kill)["killed"], true);
        }
        assert!(eventually(|| descriptors() < 50), "{} are open", descriptors());
    });
}

#[test]
fn a_client_that_stops_reading_is_held_up_and_loses_nothing() {
    const PINGS: usize = 1000;
    once(|world| {
        let mut command = world.command(&world.stockade_words("mcp", ""));
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut input, output) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
        let writer = std::thread::spawn(move || {
            let hello =
                json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": greeting(false) });
            let ping = |number| json!({ "jsonrpc": "2.0", "id": format!("{number:4000}"), "method": "ping" });
            for message in [hello].into_iter().chain((0..PINGS).map(ping)) {
                input.write_all(format!("{message}\n").as_bytes()).unwrap();
            }
            input
        });
        assert!(!world.happens(|| writer.is_finished()));
        let reader = std::thread::spawn(|| BufReader::new(output).lines().take(PINGS + 1).count());
        let is_answered = eventually(|| reader.is_finished());
        server.kill().unwrap();
        server.wait().unwrap();
        assert!(is_answered && reader.join().unwrap() == PINGS + 1);
    });
}

#[test]
fn a_failure_that_the_sandbox_may_have_caused_says_so() {
    let outside = "is outside the sandbox, whether or not it exists";
    let rows = [
        ("cat ../sibling/file", outside),
        ("cat ../sibling/none", outside),
        ("cat ~/sibling/file", "the sandbox's own home"),
        ("echo 'npm error code EAI_AGAIN' >&2; exit 1", "lack of network"),
    ];
    each(|world| {
        let mut client = Client::new(world, "");
        for (text, advice) in rows {
            let result = client.exec(text);
            assert!(
                has(&result["text"], advice) && has(&result["diagnostics"][0]["suggested_fix"], advice),
                "{result}"
            );
        }
        for text in [
            "cat sub/none",
            "cat /etc/none",
            "cat /tmp/none",
            "./none/x || false",
            "cat ../sibling/file; true",
        ] {
            assert_eq!(client.exec(text).get("diagnostics"), None, "{text}");
        }
    });
}

#[test]
fn nothing_waits_for_an_editor_and_a_digest_has_no_escapes() {
    once(|world| {
        world.init_repository();
        let mut client = Client::new(world, "");
        expect(&client.exec("git commit -q --amend"), json!({ "exit_code": 0, "stderr": "" }));
        let result = client.call(
            "exec_command",
            json!({ "cmd": r"printf '\e[1mbold\e[0m'", "tty": true, "yield_time_ms": 30_000 }),
        );
        assert!(has(&result["stdout"], "\x1b[1mbold") && has(&result["text"], "\nbold"), "{result}");
    });
}

#[test]
fn the_folders_that_are_described_are_those_that_commands_see() {
    each(|world| {
        let mut client = Client::new(world, "");
        let described = client.call("check_exec_environment", json!({}));
        assert_eq!(client.exec("printf %s $TMPDIR")["stdout"], described["tmpdir"]);
        for folder in described["writable"].as_array().unwrap() {
            assert_eq!(client.exec(&format!("touch {folder}/new"))["exit_code"], 0, "{folder}");
        }
    });
}

#[test]
fn the_proxy_answers_whichever_isolation_auto_takes_for_a_command() {
    // Without its password the proxy refuses at once, and looks nothing up.
    let probe = r"exec 3<> /dev/tcp/127.0.0.1/${HTTP_PROXY##*:}
        printf 'CONNECT a.test:443 HTTP/1.1\r\n\r\n' >&3; read -t 20 -u 3 _ status _; echo $status";
    each(|world| {
        world.write("probe", probe);
        let mut client = Client::new(world, "--isolation auto --deny-write later --allow-host registry.test");
        for change in ["true", "touch later", "rm later"] {
            world.host(change);
            assert_eq!(client.exec("bash probe")["stdout"], "407\n", "after {change}");
        }
    });
}
