//! Runs commands inside an operating-system sandbox.
//!
//! [`Command`] works like [`std::process::Command`], except that what it starts can write only its
//! workspace, read only that and the system's tools, and reach no network. A [`Policy`] changes that.
//! If the command cannot be confined, it is not started.
//!
//! ```no_run
//! use stockade::{Command, Policy};
//!
//! let policy = Policy { read: vec!["~/data".into()], timeout: Some("600".parse()?), ..Policy::default() };
//! let outcome = Command::new("cargo").args(["test", "--offline"]).current_dir("project").policy(policy).output()?;
//! if !outcome.success() {
//!     eprintln!("{:?}: {}", outcome.status, String::from_utf8_lossy(&outcome.stderr));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every function here is safe to call from a program with threads. A run belongs to its [`Child`],
//! not to the thread that started it, and ends when the `Child` is dropped or the program dies.

#![forbid(unsafe_code)]

pub mod doctor;

pub use stockade_actions as action;
pub use stockade_command::{
    Answers, Cancel, Child, Cleaned, Command, Commons, Denial, DenialKind, Error, Explanation, Limit,
    Outcome, Refusal, Report, Status, Stdio, Switch, Terminal, WindowSize, clean, connect_streams, printable,
};
pub use stockade_policy::reach::HostRule;
pub use stockade_policy::{Access, Isolation, Network, Plan, Policy, Seconds, Size, Variable};
pub use stockade_powershell as script;
pub use stockade_sandbox::Promise;
#[cfg(windows)]
pub use stockade_sandbox::{RELAY, Revoked, be_relay, prepare_host};
pub use stockade_scan as check;
