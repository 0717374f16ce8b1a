//! The files, as far as the plan opens them.
//!
//! Commands may be swapping links and folders while an action runs. So nothing here hands the system a
//! path: each name is opened in the handle of its folder, never through a link, and is judged by the
//! [`Scope`] that was carried along the same steps. Commands cannot rename the way to a protected path,
//! so a folder that is held never comes to have one in it.

mod attributes;
mod bare;
mod folder;
mod locate;
mod names;
mod place;
mod privilege;
mod replace;
mod scope;
mod staged;
mod walk;

pub(crate) use attributes::inherit;
pub(crate) use folder::Folder;
pub(crate) use locate::Last;
pub(crate) use place::{Place, mode_of};
pub(crate) use privilege::Unprivileged;
pub(crate) use scope::Scope;
pub(crate) use staged::Staged;
pub(crate) use walk::Walk;
