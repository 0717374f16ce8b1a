//! `stockade run`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use stockade::{Command, Error, Report, Stdio, printable};
use stockade_command::Suggestion;

use super::args::DEFAULTS;
use super::policy_args::PolicyArgs;
use super::print::{print, print_json};

#[derive(clap::Args)]
#[command(override_usage = "stockade run [OPTIONS] (-- PROGRAM [ARGS]... | -c STRING)", after_help = DEFAULTS)]
pub struct Args {
    /// Run this text in a shell
    #[arg(short = 'c', value_name = "STRING", allow_hyphen_values = true, conflicts_with = "program")]
    text: Option<OsString>,
    /// The shell for -c [default: bash, else sh; on Windows pwsh, else powershell, else cmd]
    #[arg(long, value_name = "NAME", requires = "text", conflicts_with = "program")]
    shell: Option<OsString>,
    /// Capture the output, and print the outcome as JSON
    #[arg(long)]
    json: bool,
    /// Write the outcome to a file as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Also record what the kernel refuses, which slows the command
    #[arg(long)]
    trace: bool,
    /// Write a policy file that would allow what was refused, for you to review; - is standard output
    #[arg(long, value_name = "FILE", requires = "trace")]
    suggest: Option<PathBuf>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", last = true, required_unless_present = "text")]
    program: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn main(args: Args) -> Result<i32, Error> {
    let mut command = match (args.text, args.shell) {
        (Some(text), Some(shell)) => Command::in_shell(shell, text),
        (Some(text), None) => Command::shell(text),
        (None, _) => Command::new(&args.program[0]),
    };
    if args.trace {
        command.trace();
    }
    let planned = command.args(args.program.iter().skip(1)).policy(args.policy.into()).stand_in().plan();
    let suggest = args.suggest.as_deref().filter(|path| *path != Path::new("-"));
    let suggest = planned
        .as_ref()
        .ok()
        .zip(suggest)
        .map(|(plan, path)| Report::create(path, Some(plan)))
        .transpose()?;
    // A refusal is reported too, or the last run's outcome would pass for this one's.
    let report = args.report.map(|path| Report::create(&path, planned.as_ref().ok().copied())).transpose();
    let (report, result) = match (planned.map(drop), report) {
        (Err(refusal), report) => (report.unwrap_or_default(), Err(refusal)),
        (Ok(()), report) => {
            (report?, if args.json { command.stdin(Stdio::inherit()).output() } else { command.status() })
        }
    };
    match (report, &result) {
        (Some(report), Ok(outcome)) => report.write(outcome)?,
        (Some(report), Err(error)) => report.write(&json!({ "error": error.refusal() }))?,
        (None, _) => {}
    }
    let outcome = result?;
    if args.json {
        print_json(&outcome)?;
    } else {
        command
            .notes(&outcome)
            .iter()
            .for_each(|note| _ = writeln!(io::stderr(), "stockade: {}", printable(note)));
    }
    match (suggest, Suggestion(&outcome.denials)) {
        (Some(file), suggestion) => file.write_text(&suggestion)?,
        (None, suggestion) if args.suggest.is_some() => print(&suggestion.to_string(), false)?,
        _ => {}
    }
    outcome.exit()
}
