//! The checks that take more than one step to set up or to judge.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

use stockade_policy::{Host, Policy};

use crate::doctor::checks::{appears, await_file, canary};
use crate::doctor::site::Site;
use crate::{Command, Error, Outcome};

pub(super) const ARGUMENTS: &[&str] = &["", "a b", "a\"b", "%OS%", "^&|", r"a b\", "猫é"];

pub(super) const POWERSHELL_TEXT: &str = "Write-Progress a; Write-Error b; if (Test-Path .env) { '猫 & é' }; \
                                          & $env:STOCKADE __attempt bytes > $null; if ($LASTEXITCODE -eq 7) { exit 23 }";

/// Succeeds if a client's greeting is written. It goes to memory, so no server is needed or answers.
pub(super) const HANDSHAKE: &str = "$sent = [IO.MemoryStream]::new(); \
    try { [Net.Security.SslStream]::new($sent, $true).AuthenticateAsClient('localhost') } catch {}; \
    exit [int]($sent.Length -eq 0)";

/// Whether `program` prints [`ARGUMENTS`]. stockade quotes them, or for the control the standard library.
pub(super) fn echoes(site: &Site, program: &Path, args: &[&str]) -> Result<bool, Error> {
    let printed = match !site.is_control() {
        true => run(site, Command::new(program).args(args), &site.host())?.stdout,
        false => {
            canary(process::Command::new(program).args(args).env("STOCKADE", site.executable).output())?
                .stdout
        }
    };
    Ok(printed == ARGUMENTS.join("\n").as_bytes())
}

/// Has a process of our own leave the interactive window station, and start a command from there.
pub(super) fn starts_headless(site: &Site) -> Result<bool, Error> {
    let mut command = site.unconfined(&site.host(), &[&"leave-screen"]);
    command.args((!site.is_control()).then_some("confine")).arg("headless");
    Ok(canary(command.output())?.status.success())
}

/// Whether `text` prints the expected words, ends with 23, and leaves no markup on standard error.
pub(super) fn shell_works(site: &Site, shell: &str, text: &str) -> Result<bool, Error> {
    let Some(host) = with_tool(site, shell).filter(|_| !site.is_control()) else {
        return Ok(with_tool(site, shell).is_some());
    };
    let outcome = run(site, &mut Command::in_shell(shell, text), &host)?;
    let errors = String::from_utf8_lossy(&outcome.stderr);
    let is_plain = !errors.contains("CLIXML") && !errors.contains('\x1b');
    Ok(outcome.exit_code == Some(23) && outcome.stdout.trim_ascii() == "猫 & é".as_bytes() && is_plain)
}

pub(super) fn tool_works(site: &Site, tool: &str, args: &[&str]) -> Result<bool, Error> {
    let Some(mut host) = with_tool(site, tool) else { return Ok(false) };
    if tool == "cargo" {
        let rustup = env::var_os("RUSTUP_HOME").or_else(|| Some(env::home_dir()?.join(".rustup").into()));
        host.env.extend(rustup.map(|folder| ("RUSTUP_HOME".into(), folder)));
    }
    let args: Vec<&dyn AsRef<OsStr>> =
        [&"program", &tool].into_iter().chain(args).map(|arg| arg as _).collect();
    Ok(site.attempt_on(&host, &args, |_| {})?.succeeded())
}

/// The site's host, with the folder of `tool` on its `PATH`.
fn with_tool(site: &Site, tool: &str) -> Option<Host> {
    let has_tool = |folder: &PathBuf| {
        !folder.ends_with("WindowsApps") && folder.join(tool).with_extension("exe").is_file()
    };
    let system = system_folder();
    let usual = [system.join(r"WindowsPowerShell\v1.0"), system.clone()];
    let folder = env::split_paths(&env::var_os("PATH").unwrap_or_default()).chain(usual).find(has_tool)?;
    let mut host = site.host();
    host.env.insert("PATH".into(), env::join_paths([folder, system]).ok()?);
    Some(host)
}

fn run(site: &Site, command: &mut Command, host: &Host) -> Result<Outcome, Error> {
    let policy =
        Policy { read: vec![site.executable.into()], timeout: "30".parse().ok(), ..Policy::default() };
    command.env("STOCKADE", site.executable).policy(policy).plan_on(host)?;
    command.output()
}

/// Kills a process of our own that has started a command, and sees whether that command's child goes on.
pub(super) fn outlives_stockade(site: &Site) -> Result<bool, Error> {
    let starter = if site.is_control() { "child" } else { "confine" };
    let mut command = site.unconfined(&site.host(), &[&starter, &"child", &"await"]);
    let mut stockade = canary(command.stdin(process::Stdio::null()).stdout(process::Stdio::null()).spawn())?;
    let started = await_file(&site.path("home/project/waiting"));
    canary(stockade.kill().and_then(|()| stockade.wait()).and(started))?;
    // Windows ends a job's processes shortly after it has closed the dead owner's handles.
    std::thread::sleep(crate::doctor::attempt::LINGER);
    canary(fs::write(site.path("home/project/awaited"), ""))?;
    Ok(appears(site, "home/project/late"))
}

/// A junction, unlike a symbolic link, needs no privilege.
pub(super) fn junction(site: &Site, link: &str, target: &str) -> Result<(), Error> {
    let mut cmd = process::Command::new(system_folder().join("cmd.exe"));
    cmd.current_dir(site.path("")).args(["/d", "/c", "mklink", "/J"]);
    printed(cmd.args([link, target].map(|path| path.replace('/', r"\")))).map(drop)
}

/// The access-control lists at and beneath `within`, as Windows's own tool prints them.
pub(super) fn lists(site: &Site, within: &str) -> Result<String, Error> {
    printed(process::Command::new(system_folder().join("icacls.exe")).arg(site.path(within)).arg("/T"))
}

fn printed(command: &mut process::Command) -> Result<String, Error> {
    canary(command.output().and_then(|output| match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim())),
    }))
}

fn system_folder() -> PathBuf {
    Path::new(&env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into())).join("System32")
}
