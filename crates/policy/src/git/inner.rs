//! Protects the git folders that lie in another: those of its worktrees and its submodules.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::config::Entry;
use super::layout::Survey;
use crate::file::list_untrusted;
use crate::{Error, Kind};

impl Survey<'_, '_> {
    /// Most other worktrees are hidden from the command, so `git gc` would take their entries for stale.
    pub(super) fn other_worktrees(&mut self, common: &Path, shared: &[Entry]) -> Result<(), Error> {
        let list = common.join("worktrees");
        if !self.visit(&list)? {
            return Ok(());
        }
        let mut other_tops =
            Vec::from_iter(common.parent().filter(|_| common.ends_with(".git")).map(PathBuf::from));
        for entry in list_untrusted(&list)?.map(|entry| entry.path()) {
            let named = self.pointer(&entry.join("gitdir"), "")?;
            let top =
                named.and_then(|dot_git| Some(self.around.resolver.resolve(dot_git.parent()?).ok()?.path));
            other_tops.extend(top.clone());
            if let Some(top) = top.filter(|top| self.around.is_writable(top)) {
                if self.leave_to_audit(&top, shared) {
                    continue;
                }
                self.place(&top)?;
            }
            if self.visit(&entry)? {
                self.config(&entry.join("config.worktree"), 0, &mut BTreeSet::new(), &mut Vec::new())?;
                self.protect(entry);
            }
        }
        if !self.around.care.git_dirs.iter().any(|known| known.path == common) {
            // The main worktree is not among the roots, but its git folder is.
            self.record(common, common, None, shared)?;
        }
        for known in self.around.care.git_dirs.iter_mut().filter(|known| known.path == common) {
            known.other_tops =
                other_tops.iter().filter(|top| Some(*top) != known.top.as_ref()).cloned().collect();
        }
        Ok(())
    }

    /// A submodule's name may hold slashes, so its git folder can lie at any depth.
    pub(super) fn modules(&mut self, folder: &Path) -> Result<(), Error> {
        if !self.visit(folder)? {
            return Ok(());
        }
        self.nesting += 1;
        for entry in list_untrusted(folder)?.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        {
            let path = entry.path();
            if self.around.resolver.kind(&path.join("config")) != Kind::File {
                self.modules(&path)?;
            } else if !self.around.memo.is_as_made(&path) {
                self.git_dir(&path, None)?;
            }
        }
        self.nesting -= 1;
        Ok(())
    }
}
