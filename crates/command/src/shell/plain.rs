//! Starts a text that is only a program and plain arguments as bash would, without the time that bash takes.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use stockade_policy::{Access, Plan};

/// bash's own words. As in make, `true` and `false` are left to the programs, which do the same.
const BUILT_IN: &str = ". : alias bg bind break builtin caller case cd command compgen complete compopt continue \
    coproc declare dirs disown do done echo elif else enable esac eval exec exit export fc fg fi for function \
    getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray \
    readonly return select set shift shopt source suspend test then time times trap type typeset ulimit umask \
    unalias unset until wait while";

/// The words of `text`, if bash would do no more than execute them. The plan gets the variables that bash exports.
pub(super) fn words(text: &OsStr, plan: &mut Plan) -> Option<Vec<OsString>> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " +,-./:=@_".contains(c);
    let text = text.to_str().filter(|text| text.chars().all(is_plain))?;
    let name = text.split_whitespace().next().filter(|name| !name.contains(['/', '=']))?;
    let steers_bash = |name: &OsString| {
        name.as_encoded_bytes().starts_with(b"BASH")
            || ["SHELLOPTS", "EXECIGNORE", "OLDPWD", "PWD", "SHLVL"].iter().any(|other| name == other)
    };
    if BUILT_IN.split(' ').any(|word| word == name) || plan.env.keys().any(steers_bash) {
        return None;
    }
    let program = program(name, plan)?;
    let exported = [("PWD", plan.cwd.clone().into()), ("SHLVL", "0".into()), ("_", program.into())];
    plan.env.extend(exported.map(|(name, value)| (name.into(), value)));
    Some(text.split_whitespace().map(Into::into).collect())
}

/// Where `PATH` leads, if that is to machine code that no command can change. bash has its own ways with the rest.
fn program(name: &str, plan: &Plan) -> Option<PathBuf> {
    let mut files = std::env::split_paths(plan.env.get(OsStr::new("PATH"))?).map(|folder| folder.join(name));
    let file = files.find(|file| file.is_relative() || file.exists()).filter(|file| file.is_absolute())?;
    let real = file.canonicalize().ok().filter(|real| plan.access(real) == Access::Read)?;
    real.metadata().ok().filter(|it| it.is_file() && it.permissions().mode() & 0o001 != 0)?;
    let mut start = [0; 4];
    File::open(real).and_then(|mut file| file.read_exact(&mut start)).ok()?;
    (start == *b"\x7fELF").then_some(file)
}
