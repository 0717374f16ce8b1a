//! What the plan says of a path, worked out one name at a time.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use stockade_policy::{Access, Plan, Source};

use super::names::{folded, is_git};
use crate::error::{Error, Result};

/// No grant of a folder around these opens them: they hold devices and other programs' shared memory,
/// or are second ways to every file.
const APART: &[&str] = match (cfg!(target_os = "macos"), cfg!(unix)) {
    (true, _) => &["/dev", "/System/Volumes/Data", "/.vol", "/.nofollow", "/.resolve"],
    (_, true) => &["/dev", "/proc"],
    _ => &[],
};

/// A path that the plan names.
struct Mark {
    /// Each of its names, as it is and folded.
    names: Vec<(OsString, Vec<u8>)>,
    effect: Effect,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    /// A rule that gives access, which holds only as it is spelt.
    Grant(Access, Source),
    /// A rule that takes access away, which holds in every spelling.
    CarveOut(Access, Source),
    Pin,
    /// A link by which a granted path is known.
    Link,
}

/// The plan as seen from one path. Beneath the last rule, a step costs next to nothing.
#[derive(Clone)]
pub(crate) struct Scope {
    pub access: Access,
    source: Option<Source>,
    /// Whether a rule or a pin names this very path.
    is_named: bool,
    depth: usize,
    /// The marks beneath this path, and whether the way here was spelt as they spell it.
    ahead: Vec<(Arc<Mark>, bool)>,
}

impl Scope {
    /// The scope above every root.
    pub fn top(plan: &Plan) -> Scope {
        let rules = plan.steps().map(|(rule, around)| match rule.access < around {
            true => (&*rule.path, Effect::CarveOut(rule.access, rule.source)),
            false => (&*rule.path, Effect::Grant(rule.access, rule.source)),
        });
        let apart =
            APART.iter().map(|path| (Path::new(path), Effect::CarveOut(Access::None, Source::SystemSecret)));
        let pins = plan.pins.iter().map(|(path, _)| (&**path, Effect::Pin));
        let links = plan.links.iter().map(|link| (&*link.path, Effect::Link));
        // A work tree may lie in its bare repository, and then has no rule of its own.
        let workspace = (plan.access(&plan.workspace) == Access::Write)
            .then_some((&*plan.workspace, Effect::Grant(Access::Write, Source::Workspace)));
        Scope::with(rules.chain(workspace).chain(apart).chain(pins).chain(links))
    }

    fn with<'a>(marks: impl Iterator<Item = (&'a Path, Effect)>) -> Scope {
        let mark = |(path, effect): (&Path, Effect)| {
            let names = path.iter().map(|name| (name.into(), folded(name).into())).collect();
            (Arc::new(Mark { names, effect }), true)
        };
        Scope {
            access: Access::None,
            source: None,
            is_named: false,
            depth: 0,
            ahead: marks.map(mark).collect(),
        }
    }

    /// The scope of a path beneath this one that has no link and no `..` in it.
    pub fn beneath(&self, path: &Path) -> Scope {
        path.iter().fold(self.clone(), |scope, name| scope.child(name))
    }

    pub fn child(&self, name: &OsStr) -> Scope {
        let mut child = Scope { is_named: false, depth: self.depth + 1, ahead: Vec::new(), ..*self };
        // What a command does in git's folders is looked over when its run ends. Actions stay out of them.
        if self.access == Access::Write && is_git(name) {
            child.leave_to_git();
        }
        if self.ahead.is_empty() {
            return child;
        }
        let (twin, mut carve_outs) = (folded(name), Vec::new());
        for (mark, was_exact) in self.ahead.iter().filter(|(mark, _)| mark.names[self.depth].1 == *twin) {
            let is_exact = *was_exact && mark.names[self.depth].0 == name;
            if mark.names.len() > child.depth {
                child.ahead.push((mark.clone(), is_exact));
                continue;
            }
            child.is_named |= mark.effect != Effect::Link;
            match mark.effect {
                Effect::Grant(_, Source::Git) if is_exact => child.leave_to_git(),
                Effect::Grant(access, source) if is_exact => {
                    (child.access, child.source) = (access, Some(source))
                }
                Effect::CarveOut(access, source) => carve_outs.push((access, source)),
                _ => {}
            }
        }
        for (access, source) in carve_outs {
            if access <= child.access {
                (child.access, child.source) = (access, Some(source));
            }
        }
        child
    }

    pub(super) fn leave_to_git(&mut self) {
        (self.access, self.source) = (Access::Read, Some(Source::Git));
    }

    /// Whether the path is open, or on the way to one that is. Nothing else is even looked at.
    pub fn is_reachable(&self) -> bool {
        let leads_on =
            |(mark, _): &(Arc<Mark>, bool)| matches!(mark.effect, Effect::Grant(..) | Effect::Link);
        self.access > Access::None || self.ahead.iter().any(leads_on)
    }

    /// Whether anything at all may be put at this name, or taken from it.
    pub fn is_free(&self) -> bool {
        let is_plain = self.ahead.iter().all(|(mark, _)| mark.effect == Effect::Link);
        self.access == Access::Write && !self.is_named && is_plain
    }

    pub fn require(&self, access: Access, shown: impl Display) -> Result<()> {
        if self.access >= access { Ok(()) } else { Err(self.denial(shown)) }
    }

    pub fn require_free(&self, shown: impl Display) -> Result<()> {
        if self.is_free() { Ok(()) } else { Err(self.denial(shown)) }
    }

    pub fn denial(&self, shown: impl Display) -> Error {
        let why = match (self.access, self.source) {
            (Access::None, None) => {
                "is outside what the policy opens; the operator can grant it with --read or --write"
            }
            (Access::None, Some(_)) => "is closed by the policy",
            (Access::Read, Some(Source::Git)) => "is git's own, and no action changes it",
            (Access::Read, _) => "is read-only under the policy",
            (Access::Write, _) => {
                "cannot be replaced, moved or removed: it is a granted root, or a protected path lies in it"
            }
        };
        Error::Denied(format!("{shown} {why}"))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use stockade_policy::{Host, Policy};

    #[test]
    fn a_denial_holds_in_every_spelling_and_a_grant_in_one() {
        let marks = [
            ("/w", Effect::Grant(Access::Write, Source::Workspace)),
            ("/w/a", Effect::Pin),
            ("/w/a/keys", Effect::CarveOut(Access::None, Source::Operator)),
        ];
        let top = Scope::with(marks.into_iter().map(|(path, effect)| (Path::new(path), effect)));
        let at = |path: &str| top.beneath(path.as_ref());
        let accesses =
            ["/w/b", "/W/b", "/w/A/KEYS/x", "/w/a/keys2", "/w/b/.GIT/config"].map(|path| at(path).access);
        assert_eq!(accesses, [Access::Write, Access::None, Access::None, Access::Write, Access::Read]);
        assert_eq!(
            ["/w", "/w/A", "/w/a/b", "/w/b"].map(|path| at(path).is_free()),
            [false, false, true, true]
        );
        assert_eq!(["/", "/x", "/w/a/keys"].map(|path| at(path).is_reachable()), [true, false, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

        #[test]
        fn agrees_with_the_plan(lists in prop::array::uniform4(prop::collection::vec("[ab](/[ab]){0,2}", 0..3))) {
            let home = tempfile::tempdir().unwrap();
            let work = Host::real_path(home.path()).unwrap().join("work");
            let paths: Vec<_> = (0..16).map(|bits| (0..4).fold(work.clone(), |path, bit| path.join(["a", "b"][bits >> bit & 1]))).collect();
            paths.iter().for_each(|path| std::fs::create_dir_all(path).unwrap());
            let [read, write, deny_read, deny_write] = lists.map(|list| list.iter().map(Into::into).collect());
            let host = Host { cwd: work, env: [("HOME".into(), home.path().into())].into() };
            let plan = Policy { read, write, deny_read, deny_write, ..Policy::default() }.plan(&host).unwrap();
            let top = Scope::top(&plan);
            for path in paths.iter().flat_map(|path| path.ancestors()) {
                prop_assert_eq!(top.beneath(path).access, plan.access(path), "{:?}", path);
            }
        }
    }
}
