//! Turns the text of each shell into the same list of steps.

mod cmd;
mod powershell;
mod sh;

use std::path::Path;

/// No system passes a longer argument to a shell. Longer text is not read.
const MAX_BYTES: usize = 1 << 20;
/// What is nested more deeply than this is not read.
const MAX_DEPTH: usize = 64;

// A word is its text without quoting, with these in place of what the shell would expand.
/// The home folder.
pub const HOME: char = '\u{1}';
/// The temp folder.
pub const TEMP: char = '\u{2}';
/// A `*` that matches names.
pub const STAR: char = '\u{3}';
/// Anything that is known only when the command runs.
pub const UNKNOWN: char = '\u{4}';

/// A family of shells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// sh, bash and their kin.
    Sh,
    /// PowerShell 7 and Windows PowerShell.
    PowerShell,
    /// cmd.
    Cmd,
}

impl Dialect {
    /// That of the default shell on this system.
    pub const DEFAULT: Dialect = if cfg!(windows) { Dialect::PowerShell } else { Dialect::Sh };

    /// That of a shell's name or path, unless it is a shell whose text cannot be read.
    pub fn of(shell: &str) -> Option<Dialect> {
        match program_name(shell).as_str() {
            "sh" | "bash" | "dash" | "ash" | "zsh" | "ksh" | "mksh" => Some(Dialect::Sh),
            "pwsh" | "pwsh-preview" | "powershell" => Some(Dialect::PowerShell),
            "cmd" => Some(Dialect::Cmd),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub enum Step {
    /// A simple command: its text as written, and its words.
    Call(String, Vec<String>),
    /// Output that is sent to a file: the text, and the file.
    Write(String, String),
    /// A function that does nothing but start itself twice.
    ForkBomb(String),
    /// `HOME` is given another value.
    NewHome,
    /// The start of a part that has a current folder of its own, or may not run.
    Enter,
    /// Its end.
    Leave,
    /// The end of a part whose `cd` lasts, if it ran.
    LeaveBranch,
}

/// What the shell would do, as far as the text shows. Text that does not parse has no steps.
pub fn steps(text: &str, dialect: Dialect) -> Vec<Step> {
    if text.len() > MAX_BYTES {
        return Vec::new();
    }
    let text = text.trim_start_matches('\u{feff}').replace([HOME, TEMP, STAR, UNKNOWN], "?");
    match dialect {
        Dialect::Sh => sh::steps(&text),
        Dialect::PowerShell => powershell::steps(&text).unwrap_or_default(),
        Dialect::Cmd => cmd::steps(&text),
    }
}

/// The text that is still to be read.
#[derive(Default)]
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn peek(&self) -> Option<char> {
        self.0.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.0 = &self.0[c.len_utf8()..])
    }

    fn eat(&mut self, start: &str) -> bool {
        self.0.strip_prefix(start).map(|rest| self.0 = rest).is_some()
    }

    fn take_until(&mut self, is_end: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.find(is_end).unwrap_or(self.0.len()));
        taken
    }

    /// What comes before `end`, which is passed too.
    fn take_past(&mut self, end: &str) -> Option<&'a str> {
        let taken;
        (taken, self.0) = self.0.split_once(end)?;
        Some(taken)
    }

    /// What has been read since the cursor was at `start`.
    fn since<'s>(&self, start: &'s str) -> &'s str {
        &start[..start.len() - self.0.len()]
    }
}

/// The name by which the rules know a program.
pub fn program_name(word: &str) -> String {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word).to_ascii_lowercase();
    match Path::new(&name).extension().and_then(|extension| extension.to_str()) {
        Some("exe" | "com" | "cmd") => name[..name.len() - 4].into(),
        _ => name,
    }
}

/// Whether a wanted name stands anywhere in the text. Quotes and escapes may divide words or lie within one.
pub fn mentions(text: &str, is_wanted: fn(&str) -> bool) -> bool {
    let has_name = |text: &str| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').any(is_wanted);
    let text = text.to_ascii_lowercase();
    let has_name_without =
        |quoting: &[char]| text.contains(quoting) && has_name(&text.replace("\\\n", "").replace(quoting, ""));
    // A backslash is an escape in sh, and on Windows ends a folder's name.
    has_name(&text)
        || has_name_without(&['\'', '"', '`', '^', '\\'])
        || has_name_without(&['\'', '"', '`', '^'])
}

/// What a variable of PowerShell or cmd stands for in a word.
fn windows_variable(name: &str) -> String {
    match name.to_ascii_lowercase().trim_start_matches("env:") {
        "home" | "userprofile" | "homepath" => HOME.into(),
        "temp" | "tmp" | "tmpdir" => TEMP.into(),
        "pwd" | "cd" => ".".into(),
        "homedrive" | "systemdrive" => "C:".into(),
        "systemroot" | "windir" => r"C:\Windows".into(),
        "programfiles" => r"C:\Program Files".into(),
        "false" => "false".into(),
        _ => UNKNOWN.into(),
    }
}
