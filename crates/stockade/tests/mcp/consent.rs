//! What the person is asked, and what comes of the answer.

use serde_json::{Value, json};
use stockade_harness::{Listener, SECRET, each, installed};

use crate::client::{CONFIG, Client, always, expect, fails, has, no, yes};
use crate::once;

fn request(client: &mut Client, permission: &str, arguments: Value, scope: &str) -> Value {
    let fields = json!({
        "tool_name": "exec_command", "permission": permission, "reason": "a test", "arguments": arguments, "scope": scope,
    });
    client.call("request_permissions", fields)
}

#[test]
fn a_command_that_discards_work_runs_only_as_the_person_says() {
    once(|world| {
        let deletes = |client: &mut Client, text: &str| {
            world.write("src/file", "");
            assert_eq!(client.exec(text)["ok"], !world.exists("src"));
            !world.exists("src")
        };
        for mode in ["safe", "trusted"] {
            let mut client = Client::new(world, &format!("--permission-mode {mode}"));
            assert!(!deletes(&mut client, "rm -r src"));
            fails(&client.exec("rm -r src"), "PERMISSION_REQUIRED", "--permission-mode dangerous");
        }
        assert!(deletes(&mut Client::new(world, "--permission-mode dangerous"), "rm -r src"));
        let mut client = Client::answering(world, "--audit-log @home/log", no());
        for (answer, text, is_deleted, questions) in [
            (no(), "rm -r src", false, 1),
            (json!({ "action": "cancel" }), "rm -r src", false, 2),
            (yes(), "rm -r src", true, 3),
            (always(), "rm -r src", true, 4),
            (no(), "rm -r src", true, 4),
            (no(), "rm -r ./src #\r\u{202e}", false, 5),
        ] {
            client.answer = answer;
            assert_eq!((deletes(&mut client, text), client.questions.len()), (is_deleted, questions));
        }
        assert!(client.questions[4].contains(r"Command: rm -r ./src #\r\u{202e}"));
        assert_eq!(world.read("@home/log").matches(r#""event":"asked""#).count(), 5);
        assert_eq!(world.read("@home/log").matches(r#""event":"withheld""#).count(), 3);
    });
}

#[test]
fn nobody_can_allow_a_catastrophe() {
    once(|world| {
        let mut client = Client::answering(world, "--permission-mode dangerous", yes());
        // It would do no harm if it ran: the `rm` is never reached, and the home is the test's own.
        fails(
            &client.exec(&world.expand("false && rm -rf @home; touch ran")),
            "PERMISSION_DENIED",
            "home folder",
        );
        assert!(!world.exists("ran") && client.questions.is_empty());
    });
}

#[test]
fn a_path_is_granted_once_or_for_the_connection() {
    each(|world| {
        world.write(CONFIG, "[mcp]\naskRead = ['~']\naskWrite = ['~/sibling']");
        let mut client = Client::answering(world, "", no());
        let reads = |client: &mut Client| client.exec("cat ../sibling/file")["stdout"] == SECRET;
        let paths = json!({ "paths": ["~/sibling"] });
        fails(&request(&mut client, "read_path", paths.clone(), "once"), "PERMISSION_DENIED", "declined");
        assert!(!reads(&mut client));
        client.answer = yes();
        expect(
            &request(&mut client, "read_path", paths.clone(), "once"),
            json!({ "status": "granted", "scope": "once" }),
        );
        assert!(reads(&mut client) && !reads(&mut client));
        expect(
            &request(&mut client, "write_path", paths, "session"),
            json!({ "scope": "session", "expires_at": null }),
        );
        assert!(reads(&mut client) && client.exec("touch ../sibling/new")["exit_code"] == 0);
        assert!(!reads(&mut Client::new(world, "")));
        assert!(!client.questions[1].contains("from now on") && client.questions[2].contains("from now on"));
    });
}

#[test]
fn a_granted_path_that_becomes_a_link_grants_nothing() {
    once(|world| {
        world.write(CONFIG, "[mcp]\naskWrite = ['~/out']");
        world.mkdir("@home/out/inner");
        let mut client = Client::answering(world, "", yes());
        request(&mut client, "read_path", json!({ "path": "~/out/inner" }), "session");
        request(&mut client, "write_path", json!({ "path": "~/out" }), "once");
        assert_eq!(client.exec("rmdir ../out/inner && ln -s ../sibling ../out/inner")["exit_code"], 0);
        expect(&client.exec("cat ../sibling/file ../out/inner/file"), json!({ "ok": true, "stdout": "" }));
    });
}

#[test]
fn nobody_is_asked_to_write_what_the_operator_has_denied() {
    once(|world| {
        world.write(CONFIG, "denyWrite = ['~/out/a']\n[mcp]\naskWrite = ['~/out']");
        ["a", "b", "c"].iter().for_each(|name| world.mkdir(&format!("@home/out/{name}/inner")));
        let mut client = Client::answering(world, "--deny-write ../out/b", yes());
        for (name, is_offered) in [("a", false), ("b", false), ("c", true)] {
            let path = json!({ "path": format!("~/out/{name}/inner") });
            assert_eq!(request(&mut client, "write_path", path, "once")["ok"], is_offered);
        }
    });
}

#[test]
fn a_command_with_a_grant_serves_only_those_that_have_it() {
    const FETCH: &str = "head -c 6 < /dev/tcp/127.0.0.1/$(cat port)";
    each(|world| {
        world.write(CONFIG, "[mcp]\naskRead = ['~/sibling']");
        let mut client = Client::answering(world, "", yes());
        request(&mut client, "read_path", json!({ "path": "~/sibling" }), "once");
        client.start(crate::commands::SERVER, false);
        assert_eq!(client.exec(FETCH)["stdout"], "");
        request(&mut client, "read_path", json!({ "path": "~/sibling" }), "once");
        assert_eq!(client.exec(FETCH)["stdout"], "served");
    });
}

#[test]
fn consent_to_a_command_holds_for_its_input_alone() {
    once(|world| {
        let mut client = Client::answering(world, "", always());
        for name in ["a", "a", "b"] {
            client.call("exec_command", json!({ "cmd": "xargs rm -r", "stdin": name }));
        }
        assert!(client.questions.len() == 2 && client.questions[1].ends_with("Input: b"));
    });
}

#[test]
fn the_person_is_asked_only_for_what_the_config_offers() {
    once(|world| {
        world.write(CONFIG, "[mcp]\naskRead = ['~']\naskWrite = ['.', 'link']\naskAnyHost = true");
        world.write("@home/.ssh/id_test", SECRET);
        world.init_repository();
        world.host("ln -s ../sibling link");
        let mut client = Client::answering(world, "--read-only", yes());
        for (permission, arguments, flag) in [
            ("read_path", json!({ "path": "~/.ssh/id_test" }), "--read"),
            ("read_path", json!({ "path": "~/.." }), "--read"),
            ("write_path", json!({ "path": "~/sibling" }), "--write"),
            ("write_path", json!({ "path": "link" }), "--write"),
            ("write_path", json!({ "path": ".git/hooks" }), "--write"),
            ("network", json!({ "host": "localhost:1" }), "--allow-host localhost:1"),
            ("network", json!({ "host": "*.example.test" }), "--allow-host"),
        ] {
            fails(&request(&mut client, permission, arguments, "session"), "PERMISSION_REQUIRED", flag);
        }
        assert_eq!(request(&mut client, "inline_script", json!({}), "once")["ok"], true);
        assert!(client.questions.is_empty());
        let mut client = Client::new(world, "--permission-mode dangerous");
        let result = request(&mut client, "read_path", json!({ "path": "~/sibling" }), "once");
        fails(&result, "ELICITATION_UNSUPPORTED", "--read");
        expect(&result, json!({ "status": "unsupported", "grant_id": null }));
    });
}

#[test]
fn a_granted_host_is_reached() {
    each(|world| {
        let listener = Listener::new(world, "tcp", "127.0.0.1:0");
        let host = format!("localhost:{}", listener.address);
        world.write(CONFIG, &format!("[mcp]\naskHosts = ['{host}']"));
        let mut client = Client::answering(world, "", yes());
        let connect = format!("echo > /dev/tcp/127.0.0.1/{}", listener.address);
        client.exec(&connect);
        assert!(!listener.reached());
        assert_eq!(
            request(&mut client, "network", json!({ "hosts": [host], "cmd": connect }), "once")["ok"],
            true
        );
        client.exec("true");
        client.exec(&connect);
        assert!(stockade_harness::eventually(|| listener.reached()));
    });
}

#[test]
fn a_host_in_the_text_is_asked_for_in_safe_mode() {
    // The `curl` is never reached.
    const TEXT: &str = "false && curl https://a.example.test; echo ran $HTTPS_PROXY";
    once(|world| {
        let mut client = Client::answering(world, "", yes());
        fails(&client.exec(TEXT), "PERMISSION_REQUIRED", "--allow-host a.example.test:443");
        assert_eq!(Client::new(world, "--permission-mode trusted").exec(TEXT)["stdout"], "ran\n");
        world.write(CONFIG, "[mcp]\naskHosts = ['*.example.test']");
        assert!(has(&client.exec(TEXT)["stdout"], "ran http"));
        assert!(client.questions.len() == 1 && client.questions[0].contains("connect to a.example.test:443"));
        if installed(&["git"]) {
            assert_eq!(client.exec("git fetch")["diagnostics"][0]["code"], "NETWORK_PERMISSION_REQUIRED");
        }
    });
}

#[test]
fn an_answer_by_round_trip_counts_once_and_for_its_own_call() {
    once(|world| {
        world.write("a/file", "");
        world.write("b/file", "");
        let mut client = Client::unopened(world, "");
        let mut call = |text: &str, state: &Value| {
            let meta = json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
            });
            let params = json!({
                "name": "exec_command", "arguments": { "cmd": text, "yield_time_ms": 30_000 }, "_meta": meta,
                "requestState": state, "inputResponses": { "approval": yes() },
            });
            client.request("tools/call", params)["result"].take()
        };
        let state = call("rm -r a", &"made up".into())["requestState"].take();
        assert_eq!(call("rm -r b", &state)["resultType"], "input_required");
        assert!(world.exists("a") && world.exists("b"));
        assert_eq!(call("rm -r a", &state)["structuredContent"]["exit_code"], 0);
        assert_eq!(call("rm -r a", &state)["resultType"], "input_required");
        assert!(!world.exists("a"));
    });
}

#[test]
fn the_log_of_a_withheld_call_holds_none_of_its_secret_variables() {
    once(|world| {
        let mut client = Client::answering(world, "--audit-log @home/log", no());
        let call = json!({ "cmd": format!("rm -r {SECRET}"), "env": { "API_KEY": SECRET } });
        assert_eq!(client.call("exec_command", call)["ok"], false);
        let log = world.read("@home/log");
        assert!(log.contains(r#""command":"rm -r [redacted]""#) && !log.contains(SECRET), "{log}");
    });
}
