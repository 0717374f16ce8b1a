//! The workspace, and what stays protected inside it.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use super::{Planner, Verb};
use crate::git::{
    Memo, Repository, Surroundings, UserSettings, enclosing_work_tree, skip_husky_install, steers_husky,
};
use crate::resolve::{Resolved, covers};
use crate::{Error, Kind, Policy, Source};

/// Files by which an agent is told what to run and whether to use stockade, and the usual names of a
/// policy file, which must hold even in the runs that do not load it.
const AGENT_SETTINGS: [&str; 7] = [
    ".mcp.json",
    ".codex",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".vscode/mcp.json",
    "stockade.toml",
    ".stockade.toml",
];

/// The agent settings that exist now in the folders from `cwd` up to the workspace.
pub fn agent_settings(workspace: &Path, cwd: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for folder in cwd.ancestors().take_while(|folder| covers(workspace, folder)) {
        // A mode may only hide one.
        let is_hidden = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        let named = AGENT_SETTINGS.iter().map(|name| folder.join(name));
        found
            .extend(named.filter(|path| path.symlink_metadata().err().is_none_or(|error| is_hidden(&error))));
        let is_settings = |name: &[u8]| {
            // Some file systems ignore case.
            let name = name.to_ascii_lowercase();
            name.starts_with(b"settings") && name.ends_with(b".json")
        };
        let claude = folder.join(".claude");
        match claude.read_dir() {
            Ok(entries) => found.extend(
                entries
                    .flatten()
                    .filter(|entry| is_settings(entry.file_name().as_encoded_bytes()))
                    .map(|entry| entry.path()),
            ),
            Err(error) => found.extend(is_hidden(&error).then_some(claude)),
        }
    }
    found
}

impl Planner<'_> {
    pub(super) fn find_workspace(&mut self, named: Option<&Path>) -> Result<Resolved, Error> {
        let (rule, path) = ("--workspace", named.unwrap_or(&self.host.cwd));
        let mut found = self.operator_path(rule, path)?;
        match found.kind {
            Kind::Folder => {}
            Kind::Missing => return Err(Error::Missing { rule, path: path.into() }),
            _ => return Err(Error::NotAFolder { path: path.into() }),
        }
        if named.is_some() {
            self.check_links(rule, path, &found, |_| false)?;
        } else {
            found.path = enclosing_work_tree(&found.path, self.home()).unwrap_or(&found.path).into();
            // The shell may know the current folder by a name with links in it.
            let logical = self.host.path_in("PWD").and_then(|path| self.resolver.existing(&path));
            found.links.extend(
                logical.filter(|pwd| covers(&found.path, &pwd.path)).into_iter().flat_map(|pwd| pwd.links),
            );
        }
        Ok(found)
    }

    pub(super) fn grant_workspace(&mut self, workspace: &Resolved, policy: &Policy) -> Result<(), Error> {
        self.check_writable("the workspace", &workspace.path)?;
        #[cfg(unix)]
        if crate::host::user_id() == 0 && !crate::file::is_ours(&workspace.path) {
            self.notes.push("the workspace is another user's, and root's command has no privilege to write it; run as its owner".into());
        }
        self.wishes.add(workspace_verb(policy), workspace.clone(), Source::Workspace);
        Ok(())
    }

    /// The current folder, unless `--workspace` names a place that does not hold it.
    pub(super) fn start_folder(&mut self) -> PathBuf {
        let cwd = self.resolver.existing(&self.host.cwd).map(|cwd| cwd.path);
        cwd.filter(|cwd| covers(&self.workspace, cwd)).unwrap_or_else(|| self.workspace.clone())
    }

    pub(super) fn protect_settings(&mut self, cwd: &Path, policy_file: Option<&Path>) -> Vec<PathBuf> {
        let existing = agent_settings(&self.workspace, cwd);
        for path in existing.iter().map(PathBuf::as_path).chain(policy_file) {
            self.deny(Verb::DenyWrite, path, Source::Settings);
        }
        existing
    }

    /// Opens what git needs and protects every repository that a write root reaches into.
    /// Returns the existing files that their configs include.
    pub(super) fn git(&mut self, policy: &Policy) -> Result<Vec<PathBuf>, Error> {
        let mut user = UserSettings::read(self.host)?;
        let write_roots: Vec<PathBuf> = self.wishes.shared_roots().map(Into::into).collect();
        let (mut protected, mut includes) = (Vec::new(), Vec::new());
        for source in &user.sources {
            // What the user's config includes steers later plans, so a missing one is held as strictly
            // as the operator's own rule: enforced, or refused.
            let is_creatable = self
                .resolver
                .resolve(source)
                .is_ok_and(|file| file.kind == Kind::Missing && self.wishes.may_write(&file.path));
            self.deny(Verb::DenyWrite, source, if is_creatable { Source::Operator } else { Source::Git });
        }
        let templates = user.all.iter().filter(|entry| entry.is("init", "templatedir"));
        let templates = templates.filter_map(|entry| entry.path(Path::new(""), self.host));
        protected.extend(user.hooks.iter().cloned().chain(templates).filter(|path| path.is_absolute()));
        self.git.user_hooks = user.hooks.iter().filter(|path| path.is_relative()).cloned().collect();

        let tops = self.git_tops(&write_roots);
        let memo_file = self.wishes.private_root().map(|root| root.join("gitlinks"));
        let mut around = Surroundings {
            host: self.host,
            user: &user,
            write_roots: &write_roots,
            resolver: &mut self.resolver,
            memo: Memo::at(memo_file.clone()),
            care: &mut self.git,
            visited: Default::default(),
        };
        let repositories = tops.iter().map(|top| around.survey(top)).collect::<Result<Vec<_>, _>>()?;
        (self.git.uses_memo, self.git.memo) = (around.memo.was_needed(), memo_file);
        for (top, mut repository) in tops.iter().zip(repositories) {
            if *top == self.workspace {
                self.grant_git_folder(&repository, policy)?;
                let home = self.env.get(OsStr::new("HOME")).map(PathBuf::from).filter(|_| cfg!(unix));
                if let Some((signing, home)) = repository.signing.take().zip(home) {
                    signing.stand_in(&mut user, &home, &mut self.env);
                    self.git.signing = Some(signing).filter(|it| !self.wishes.is_granted(&it.key));
                }
                if repository.has_husky && !policy.env.iter().any(|variable| steers_husky(&variable.name)) {
                    self.settings.push(skip_husky_install(&mut self.env));
                }
            }
            protected.extend(repository.protected);
            includes.extend(
                repository.includes.iter().filter_map(|path| Some(self.resolver.existing(path)?.path)),
            );
        }
        // Nothing there could judge a change, and the host's git renames what a command puts in this file.
        let locks = self.git.configs.iter().filter(|_| cfg!(target_os = "macos"));
        protected.extend(locks.map(|config| config.with_added_extension("lock")));
        protected.iter().for_each(|path| self.deny(Verb::DenyWrite, path, Source::Git));
        user.readable.iter().for_each(|path| drop(self.offer(path, Source::Git)));
        self.settings.extend(user.copies);
        Ok(includes)
    }

    /// Where the host's git looks first: in the workspace, the other write roots and the folders up from the
    /// current one, and in the work trees around them.
    fn git_tops(&mut self, write_roots: &[PathBuf]) -> Vec<PathBuf> {
        let cwd = self.start_folder();
        let mut tops: Vec<PathBuf> = Vec::new();
        let roots = [&self.workspace].into_iter().chain(write_roots).map(PathBuf::as_path);
        // Another user's repository is never the workspace by default, but may be named as one.
        let around = roots.clone().filter(|root| !root.join(".git").exists());
        let around = around.filter_map(|root| enclosing_work_tree(root, self.home()));
        for top in roots.chain(around).chain(cwd.ancestors().take_while(|it| covers(&self.workspace, it))) {
            tops.extend((!tops.iter().any(|known| known == top)).then(|| top.into()));
        }
        tops
    }

    fn grant_git_folder(&mut self, repository: &Repository, policy: &Policy) -> Result<(), Error> {
        if let Some(folder) = repository.outside.as_deref().and_then(|path| self.resolver.existing(path)) {
            self.check_writable("the repository", &folder.path)?;
            self.wishes.add(workspace_verb(policy), folder, Source::Git);
        }
        if let Some(folder) = repository.unconfirmed.as_deref().filter(|folder| !self.wishes.may_read(folder))
        {
            self.notes.push(format!(
                ".git names {}, which does not name this work tree in return, so it stays closed; \
                 if it is this project's repository, grant it with --write",
                folder.display()
            ));
        }
        Ok(())
    }
}

fn workspace_verb(policy: &Policy) -> Verb {
    if policy.read_only == Some(true) { Verb::Read } else { Verb::Write }
}
