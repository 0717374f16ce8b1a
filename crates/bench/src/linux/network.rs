//! Times a download through the proxy, and what `--allow-host` adds to the start.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use super::contenders::{self, Role};
use super::site::{SMALL, Site};

const BLOCK: usize = 1_000_000;
const BLOCKS: usize = 1000;
/// Each way's name, and what makes curl take it.
const WAYS: [(&str, &[&str]); 3] = [
    ("HTTP", &["--noproxy", ""]),
    ("CONNECT", &["--noproxy", "", "--proxytunnel"]),
    ("`localhost:PORT`", &[]),
];

/// Prints its own table.
pub fn run(stockade: &Path) -> io::Result<()> {
    let (site, listener) = (Site::new(&[])?, TcpListener::bind("127.0.0.1:0")?);
    let address = listener.local_addr()?.to_string();
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(serve(client))));
    let all = contenders::installed(stockade, &site);
    let ours: Vec<_> = all.iter().filter(|contender| matches!(contender.role, Role::Ours(_))).collect();
    let row = |work: &str, target: &str, cells: Vec<String>| {
        println!("| {work} | {} | {target} |", cells.join(" | "))
    };
    row("Work", "Target", ours.iter().map(|contender| contender.name.into()).collect());
    println!("|---|---|{}", "---|".repeat(ours.len()));

    let flags = ["--allow-host", &address];
    for (way, options) in WAYS {
        let curl = [&["curl", "-sSf", "-o", "/dev/null", &address], options].concat();
        let confined = ours.iter().map(|contender| contender.command(&site, SMALL, &flags, &curl));
        let direct = all[0].command(&site, SMALL, &[], &curl[..5]);
        let times = medians([direct].into_iter().chain(confined).collect(), 11)?;
        let cell = |time: &f64| format!("{:.2} x of {:.1} GB/s", times[0] / time, 1000.0 / times[0]);
        row(
            &format!("Speed of a 1 GB download, {way}"),
            "at least 0.5 x",
            times[1..].iter().map(cell).collect(),
        );
    }

    let starts = ours.iter().flat_map(|contender| {
        [&[][..], &["--allow-host", "@npm"]]
            .map(|flags| contender.command(&site, SMALL, flags, &["/bin/true"]))
    });
    let times = medians(starts.collect(), 200)?;
    let added = times.chunks(2).map(|pair| format!("{:+.2} ms", pair[1] - pair[0]));
    row("Start with `--allow-host`", "at most +1 ms", added.collect());
    Ok(())
}

fn serve(mut client: TcpStream) -> io::Result<()> {
    BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
    write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", BLOCK * BLOCKS)?;
    let block = vec![b'x'; BLOCK];
    (0..BLOCKS).try_for_each(|_| client.write_all(&block))
}

/// Each command's median in milliseconds. They take turns, and each round starts with another.
fn medians(mut commands: Vec<Command>, rounds: usize) -> io::Result<Vec<f64>> {
    let mut times = vec![Vec::new(); commands.len()];
    for turn in 0..rounds * commands.len() {
        let index = (turn + turn / commands.len()) % commands.len();
        let start = Instant::now();
        if !commands[index].stdout(Stdio::null()).status()?.success() {
            return Err(io::Error::other(format!("{:?} failed", commands[index])));
        }
        times[index].push(start.elapsed());
    }
    Ok(times.into_iter().map(super::median).collect())
}
