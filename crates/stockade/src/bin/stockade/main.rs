//! The `stockade` command: a thin door to the library.

#![forbid(unsafe_code)]

mod action;
pub(crate) mod args;
mod check;
mod flow;
mod mcp;
mod policy_args;
mod print;
mod run;
mod script;
mod serve;

use std::io::{self, Write};

use clap::Parser;
use serde_json::json;
use stockade::{Answers, Error, Explanation, Policy, Refusal, doctor, printable};

use args::{Cli, Job};
use print::{cannot_print, print, print_json};

/// stockade refused or failed, or was called wrongly.
const REFUSED: i32 = 125;

fn main() {
    let status = match Cli::try_parse() {
        Ok(cli) => do_job(cli.job),
        Err(help) if !help.use_stderr() => {
            help.print().map(|()| 0).map_err(|error| cannot_print(error).into())
        }
        Err(wrong) => Err(Error::Usage(args::complaint(wrong)).into()),
    };
    std::process::exit(status.unwrap_or_else(|refusal| {
        let _ = writeln!(
            io::stderr(),
            "stockade: {}",
            refusal.message.lines().map(printable).collect::<Vec<_>>().join("\n")
        );
        // Read from the raw arguments, because they may be what is wrong.
        if std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json") {
            let _ = print_json(&json!({ "error": refusal }));
        }
        REFUSED
    }))
}

fn do_job(job: Job) -> Result<i32, Refusal> {
    Ok(match job {
        Job::Run(args) => run::main(args)?,
        Job::Script(args) => script::main(args)?,
        Job::Flow(args) => flow::main(args)?,
        Job::Action(args) => action::main(args)?,
        Job::Check(args) => check::main(args)?,
        Job::Serve(args) => serve::main(args)?,
        Job::Mcp(args) => mcp::main(args)?,
        Job::Explain { json, host, path, policy } => match host.is_empty() && path.is_empty() {
            true => print(&Explanation::of(&policy.into())?, json).map(|()| 0)?,
            false => print(&Answers::of(&policy.into(), &host, &path)?, json).map(|()| 0)?,
        },
        Job::Connect { host, port } => stockade::connect_streams(&host, port).map(|()| 0)?,
        Job::Doctor { json, isolation } => {
            let executable = std::env::current_exe()
                .map_err(|source| Error::Io { step: "find stockade itself".into(), source })?;
            let diagnosis = doctor::diagnose(&executable, isolation)?;
            print(&diagnosis, json).map(|()| i32::from(!diagnosis.ok))?
        }
        Job::Clean { state_dir, profile } => {
            let cleaned = stockade::clean(&Policy { state_dir, profile, ..Policy::default() })?;
            print(&cleaned.to_string(), false).map(|()| 0)?
        }
        #[cfg(windows)]
        Job::Prepare { undo } => {
            let verb = if undo { "closed" } else { "opened" };
            let changed = stockade::prepare_host(undo).map_err(Error::from)?;
            let lines: String = changed.iter().map(|name| format!("{verb} {}\n", name.display())).collect();
            print(&if lines.is_empty() { "Nothing to change.\n" } else { &lines }, false).map(|()| 0)?
        }
        #[cfg(windows)]
        Job::Relay { run } => {
            stockade::be_relay(&run).map(|()| 0).map_err(Error::io("relay a connection"))?
        }
        Job::Attempt { args } => doctor::attempt(&args),
    })
}
