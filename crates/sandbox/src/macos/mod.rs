//! macOS: the `seatbelt` isolation.
//!
//! The *caller* holds the [`Tree`] and prepares everything. The *warden*, its unconfined child, starts
//! `sandbox-exec`, and ends the whole tree when the command exits, a limit is passed, or the caller
//! goes away. The *first step* is a short script that runs under the profile, waits until the warden
//! has seen that it is confined, and then becomes the command.
//!
//! Only `darwin` and `attempts` need macOS. The tests run all the rest on Linux too.

#[cfg(target_os = "macos")]
pub mod attempts;
mod channel;
#[cfg_attr(not(target_os = "macos"), path = "tests/imitation.rs")]
mod darwin;
mod describe;
#[cfg(test)]
pub(crate) mod fuzz;
mod invocation;
mod job_control;
mod members;
mod profile;
mod signals;
mod sys;
#[cfg(test)]
mod tests;
mod tree;
mod warden;

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, fstat};
use stockade_policy::{Isolation, Plan};

#[cfg(target_os = "macos")]
pub use crate::host_loopback::Loopback;
use crate::{Enforcement, Error, Launch};
use invocation::Invocation;
use members::Mark;
use profile::Profile;
pub use tree::{Stopper, Tree};

/// Starts a command under a Seatbelt profile made from its plan.
pub fn spawn(launch: Launch<'_>) -> Result<Tree, Error> {
    check_available(launch.plan.isolation)?;
    if launch.trace {
        let reason = "--trace does not exist on macOS; leave it out, and see the system log".into();
        return Err(Error::Unavailable { reason });
    }
    let mark = Mark::random();
    let mut profile = Profile::of(launch.plan, &terminals(&launch)?, mark)?;
    profile.open_ports(ports(&launch));
    Tree::start(&launch, &Invocation::of(&launch, &profile)?, mark)
}

/// What would confine this plan's command here. It fails wherever [`spawn`] would refuse.
pub fn enforcement(plan: &Plan) -> Result<Enforcement, Error> {
    let null = || {
        let opened = File::options().read(true).write(true).open("/dev/null");
        opened.map(Into::into).map_err(|source| Error::Os { step: "open /dev/null", source })
    };
    // Only `sandbox-exec` can say whether the profile compiles.
    let streams = [null()?, null()?, null()?];
    spawn(Launch::new(plan, "/usr/bin/true".as_ref(), &[], streams))?.wait()?;
    Ok(describe::enforcement(plan))
}

#[cfg(target_os = "macos")]
fn ports<'a>(launch: &Launch<'a>) -> &'a [u16] {
    launch.loopback.map_or(&[], |loopback| &loopback.ports)
}

/// Under test on Linux, a launch's loopback is that system's.
#[cfg(not(target_os = "macos"))]
fn ports<'a>(_: &Launch<'a>) -> &'a [u16] {
    &[]
}

fn check_available(isolation: Isolation) -> Result<(), Error> {
    let reason = if !matches!(isolation, Isolation::Auto | Isolation::Seatbelt) {
        format!("`{isolation}` does not exist on macOS; leave the isolation unset")
    } else if darwin::is_confined() {
        "stockade is itself in a Seatbelt sandbox, and these do not nest; run it outside that".into()
    } else {
        return Ok(());
    };
    Err(Error::Unavailable { reason })
}

/// The terminals among the streams, which the command may also open by name.
fn terminals(launch: &Launch<'_>) -> Result<Vec<PathBuf>, Error> {
    let mut names = Vec::new();
    for (stream, name) in launch.streams.iter().zip(["input", "output", "error"]) {
        match fstat(stream).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Ok(FileType::Directory) => return Err(Error::FolderAsStream { stream: name }),
            Ok(FileType::CharacterDevice) => names.extend(rustix::termios::ttyname(stream, Vec::new())),
            _ => {}
        }
    }
    names.dedup();
    Ok(names.into_iter().map(|name| OsString::from_vec(name.into_bytes()).into()).collect())
}

fn unenforceable(path: &Path, reason: impl Into<String>) -> Error {
    Error::Unenforceable { path: path.into(), isolation: Isolation::Seatbelt, reason: reason.into() }
}
