//! Finds the links in a git folder. git makes none, and writes through them what a command can choose.

use std::fs::{FileType, Metadata};
use std::path::{Path, PathBuf};

use super::own::Before;
use super::{Audit, is_too_long};
use crate::git::disk::Stamp;

/// The folders in which git opens or locks a file by a name that can be foreseen.
const WRITTEN: &str = "NOTES_MERGE_WORKTREE info logs lost-found objects rebase-apply rebase-merge refs reftable rr-cache sequencer";

/// The usual folders in each of these. Where they are the only ones, it need not be listed.
const USUAL: [(&str, &[&str]); 3] =
    [("logs", &["refs"]), ("refs", &["heads", "tags", "remotes"]), ("remotes", &["origin"])];

/// People do link these, and git only reads them.
fn is_only_read(within: &Path) -> bool {
    let is_pack = within.extension().is_some_and(|ending| ending == "pack" || ending == "idx");
    (within.starts_with("info") && !within.ends_with("sparse-checkout"))
        || (within.starts_with("objects/pack") && is_pack)
        || within == Path::new("objects/info/alternates")
}

/// How many folders lie in one, where the file system counts them.
fn subfolders(_metadata: &Metadata) -> Option<u64> {
    #[cfg(target_os = "linux")]
    return std::os::unix::fs::MetadataExt::nlink(_metadata).checked_sub(2);
    #[cfg(not(target_os = "linux"))]
    return None;
}

fn folder_at(path: PathBuf) -> Option<(PathBuf, Metadata)> {
    path.symlink_metadata().ok().filter(Metadata::is_dir).map(|metadata| (path, metadata))
}

impl Audit<'_> {
    pub(super) fn is_new(&self, path: &Path) -> bool {
        Stamp::at(path).is_some_and(|stamp| !stamp.is_settled_by(self.began))
    }

    /// Sets aside the links that the run may have made. Only in a protected folder can older ones be the user's.
    pub(super) fn links(&mut self, git_dir: &Path, entries: &[(PathBuf, FileType)], before: Option<&Before>) {
        let (is_protected, mut left) = (before.is_some(), Vec::new());
        for (path, kind) in entries {
            if kind.is_symlink() && !(is_protected && self.is_own_link(git_dir, path)) {
                self.set_aside(path);
            } else if WRITTEN
                .split(' ')
                .any(|name| path.file_name().is_some_and(|it| it.eq_ignore_ascii_case(name)))
            {
                left.extend(folder_at(path.clone()).map(|folder| (folder, !is_protected)));
            }
        }
        // An old link may have come with its folder, so all beneath a changed one are suspect.
        while let Some(((folder, metadata), is_suspect)) = left.pop() {
            let is_changed = is_suspect || !Stamp::of(&metadata).is_settled_by(self.began);
            // Its other folders hold only files that git never opens to write, and it changes with each commit.
            let is_objects = folder.parent() == Some(git_dir) && folder.ends_with("objects");
            let known = match is_objects {
                true => Some(["info", "pack"].iter().filter_map(|it| folder_at(folder.join(it))).collect()),
                false => usual_folders(&folder, &metadata).filter(|_| !is_changed),
            };
            if is_too_long(&folder) {
                self.set_aside(&folder);
                continue;
            }
            let is_same = before.is_some_and(|it| it.objects == Some(Stamp::of(&metadata).identity));
            let is_suspect = is_changed && !(is_objects && is_same);
            for (path, kind) in if is_changed || known.is_none() { self.list(&folder) } else { Vec::new() } {
                if kind.is_dir() && known.is_none() {
                    let found = self.checked(&path, path.symlink_metadata());
                    left.extend(found.map(|metadata| ((path, metadata), is_suspect)));
                } else if kind.is_symlink()
                    && (is_suspect || self.is_new(&path))
                    && !path.strip_prefix(git_dir).is_ok_and(is_only_read)
                {
                    self.set_aside(&path);
                }
            }
            left.extend(known.into_iter().flatten().map(|folder| (folder, is_suspect)));
        }
    }

    fn is_own_link(&mut self, git_dir: &Path, link: &Path) -> bool {
        let is_old_style_head =
            link == git_dir.join("HEAD") && link.read_link().is_ok_and(|to| to.starts_with("refs"));
        !self.is_new(link)
            || is_old_style_head && self.follow(link).is_none_or(|to| self.is_changeable(&to.path))
    }
}

/// All the folders in `folder`, if they are the usual ones.
fn usual_folders(folder: &Path, metadata: &Metadata) -> Option<Vec<(PathBuf, Metadata)>> {
    let count = subfolders(metadata)? as usize;
    let names = USUAL.iter().filter(|(name, _)| folder.ends_with(name)).flat_map(|(_, names)| *names);
    let found: Vec<_> = names.filter_map(|name| folder_at(folder.join(name))).take(count).collect();
    (found.len() == count).then_some(found)
}
