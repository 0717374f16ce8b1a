//! Finds the files that a config tells git to run.

use std::path::PathBuf;

use super::config::Entry;
use crate::Host;

/// Each section with its keys that hold a program or a shell command. `*` is any key.
const COMMANDS: [(&str, &str); 24] = [
    ("browser", "cmd path"),
    ("core", "alternaterefscommand askpass editor fsmonitor gitproxy pager sshcommand"),
    ("credential", "helper"),
    ("diff", "command external textconv"),
    ("difftool", "cmd path"),
    ("filter", "clean process smudge"),
    ("gc", "recentobjectshook"),
    ("gpg", "defaultkeycommand program"),
    ("guitool", "cmd"),
    ("hook", "command"),
    ("imap", "tunnel"),
    ("instaweb", "httpd"),
    ("interactive", "difffilter"),
    ("man", "cmd path"),
    ("merge", "driver"),
    ("mergetool", "cmd path"),
    ("pager", "*"),
    ("remote", "receivepack uploadpack"),
    ("sendemail", "cccmd headercmd sendmailcmd smtpserver tocmd"),
    ("sequence", "editor"),
    ("submodule", "update"),
    ("tar", "command"),
    ("trailer", "cmd command"),
    ("uploadpack", "packobjectshook"),
];

/// A word of such a command. A relative path starts at a work tree's top.
pub(super) struct Word {
    pub path: PathBuf,
    /// Whether it is surely a program's path. Any other counts only if it names a file.
    pub is_program: bool,
}

/// The words in `settings` that may name a program or its script.
pub(super) fn named_programs(settings: &[Entry], host: &Host) -> Vec<Word> {
    let is_command = |entry: &&Entry| {
        let is_listed = |keys: &str| keys.split(' ').any(|key| key == "*" || key == entry.key);
        COMMANDS.iter().any(|(section, keys)| **section == *entry.section && is_listed(keys))
    };
    let mut words = Vec::new();
    for value in settings.iter().filter(is_command).filter_map(|entry| entry.value.as_deref()) {
        let text = String::from_utf8_lossy(value);
        for (number, word) in split(text.trim_start_matches('!')).into_iter().enumerate() {
            let is_program = number == 0 && word.contains('/');
            if (is_program || number > 0) && !word.contains(['$', '%', '`', '*']) && !word.starts_with('-') {
                let path = if word.starts_with('~') { host.expand(word.as_ref()) } else { Some(word.into()) };
                words.extend(path.map(|path| Word { path, is_program }));
            }
        }
    }
    words
}

/// The words of a shell command, without their quotes.
fn split(text: &str) -> Vec<String> {
    let (mut words, mut quote) = (vec![String::new()], None);
    for c in text.chars() {
        match quote {
            Some(open) if c == open => quote = None,
            None if matches!(c, '"' | '\'') => quote = Some(c),
            None if c.is_whitespace() || ";|&<>()".contains(c) => words.push(String::new()),
            _ => words.last_mut().into_iter().for_each(|word| word.push(c)),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}
