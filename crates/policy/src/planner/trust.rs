//! Decides which links a default may follow.
//!
//! A default grant follows a link only if no command can have made it. Otherwise one run could
//! point a toolchain's name at a secret, and the next run would open it.

use std::path::{Path, PathBuf};

use super::private::fingerprint;
use super::toolchains::usual_places;
use super::{Planner, Verb};
use crate::resolve::{Resolved, covers};
use crate::{Link, Policy, Source};

impl Planner<'_> {
    /// Opens a path for reading by default, if it exists and can be trusted. Returns where it is.
    pub(super) fn offer(&mut self, path: &Path, source: Source) -> Option<PathBuf> {
        let found = self.resolver.existing(path)?;
        let real = found.path.clone();
        if self.wishes.may_read(&real) {
            self.wishes.add_links(found.links);
        } else if self.is_trusted(&found) && !self.covers_home(&real) && !covers(&real, &self.workspace) {
            self.wishes.add(Verb::Read, found, source);
        } else {
            return None;
        }
        Some(real)
    }

    pub(super) fn is_trusted(&mut self, found: &Resolved) -> bool {
        let Some(link) = found.links.iter().find(|link| !self.is_beyond_commands(link)) else { return true };
        let (link, target) = (link.path.display(), found.path.display());
        self.notes.push(format!(
            "{target} stays closed: a command could have made the link {link} to it; --read opens it"
        ));
        false
    }

    fn is_beyond_commands(&self, link: &Link) -> bool {
        let Some(folder) = link.path.parent() else { return true };
        if self.wishes.may_write(folder) || covers(&self.workspace, folder) {
            return false;
        }
        // A write grant on these is refused.
        if folder.parent().is_none()
            || self.covers_home(folder)
            || self.home.iter().flat_map(|home| &home.links).any(|own| own.path == link.path)
        {
            return true;
        }
        let was_written = |root| self.distrust_marker(root).is_some_and(|marker| marker.exists());
        !is_writable(folder) || (self.is_watched(folder) && !folder.ancestors().any(was_written))
    }

    /// Whether a folder lies in or above a place where defaults are looked for. Writing one leaves a marker.
    fn is_watched(&self, folder: &Path) -> bool {
        let in_home = self.home().and_then(|home| folder.strip_prefix(home).ok());
        super::system::is_system(folder)
            || in_home.is_some_and(|folder| {
                usual_places().any(|place| covers(place, folder) || covers(folder, place))
            })
    }

    /// Kept in the default state folder whatever `--state-dir` says, so that every later run sees it.
    fn distrust_marker(&self, root: &Path) -> Option<PathBuf> {
        Some(self.host.default_state_dir()?.join("distrust").join(fingerprint(root)))
    }

    /// The markers for the folders that this run can write, and where later runs look for toolchains or PowerShell.
    pub(super) fn newly_distrusted(&mut self, policy: &Policy) -> Vec<PathBuf> {
        let searched = ["PATH", "PSModulePath"].map(|variable| self.folders_in(variable)).concat();
        let searched: Vec<_> = searched.iter().flat_map(|folder| self.resolver.resolve(folder)).collect();
        let is_searched = |root: &Path| {
            searched.iter().any(|folder| {
                let mut ways = folder.links.iter().map(|link| &link.path).chain([&folder.path]);
                ways.any(|way| covers(root, way)) || covers(&folder.path, root)
            })
        };
        let roots = self.wishes.shared_roots().filter(|root| self.is_watched(root) || is_searched(root));
        let roots = Vec::from_iter(roots.map(Path::to_owned));
        roots.iter().filter_map(|root| self.place_for_marker(root, policy)).collect()
    }

    /// A container may have no home to write in. The search for programs also looks in the state folder in use.
    fn place_for_marker(&mut self, root: &Path, policy: &Policy) -> Option<PathBuf> {
        let usual = self.distrust_marker(root);
        let can_be_made =
            |marker: &PathBuf| marker.ancestors().find(|it| it.exists()).is_some_and(is_writable);
        if self.is_watched(root) || usual.as_ref().is_some_and(can_be_made) {
            return usual;
        }
        Some(self.state_dir(policy).ok()?.path.join("distrust").join(fingerprint(root)))
    }
}

/// An owner can change a folder's mode, so owning it counts.
#[cfg(unix)]
fn is_writable(folder: &Path) -> bool {
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
        || rustix::fs::stat(folder).map_or(true, |stat| stat.st_uid == crate::host::user_id())
}

#[cfg(not(unix))]
fn is_writable(_: &Path) -> bool {
    true
}
