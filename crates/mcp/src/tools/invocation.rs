//! A command as a model asks for it, and what it needs before it may start.

use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use stockade_policy::config::Config;
use stockade_policy::{Host, covers};
use stockade_scan::{Concern, Dialect, Reason, Subject};
use stockade_server::Program;

use super::inputs::Exec;
use crate::consent::{Need, shown};
use crate::reply::Stop;
use crate::{Door, Mode};

pub struct Invocation<'a> {
    input: &'a Exec,
    pub folder: PathBuf,
}

impl<'a> Invocation<'a> {
    pub fn of(input: &'a Exec, door: &Door) -> Result<Self, Stop> {
        let folder = match (&input.workdir, &input.cwd) {
            (Some(one), Some(other)) if one != other => {
                return Err(Stop::invalid("workdir and cwd differ; give only one"));
            }
            (Some(folder), _) | (_, Some(folder)) if folder != "." => workdir(folder, door)?,
            _ => door.folder.clone(),
        };
        Ok(Invocation { input, folder })
    }

    /// All that decides what its text means. A person's consent holds for this and nothing like it.
    pub fn key(&self) -> String {
        let Exec { cmd, env, stdin, .. } = self.input;
        let variables = env.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
        let parts = [cmd.as_bytes(), self.folder.as_os_str().as_encoded_bytes(), stdin.as_bytes()];
        let add =
            |digest: Sha256, part: &[u8]| digest.chain_update(part.len().to_le_bytes()).chain_update(part);
        BASE64_STANDARD.encode(parts.into_iter().chain(variables).fold(Sha256::new(), add).finalize())
    }

    /// What speaks against it, short of a catastrophe, which is refused.
    /// The plan is made only for a text that could have a reason.
    pub async fn reasons(&self, door: &Door) -> Result<Vec<Reason>, Stop> {
        if !Subject::Text(&self.input.cmd, Dialect::DEFAULT).could_have_reasons() {
            return Ok(Vec::new());
        }
        let (core, folder) = (door.core.clone(), self.folder.clone());
        let program = Program::Text { text: self.input.cmd.clone(), shell: None };
        let reasons = door.blocking(move || Ok(core.check(&program, Some(&folder), None)?.reasons)).await?;
        match reasons.iter().find(|reason| reason.kind == Concern::Catastrophe) {
            Some(reason) => {
                Err(Stop::new("PERMISSION_DENIED", "permission", format!("{reason}; nobody can allow that")))
            }
            None => Ok(reasons),
        }
    }

    /// What a person must agree to in this mode. Refuses what nobody may be asked for.
    pub fn needs(&self, reasons: &[Reason], mode: Mode, door: &Door, tool: &str) -> Result<Vec<Need>, Stop> {
        let is_regretted =
            mode != Mode::Dangerous && reasons.iter().any(|reason| reason.kind == Concern::Destructive);
        let mut needs = Vec::from_iter(is_regretted.then(|| Need::Command(self.key())));
        for host in reasons.iter().filter_map(|reason| reason.host.as_ref()).filter(|_| mode == Mode::Safe) {
            let Ok(rule) = host.parse() else { continue };
            if !Config::read(door.core.host())?.mcp.offers_host(&rule) {
                return Err(Need::Host(rule).not_offered(tool));
            }
            let need = Need::Host(rule);
            if !needs.contains(&need) {
                needs.push(need);
            }
        }
        Ok(needs)
    }

    /// What a person is told of it.
    pub fn about(&self, reasons: &[Reason]) -> String {
        let reasons = reasons.iter().map(|reason| format!("{}.\n", shown(&reason.to_string())));
        let Exec { cmd, env, stdin, .. } = self.input;
        let env = env.iter().map(|(name, value)| format!("\nWith: {}={}", shown(name), shown(value)));
        let command = format!("Command: {}\nIn: {}", shown(cmd), shown(&self.folder.to_string_lossy()));
        let stdin = (!stdin.is_empty()).then(|| format!("\nInput: {}", shown(stdin)));
        reasons.chain([command]).chain(env).chain(stdin).collect()
    }
}

/// The sandbox decides what a command reaches wherever it starts. These refusals are for clients that
/// rely on their codes.
fn workdir(relative: &str, door: &Door) -> Result<PathBuf, Stop> {
    let refuse = |code, category, cause: &str| {
        Err(Stop::new(code, category, format!("workdir {relative:.200?} {cause}")))
    };
    let path = Path::new(relative);
    for part in path.components() {
        match part {
            Component::Prefix(_) | Component::RootDir => {
                return refuse(
                    "ABSOLUTE_PATH_DENIED",
                    "security",
                    &format!("is absolute; give it relative to {}", door.folder.display()),
                );
            }
            Component::ParentDir => {
                return refuse("PATH_OUTSIDE_WORKSPACE", "security", "could lead outside the workspace");
            }
            _ => {}
        }
    }
    let path = door.folder.join(path);
    match Host::real_path(&path) {
        Ok(real) if !covers(&door.workspace, &real) && path.is_symlink() => {
            refuse("SYMLINK_ESCAPE", "security", "is a link to outside the workspace")
        }
        Ok(real) if !covers(&door.workspace, &real) => {
            refuse("PATH_OUTSIDE_WORKSPACE", "security", "is outside the workspace")
        }
        Ok(real) if !real.is_dir() => refuse("NOT_A_DIRECTORY", "validation", "is not a folder"),
        Ok(real) => Ok(real),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            refuse("NOT_FOUND", "not_found", "does not exist")
        }
        Err(error) => refuse("INVALID_ARGUMENT", "validation", &format!("cannot be used: {error}")),
    }
}
