//! The back ends that carry out a [`Plan`], one for each operating system.
//!
//! Each has the same face: [`spawn`] gives a [`Tree`], a [`Stopper`] ends it from any thread, and
//! [`enforcement`] says what would hold each promise. There is no way to start a command unconfined.

#[cfg(not(target_os = "linux"))]
#[allow(unsafe_code)]
mod access_list;
mod ending;
mod error;
mod git;
#[cfg(not(target_os = "linux"))]
mod host_loopback;
mod lock;
#[cfg(unix)]
mod mode;
mod names;
mod promise;
mod remove;
mod spelling;
#[cfg(unix)]
mod unix;

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod linux;
#[cfg(target_os = "linux")]
use linux as os;
// These two have pure parts, which are tested on every system.
#[cfg(any(target_os = "macos", all(unix, test)))]
#[allow(unsafe_code)]
mod macos;
#[cfg(target_os = "macos")]
use macos as os;
#[cfg(any(windows, test))]
#[allow(unsafe_code)]
mod windows;
#[cfg(windows)]
use windows as os;

use std::ffi::{OsStr, OsString};

use stockade_policy::Plan;

#[cfg(not(target_os = "linux"))]
pub use access_list::copy_access_list;
pub use ending::{Denial, DenialKind, End, Ending, Limit, quoted};
pub use error::Error;
pub use git::Repairs;
pub use lock::lock;
pub use names::look_up;
pub use os::{Loopback, Stopper, Tree, attempts, enforcement, spawn};
pub use promise::{Enforcement, Promise};
pub use remove::remove_tree;
pub use spelling::folded;
#[cfg(unix)]
pub use unix::job_control::pass_on_interrupt;
#[cfg(windows)]
pub use windows::{RELAY, Revoked, be_relay, create_junction, prepare_host, revoke_grants};

/// One of a command's standard streams.
#[cfg(unix)]
pub type Stream = std::os::fd::OwnedFd;
/// One of a command's standard streams.
#[cfg(windows)]
pub type Stream = std::os::windows::io::OwnedHandle;

/// A command to start. The plan's private folders exist already.
#[derive(Debug)]
pub struct Launch<'a> {
    /// What confines it.
    pub plan: &'a Plan,
    /// The program, looked up on the plan's `PATH` as the command sees it. If it cannot be run, the
    /// tree says so on its standard error and ends with status 126 or 127.
    pub program: &'a OsStr,
    /// The arguments after the program's name.
    pub args: &'a [OsString],
    /// Standard input, output and error.
    pub streams: [Stream; 3],
    /// Whether this process stands in for the command: while it waits, it passes on the signals
    /// that it gets and stops when the command stops.
    pub stand_in: bool,
    /// Whether the command gets a session of its own, and so has no way to the caller's terminal.
    pub own_session: bool,
    /// Whether standard input is a new terminal, which is to control that session.
    pub own_terminal: bool,
    /// Whether to record the refusals that the kernel makes alone. A back end that cannot, refuses.
    pub trace: bool,
    /// The ways between the command's loopback and the host's, if there are any or it is shared.
    pub loopback: Option<&'a Loopback>,
}

impl<'a> Launch<'a> {
    /// A launch with none of the options.
    pub fn new(plan: &'a Plan, program: &'a OsStr, args: &'a [OsString], streams: [Stream; 3]) -> Self {
        Launch {
            plan,
            program,
            args,
            streams,
            stand_in: false,
            own_session: false,
            own_terminal: false,
            trace: false,
            loopback: None,
        }
    }
}

#[cfg(test)]
stockade_fuzz::targets! {
    windows_command_line: windows::fuzz::COMMAND_LINE,
    windows_access_list: windows::fuzz::ACCESS_LIST,
    #[cfg(unix)]
    seatbelt_profile: macos::fuzz::PROFILE,
}
