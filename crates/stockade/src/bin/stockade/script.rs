//! `stockade script`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use stockade::script::{Grants, Lane, Options, Request, Run, read_script};
use stockade::{Cancel, Error, Isolation, Limit, Outcome, Policy, Refusal, Seconds, Status};

use super::policy_args::isolation;
use super::print::{cannot_print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// The script, or - for standard input
    file: PathBuf,
    /// Required. Where it came from: generated, imported, edited, seed or manual
    #[arg(long, value_name = "ORIGIN")]
    provenance: Option<String>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "The run")]
pub struct RunArgs {
    /// A value for the script's param() block
    #[arg(long, value_name = "NAME=VALUE")]
    param: Vec<String>,
    /// Values of any type, as a JSON object
    #[arg(long, value_name = "JSON")]
    params: Option<String>,
    /// A grant of the config file [default: powershell.defaultGrant, else none]
    #[arg(long, value_name = "NAME")]
    grant: Option<String>,
    /// Grant nothing, even if there is a default grant
    #[arg(long, conflicts_with = "grant")]
    no_grant: bool,
    /// End the script after this time [default: 30]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<Seconds>,
    /// The back end
    #[arg(long, value_parser = isolation())]
    isolation: Option<Isolation>,
    /// Where to keep the host's private folder
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl RunArgs {
    pub fn lane(&self) -> Result<Lane, Refusal> {
        Lane::new(Options {
            policy: Policy {
                isolation: self.isolation,
                state_dir: self.state_dir.clone(),
                ..Policy::default()
            },
            grants: if self.no_grant { Grants::default() } else { Grants::Any },
            pool: false,
        })
    }

    pub fn run(&self) -> Result<Run, Error> {
        let mut parameters: Map<String, Value> = serde_json::from_str(self.params.as_deref().unwrap_or("{}"))
            .map_err(|error| Error::Usage(format!("--params is not a JSON object: {error}")))?;
        for pair in &self.param {
            let (name, value) = pair
                .split_once('=')
                .ok_or_else(|| Error::Usage(format!("--param {pair}: write NAME=VALUE")))?;
            if parameters.insert(name.into(), value.into()).is_some() {
                return Err(Error::Usage(format!("the parameter `{name}` is given twice")));
            }
        }
        let timeout_ms = self.timeout.map(|time| time.0.as_millis().max(1) as u64);
        Ok(Run { parameters, grant: self.grant.clone(), timeout_ms })
    }
}

pub fn main(args: Args) -> Result<i32, Refusal> {
    let Run { parameters, grant, timeout_ms } = args.run.run()?;
    let (script, provenance) = (read(&args.file)?, args.provenance);
    let request = Request { script, provenance, parameters, grant, timeout_ms, ..Request::default() };
    Ok(show(&args.run.lane()?.run(&request, &Cancel::default())?, args.json)?)
}

pub fn read(path: &Path) -> Result<String, Refusal> {
    if path == "-" {
        return read_script(io::stdin(), "standard input");
    }
    let name = path.to_string_lossy();
    read_script(
        File::open(path).map_err(|error| Error::Usage(format!("cannot read {name}: {error}")))?,
        &name,
    )
}

/// Prints an outcome, and returns the status to exit with.
pub fn show(outcome: &Outcome, json: bool) -> Result<i32, Error> {
    if json {
        print_json(outcome)?;
    } else {
        io::stdout().write_all(&outcome.stdout).and_then(|()| io::stdout().flush()).map_err(cannot_print)?;
        let notes = [
            (outcome.status == Status::TimedOut, "the script timed out"),
            (
                outcome.limit == Some(Limit::Memory),
                "the script went over its memory; a grant's `memory` raises it",
            ),
            (outcome.limit == Some(Limit::Processes), "the script started too many programs at once"),
            (outcome.truncated, "the output was cut short; a grant's `maxOutput` keeps more"),
        ];
        let mut errors = io::stderr();
        let _ = errors.write_all(&outcome.stderr);
        notes.iter().filter(|note| note.0).for_each(|(_, note)| _ = writeln!(errors, "stockade: {note}"));
    }
    // Unix keeps only the low byte of a status, which must not turn a failure into a success.
    Ok(match outcome.exit_status() {
        status if cfg!(unix) && status != 0 && status % 256 == 0 => 1,
        status => status,
    })
}
