//! Times a command through `serve` and `mcp`, beside a bare `sh -c true`, and coding-tools-mcp if it is on `PATH`.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::site::{SMALL, Site};
use super::{against, on_path};

const OF_BARE: f64 = 2.5;
const OF_PEER: f64 = 0.1;
const BLOCKS: usize = 8;
/// Each contender runs this often in a row, so that back to back means one behind its own.
const BLOCK: usize = 15;
/// Enough for a server to get ready again, and far less than a model takes to think.
const PAUSE: Duration = Duration::from_millis(8);
/// The first is started directly, and the second needs the default shell.
const TEXTS: [&str; 2] = ["true", "true && true"];

#[derive(Clone, Copy, PartialEq)]
pub enum Door {
    Serve,
    Mcp,
}

struct Client {
    door: Door,
    server: Child,
    output: BufReader<ChildStdout>,
    id: u32,
}

impl Client {
    fn start(door: Door, mut command: Command) -> io::Result<Client> {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(server.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let mut client = Client { door, server, output, id: 0 };
        if door == Door::Mcp {
            let about = json!({ "name": "benchmark", "version": "1" });
            let greeting =
                json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about });
            client.time("initialize", greeting, "serverInfo")?;
        }
        Ok(client)
    }

    fn run(&mut self, text: &str) -> io::Result<Duration> {
        match self.door {
            Door::Serve => self.time("run", json!({ "command": text }), r#""exitCode":0"#),
            Door::Mcp => {
                let call = json!({ "name": "exec_command", "arguments": { "cmd": text } });
                self.time("tools/call", call, r#""exit_code":0"#)
            }
        }
    }

    fn time(&mut self, method: &str, params: Value, expected: &str) -> io::Result<Duration> {
        self.id += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.id, "method": method, "params": params }).to_string() + "\n";
        let (start, mut answer) = (Instant::now(), String::new());
        self.server.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(request.as_bytes())?;
        self.output.read_line(&mut answer)?;
        let time = start.elapsed();
        if answer.replace(' ', "").contains(expected) { Ok(time) } else { Err(io::Error::other(answer)) }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // It closes the input first.
        let _ = self.server.wait();
    }
}

/// Prints its own table.
pub fn run(door: Door, stockade: &Path) -> io::Result<()> {
    let (site, name) = (Site::new(&[])?, if door == Door::Serve { "serve" } else { "mcp" });
    let ours =
        |isolation| Client::start(door, site.command(SMALL, stockade, &[name, "--isolation", isolation]));
    let mut clients = vec![ours("namespaces")?, ours("landlock")?];
    if let Some(peer) = on_path("coding-tools-mcp").filter(|_| door == Door::Mcp) {
        let mut peer = site.command(SMALL, &peer, &["--stdio"]);
        peer.env("CODING_TOOLS_MCP_TELEMETRY", "off").env("DO_NOT_TRACK", "1");
        clients.push(Client::start(door, peer)?);
    }
    println!(
        "| Through `{name}` | Bare `sh -c true` | `namespaces` | `landlock` | Peer |\n|---|---|---|---|---|"
    );
    for text in TEXTS {
        for (pace, pause) in [("after a pause", PAUSE), ("back to back", Duration::ZERO)] {
            let medians = medians(&site, &mut clients, text, pause)?;
            let (bare, peer) = (medians[0], medians.get(3));
            let [namespaces, landlock] = [medians[1], medians[2]].map(|time| {
                let of_peer = peer.map(|peer| format!("; of the peer {}", against(time / peer, OF_PEER)));
                format!("{time:.2} ms = {}{}", against(time / bare, OF_BARE), of_peer.unwrap_or_default())
            });
            let peer = peer.map(|time| format!("{time:.1} ms")).unwrap_or_default();
            println!("| `{text}`, {pace} | {bare:.2} ms | {namespaces} | {landlock} | {peer} |");
        }
    }
    Ok(())
}

/// In milliseconds: the bare shell's, and then each client's.
fn medians(site: &Site, clients: &mut [Client], text: &str, pause: Duration) -> io::Result<Vec<f64>> {
    let contenders = 1 + clients.len();
    let mut times = vec![Vec::new(); contenders];
    for which in (0..contenders * BLOCKS * BLOCK).map(|round| round / BLOCK % contenders) {
        std::thread::sleep(pause);
        let start = Instant::now();
        times[which].push(match which.checked_sub(1) {
            None => {
                site.command(SMALL, "/bin/sh".as_ref(), &["-c", "true"]).output().map(|_| start.elapsed())?
            }
            Some(client) => clients[client].run(text)?,
        });
    }
    Ok(times.into_iter().map(super::median).collect())
}
