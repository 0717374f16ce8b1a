//! Gives a file new content, and leaves the rest of it as it was.

use std::fs::File;
use std::io::{Seek, Write};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;
use stockade_policy::Access;

use super::{Place, Staged, inherit};
use crate::context::Context;
use crate::error::{Error, Result, Step};

impl Place {
    /// The regular file that a write here would change, if there is one.
    pub fn file_to_change(&self) -> Result<Option<Metadata>> {
        self.scope.require(Access::Write, self)?;
        let Some(old) = self.look()? else { return Ok(None) };
        self.require_file(old.is_file())?;
        // A rename would not ask.
        if old.permissions().readonly() {
            return Err(Error::Failed(format!("{self} is marked read-only")));
        }
        Ok(Some(old))
    }

    /// Puts the `size` bytes that `fill` writes in place of this file's. Only a new file gets `mode`.
    /// The old file's other hard links keep the old content.
    pub fn replace(
        &self,
        context: &Context,
        mode: Option<u32>,
        size: u64,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        let exists = self.file_to_change()?.is_some();
        if exists && self.folder.scope.access < Access::Write {
            // The grant is of this one file, and nothing may appear beside it.
            return self.overwrite(self.open_to_change(false)?, size, fill);
        }
        self.scope.require_free(self)?;
        let staged = Staged::within(context, &self.folder);
        let mut file = staged.place.create_exactly(if exists { Some(0o600) } else { mode })?;
        let keep = || inherit(&self.open_listed()?, &file).step("keep the owner and attributes of", self);
        if let Some(Err(cause)) = exists.then(keep) {
            let old = self.open_to_change(false)?;
            // Its other names may be protected, or lie outside.
            let has_one_name = Metadata::from_file(&old).step("look at", self)?.nlink() == 1;
            return if has_one_name { self.overwrite(old, size, fill) } else { Err(cause) };
        }
        fill(&mut file)?;
        file.sync_all().step("write", self)?;
        drop(file);
        staged.place.rename_over(self).step("replace", self)
    }

    /// Writes where the old content lies. On Linux, a full disk shows before any of that is touched.
    fn overwrite(&self, mut file: File, size: u64, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        #[cfg(target_os = "linux")]
        if let Err(full @ (rustix::io::Errno::NOSPC | rustix::io::Errno::DQUOT)) =
            rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, size)
        {
            // This frees what it did get.
            let _ = file.metadata().and_then(|found| file.set_len(found.len()));
            return Err(full).step("write", self);
        }
        #[cfg(not(target_os = "linux"))]
        let _ = size;
        fill(&mut file)?;
        let end = file.stream_position();
        end.and_then(|end| file.set_len(end)).and_then(|()| file.sync_all()).step("write", self)
    }

    pub fn write(&self, context: &Context, content: &[u8]) -> Result<()> {
        self.replace(context, None, content.len() as u64, |file| file.write_all(content).step("write", self))
    }
}
