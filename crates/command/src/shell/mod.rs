//! Turns a command's text into the call of a shell.

#[cfg(target_os = "linux")]
mod plain;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use stockade_policy::Plan;

use crate::Error;

/// Runs the text that it finds in the environment, where no layer of quoting can alter it.
const POWERSHELL_PRELUDE: &str = include_str!("prelude.ps1");

/// cmd writes in the console's code page. Opening `NUL` may be refused, so the reply goes to a file.
const CMD_PRELUDE: &str = r#""%SystemRoot%\System32\chcp.com" 65001 >"%TEMP%\chcp.txt" 2>&1 & "#;

/// A shell, and the arguments that make it run a text.
pub(crate) struct Invocation {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// What the outcome calls the shell.
    pub name: String,
}

impl Invocation {
    /// The call of `shell`, or of the default one. It adds to the plan's variables what the shell needs.
    /// `has_env` says that some of those are the command's own, and not the operator's.
    pub fn of(
        shell: Option<&OsStr>,
        text: &OsStr,
        more: &[OsString],
        #[cfg_attr(not(target_os = "linux"), expect(unused_variables))] has_env: bool,
        plan: &mut Plan,
    ) -> Result<Self, Error> {
        let program = shell.map_or_else(|| default(plan), Into::into);
        let name = Path::new(&program).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        #[cfg(target_os = "linux")]
        if shell.is_none() && name == "bash" && more.is_empty() {
            // Without it, bash asks the name service for the user's.
            plan.env.entry("SHELL".into()).or_insert_with(|| program.clone());
            // A `PATH` of the command's choice would have the host searched for it.
            if !has_env && let Some(mut args) = plain::words(text, plan) {
                return Ok(Invocation { program: args.remove(0), args, name });
            }
        }
        let args = match name.to_ascii_lowercase().as_str() {
            "pwsh" | "pwsh-preview" | "powershell" | "cmd" if !more.is_empty() => {
                return Err(Error::Usage(format!(
                    "{name} would run further arguments as code; put them in the text"
                )));
            }
            "pwsh" | "pwsh-preview" | "powershell" => powershell(text, plan),
            "cmd" => vec![
                "/d".into(),
                "/s".into(),
                "/c".into(),
                [CMD_PRELUDE.as_ref(), text].into_iter().collect(),
            ],
            _ => ["-c".into(), text.into()].into_iter().chain(more.iter().cloned()).collect(),
        };
        Ok(Invocation { program, args, name })
    }
}

/// `-Command`, because `-EncodedCommand` makes Windows PowerShell write CLIXML, and `-File` needs a file.
fn powershell(text: &OsStr, plan: &mut Plan) -> Vec<OsString> {
    let mut set = |name: &str, value: &OsStr| plan.env.insert(name.into(), value.into());
    set("STOCKADE_TEXT", text);
    set("STOCKADE_FOLDER", plan.cwd.as_ref());
    for (name, value) in
        [("NO_COLOR", "1"), ("POWERSHELL_TELEMETRY_OPTOUT", "1"), ("POWERSHELL_UPDATECHECK", "Off")]
    {
        plan.env.entry(name.into()).or_insert_with(|| value.into());
    }
    if cfg!(windows) {
        // Its usual place is new for each run, and without it finding a cmdlet means reading every module.
        let cache = plan.private.temp.join("ModuleAnalysisCache");
        plan.env.entry("PSMODULEANALYSISCACHEPATH".into()).or_insert_with(|| cache.into());
    }
    let code = POWERSHELL_PRELUDE.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let policy = if cfg!(windows) { &["-ExecutionPolicy", "Bypass"][..] } else { &[] };
    let flags = ["-NoLogo", "-NoProfile", "-NonInteractive"].iter().chain(policy).chain(&["-Command"]);
    flags.map(OsString::from).chain([code.collect::<Vec<_>>().join("\n").into()]).collect()
}

/// Models write for bash, so plain sh is only for systems that have nothing else.
#[cfg(unix)]
fn default(_: &Plan) -> OsString {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }.into()
}

/// The newest PowerShell that can start in an AppContainer, which one from the Store cannot; else cmd.
#[cfg(windows)]
fn default(plan: &Plan) -> OsString {
    let variable = |name: &str| plan.env.get(OsStr::new(name));
    let beneath = |name, rest: &str| variable(name).map(|folder| Path::new(folder).join(rest));
    let on_path =
        variable("PATH").into_iter().flat_map(std::env::split_paths).map(|folder| folder.join("pwsh.exe"));
    let usual = [
        beneath("PROGRAMFILES", r"PowerShell\7\pwsh.exe"),
        beneath("SYSTEMROOT", r"System32\WindowsPowerShell\v1.0\powershell.exe"),
    ];
    let can_start = |file: &std::path::PathBuf| {
        plan.access(file) > stockade_policy::Access::None
            && !file.iter().any(|name| name.eq_ignore_ascii_case("WindowsApps"))
    };
    let files = on_path.chain(usual.into_iter().flatten()).filter(|file| file.is_absolute());
    files
        .flat_map(|file| stockade_policy::Host::real_path(&file))
        .find(can_start)
        .map_or("cmd".into(), Into::into)
}
