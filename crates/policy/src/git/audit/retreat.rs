//! When there is too much to check, cuts the host's git off from all that no plan protects.

use std::path::Path;

use super::Audit;

/// Without these, a git folder names no program and leads to no other.
const LEADS: &str =
    "commondir config config.worktree hooks index modules rebase-apply rebase-merge sequencer worktrees";

fn exists(path: &Path) -> bool {
    !path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

impl Audit<'_> {
    /// Empties the queues without going into any repository.
    pub(super) fn retreat(&mut self) {
        let (mut git_dirs, places) = (std::mem::take(&mut self.inner), std::mem::take(&mut self.places));
        for place in &places {
            if self.is_late() {
                return;
            }
            let Some(top) = self.follow(place).filter(|top| !self.seen_places.contains(&top.path)) else {
                continue;
            };
            // A remote's path may itself be a pointer file.
            let dot_git =
                if top.kind == crate::Kind::Folder { top.path.join(".git") } else { top.path.clone() };
            if exists(&dot_git) {
                self.set_aside(&dot_git);
            }
            git_dirs.extend(exists(&top.path.join("HEAD")).then_some(top.path));
        }
        while let Some(git_dir) = git_dirs.pop().filter(|_| !self.is_late()) {
            if !self.seen_git_dirs.contains(&git_dir) {
                let leads = LEADS.split(' ').map(|name| git_dir.join(name));
                leads.filter(|lead| exists(lead)).for_each(|lead| self.set_aside(&lead));
            }
        }
    }
}
