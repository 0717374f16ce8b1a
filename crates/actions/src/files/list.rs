//! What is there.

use std::borrow::Cow;

use cap_std::fs::Metadata;
use serde::Serialize;
use stockade_policy::Access;

use crate::Answer;
use crate::context::Context;
use crate::disk::{Last, Place, Walk};
use crate::error::{Error, Result};
use crate::parameters::{Wildcard, given, parameters};
use crate::registry::Perform;

parameters! {
    pub struct ListFiles {
        /// The folder, or one file. By default the current folder.
        path: Option<String>,
        /// Only names that match, such as `*.log`.
        filter: Option<String>,
        /// Also list the folders beneath, except `.git`.
        recurse: Option<bool>,
    }

    pub struct TestPath {
        /// The file or folder.
        path: String,
    }
}

impl Perform for ListFiles {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let filter = Wildcard::of_files("filter", &self.filter)?;
        let top = context.locate(given(&self.path).unwrap_or("."), Last::Follow, Access::Read)?;
        let (found, mut rows) = (top.metadata()?, context.rows());
        if !found.is_dir() {
            return Ok(rows.of(filter.matches(&top.name).then(|| listing(context, &top, &found))));
        }
        let mut walk = Walk::new(context, &top)?;
        while let Some((place, kind)) = walk.next() {
            context.go_on()?;
            match filter.matches(&place.name).then(|| place.look()) {
                Some(Ok(Some(found))) if !rows.push(listing(context, &place, &found)) => break,
                Some(Err(_)) => context.skip(&place),
                _ => {}
            }
            if kind.is_dir() && self.recurse == Some(true) {
                walk.browse(&place);
            }
        }
        Ok(rows.finish())
    }
}

#[derive(Serialize)]
pub(super) struct Listing<'a> {
    name: Cow<'a, str>,
    path: String,
    r#type: &'static str,
    size: Option<u64>,
    modified: Option<String>,
}

pub(super) fn listing<'a>(context: &Context, place: &'a Place, found: &Metadata) -> Listing<'a> {
    let kinds = [(found.is_dir(), "directory"), (found.is_file(), "file"), (found.is_symlink(), "link")];
    let modified = found.modified().ok().and_then(|time| jiff::Timestamp::try_from(time.into_std()).ok());
    Listing {
        name: place.name.to_string_lossy(),
        path: context.shown(place),
        r#type: kinds.into_iter().find(|kind| kind.0).map_or("other", |kind| kind.1),
        size: found.is_file().then(|| found.len()),
        modified: modified.map(|time| format!("{time:.0}")),
    }
}

impl Perform for TestPath {
    fn perform(&self, context: &Context) -> Result<Answer> {
        match context.locate(&self.path, Last::Follow, Access::Read).and_then(|place| place.metadata()) {
            Err(Error::Missing(_)) => Ok(Answer::of(false)),
            found => found.map(|_| Answer::of(true)),
        }
    }
}
