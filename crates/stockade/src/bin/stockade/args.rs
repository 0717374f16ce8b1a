//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, Subcommand};
use stockade::Isolation;

use super::policy_args::{PolicyArgs, isolation};
use super::{action, check, flow, mcp, run, script, serve};

pub const DEFAULTS: &str = "\
A command can write its workspace and a private home and temp folder, and read the system and your
toolchains. It reaches no network. `stockade explain` shows the details.

Config: stockade/config.toml in your config folder (~/.config on Linux and macOS).
Exit status: the command's own, 128 + a signal, 124 timed out, 125 refused, 126 or 127 as in a shell.";

/// Runs commands inside an operating-system sandbox.
#[derive(Parser)]
#[command(name = "stockade", version, after_help = DEFAULTS)]
pub struct Cli {
    #[command(subcommand)]
    pub job: Job,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Job {
    /// Run a command that can write only its workspace and reach no network
    Run(run::Args),
    /// Run a PowerShell script in a confined host, if the config file opens both gates
    Script(script::Args),
    /// Keep and run named PowerShell scripts
    Flow(flow::Args),
    /// Run one of the built-in actions
    Action(action::Args),
    /// Say whether a command should start: allow, ask or deny
    Check(check::Args),
    /// Answer JSON-RPC requests on the standard streams
    Serve(serve::Args),
    /// Be a Model Context Protocol server
    Mcp(mcp::Args),
    /// Print what a command would get, and what enforces it here
    Explain {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Say only whether it could connect to this host, and by which rule
        #[arg(long, value_name = "HOST[:PORT]")]
        host: Vec<String>,
        /// Say only whether it could read or write this path, and by which rule
        #[arg(long)]
        path: Vec<PathBuf>,
        #[command(flatten)]
        policy: PolicyArgs,
    },
    /// Inside a sandbox: join the standard streams to an allowed host, as ssh's ProxyCommand
    Connect {
        /// Its name or address
        host: String,
        /// Its port
        port: u16,
    },
    /// Try each promise on this machine
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// The back end to try
        #[arg(long, value_parser = isolation())]
        isolation: Option<Isolation>,
    },
    /// Remove the private home and temp folders that no run is using, and on Windows the lasting grants
    Clean {
        /// Where they are kept
        #[arg(long, value_name = "DIR")]
        state_dir: Option<PathBuf>,
        /// Take that place from a profile of the config file
        #[arg(long, value_name = "NAME")]
        profile: Option<String>,
    },
    /// As administrator, after each boot: open NUL, the drive roots and the mount manager to commands
    #[cfg(windows)]
    Prepare {
        /// Close them again
        #[arg(long)]
        undo: bool,
    },
    #[cfg(windows)]
    #[command(name = stockade::RELAY, hide = true)]
    Relay { run: String },
    #[command(name = stockade::doctor::ATTEMPT, hide = true)]
    Attempt { args: Vec<OsString> },
}

/// clap's account of a wrong call, with a tip for the commonest: `stockade run ls`.
pub fn complaint(mut wrong: clap::Error) -> String {
    let is_word = wrong.get(ContextKind::InvalidArg).is_some_and(|arg| !arg.to_string().starts_with('-'));
    let is_run = std::env::args_os().nth(1).is_some_and(|job| job == "run");
    if wrong.kind() == ErrorKind::UnknownArgument && is_word && is_run {
        let tip = "put -- before a program and its arguments, or give shell text in quotes after -c";
        wrong.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    wrong.to_string().trim_start_matches("error: ").trim_end().into()
}
