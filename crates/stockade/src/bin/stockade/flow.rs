//! `stockade flow`.

use std::path::PathBuf;

use stockade::script::{
    AddFlow, DeleteFlow, EditFlow, Flow, FlowList, Parameter, Run, RunFlow, Saved, ShowFlow, TestFlow,
};
use stockade::{Cancel, Error, Refusal, printable};

use super::print::{print, print_json};
use super::script::{RunArgs, read, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    job: Job,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Job {
    /// List the flows
    List,
    /// Print a flow
    Show {
        /// The flow's name
        name: String,
        /// An earlier revision
        #[arg(long, value_name = "N")]
        revision: Option<u32>,
    },
    /// Save a script under a new name
    Add {
        /// The flow's name
        name: String,
        /// The script, or - for standard input
        file: PathBuf,
        /// Required. Where it came from: generated, imported, edited, seed or manual
        #[arg(long, value_name = "ORIGIN")]
        provenance: Option<String>,
        #[command(flatten)]
        draft: Draft,
    },
    /// Save a .ps1 file, with the provenance `imported`
    Import {
        /// The script
        file: PathBuf,
        /// The flow's name [default: the file's]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        draft: Draft,
    },
    /// Save a new revision of a flow
    Edit {
        /// The flow's name
        name: String,
        /// The new script, or - for standard input
        file: Option<PathBuf>,
        #[command(flatten)]
        draft: Draft,
    },
    /// Run a script as a flow, and save nothing
    Test {
        /// The script, or - for standard input
        file: PathBuf,
        /// Required. Where it came from: generated, imported, edited, seed or manual
        #[arg(long, value_name = "ORIGIN")]
        provenance: Option<String>,
        #[command(flatten)]
        declared: Declared,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Run a flow
    Run {
        /// The flow's name
        name: String,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Remove a flow and its earlier revisions
    Delete {
        /// The flow's name
        name: String,
    },
}

#[derive(clap::Args)]
struct Declared {
    /// A parameter: NAME:TYPE, NAME?:TYPE if optional, or NAME:TYPE=DEFAULT. TYPE is string, number, boolean or path
    #[arg(long, value_name = "PARAMETER")]
    declare: Vec<Parameter>,
}

#[derive(clap::Args)]
#[command(mut_group("RunArgs", |group| group.requires("run_first")))]
struct Draft {
    /// What the flow does
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    #[command(flatten)]
    declared: Declared,
    /// Run it first, and save it only if that succeeds
    #[arg(long = "run")]
    run_first: bool,
    #[command(flatten)]
    run: RunArgs,
}

impl Draft {
    fn trial(&self) -> Result<Option<Run>, Error> {
        self.run_first.then(|| self.run.run()).transpose()
    }

    fn add(self, name: String, script: String, provenance: Option<String>) -> Result<Saved, Refusal> {
        let (run, description) = (self.trial()?, self.description.unwrap_or_default());
        let request =
            AddFlow { name, script, provenance, description, parameters: self.declared.declare, run };
        self.run.lane()?.add_flow(&request, &Cancel::default())
    }
}

pub fn main(Args { job, json }: Args) -> Result<i32, Refusal> {
    let (lane, cancel) = (|| RunArgs::default().lane(), &Cancel::default());
    Ok(match job {
        Job::List => tell(&lane()?.list_flows()?, json, listing)?,
        Job::Show { name, revision } => tell(&lane()?.show_flow(&ShowFlow { name, revision })?, json, page)?,
        Job::Delete { name } => tell(&lane()?.delete_flow(&DeleteFlow { name })?, json, |()| String::new())?,
        Job::Add { name, file, provenance, draft } => {
            saved(&draft.add(name, read(&file)?, provenance)?, json)?
        }
        Job::Import { file, name, draft } => {
            let stem = file.file_stem().unwrap_or_default().to_string_lossy().replace([' ', '.'], "-");
            saved(&draft.add(name.unwrap_or(stem), read(&file)?, Some("imported".into()))?, json)?
        }
        Job::Edit { name, file, draft } => {
            let (script, run) = (file.as_deref().map(read).transpose()?, draft.trial()?);
            let parameters = Some(draft.declared.declare).filter(|declared| !declared.is_empty());
            let request = EditFlow { name, script, description: draft.description, parameters, run };
            saved(&draft.run.lane()?.edit_flow(&request, cancel)?, json)?
        }
        Job::Test { file, provenance, declared, run } => {
            let request =
                TestFlow { script: read(&file)?, provenance, parameters: declared.declare, run: run.run()? };
            show(&run.lane()?.test_flow(&request, cancel)?, json)?
        }
        Job::Run { name, run } => {
            let Run { parameters, grant, timeout_ms } = run.run()?;
            show(&run.lane()?.run_flow(&RunFlow { name, parameters, grant, timeout_ms }, cancel)?, json)?
        }
    })
}

fn tell<T: serde::Serialize>(value: &T, json: bool, text: impl Fn(&T) -> String) -> Result<i32, Error> {
    if json { print_json(value) } else { print(&text(value), false) }.map(|()| 0)
}

fn saved(saved: &Saved, json: bool) -> Result<i32, Error> {
    match &saved.outcome {
        _ if json => print_json(saved).map(|()| saved.flow.is_none().into()),
        Some(outcome) if saved.flow.is_none() => {
            show(outcome, false).inspect(|_| eprintln!("stockade: the run failed, so nothing was saved"))
        }
        Some(outcome) => show(outcome, false),
        None => Ok(0),
    }
}

fn listing(FlowList { flows }: &FlowList) -> String {
    let width = flows.iter().map(|flow| flow.name.len()).max().unwrap_or_default();
    let lines =
        flows.iter().map(|flow| format!("{:width$}  {:9}  {}", flow.name, flow.provenance, flow.description));
    lines.map(|line| printable(line.trim_end()) + "\n").collect()
}

/// The script, under comments. Control characters are escaped, since they could hide a part of it from its reader.
fn page(flow: &Flow) -> String {
    let Flow { name, revision, provenance, origin, .. } = flow;
    let heading = format!("{name}, revision {revision}: {provenance} (first {origin}). {}", flow.description);
    let parameters = flow.parameters.iter().map(|parameter| serde_json::json!(parameter).to_string());
    let comments =
        [heading].into_iter().chain(parameters).map(|line| format!("# {}\n", printable(line.trim_end())));
    // To PowerShell a carriage return alone ends a line too, and with it a comment.
    let script = flow.script.replace("\r\n", "\n").replace('\r', "\n");
    let script =
        script.lines().map(|line| line.split('\t').map(printable).collect::<Vec<_>>().join("\t") + "\n");
    comments.chain(script).collect()
}
