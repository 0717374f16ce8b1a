//! Protects what a repository's settings and index name in its work tree.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::config::{self, Entry};
use super::layout::Survey;
use super::programs::Word;
use super::{GitDir, named_programs, remotes};
use crate::file::check_absent;
use crate::resolve::covers;
use crate::{Error, Kind};

impl Survey<'_, '_> {
    /// For a bare repository, `top` is the git folder itself.
    pub(super) fn checkout(&mut self, top: &Path, git_dir: GitDir, settings: &[Entry]) -> Result<(), Error> {
        let user = self.around.user;
        // The side that receives a push starts relative paths at its git folder, and a remote can be `.`.
        for start in BTreeSet::from([top, &git_dir.path, &git_dir.common]) {
            git_dir.hooks.iter().chain(&user.hooks).try_for_each(|folder| self.hooks(&start.join(folder)))?;
            let programs = self.programs(start, settings);
            let mut known = self.around.care.git_dirs.iter_mut().filter(|_| start == top);
            if let Some(known) = known.rfind(|known| known.path == git_dir.path) {
                known.programs =
                    programs.iter().filter_map(|path| Some(path.strip_prefix(top).ok()?.into())).collect();
            }
            self.found.protected.extend(programs);
        }
        for remote in remotes::local(settings).iter().map(|remote| top.join(remote)) {
            // The audit finds the missing ones by itself, but reads no includes.
            let is_needed = !self.found.includes.is_empty() || remote.symlink_metadata().is_ok();
            if is_needed && self.real(&remote).is_none_or(|real| real != top) {
                self.inner_place(&remote)?;
            }
        }
        for file in remotes::legacy_files(settings).iter().map(|file| git_dir.common.join(file)) {
            if file.exists() {
                self.protect(file);
            }
        }
        self.gitlinks(&git_dir)
    }

    /// The writable files that the host's git would run in `top`.
    fn programs(&mut self, top: &Path, settings: &[Entry]) -> Vec<PathBuf> {
        let (host, user) = (self.around.host, self.around.user);
        let words = [&user.all[..], settings].into_iter().flat_map(|all| named_programs(all, host));
        let program = |word: Word| {
            let path = Some(top.join(word.path)).filter(|path| self.around.is_writable(path))?;
            let kind = self.around.resolver.resolve(&path).ok()?.kind;
            (kind == Kind::File || (word.is_program && kind == Kind::Missing)).then_some(path)
        };
        words.filter_map(program).collect()
    }

    /// A worktree or submodule that a run has made stays as free as it was in that run, so that it can be
    /// removed, until it holds something of the user's. `shared` are the settings of a worktree's repository.
    pub(super) fn leave_to_audit(&mut self, top: &Path, shared: &[Entry]) -> bool {
        if !self.around.memo.has_made() {
            return false;
        }
        let git_dir =
            self.pointer(&top.join(".git"), "gitdir: ").ok().flatten().and_then(|it| self.real(&it));
        let Some(git_dir) = git_dir.filter(|it| !self.around.visited.contains(it)) else { return false };
        if !self.around.memo.is_as_made(&git_dir) || self.leads_on(top, &git_dir, shared) {
            return false;
        }
        let own_hooks = shared.iter().filter(|entry| entry.is("core", "hookspath"));
        let own_hooks = own_hooks.filter_map(|entry| entry.path(Path::new(""), self.around.host));
        let mut hooks = own_hooks.chain(self.around.user.hooks.iter().cloned()).filter(|it| it.is_relative());
        let is_free = !hooks.any(|folder| top.join(folder).exists())
            && !self.programs(top, shared).iter().any(|program| covers(top, program));
        self.around.care.places.extend(is_free.then(|| top.into()));
        is_free
    }

    /// Whether the audit would go on from there into another repository, which may be the user's.
    fn leads_on(&mut self, top: &Path, git_dir: &Path, shared: &[Entry]) -> bool {
        let own = config::read(&git_dir.join("config")).unwrap_or_default();
        let hash_length = config::hash_length(if own.is_empty() { shared } else { &own });
        let gitlinks = self.around.memo.gitlinks(&git_dir.join("index"), hash_length, |_| true);
        let nested = gitlinks.unwrap_or_default().into_iter().map(|name| name.join(".git"));
        let mut others = nested.chain(remotes::local(&own));
        others.any(|path| self.real(&top.join(path)).is_some_and(|real| self.around.is_writable(&real)))
    }

    /// A repository that commands can neither write nor replace needs no care.
    fn inner_place(&mut self, path: &Path) -> Result<(), Error> {
        let Ok(found) = self.around.resolver.resolve(path) else { return Ok(()) };
        let mut names = found.links.iter().map(|link| &link.path).chain([&found.path]);
        if names.any(|name| self.around.is_writable(name)) {
            self.place(if found.links.is_empty() { &found.path } else { path })?;
        }
        Ok(())
    }

    /// Only what the last run's audit has looked at may pass for the user's, and so not what `.gitmodules` names.
    fn gitlinks(&mut self, git_dir: &GitDir) -> Result<(), Error> {
        let is_reached =
            |top: &&Path| self.around.write_roots.iter().any(|root| covers(root, top) || covers(top, root));
        let Some(top) = git_dir.top.as_deref().filter(is_reached) else { return Ok(()) };
        let index = git_dir.path.join("index");
        let gitlinks = self.around.memo.gitlinks(&index, git_dir.hash_length, |_| true).or_else(|error| {
            if error.kind() == io::ErrorKind::WouldBlock {
                return Err(Error::Read { path: index.clone(), source: error });
            }
            check_absent(&index, &error).map(|()| Vec::new())
        })?;
        let mut folders = gitlinks.iter().filter(|name| !name.as_os_str().as_encoded_bytes().ends_with(b"/"));
        folders.try_for_each(|name| match top.join(name) {
            path if self.leave_to_audit(&path, &[]) => Ok(()),
            path => self.inner_place(&path),
        })
    }
}
