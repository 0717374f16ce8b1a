//! `stockade check`.

use std::ffi::OsString;

use stockade::{Error, Policy, Refusal};
use stockade_scan::{Dialect, Subject};

use super::policy_args::PolicyArgs;
use super::print::print;

#[derive(clap::Args)]
#[command(after_help = "Nothing is run. The exit status is 0 whatever the verdict.")]
pub struct Args {
    /// The text to judge
    #[arg(short = 'c', value_name = "STRING", allow_hyphen_values = true)]
    text: OsString,
    /// The shell that would run it: sh, bash, zsh, pwsh, powershell or cmd [default: as for `run`]
    #[arg(long, value_name = "NAME", value_parser = dialect)]
    shell: Option<Dialect>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn main(args: Args) -> Result<i32, Refusal> {
    let host = stockade_command::current_host()?;
    let plan = Policy::from(args.policy).plan(&host).map_err(Error::from)?;
    let text = args.text.to_string_lossy();
    let subject = Subject::Text(&text, args.shell.unwrap_or(Dialect::DEFAULT));
    print(&stockade_scan::check(subject, &plan, host.home().as_deref()), args.json)?;
    Ok(0)
}

fn dialect(shell: &str) -> Result<Dialect, &'static str> {
    Dialect::of(shell).ok_or("only the text of sh and its kin, PowerShell and cmd can be read")
}
