//! What to tell a person of a run, where neither its exit status nor the command's own errors show it.

use std::path::{Component, Path, PathBuf};

use stockade_policy::{Access, Host, Isolation, Plan, covers};
use stockade_sandbox::quoted;

use crate::{Command, Denial, Limit, Outcome, current_host};

/// How many refusals, or paths, the notes of an untraced run name.
const NAMED: usize = 3;
/// How many of a command's paths are looked for on the host.
const LOOKED_FOR: usize = 64;

impl Command {
    /// The lines that `stockade run` prints after this command's `outcome`.
    pub fn notes(&mut self, outcome: &Outcome) -> Vec<String> {
        let flag = outcome.limit.map(|limit| match limit {
            Limit::Memory => "--memory",
            Limit::Processes => "--max-processes",
            Limit::Output => "--max-output",
        });
        let mut notes =
            Vec::from_iter(flag.map(|flag| format!("the command went over {flag} and was ended")));
        notes.extend(outcome.denials.iter().filter_map(Denial::note));
        let is_new =
            |path| format!("{path} is new and configures an agent; read it before you start one here");
        notes.extend(outcome.new_settings.iter().map(is_new));
        // A command that has succeeded has done without what it was refused.
        let is_told = self.trace || !outcome.success();
        let mut refusals = outcome.denials.iter().filter(|_| is_told).filter_map(Denial::refusal);
        notes.extend(refusals.by_ref().take(if self.trace { usize::MAX } else { NAMED }));
        let more = Some(refusals.count()).filter(|more| *more > 0);
        notes.extend(more.map(|more| format!("and {more} more; --trace lists them")));
        if outcome.exit_code.is_some_and(|code| code != 0) {
            notes.extend(self.hints(outcome).unwrap_or_default());
        }
        notes
    }

    /// The kernel refuses a read without a word, so the paths that the command names are the only lead.
    fn hints(&mut self, outcome: &Outcome) -> Option<Vec<String>> {
        let texts = Vec::from_iter(self.words().map(|word| word.to_string_lossy().into_owned()));
        // An argument may be one path with spaces in it, or the text of a shell.
        let words = texts.iter().flat_map(|text| [text.as_str()].into_iter().chain(words_in(text)));
        let leads_out = |word: &&str| {
            Path::new(word).is_absolute() || word.starts_with("..") || beneath_home(word).is_some()
        };
        let words = Vec::from_iter(words.filter(leads_out).take(LOOKED_FOR));
        words.first()?;
        let (is_traced, host) = (self.trace, current_host().ok()?);
        let plan = self.plan().ok()?;
        let mut hints = Vec::new();
        for word in words {
            let hint = match beneath_home(word) {
                Some(rest) => other_home(plan, &host, rest),
                None if is_traced => None,
                None => closed(plan, word, outcome),
            };
            hints.extend(hint.filter(|hint| !hints.contains(hint)));
        }
        hints.truncate(NAMED);
        Some(hints)
    }
}

/// The pieces of a shell's text, or of an error message, that could each be a path.
pub fn words_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`‘’<>|&;()=,".contains(c));
    words.map(|word| word.trim_end_matches(':')).filter(|word| !word.is_empty())
}

/// A command chooses the names of files, and must not reach the terminal through them.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}

/// An absolute path without `..`, whatever links lie on the way.
pub fn by_its_text(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
        plain
    })
}

fn beneath_home(word: &str) -> Option<&str> {
    ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home))
}

/// Whether a resolved path is closed, and is neither the kernel's nor on the way to what is open.
pub fn is_closed(plan: &Plan, path: &Path) -> bool {
    let is_around = |rule: &stockade_policy::Rule| covers(path, &rule.path) && path != rule.path;
    plan.access(path) == Access::None
        && !["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder))
        && path != Path::new("/tmp")
        && !plan.rules.iter().any(is_around)
}

fn closed(plan: &Plan, word: &str, outcome: &Outcome) -> Option<String> {
    let path = by_its_text(&plan.cwd.join(word));
    let real = Host::real_path(&path).ok();
    let is_named = outcome.denials.iter().any(|denial| path == Path::new(&denial.target));
    if is_named || !is_closed(plan, real.as_ref().unwrap_or(&path)) {
        return None;
    }
    let is_in_temp = outcome.isolation == Isolation::Landlock && path.parent() == Some("/tmp".as_ref());
    match real {
        Some(real) => {
            Some(format!("{} is closed to the command; {}", path.display(), remedy(plan, &path, &real)))
        }
        None => is_in_temp.then(|| "/tmp is closed to the command; its own temp folder is $TMPDIR".into()),
    }
}

fn other_home(plan: &Plan, host: &Host, rest: &str) -> Option<String> {
    let meant = by_its_text(&host.home()?.join(rest));
    let real = Host::real_path(&meant).ok().filter(|_| !plan.private.home.join(rest).exists())?;
    let hint = format!("the command has a home of its own, so its ~/{rest} is not {}", meant.display());
    Some(match plan.access(&real) {
        Access::None => format!("{hint}, which is closed; {}", remedy(plan, &meant, &real)),
        _ => format!("{hint}; give that path in full"),
    })
}

/// It does not tell where a link leads.
fn remedy(plan: &Plan, path: &Path, real: &Path) -> String {
    match [path, real].iter().all(|path| plan.may_suggest(Access::Read, path, path)) {
        true => format!("--read {} opens it", quoted(&path.to_string_lossy())),
        false => "no safe flag opens it".into(),
    }
}
