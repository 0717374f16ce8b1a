//! What to tell a person of a run, where neither its exit status nor the command's own errors show it.

use crate::{Command, Denial, Limit, Outcome};

/// How many refusals, or paths, the notes of an untraced run name.
pub(crate) const NAMED: usize = 3;

impl Command {
    /// The lines that `stockade run` prints after this command's `outcome`.
    pub fn notes(&self, outcome: &Outcome) -> Vec<String> {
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
}

/// A command chooses the names of files, and must not reach the terminal through them.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}
