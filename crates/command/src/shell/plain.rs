//! Starts a text that is only a program and plain arguments as bash would, without the time that bash takes.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use stockade_policy::{Access, Plan};

use crate::as_planned;

/// bash's own words. Without arguments, the programs `true` and `false` do the same as its own.
const BUILT_IN: &str = ". : alias bg bind break builtin caller case cd command compgen complete compopt continue \
    coproc declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for \
    function getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read \
    readarray readonly return select set shift shopt source suspend test then time times trap true type typeset \
    ulimit umask unalias unset until wait while";

/// Besides those that start with `BASH`, the variables that bash obeys, or does not pass on as they are.
const HEEDED: &str = "EXECIGNORE IFS LINENO OLDPWD OPTERR OPTIND PPID PS1 PS2 PS4 PWD RANDOM SHELLOPTS SHLVL";

/// The words of `text`, if bash would do no more than execute them. The plan gets the variables that bash exports.
pub(super) fn words(text: &OsStr, plan: &mut Plan) -> Option<Vec<OsString>> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " +,-./:=@_".contains(c);
    let text = text.to_str().filter(|text| text.chars().all(is_plain))?;
    let name = text.split_whitespace().next().filter(|name| !name.contains(['/', '=']))?;
    let steers_bash = |name: &OsString| {
        name.as_encoded_bytes().starts_with(b"BASH") || HEEDED.split(' ').any(|other| name == other)
    };
    let is_built_in = BUILT_IN.split(' ').any(|word| word == name) && !matches!(text, "true" | "false");
    if is_built_in || plan.env.keys().any(steers_bash) {
        return None;
    }
    let program = program(name, plan)?;
    let exported = [("PWD", plan.cwd.clone().into()), ("SHLVL", "0".into()), ("_", program.into())];
    plan.env.extend(exported.map(|(name, value)| (name.into(), value)));
    Some(text.split_whitespace().map(Into::into).collect())
}

/// Where `PATH` leads, if that is to machine code that no command can change. bash has its own ways with the rest.
fn program(name: &str, plan: &Plan) -> Option<PathBuf> {
    let folders = std::env::split_paths(plan.env.get(OsStr::new("PATH"))?);
    // In a folder that commands write, a link would have the host tell what exists at its other end. And
    // their `/tmp` may not be the host's.
    let is_fixed = |folder: &PathBuf| {
        let planned = as_planned(plan, folder);
        folder.is_absolute() && plan.access(&planned) != Access::Write && !planned.starts_with("/tmp")
    };
    let file = folders.take_while(is_fixed).map(|folder| folder.join(name)).find(|file| file.exists())?;
    let real = file.canonicalize().ok().filter(|real| plan.access(real) == Access::Read)?;
    real.metadata().ok().filter(|it| it.is_file() && it.permissions().mode() & 0o001 != 0)?;
    let mut start = [0; 4];
    // A lease that another run holds on it must not stall this one.
    let opened = rustix::fs::open(real, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?;
    File::from(opened).read_exact(&mut start).ok()?;
    (start == *b"\x7fELF").then_some(file)
}
