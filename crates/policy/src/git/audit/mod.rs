//! Finds what a run has left that would make the host's git run a program, and says how to mend it.
//!
//! The audit may see the files as the command did, and so takes nothing on trust that leads out of the
//! write roots.

mod links;
mod names;
mod nested;
mod own;
mod retreat;
pub(super) mod steps;

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use super::disk::{self, Stamp};
use super::{Memo, Signing, signing};
use crate::resolve::{Resolved, Resolver, covers};
use crate::{Kind, Plan};
pub use names::new_names;

/// One step of a repair. None deletes anything.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mend {
    /// Give the owner its rights back, on this path and the folders above it.
    Unlock(PathBuf),
    /// Rename it, so that git does not find it.
    SetAside(PathBuf),
    /// Set this file aside, and put its harmless part in its place.
    Disarm(PathBuf, Vec<u8>),
    /// Set aside whatever is there, and put back the file, or without content the folder, that git needs.
    Restore(PathBuf, Option<Vec<u8>>),
}

impl Mend {
    /// What it changes.
    pub fn path(&self) -> &Path {
        let (Mend::Unlock(path) | Mend::SetAside(path) | Mend::Disarm(path, _) | Mend::Restore(path, _)) =
            self;
        path
    }
}

/// How the protected repositories stood when a run began.
#[derive(Debug)]
pub struct Baseline {
    time: SystemTime,
    /// One for each of the plan's git folders, unless the command cannot write it.
    git_dirs: Vec<Option<own::Before>>,
    signing_failures: Option<Stamp>,
}

impl Baseline {
    /// Takes it, just before the command starts.
    pub fn take(plan: &Plan) -> Baseline {
        let git_dirs = plan.git.git_dirs.iter().map(|git_dir| &git_dir.path);
        Baseline {
            time: SystemTime::now(),
            git_dirs: git_dirs
                .map(|path| plan.is_shared_and_writable(path).then(|| own::Before::take(path)))
                .collect(),
            signing_failures: signing::failures(plan),
        }
    }

    /// What was lacking, if a commit or a tag has failed since for want of its signature.
    pub fn failed_signing<'a>(&self, plan: &'a Plan) -> Option<&'a Signing> {
        plan.git
            .signing
            .as_ref()
            .filter(|_| signing::failures(plan).is_some_and(|now| Some(now) != self.signing_failures))
    }
}

/// How far an audit goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Depth {
    /// Into every repository that the host's git would reach.
    Whole,
    /// Only to what every git command meets in the protected ones. It lists no folder, so no flood of files
    /// can use up its time. What leads to any other repository is set aside.
    Foremost,
    /// Likewise, but through all of the protected ones.
    Protected,
}

/// What to mend, once the tree is gone. A mend can uncover more, so ask again after making any.
/// `None` means that there was too much to check by the deadline.
pub fn audit(
    plan: &Plan,
    baseline: &Baseline,
    memo: &mut Memo,
    depth: Depth,
    deadline: Instant,
) -> Option<BTreeSet<Mend>> {
    let known = plan.git.git_dirs.iter().filter_map(|git_dir| git_dir.top.clone());
    let mut audit = Audit {
        plan,
        began: baseline.time,
        depth,
        deadline,
        memo,
        resolver: Resolver::default(),
        mends: BTreeSet::new(),
        places: plan.git.places.clone(),
        inner: Vec::new(),
        seen_places: known.collect(),
        seen_git_dirs: plan.git.git_dirs.iter().map(|git_dir| git_dir.path.clone()).collect(),
    };
    for (git_dir, before) in plan.git.git_dirs.iter().zip(&baseline.git_dirs) {
        before.iter().for_each(|before| audit.protected(git_dir, before));
    }
    match depth {
        Depth::Whole => audit.finish(),
        Depth::Foremost | Depth::Protected => audit.retreat(),
    }
    (!audit.is_late()).then_some(audit.mends)
}

struct Audit<'a> {
    plan: &'a Plan,
    began: SystemTime,
    depth: Depth,
    deadline: Instant,
    memo: &'a mut Memo,
    resolver: Resolver,
    mends: BTreeSet<Mend>,
    /// The folders that the host's git would go into, and that are still to be looked at.
    places: Vec<PathBuf>,
    /// Likewise the git folders that lie in others.
    inner: Vec<PathBuf>,
    seen_places: BTreeSet<PathBuf>,
    seen_git_dirs: BTreeSet<PathBuf>,
}

/// Far above the repositories that one run makes. Later runs would have to protect each.
const MAX_NEW_GIT_DIRS: usize = 1000;

/// Longer paths are near what the system can name at once, while git gets there in steps.
const MAX_PATH_BYTES: usize = if cfg!(target_os = "macos") { 700 } else { 3500 };

fn is_too_long(path: &Path) -> bool {
    path.as_os_str().len() > MAX_PATH_BYTES
}

fn is_pinned(plan: &Plan, path: &Path) -> bool {
    plan.pins.iter().any(|(pin, kind)| pin == path && *kind != Kind::Missing)
}

impl Audit<'_> {
    /// Once it is, nothing more is read, and what was found counts for nothing.
    fn is_late(&self) -> bool {
        self.seen_git_dirs.len() > self.plan.git.git_dirs.len() + MAX_NEW_GIT_DIRS
            || Instant::now() > self.deadline
    }

    fn is_changeable(&self, path: &Path) -> bool {
        self.plan.is_shared_and_writable(path) && !is_pinned(self.plan, path)
    }

    fn mend(&mut self, mend: Mend) {
        let is_unlock = matches!(mend, Mend::Unlock(_)) && self.plan.is_shared_and_writable(mend.path());
        if is_unlock || self.is_changeable(mend.path()) {
            self.mends.insert(mend);
        }
    }

    fn set_aside(&mut self, path: &Path) {
        self.mend(Mend::SetAside(path.into()));
    }

    /// What was read, if anything. A mode that hides a file is mended, and a file that cannot be judged goes.
    fn checked<T>(&mut self, path: &Path, read: io::Result<T>) -> Option<T> {
        match read.as_ref().map_err(io::Error::kind) {
            Ok(_) | Err(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
            Err(io::ErrorKind::PermissionDenied) => self.mend(Mend::Unlock(path.into())),
            Err(_) => self.set_aside(path),
        }
        read.ok()
    }

    fn read(&mut self, file: &Path) -> Option<Vec<u8>> {
        (!self.is_late()).then(|| self.checked(file, disk::read(file)))?
    }

    fn list(&mut self, folder: &Path) -> Vec<(PathBuf, fs::FileType)> {
        if self.depth == Depth::Foremost {
            return Vec::new();
        }
        let entries = self.checked(folder, fs::read_dir(folder)).into_iter().flatten().flatten();
        let entries = entries.take_while(|_| !self.is_late());
        entries.filter_map(|entry| Some((entry.path(), entry.file_type().ok()?))).collect()
    }

    /// Where `path` leads, if that is inside the write roots. A link that leads out of them is set aside.
    fn follow(&mut self, path: &Path) -> Option<Resolved> {
        let plan = self.plan;
        let found = (!self.is_late()).then(|| self.resolver.resolve(path))?.ok()?;
        let is_inside = |path: &Path| plan.shared_root(path).is_some();
        let is_sound = is_inside(&found.path)
            && !is_too_long(&found.path)
            && found.links.iter().all(|link| is_inside(&link.path) || plan.links.contains(link))
            && found.detours.iter().all(|folder| is_inside(folder) || covers(folder, &plan.workspace));
        if !is_sound {
            let link = found.links.iter().find(|link| self.is_changeable(&link.path))?;
            self.set_aside(&link.path.clone());
            return None;
        }
        if found.kind == Kind::Missing {
            self.checked(&found.path, found.path.symlink_metadata());
            return None;
        }
        Some(found)
    }
}
