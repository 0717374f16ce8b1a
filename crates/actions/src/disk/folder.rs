//! An open folder.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, FileType};

use super::{Place, Scope, names};
use crate::error::{Error, Result, Step};

pub(crate) struct Folder {
    pub(super) dir: Dir,
    /// The names by which it was reached, none of them a link.
    pub path: PathBuf,
    pub scope: Scope,
    /// Where it lies. On Windows, holding the folders above is what keeps them from being renamed.
    pub(super) parent: Option<Arc<Folder>>,
    pub(super) depth: usize,
}

impl Folder {
    /// The root of a file system.
    pub(super) fn root(root: &Path, top: &Scope) -> io::Result<Arc<Folder>> {
        let path = if cfg!(windows) { stockade_policy::Host::real_path(root)? } else { root.into() };
        let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        Ok(Arc::new(Folder { dir, scope: top.beneath(&path), path, parent: None, depth: 0 }))
    }

    /// The place of a name that the caller or an archive gave.
    pub fn place(self: &Arc<Self>, name: &OsStr) -> Result<Place> {
        match names::spelling(self, name) {
            Ok(name) => Ok(self.listed(name)),
            Err(cause) => Err(Error::Invalid(format!("cannot use the name {}: {cause}", name.display()))),
        }
    }

    /// The place of a name that this folder listed.
    pub fn listed(self: &Arc<Self>, name: OsString) -> Place {
        Place { folder: self.clone(), scope: self.scope.child(&name), name }
    }

    /// This folder as a name in the one above.
    pub(super) fn as_place(self: &Arc<Self>) -> Place {
        let (folder, name) = self.parent.as_ref().zip(self.path.file_name()).unwrap_or((self, ".".as_ref()));
        Place { folder: folder.clone(), name: name.into(), scope: self.scope.clone() }
    }

    /// A handle by which its attributes can be read and set.
    #[cfg(unix)]
    pub fn as_file(&self) -> io::Result<std::fs::File> {
        self.dir.open(".").map(cap_std::fs::File::into_std)
    }

    /// Its names in order, closed ones too.
    pub fn entries(&self) -> Result<Vec<(OsString, FileType)>> {
        let describe = |entry: cap_std::fs::DirEntry| {
            let kind = match entry.file_type()? {
                // Some file systems do not say in the listing.
                kind if kind == FileType::unknown() => entry.metadata()?.file_type(),
                kind => kind,
            };
            Ok((entry.file_name(), kind))
        };
        let entries = self
            .dir
            .entries()
            .and_then(|all| all.map(|entry| describe(entry?)).collect::<io::Result<Vec<_>>>());
        let mut entries = entries.step("list", self.path.display())?;
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }
}
