//! `stockade serve`, and the flags that every server has.

use std::path::PathBuf;

use stockade::Refusal;
use stockade_server::{Core, Lane, Options, rpc};

use super::policy_args::PolicyArgs;
use super::print::print_json;

#[derive(clap::Args)]
pub struct ServerArgs {
    /// The lanes to offer
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "command,script,action")]
    lanes: Vec<Lane>,
    /// Let requests choose this PowerShell grant of the config file
    #[arg(long, value_name = "NAME")]
    grant: Vec<String>,
    /// Add what runs, under which plan, and what is denied to this file, as JSON lines
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl ServerArgs {
    /// `door` is what the audit log calls the server.
    pub fn options(self, door: &'static str) -> Options {
        let ServerArgs { lanes, grant, audit_log, policy } = self;
        Options { door, policy: policy.into(), lanes, grants: grant, audit_log }
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// Print the JSON Schema of the protocol, and exit
    #[arg(long)]
    schema: bool,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn main(args: Args) -> Result<i32, Refusal> {
    if args.schema {
        return Ok(print_json(&rpc::schema()).map(|()| 0)?);
    }
    rpc::serve(Core::new(args.server.options("serve"))?)
}
