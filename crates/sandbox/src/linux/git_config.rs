//! Changes a protected git config for the command, which has written the new text into git's lock file.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, fstat, openat, renameat_with, unlinkat};
use rustix::io::{Errno, Result};
use stockade_policy::Plan;
use stockade_policy::git::refused_keys;

use super::namespaces::is_read_only;
use super::supervisor::Denials;
use super::sys::lock;
use super::sys::{check, open_resolved};
use crate::DenialKind;

/// A plan reads no larger config.
const MAX_BYTES: u64 = 4 << 20;
/// Well below the usual limit on descriptors. Further configs cannot be changed.
const MAX_FOLDERS: usize = 500;
/// How long to wait for the file's other readers, in milliseconds.
const PATIENCE: u32 = 3000;

/// Under `namespaces`, the folder of each config as the host has it: without the mount on the file.
#[derive(Default)]
pub(super) struct Folders {
    all: Vec<(PathBuf, OwnedFd)>,
    /// Held by the lookout from mounting a replaced config again until it has judged what became of it.
    pub turn: Mutex<()>,
}

impl Folders {
    /// Call it before the root is changed.
    pub fn open(plan: &Plan) -> Folders {
        let open = |config: &Path| Some((config.into(), open_resolved(CWD, config.parent()?).ok()?));
        let all = plan.mounted_git_configs().take(MAX_FOLDERS).filter_map(open).collect();
        Folders { all, turn: Mutex::new(()) }
    }

    pub fn of(&self, config: &Path) -> Option<&OwnedFd> {
        self.all.iter().find(|(path, _)| path == config).map(|(_, folder)| folder)
    }

    /// Waits until `config` is protected, so that a change of ours is not taken for a command's own.
    pub fn await_mount(&self, config: &Path) -> Result<()> {
        patiently(|| {
            let _turn = lock(&self.turn);
            if is_read_only(config)? { Ok(()) } else { Err(Errno::AGAIN) }
        })
    }

    pub fn has_lock_named(&self, name: &[u8]) -> bool {
        let stem = name.strip_suffix(b".lock");
        stem.is_some()
            && self.all.iter().any(|(config, _)| config.file_name().map(OsStrExt::as_bytes) == stem)
    }
}

pub(super) fn lock_of(config: &Path) -> PathBuf {
    config.with_added_extension("lock")
}

/// Does what renaming the lock over `config` would, if only inert keys change. `folder` holds both.
pub(super) fn commit(plan: &Plan, config: &Path, folder: impl AsFd, denials: &Denials) -> Result<()> {
    let name = Path::new(config.file_name().unwrap_or_default());
    // The command may still write its lock, so what is judged is a copy.
    let new = read(&open(&folder, &lock_of(name), OFlags::RDONLY)?)?;
    let file = match open(&folder, name, OFlags::RDWR) {
        // A worktree's own config begins so.
        Err(Errno::NOENT) => None,
        file => Some(file?),
    };
    let lease = |file| patiently(|| try_lease(file, libc::F_WRLCK)).map_err(|_| Errno::BUSY);
    let old = file.as_ref().map_or(Ok(Vec::new()), |file| lease(file).and_then(|()| read(file)))?;
    let refused = refused_keys(plan, config, &old, &new);
    if !refused.is_empty() {
        refused.into_iter().take(100).for_each(|key| denials.record(DenialKind::GitConfig, key, None));
        return Err(Errno::PERM);
    }
    match file {
        Some(file) if new != old => overwrite(&file, &new, &old)?,
        Some(file) => drop(file),
        None => create(&folder, name, &new, Mode::from_raw_mode(0o644))?,
    }
    unlinkat(folder, lock_of(name), AtFlags::empty())
}

/// Sets a copy of `config` aside, and gives the file itself an earlier text again.
pub(super) fn put_back(config: &Path, folders: &Folders, text: &[u8]) -> Result<()> {
    let (folder, name) =
        (folders.of(config).ok_or(Errno::NOENT)?, config.file_name().unwrap_or_default().as_ref());
    let file = open(folder, name, OFlags::RDWR)?;
    let _ = try_lease(&file, libc::F_WRLCK);
    // One that has been blown up is cut down all the same.
    let old = read(&file).unwrap_or_default();
    let aside = crate::git::free_name(&rustix::io::fcntl_dupfd_cloexec(folder, 3)?.into(), name);
    let copied = create(folder, &aside, &old, Mode::RUSR | Mode::WUSR);
    overwrite(&file, text, &old).and(copied)
}

/// Puts a copy in the place of a config that no mount covers, if it has a second name. Says whether it had.
pub(super) fn part_from_links(config: &Path) -> Result<bool> {
    let folder = open_resolved(CWD, config.parent().unwrap_or(config))?;
    let name = Path::new(config.file_name().unwrap_or_default());
    let file = open(&folder, name, OFlags::RDONLY)?;
    let stat = fstat(&file)?;
    if stat.st_nlink > 1 {
        create(&folder, &lock_of(name), &read(&file)?, Mode::from_raw_mode(stat.st_mode & 0o666))?;
        // The plain call would go to the supervisor.
        renameat_with(&folder, lock_of(name), &folder, name, RenameFlags::empty())?;
    }
    Ok(stat.st_nlink > 1)
}

fn create(folder: impl AsFd, name: &Path, text: &[u8], mode: Mode) -> Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    File::from(openat(folder, name, flags, mode)?).write_all(text).map_err(errno)
}

pub(super) fn open(folder: impl AsFd, name: &Path, access: OFlags) -> Result<File> {
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(patiently(|| openat(&folder, name, flags, Mode::empty()))?);
    if file.metadata().is_ok_and(|metadata| metadata.is_file()) { Ok(file) } else { Err(Errno::INVAL) }
}

pub(super) fn read(mut file: &File) -> Result<Vec<u8>> {
    let mut text = Vec::with_capacity(8 << 10);
    let length =
        file.rewind().and_then(|()| file.take(MAX_BYTES + 1).read_to_end(&mut text)).map_err(errno)?;
    if length as u64 > MAX_BYTES { Err(Errno::FBIG) } else { Ok(text) }
}

/// Writes in place, because a new file would lose the mounts by which other runs protect this one.
fn overwrite(file: &File, new: &[u8], old: &[u8]) -> Result<()> {
    let put = |text: &[u8], length: usize| {
        // Blank lines keep it whole until it has been cut.
        let padding = vec![b'\n'; length.saturating_sub(text.len())];
        file.write_all_at(&[text, &padding].concat(), 0).and_then(|()| file.set_len(text.len() as u64))
    };
    put(new, old.len()).inspect_err(|_| drop(put(old, 0))).map_err(errno)
}

/// Fails if anybody else has the file open, or for `F_RDLCK` open for writing. Otherwise it holds newcomers
/// back until the file is closed, so that no git sees half of a change. Some file systems have no leases.
pub(super) fn try_lease(file: &File, kind: i32) -> Result<()> {
    // SAFETY: the call takes only numbers. The signal that announces a newcomer is blocked in the warden.
    match check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, kind) }) {
        Err(Errno::AGAIN) => Err(Errno::AGAIN),
        _ => Ok(()),
    }
}

fn patiently<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 0..PATIENCE {
        match attempt() {
            Err(Errno::AGAIN) => std::thread::sleep(Duration::from_millis(1)),
            done => return done,
        }
    }
    Err(Errno::AGAIN)
}

fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
