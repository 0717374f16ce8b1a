//! git takes a folder of any name for a repository, and obeys its config, once it holds certain names.
//!
//! As with `.git`, no action makes such a folder or changes one. The repairs after an action are not
//! made if stockade is killed, so they are only the second guard.

use std::sync::{Mutex, MutexGuard};

use cap_std::fs::Dir;
use stockade_sandbox::lock;

use super::Place;
use super::names::folded;
use crate::error::{Error, Result};

/// Whether `dir` is laid out as a git folder, counting a folded name that is `coming`.
pub(super) fn is_laid_out(dir: &Dir, coming: &[u8]) -> bool {
    let has = |name: &str| name.as_bytes().eq_ignore_ascii_case(coming) || dir.symlink_metadata(name).is_ok();
    has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

impl Place {
    /// Refuses the name that would complete a git folder. Hold the result until the name is made, so that
    /// two actions cannot each bring a part.
    pub(super) fn admit(&self) -> Result<Option<MutexGuard<'static, ()>>> {
        static TURN: Mutex<()> = Mutex::new(());
        let name = folded(&self.name);
        if !matches!(&*name, b"head" | b"commondir" | b"objects" | b"refs") {
            return Ok(None);
        }
        let turn = lock(&TURN);
        if is_laid_out(&self.folder.dir, &name) {
            return Err(Error::Denied(format!("{self} would make its folder a git repository")));
        }
        Ok(Some(turn))
    }
}
