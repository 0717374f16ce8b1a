//! Follows a command's steps, sees through launchers, and collects what the rules find.

use std::path::Path;

use stockade_policy::Plan;

use crate::place::{Place, is_disk};
use crate::read::{self, Dialect, HOME, STAR, Step, TEMP, UNKNOWN, program_name};
use crate::rules::{self, Call, Finding};
use crate::{Concern, Reason, Subject};

/// Of each kind. More would tell a person nothing.
const MAX_REASONS: usize = 20;
/// Shells within shells.
const MAX_NESTING: usize = 3;
const MAX_QUOTED_CHARACTERS: usize = 200;

/// Programs that run another: the name, the options that take a value, and the operands before the other.
const LAUNCHERS: [(&str, &[&str], usize); 14] = [
    ("builtin", &[], 0),
    ("busybox", &[], 0),
    ("command", &[], 0),
    ("doas", &["-u"], 0),
    ("env", &["-u"], 0),
    ("exec", &["-a"], 0),
    ("ionice", &["-c", "-n"], 0),
    ("nice", &["-n"], 0),
    ("nohup", &[], 0),
    ("setsid", &[], 0),
    ("sudo", &["-u", "-g"], 0),
    ("time", &["-f", "-o"], 0),
    ("timeout", &["-k", "-s"], 1),
    ("xargs", &["-I", "-n", "-P", "-d", "-L"], 0),
];

pub struct Judge<'a> {
    place: Place<'a>,
    reasons: Vec<Reason>,
}

impl<'a> Judge<'a> {
    pub fn new(plan: &'a Plan, home: Option<&'a Path>) -> Self {
        let place = Place { plan, home, cwd: Some(plan.cwd.clone()), is_home_changed: false };
        Judge { place, reasons: Vec::new() }
    }

    pub fn reasons(mut self, subject: Subject) -> Vec<Reason> {
        match subject {
            Subject::Text(text, dialect) => self.text(text, dialect, 0),
            Subject::Argv(words) => {
                let dialect = if cfg!(windows) { Dialect::Cmd } else { Dialect::Sh };
                self.call(&words.join(" "), words, dialect, 0);
            }
        }
        self.reasons
    }

    fn text(&mut self, text: &str, dialect: Dialect, nesting: usize) {
        let mut outer = Vec::new();
        for step in read::steps(text, dialect) {
            match step {
                Step::Call(source, words) => self.call(&source, &words, dialect, nesting),
                Step::Write(source, file) if is_disk(&file) => self.add(&source, rules::erases_a_disk()),
                Step::Write(..) => {}
                Step::ForkBomb(source) => {
                    self.add(&source, Finding::new(Concern::Catastrophe, "starts processes without end"));
                }
                Step::NewHome => self.place.is_home_changed = true,
                Step::Enter => outer.push(self.place.cwd.clone()),
                Step::Leave => self.place.cwd = outer.pop().flatten(),
                Step::LeaveBranch => {
                    self.place.cwd = outer.pop().flatten().filter(|cwd| Some(cwd) == self.place.cwd.as_ref())
                }
            }
        }
    }

    fn call(&mut self, source: &str, words: &[String], dialect: Dialect, nesting: usize) {
        let (launchers, words) = words.split_at(launched(words));
        self.place.is_home_changed |= launchers.iter().any(|word| word.starts_with("HOME="));
        let Some((program, args)) = words.split_first() else { return };
        let is_fed = launchers.iter().any(|word| word == "xargs");
        let call = Call { name: &program_name(program), args, dialect, is_fed, place: &self.place };
        match call.name {
            "cd" | "chdir" | "pushd" | "set-location" | "push-location" | "sl" => {
                let home = (call.name == "cd" && dialect != Dialect::Cmd).then(|| HOME.to_string());
                let folder = call.operands().next().or(home.as_deref()).filter(|folder| *folder != "-");
                let folder = folder.filter(|folder| !folder.contains([UNKNOWN, STAR]));
                self.place.cwd = folder.and_then(|folder| self.place.resolve(folder, dialect));
            }
            "popd" | "pop-location" | "source" | "." => self.place.cwd = None,
            _ => match inline_text(&call).filter(|_| nesting < MAX_NESTING) {
                Some((text, dialect)) => {
                    let place = self.place.clone();
                    self.text(&text, dialect, nesting + 1);
                    self.place = place;
                }
                None => rules::judge(&call).into_iter().for_each(|finding| self.add(source, finding)),
            },
        }
    }

    fn add(&mut self, source: &str, Finding { kind, message, host }: Finding) {
        let plain = |text: &str| {
            let mut characters = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
            let start: String = characters.by_ref().take(MAX_QUOTED_CHARACTERS).collect();
            start + characters.next().map_or("", |_| "...")
        };
        let reason = Reason { kind, command: plain(source), message, host };
        let count = self.reasons.iter().filter(|other| other.kind == kind).count();
        if count < MAX_REASONS && !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }
}

/// Where the program that really runs stands among the words.
fn launched(words: &[String]) -> usize {
    let mut at = 0;
    while let Some(name) = words.get(at).map(|word| program_name(word)) {
        let Some((_, with_value, operands)) = LAUNCHERS.iter().find(|launcher| launcher.0 == name) else {
            break;
        };
        at += 1;
        while let Some(word) = words.get(at).filter(|word| word.starts_with('-') || word.contains('=')) {
            if name == "command" && word.eq_ignore_ascii_case("-v") {
                return words.len();
            }
            at += 1 + usize::from(with_value.contains(&word.as_str()));
        }
        at += operands;
    }
    at.min(words.len())
}

/// The text that a shell is given to run, with what the outer shell expanded written as a variable.
fn inline_text(call: &Call) -> Option<(String, Dialect)> {
    let (text, dialect) = match (call.name, call.dialect) {
        ("eval", Dialect::Sh) => (call.args.join(" "), Dialect::Sh),
        ("iex" | "invoke-expression", Dialect::PowerShell) => {
            (call.operands().next()?.into(), Dialect::PowerShell)
        }
        _ => shell_text(call)?,
    };
    let [home, temp, unknown] = match dialect {
        Dialect::Sh => ["${HOME}", "${TMPDIR}", "${x}"],
        Dialect::PowerShell => ["${HOME}", "${env:TEMP}", "${x}"],
        Dialect::Cmd => ["%USERPROFILE%", "%TEMP%", "%x%"],
    };
    Some((text.replace(HOME, home).replace(TEMP, temp).replace(UNKNOWN, unknown).replace(STAR, "*"), dialect))
}

fn shell_text(call: &Call) -> Option<(String, Dialect)> {
    let dialect = Dialect::of(call.name)?;
    let is_switch = |arg: &String| match dialect {
        Dialect::Sh => {
            arg.starts_with('-') && !arg.starts_with("--") && arg.contains('c') && !arg.contains('n')
        }
        Dialect::PowerShell => rules::abbreviates(arg, "-command"),
        Dialect::Cmd => arg.eq_ignore_ascii_case("/c") || arg.eq_ignore_ascii_case("/k"),
    };
    let rest = &call.args[call.args.iter().position(is_switch)? + 1..];
    match dialect {
        Dialect::Sh => Some((rest.iter().find(|arg| *arg != "--")?.clone(), dialect)),
        _ => Some((rest.join(" "), dialect)),
    }
}
