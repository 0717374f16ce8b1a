//! The HTTP transport and its token.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};
use stockade_harness::{Running, SECRET, World, each};

use crate::client::{CONFIG, greeting, yes};
use crate::once;

struct Server {
    process: Running,
    address: String,
    token_file: String,
    token: String,
}

impl Server {
    fn start(world: &World, flags: &str) -> Server {
        let words = world.stockade_words("mcp", &format!("--http --port 0 {flags}")).join(" ");
        let mut process = world.spawn(&mut world.host_command(&format!("exec {words} 2>&1")));
        process.expect("http://");
        let (address, token_file) = (process.expect("/mcp with the token in "), process.expect("\n"));
        let token = world.read(&token_file).trim_start_matches('\u{feff}').trim().into();
        Server { process, address, token_file, token }
    }

    /// `changes` replace the usual headers, and an empty one removes it.
    fn exchange(&self, line: &str, changes: &[(&str, &str)], body: &str) -> String {
        let (bearer, length) = (format!("Bearer {}", self.token), body.len());
        let usual =
            [("Host", &*self.address), ("Authorization", &bearer), ("Content-Type", "application/json")];
        let kept = usual.iter().filter(|(name, _)| changes.iter().all(|change| change.0 != *name));
        let headers = kept.chain(changes).filter(|(_, value)| !value.is_empty());
        let headers: String = headers.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let request = format!(
            "{line} HTTP/1.1\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    fn send(&self, line: &str, changes: &[(&str, &str)], body: &str) -> (u16, Value) {
        let response = self.exchange(line, changes, body);
        let body = response.split_once("\r\n\r\n").unwrap().1;
        (response[9..12].parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
    }

    fn exec(&self, text: &str, yield_time_ms: u32) -> Value {
        let params =
            json!({ "name": "exec_command", "arguments": { "cmd": text, "yield_time_ms": yield_time_ms } });
        self.send("POST /mcp", &[], &request("tools/call", params)).1["result"]["structuredContent"].take()
    }
}

fn request(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

#[test]
fn a_request_needs_the_token_and_a_host_and_origin_of_ours() {
    once(|world| {
        let server = Server::start(world, "--server-name agent.test");
        assert!(server.address.starts_with("127.0.0.1:"));
        let hello = request("initialize", greeting(false));
        for (change, status) in [
            (("Authorization", ""), 401),
            (("Authorization", "Bearer wrong"), 401),
            (("Host", "other.test"), 403),
            (("Host", "localhost.other.test"), 403),
            (("Host", "agent.test:80"), 200),
            (("Origin", "http://other.test"), 403),
            (("Origin", "null"), 403),
            (("Origin", "http://localhost:3000"), 200),
            (("Content-Type", "text/plain"), 415),
        ] {
            assert_eq!(server.send("POST /mcp", &[change], &hello).0, status, "{change:?}");
        }
        assert_eq!(server.send("POST /mcp", &[], &hello).1["result"]["serverInfo"]["name"], "stockade");
        assert_eq!(server.send("POST /mcp", &[], "{").1["error"]["code"], -32700);
        assert_eq!(server.send("GET /mcp", &[], "").0, 405);
        assert_eq!(server.send("OPTIONS /mcp", &[("Authorization", "")], "").0, 204);
        assert_eq!(server.send("OPTIONS /mcp", &[("Origin", "http://other.test")], "").0, 403);
        assert_eq!(server.send("GET /other", &[], "").0, 404);
        assert_eq!(
            server.send("GET /healthz", &[("Authorization", ""), ("Host", "pod")], ""),
            (200, json!({ "ok": true }))
        );
    });
}

#[test]
fn peers_without_the_token_keep_nobody_out() {
    once(|world| {
        let server = Server::start(world, "");
        let (address, token) = (&server.address, &server.token);
        let ping = request("ping", json!({}));
        let mut seated = TcpStream::connect(address).unwrap();
        let mut is_served = || {
            let head =
                format!("Host: {address}\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json");
            write!(seated, "POST /mcp HTTP/1.1\r\n{head}\r\nContent-Length: {}\r\n\r\n{ping}", ping.len())
                .unwrap();
            let (mut answer, mut byte) = (Vec::new(), [0]);
            while !answer.ends_with(b"}}") && seated.read_exact(&mut byte).is_ok() {
                answer.push(byte[0]);
            }
            answer.starts_with(b"HTTP/1.1 200")
        };
        assert!(is_served());
        let mut idle = Vec::from_iter((0..300).map(|_| TcpStream::connect(address).unwrap()));
        assert_eq!(server.send("GET /healthz", &[("Authorization", "")], "").0, 200);
        assert_eq!(server.exec("true", 30_000)["exit_code"], 0);
        assert!(is_served());
        // The oldest has made room, and the newest has not had to.
        assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
        idle[299].write_all(b"GET /healthz HTTP/1.1\r\n\r\n").unwrap();
        assert_eq!(idle[299].read(&mut [0]).unwrap(), 1);
    });
}

#[test]
fn no_command_or_action_reads_the_token() {
    each(|world| {
        for flags in [
            "--read @home",
            "--auth-token-file token",
            "--auth-token-file ../sibling/token --read ../sibling",
        ] {
            let server = Server::start(world, flags);
            let mode = world.path(&server.token_file).metadata().unwrap().permissions().mode();
            assert_eq!((mode & 0o777, server.token.len()), (0o600, 24));
            assert_eq!(world.host(&format!("cat {}", server.token_file)), server.token);
            let result = server
                .exec(&format!("cat {} ../sibling/file; env; echo done", server.token_file), 30_000)
                .to_string();
            assert!(result.contains("done") && !result.contains(&server.token), "{result}");
            assert_eq!(result.contains(SECRET), flags.contains("--read"));
            let read = json!({ "name": "readFile", "parameters": { "path": server.token_file } });
            let read = request("tools/call", json!({ "name": "run_action", "arguments": read }));
            assert_eq!(
                server.send("POST /mcp", &[], &read).1["result"]["structuredContent"]["error"]["code"],
                "PERMISSION_DENIED"
            );
        }
    });
}

#[test]
fn a_token_file_is_read_as_people_save_it() {
    once(|world| {
        world.write("@home/token", "\u{feff}0123456789abcdef\r\n");
        let server = Server::start(world, "--auth-token-file @home/token");
        assert_eq!(
            (&*server.token, &server.exec("true", 30_000)["exit_code"]),
            ("0123456789abcdef", &json!(0))
        );
        for text in ["", "short\n", "two words of enough length"] {
            world.write("@home/token", text);
            world.stockade("mcp", "--http --port 0 --auth-token-file @home/token").refused("one word of 16");
        }
    });
}

#[test]
fn sigterm_ends_the_commands_and_removes_the_token() {
    each(|world| {
        let server = Server::start(world, "");
        assert_eq!(server.exec("sleep 300", 0)["status"], "running");
        server.process.signal(Signal::TERM);
        let output = world.finish(server.process);
        assert_eq!((output.code, output.text().contains(&server.token)), (Some(143), false));
        assert!(!world.exists(&server.token_file));
        world.assert_no_process_is_left();
    });
}

#[test]
fn a_command_with_a_grant_is_kept_from_other_connections() {
    once(|world| {
        world.write(CONFIG, "[mcp]\naskRead = ['~/sibling']");
        let server = Server::start(world, "");
        let plain = server.exec("echo shared", 30_000)["command_id"].take();
        let ask = |state: Value| {
            let arguments = json!({
                "tool_name": "exec_command", "permission": "read_path", "reason": "a test", "arguments": { "path": "~/sibling" },
                "scope": "session",
            });
            let meta = json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
            });
            let params = json!({
                "name": "request_permissions", "arguments": arguments, "_meta": meta,
                "requestState": state, "inputResponses": { "approval": yes() },
            });
            let headers = [
                ("MCP-Protocol-Version", "2026-07-28"),
                ("Mcp-Method", "tools/call"),
                ("Mcp-Name", "request_permissions"),
            ];
            server.send("POST /mcp", &headers, &request("tools/call", params)).1["result"].take()
        };
        let grant = ask(ask("none".into())["requestState"].take())["structuredContent"].take();
        assert_eq!(grant["constraints"]["requested"]["permission"], "read_path");
        assert!(grant["expires_at"].is_string(), "a grant that all share must expire: {grant}");
        let granted = server.exec("cat ../sibling/file", 30_000);
        assert_eq!(granted["stdout"], SECRET);

        let accept = ("Accept", "application/json, text/event-stream");
        let opened = server.exchange("POST /mcp", &[accept], &request("initialize", greeting(true)));
        let session = opened.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).unwrap();
        let in_session =
            |body: &str| server.exchange("POST /mcp", &[accept, ("Mcp-Session-Id", session)], body);
        in_session(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        let read = |id: &Value| {
            let arguments = json!({ "output_ref": format!("command:{}:stdout", id.as_str().unwrap()) });
            request("tools/call", json!({ "name": "read_output", "arguments": arguments }))
        };
        assert!(in_session(&read(&plain)).contains("shared"));
        assert!(in_session(&read(&granted["command_id"])).contains("COMMAND_NOT_FOUND"));
        assert!(server.exchange("POST /mcp", &[], &read(&granted["command_id"])).contains(SECRET));
    });
}
