//! Writes, makes and deletes.

use std::io::{self, Seek, Write};

use cap_fs_ext::MetadataExt;
use schemars::JsonSchema;
use serde::Deserialize;
use stockade_policy::Access;

use super::list::listing;
use crate::Answer;
use crate::context::Context;
use crate::disk::{Last, Place};
use crate::error::{Error, Result, Step};
use crate::parameters::parameters;
use crate::registry::Perform;
use crate::text::{NEWLINE, Utf16};

parameters! {
    pub struct WriteFile {
        /// The file. Its folder must exist.
        path: String,
        /// The text. A newline is written after it.
        content: String,
        /// Add to the end of the file instead of replacing it.
        append: Option<bool>,
    }

    pub struct NewItem {
        /// What to make, which must not exist. For a directory, the folders above it are made too.
        path: String,
        /// Which kind.
        item_type: ItemType,
    }

    pub struct DeleteFile {
        /// The file or folder. A link is deleted itself, never its target.
        path: String,
        /// Also delete all that the folder holds.
        recurse: Option<bool>,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum ItemType {
    File,
    Directory,
}

impl Perform for WriteFile {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let place = context.locate(&self.path, Last::Follow, Access::Write)?;
        let text = self.content.clone() + NEWLINE;
        if self.append == Some(true) {
            append(context, &place, text)
        } else {
            place.write(context, text.as_bytes())
        }?;
        Ok(Answer::of(()))
    }
}

fn append(context: &Context, place: &Place, text: String) -> Result<()> {
    if place.file_to_change()?.is_none() {
        // Another action may be making it too, and neither's line may be lost.
        place.create(None).map(drop).or_else(|error| place.look()?.map(drop).ok_or(error))?;
    }
    let mut old = place.open()?;
    let bytes = match Utf16::of(&mut old).step("read", place)? {
        Some(order) => order.encode(&text),
        None => text.into(),
    };
    let mut file = place.open_to_change(true)?;
    let before = cap_std::fs::Metadata::from_file(&file).step("look at", place)?;
    // Its other names may be protected, or lie outside.
    if before.nlink() > 1 && place.scope.is_free() {
        return place.replace(context, None, before.len() + bytes.len() as u64, |new| {
            let copied = old.rewind().and_then(|()| io::copy(&mut context.watch(&old), new));
            copied.and_then(|_| new.write_all(&bytes)).step("write", place)
        });
    }
    file.write_all(&bytes).inspect_err(|_| drop(file.set_len(before.len()))).step("write", place)
}

impl Perform for NewItem {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let is_file = matches!(self.item_type, ItemType::File);
        let place =
            context.locate(&self.path, if is_file { Last::Follow } else { Last::MakeWay }, Access::Write)?;
        place.require_absent()?;
        if is_file { place.create(None).map(drop) } else { place.make_folder(None) }?;
        Ok(Answer::of(listing(context, &place, &place.metadata()?)))
    }
}

impl Perform for DeleteFile {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let place = context.locate(&self.path, Last::Keep, Access::Write)?;
        place.scope.require_free(&self.path)?;
        if self.recurse == Some(true) {
            place.remove_all(Some(context))?;
        } else if place.metadata()?.is_dir() && !place.enter()?.entries()?.is_empty() {
            return Err(Error::Failed(format!("{place} is not empty; set `recurse` to delete all in it")));
        } else {
            place.remove()?;
        }
        Ok(Answer::of(()))
    }
}
