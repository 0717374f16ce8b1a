//! The plan's rules, for looking up the real paths that the kernel reports.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use stockade_policy::{Access, Plan};

use crate::folded;
use crate::linux::floor::shared_memory;
use crate::linux::git_config::lock_of;

pub(super) struct Rules {
    /// Parents first.
    exact: Vec<(Vec<u8>, Access)>,
    /// The rules that take access away, and the pins, in one spelling: on a file system that ignores
    /// case, `.GIT` is `.git`. Elsewhere this refuses a few names more.
    carve_outs: Vec<(Vec<u8>, Access)>,
    pins: Vec<Vec<u8>>,
}

impl Rules {
    pub fn new(plan: &Plan) -> Rules {
        let bytes = |path: &Path| path.as_os_str().as_bytes().to_vec();
        let mut exact: Vec<_> = plan.rules.iter().map(|rule| (bytes(&rule.path), rule.access)).collect();
        // As in the floor: no grant of a folder around them opens the devices, or `/proc` beyond reading.
        exact.extend([(b"/dev".into(), Access::None), (b"/proc".into(), Access::Read)]);
        exact.push((bytes(&shared_memory(plan)), Access::Write));
        exact.sort_by_key(|rule| rule.0.len());
        let carve_outs = plan.carve_outs().map(|rule| (bytes(&rule.path), rule.access));
        let locks = plan.git_configs().map(|config| (bytes(&lock_of(config)), Access::Read));
        Rules {
            exact,
            carve_outs: carve_outs
                .chain(locks)
                .map(|(path, access)| (folded(&path).into(), access))
                .collect(),
            pins: plan.pins.iter().map(|(path, _)| folded(&bytes(path)).into()).collect(),
        }
    }

    pub fn nearest(&self, path: &[u8]) -> Option<&(Vec<u8>, Access)> {
        self.exact.iter().rfind(|rule| covers(&rule.0, path))
    }

    pub fn access(&self, path: &[u8]) -> Access {
        let Some((nearest, access)) = self.nearest(path) else {
            return Access::None;
        };
        let (lower, depth) = (folded(path), folded(nearest).len());
        let beneath = self.carve_outs.iter().filter(|rule| rule.0.len() >= depth && covers(&rule.0, &lower));
        // The kernel marks the path of a file that has lost its name, and so can a name.
        let unmarked = path.strip_suffix(b" (deleted)").map(|path| self.access(path));
        beneath.map(|rule| rule.1).chain(unmarked).fold(*access, Access::min)
    }

    /// An empty folder may be made on the way to a protected path: that stays protected in it.
    pub fn may_make_folder(&self, path: &[u8]) -> bool {
        // A write root itself lies in a folder that is not writable.
        self.access(path) == Access::Write && self.exact.iter().all(|rule| rule.0 != path)
    }

    fn is_pinned(&self, path: &[u8]) -> bool {
        let lower = folded(path);
        self.pins.iter().any(|pin| **pin == *lower)
    }

    /// Whether this name may be created, removed, renamed or renamed over.
    pub fn may_rename(&self, path: &[u8]) -> bool {
        self.may_make_folder(path) && !self.is_pinned(path)
    }
}

fn covers(folder: &[u8], path: &[u8]) -> bool {
    let as_path = |bytes| Path::new(std::ffi::OsStr::from_bytes(bytes));
    stockade_policy::covers(as_path(folder), as_path(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_protected_path_holds_under_its_other_spellings() {
        let rules = Rules {
            exact: [("/w", Access::Write), ("/w/.git/hooks", Access::Read)]
                .map(|(path, access)| (path.into(), access))
                .into(),
            carve_outs: [(b"/w/.git/hooks".into(), Access::Read)].into(),
            pins: [b"/w/.git".into()].into(),
        };
        for path in
            ["/w/.git/hooks", "/w/.GIT/Hooks/x", "/w/.git/hoo\u{212a}\u{17f}/x", "/w/.git/hooks (deleted)"]
        {
            assert_eq!(rules.access(path.as_bytes()), Access::Read, "{path}");
        }
        assert_eq!(
            [b"/w/.git/hooks2".as_slice(), b"/W/a", b"pipe:[1]"].map(|path| rules.access(path)),
            [Access::Write, Access::None, Access::None]
        );
        assert_eq!(
            [b"/w/a".as_slice(), b"/w/.Git", b"/w"].map(|path| rules.may_rename(path)),
            [true, false, false]
        );
    }
}
