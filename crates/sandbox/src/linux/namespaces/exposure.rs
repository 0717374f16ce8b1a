//! Follows a git config through the moment in which the host has replaced it and no mount covers it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::inotify::ReadFlags;
use rustix::fs::{CWD, OFlags};
use rustix::io::Errno;
use stockade_policy::Plan;
use stockade_policy::git::refused_keys;

use super::notices::Notice;
use crate::linux::git_config::{self, Folders, lock_of};

/// No git keeps its lock, or a config that it reads, for so long.
pub(super) const MOMENT: Duration = Duration::from_secs(3);

pub(super) struct Config {
    pub path: PathBuf,
    /// Its text when it was last known that no command had written it.
    trusted: Vec<u8>,
    state: State,
    /// Whether it may have changed since `trusted` was read.
    is_stale: bool,
    lock: Lock,
    /// Whether that lock file was handled as git never does, and when one last was.
    is_lock_misused: bool,
    last_misuse: Option<Instant>,
    /// Since when the tree has a handle on it that the new mount does not reach.
    held_since: Option<Instant>,
    /// Its text when that tree last stood still. What is read later may be ahead of the notices.
    still_text: Option<Vec<u8>>,
}

/// git makes its lock file, writes it through one descriptor, closes that, and then renames or removes it.
#[derive(Clone, Copy, PartialEq)]
enum Lock {
    /// It may have been made before the watch began.
    Unknown,
    Absent,
    Empty,
    Written,
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Covered,
    /// An editor on the host has taken it away, and is writing a new one.
    Replacing,
    Exposed,
    /// While exposed, it was changed in a way that is not git's.
    Touched,
}

impl Config {
    pub fn new(path: &Path) -> Config {
        Config {
            path: path.into(),
            trusted: text_of(path),
            state: State::Covered,
            is_stale: false,
            lock: Lock::Unknown,
            is_lock_misused: false,
            last_misuse: None,
            held_since: None,
            still_text: None,
        }
    }

    pub fn note(&mut self, notice: &Notice) {
        let is = |flags| notice.what.intersects(flags);
        let is_gits = notice.from.as_ref().is_some_and(|from| *from == lock_of(&self.path));
        if notice.path == lock_of(&self.path) {
            return self.note_lock(notice.what);
        }
        self.is_stale |= notice.path == self.path || notice.path.as_os_str().is_empty();
        // A command can flood the queue, to hide what it does.
        if notice.path.as_os_str().is_empty() && is(ReadFlags::QUEUE_OVERFLOW) {
            self.note_misuse();
        }
        self.state = match self.state {
            State::Exposed if notice.path.as_os_str().is_empty() => State::Touched,
            state if notice.path != self.path => state,
            _ if is_gits && self.is_lock_misused => State::Touched,
            // No command can do these while the mount stands.
            State::Covered | State::Replacing if is(ReadFlags::MOVED_TO) => State::Exposed,
            State::Covered if is(ReadFlags::MOVED_FROM | ReadFlags::DELETE) => State::Replacing,
            State::Replacing if is(ReadFlags::CLOSE_WRITE) => State::Exposed,
            State::Exposed if !(is(ReadFlags::MOVED_TO) && is_gits) => State::Touched,
            state => state,
        };
    }

    /// A command can write the host's lock file, or put its own there, and the host then renames that.
    fn note_lock(&mut self, what: ReadFlags) {
        let is = |flags| what.intersects(flags);
        let (next, is_gits) = match self.lock {
            _ if is(ReadFlags::CREATE) => (Lock::Empty, true),
            lock if is(ReadFlags::DELETE | ReadFlags::MOVED_FROM) => {
                (Lock::Absent, matches!(lock, Lock::Unknown | Lock::Closed))
            }
            _ if is(ReadFlags::MOVED_TO) => (Lock::Closed, false),
            Lock::Unknown | Lock::Empty | Lock::Written if is(ReadFlags::MODIFY) => (Lock::Written, true),
            // JGit makes it first, and opens it again.
            Lock::Empty => (Lock::Unknown, true),
            Lock::Unknown | Lock::Written => (Lock::Closed, true),
            lock => (lock, false),
        };
        self.lock = next;
        if !is_gits {
            self.note_misuse();
        } else if next == Lock::Empty {
            // It may stand in for the host's, which has just been removed.
            self.is_lock_misused = self.was_just_misused();
        }
    }

    fn note_misuse(&mut self) {
        (self.is_lock_misused, self.last_misuse) = (true, Some(Instant::now()));
    }

    fn was_just_misused(&self) -> bool {
        self.last_misuse.is_some_and(|time| time.elapsed() < MOMENT)
    }

    /// Call it before the mount returns. A hard link would stay a way around that, also in later runs.
    pub fn part_from_links(&mut self) -> rustix::io::Result<()> {
        let parted = git_config::part_from_links(&self.path);
        if self.was_just_misused() || !matches!(parted, Ok(false) | Err(Errno::NOENT)) {
            self.state = State::Touched;
        }
        parted.map(drop).or_else(|error| if error == Errno::NOENT { Ok(()) } else { Err(error) })
    }

    /// Whether [`Self::settle`] has anything to do.
    pub fn is_due(&self, is_running: bool) -> bool {
        self.is_exposed() || (is_running && self.is_stale)
    }

    pub fn is_held(&self) -> bool {
        self.held_since.is_some()
    }

    /// Call it while the tree stands still.
    /// Says whether a handle can be borne: the command's git may just be reading it, and a write would be noticed.
    pub fn note_handle(&mut self, is_held: bool) -> bool {
        self.held_since = is_held.then(|| self.held_since.unwrap_or_else(Instant::now));
        self.still_text = is_held.then(|| text_of(&self.path));
        self.held_since.is_none_or(|since| since.elapsed() < MOMENT)
    }

    pub fn is_exposed(&self) -> bool {
        self.state != State::Covered
    }

    /// Whether a descriptor that was opened for writing before the new mount came stays open.
    pub fn keeps_a_writer(&self) -> bool {
        (0..3000).all(|_| {
            let file = git_config::open(CWD, &self.path, OFlags::RDONLY);
            let has_writer = file.is_ok_and(|file| git_config::try_lease(&file, libc::F_RDLCK).is_err());
            has_writer.then(|| std::thread::sleep(Duration::from_millis(1))).is_some()
        })
    }

    /// Says whether a change had to be set aside. `is_covered` says that nothing can write the file.
    pub fn settle(
        &mut self,
        plan: &Plan,
        folders: &Folders,
        is_covered: impl Fn(&Config) -> bool,
    ) -> rustix::io::Result<bool> {
        let text = text_of(&self.path);
        // Asked after the reading, since the host may replace the file at any moment.
        if !is_covered(self) {
            return Ok(false);
        }
        self.is_stale = false;
        let next = if self.is_held() { State::Exposed } else { State::Covered };
        let is_touched = std::mem::replace(&mut self.state, next) == State::Touched;
        if self.is_held() && !is_touched {
            self.still_text.take().into_iter().for_each(|text| self.trusted = text);
            return Ok(false);
        }
        let is_inert = |text: &[u8]| refused_keys(plan, &self.path, &self.trusted, text).is_empty();
        if !is_touched || (!text.is_empty() && is_inert(&text)) {
            self.trusted = text;
            return Ok(false);
        }
        // What the host has changed comes before what a command has appended.
        let ends = text.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(end, _)| end + 1);
        let ends: Vec<usize> = ends.take_while(|end| *end < self.trusted.len() + 4096).collect();
        // Each try reads the whole text, which a command can make long.
        let deadline = Instant::now() + MOMENT;
        let starts = ends.iter().rev().map(|&end| &text[..end]);
        let kept = starts.take_while(|_| Instant::now() < deadline).find(|start| is_inert(start));
        self.trusted = kept.unwrap_or(&self.trusted).to_vec();
        git_config::put_back(&self.path, folders, &self.trusted).map(|()| true)
    }
}

fn text_of(path: &Path) -> Vec<u8> {
    git_config::open(CWD, path, OFlags::RDONLY).and_then(|file| git_config::read(&file)).unwrap_or_default()
}
