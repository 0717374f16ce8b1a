//! Lets `npm install` succeed in a repository whose hooks are husky's already.
//!
//! Its `prepare` script writes the hooks again each time, and they are read-only. `HUSKY=0` makes it
//! skip that, but would skip the hooks too. They read a file of the user's first, which takes it back.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::disk;
use crate::Setting;

const INIT: &str = "husky/init.sh";

/// Whether `hooks` are husky's, in a version that reads that file before it looks at the variable.
pub(super) fn is_installed(hooks: &Path) -> bool {
    // A new worktree has the setting, and no hooks that could be skipped.
    if hooks.ends_with(".husky/_") && !hooks.exists() {
        return true;
    }
    let script =
        hooks.ends_with("_").then(|| disk::read(&hooks.join("h")).ok()).flatten().unwrap_or_default();
    String::from_utf8_lossy(&script).split_once(INIT).is_some_and(|(_, rest)| rest.contains("HUSKY"))
}

/// Whether an operator who sets this variable has chosen, or has moved that file so that no hook would run.
pub(crate) fn steers_husky(variable: &OsStr) -> bool {
    matches!(variable.to_str(), Some("HUSKY" | "HOME" | "XDG_CONFIG_HOME"))
}

/// Sets the variable, and returns that file. It does nothing in a run without the second variable.
pub(crate) fn skip_husky_install(env: &mut BTreeMap<OsString, OsString>) -> Setting {
    env.extend([("HUSKY".into(), "0".into()), ("STOCKADE_HUSKY".into(), "1".into())]);
    Setting { path: Path::new(".config").join(INIT), content: b"HUSKY=${STOCKADE_HUSKY:-${HUSKY-}}\n".into() }
}
