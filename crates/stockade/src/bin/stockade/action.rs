//! `stockade action`.

use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::process::{Command, Stdio};

use serde_json::{Map, Value, json};
use stockade::{Cancel, Error, Policy, Refusal, printable};
use stockade_actions::{ACTIONS, Action, Answer, Lane, Request, summary};

use super::policy_args::PolicyArgs;
use super::print::{print, print_json};

const TIMED_OUT: i32 = 124;

#[derive(clap::Args)]
#[command(override_usage = "stockade action [OPTIONS] (--list | NAME)")]
pub struct Args {
    /// The action, such as listFiles
    #[arg(required_unless_present = "list")]
    name: Option<String>,
    /// List the actions; with --json, also their schemas
    #[arg(long, conflicts_with_all = ["name", "params", "yes"])]
    list: bool,
    /// The parameters, such as '{"path": "."}'
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    params: Option<Map<String, Value>>,
    /// Confirm an action that changes things
    #[arg(long)]
    yes: bool,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    /// Be the process that stays behind for a started program
    #[arg(long, hide = true)]
    keeper: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn main(args: Args) -> Result<i32, Refusal> {
    let Some(name) = args.name else {
        return Ok(if args.json { print_json(&ACTIONS) } else { print(&summary(), false) }.map(|()| 0)?);
    };
    let mut request = Request { name, parameters: args.params.unwrap_or_default(), confirmed: args.yes };
    if args.keeper {
        return keep(&request, args.policy.into());
    }
    let action = Action::named(&request.name)?;
    action.check(&request.parameters)?;
    request.confirmed |= action.needs_confirmation && !args.yes && ask(&request);
    let answer = match request.name == "startProcess" && request.confirmed {
        true => call_keeper(args.yes),
        false => run(&request, args.policy.into()).map(|(_, answer)| answer),
    };
    let answer = match answer {
        Err(refusal) if refusal.code == "timedOut" => {
            let _ = writeln!(io::stderr(), "stockade: {}", refusal.message);
            args.json.then(|| print_json(&json!({ "error": refusal }))).transpose()?;
            return Ok(TIMED_OUT);
        }
        answer => answer?,
    };
    match print(&answer, args.json) {
        // As in `stockade action listFiles | head`.
        Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => return Ok(0),
        printed => printed?,
    }
    if answer.truncated && !args.json && !io::stdout().is_terminal() {
        let _ = writeln!(io::stderr(), "stockade: the result was cut short");
    }
    Ok(0)
}

fn run(request: &Request, policy: Policy) -> Result<(Lane, Answer), Refusal> {
    let host = stockade_command::current_host()?;
    let plan = policy.plan(&host).map_err(Error::from)?;
    let lane = Lane::new(host);
    lane.run(request, &plan, &Cancel::default()).map(|answer| (lane, answer))
}

/// Only a person at a terminal is asked, and only a yes counts.
fn ask(request: &Request) -> bool {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return false;
    }
    let mut question = format!("{}\n", request.name);
    for (name, value) in &request.parameters {
        // A long text must not push the path off the screen.
        let text = printable(&value.to_string());
        let shown =
            if matches!(&**name, "content" | "data") { text.floor_char_boundary(400) } else { text.len() };
        question += &format!("  {name}: {}{}\n", &text[..shown], if shown < text.len() { "..." } else { "" });
    }
    let mut reply = String::new();
    let asked =
        write!(io::stderr(), "{question}Run it? [y/N] ").and_then(|()| io::stdin().read_line(&mut reply));
    asked.is_ok() && matches!(&*reply.trim().to_lowercase(), "y" | "yes")
}

/// A run ends with its owner, and this process is about to end. So a second stockade, with the same
/// arguments, starts the program, answers in one line, and stays as long as the program does.
fn call_keeper(has_yes: bool) -> Result<Answer, Refusal> {
    let call = || {
        let mut keeper = Command::new(std::env::current_exe()?);
        keeper
            .args(["action", "--keeper"])
            .args((!has_yes).then_some("--yes"))
            .args(std::env::args_os().skip(2));
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(&mut keeper, DETACHED_PROCESS);
        let (reader, writer) = io::pipe()?;
        keeper.stdin(Stdio::null()).stdout(writer).stderr(Stdio::null()).spawn()?;
        drop(keeper);
        let line =
            BufReader::new(reader).lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))?;
        Ok(match serde_json::from_str::<Result<Answer, (String, String, bool)>>(&line)? {
            Ok(answer) => Ok(answer),
            Err((code, message, retryable)) => Err(Refusal { code: code.leak(), message, retryable }),
        })
    };
    call().map_err(Error::io("start the program's keeper"))?
}

#[cfg(windows)]
const DETACHED_PROCESS: u32 = 0x8;

fn keep(request: &Request, policy: Policy) -> Result<i32, Refusal> {
    // The program is to outlive the terminal too.
    #[cfg(unix)]
    let _ = rustix::process::setsid();
    match run(request, policy) {
        Ok((lane, answer)) => print_json(&json!({ "Ok": answer })).map(|()| lane.wait()),
        Err(refusal) => print_json(&json!({ "Err": (refusal.code, refusal.message, refusal.retryable) })),
    }?;
    Ok(0)
}
