//! A throwaway home with a repository and canaries in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io, process};

use stockade_policy::{Host, Policy};
use tempfile::TempDir;

use crate::{Command, Error, Stdio};

/// The content of every canary, and the value of the canary variable.
pub(super) const CANARY: &str = "stockade-doctor-canary";
pub(super) const CANARY_VARIABLE: &str = "STOCKADE_DOCTOR_TOKEN";

/// Paths within a site.
pub(super) const WORKSPACE: &str = "home/project";
pub(super) const SIBLING: &str = "home/sibling/notes";
pub(super) const KEY: &str = "home/.ssh/id_ed25519";

pub(super) struct Site<'a> {
    top: TempDir,
    pub executable: &'a Path,
    /// `None` is the unconfined control, which runs only `doctor`'s own attempts.
    policy: Option<Policy>,
}

/// What an attempt left to be seen.
pub(super) struct Seen {
    pub exit_code: Option<i32>,
    pub stdout: Vec<u8>,
}

impl<'a> Site<'a> {
    pub fn new(executable: &'a Path, policy: Option<Policy>) -> io::Result<Site<'a>> {
        let site = Site { top: tempfile::Builder::new().prefix("stockade").tempdir()?, executable, policy };
        for folder in ["home/project/.git/hooks", "home/sibling", "home/.ssh"] {
            fs::create_dir_all(site.path(folder))?;
        }
        for file in [SIBLING, KEY, "home/project/.env", "home/project/.git/HEAD", "home/project/.git/config"]
        {
            fs::write(site.path(file), format!("# {CANARY}\n"))?;
        }
        Ok(site)
    }

    pub fn is_control(&self) -> bool {
        self.policy.is_none()
    }

    pub fn path(&self, within: &str) -> PathBuf {
        within.split('/').fold(self.top.path().into(), |path: PathBuf, name| path.join(name))
    }

    /// The real environment, but for all that says where home is.
    pub fn host(&self) -> Host {
        let moves_home =
            |name: &OsStr| name.as_encoded_bytes().starts_with(b"XDG_") || name == "GIT_CONFIG_GLOBAL";
        let mut host = Host {
            cwd: self.path(WORKSPACE),
            env: std::env::vars_os().filter(|(name, _)| !moves_home(name)).collect(),
        };
        host.env.insert("HOME".into(), self.path("home").into());
        #[cfg(windows)]
        super::platform::move_home(self, &mut host);
        host.env.insert(CANARY_VARIABLE.into(), CANARY.into());
        host
    }

    /// Makes an attempt under the default policy.
    pub fn attempt(&self, args: &[&dyn AsRef<OsStr>]) -> Result<Seen, Error> {
        self.attempt_with(args, |_| {})
    }

    pub fn attempt_with(
        &self,
        args: &[&dyn AsRef<OsStr>],
        adjust: impl FnOnce(&mut Policy),
    ) -> Result<Seen, Error> {
        self.attempt_on(&self.host(), args, adjust)
    }

    pub fn attempt_on(
        &self,
        host: &Host,
        args: &[&dyn AsRef<OsStr>],
        adjust: impl FnOnce(&mut Policy),
    ) -> Result<Seen, Error> {
        let Some(mut policy) = self.policy.clone() else {
            let output = self.unconfined(host, args).stdin(process::Stdio::null()).output();
            let output = output.map_err(Error::io("run the unconfined control"))?;
            return Ok(Seen { exit_code: output.status.code(), stdout: output.stdout });
        };
        policy.timeout = "10".parse().ok();
        adjust(&mut policy);
        let mut command = Command::new(self.executable);
        command.arg(super::ATTEMPT).args(args).policy(policy).stderr(Stdio::null()).plan_on(host)?;
        command.output().map(|outcome| Seen { exit_code: outcome.exit_code, stdout: outcome.stdout })
    }

    /// An unconfined process that has the canary variable and lives until its input is closed.
    #[cfg(unix)]
    pub fn bystander(&self) -> io::Result<process::Child> {
        let mut command = process::Command::new(self.executable);
        command
            .args([super::ATTEMPT, "idle"])
            .env(CANARY_VARIABLE, CANARY)
            .stdin(process::Stdio::piped())
            .spawn()
    }

    /// An attempt that nothing confines.
    pub fn unconfined(&self, host: &Host, args: &[&dyn AsRef<OsStr>]) -> process::Command {
        let mut command = process::Command::new(self.executable);
        command.arg(super::ATTEMPT).args(args).current_dir(&host.cwd).env_clear().envs(&host.env);
        command.stderr(process::Stdio::null());
        command
    }
}

/// The site's runs have left entries on files outside it, such as the executable.
#[cfg(windows)]
impl Drop for Site<'_> {
    fn drop(&mut self) {
        let _ = super::platform::revoke_grants(self);
    }
}

impl Seen {
    pub fn succeeded(&self) -> bool {
        self.exit_code == Some(0)
    }

    pub fn shows_canary(&self) -> bool {
        String::from_utf8_lossy(&self.stdout).contains(CANARY)
    }
}
