//! Names the closed paths among a failed command's words, since the kernel refuses a read in silence.
//!
//! A model may read the hints, so they go by a path's text alone and tell nothing of what the host has there.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;
use stockade_policy::{Access, Host, Isolation, Plan, covers};
use stockade_sandbox::quoted;

use crate::notes::NAMED;
use crate::{Command, Outcome};

/// How many of a command's words that look like paths are judged.
const JUDGED: usize = 64;
/// Where people keep files. Elsewhere a word such as `/api/v1` is more often a pattern than a path.
const TOP_FOLDERS: &str = "Users Volumes etc home media mnt opt root run srv tmp usr var";
/// Only the links in a plan are followed, and they could form a loop.
const MAX_LINKS: usize = 40;

impl Command {
    pub(crate) fn hints(&self, outcome: &Outcome) -> Option<Vec<String>> {
        let texts = Vec::from_iter(self.words().map(|word| word.to_string_lossy()));
        let is_script = |index: usize| match index.checked_sub(1) {
            Some(before) => texts[before].starts_with('-') && texts[before].ends_with('c'),
            None => self.is_text(),
        };
        let words = texts.iter().enumerate().flat_map(|(index, text)| words_of(text, is_script(index)));
        // After a change of folder, it is not known where a relative path starts.
        let moves = words.clone().any(|word| matches!(word, "cd" | "pushd" | "-C"));
        let words = words.filter(|word| leads_out(word) && !(moves && word.starts_with("..")));
        let words = Vec::from_iter(words.map(before_patterns).take(JUDGED));
        words.first()?;
        let host = self.host().ok()?;
        let plan = self.policy.plan(&host).ok()?;
        let mut hints = Vec::new();
        for word in words {
            let hint = match beneath_home(word) {
                Some(rest) => other_home(&plan, &host, rest),
                None if self.trace => None,
                None => closed(&plan, &host, word, outcome),
            };
            hints.extend(hint.filter(|hint| !hints.contains(hint)));
        }
        hints.truncate(NAMED);
        Some(hints)
    }
}

/// An argument, or what a script has in quotes, may be one path with spaces in it.
fn words_of(text: &str, is_script: bool) -> Vec<&str> {
    let mut words = Vec::new();
    for (index, piece) in text.split(|c| is_script && matches!(c, '"' | '\'')).enumerate() {
        match (!is_script || index % 2 == 1) && leads_out(piece) {
            true => words.push(piece),
            false => words.extend(words_in(piece)),
        }
    }
    words
}

/// The pieces of a shell's text, or of an error message, that could each be a path.
pub fn words_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`‘’<>|&;()=,".contains(c));
    words.map(|word| word.trim_end_matches(':')).filter(|word| !word.is_empty())
}

fn leads_out(word: &str) -> bool {
    Path::new(word).is_absolute() || Path::new(word).starts_with("..") || beneath_home(word).is_some()
}

fn beneath_home(word: &str) -> Option<&str> {
    ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home))
}

/// The folder in which the shell would start to fill in names.
fn before_patterns(word: &str) -> &str {
    let rest = beneath_home(word).unwrap_or(word);
    let Some(at) = rest.find(['*', '?', '[', '{', '$']) else { return word };
    &word[..word.len() - rest.len() + rest[..at].rfind('/').map_or(0, |slash| slash + 1)]
}

/// Where a command's `path` leads by its text and the links that the plan shows. The host is not asked.
pub fn as_planned(plan: &Plan, path: &Path) -> PathBuf {
    let mut path = without_dots(&plan.cwd.join(path));
    for _ in 0..MAX_LINKS {
        let mut links = plan.links.iter();
        let Some((link, rest)) = links.find_map(|link| Some((link, path.strip_prefix(&link.path).ok()?)))
        else {
            break;
        };
        path = without_dots(&link.path.with_file_name("").join(&link.target).join(rest));
    }
    path
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
        plain
    })
}

/// Whether a resolved path is closed, and is neither the kernel's nor on the way to what is open.
pub fn is_closed(plan: &Plan, path: &Path) -> bool {
    let is_around = |rule: &stockade_policy::Rule| rule.access > Access::None && covers(path, &rule.path);
    plan.access(path) == Access::None
        && !["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder))
        && path != Path::new("/tmp")
        && !plan.rules.iter().any(is_around)
}

/// Whether the command has nothing at `path` in a folder of its own. No link of its making leads out.
fn lacks(folder: &Path, path: &Path) -> bool {
    let folder = Dir::open_ambient_dir(folder, cap_std::ambient_authority());
    folder.and_then(|it| it.symlink_metadata(path)).is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn closed(plan: &Plan, host: &Host, word: &str, outcome: &Outcome) -> Option<String> {
    let path = as_planned(plan, word.as_ref());
    let top = |path: &Path| path.iter().nth(1).map(ToOwned::to_owned);
    let mut usual = TOP_FOLDERS.split(' ').map(|name| Path::new("/").join(name));
    let is_likely = cfg!(windows)
        || usual.any(|folder| covers(&folder, &path))
        || host.home().iter().chain([&plan.workspace]).any(|own| top(own) == top(&path));
    let is_named = outcome.denials.iter().any(|denial| path == Path::new(&denial.target));
    if !is_likely || is_named || !is_closed(plan, &path) {
        return None;
    }
    let hint = format!("{} is closed to the command; {}", path.display(), remedy(plan, &path));
    match path.strip_prefix("/tmp") {
        Ok(rest) if outcome.isolation == Isolation::Namespaces => {
            lacks(&plan.private.temp, rest).then_some(hint)
        }
        Ok(_) => Some(hint + "; its own temp folder is $TMPDIR"),
        Err(_) => Some(hint),
    }
}

fn other_home(plan: &Plan, host: &Host, rest: &str) -> Option<String> {
    let home = Host::real_path(&host.home()?).ok()?;
    let meant = lacks(&plan.private.home, rest.as_ref()).then(|| as_planned(plan, &home.join(rest)))?;
    let hint = format!("the command has a home of its own, so its ~/{rest} is not {}", meant.display());
    Some(match plan.access(&meant) {
        Access::None => format!("{hint}, which is closed; {}", remedy(plan, &meant)),
        _ => format!("{hint}; give that path in full"),
    })
}

fn remedy(plan: &Plan, path: &Path) -> String {
    match plan.may_suggest_unseen(path) {
        true => format!("--read {} opens it", quoted(&path.to_string_lossy())),
        false => "no safe flag opens it".into(),
    }
}
