//! Does for the command the file operations that the plan allows and the floor cannot.

mod attributes;
mod locks;
mod names;
mod open;
mod recent;
mod rules;
mod terminals;

use std::cell::RefCell;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use libc::*;
use rustix::fs::CWD;
use rustix::io::{Errno, Result};
use stockade_policy::{Access, Plan};

use super::Denials;
use super::call::Call;
use super::listener::Answer;
use super::locate::{Last, Place, locate, real_path};
use crate::linux::refusals::{Attempt, Need};
use crate::linux::seccomp::{Duties, SYS_FCHMODAT2};
use crate::linux::{floor, sys};
use attributes::{Change, Times};
use locks::Locks;
use names::Make;
use recent::Recent;
use rules::Rules;
use terminals::Terminals;

pub(super) struct Files {
    rules: Rules,
    locks: Locks,
    duties: Duties,
    /// The run's stand-in for `/dev/shm`.
    shared_memory: Arc<OwnedFd>,
    recent: RefCell<Option<Recent>>,
    /// The real path of each standard stream, with the access that it was opened for.
    streams: Vec<(Vec<u8>, Access)>,
    terminals: Terminals,
    denials: Denials,
}

/// A path argument: the descriptor that it starts at, and the index of its pointer.
#[derive(Clone, Copy)]
struct At(i32, usize);

/// A place, with the real path by which it is judged.
struct Found {
    place: Place,
    path: Vec<u8>,
}

impl Files {
    pub fn new(
        plan: &Plan,
        duties: Duties,
        streams: Vec<(Vec<u8>, Access)>,
        terminal: Option<OwnedFd>,
        denials: Denials,
    ) -> Result<Files> {
        let shared_memory = sys::open_resolved(CWD, &floor::shared_memory(plan))?.into();
        Ok(Files {
            rules: Rules::new(plan),
            locks: Locks::new(plan),
            duties,
            shared_memory,
            streams,
            recent: RefCell::default(),
            terminals: Terminals::with(terminal),
            denials,
        })
    }

    /// `None` means that the call is not about files.
    #[allow(non_upper_case_globals, reason = "the kernel's names")]
    pub fn judge(&mut self, call: &Call) -> Option<Result<Answer>> {
        let (int, args) = (|index| call.int(index), call.args);
        let (at, here) = (|index| At(int(index), index + 1), |index| At(AT_FDCWD, index));
        let owner = |index| Change::Owner(int(index) as u32, int(index + 1) as u32);
        Some(match call.number {
            SYS_openat => self.open(call, at(0), int(2), int(3) as u32),
            SYS_faccessat | SYS_faccessat2 => self.may_be_read(call, at(0)),
            SYS_ioctl => self.open_peer(call),
            SYS_mkdirat => self.make(call, at(0), Make::Folder(int(2) as u32)),
            SYS_mknodat => self.make(call, at(0), Make::Node(int(2) as u32)),
            SYS_symlinkat => self.make(call, at(1), Make::Link),
            SYS_unlinkat => self.remove(call, at(0), int(2)),
            SYS_linkat => self.link(call, at(0), at(2), int(4)),
            crate::linux::seccomp::SYS_RENAMEAT => self.rename(call, at(0), at(2), 0),
            SYS_renameat2 => self.rename(call, at(0), at(2), int(4)),
            SYS_truncate => self.change(call, here(0), 0, Change::Length(args[1])),
            SYS_fchmod => self.change_open(call, int(0), Change::Mode(int(1) as u32)),
            SYS_fchmodat => self.change(call, at(0), 0, Change::Mode(int(2) as u32)),
            SYS_FCHMODAT2 => self.change(call, at(0), int(3), Change::Mode(int(2) as u32)),
            SYS_fchown => self.change_open(call, int(0), owner(1)),
            SYS_fchownat => self.change(call, at(0), int(4), owner(2)),
            SYS_utimensat if args[1] == 0 => {
                self.change_open(call, int(0), Change::Times(args[2], Times::Nanoseconds))
            }
            SYS_utimensat => self.change(call, at(0), int(3), Change::Times(args[2], Times::Nanoseconds)),
            SYS_setxattr => self.change(call, here(0), 0, Change::SetAttribute),
            SYS_lsetxattr => self.change(call, here(0), AT_SYMLINK_NOFOLLOW, Change::SetAttribute),
            SYS_fsetxattr => self.change_open(call, int(0), Change::SetAttribute),
            SYS_removexattr => self.change(call, here(0), 0, Change::RemoveAttribute),
            SYS_lremovexattr => self.change(call, here(0), AT_SYMLINK_NOFOLLOW, Change::RemoveAttribute),
            SYS_fremovexattr => self.change_open(call, int(0), Change::RemoveAttribute),
            #[cfg(target_arch = "x86_64")]
            number => match number {
                SYS_open => self.open(call, here(0), int(1), int(2) as u32),
                SYS_creat => self.open(call, here(0), O_WRONLY | O_CREAT | O_TRUNC, int(1) as u32),
                SYS_access => self.may_be_read(call, here(0)),
                SYS_mkdir => self.make(call, here(0), Make::Folder(int(1) as u32)),
                SYS_mknod => self.make(call, here(0), Make::Node(int(1) as u32)),
                SYS_symlink => self.make(call, here(1), Make::Link),
                SYS_unlink => self.remove(call, here(0), 0),
                SYS_rmdir => self.remove(call, here(0), AT_REMOVEDIR),
                SYS_link => self.link(call, here(0), here(1), 0),
                SYS_rename => self.rename(call, here(0), here(1), 0),
                SYS_chmod => self.change(call, here(0), 0, Change::Mode(int(1) as u32)),
                SYS_chown => self.change(call, here(0), 0, owner(1)),
                SYS_lchown => self.change(call, here(0), AT_SYMLINK_NOFOLLOW, owner(1)),
                SYS_utime => self.change(call, here(0), 0, Change::Times(args[1], Times::Seconds)),
                SYS_utimes => self.change(call, here(0), 0, Change::Times(args[1], Times::Microseconds)),
                SYS_futimesat if args[1] == 0 => {
                    self.change_open(call, int(0), Change::Times(args[2], Times::Microseconds))
                }
                SYS_futimesat => self.change(call, at(0), 0, Change::Times(args[2], Times::Microseconds)),
                _ => return None,
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => return None,
        })
    }

    /// Whether the command may make a socket under this name.
    pub fn may_create(&self, folder: &OwnedFd, name: &[u8]) -> Result<bool> {
        Ok(self.rules.may_rename(&joined(&real_path(folder)?, name)))
    }

    /// Whether the floor allows all that the plan does at this path, so that no look at it is needed.
    /// This only saves time: a call that continues is checked by the floor whatever its path becomes.
    fn is_left_to_floor(&self, path: &[u8]) -> bool {
        !self.duties.gaps.changes && !path.starts_with(b"/dev/") && !path.starts_with(b"/proc/")
    }

    fn find(&self, call: &Call, start: i32, path: &[u8], last: Last) -> Result<Found> {
        if let Some(found) =
            self.recent.borrow_mut().as_mut().and_then(|recent| recent.find(call, start, path, last))
        {
            return Ok(found);
        }
        let is_name = |name: &&[u8]| !name.contains(&b'/') && !matches!(*name, b"" | b"." | b"..");
        let place = match path.strip_prefix(b"/dev/shm/").filter(is_name) {
            Some(name) => Place::Named { folder: self.shared_memory.clone(), name: name.into() },
            None => locate(call, start, path, last)?,
        };
        let path = match &place {
            Place::Held(thing) => real_path(thing)?,
            Place::Named { folder, name } => {
                let real = real_path(folder)?;
                let whole = joined(&real, name);
                self.recent.replace(Some(Recent::new(start, path, folder.clone(), real)));
                whole
            }
        };
        Ok(Found { place, path })
    }

    /// A handle on the thing that a call with `AT_` flags is about.
    fn hold(&self, call: &Call, At(start, index): At, flags: i32, last: Last) -> Result<OwnedFd> {
        match call.text(index)? {
            path if path.is_empty() && flags & AT_EMPTY_PATH != 0 => call.handle(start),
            path => self.find(call, start, &path, last)?.place.hold(),
        }
    }

    /// Notes a change that the plan forbids. No flag opens the kernel's own folders.
    fn note_refusal(&self, need: Need, path: &[u8]) {
        let path = Path::new(std::ffi::OsStr::from_bytes(path));
        if path.is_absolute() && !["/dev", "/proc"].iter().any(|folder| path.starts_with(folder)) {
            self.denials.attempt(Attempt::File(need, path.into()));
        }
    }

    /// git and Yarn pass over a settings file that `access` calls missing.
    fn may_be_read(&self, call: &Call, At(start, index): At) -> Result<Answer> {
        let is_closed_file = |Found { place, path }| {
            let is_file = |stat: rustix::fs::Stat| stat.st_mode & S_IFMT == S_IFREG;
            matches!(place, Place::Named { .. })
                && self.rules.access(&path) == Access::None
                && !path.starts_with(b"/proc/")
                && place.hold().and_then(rustix::fs::fstat).is_ok_and(is_file)
        };
        match self.find(call, start, &call.text(index)?, Last::Follow).is_ok_and(is_closed_file) {
            true => Err(Errno::NOENT),
            false => Ok(Answer::Continue),
        }
    }
}

fn joined(folder: &[u8], name: &[u8]) -> Vec<u8> {
    let name = name.split(|&byte| byte == b'/').next().unwrap_or(name);
    [if folder == b"/" { b"" } else { folder }, b"/", name].concat()
}
