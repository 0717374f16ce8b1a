//! Makes a zip file.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use stockade_policy::Access;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{Allowance, stays_inside};
use crate::Answer;
use crate::context::Context;
use crate::disk::{Last, Place, Staged, Walk, mode_of};
use crate::error::{Result, Step};
use crate::parameters::{given, parameters};
use crate::registry::Perform;

parameters! {
    pub struct Compress {
        /// A file, or a folder whose contents go in.
        source_path: String,
        /// The zip file, which must not exist. By default the source's path with `.zip` added.
        destination_path: Option<String>,
    }
}

impl Perform for Compress {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let from = context.locate(&self.source_path, Last::Follow, Access::Read)?;
        let found = from.metadata()?;
        let destination = given(&self.destination_path)
            .map_or_else(|| from.path().with_added_extension("zip"), PathBuf::from);
        let to = context.locate(destination, Last::Keep, Access::Write)?;
        to.scope.require_free(&to).and_then(|()| to.require_absent())?;

        let staged = Staged::within(context, &to.folder);
        let zip = ZipWriter::new(BufWriter::new(staged.place.create(None)?));
        let mut archive =
            Archive { context, zip, allowance: Allowance::new(context)?, zone: TimeZone::system() };
        if found.is_dir() {
            let (mut walk, depth) = (Walk::new(context, &from)?, from.path().iter().count());
            while let Some((place, kind)) = walk.next() {
                let entry: PathBuf = place.path().iter().skip(depth).collect();
                if place.name != staged.place.name && archive.add(&place, &entry)? && kind.is_dir() {
                    walk.enter(&place)?;
                }
            }
        } else {
            from.require_file(found.is_file())?;
            archive.add(&from, from.name.as_ref())?;
        }
        let file = archive.zip.finish().step("write", &to)?.into_inner().map_err(|error| error.into_error());
        file.and_then(|file| file.sync_all()).step("write", &to)?;
        staged.place.rename(&to).step("make", &to).map(Answer::of)
    }
}

struct Archive<'a> {
    context: &'a Context<'a>,
    zip: ZipWriter<BufWriter<File>>,
    allowance: Allowance,
    /// A zip file keeps local times.
    zone: TimeZone,
}

impl Archive<'_> {
    /// Says whether it went in. What `expand` could not make again is left out.
    fn add(&mut self, place: &Place, entry: &Path) -> Result<bool> {
        self.context.go_on()?;
        let found = place.metadata()?;
        let target = found.is_symlink().then(|| place.read_link()).transpose()?;
        let target = target.filter(|target| stays_inside(entry, target)).and_then(|target| portable(&target));
        let is_storable = found.is_dir() || found.is_file() || target.is_some();
        let Some(name) = portable(entry).filter(|_| is_storable) else {
            self.context.skip(place);
            return Ok(false);
        };
        let size = if found.is_file() { found.len() } else { 0 };
        self.allowance.spend(size)?;
        let modified = found.modified().ok().and_then(|time| jiff::Timestamp::try_from(time.into_std()).ok());
        let modified = modified.and_then(|time| self.zone.to_datetime(time).try_into().ok());
        // Deflating can make a file a little larger.
        let options = SimpleFileOptions::default()
            .last_modified_time(modified.unwrap_or_default())
            .large_file(size >= 1 << 31);
        let options = mode_of(&found).map_or(options, |mode| options.unix_permissions(mode));
        match target {
            Some(target) => self.zip.add_symlink(name, target, options).step("add", place)?,
            None if found.is_dir() => self.zip.add_directory(name, options).step("add", place)?,
            None => {
                self.zip.start_file(name, options).step("add", place)?;
                io::copy(&mut self.context.watch(place.open_listed()?).take(size), &mut self.zip)
                    .step("add", place)?;
            }
        }
        Ok(true)
    }
}

/// A relative path as a zip file spells it, if it can.
fn portable(path: &Path) -> Option<String> {
    let names = path.iter().map(|name| name.to_str().filter(|name| !name.contains('\\')));
    Some(names.collect::<Option<Vec<_>>>()?.join("/"))
}
