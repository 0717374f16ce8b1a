//! How a tree ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What is known once every process of a run is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// Why it ended.
    pub end: End,
    /// How many processes, other than the command itself, were still alive and had to be ended.
    pub leftovers: u32,
    /// The refusals that the back end saw.
    pub denials: Vec<Denial>,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    /// The command exited with this status.
    Exited(i32),
    /// This signal killed the command.
    Signaled(i32),
    /// Its time ran out.
    TimedOut,
    /// The caller ended it.
    Cancelled,
    /// The tree went over a limit.
    LimitExceeded(Limit),
}

/// A limit on the whole tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Limit {
    /// `--memory`.
    Memory,
    /// `--max-processes`.
    Processes,
    /// `--max-output`.
    Output,
}

/// Something that the sandbox refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    /// What was tried.
    pub kind: DenialKind,
    /// The path or address.
    pub target: String,
    /// The flag that would allow it, if there is a safe one.
    pub grant: Option<String>,
}

/// What a refused command tried to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum DenialKind {
    /// Read a file or folder.
    Read,
    /// Create, change or remove one.
    Write,
    /// Reach an address or a socket.
    Network,
    /// Leave something that would make the host's git run a program. It now has the ending `.set-aside-N`.
    SetAside,
    /// Break or hide a part of a repository, without which git would look for another. It has been put back.
    Restored,
    /// Do one of those two, and it could not be mended. Look at it before you run git.
    Unmended,
    /// Write a protected file that the host had just replaced. The run was ended, to stop it.
    Exposed,
    /// Change a key of git's config that is not on the list of inert ones. The target is the key.
    GitConfig,
    /// Make a commit or a tag that must be signed, with a key that is closed.
    Sign,
}

impl Denial {
    /// The target where it is known only that the command wanted some host.
    pub(crate) const ANY_HOST: &str = "the network";

    /// A line for people on a refused read, write or connection, with its remedy.
    pub fn refusal(&self) -> Option<String> {
        let verb = match self.kind {
            DenialKind::Read => "read",
            DenialKind::Write => "write",
            DenialKind::Network => "reach",
            _ => return None,
        };
        Some(format!("the command was not allowed to {verb} {}; {}", self.target, self.remedy()))
    }

    /// What can be done about it.
    pub fn remedy(&self) -> String {
        let is_host_temp = std::path::Path::new(&self.target).parent() == Some("/tmp".as_ref());
        match &self.grant {
            Some(grant) => format!("{grant} allows it"),
            None if self.target == Denial::ANY_HOST => {
                "--allow-host allows a host, and --trace names those that it wants".into()
            }
            None if is_host_temp && self.kind == DenialKind::Write => "its own temp folder is $TMPDIR".into(),
            None => "no safe flag allows it".into(),
        }
    }

    /// A line for people, where neither the exit status nor the command's own errors would show the cause.
    pub fn note(&self) -> Option<String> {
        let target = &self.target;
        Some(match self.kind {
            DenialKind::Read | DenialKind::Write | DenialKind::Network => return None,
            DenialKind::SetAside => format!("{target} could make git run a program, and was set aside"),
            DenialKind::Restored => format!("{target} was left unusable for git, and was restored"),
            DenialKind::Unmended => {
                format!("{target} could make git run a program; check it before you run git")
            }
            DenialKind::Exposed => {
                format!("{target} was replaced and could not be protected again, so the run was ended")
            }
            DenialKind::GitConfig => {
                format!("git's setting {target} was not changed; set it outside the sandbox")
            }
            DenialKind::Sign => {
                format!(
                    "git could not sign, because {target} is closed; to open it: {}",
                    self.grant.as_deref()?
                )
            }
        })
    }
}

/// `text` as one argument of a suggested flag, safe to paste into a shell.
pub fn quoted(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-:=".contains(c);
    match text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', if cfg!(windows) { "''" } else { r"'\''" })),
    }
}
