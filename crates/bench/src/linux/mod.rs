//! The jobs, their targets, and the measuring.

mod actions;
mod contenders;
mod network;
mod script;
mod servers;
mod site;

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use contenders::{Contender, Role};
use servers::Door;
use site::Site;

const NOBODY: u32 = 65534;

struct Job {
    name: &'static str,
    workspace: &'static str,
    command: &'static [&'static str],
    rounds: usize,
    target: Target,
}

/// The most that `namespaces` and `landlock` may take.
#[derive(Clone, Copy)]
enum Target {
    /// As a share of the time that the fastest peer adds.
    Added([f64; 2]),
    /// As a multiple of the unconfined time.
    Whole([f64; 2]),
}

const START: Target = Target::Added([0.5, 0.3]);
const JOBS: &[Job] = &[
    Job {
        name: "Start `/bin/true`",
        workspace: site::SMALL,
        command: &["/bin/true"],
        rounds: 300,
        target: START,
    },
    Job {
        name: "Start in a repository of 100,000 files",
        workspace: site::LARGE,
        command: &["/bin/true"],
        rounds: 300,
        target: START,
    },
    Job {
        name: "Unpack and delete 5,000 files",
        workspace: site::SMALL,
        command: &["/bin/sh", "-c", "mkdir out && tar -xf files.tar -C out && rm -r out"],
        rounds: 21,
        target: Target::Whole([1.05, 3.0]),
    },
    Job {
        name: "Search 5,000 files five times",
        workspace: site::SMALL,
        command: &["/bin/sh", "-c", "for i in 1 2 3 4 5; do grep -rq absent files; done; true"],
        rounds: 21,
        target: Target::Whole([1.05, 1.1]),
    },
    Job {
        name: "Spawn 300 processes",
        workspace: site::SMALL,
        command: &["/bin/sh", "-c", "for i in $(seq 300); do /bin/true; done"],
        rounds: 21,
        target: Target::Whole([1.1, 1.1]),
    },
];

pub fn main() -> io::Result<()> {
    if rustix::process::geteuid().is_root() {
        return as_ordinary_user();
    }
    let word = env::args().nth(1).unwrap_or_default().to_lowercase();
    let stockade = env::current_exe()?.with_file_name("stockade");
    match word.as_str() {
        "actions" => actions::run(&stockade),
        "mcp" => servers::run(Door::Mcp, &stockade),
        "network" => network::run(&stockade),
        "script" => script::run(&stockade),
        "serve" => servers::run(Door::Serve, &stockade),
        _ => commands(&word, &stockade),
    }
}

fn commands(word: &str, stockade: &Path) -> io::Result<()> {
    let jobs: Vec<&Job> = JOBS.iter().filter(|job| job.name.to_lowercase().contains(word)).collect();
    let site = Site::new(&jobs.iter().map(|job| job.workspace).collect::<Vec<_>>())?;
    let contenders = contenders::installed(stockade, &site);
    let names: Vec<&str> = contenders.iter().map(|contender| contender.name).collect();
    println!("| Work | {} |\n|---|{}", names.join(" | "), "---|".repeat(names.len()));
    for job in jobs {
        println!(
            "| {} | {} |",
            job.name,
            cells(job, &contenders, &medians(job, &contenders, &site)?).join(" | ")
        );
    }
    if "memory".contains(word) {
        println!();
        for contender in contenders.iter().filter(|contender| matches!(contender.role, Role::Ours(_))) {
            let [direct, counted] =
                [&[][..], &["--max-output", "2G"]].map(|flags| peak_memory(contender, flags, &site));
            println!(
                "Memory of {} while 1 GB passes: {:.1} MB, and {:.1} MB with --max-output.",
                contender.name, direct?, counted?
            );
        }
    }
    Ok(())
}

/// The targets are for an ordinary user, who may not be able to reach the build folder.
fn as_ordinary_user() -> io::Result<()> {
    let folder = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .tempdir()?;
    for name in ["stockade", "stockade-bench"] {
        fs::copy(env::current_exe()?.with_file_name(name), folder.path().join(name))?;
    }
    let mut bench = Command::new(folder.path().join("stockade-bench"));
    let status = bench.args(env::args_os().skip(1)).uid(NOBODY).gid(NOBODY).current_dir("/").status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other("the benchmark failed")) }
}

/// Each contender's median in milliseconds. They take turns in a new order each round, so that
/// a slow spell of the machine, or the work that one leaves to the kernel, falls on all alike.
fn medians(job: &Job, contenders: &[Contender], site: &Site) -> io::Result<Vec<f64>> {
    let mut times = vec![Vec::new(); contenders.len()];
    let mut order: Vec<usize> = (0..contenders.len()).collect();
    for round in 0..=job.rounds {
        order.sort_by_cached_key(|index| {
            std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), index)
        });
        for &index in &order {
            let mut command = contenders[index].command(site, job.workspace, &[], job.command);
            let start = Instant::now();
            if !command.stdout(Stdio::null()).stderr(Stdio::null()).status()?.success() {
                return Err(io::Error::other(format!("{} failed at: {}", contenders[index].name, job.name)));
            }
            // The first round fills the caches.
            times[index].extend((round > 0).then(|| start.elapsed()));
        }
    }
    Ok(times.into_iter().map(median).collect())
}

/// In milliseconds.
fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

fn against(ratio: f64, most: f64) -> String {
    format!("{ratio:.2} x, {} {most} x", verdict(ratio <= most))
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "within" } else { "OVER" }
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn cells(job: &Job, contenders: &[Contender], medians: &[f64]) -> Vec<String> {
    let plain = medians[0];
    let peers = contenders.iter().zip(medians).filter(|(contender, _)| contender.role == Role::Peer);
    let least_added = peers.map(|(_, time)| time - plain).min_by(f64::total_cmp);
    let cell = |(contender, time): (&Contender, &f64)| match (contender.role, job.target, least_added) {
        (Role::Unconfined, ..) => format!("{time:.2} ms"),
        (Role::Ours(which), Target::Added(most), Some(least)) => {
            format!(
                "+{:.2} ms; of the fastest peer's {}",
                time - plain,
                against((time - plain) / least, most[which])
            )
        }
        (_, Target::Added(_), _) => format!("+{:.2} ms", time - plain),
        (Role::Ours(which), Target::Whole(most), _) => against(time / plain, most[which]),
        (Role::Peer, Target::Whole(_), _) => format!("{:.2} x", time / plain),
    };
    contenders.iter().zip(medians).map(cell).collect()
}

/// The peak resident sizes of stockade and its warden together, in MB, read just before the command exits.
fn peak_memory(contender: &Contender, flags: &[&str], site: &Site) -> io::Result<f64> {
    const BYTES: u64 = 1_000_000_000;
    let mut command = contender.command(
        site,
        site::SMALL,
        flags,
        &["/bin/sh", "-c", &format!("head -c {BYTES} /dev/zero; cat")],
    );
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdout.as_mut().map(|output| io::copy(&mut output.take(BYTES), &mut io::sink())).transpose()?;
    let pid = child.id().to_string();
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))?;
    let mut kilobytes = 0.0;
    for pid in children.split_whitespace().chain([pid.as_str()]) {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
        kilobytes += peak.ok_or(io::ErrorKind::InvalidData)?;
    }
    child.wait().map(|_| kilobytes * 1024.0 / 1e6)
}
