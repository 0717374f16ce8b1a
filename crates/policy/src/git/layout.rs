//! Finds a repository's files, and those of them that a command must not change.
//!
//! An earlier command may have written any of the files read here. So they can add protections
//! freely, but lead to a grant only when the other side, which it could not write, points back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::config::{self, Entry, MAX_INCLUDE_DEPTH};
use super::{Care, GitDir, Memo, Signing, UserSettings, disk, husky};
use crate::file::{check_absent, list_untrusted};
use crate::resolve::{Resolver, covers};
use crate::{Error, Host, Kind};

/// Far above the submodules, worktrees and includes of any real repository.
pub(super) const MAX_ENTRIES: usize = 20_000;
const MAX_NESTING: usize = 64;

/// What a survey of one work tree found.
#[derive(Default)]
pub(crate) struct Repository {
    /// The folder outside the work tree that git needs to write, for a linked worktree or a submodule.
    pub outside: Option<PathBuf>,
    /// A folder that `.git` names, but that does not name this work tree in return.
    pub unconfirmed: Option<PathBuf>,
    /// Paths, not yet resolved, through which the host's git could be made to run a program.
    pub protected: Vec<PathBuf>,
    /// The files that its config includes.
    pub includes: Vec<PathBuf>,
    /// What its commits are signed with, if they are.
    pub signing: Option<Signing>,
    /// Whether its hooks are husky's.
    pub has_husky: bool,
}

/// What every survey of one plan shares.
pub(crate) struct Surroundings<'a> {
    pub host: &'a Host,
    pub user: &'a UserSettings,
    /// Without the private folders.
    pub write_roots: &'a [PathBuf],
    pub resolver: &'a mut Resolver,
    pub memo: Memo,
    pub care: &'a mut Care,
    pub visited: BTreeSet<PathBuf>,
}

impl Surroundings<'_> {
    /// Surveys whatever repository git would find at `top`.
    pub fn survey(&mut self, top: &Path) -> Result<Repository, Error> {
        self.care.user_signs =
            self.user.all.iter().any(|it| it.key == "gpgsign" && it.boolean() != Some(false));
        let mut survey = Survey { around: self, top, found: Repository::default(), nesting: 0 };
        if let Some(git_dir) = survey.place(top)?.filter(|git_dir| !covers(top, git_dir)) {
            survey.found.outside = survey.confirm(&git_dir)?;
            survey.found.unconfirmed = survey.found.outside.is_none().then_some(git_dir);
        }
        survey.found.protected.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        survey.found.protected.dedup();
        Ok(survey.found)
    }

    pub(super) fn is_writable(&self, path: &Path) -> bool {
        self.write_roots.iter().any(|root| covers(root, path))
    }
}

pub(super) struct Survey<'a, 'b> {
    pub around: &'a mut Surroundings<'b>,
    pub top: &'a Path,
    pub found: Repository,
    pub nesting: usize,
}

impl Survey<'_, '_> {
    pub fn protect(&mut self, path: PathBuf) {
        self.found.protected.push(path);
    }

    /// Whether `path` is new to this survey.
    pub fn visit(&mut self, path: &Path) -> Result<bool, Error> {
        if self.around.visited.len() == MAX_ENTRIES || self.nesting > MAX_NESTING {
            return Err(Error::TooManyGitEntries { path: self.top.into() });
        }
        Ok(self.around.visited.insert(path.into()))
    }

    pub fn real(&mut self, path: &Path) -> Option<PathBuf> {
        self.around.resolver.existing(path).map(|resolved| resolved.path)
    }

    /// The path that a one-line pointer file holds.
    pub fn pointer(&mut self, file: &Path, prefix: &str) -> Result<Option<PathBuf>, Error> {
        Ok(disk::pointed_to(file, &disk::read_if_there(file)?, prefix))
    }

    /// Protects the repository at `path`, bare or not. If there is none, the audit is to look there.
    pub fn place(&mut self, path: &Path) -> Result<Option<PathBuf>, Error> {
        let git_dir = self.work_tree(path)?;
        let has = |name| path.join(name).exists();
        match self.real(path) {
            _ if git_dir.is_some() && self.is_known_top(path) => {}
            Some(bare) if git_dir.is_none() && has("HEAD") && has("objects") && has("refs") => {
                self.protect(path.join("commondir"));
                self.git_dir(&bare, None)?;
                // git would prefer a `.git` in it.
                self.around.care.places.push(bare);
            }
            _ => {
                // The user's own links on the way stay as they are.
                let links = self.around.resolver.resolve(path).into_iter().flat_map(|found| found.links);
                let is_linked = links.into_iter().any(|link| self.around.is_writable(&link.path));
                self.found.protected.extend(is_linked.then(|| path.join(".git")));
                self.around.care.places.push(path.into());
            }
        }
        Ok(git_dir)
    }

    fn is_known_top(&self, top: &Path) -> bool {
        self.around.care.git_dirs.iter().rev().any(|known| known.top.as_deref() == Some(top))
    }

    /// Protects the repository whose work tree is `top`, and returns its git folder.
    pub fn work_tree(&mut self, top: &Path) -> Result<Option<PathBuf>, Error> {
        let dot_git = top.join(".git");
        let git_dir = match self.around.resolver.existing(&dot_git).map(|resolved| resolved.kind) {
            None => {
                return dot_git
                    .metadata()
                    .err()
                    .map_or(Ok(()), |error| check_absent(&dot_git, &error))
                    .map(|()| None);
            }
            Some(Kind::Folder) => dot_git,
            Some(_) => {
                let target = self.pointer(&dot_git, "gitdir: ")?;
                self.protect(dot_git);
                let Some(target) = target else { return Ok(None) };
                target
            }
        };
        // Protected by the name that git uses, which pins every link on the way.
        self.protect(git_dir.join("commondir"));
        let Some(git_dir) = self.real(&git_dir) else { return Ok(None) };
        self.git_dir(&git_dir, Some(top))?;
        Ok(Some(git_dir))
    }

    pub fn git_dir(&mut self, git_dir: &Path, top: Option<&Path>) -> Result<(), Error> {
        if !self.visit(git_dir)? {
            return Ok(());
        }
        self.nesting += 1;
        let common = self.common_dir(git_dir)?;
        if let Some(common) = &common {
            self.protect(git_dir.join("gitdir"));
            // `HEAD` and `index` there are the main worktree's.
            if !common.parent().is_some_and(|main| self.around.is_writable(main)) {
                self.found.protected.extend([common.join("HEAD"), common.join("index")]);
            }
        }
        // Both count: a command may have planted `commondir`, and can take it away again.
        let folders: Vec<&Path> = common.as_deref().into_iter().chain([git_dir]).collect();
        let mut settings = Vec::new();
        for folder in &folders {
            self.protect(folder.join("commondir"));
            self.hooks(&folder.join("hooks"))?;
            for name in ["config", "config.worktree"] {
                self.config(&folder.join(name), 0, &mut BTreeSet::new(), &mut settings)?;
            }
        }
        let configured = settings.iter().rfind(|entry| entry.is("core", "worktree"));
        let configured_top = configured.and_then(|entry| entry.path(git_dir, self.around.host));
        let top = top.or(configured_top.as_deref());
        let record = self.record(git_dir, folders[0], top, &settings)?;
        self.checkout(top.unwrap_or(git_dir), record, &settings)?;
        for folder in folders {
            self.modules(&folder.join("modules"))?;
            self.other_worktrees(folder, &settings)?;
        }
        self.nesting -= 1;
        Ok(())
    }

    pub fn common_dir(&mut self, git_dir: &Path) -> Result<Option<PathBuf>, Error> {
        Ok(self.pointer(&git_dir.join("commondir"), "")?.and_then(|common| self.real(&common)))
    }

    /// Hands a git folder to the audit's care.
    pub fn record(
        &mut self,
        git_dir: &Path,
        common: &Path,
        top: Option<&Path>,
        settings: &[Entry],
    ) -> Result<GitDir, Error> {
        let host = self.around.host;
        let leads_here = match top {
            Some(top) => self.work_tree(top)?.as_deref() == Some(git_dir),
            None => false,
        };
        let hooks = settings.iter().filter(|entry| entry.is("core", "hookspath"));
        let record = GitDir {
            path: git_dir.into(),
            common: common.into(),
            top: top.filter(|_| leads_here).and_then(|top| self.real(top)),
            other_tops: Vec::new(),
            hooks: hooks.filter_map(|entry| entry.path(Path::new(""), host)).collect(),
            programs: Vec::new(),
            hash_length: config::hash_length(settings),
        };
        if top == Some(self.top) {
            let Surroundings { user, resolver, .. } = self.around;
            self.found.signing = Signing::of(&user.all, settings, self.top, host, resolver);
            self.found.has_husky =
                record.hooks.last().is_some_and(|it| husky::is_installed(&self.top.join(it)));
        }
        let own_config =
            self.around.resolver.resolve(&git_dir.join("config.worktree")).ok().map(|it| it.path);
        let configs = self.real(&common.join("config")).into_iter().chain(own_config);
        let care = &mut *self.around.care;
        care.places.extend(top.filter(|_| !leads_here).map(Into::into));
        for config in configs {
            care.configs.extend((!care.configs.contains(&config)).then_some(config));
        }
        care.git_dirs.push(record.clone());
        Ok(record)
    }

    /// Protects a config file and all that it includes, whatever an include's condition says today.
    pub fn config(
        &mut self,
        file: &Path,
        depth: usize,
        seen: &mut BTreeSet<PathBuf>,
        all: &mut Vec<Entry>,
    ) -> Result<(), Error> {
        self.protect(file.into());
        if depth > MAX_INCLUDE_DEPTH || !self.real(file).is_some_and(|real| seen.insert(real)) {
            return Ok(());
        }
        for entry in config::read(file)? {
            if !entry.is_include() {
                all.push(entry);
            } else if let Some(included) =
                file.parent().and_then(|folder| entry.path(folder, self.around.host))
            {
                self.visit(&included)?;
                self.config(&included, depth + 1, seen, all)?;
                self.found.includes.push(included);
            }
        }
        Ok(())
    }

    /// Protects a hooks folder, and the targets of the hooks that are links.
    pub fn hooks(&mut self, folder: &Path) -> Result<(), Error> {
        self.protect(folder.into());
        let links =
            list_untrusted(folder)?.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        self.found.protected.extend(links.map(|entry| entry.path()));
        Ok(())
    }
}
