//! Unpacks a zip file: judges every entry, unpacks them all under another name, then moves them in.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use jiff::tz::TimeZone;
use stockade_policy::Access;
use zip::ZipArchive;

use super::{Allowance, stays_inside};
use crate::Answer;
use crate::context::Context;
use crate::disk::{Folder, Last, Place, Staged};
use crate::error::{Error, Result, Step};
use crate::parameters::{given, parameters};
use crate::registry::Perform;

type Zip = ZipArchive<BufReader<File>>;

/// The longest target of a link.
const MAX_TARGET: u64 = 4096;

parameters! {
    pub struct Expand {
        /// The zip file.
        archive_path: String,
        /// The folder to unpack in, which is made if need be. By default the current folder.
        destination_path: Option<String>,
    }
}

impl Perform for Expand {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let source = BufReader::new(context.open(&self.archive_path)?);
        let mut zip = ZipArchive::new(source).step("read the zip file", &self.archive_path)?;
        let mut allowance = Allowance::new(context)?;
        let entries = self.entries(&mut allowance, &zip)?;
        let to =
            context.locate(given(&self.destination_path).unwrap_or("."), Last::MakeWay, Access::Write)?;
        for entry in &entries {
            to.scope.beneath(entry).require(Access::Write, format_args!("the entry {}", entry.display()))?;
        }

        let staged =
            Staged::within(context, &if to.look()?.is_some() { to.enter()? } else { to.folder.clone() });
        staged.place.make_folder(None)?;
        let mut unpacker =
            Unpacker { context, allowance, way: vec![staged.place.enter()?], zone: TimeZone::system() };
        for (index, entry) in entries.iter().enumerate() {
            unpacker.unpack(&mut zip, index, entry, &to)?;
        }
        drop(unpacker);

        Merge { context, placed: None }.run(&staged.place, &to)?;
        let mut placed = Vec::new();
        let merged = Merge { context, placed: Some(&mut placed) }.run(&staged.place, &to);
        if merged.is_err() {
            for path in placed {
                let _ =
                    context.locate(path, Last::Keep, Access::Write).and_then(|place| place.remove_all(None));
            }
        }
        merged.map(Answer::of)
    }
}

impl Expand {
    /// The entries' paths, if all stay inside and within the limits.
    fn entries(&self, allowance: &mut Allowance, zip: &Zip) -> Result<Vec<PathBuf>> {
        if zip.has_duplicate_names() {
            return Err(Error::Failed(format!("{} has two entries of one name", self.archive_path)));
        }
        let judge = |index| {
            let entry = zip.by_index_data(index).step("read", &self.archive_path)?;
            allowance.spend(entry.size())?;
            let name = entry.name().step("read", &self.archive_path)?;
            entry_path(&name)
                .ok_or_else(|| Error::Denied(format!("the entry {name:?} would lead out of the destination")))
        };
        (0..zip.len()).map(judge).collect()
    }
}

/// Windows PowerShell writes backslashes between the names.
fn entry_path(name: &str) -> Option<PathBuf> {
    let has_drive = matches!(name.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    if name.starts_with(['/', '\\'])
        || has_drive
        || name.contains('\0')
        || cfg!(windows) && name.contains(':')
    {
        return None;
    }
    let names = name.split(['/', '\\']).filter(|name| !matches!(*name, "" | "."));
    names.map(|name| (name != "..").then_some(name)).collect()
}

struct Unpacker<'a> {
    context: &'a Context<'a>,
    /// What is left for the folders that only the paths of entries name.
    allowance: Allowance,
    /// The folders of the last entry, from the top. The next one usually shares them.
    way: Vec<Arc<Folder>>,
    zone: TimeZone,
}

impl Unpacker<'_> {
    fn unpack(&mut self, zip: &mut Zip, index: usize, path: &Path, to: &Place) -> Result<()> {
        self.context.go_on()?;
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        let entry = zip.by_index(index).step("unpack", path.display())?;
        let (place, size) = (self.folder(folder)?.place(name)?, entry.size());
        if entry.is_dir() {
            return if place.look()?.is_none() { place.make_folder(entry.unix_mode()) } else { Ok(()) };
        }
        if place.look()?.is_some() {
            return Err(Error::Failed(format!("the archive has two entries at {}", path.display())));
        }
        if entry.is_symlink() {
            let target = io::read_to_string(entry.take(MAX_TARGET)).step("unpack", path.display())?;
            if !stays_inside(path, target.as_ref()) {
                return Err(Error::Denied(format!(
                    "the link {} would lead out of the destination",
                    path.display()
                )));
            } else if !place.make_link(target.as_ref())? {
                self.context.note_skipped(to.path().join(path).to_string_lossy().into_owned());
            }
            return Ok(());
        }
        let mut file = place.create(entry.unix_mode().filter(|mode| mode & 0o400 != 0))?;
        let modified =
            entry.last_modified().and_then(|time| self.zone.to_timestamp(time.try_into().ok()?).ok());
        // The limits were held against the stated size. Reading on to the end has the checksum compared.
        if io::copy(&mut self.context.watch(entry).take(size + 1), &mut file)
            .step("unpack", path.display())?
            != size
        {
            return Err(Error::Failed(format!(
                "the entry {} does not have the size that it states",
                path.display()
            )));
        }
        let modified = modified.and_then(|time| SystemTime::try_from(time).ok());
        modified.map_or(Ok(()), |time| file.set_modified(time)).step("unpack", path.display())
    }

    /// Opens `path`, and makes what is missing of it. No link that an earlier entry made is followed.
    fn folder(&mut self, path: &Path) -> Result<Arc<Folder>> {
        let is_shared = |(open, name): &(&Arc<Folder>, _)| open.path.file_name() == Some(*name);
        let shared = self.way[1..].iter().zip(path).take_while(is_shared).count();
        self.way.truncate(shared + 1);
        let mut at = self.way[shared].clone();
        for name in path.iter().skip(shared) {
            let place = at.place(name)?;
            match place.look()? {
                None => self.allowance.spend(0).and_then(|()| place.make_folder(None))?,
                Some(found) if found.is_dir() => {}
                Some(_) => {
                    return Err(Error::Denied(format!(
                        "the archive has entries beneath {}, which is a link or a file",
                        name.display()
                    )));
                }
            }
            at = place.enter()?;
            self.way.push(at.clone());
        }
        Ok(at)
    }
}

/// Moves a tree into another, and replaces nothing. Each name is judged again, since commands can
/// change the staged tree.
struct Merge<'a> {
    context: &'a Context<'a>,
    /// What has been put in place. Without it, this is a trial that changes nothing.
    placed: Option<&'a mut Vec<PathBuf>>,
}

impl Merge<'_> {
    fn run(&mut self, from: &Place, to: &Place) -> Result<()> {
        self.context.go_on()?;
        let is_folder = from.metadata()?.is_dir();
        match (to.look()?, &mut self.placed) {
            (Some(found), _) if found.is_dir() && is_folder => {}
            (Some(_), _) => {
                return Err(Error::Failed(format!("{to} exists already, so nothing was unpacked")));
            }
            (None, _) if !is_folder && !to.scope.is_free() => return Err(to.scope.denial(to)),
            (None, None) => return Ok(()),
            (None, Some(placed)) if to.scope.is_free() => {
                return from.rename(to).step("make", to).map(|()| placed.push(to.path()));
            }
            (None, Some(_)) => self.context.make_way(to)?,
        }
        let (staged, folder) = (from.enter()?, to.enter()?);
        for (name, _) in staged.entries()? {
            self.run(&staged.listed(name.clone()), &folder.place(&name)?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::path::Component;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_entry_is_only_ever_plain_names(name in r"(\.\.|\.|/|\\|a|C:){0,6}") {
            let path = entry_path(&name).unwrap_or_default();
            prop_assert!(path.components().all(|part| matches!(part, Component::Normal(_))), "{path:?}");
        }
    }
}
