//! Starts the [relay](crate::windows::relay) in a run's container.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, io, thread};

use stockade_policy::Plan;

use super::state::Lease;
use crate::Error;
use crate::windows::access::{self, Sid};
use crate::windows::win32::desktop::Desktop;
use crate::windows::win32::job::Job;
use crate::windows::win32::pipe::{self, Way};
use crate::windows::win32::process::{Process, Start};
use crate::windows::win32::token::{self, Container};
use crate::windows::win32::{profile, wide};
use crate::windows::{command_line, relay};

/// The subcommand of stockade's executable that calls [`be_relay`].
pub const RELAY: &str = "__relay";

/// Refuses the grants that need a port or a socket of the host's to be shared with the container.
pub(super) fn check(plan: &Plan) -> Result<(), Error> {
    let reach = &plan.reach;
    if let Some(socket) = reach.sockets.first() {
        return Err(access::refusal(socket, "Windows has no --allow-socket"));
    }
    let local = reach.local_ports().into_iter().map(|port| format!("--allow-host localhost:{port}"));
    match local.chain(reach.publish.iter().map(|port| format!("--publish {port}"))).next() {
        Some(flag) => Err(access::refusal(
            flag.as_ref(),
            "Windows closes loopback between a container and the host, and a port cannot be both's",
        )),
        None => Ok(()),
    }
}

/// A running relay. It has a job of its own, so that the run's limits do not count it.
pub(super) struct Relay {
    job: Job,
    process: Process,
    unsent: relay::Unsent,
    /// The proxy's address in a URL, and the relay's.
    addresses: [String; 2],
}

impl Relay {
    pub fn start(
        proxy: u16,
        lease: &Lease,
        package: &Sid,
        environment: &[u16],
        desktop: Option<&Desktop>,
    ) -> io::Result<Relay> {
        // The container can read its own folder, and nothing has run in it yet.
        let cwd = profile::folder(package)?;
        let executable = cwd.join("stockade-relay.exe");
        fs::copy(own_executable()?, &executable)?;
        let name = lease.name().to_owned();
        let line = command_line::for_program(&wide(&executable), &[wide(RELAY), wide(&name)]);
        let ((its_input, tell), (mut hear, its_output)) = (io::pipe()?, io::pipe()?);
        let (job, container) =
            (Job::new(&Default::default())?, Container::new(package.clone(), vec![Sid::every_run()]));
        let process = Start {
            executable: &executable,
            command_line: &line.map_err(io::Error::other)?,
            environment,
            cwd: &cwd,
            streams: &[its_input.into(), its_output.into(), File::options().write(true).open("NUL")?.into()],
            desktop,
        }
        .suspended(&job, &container)?
        .resume_if_confirmed(&job, &container)?;
        let addresses = [proxy, relay::port(&mut hear)?].map(|port| format!("@127.0.0.1:{port}"));
        let user = token::user()?;
        let create = move |number| {
            let create = |way| pipe::create(&pipe_name(&name, number, way), way, &user, &container.package);
            Ok((create(Way::Up)?, create(Way::Down)?))
        };
        let unsent = relay::Unsent::default();
        let counter = unsent.counter();
        thread::Builder::new().spawn(move || relay::outside((hear, tell), create, proxy, &counter))?;
        Ok(Relay { job, process, unsent, addresses })
    }

    /// The plan's variables, with the relay's address wherever they have the proxy's.
    pub fn redirect<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = (OsString, OsString)> + 'a {
        let [proxy, relay] = &self.addresses;
        plan.env.iter().map(move |(name, value)| {
            let start = value.to_str().and_then(|url| url.strip_suffix(proxy.as_str()));
            (name.clone(), start.map_or_else(|| value.clone(), |start| format!("{start}{relay}").into()))
        })
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.unsent.wait(Duration::from_secs(2));
        self.job.terminate();
        // The profile cannot be removed while its file is in use.
        let _ = self.process.wait(Some(Duration::from_secs(5)));
    }
}

/// The whole life of the relay for the run with this name.
pub fn be_relay(name: &str) -> io::Result<()> {
    relay::inside((io::stdin(), io::stdout()), |number| {
        let open = |way| pipe::open(&pipe_name(name, number, way), way);
        Ok((open(Way::Down)?, open(Way::Up)?))
    })
}

/// Not beneath `LOCAL\`, which is a namespace of the container's own.
fn pipe_name(run: &str, number: u64, way: Way) -> String {
    format!(r"\\.\pipe\{run}.{number}.{way:?}")
}

/// A program that uses the library has no relay in it.
fn own_executable() -> io::Result<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&search_path).filter(|folder| folder.is_absolute());
    let beside = env::current_exe()?.with_file_name("stockade.exe");
    let mut places = [beside].into_iter().chain(folders.map(|folder| folder.join("stockade.exe")));
    places
        .find(|file| file.is_file())
        .ok_or_else(|| io::Error::other("put stockade.exe beside this program or on PATH"))
}
