//! Finds the protected names that have appeared, where nothing could keep them from being made.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::Mend;
use crate::git::{config, disk, inert};
use crate::{Kind, Plan, Source};

/// What to do about each of git's protected names that was missing when the plan was made and is there now.
pub fn new_names(plan: &Plan) -> BTreeSet<Mend> {
    // The main worktree's index names no program, and the host's git may have made it meanwhile.
    let missing = plan.carve_outs().filter(|rule| {
        rule.kind == Kind::Missing && rule.source == Source::Git && !rule.path.ends_with("index")
    });
    missing.filter_map(|rule| mend(plan, &rule.path)).collect()
}

fn mend(plan: &Plan, path: &Path) -> Option<Mend> {
    // A link on the way may lead somewhere that only the host can see.
    let is_new = |name: &&Path| plan.pins.iter().any(|(pin, kind)| pin == name && *kind == Kind::Missing);
    if let Some(link) = path.ancestors().filter(is_new).filter(|name| name.is_symlink()).last() {
        return Some(Mend::SetAside(link.into()));
    }
    let found = match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return Some(Mend::Unlock(path.into()));
        }
        found => found.ok()?,
    };
    // `git sparse-checkout` makes this one.
    let is_harmless = || {
        let entries = disk::read(path).ok().and_then(|text| config::parse_whole(&text));
        entries.is_some_and(|all| all.iter().all(|entry| inert::is_harmless(entry, path, plan)))
    };
    (!(found.is_file() && path.ends_with("config.worktree") && is_harmless()))
        .then(|| Mend::SetAside(path.into()))
}
