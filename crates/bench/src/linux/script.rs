//! Times a CSV pipeline through `serve` and from the command line, beside PowerShell alone.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};

const PIPELINE: &str = "'item,count', 'pear,3', 'fig,12', 'plum,7' | ConvertFrom-Csv | \
    Where-Object { [int]$_.count -gt 5 } | Sort-Object item | Select-Object item, count | ConvertTo-Csv";
const LAST_ROW: &str = "\"plum\",\"7\"";
const GATES: &str = "[powershell]\ndynamicExecution.enabled = true\nbrokerExecution.enabled = true\n";
const ROUNDS: usize = 9;
const BACK_TO_BACK: u32 = 10;

/// Prints its own table.
pub fn run(stockade: &Path) -> io::Result<()> {
    let home = tempfile::tempdir_in("/var/tmp")?;
    fs::create_dir_all(home.path().join(".config/stockade"))?;
    fs::write(home.path().join(".config/stockade/config.toml"), GATES)?;
    fs::create_dir(home.path().join("work"))?;
    fs::write(home.path().join("work/pipeline.ps1"), PIPELINE)?;
    let command = |program: &Path, words: &str| {
        let mut command = Command::new(program);
        command
            .args(words.split(' '))
            .current_dir(home.path().join("work"))
            .env_clear()
            .env("HOME", home.path());
        command.envs(env::var_os("PATH").map(|path| ("PATH", path))).env("LANG", "C.UTF-8");
        command.env("POWERSHELL_TELEMETRY_OPTOUT", "1").env("POWERSHELL_UPDATECHECK", "Off");
        command
    };
    let mut plain = command("pwsh".as_ref(), "-NoProfile -Command");
    let mut cold = command(stockade, "script pipeline.ps1 --provenance manual");
    // This fills the caches, PowerShell's own among them.
    time(plain.arg(PIPELINE)).map_err(|error| io::Error::other(format!("pwsh must be on PATH: {error}")))?;

    let mut server = Server::start(&mut command(stockade, "serve"))?;
    let mut times = [const { Vec::new() }; 3];
    server.settle();
    let (hosts, megabytes) = server.memory();
    for _ in 0..ROUNDS {
        times[0].push(time(&mut plain)?);
        times[1].push(time(&mut cold)?);
        times[2].push(server.script()?);
        server.settle();
    }
    let all: f64 = (0..BACK_TO_BACK).map(|_| server.script()).sum::<io::Result<_>>()?;
    server.child.wait()?;

    let [plain, cold, ready] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    println!("| A CSV pipeline | Median | Share | Target |\n|---|---|---|---|");
    println!("| `pwsh -NoProfile -Command` | {plain:.0} ms | | |");
    for (name, time, most) in
        [("`stockade script`", cold, 1.5), ("`serve`, with a host ready", ready, 1.0 / 12.0)]
    {
        let verdict = super::verdict(time / plain <= most);
        println!("| {name} | {time:.1} ms | {:.3} x | {verdict} {most:.3} x |", time / plain);
    }
    let rate = f64::from(BACK_TO_BACK) * 1000.0 / all;
    println!(
        "\n{BACK_TO_BACK} scripts back to back through `serve`: {rate:.1} a second; pwsh alone, {:.1}.",
        1000.0 / plain
    );
    println!("The pool: {hosts} hosts, {megabytes:.0} MB together, with shared pages counted once.");
    Ok(())
}

fn time(command: &mut Command) -> io::Result<f64> {
    let start = Instant::now();
    let output = command.output()?;
    checked(start, &String::from_utf8_lossy(&[output.stdout, output.stderr].concat()))
}

/// The milliseconds since `start`, if the output is right.
fn checked(start: Instant, output: &str) -> io::Result<f64> {
    let time = start.elapsed().as_secs_f64() * 1000.0;
    if output.trim_end().ends_with(LAST_ROW) {
        Ok(time)
    } else {
        Err(io::Error::other(format!("wrong output: {output}")))
    }
}

struct Server {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Server {
    fn start(command: &mut Command) -> io::Result<Server> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Server { child, replies })
    }

    fn script(&mut self) -> io::Result<f64> {
        let params = json!({ "script": PIPELINE, "provenance": "generated" });
        let request =
            format!("{}\n", json!({ "jsonrpc": "2.0", "id": 1, "method": "script", "params": params }));
        let (start, mut line) = (Instant::now(), String::new());
        self.child.stdin.as_ref().ok_or(io::ErrorKind::BrokenPipe)?.write_all(request.as_bytes())?;
        self.replies.read_line(&mut line)?;
        checked(start, serde_json::from_str::<Value>(&line)?["result"]["stdout"].as_str().unwrap_or(&line))
    }

    /// The files in /proc of one name, for each PowerShell beneath the server.
    fn hosts(&self, file: &str) -> Vec<String> {
        let read =
            |pid: &str, file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        let (mut waiting, mut found) = (vec![self.child.id().to_string()], Vec::new());
        while let Some(pid) = waiting.pop() {
            found.extend((read(&pid, "comm") == "pwsh\n").then(|| read(&pid, file)));
            for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
                let children = read(&pid, &format!("task/{}/children", task.file_name().display()));
                waiting.extend(children.split_whitespace().map(String::from));
            }
        }
        found
    }

    /// Waits until the hosts have stopped using the processor.
    fn settle(&self) {
        let ticks = |stat: &String| stat.split(' ').skip(13).take(2).collect::<Vec<_>>().join(" ");
        let mut before = Vec::new();
        for _ in 0..100 {
            thread::sleep(Duration::from_millis(250));
            let now: Vec<_> = self.hosts("stat").iter().map(ticks).collect();
            if !now.is_empty() && now == before {
                return;
            }
            before = now;
        }
    }

    fn memory(&self) -> (usize, f64) {
        let share =
            |sizes: &String| sizes.split_once("Pss:")?.1.split_whitespace().next()?.parse::<f64>().ok();
        let hosts = self.hosts("smaps_rollup");
        (hosts.len(), hosts.iter().filter_map(share).sum::<f64>() * 1024.0 / 1e6)
    }
}
