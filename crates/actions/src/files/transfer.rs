//! Copies and moves. What is copied is built under another name, and gets its own when it is complete.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, is_separator};

use cap_std::fs::Metadata;
use stockade_policy::Access;

use crate::Answer;
use crate::context::Context;
use crate::disk::{Last, Place, Staged, Walk, mode_of};
use crate::error::{Error, Result, Step};
use crate::parameters::parameters;
use crate::registry::Perform;

parameters! {
    pub struct CopyFile {
        /// The file or folder.
        source: String,
        /// The copy's path, or an existing folder to put it in. A file is replaced, but a folder is not.
        destination: String,
        /// Needed for a folder.
        recurse: Option<bool>,
    }

    pub struct MoveFile {
        /// The file or folder. A link is moved itself.
        source: String,
        /// Its new path, or an existing folder to put it in. Nothing is replaced.
        destination: String,
    }
}

impl Perform for CopyFile {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let from = context.locate(&self.source, Last::Follow, Access::Read)?;
        let found = from.metadata()?;
        let to = target(context, &self.source, &from, &self.destination)?;
        if !found.is_dir() {
            let source = from.open()?;
            to.replace(context, mode_of(&found), found.len(), |file| {
                copy_content(context, &source, &found, file, &from)
            })?;
        } else if self.recurse == Some(true) {
            Copy { context, is_move: false }.whole(&from, &to)?;
        } else {
            return Err(Error::Invalid(format!("{} is a folder; set `recurse` to copy it", self.source)));
        }
        Ok(Answer::of(()))
    }
}

impl Perform for MoveFile {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let from = context.locate(&self.source, Last::Keep, Access::Write)?;
        from.scope.require_free(&self.source).and_then(|()| from.metadata())?;
        if let Some(respelt) = self.respelling(context, &from) {
            return from.rename_over(&respelt).step("move", &from).map(Answer::of);
        }
        let to = target(context, &self.source, &from, &self.destination)?;
        to.scope.require_free(&to).and_then(|()| to.require_absent())?;
        refuse_repositories(context, &from)?;
        match from.rename(&to) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                Copy { context, is_move: true }.whole(&from, &to)?;
                let left = |error| {
                    Error::Failed(format!("{to} is a complete copy, but the original is not gone: {error}"))
                };
                from.remove_all(None).map_err(left)?;
            }
            renamed => renamed.step("move", &from)?,
        }
        Ok(Answer::of(()))
    }
}

impl MoveFile {
    /// The new name, if it is only another spelling of the old, as where case is ignored.
    fn respelling(&self, context: &Context, from: &Place) -> Option<Place> {
        let to = context.locate(&self.destination, Last::Keep, Access::Write).ok()?;
        let name = Path::new(&self.destination).file_name().filter(|name| *name != from.name)?;
        (to.path() == from.path()).then(|| from.folder.listed(name.into()))
    }
}

/// Where the index expects a submodule, the host's git would obey a repository's config.
fn refuse_repositories(context: &Context, from: &Place) -> Result<()> {
    if !from.metadata()?.is_dir() {
        return Ok(());
    }
    let mut walk = Walk::new(context, from)?;
    while let Some((place, kind)) = walk.next() {
        context.go_on()?;
        place.scope.require_free(&place)?;
        if kind.is_dir() {
            walk.enter(&place)?;
        }
    }
    Ok(())
}

/// Where `from` is to be: at `destination`, or in it if that is a folder.
fn target(context: &Context, source: &str, from: &Place, destination: &str) -> Result<Place> {
    let mut to = context.locate(destination, Last::Follow, Access::Write)?;
    if to.look()?.is_some_and(|found| found.is_dir()) {
        let name = Path::new(source).file_name().unwrap_or(&from.name);
        to = context.locate(to.path().join(name), Last::Keep, Access::Write)?;
    } else if destination.ends_with(is_separator) && !from.metadata()?.is_dir() {
        return Err(Error::Missing(format!("the folder {to}")));
    }
    if to.path().starts_with(from.path()) {
        return Err(Error::Invalid(format!("{destination} is {source} itself, or lies in it")));
    }
    Ok(to)
}

struct Copy<'a> {
    context: &'a Context<'a>,
    /// The original is about to go, so nothing may be left out, or be only in memory.
    is_move: bool,
}

impl Copy<'_> {
    fn whole(&self, from: &Place, to: &Place) -> Result<()> {
        to.scope.require_free(to).and_then(|()| to.require_absent())?;
        let staged = Staged::within(self.context, &to.folder);
        self.entry(from, &staged.place, &staged.place)?;
        staged.place.rename(to).step("make", to)
    }

    fn entry(&self, from: &Place, to: &Place, staged: &Place) -> Result<()> {
        self.context.go_on()?;
        // The copy lies in the original, by another spelling or a move of a command's.
        if from.name == staged.name {
            return Err(Error::Invalid("the destination lies in the source".into()));
        } else if from.scope.access == Access::None || !to.scope.is_free() {
            return self.leave_out(from);
        }
        let found = from.metadata()?;
        if found.is_dir() {
            to.make_folder(mode_of(&found))?;
            let (original, copy) = (from.enter()?, to.enter()?);
            for (name, _) in original.entries()? {
                self.entry(&original.listed(name.clone()), &copy.place(&name)?, staged)?;
            }
            #[cfg(unix)]
            if self.is_move {
                let (old, new) = (original.as_file().step("open", from)?, copy.as_file().step("open", to)?);
                carry_over(&old, &new);
                // What was staged must still be renamed, or removed.
                let mode = mode_of(&found).unwrap_or_default() | 0o700;
                let _ = new.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
                let _ = found.modified().and_then(|time| new.set_modified(time.into_std()));
            }
        } else if found.is_file() {
            let mode = if self.is_move { Some(0o600) } else { mode_of(&found) };
            let (source, mut file) = (from.open_listed()?, to.create_exactly(mode)?);
            copy_content(self.context, &source, &found, &mut file, from)?;
            if self.is_move {
                #[cfg(unix)]
                carry_over(&source, &file);
                file.sync_all().step("copy", from)?;
            }
        } else if !found.is_symlink() || !to.make_link(&from.read_link()?)? {
            return self.leave_out(from);
        }
        Ok(())
    }

    fn leave_out(&self, from: &Place) -> Result<()> {
        if self.is_move {
            return Err(Error::Failed(format!(
                "{from} cannot be made on the other file system, so nothing was moved"
            )));
        }
        self.context.skip(from);
        Ok(())
    }
}

/// As with `mv`, an owner or attribute that the other file system does not take is no failure.
#[cfg(unix)]
fn carry_over(old: &File, new: &File) {
    let _ = crate::disk::inherit(old, new);
}

/// In pieces, so that the kernel can do the work and the copy can still be cancelled.
fn copy_content(
    context: &Context,
    source: &File,
    found: &Metadata,
    file: &mut File,
    from: &Place,
) -> Result<()> {
    const PIECE: u64 = 32 << 20;
    while io::copy(&mut source.take(PIECE), file).step("copy", from)? == PIECE {
        context.go_on()?;
    }
    found.modified().and_then(|time| file.set_modified(time.into_std())).step("copy the time of", from)
}
