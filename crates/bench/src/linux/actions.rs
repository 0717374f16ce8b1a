//! Times actions beside PowerShell and ripgrep, and measures their memory on a large file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use super::site::{MEDIUM, SMALL, Site};
use super::verdict;

/// Each action, its parameters, and the same cmdlet.
const SMALL_ACTIONS: [(&str, &str, &str); 4] = [
    ("listFiles", "{}", "Get-ChildItem"),
    ("readFile", r#"{"path": "files/0/0.txt"}"#, "Get-Content files/0/0.txt"),
    ("readJson", r#"{"path": "landstrip.json"}"#, "Get-Content -Raw landstrip.json | ConvertFrom-Json"),
    ("listProcesses", "{}", "Get-Process"),
];

/// Prints its own table.
pub fn run(stockade: &Path) -> io::Result<()> {
    let site = Site::new(&[MEDIUM])?;
    let command = |workspace: &str, program: &Path, args: &[&str]| {
        let mut command = site.command(workspace, program, args);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    };
    let action =
        |workspace, name, parameters| command(workspace, stockade, &["action", name, "--params", parameters]);

    println!("| Work | stockade | Beside | Target |\n|---|---|---|---|");
    for (name, parameters, cmdlet) in SMALL_ACTIONS {
        let pwsh = command(SMALL, "pwsh".as_ref(), &["-NoProfile", "-Command", cmdlet]);
        compare(&format!("`{name}`"), [action(SMALL, name, parameters), pwsh], 5, 1.0 / 50.0)?;
    }
    let search = action(MEDIUM, "findText", r#"{"pattern": "line 4999\\d\\b"}"#);
    let ripgrep = command(MEDIUM, "rg".as_ref(), &["--ignore-case", "--line-number", r"line 4999\d\b", "."]);
    compare("`findText` in 50,000 files", [search, ripgrep], 11, 1.5)?;

    write_table(&site.path(SMALL).join("large.csv"))?;
    for (name, parameters) in [
        ("readFile", r#"{"path": "large.csv", "tail": 5000}"#),
        ("filterCsv", r#"{"path": "large.csv", "column": "id", "pattern": "000$"}"#),
    ] {
        let (megabytes, seconds) = peak_memory(action(SMALL, name, parameters))?;
        println!(
            "| `{name}` on 1 GB | {megabytes:.1} MB, {seconds:.2} s | | {} 50 MB |",
            verdict(megabytes < 50.0)
        );
    }
    Ok(())
}

/// Prints the medians of ours and the other, which take turns. The first round fills the caches.
fn compare(work: &str, mut pair: [Command; 2], rounds: usize, most: f64) -> io::Result<()> {
    let other = pair[1].get_program().display().to_string();
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..=rounds {
        for (command, times) in pair.iter_mut().zip(&mut times) {
            let start = Instant::now();
            match command.status() {
                Ok(status) if status.success() => times.extend((round > 0).then(|| start.elapsed())),
                Ok(_) => return Err(io::Error::other(format!("{command:?} failed"))),
                Err(_) => return writeln!(io::stdout(), "| {work} | | {other} is not installed | |"),
            }
        }
    }
    let [ours, theirs] = times.map(super::median);
    let ratio = ours / theirs;
    println!(
        "| {work} | {ours:.1} ms | {other} {theirs:.1} ms | {ratio:.3} x, {} {most} x |",
        verdict(ratio <= most)
    );
    Ok(())
}

/// Five million rows of 200 bytes.
fn write_table(path: &Path) -> io::Result<()> {
    let (mut file, note) = (BufWriter::new(File::create(path)?), "word ".repeat(38));
    writeln!(file, "id,note")?;
    (0..5_000_000).try_for_each(|id| writeln!(file, "{id:08},{note}"))?;
    file.flush()
}

/// The peak resident size in MB, and the time. The answer is larger than a pipe, so the process waits to be looked at.
fn peak_memory(mut command: Command) -> io::Result<(f64, f64)> {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    output.read_exact(&mut [0])?;
    let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
    io::copy(&mut output, &mut io::sink()).and_then(|_| child.wait())?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
    Ok((peak.ok_or(io::ErrorKind::InvalidData)? * 1024.0 / 1e6, start.elapsed().as_secs_f64()))
}
