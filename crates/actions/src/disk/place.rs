//! A name in an open folder, and all that can be done to it. Each step asks the plan first.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{DirBuilder, Metadata, OpenOptions};
use stockade_policy::Access;

use super::{Folder, Scope, bare, names};
use crate::context::Context;
use crate::error::{Error, Result, Step};

/// Each level holds a handle.
const MAX_DEPTH: usize = 200;

#[derive(Clone)]
pub(crate) struct Place {
    pub folder: Arc<Folder>,
    pub name: OsString,
    pub scope: Scope,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().display().fmt(f)
    }
}

impl Place {
    pub fn path(&self) -> PathBuf {
        if self.name == "." { self.folder.path.clone() } else { self.folder.path.join(&self.name) }
    }

    /// What is there, if anything. A link is not followed.
    pub fn look(&self) -> Result<Option<Metadata>> {
        match self.folder.dir.symlink_metadata(&self.name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some).step("look at", self),
        }
    }

    /// What is there, which must be something.
    pub fn metadata(&self) -> Result<Metadata> {
        self.look()?.ok_or_else(|| Error::Missing(self.to_string()))
    }

    pub fn require_absent(&self) -> Result<()> {
        self.look()?.map_or(Ok(()), |_| Err(Error::Failed(format!("{self} exists already"))))
    }

    pub fn enter(&self) -> Result<Arc<Folder>> {
        if !self.scope.is_reachable() {
            return Err(self.scope.denial(self));
        } else if self.name == "." {
            return Ok(self.folder.clone());
        } else if self.folder.depth >= MAX_DEPTH {
            return Err(Error::Failed(format!("{self} lies more than {MAX_DEPTH} folders deep")));
        }
        names::check(&self.name).step("open the folder", self)?;
        let dir = self.folder.dir.open_dir_nofollow(&self.name).step("open the folder", self)?;
        // Wherever it is mounted, it would show this process's own environment and memory.
        #[cfg(target_os = "linux")]
        if rustix::fs::fstatfs(&dir).step("look at", self)?.f_type == rustix::fs::PROC_SUPER_MAGIC {
            return Err(Error::Denied(format!("{self} shows processes, and is closed to actions")));
        }
        let mut scope = self.scope.clone();
        if scope.access == Access::Write && bare::is_laid_out(&dir, b"") {
            scope.leave_to_git();
        }
        let (parent, depth) = (Some(self.folder.clone()), self.folder.depth + 1);
        Ok(Arc::new(Folder { dir, path: self.path(), scope, parent, depth }))
    }

    /// Opens a regular file to read it.
    pub fn open(&self) -> Result<File> {
        self.scope.require(Access::Read, self)?;
        self.require_file(self.metadata()?.is_file())?;
        self.open_listed()
    }

    /// [`open`](Self::open) for a name that was just listed as a regular file.
    pub fn open_listed(&self) -> Result<File> {
        Ok(self.open_sized()?.0)
    }

    /// That, with the file's size.
    pub fn open_sized(&self) -> Result<(File, u64)> {
        self.open_with(Access::Read, OpenOptions::new().read(true))
    }

    /// Opens a regular file to change it where it is.
    pub fn open_to_change(&self, append: bool) -> Result<File> {
        Ok(self.open_with(Access::Write, OpenOptions::new().write(true).append(append))?.0)
    }

    /// Makes a file that is not there yet.
    pub fn create(&self, mode: Option<u32>) -> Result<File> {
        self.scope.require_free(self)?;
        let _turn = self.admit()?;
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::mode(&mut options, mode.unwrap_or(0o666) & 0o777);
        #[cfg(not(unix))]
        let _ = mode;
        Ok(self.open_with(Access::Write, options.read(true).write(true).create_new(true))?.0)
    }

    /// [`create`](Self::create), whatever the umask takes from `mode`.
    pub fn create_exactly(&self, mode: Option<u32>) -> Result<File> {
        let file = self.create(mode)?;
        #[cfg(unix)]
        if let Some(mode) = mode {
            // Some file systems have no modes.
            let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
        }
        Ok(file)
    }

    fn open_with(&self, access: Access, options: &mut OpenOptions) -> Result<(File, u64)> {
        self.scope.require(access, self)?;
        // A FIFO may have taken the file's place just now.
        options.follow(FollowSymlinks::No).nonblock(true);
        let file = self.folder.dir.open_with(&self.name, options).step("open", self)?.into_std();
        let found = file.metadata().step("look at", self)?;
        self.require_file(found.is_file())?;
        Ok((file, found.len()))
    }

    pub fn require_file(&self, is_file: bool) -> Result<()> {
        let wrong =
            || Error::Failed(format!("{self} is not a regular file, but a folder, FIFO, socket or device"));
        is_file.then_some(()).ok_or_else(wrong)
    }

    /// An empty folder may be made on the way to a protected path: that stays protected in it.
    pub fn make_folder(&self, mode: Option<u32>) -> Result<()> {
        self.scope.require(Access::Write, self)?;
        let _turn = self.admit()?;
        let builder = &mut DirBuilder::new();
        #[cfg(unix)]
        cap_std::fs::DirBuilderExt::mode(builder, mode.unwrap_or(0o777) & 0o777 | 0o700);
        #[cfg(not(unix))]
        let _ = mode;
        self.folder.dir.create_dir_with(&self.name, builder).step("make the folder", self)
    }

    pub fn read_link(&self) -> Result<PathBuf> {
        self.folder.dir.read_link_contents(&self.name).step("read the link", self)
    }

    /// Says whether it was made: on Windows, making a link takes a privilege.
    pub fn make_link(&self, target: &Path) -> Result<bool> {
        self.scope.require_free(self)?;
        let _turn = self.admit()?;
        #[cfg(unix)]
        self.folder.dir.symlink_contents(target, &self.name).step("make the link", self)?;
        #[cfg(not(unix))]
        let _ = target;
        Ok(cfg!(unix))
    }

    /// Gives this the name of `to`, in place of what has it now.
    pub fn rename_over(&self, to: &Place) -> io::Result<()> {
        self.scope.require_free(self).and_then(|()| to.scope.require_free(to))?;
        let _turn = to.admit()?;
        self.folder.dir.rename(&self.name, &to.folder.dir, &to.name)
    }

    /// Gives this the name of `to`, which nothing may have.
    pub fn rename(&self, to: &Place) -> io::Result<()> {
        self.scope.require_free(self).and_then(|()| to.scope.require_free(to))?;
        #[cfg(unix)]
        {
            use rustix::fs::{RenameFlags, renameat_with};
            use rustix::io::Errno;
            let _turn = to.admit()?;
            match renameat_with(
                &self.folder.dir,
                &self.name,
                &to.folder.dir,
                &to.name,
                RenameFlags::NOREPLACE,
            ) {
                // Not every file system can refuse by itself.
                Err(Errno::INVAL | Errno::NOTSUP) => {}
                renamed => return Ok(renamed?),
            }
        }
        to.require_absent()?;
        self.rename_over(to)
    }

    /// Removes a file, a link or an empty folder.
    pub fn remove(&self) -> Result<()> {
        self.scope.require_free(self)?;
        self.unlink(self.metadata()?.is_dir())
    }

    /// Removes this and all in it. Without a context it cannot be cancelled, as befits clearing up.
    pub fn remove_all(&self, context: Option<&Context>) -> Result<()> {
        self.scope.require_free(self)?;
        self.remove_tree(self.metadata()?.is_dir(), context)
    }

    fn remove_tree(&self, is_folder: bool, context: Option<&Context>) -> Result<()> {
        context.map_or(Ok(()), Context::go_on)?;
        if is_folder {
            // An empty one can go even if it cannot be entered, as one at the limit of depth.
            let folder = match self.enter() {
                Ok(folder) => folder,
                Err(error) => return self.unlink(true).or(Err(error)),
            };
            for (name, kind) in folder.entries()? {
                folder.listed(name).remove_tree(kind.is_dir(), context)?;
            }
        }
        self.unlink(is_folder)
    }

    pub(super) fn unlink(&self, is_folder: bool) -> Result<()> {
        names::check(&self.name).step("remove", self)?;
        let dir = &self.folder.dir;
        if is_folder { dir.remove_dir(&self.name) } else { dir.remove_file_or_symlink(&self.name) }
            .step("remove", self)
    }
}

/// The permission bits. No action passes on a set-user-id bit.
#[cfg(unix)]
pub(crate) fn mode_of(metadata: &Metadata) -> Option<u32> {
    Some(cap_std::fs::MetadataExt::mode(metadata) & 0o777)
}

#[cfg(not(unix))]
pub(crate) fn mode_of(_: &Metadata) -> Option<u32> {
    None
}
