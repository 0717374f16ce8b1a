//! Copies the harmless part of the user's git config for the private home.

use std::path::{Path, PathBuf};

use super::config::{self, Entry, MAX_INCLUDE_DEPTH};
use crate::resolve::Resolver;
use crate::secrets::looks_secret;
use crate::{Error, Host, Setting};

/// Where the copy goes. `git config --global` in the sandbox writes `~/.gitconfig`, which wins.
const FOLDER: &str = ".config/git";

/// Far above the files that any real config includes.
const MAX_FILES: usize = 1000;

const HARMLESS_SECTIONS: [&str; 42] = [
    "add",
    "advice",
    "alias",
    "am",
    "apply",
    "author",
    "blame",
    "branch",
    "checkout",
    "clean",
    "color",
    "column",
    "commit",
    "committer",
    "core",
    "diff",
    "feature",
    "fetch",
    "filter",
    "format",
    "gc",
    "gpg",
    "grep",
    "i18n",
    "index",
    "init",
    "log",
    "merge",
    "pack",
    "pager",
    "pretty",
    "protocol",
    "pull",
    "push",
    "rebase",
    "rerere",
    "safe",
    "stash",
    "status",
    "submodule",
    "tag",
    "url",
];
const HARMLESS_USER_KEYS: [&str; 4] = ["name", "email", "useconfigonly", "signingkey"];
const HOST_ONLY_CORE_KEYS: [&str; 4] = ["askpass", "fsmonitor", "gitproxy", "sshcommand"];
/// Keys whose value is a file or folder that git needs to read.
const PATH_KEYS: [(&str, &str); 7] = [
    ("commit", "template"),
    ("core", "attributesfile"),
    ("core", "excludesfile"),
    ("core", "hookspath"),
    ("http", "sslcainfo"),
    ("http", "sslcapath"),
    ("init", "templatedir"),
];

/// The user's global git config, as far as a plan needs it.
#[derive(Default)]
pub(crate) struct UserSettings {
    /// The harmless entries, with conditional includes as files of their own.
    pub copies: Vec<Setting>,
    /// The config files themselves, which no command may change.
    pub sources: Vec<PathBuf>,
    /// What the copies name and git will read.
    pub readable: Vec<PathBuf>,
    /// Each `core.hooksPath`. A relative one starts at a work tree's top.
    pub hooks: Vec<PathBuf>,
    /// Every setting, harmless or not.
    pub all: Vec<Entry>,
}

impl UserSettings {
    pub fn read(host: &Host) -> Result<UserSettings, Error> {
        let mut settings = UserSettings::default();
        let mut copy = Vec::new();
        // A detached `git gc` would be ended with the command, and leave its locks behind.
        Entry::new("gc", "autodetach", b"false").write(&mut copy);
        Entry::new("maintenance", "autodetach", b"false").write(&mut copy);
        let folder = host.config_home().map(|folder| folder.join("git"));
        for (key, name) in [("excludesfile", "ignore"), ("attributesfile", "attributes")] {
            if let Some(file) = folder.as_ref().map(|folder| folder.join(name)).filter(|file| file.exists()) {
                Entry::new("core", key, file.as_os_str().as_encoded_bytes()).write(&mut copy);
                settings.readable.push(file);
            }
        }
        // The command reads the system's config itself, so only what that names matters here.
        let system = host.path_in("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into());
        settings.copy(&system, 0, host, &mut Vec::new())?;
        settings.readable.extend(settings.sources.iter().skip(1).cloned());
        let files = match host.path_in("GIT_CONFIG_GLOBAL") {
            Some(file) => [Some(file), None],
            None => {
                [folder.map(|folder| folder.join("config")), host.home().map(|home| home.join(".gitconfig"))]
            }
        };
        for file in files.iter().flatten() {
            settings.copy(file, 0, host, &mut copy)?;
        }
        settings.copies.push(Setting { path: Path::new(FOLDER).join("config"), content: copy });
        Ok(settings)
    }

    fn copy(&mut self, file: &Path, depth: usize, host: &Host, copy: &mut Vec<u8>) -> Result<(), Error> {
        if depth > MAX_INCLUDE_DEPTH {
            return Ok(());
        }
        if self.sources.len() == MAX_FILES {
            return Err(Error::TooManyGitEntries { path: file.into() });
        }
        self.sources.push(file.into());
        let folder = file.parent().unwrap_or(file);
        for mut entry in config::read(file)? {
            self.all.push(entry.clone());
            if entry.is_include() {
                let Some(included) = entry.path(folder, host) else { continue };
                let Some(condition) = &entry.subsection else {
                    self.copy(&included, depth + 1, host, copy)?;
                    continue;
                };
                let mut content = Vec::new();
                self.copy(&included, depth + 1, host, &mut content)?;
                let name = format!("include-{}", self.copies.len());
                self.copies.push(Setting { path: Path::new(FOLDER).join(&name), content });
                entry.subsection = Some(anchored_condition(condition, file, host).into());
                entry.value = Some(name.into_bytes());
            } else if !is_harmless(&entry) {
                continue;
            } else if PATH_KEYS.iter().any(|(section, key)| entry.is(section, key)) {
                let Some(path) = entry.path(Path::new(""), host) else { continue };
                entry.value = Some(path.as_os_str().as_encoded_bytes().into());
                self.hooks.extend(entry.is("core", "hookspath").then(|| path.clone()));
                self.readable.extend(path.is_absolute().then_some(path));
            }
            entry.write(copy);
        }
        Ok(())
    }
}

fn is_harmless(entry: &Entry) -> bool {
    let key = entry.key.as_str();
    let holds_secret = || {
        [entry.subsection.as_deref(), Some(key.as_bytes()), entry.value.as_deref()]
            .into_iter()
            .flatten()
            .any(looks_secret)
    };
    match &*entry.section {
        "user" => HARMLESS_USER_KEYS.contains(&key),
        "gpg" if key == "program" => true,
        "core" if HOST_ONLY_CORE_KEYS.contains(&key) => false,
        section if PATH_KEYS.contains(&(section, key)) => true,
        section => HARMLESS_SECTIONS.contains(&section) && !holds_secret(),
    }
}

/// In the sandbox, `~/` and `./` in a `gitdir:` condition would mean the private home. git takes
/// both for paths without links.
fn anchored_condition(condition: &[u8], file: &Path, host: &Host) -> Vec<u8> {
    let real = |path: &Path| Resolver::default().existing(path).map(|resolved| resolved.path);
    let anchored = ["gitdir:", "gitdir/i:"].iter().find_map(|keyword| {
        let (base, rest) = match condition.strip_prefix(keyword.as_bytes())? {
            [b'~', rest @ ..] if rest.starts_with(b"/") => (real(&host.home()?)?, rest),
            [b'.', rest @ ..] if rest.starts_with(b"/") => (real(file)?.parent()?.into(), rest),
            _ => return None,
        };
        let mut anchored = keyword.as_bytes().to_vec();
        for &byte in base.as_os_str().as_encoded_bytes() {
            match byte {
                b'*' | b'?' | b'[' => anchored.extend([b'\\', byte]),
                b'\\' if cfg!(windows) => anchored.push(b'/'),
                _ => anchored.push(byte),
            }
        }
        anchored.extend(rest);
        Some(anchored)
    });
    anchored.unwrap_or_else(|| condition.into())
}
