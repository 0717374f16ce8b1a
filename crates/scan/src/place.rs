//! What a path in a command stands for. It is decided from the text and the plan, and no file is touched.

use std::path::{Component, Path, PathBuf};

use stockade_policy::{Access, Plan, Source, covers};

use crate::read::{Dialect, HOME, STAR, TEMP, UNKNOWN};

const SYSTEM_FOLDERS: [&str; 20] = [
    "applications",
    "bin",
    "boot",
    "dev",
    "etc",
    "home",
    "lib",
    "lib64",
    "library",
    "opt",
    "program files",
    "program files (x86)",
    "programdata",
    "root",
    "sbin",
    "system",
    "users",
    "usr",
    "var",
    "windows",
];
/// No real path is longer, and a chain of `cd`s must not grow without end.
const MAX_PATH: usize = 4096;

/// What would be lost with a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stake {
    /// The system or a home folder, by the name that a reason gives it.
    Vital(&'static str),
    /// The user's work, or possibly so.
    Work,
    /// Scratch files, or nothing, because the sandbox would refuse.
    Nothing,
}

/// Where a command is, as far as its text shows.
#[derive(Clone)]
pub struct Place<'a> {
    pub plan: &'a Plan,
    pub home: Option<&'a Path>,
    /// `None` after a `cd` to somewhere that the text does not show.
    pub cwd: Option<PathBuf>,
    pub is_home_changed: bool,
}

impl Place<'_> {
    /// The absolute path that a word names, if the text shows it.
    pub fn resolve(&self, word: &str, dialect: Dialect) -> Option<PathBuf> {
        let word = if dialect == Dialect::Sh { word.into() } else { word.replace('\\', "/") };
        let has_drive = (dialect != Dialect::Sh || cfg!(windows))
            && matches!(word.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', ..]);
        let (mut path, rest) = match word.strip_prefix("C:").unwrap_or(&word).chars().next() {
            Some(HOME) if self.is_home_changed => return None,
            Some(HOME) => (self.home.unwrap_or("/root".as_ref()).into(), word.split_once(HOME)?.1),
            Some(TEMP) => (self.plan.private.temp.clone(), word.split_once(TEMP)?.1),
            // Alone, a drive's name means the current folder on it.
            _ if has_drive && !word[2..].starts_with('/') => return None,
            _ if has_drive => (if cfg!(windows) { &word[..3] } else { "/" }.into(), &word[2..]),
            _ if word.starts_with('/') => (self.plan.cwd.ancestors().last()?.into(), &*word),
            _ => (self.cwd.clone().filter(|_| !word.starts_with(UNKNOWN))?, &*word),
        };
        // `$HOME.old` is not beneath home.
        if rest.len() < word.len() && !rest.is_empty() && !rest.starts_with('/') {
            return None;
        }
        let has_unknown = rest.contains(UNKNOWN);
        for name in rest.split('/') {
            match name {
                "" | "." => {}
                ".." if has_unknown => return None,
                ".." => _ = path.pop(),
                _ => path.push(name),
            }
        }
        Some(self.without_links(path)).filter(|path| path.as_os_str().len() < MAX_PATH)
    }

    fn without_links(&self, path: PathBuf) -> PathBuf {
        let through = |link: &stockade_policy::Link| {
            let rest = path.strip_prefix(&link.path).ok().filter(|rest| *rest != Path::new(""))?;
            Some(link.path.parent()?.join(&link.target).join(rest))
        };
        self.plan.links.iter().find_map(through).unwrap_or(path)
    }

    /// What is lost if all that a word names is deleted.
    pub fn stake(&self, word: &str, dialect: Dialect) -> Stake {
        let Some(mut path) = self.resolve(word, dialect) else {
            let can_write = self.plan.access(&self.plan.workspace) == Access::Write;
            return if can_write { Stake::Work } else { Stake::Nothing };
        };
        let is_all = |name: &str| name.contains(STAR) && name.chars().all(|c| c == STAR || c == '.');
        while path.file_name().and_then(|name| name.to_str()).is_some_and(is_all) {
            path.pop();
        }
        let is_work =
            |rule: &&stockade_policy::Rule| rule.access == Access::Write && rule.source != Source::Private;
        if self.plan.rule_for(&path).filter(is_work).is_some() {
            return Stake::Work;
        }
        let name = |part: Component| match part {
            Component::Normal(name) => Some(name.to_string_lossy().to_lowercase()),
            _ => None,
        };
        let names: Vec<String> = path.components().filter_map(name).take(3).collect();
        let is_plain = |name: &str| !name.contains([STAR, UNKNOWN, '.']);
        match &names.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => Stake::Vital("the whole file system"),
            // A container's home is often here, and a command's `/tmp` is never the host's.
            ["tmp"] => Stake::Nothing,
            _ if self.home.is_some_and(|home| covers(&path, home)) => Stake::Vital("your home folder"),
            ["home" | "users", user] if is_plain(user) => Stake::Vital("a home folder"),
            ["windows", "system32"] => Stake::Vital("a system folder"),
            [top] if SYSTEM_FOLDERS.contains(top) => Stake::Vital("a system folder"),
            _ if self.plan.rules.iter().filter(is_work).any(|rule| covers(&path, &rule.path)) => Stake::Work,
            _ => Stake::Nothing,
        }
    }
}

/// Whether a word names a disk or a part of one.
pub fn is_disk(word: &str) -> bool {
    const KINDS: [&str; 12] =
        ["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "md", "dm-", "mapper/", "root"];
    word.strip_prefix("/dev/").is_some_and(|name| KINDS.iter().any(|kind| name.starts_with(kind)))
        || word.to_ascii_lowercase().starts_with(r"\\.\physicaldrive")
}
