//! Finds what a command lacks to sign a commit, and learns when git has failed for want of it.
//!
//! A failed merge, rebase or `am` leaves the same files as a conflict does. So git is given a script
//! that stands in for its signing program, and notes each failure.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::UserSettings;
use super::config::{self, Entry};
use super::disk::Stamp;
use crate::resolve::Resolver;
use crate::{Host, Plan, Setting};

/// In the private home. It grows with each failure.
const FAILURES: &str = ".config/git/sign-failures";

/// The key that the workspace's commits and tags would be signed with.
#[derive(Clone, Debug, PartialEq)]
pub struct Signing {
    /// The key, the folder that holds it, or the socket of its agent.
    pub key: PathBuf,
    /// The flags that open it, each with its value.
    pub grant: Vec<(&'static str, String)>,
    /// `gpg.format`, and its usual program.
    format: (&'static str, &'static str),
    /// The program that the repository's own config chooses.
    own_program: Option<Entry>,
}

/// The format for which a setting chooses the program.
fn program_for(entry: &Entry) -> Option<&[u8]> {
    entry.is("gpg", "program").then(|| entry.subsection.as_deref().unwrap_or(b"openpgp"))
}

impl Signing {
    pub(super) fn of(
        user: &[Entry],
        own: &[Entry],
        top: &Path,
        host: &Host,
        resolver: &mut Resolver,
    ) -> Option<Signing> {
        let last = |section, key| user.iter().chain(own).rfind(|entry| entry.is(section, key));
        let format = match last("gpg", "format").and_then(|entry| entry.value.as_deref()) {
            Some(b"ssh") => ("ssh", "ssh-keygen"),
            Some(b"x509") => ("x509", "gpgsm"),
            _ => ("openpgp", "gpg"),
        };
        let (mut files, mut agent) = (Vec::new(), None);
        if format.0 == "ssh" {
            if let Some(named) = last("user", "signingkey").and_then(|entry| entry.path(top, host)) {
                let is_public = named.extension().is_some_and(|ending| ending == "pub");
                files.extend(is_public.then(|| named.with_extension("")).into_iter().chain([named]));
            }
            agent = host.path_in("SSH_AUTH_SOCK").filter(|_| !files.first().is_some_and(|key| key.is_file()));
        } else {
            files.extend(host.path_in("GNUPGHOME").or_else(|| Some(host.home()?.join(".gnupg"))));
        }
        files.retain(|file| resolver.existing(file).is_some());
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut grant: Vec<_> = files.iter().map(|file| ("--read", text(file))).collect();
        if let Some(agent) = &agent {
            grant.extend([("--allow-socket", text(agent)), ("--env", "SSH_AUTH_SOCK".into())]);
        }
        let own_program = own.iter().rfind(|entry| program_for(entry) == Some(format.0.as_bytes())).cloned();
        Some(Signing { key: agent.or(files.into_iter().next())?, grant, format, own_program })
    }

    /// Puts a stand-in wherever the command's git looks for its signing program. `home` is the private one.
    pub(crate) fn stand_in(
        &self,
        user: &mut UserSettings,
        home: &Path,
        env: &mut BTreeMap<OsString, OsString>,
    ) {
        let is_chosen = |entry: &Entry| program_for(entry) == Some(self.format.0.as_bytes());
        let mut scripts = Vec::new();
        let mut replaced = |entry: &Entry| {
            let path = PathBuf::from(format!(".config/git/sign-{}", scripts.len()));
            let value = Some(home.join(&path).into_os_string().into_encoded_bytes());
            scripts.push(Setting { path, content: self.script(entry, home) });
            Entry { value, ..entry.clone() }
        };
        let mut is_in_copies = false;
        for copy in &mut user.copies {
            for entry in config::parse(&std::mem::take(&mut copy.content)) {
                is_in_copies |= is_chosen(&entry);
                if is_chosen(&entry) { replaced(&entry) } else { entry }.write(&mut copy.content);
            }
        }
        if let Some(Entry { value, .. }) = self.own_program.as_ref().map(&mut replaced) {
            // Only a variable outranks the repository's config.
            env.insert("GIT_CONFIG_COUNT".into(), "1".into());
            env.insert("GIT_CONFIG_KEY_0".into(), format!("gpg.{}.program", self.format.0).into());
            env.insert("GIT_CONFIG_VALUE_0".into(), super::path_from(&value.unwrap_or_default()).into());
        } else if let Some(copy) = user.copies.last_mut().filter(|_| !is_in_copies) {
            let usual = Entry::new("gpg", "program", self.format.1.as_bytes());
            let usual = Entry { subsection: Some(self.format.0.as_bytes().into()), ..usual };
            // The system's config is not among the copies.
            replaced(user.all.iter().rfind(|entry| is_chosen(entry)).unwrap_or(&usual))
                .write(&mut copy.content);
        }
        user.copies.extend(scripts);
    }

    fn script(&self, program: &Entry, home: &Path) -> Vec<u8> {
        let keys = if self.format.0 == "ssh" { Path::new("") } else { &self.key };
        let failures = home.join(FAILURES);
        let variables = [
            ("program", program.value.as_deref().unwrap_or_default()),
            ("keys", keys.as_os_str().as_encoded_bytes()),
            ("failures", failures.as_os_str().as_encoded_bytes()),
        ];
        let mut text = b"#!/bin/sh\n".to_vec();
        for (name, value) in variables {
            let quoted = value.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
            text.extend([name.as_bytes(), b"='", &quoted, b"'\n"].concat());
        }
        text.extend(include_bytes!("sign.sh"));
        text
    }
}

/// How the record of failures stands, if the plan's key is closed.
pub(super) fn failures(plan: &Plan) -> Option<Stamp> {
    plan.git.signing.as_ref().and_then(|_| Stamp::at(&plan.private.home.join(FAILURES)))
}
