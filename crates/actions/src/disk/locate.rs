//! Follows a path to its place.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf, Prefix};
use std::sync::Arc;

use stockade_policy::Access;
use stockade_sandbox::lock;

use super::{Folder, Place, Scope};
use crate::context::Context;
use crate::error::{Error, Result, Step};

/// Linux's own limit.
const MAX_LINKS: usize = 40;
/// Windows's own limit, and above the others'.
const MAX_PATH: usize = 32_767;

/// How to take the end of a path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Last {
    /// A link there stands for its target.
    Follow,
    /// A link there stands for itself.
    Keep,
    /// As `Follow`, and missing folders on the way are made.
    MakeWay,
}

impl Context<'_> {
    /// The place that `given` names, if the plan gives it `access`. Its folder exists, but it need not.
    pub fn locate(&self, given: impl AsRef<Path>, last: Last, access: Access) -> Result<Place> {
        let given = given.as_ref();
        let bytes = given.as_os_str().as_encoded_bytes();
        if bytes.is_empty() || bytes.len() > MAX_PATH || bytes.contains(&0) {
            return Err(Error::Invalid(format!("a path has 1 to {MAX_PATH} bytes, and no NUL")));
        }
        let path = match given.strip_prefix("~").ok().and_then(|rest| Some((self.lane.host.home()?, rest))) {
            Some((home, rest)) => home.join(rest),
            None => self.plan.cwd.join(given),
        };
        let mut way = Way { context: self, top: Scope::top(self.plan), given, ahead: Vec::new() };
        let place = way.follow(&path, last)?;
        place.scope.require(access, given.display())?;
        Ok(place)
    }

    /// Makes a folder for the sake of what is to lie in it.
    pub fn make_way(&self, place: &Place) -> Result<()> {
        place.make_folder(None).map(|()| lock(&self.ways).push(place.clone()))
    }

    /// Removes those folders again, where they are empty. For an action that has failed.
    pub fn unmake_ways(&self) {
        let ways = std::mem::take(&mut *lock(&self.ways));
        ways.into_iter().rev().for_each(|place| drop(place.unlink(true)));
    }

    /// Opens the regular file that `given` names.
    pub fn open(&self, given: &str) -> Result<std::fs::File> {
        self.locate(given, Last::Follow, Access::Read)?.open()
    }

    /// A path as the caller can give it back: from the current folder, if it lies there.
    pub fn shown(&self, place: &Place) -> String {
        let path = place.path();
        let within = path
            .strip_prefix(&self.plan.cwd)
            .ok()
            .filter(|rest| !rest.as_os_str().is_empty() && !rest.starts_with("~"));
        within.unwrap_or(&path).to_string_lossy().into_owned()
    }
}

struct Way<'a> {
    context: &'a Context<'a>,
    top: Scope,
    given: &'a Path,
    /// The names still to go, the next one last.
    ahead: Vec<OsString>,
}

impl Way<'_> {
    fn follow(&mut self, path: &Path, last: Last) -> Result<Place> {
        let (mut at, mut links) = (self.turn(None, path)?, 0);
        while let Some(name) = self.ahead.pop() {
            if name == ".." {
                at = at.parent.clone().unwrap_or(at);
                continue;
            }
            let place = at.place(&name).map_err(|error| self.hide(&at.scope, error))?;
            let is_last = self.ahead.is_empty();
            let found = match place.look() {
                Ok(found) => found,
                Err(error) => return Err(self.hide(&place.scope, error)),
            };
            match found {
                _ if is_last && last == Last::Keep => return Ok(place),
                Some(found) if found.is_symlink() => {
                    links += 1;
                    let target = match links > MAX_LINKS {
                        true => {
                            Err(Error::Failed(format!("the links of {} form a loop", self.given.display())))
                        }
                        false => place.read_link(),
                    };
                    at = self.turn(Some(at), &target.map_err(|error| self.hide(&place.scope, error))?)?;
                }
                _ if is_last => return Ok(place),
                Some(found) if found.is_dir() => {
                    at = place.enter().map_err(|error| self.hide(&place.scope, error))?
                }
                None if last == Last::MakeWay => {
                    // Nothing is made on the way to an end that will be refused.
                    let rest: PathBuf = self.ahead.iter().rev().collect();
                    if rest.iter().any(|name| name == "..") {
                        return Err(self.hide(&place.scope, Error::Missing(place.to_string())));
                    }
                    place.scope.beneath(&rest).require(Access::Write, self.given.display())?;
                    at = self.context.make_way(&place).and_then(|()| place.enter())?;
                }
                _ => return Err(self.hide(&place.scope, Error::Missing(format!("the folder {place}")))),
            }
        }
        Ok(at.as_place())
    }

    /// Puts the names of `path` ahead, and gives the folder that they start in.
    fn turn(&mut self, at: Option<Arc<Folder>>, path: &Path) -> Result<Arc<Folder>> {
        let is_root = |part: &Component| matches!(part, Component::Prefix(_) | Component::RootDir);
        let names = path.components().filter(|part| !is_root(part) && *part != Component::CurDir);
        self.ahead.extend(names.rev().map(|name| name.as_os_str().into()));
        let root: PathBuf = path.components().take_while(is_root).collect();
        match at {
            Some(at) if root.as_os_str().is_empty() => return Ok(at),
            _ if !root.is_absolute() => {
                return Err(Error::Invalid(format!(
                    "{} names a drive or a root, but not both",
                    self.given.display()
                )));
            }
            _ => {}
        }
        // Merely opening another machine's share would send it the user's credentials.
        let is_remote = matches!(root.components().next(), Some(Component::Prefix(prefix)) if !matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_)));
        let scope = self.top.beneath(&root);
        if is_remote && !scope.is_reachable() {
            return Err(scope.denial(self.given.display()));
        }
        Folder::root(&root, &self.top).step("open", root.display()).map_err(|error| self.hide(&scope, error))
    }

    /// In a closed place every failure looks alike, so that none tells what is there.
    fn hide(&self, scope: &Scope, error: Error) -> Error {
        scope.require(Access::Read, self.given.display()).err().unwrap_or(error)
    }
}
