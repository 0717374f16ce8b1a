//! Reads a command's text to say whether it should start.
//!
//! This is authorization and never a boundary. What cannot be read, such as a variable's value or text that
//! does not parse, is allowed, because the sandbox contains it.

#![forbid(unsafe_code)]

#[cfg(test)]
mod fuzz;
mod judge;
mod place;
mod read;
mod rules;

use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use stockade_policy::Plan;

use judge::Judge;
pub use read::Dialect;

/// What is to be judged.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// A shell's text.
    Text(&'a str, Dialect),
    /// A program and its arguments.
    Argv(&'a [String]),
}

/// Whether a command should start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// Nothing in its text speaks against it.
    #[default]
    Allow,
    /// A person should decide.
    Ask,
    /// Nobody can have meant it. Every door refuses it.
    Deny,
}

/// What a reason is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Concern {
    /// It would destroy the system, a home folder or a disk.
    Catastrophe,
    /// The sandbox would permit it, and it discards work.
    Destructive,
    /// It uses a network that the policy lacks.
    Network,
}

/// Why a command is not simply allowed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reason {
    /// What it is about.
    pub kind: Concern,
    /// The part of the text that it is about.
    pub command: String,
    /// What that would do, as the rest of a sentence about it.
    pub message: String,
    /// The `HOST:PORT` that it would reach, where the text names one.
    pub host: Option<String>,
}

/// A verdict with its reasons. It serializes to the JSON of `stockade check`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Assessment {
    /// The gravest that any reason calls for.
    pub verdict: Verdict,
    /// In the order of the text. There are none for `allow`.
    pub reasons: Vec<Reason>,
}

/// Judges a command that would start in the plan's folder. `home` is the user's real home folder.
pub fn check(subject: Subject, plan: &Plan, home: Option<&Path>) -> Assessment {
    let reasons =
        if subject.could_have_reasons() { Judge::new(plan, home).reasons(subject) } else { Vec::new() };
    let verdict =
        |reason: &Reason| if reason.kind == Concern::Catastrophe { Verdict::Deny } else { Verdict::Ask };
    Assessment { verdict: reasons.iter().map(verdict).max().unwrap_or_default(), reasons }
}

impl Subject<'_> {
    /// Whether [`check`] could answer `deny`. It parses nothing.
    pub fn could_be_denied(&self) -> bool {
        self.mentions(rules::can_be_catastrophic)
    }

    /// Likewise for any answer but `allow`.
    pub fn could_have_reasons(&self) -> bool {
        self.mentions(rules::is_known)
    }

    fn mentions(&self, is_wanted: fn(&str) -> bool) -> bool {
        let mentions = |text: &str| rules::has_fork_bomb_signs(text) || read::mentions(text, is_wanted);
        match self {
            Subject::Text(text, _) => mentions(text),
            Subject::Argv(words) => words.iter().any(|word| mentions(word)),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.command, self.message)
    }
}

impl fmt::Display for Assessment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", ["allow", "ask", "deny"][self.verdict as usize])?;
        self.reasons.iter().try_for_each(|reason| writeln!(f, "  {reason}"))
    }
}

#[cfg(test)]
stockade_fuzz::targets! {
    sh: fuzz::SH,
    powershell: fuzz::POWERSHELL,
    cmd: fuzz::CMD,
    long_text: fuzz::LONG_TEXT,
}
