//! Audits an unfinished rebase, cherry-pick, `am` or merge, which `--continue` on the host would carry on.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Audit, Mend};
use crate::git::{config, disk, path_from};

const TODO: &str = "rebase-merge/git-rebase-todo";
/// git runs any other strategy as a program.
const STRATEGIES: [&[u8]; 6] = [b"octopus", b"ort", b"ours", b"recursive", b"resolve", b"subtree"];

/// What `git am` and `git rebase` themselves keep for `git apply`. Others make it write any file.
const APPLY_OPTIONS: &str = "-C -p --directory= --exclude= --include= --whitespace= --ignore-space-change \
    --ignore-whitespace --reject --no-ignore-space-change --no-ignore-whitespace --no-reject";

/// Each option stands between quotes of its own.
fn are_options_of_am(text: &str) -> bool {
    let is_known = |word: &str| APPLY_OPTIONS.split(' ').any(|known| word.starts_with(known));
    let mut parts = text.split('\'').enumerate();
    parts.all(|(number, part)| if number % 2 == 0 { part.trim_ascii().is_empty() } else { is_known(part) })
}

pub(in crate::git) fn runs_a_program(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start().split(u8::is_ascii_whitespace).next(), Some(b"exec" | b"x"))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// The `exec` steps that are waiting, without the words that git may respell.
pub(super) fn that_run_programs(git_dir: &Path) -> BTreeSet<Vec<u8>> {
    let todo = disk::read(&git_dir.join(TODO)).unwrap_or_default();
    lines(&todo).filter(|line| runs_a_program(line)).map(|line| command(line).into()).collect()
}

fn command(line: &[u8]) -> &[u8] {
    line.trim_ascii().splitn(2, u8::is_ascii_whitespace).nth(1).unwrap_or_default().trim_ascii()
}

impl Audit<'_> {
    /// `own` are the steps that were there before the run, and so are the user's.
    pub(super) fn new_steps(&mut self, git_dir: &Path, own: &BTreeSet<Vec<u8>>) {
        let is_planted = |line: &[u8]| runs_a_program(line) && !own.contains(command(line));
        if let Some((todo, text)) =
            self.read_plain(&git_dir.join(TODO)).filter(|(_, text)| lines(text).any(is_planted))
        {
            self.mend(Mend::Disarm(
                todo,
                lines(&text).filter(|line| !is_planted(line)).collect::<Vec<_>>().concat(),
            ));
        }
        if let Some((file, name)) = self.read_plain(&git_dir.join("rebase-merge/strategy"))
            && !STRATEGIES.contains(&name.trim_ascii_end())
        {
            self.set_aside(&file);
        }
        if let Some((file, text)) = self.read_plain(&git_dir.join("rebase-apply/apply-opt"))
            && !are_options_of_am(&String::from_utf8_lossy(&text))
        {
            self.mend(Mend::Disarm(file, b"\n".into()));
        }
        let is_sound = |entry: &config::Entry| {
            *entry.section == *"options"
                && (entry.key != "strategy"
                    || STRATEGIES.contains(&entry.value.as_deref().unwrap_or_default()))
        };
        if let Some((file, text)) = self.read_plain(&git_dir.join("sequencer/opts")) {
            self.keep_only(&file, &text, is_sound);
        }
    }

    /// At the next commit, rerere copies each file that is listed here into the git folder.
    pub(super) fn recorded_conflicts(&mut self, git_dir: &Path, top: &Path) {
        let Some((file, text)) = self.read_plain(&git_dir.join("MERGE_RR")) else { return };
        let records = text.split(|&byte| byte == 0);
        let mut names = records.filter_map(|record| record.splitn(2, |&byte| byte == b'\t').nth(1));
        let is_open = |name| {
            let found =
                (!self.is_late()).then(|| self.resolver.resolve(&top.join(path_from(name))).ok()).flatten();
            found.is_some_and(|it| {
                it.links.is_empty() && it.detours.is_empty() && self.plan.is_shared_and_writable(&it.path)
            })
        };
        if !names.all(is_open) {
            self.set_aside(&file);
        }
    }

    fn read_plain(&mut self, path: &Path) -> Option<(std::path::PathBuf, Vec<u8>)> {
        let file = self.follow(path)?.path;
        self.read(&file).map(|text| (file, text))
    }
}
