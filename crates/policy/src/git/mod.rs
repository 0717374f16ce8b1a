//! What stockade knows of git: where a repository's files are, which of them can make the host's
//! git run a program, and which settings are harmless.
//!
//! One rule holds it together: when a run ends, each repository that the host's git reaches by itself
//! is either protected by the plan or has nothing in it that names a program. The survey finds what
//! to protect, and the [`audit`] what to mend.
//!
//! The index and the config are read by hand: gix's readers accept what git itself may read in two ways,
//! which is what must be refused here, and they would bring some sixty crates into every start.

mod audit;
mod checkout;
mod config;
mod disk;
#[cfg(test)]
pub(crate) mod fuzz;
mod husky;
mod index;
mod inert;
mod inner;
mod layout;
mod memo;
mod programs;
mod remotes;
mod settings;
mod signing;
mod top;

use std::path::{Path, PathBuf};

pub use audit::{Baseline, Depth, Mend, audit, new_names};
pub(crate) use husky::{skip_husky_install, steers_husky};
pub use inert::refused_keys;
pub(crate) use layout::{Repository, Surroundings};
pub use memo::Memo;
use programs::named_programs;
pub(crate) use settings::UserSettings;
pub use signing::Signing;
pub(crate) use top::enclosing_work_tree;

use crate::{Access, Kind, Plan, Source};

/// A path as git stores it.
fn path_from(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// What must be looked after while a command runs and when it ends, beyond the plan's rules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Care {
    /// The git folders whose config and hooks the plan protects.
    pub(crate) git_dirs: Vec<GitDir>,
    /// Folders in which the host's git would use a repository, and that hold none yet.
    pub(crate) places: Vec<PathBuf>,
    /// The resolved config files of `git_dirs`. A worktree's own may be missing.
    pub(crate) configs: Vec<PathBuf>,
    /// The user's own relative `core.hooksPath`s, which hold in every repository.
    pub(crate) user_hooks: Vec<PathBuf>,
    /// Whether the user's own config has commits or tags signed.
    pub(crate) user_signs: bool,
    /// The file that keeps a [`Memo`] between runs.
    pub memo: Option<PathBuf>,
    /// Whether the plan needed it, so that the audit will too.
    pub uses_memo: bool,
    /// What a commit in the workspace lacks, to be signed, if the key is closed.
    pub signing: Option<Signing>,
}

/// A protected git folder.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GitDir {
    path: PathBuf,
    /// The folder that holds its objects and config: itself, unless it is a linked worktree's.
    common: PathBuf,
    /// The work tree whose `.git` leads here.
    top: Option<PathBuf>,
    /// The other folders at which the host's git may start a relative path of this config.
    other_tops: Vec<PathBuf>,
    /// Its relative `core.hooksPath`s.
    hooks: Vec<PathBuf>,
    /// The files in `top` that its settings run, by their relative paths.
    programs: Vec<PathBuf>,
    /// The bytes in an object's name.
    hash_length: usize,
}

impl Plan {
    /// The config files of the protected repositories.
    pub fn git_configs(&self) -> impl Iterator<Item = &Path> {
        self.git.configs.iter().map(PathBuf::as_path).filter(|config| self.access(config) < Access::Write)
    }

    /// Those of them that stockade changes for the command, as far as [`refused_keys`] lets it.
    pub fn editable_git_configs(&self) -> impl Iterator<Item = &Path> {
        self.git_configs().filter(|config| {
            let rule = self.rule_for(config).filter(|rule| rule.path == *config);
            rule.is_some_and(|rule| (rule.source, rule.access) == (Source::Git, Access::Read))
                && self.access_around(config) == Access::Write
        })
    }

    /// Those of them that exist, and so can be mounted.
    pub fn mounted_git_configs(&self) -> impl Iterator<Item = &Path> {
        self.editable_git_configs()
            .filter(|config| self.rule_for(config).is_some_and(|it| it.kind != Kind::Missing))
    }

    /// The folders in which the host's git starts.
    pub fn git_places(&self) -> impl Iterator<Item = &Path> {
        let git_dirs = self.git.git_dirs.iter().map(|git_dir| &git_dir.path);
        git_dirs
            .chain(&self.git.places)
            .map(PathBuf::as_path)
            .filter(|path| self.is_shared_and_writable(path))
    }

    /// The write root around `path`, unless that is a private folder, where the host's git has no business.
    pub fn shared_root(&self, path: &Path) -> Option<&Path> {
        let is_root = |rule: &&crate::Rule| rule.access == Access::Write && rule.source != Source::Private;
        self.rules.iter().filter(is_root).map(|rule| &*rule.path).find(|root| crate::covers(root, path))
    }

    fn is_shared_and_writable(&self, path: &Path) -> bool {
        self.rule_for(path).is_some_and(|rule| rule.access == Access::Write && rule.source != Source::Private)
    }
}
