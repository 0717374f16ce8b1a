//! `stockade mcp`.

use std::net::IpAddr;
use std::path::PathBuf;

use stockade::Refusal;
use stockade_mcp::{Http, Mode};

use super::serve::ServerArgs;

#[derive(clap::Args)]
pub struct Args {
    /// What the user is asked about: safe, trusted or dangerous. Every mode is confined
    #[arg(long, value_name = "MODE", default_value = "safe")]
    permission_mode: Mode,
    /// Serve streamable HTTP at /mcp, in place of the standard streams
    #[arg(long)]
    http: bool,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", requires = "http")]
    host: IpAddr,
    /// The port to listen on; 0 is any free one
    #[arg(long, value_name = "N", default_value = "8000", requires = "http")]
    port: u16,
    /// The file with the bearer token, which is made if it is missing [default: a new token for each start]
    #[arg(long, value_name = "FILE", requires = "http")]
    auth_token_file: Option<PathBuf>,
    /// Also accept this name in the Host and Origin headers
    #[arg(long, value_name = "NAME", requires = "http")]
    server_name: Vec<String>,
    #[command(flatten)]
    server: ServerArgs,
}

pub fn main(args: Args) -> Result<i32, Refusal> {
    let http = Http {
        address: (args.host, args.port).into(),
        token_file: args.auth_token_file,
        names: args.server_name,
    };
    stockade_mcp::serve(args.server.options("mcp"), args.permission_mode, args.http.then_some(http))
}
