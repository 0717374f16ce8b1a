//! The resolved form of a policy.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::reach::Reach;
use crate::resolve::covers;
use crate::{Isolation, Network};

/// Everything a back end needs to confine a command. No path in it leads through a link.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The project's folder.
    pub workspace: PathBuf,
    /// Where the command starts.
    pub cwd: PathBuf,
    /// Each rule holds for its path and everything beneath it, down to the next rule. Parents come
    /// first, and each rule differs in access from the one around it. What no rule covers is closed.
    pub rules: Vec<Rule>,
    /// The links by which granted paths are known, for a back end that builds its own view of the files.
    pub links: Vec<Link>,
    /// Names in writable folders that must not be renamed, removed or replaced, because a protected
    /// path is reached through them. Parents come first.
    pub pins: Vec<(PathBuf, Kind)>,
    /// The command's whole environment.
    pub env: BTreeMap<OsString, OsString>,
    /// What the command may reach over IP.
    pub network: Network,
    /// What it may reach besides.
    pub reach: Reach,
    /// The only files that may be executed, unless any that can be read may. On Linux their loader may
    /// be too, which can run whatever the rules let be read.
    pub programs: Option<Vec<PathBuf>>,
    /// The limits on the whole tree.
    pub limits: Limits,
    /// The back end that was asked for.
    pub isolation: Isolation,
    /// The folders that stand in for the user's home and temp folder.
    pub private: Private,
    /// The agent settings that exist now, and so are protected.
    pub agent_settings: Vec<PathBuf>,
    /// Whether git or Yarn will look for settings in a closed file. They pass over a missing one
    /// but stop at an unreadable one, so the back end must make it look missing.
    pub hides_closed_files: bool,
    /// What must be looked after in the repositories that the command can write.
    pub git: crate::git::Care,
    /// What a suggested grant must not reach: credentials, denied paths, and stockade's own files.
    pub off_limits: Vec<PathBuf>,
    /// What was left out of the defaults, and how to grant it.
    pub notes: Vec<String>,
}

impl Plan {
    /// The rule that governs a resolved path.
    pub fn rule_for(&self, path: &Path) -> Option<&Rule> {
        rule_for(&self.rules, path)
    }

    /// What the command may do with a resolved path.
    pub fn access(&self, path: &Path) -> Access {
        access(&self.rules, path)
    }

    /// Each rule, with what the command may do in the folder that holds its path.
    pub fn steps(&self) -> impl Iterator<Item = (&Rule, Access)> {
        let mut around: Vec<&Rule> = Vec::new();
        self.rules.iter().map(move |rule| {
            while around.pop_if(|outer| !covers(&outer.path, &rule.path)).is_some() {}
            let access = around.last().map_or(Access::None, |outer| outer.access);
            around.push(rule);
            (rule, access)
        })
    }

    /// What the command may do in the folder that holds a resolved path.
    pub fn access_around(&self, path: &Path) -> Access {
        path.parent().map_or(Access::None, |parent| self.access(parent))
    }

    /// The rules that take access away beneath a wider rule.
    pub fn carve_outs(&self) -> impl Iterator<Item = &Rule> {
        self.steps().filter(|(rule, around)| rule.access < *around).map(|(rule, _)| rule)
    }

    /// Whether, under `namespaces`, `/tmp` is the private temp folder, and not the host's by the operator's wish.
    pub fn has_own_tmp(&self) -> bool {
        !self.rules.iter().any(|rule| rule.path.as_os_str() == "/tmp")
    }

    /// The operator's denial of a path that does not exist, which no mount can enforce.
    pub fn missing_denial(&self) -> Option<&Rule> {
        self.carve_outs().find(|rule| rule.kind == Kind::Missing && rule.source == Source::Operator)
    }
}

fn rule_for<'a>(rules: &'a [Rule], path: &Path) -> Option<&'a Rule> {
    rules.iter().rev().find(|rule| covers(&rule.path, path))
}

pub(crate) fn access(rules: &[Rule], path: &Path) -> Access {
    rule_for(rules, path).map_or(Access::None, |rule| rule.access)
}

/// One path and what the command may do beneath it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The resolved path.
    pub path: PathBuf,
    /// What is allowed.
    pub access: Access,
    /// What the path was when the plan was made.
    pub kind: Kind,
    /// Why the rule is there.
    pub source: Source,
}

/// What a command may do with a path. Each level includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    /// Nothing.
    None,
    /// Read, list and execute.
    Read,
    /// Also create, change and remove.
    Write,
}

/// What a path names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// A folder.
    Folder,
    /// A file, device, socket or FIFO.
    File,
    /// A symbolic link. Only a pin can be one.
    Link,
    /// Nothing yet. A back end enforces the operator's rule on such a path, or refuses it.
    Missing,
}

/// Why a rule is in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    /// A flag, a policy file or the config file.
    Operator,
    /// The project's folder.
    Workspace,
    /// The private home or temp folder.
    Private,
    /// A folder of the operating system.
    System,
    /// Something in a system folder that is not for everyone to read.
    SystemSecret,
    /// A toolchain, or a folder on `PATH`.
    Toolchain,
    /// The user's keys, tokens and history.
    Credentials,
    /// What lies around the workspace or in home.
    Surroundings,
    /// git's own files.
    Git,
    /// stockade's executable, config and state, a policy file, or an agent's settings.
    Settings,
}

/// A symbolic link on the way to a granted path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    /// Where the link is.
    pub path: PathBuf,
    /// Its text.
    pub target: PathBuf,
}

/// Limits on the whole process tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Wall-clock time.
    pub timeout: Option<Duration>,
    /// Bytes of memory.
    pub memory: Option<u64>,
    /// Processes alive at once. With 1, the system refuses to start a second.
    pub max_processes: Option<u32>,
    /// Bytes of standard output and error together.
    pub max_output: Option<u64>,
}

/// A workspace's private folders, and what to put in them before the command starts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Private {
    /// Holds `home` and `temp`, and is itself closed to the command.
    pub root: PathBuf,
    /// The command's home folder.
    pub home: PathBuf,
    /// The command's temp folder.
    pub temp: PathBuf,
    /// Whether `root` is removed when the run ends.
    pub ephemeral: bool,
    /// The user's harmless settings.
    pub settings: Vec<Setting>,
    /// The host's package caches.
    pub caches: Vec<Cache>,
    /// Files to create, each recording that a command could write a place where toolchains are found.
    /// Later plans follow no link in such a place.
    pub distrust: Vec<PathBuf>,
}

/// A settings file for the private home.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Setting {
    /// Its path within the private home.
    pub path: PathBuf,
    /// The user's settings, without secrets.
    pub content: Vec<u8>,
}

/// A read-only package cache of the host, offered by links in the private home.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cache {
    /// Its path within the private home.
    pub path: PathBuf,
    /// The host's cache.
    pub host: PathBuf,
}
