//! Remembers the gitlinks of large indexes, so that a run reads one only when it has changed, and which
//! worktrees and submodules runs have made, so that later ones may remove them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::disk::{self, Stamp};
use super::{index, path_from};

/// A smaller index is read as quickly as the memo.
const LARGE: u64 = 32 << 10;

type Records = BTreeMap<Vec<u8>, Vec<Vec<u8>>>;

/// The gitlinks of each large index, by that file's stamp, and the stamps of each git folder that a run has
/// made. It is kept where no command can write.
#[derive(Debug, Default)]
pub struct Memo {
    old: Records,
    new: Records,
    /// Where `old` is, until it is needed.
    unread: Option<PathBuf>,
}

impl Memo {
    /// Runs write it without a lock, so one that does not match its digest is taken for empty.
    pub fn from_bytes(bytes: &[u8]) -> Memo {
        let checked =
            bytes.split_at_checked(32).filter(|(digest, text)| Sha256::digest(text)[..] == **digest);
        let mut fields = checked.unwrap_or_default().1.split(|&byte| byte == 0);
        let mut old = Records::new();
        while let Some(stamp) = fields.next().filter(|stamp| !stamp.is_empty()) {
            old.insert(
                stamp.into(),
                fields.by_ref().take_while(|path| !path.is_empty()).map(Vec::from).collect(),
            );
        }
        Memo { old, ..Memo::default() }
    }

    pub(crate) fn at(path: Option<PathBuf>) -> Memo {
        Memo { unread: path, ..Memo::default() }
    }

    pub(crate) fn was_needed(&self) -> bool {
        self.unread.is_none()
    }

    fn old(&mut self) -> &Records {
        if let Some(Ok(bytes)) = self.unread.take().map(|path| disk::read(&path)) {
            self.old = Memo::from_bytes(&bytes).old;
        }
        &self.old
    }

    /// Notes a git folder that no plan protects, as the audit has found it.
    pub(super) fn note_as_made(&mut self, git_dir: &Path) {
        self.new.insert(settings_stamp(git_dir), Vec::new());
    }

    /// Whether a run has made `git_dir`, and nobody has set anything in it since the last audit.
    pub(super) fn is_as_made(&mut self, git_dir: &Path) -> bool {
        self.has_made() && self.old.contains_key(&settings_stamp(git_dir))
    }

    pub(super) fn has_made(&mut self) -> bool {
        self.old().keys().any(|key| key.starts_with(b"["))
    }

    /// What to keep for the next run, unless that is kept already.
    pub fn changed_bytes(&self) -> Option<Vec<u8>> {
        (self.new != self.old).then(|| {
            let mut text = Vec::new();
            for (stamp, paths) in &self.new {
                [stamp].into_iter().chain(paths).for_each(|field| text.extend(field.iter().chain(&[0])));
                text.push(0);
            }
            [&Sha256::digest(&text)[..], &text].concat()
        })
    }

    /// The gitlinks of the index at `path`, with a slash at the end of each folder that may hold some.
    /// What is remembered is used only for a stamp that `trusts` accepts.
    pub(super) fn gitlinks(
        &mut self,
        path: &Path,
        hash_length: usize,
        trusts: impl Fn(Stamp) -> bool,
    ) -> io::Result<Vec<PathBuf>> {
        let (file, metadata) = disk::open(path)?;
        let stamp = Stamp::of(&metadata);
        let key = (stamp.length > LARGE).then(|| format!("{stamp:?} {hash_length}").into_bytes());
        let (paths, lasts) =
            match key.as_ref().and_then(|key| self.old().get(key).cloned()).filter(|_| trusts(stamp)) {
                Some(paths) => (paths, true),
                None => {
                    let is_settled = stamp.is_settled_by(SystemTime::now());
                    let bytes = disk::read_all((file, metadata), index::MAX_BYTES)?;
                    let links = index::links(&bytes, hash_length, path).ok_or(io::ErrorKind::InvalidData)?;
                    (links.paths, is_settled && !links.is_split)
                }
            };
        let found = paths.iter().map(|path| path_from(path)).collect();
        self.new.extend(key.filter(|_| lasts).map(|key| (key, paths)));
        Ok(found)
    }
}

fn settings_stamp(git_dir: &Path) -> Vec<u8> {
    let names = "commondir config config.worktree gitdir hooks modules rebase-merge sequencer worktrees";
    let stamps: Vec<_> = names.split(' ').map(|name| Stamp::at(&git_dir.join(name))).collect();
    format!("{stamps:?}").into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_back_whole_or_not_at_all() {
        let new = Records::from([(b"a".into(), vec![]), (b"b".into(), vec![b"x\n".into(), b"y/".into()])]);
        let bytes = Memo { new: new.clone(), ..Memo::default() }.changed_bytes().unwrap();
        assert_eq!(Memo::from_bytes(&bytes).old, new);
        assert!((0..bytes.len()).all(|length| Memo::from_bytes(&bytes[..length]).old.is_empty()));
    }
}
