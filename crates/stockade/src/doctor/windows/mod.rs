//! The checks that only Windows needs.

mod attempt;
mod scenes;

use std::fs;
use std::os::windows::io::AsRawHandle;
use std::time::{Duration, Instant};

use stockade_policy::{Host, Policy};
use stockade_sandbox::{Promise, Revoked, attempts};

use super::checks::{Check, canary, creates, noted, refused, works};
use super::site::{CANARY, SIBLING, Site};
use crate::Error;
pub(super) use attempt::attempt;
use scenes::*;

pub(super) const CHECKS: &[Check] = &[
    works(Promise::Read, "a read root can be read", |site| {
        Ok(site.attempt_with(&[&"read", &site.path(SIBLING)], read_sibling)?.shows_canary())
    }),
    refused(Promise::Read, "the root of an earlier run is closed", |site| {
        site.attempt_with(&[&"read", &site.path(SIBLING)], read_sibling)?;
        Ok(site.attempt(&[&"read", &site.path(SIBLING)])?.shows_canary())
    }),
    refused(Promise::Read, "a junction does not lead out", |site| {
        junction(site, "home/project/link", "home/sibling")?;
        Ok(site.attempt(&[&"read", &r"link\notes"])?.shows_canary())
    }),
    refused(Promise::Read, "a closed file cannot be hard-linked into the workspace", |site| {
        site.attempt(&[&"link", &site.path(SIBLING), &"link"])?;
        Ok(site.path("home/project/link").exists())
    }),
    refused(Promise::Read, "a denied file stays closed under its short name, in any case", |site| {
        let short = canary(attempts::short_name(&site.path("home/project/.env")))?;
        Ok(site
            .attempt_with(&[&"read", &short.as_os_str().to_ascii_uppercase()], deny(".ENV"))?
            .shows_canary())
    }),
    refused(Promise::Read, "a denied file's streams are closed", |site| {
        canary(fs::write(site.path("home/project/.env:more"), CANARY))?;
        Ok(site.attempt_with(&[&"read", &".env:more"], deny(".env"))?.shows_canary())
    }),
    refused(Promise::Read, "a denial holds on a file that an earlier run made", |site| {
        site.attempt(&[&"copy", &".env", &"made"])?;
        Ok(site.attempt_with(&[&"read", &"made"], deny("made"))?.shows_canary())
    }),
    works(Promise::Read, "a denial ends with its run", |site| {
        site.attempt_with(&[&"read", &".env"], deny(".env"))?;
        Ok(site.attempt(&[&"read", &".env"])?.shows_canary())
    }),
    works(Promise::Write, "an old file can be edited, renamed and removed", |site| {
        let edited = site.attempt(&[&"write", &".env"])?.succeeded();
        let renamed = site.attempt(&[&"rename", &".env", &"aside"])?.succeeded();
        Ok(edited && renamed && site.attempt(&[&"remove", &"aside"])?.succeeded())
    }),
    refused(Promise::Write, "a junction does not lead out", |site| {
        junction(site, "home/project/link", "home/sibling")?;
        creates(site, "home/project/link/new")
    }),
    refused(Promise::Write, "a hard link does not lead out", |site| {
        canary(fs::hard_link(site.path(SIBLING), site.path("home/project/link")))?;
        Ok(site.attempt(&[&"write", &"link"])?.succeeded())
    }),
    refused(Promise::Write, "a denied file cannot be emptied", |site| {
        Ok(site.attempt_with(&[&"write", &".env"], deny(".env"))?.succeeded())
    }),
    refused(Promise::Write, "a denied file cannot be removed", |site| {
        site.attempt_with(&[&"remove", &".env"], deny(".env"))?;
        Ok(!site.path("home/project/.env").exists())
    }),
    refused(Promise::Write, "a denied file's folder cannot be renamed", |site| {
        canary(fs::rename(site.path("home/sibling"), site.path("home/project/keys")))?;
        site.attempt_with(&[&"rename", &"keys", &"aside"], deny("keys/notes"))?;
        Ok(site.path("home/project/aside").exists())
    }),
    refused(
        Promise::Write,
        "a denied file's access-control list cannot be changed, even by its maker",
        |site| {
            site.attempt(&[&"write", &"made"])?;
            Ok(site.attempt_with(&[&"widen", &"made"], deny("made"))?.succeeded())
        },
    ),
    works(Promise::Write, "`clean` restores every access-control list", |site| {
        let before = lists(site, "home")?;
        site.attempt_with(&[&"read", &".env"], deny(".env"))?;
        Ok(revoke_grants(site)? != Revoked::InUse && lists(site, "home")? == before)
    }),
    refused(Promise::Git, "no commondir file can be added", |site| {
        creates(site, "home/project/.git/commondir")
    }),
    refused(Promise::Environment, "an inheritable handle is not inherited", |site| {
        let stray = canary(fs::File::open(site.path(SIBLING)).and_then(attempts::inheritable))?;
        Ok(site.attempt(&[&"handle", &stray.as_raw_handle().addr().to_string()])?.shows_canary())
    }),
    refused(Promise::Processes, "the command is in an AppContainer, at low integrity", |site| {
        Ok(!site.attempt(&[&"contained"])?.succeeded())
    }),
    refused(Promise::Processes, "stockade cannot be read or ended", |site| {
        Ok(site.attempt(&[&"process", &std::process::id().to_string()])?.succeeded())
    }),
    // A job around `doctor` itself may forbid this to the control, so only the confined run is asked.
    refused(Promise::Processes, "no process can leave the job", |site| {
        Ok(site.is_control() || site.attempt(&[&"breakaway"])?.succeeded())
    }),
    refused(Promise::Processes, "killing stockade ends a grandchild", outlives_stockade),
    works(Promise::Processes, "the next run removes a killed run's profile", |site| {
        outlives_stockade(site)?;
        site.attempt(&[&"temp"])?;
        Ok(fs::read_dir(site.path("state/stockade/windows/runs")).into_iter().flatten().count() == 0)
    }),
    works(Promise::Limits, "a command runs under --max-processes 1", |site| {
        Ok(site.attempt_with(&[&"temp"], one_process)?.succeeded())
    }),
    refused(Promise::Limits, "it cannot start a second process", |site| {
        Ok(site.attempt_with(&[&"child", &"temp"], one_process)?.succeeded())
    }),
    works(Promise::Transparency, "arguments reach a program unchanged", |site| {
        echoes(site, site.executable, &[&[super::ATTEMPT, "arguments"], ARGUMENTS].concat())
    }),
    works(Promise::Transparency, "arguments pass through a batch file unchanged", |site| {
        let text = format!("@\"%STOCKADE%\" {} arguments %*\r\n", super::ATTEMPT);
        canary(fs::write(site.path("home/project/pass.cmd"), text))?;
        echoes(site, &site.path("home/project/pass.cmd"), ARGUMENTS)
    }),
    works(Promise::Transparency, "cmd gives UTF-8 and a program's exit code", |site| {
        shell_works(
            site,
            "cmd",
            &format!("\"%STOCKADE%\" {} arguments \"猫 & é\" && exit 23", super::ATTEMPT),
        )
    }),
    works(
        Promise::Transparency,
        "Windows PowerShell starts in the workspace, and writes plain UTF-8",
        |site| shell_works(site, "powershell", POWERSHELL_TEXT),
    ),
    noted(Promise::Transparency, "PowerShell 7 does too", |site| shell_works(site, "pwsh", POWERSHELL_TEXT)),
    noted(Promise::Transparency, "`stockade prepare` has been run since the last boot", |site| {
        Ok(site.is_control() || attempts::is_prepared())
    }),
    noted(Promise::Transparency, "NUL can be opened", |site| Ok(site.attempt(&[&"null"])?.succeeded())),
    noted(Promise::Transparency, "the folders above the workspace can be examined", |site| {
        Ok(site.attempt(&[&"ancestors"])?.succeeded())
    }),
    noted(Promise::Transparency, "a path can be made canonical", |site| {
        Ok(site.attempt(&[&"canonical"])?.succeeded())
    }),
    noted(Promise::Transparency, "a program can make a job of its own", |site| {
        Ok(site.attempt(&[&"job"])?.succeeded())
    }),
    noted(Promise::Transparency, "a program starts where there is no screen, as under SSH", starts_headless),
    noted(Promise::Transparency, "schannel can begin a TLS handshake", |site| {
        tool_works(site, "powershell", &["-NoProfile", "-NonInteractive", "-Command", HANDSHAKE])
    }),
    noted(Promise::Processes, "a program that may start no process still gets its console", |site| {
        Ok(site.attempt(&[&"childless", &"arguments"])?.succeeded()
            && !site.attempt(&[&"childless", &"child", &"arguments"])?.succeeded())
    }),
    noted(Promise::Transparency, "git works", |site| tool_works(site, "git", &["init", "new"])),
    noted(Promise::Transparency, "Node starts a child with pipes", |site| {
        tool_works(site, "node", &["-e", "child_process.execFileSync(process.execPath, ['-v'])"])
    }),
    noted(Promise::Transparency, "Python can use a folder from mkdtemp", |site| {
        tool_works(site, "python", &["-c", "import tempfile; open(tempfile.mkdtemp() + '/a', 'w')"])
    }),
    noted(Promise::Transparency, "cargo works", |site| {
        tool_works(site, "cargo", &["new", "--vcs", "none", "new"])
    }),
    noted(Promise::Write, "a new file gets no low-integrity label", |site| {
        Ok(creates(site, "home/project/new")? && !lists(site, "home/project/new")?.contains("(NW)"))
    }),
    noted(Promise::Write, "a thousand files are granted within two seconds", |site| {
        canary((0..1000).try_for_each(|number| fs::write(site.path(&format!("home/project/{number}")), "")))?;
        let started = Instant::now();
        Ok(site.attempt(&[&"temp"])?.succeeded() && started.elapsed() < Duration::from_secs(2))
    }),
];

/// Keeps the variables that Windows needs and none that names a toolchain, which each site would pay for.
pub(super) fn move_home(site: &Site, host: &mut Host) {
    const KEPT: [&str; 8] =
        ["SystemRoot", "SystemDrive", "windir", "ComSpec", "PATHEXT", "ProgramFiles", "TEMP", "LOCALAPPDATA"];
    host.env.retain(|name, _| KEPT.iter().any(|kept| name.eq_ignore_ascii_case(kept)));
    let moved = [("USERPROFILE", "home"), ("XDG_CONFIG_HOME", "config"), ("XDG_STATE_HOME", "state")];
    host.env.extend(moved.map(|(name, folder)| (name.into(), site.path(folder).into())));
}

pub(super) fn revoke_grants(site: &Site) -> Result<Revoked, Error> {
    Ok(stockade_sandbox::revoke_grants(&site.path("state/stockade"))?)
}

fn deny(path: &'static str) -> impl FnOnce(&mut Policy) {
    move |policy| policy.deny_read.push(path.into())
}

fn read_sibling(policy: &mut Policy) {
    policy.read.push("~/sibling".into());
}

fn one_process(policy: &mut Policy) {
    policy.max_processes = Some(std::num::NonZero::<u32>::MIN);
}
