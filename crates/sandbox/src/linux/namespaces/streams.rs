//! Moves the standard streams onto read-only mounts.
//!
//! An inherited descriptor belongs to the host's mount, so through it the command could change the mode
//! of its input file, its terminal or, as root, `/dev/null`. A file opened for writing has to stay where it
//! is, so a wider mode that it has got is taken back when the run ends.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::{CWD, FileType, Mode, OFlags, SeekFrom, Stat, fcntl_getfl, fstat, major, openat, seek};
use rustix::io::Result;
use rustix::mount::MountAttrFlags;
use stockade_policy::{Access, Plan};

use crate::linux::ruleset::DEVICES;
use crate::linux::sys::{
    PIPEFS_MAGIC, PSEUDO_TERMINALS, open_resolved, path_of, set_stream, standard_streams,
};

const MEMORY_DEVICES: u32 = 1;

#[derive(Default)]
pub(in crate::linux) struct Streams {
    /// Each stream that can be reopened, with its path on the host.
    named: Vec<(usize, PathBuf, Stat)>,
    /// The caller's input file, the command's, and the mount of that.
    input: Option<[OwnedFd; 3]>,
    has_file: bool,
    /// Handles on the host's files outside the write roots, with the mode that each had.
    modes: [Option<(OwnedFd, Mode)>; 3],
}

impl Streams {
    pub(super) fn inspect(plan: &Plan) -> Result<Streams> {
        let mut streams = Streams::default();
        for (index, stream) in standard_streams().into_iter().enumerate() {
            let stat = fstat(stream)?;
            let kind = FileType::from_raw_mode(stat.st_mode);
            let is_pipe = kind.is_fifo() && rustix::fs::fstatfs(stream)?.f_type == PIPEFS_MAGIC;
            let is_harmless =
                kind.is_char_device() && matches!(major(stat.st_rdev), MEMORY_DEVICES | PSEUDO_TERMINALS);
            let path = || std::fs::read_link(format!("/proc/self/fd/{index}")).ok();
            if !(is_pipe || is_harmless || kind.is_socket()) {
                streams.has_file = true;
                if path().is_none_or(|path| plan.access(&path) != Access::Write) {
                    let handle = openat(CWD, path_of(stream), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
                    streams.modes[index] = Some((handle, Mode::from_raw_mode(stat.st_mode)));
                }
            }
            if kind.is_char_device()
                || (index == 0 && kind.is_file() && fcntl_getfl(stream)? & OFlags::ACCMODE == OFlags::RDONLY)
            {
                let is_same = |path: &PathBuf| {
                    rustix::fs::lstat(path).is_ok_and(|named| identity(&named) == identity(&stat))
                };
                streams.named.extend(path().filter(is_same).map(|path| (index, path, stat)));
            }
        }
        Ok(streams)
    }

    pub(super) fn has_file_of_host(&self) -> bool {
        self.has_file
    }

    /// The host's name for the command's terminal, which becomes `/dev/console`.
    pub(super) fn terminal(&self) -> Option<&PathBuf> {
        self.named.iter().find(|(.., stat)| major(stat.st_rdev) == PSEUDO_TERMINALS).map(|(_, path, _)| path)
    }

    pub(super) fn reopen(&mut self, root: &OwnedFd) -> Result<()> {
        let terminal = self.terminal().cloned();
        for (index, path, stat) in &self.named {
            let stream = standard_streams()[*index];
            let flags = fcntl_getfl(stream)? | OFlags::CLOEXEC | OFlags::NOCTTY;
            let inside = match path.to_str() {
                _ if Some(path) == terminal.as_ref() => "dev/console",
                Some(device) if DEVICES.contains(&device) => &device[1..],
                _ if FileType::from_raw_mode(stat.st_mode).is_file() => {
                    let mount =
                        super::mounts::copy(&open_resolved(CWD, path)?, MountAttrFlags::MOUNT_ATTR_RDONLY)?;
                    // What this user may not open, as after `sudo`, the command cannot change either.
                    let Ok(file) = openat(CWD, path_of(&mount), flags - OFlags::NOFOLLOW, Mode::empty())
                    else {
                        continue;
                    };
                    if identity(&fstat(&file)?) != identity(stat) {
                        return Err(rustix::io::Errno::STALE);
                    }
                    let original = rustix::io::fcntl_dupfd_cloexec(stream, 3)?;
                    copy_position(&original, &file);
                    set_stream(*index, &file)?;
                    self.input = Some([original, file, mount]);
                    // Now only the host can change its mode.
                    self.modes[*index] = None;
                    continue;
                }
                _ => continue,
            };
            if let Ok(device) = openat(root, inside, flags, Mode::empty()) {
                set_stream(*index, &device)?;
            }
        }
        Ok(())
    }

    /// Leaves the caller's input file where the command stopped reading, as a shell script expects.
    pub fn finish(&self) {
        if let Some([original, file, _]) = &self.input {
            copy_position(file, original);
        }
        for (file, mode) in self.modes.iter().flatten() {
            // What was taken away stays so, since the host may have done that.
            let now = fstat(file).map_or(*mode, |now| Mode::from_raw_mode(now.st_mode));
            if !mode.contains(now) {
                let _ = rustix::fs::chmod(path_of(file), *mode & now);
            }
        }
    }
}

fn identity(stat: &Stat) -> (u64, u64) {
    (stat.st_dev, stat.st_ino)
}

fn copy_position(from: &OwnedFd, to: &OwnedFd) {
    let _ = rustix::fs::tell(from).and_then(|position| seek(to, SeekFrom::Start(position)));
}
