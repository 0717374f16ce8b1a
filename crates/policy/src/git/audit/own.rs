//! Audits a protected git folder, of which a command can still change all but the config and the hooks.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use super::{Audit, Depth, Mend, steps};
use crate::git::disk::{self, Stamp};
use crate::git::{GitDir, config, remotes};

#[derive(Debug)]
pub(super) struct Before {
    head: Option<Vec<u8>>,
    head_stamp: Option<Stamp>,
    index: Option<Stamp>,
    log_length: u64,
    /// Which folder it was.
    pub objects: Option<(u64, u64)>,
    steps: BTreeSet<Vec<u8>>,
}

impl Before {
    pub fn take(git_dir: &Path) -> Before {
        let found = git_dir.join("HEAD").symlink_metadata().ok();
        Before {
            head: head_text(git_dir, found.as_ref().is_some_and(Metadata::is_symlink)),
            head_stamp: found.as_ref().map(Stamp::of),
            index: Stamp::at(&git_dir.join("index")),
            log_length: Stamp::at(&git_dir.join("logs/HEAD")).map_or(0, |log| log.length),
            objects: Stamp::at(&git_dir.join("objects")).map(|stamp| stamp.identity),
            steps: steps::that_run_programs(git_dir),
        }
    }
}

/// The text of `HEAD`, if git would accept it. If not, git goes on to look for another repository.
pub(super) fn valid_head(git_dir: &Path) -> Option<Vec<u8>> {
    head_text(git_dir, git_dir.join("HEAD").is_symlink())
}

fn head_text(git_dir: &Path, is_link: bool) -> Option<Vec<u8>> {
    let file = git_dir.join("HEAD");
    let text = match is_link {
        true => [b"ref: ", file.read_link().ok()?.as_os_str().as_encoded_bytes(), b"\n"].concat(),
        false => disk::read(&file).ok()?,
    };
    let is_detached = text.get(..40).is_some_and(|name| name.iter().all(u8::is_ascii_hexdigit));
    let is_valid = is_detached || text.starts_with(b"ref: refs/") || text.starts_with(b"ref:refs/");
    is_valid.then_some(text)
}

/// Where the last checkout in the log after `start` went. It may have been the host's.
fn last_checkout(git_dir: &Path, start: u64) -> Option<Vec<u8>> {
    let (mut log, _) = disk::open(&git_dir.join("logs/HEAD")).ok()?;
    let mut text = Vec::new();
    log.seek(SeekFrom::Start(start)).and_then(|_| log.take(disk::MAX_TEXT).read_to_end(&mut text)).ok()?;
    String::from_utf8_lossy(&text).lines().rev().find_map(|line| {
        let target = line.split_once("\tcheckout: moving from ")?.1.rsplit_once(" to ")?.1;
        let commit = line
            .split(' ')
            .nth(1)
            .filter(|name| name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        let is_commit = commit.starts_with(target) || target.contains(['~', '^', '@']);
        Some(
            if is_commit { format!("{commit}\n") } else { format!("ref: refs/heads/{target}\n") }
                .into_bytes(),
        )
    })
}

impl Audit<'_> {
    pub(super) fn protected(&mut self, git_dir: &GitDir, before: &Before) {
        let path = &git_dir.path;
        let entries = self.list(path);
        let is_unlisted = self.depth == Depth::Foremost;
        let has = |name: &str| is_unlisted || entries.iter().any(|(entry, _)| entry.ends_with(name));
        match &before.head {
            Some(head) => self.keep_valid(git_dir, head, before),
            None => git_dir.top.iter().for_each(|top| self.bare(top)),
        }
        self.links(path, &entries, Some(before));
        if has("rebase-apply") || has("rebase-merge") || has("sequencer") {
            self.new_steps(path, &before.steps);
        }
        self.inner_git_dirs(&entries);
        if let Some(top) = &git_dir.top {
            self.gitlinks(top, path, git_dir.hash_length, before.index);
            if !is_unlisted && has("MERGE_RR") {
                self.recorded_conflicts(path, top);
            }
        }
        if git_dir.common == *path {
            let settings = config::parse(&disk::read(&path.join("config")).unwrap_or_default());
            let mut tops: Vec<&Path> =
                git_dir.top.iter().chain(&git_dir.other_tops).map(|top| &**top).collect();
            tops.extend(tops.is_empty().then_some(&**path));
            self.remotes(path, &settings, &tops);
        }
    }

    fn keep_valid(&mut self, git_dir: &GitDir, old_head: &[u8], before: &Before) {
        let head = git_dir.path.join("HEAD");
        let is_same = Stamp::at(&head)
            .is_some_and(|now| Some(now) == before.head_stamp && now.is_settled_by(self.began));
        if !(is_same && cfg!(unix)) && valid_head(&git_dir.path).is_none() {
            let is_locked =
                disk::open(&head).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
            let text = last_checkout(&git_dir.path, before.log_length).unwrap_or_else(|| old_head.into());
            self.mend(if is_locked { Mend::Unlock(head) } else { Mend::Restore(head, Some(text)) });
        }
        for folder in ["objects", "refs"].map(|name| git_dir.common.join(name)) {
            // git asks for the right to search it, and so does this path.
            match folder.join(".").metadata().map_err(|error| error.kind()) {
                Ok(_) => {}
                Err(std::io::ErrorKind::PermissionDenied) if !folder.is_symlink() => {
                    self.mend(Mend::Unlock(folder))
                }
                Err(_) if folder.is_symlink() && !self.is_new(&folder) => {}
                Err(_) => self.mend(Mend::Restore(folder, None)),
            }
        }
    }

    /// Queues the local remotes of a repository, whose hooks a push would run.
    pub(super) fn remotes(&mut self, git_dir: &Path, settings: &[config::Entry], tops: &[&Path]) {
        for remote in remotes::local(settings) {
            self.places.extend(tops.iter().map(|top| top.join(&remote)));
        }
        for file in remotes::legacy_files(settings).iter().map(|file| git_dir.join(file)) {
            if self.checked(&file, file.symlink_metadata()).is_some() {
                self.set_aside(&file);
            }
        }
    }
}
