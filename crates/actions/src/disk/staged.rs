//! Names to build something under, so that it appears whole or not at all.
//!
//! Each has a record in the workspace's private folder, which names its folder and is locked while it is in
//! use. So what a killed stockade leaves is found by the next action that writes.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_policy::Access;

use super::{Folder, Last, Place};
use crate::context::Context;

/// What still has this name at the end is removed.
pub(crate) struct Staged {
    pub place: Place,
    record: Option<(File, PathBuf)>,
}

impl Staged {
    pub fn within(context: &Context, folder: &Arc<Folder>) -> Staged {
        let name = format!(".stockade-{:016x}", RandomState::new().hash_one(0));
        let record = || -> io::Result<_> {
            let path = records(context).join(&name);
            let mut file = fs::create_dir_all(records(context)).and_then(|()| File::create_new(&path))?;
            file.lock()?;
            file.write_all(folder.path.to_string_lossy().as_bytes())?;
            Ok((file, path))
        };
        // The write does not depend on it.
        Staged { record: record().ok(), place: folder.listed(name.into()) }
    }

    /// Removes what actions that were killed have left.
    pub fn clear_leftovers(context: &Context) {
        for entry in fs::read_dir(records(context)).into_iter().flatten().flatten() {
            let abandoned = File::open(entry.path()).ok().filter(|file| file.try_lock().is_ok());
            // An empty one is about to be locked.
            let folder = abandoned.and_then(|file| io::read_to_string(file).ok()).filter(|it| !it.is_empty());
            let Some(left) = folder.map(|folder| Path::new(&folder).join(entry.file_name())) else {
                continue;
            };
            // Under another policy it may be out of reach, and then waits for a later action.
            let place = context.locate(&left, Last::Keep, Access::Write);
            if place.and_then(|place| place.remove_all(None)).is_ok() || left.symlink_metadata().is_err() {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = self.place.remove_all(None);
        let _ = self.record.as_ref().map(|(_, path)| fs::remove_file(path));
    }
}

fn records(context: &Context) -> PathBuf {
    context.plan.private.root.join("staged")
}
