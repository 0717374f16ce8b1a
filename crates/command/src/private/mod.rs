//! Keeps each workspace's private home and temp folder.
//!
//! ```text
//! STATE/0123456789abcdef/   a workspace's      lock  offered  home/  tmp/
//! STATE/once/0123456789ab/  an ephemeral run's
//! STATE/distrust/           toolchain folders that some run could write
//! STATE/windows/            the back end's journal of grants
//! ```
//!
//! Every run holds a shared lock on `lock`, so a folder is removed only when nothing uses it.

mod offer;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use cap_std::fs::Dir;
use stockade_policy::{Plan, Policy};
use stockade_sandbox::remove_tree;

use crate::Error;
pub(crate) use offer::replace_file;

/// A run's hold on its private folders.
pub struct PrivateFolders {
    _lock: File,
    remove: Option<PathBuf>,
}

impl PrivateFolders {
    /// Makes the plan's folders. An ephemeral plan's are removed when this is dropped.
    pub fn prepare(plan: &Plan) -> Result<PrivateFolders, Error> {
        let private = &plan.private;
        let failed = |path: &Path| {
            let path = path.to_owned();
            |source| Error::State { path, source }
        };
        for marker in &private.distrust {
            create_private(marker).map_err(failed(marker))?;
        }
        let lock = hold(&private.root).map_err(failed(&private.root))?;
        let held = PrivateFolders { _lock: lock, remove: private.ephemeral.then(|| private.root.clone()) };
        if let Some(others) = private.root.parent().filter(|_| private.ephemeral) {
            // What a crash or a power cut left behind. This run does not depend on it.
            let _ = remove_unused(others, &mut Cleaned::default());
        }
        for folder in [&private.home, &private.temp] {
            create_private(folder).map_err(failed(folder))?;
        }
        // Programs take it for granted that the folder in APPDATA exists. A command may have put
        // something else there, which is its own loss.
        #[cfg(windows)]
        let _ = Dir::open_ambient_dir(&private.home, cap_std::ambient_authority())
            .and_then(|home| home.create_dir_all(r"AppData\Roaming"));
        offer::refresh(plan).map_err(failed(&private.home))?;
        Ok(held)
    }
}

impl Drop for PrivateFolders {
    fn drop(&mut self) {
        // What cannot be removed now is removed by `clean` or the next ephemeral run.
        let _ = self.remove.as_deref().map(remove);
    }
}

/// Makes a folder, and those above it, for its owner alone.
pub fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

fn hold(root: &Path) -> io::Result<File> {
    let path = root.join("lock");
    loop {
        let lock = match File::options().read(true).write(true).create(true).truncate(false).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                create_private(root)?;
                continue;
            }
            lock => lock?,
        };
        lock.lock_shared()?;
        // `clean` may have taken the folder away while this run waited for the lock.
        if is_still_ours(&lock, &path)? {
            return Ok(lock);
        }
    }
}

#[cfg(unix)]
fn is_still_ours(lock: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let (held, Ok(named)) = (lock.metadata()?, fs::symlink_metadata(path)) else { return Ok(false) };
    // In a shared place such as /tmp, somebody else could have made the folder and filled it with links.
    let folder = fs::symlink_metadata(path.with_file_name(""))?;
    if named.is_symlink() || folder.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok(held.ino() == named.ino())
}

#[cfg(not(unix))]
fn is_still_ours(_: &File, path: &Path) -> io::Result<bool> {
    path.try_exists()
}

/// The lock goes last: until then the folder can be recognised, and no run can start in it.
fn remove(root: &Path) -> io::Result<()> {
    let folder = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
    for entry in folder.entries()? {
        let entry = entry?;
        match entry.file_name() {
            name if entry.file_type()?.is_dir() => remove_tree(&folder, name.as_ref())?,
            name if name != "lock" => entry.remove_file()?,
            _ => {}
        }
    }
    folder.remove_file("lock")?;
    drop(folder);
    // A run that starts just now may have claimed the empty folder.
    let _ = fs::remove_dir(root);
    Ok(())
}

/// What [`clean`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cleaned {
    /// How many workspaces' private folders were removed.
    pub removed: usize,
    /// How many were left, because a command is running in them.
    pub in_use: usize,
    /// What became of the lasting grants.
    #[cfg(windows)]
    pub grants: stockade_sandbox::Revoked,
}

impl fmt::Display for Cleaned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Private folders: {} removed, {} in use.", self.removed, self.in_use)?;
        #[cfg(windows)]
        match self.grants {
            stockade_sandbox::Revoked::All(count) => writeln!(f, "Grants: {count} removed.")?,
            stockade_sandbox::Revoked::InUse => writeln!(f, "Grants: kept, because a command is running.")?,
        }
        Ok(())
    }
}

/// Removes the private folders in the policy's state folder, and nothing else that lies there.
/// On Windows it also takes that folder's grants out of every access-control list.
pub fn clean(policy: &Policy) -> Result<Cleaned, Error> {
    let state = policy.resolved_state_dir(&crate::command::current_host()?)?;
    let mut cleaned = Cleaned::default();
    for path in [state.join("once"), state.clone()] {
        match remove_unused(&path, &mut cleaned) {
            Err(source) if source.kind() != io::ErrorKind::NotFound => {
                return Err(Error::State { path, source });
            }
            _ => {}
        }
    }
    let _ = fs::remove_dir(state.join("once"));
    #[cfg(windows)]
    let cleaned = Cleaned { grants: stockade_sandbox::revoke_grants(&state)?, ..cleaned };
    Ok(cleaned)
}

fn remove_unused(folder: &Path, cleaned: &mut Cleaned) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let is_private =
            matches!(name.len(), 12 | 16) && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit);
        if !is_private || !entry.file_type()?.is_dir() {
            continue;
        }
        let path = entry.path().join("lock");
        // A run that was killed while it made or removed its folder leaves one without a lock.
        let lock = File::options().write(true).truncate(false).create(folder.ends_with("once")).open(&path);
        let Ok(lock) = lock else {
            let _ = fs::remove_dir(entry.path());
            continue;
        };
        match lock.try_lock() {
            Ok(()) if is_still_ours(&lock, &path)? => {
                remove(&entry.path())?;
                cleaned.removed += 1;
            }
            Ok(()) => {}
            Err(fs::TryLockError::WouldBlock) => cleaned.in_use += 1,
            Err(fs::TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(())
}
