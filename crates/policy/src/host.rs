//! The facts about the caller that a plan depends on.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The caller's folder and environment. Tests make their own.
#[derive(Clone, Debug)]
pub struct Host {
    /// The current folder, absolute.
    pub cwd: PathBuf,
    /// The caller's variables.
    pub env: BTreeMap<OsString, OsString>,
}

impl Host {
    /// This process's own.
    pub fn current() -> io::Result<Host> {
        Ok(Host { cwd: std::env::current_dir()?, env: std::env::vars_os().collect() })
    }

    /// A variable's value, unless it is unset or empty.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.value(name.as_ref()).filter(|value| !value.is_empty())
    }

    /// A variable's value, empty or not.
    pub(crate) fn value(&self, name: &OsStr) -> Option<&OsStr> {
        let in_any_case = || self.env.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        let value = self.env.get(name).or_else(|| cfg!(windows).then(in_any_case)?.map(|(_, value)| value));
        value.map(OsString::as_os_str)
    }

    /// The name under which a plan keeps a variable. Windows ignores case, so there it is in capitals.
    pub fn variable_name(name: impl AsRef<OsStr>) -> OsString {
        if cfg!(windows) { name.as_ref().to_ascii_uppercase() } else { name.as_ref().into() }
    }

    /// An existing path as a plan spells it: without links, and on Windows without `\\?\` or short names.
    pub fn real_path(path: &Path) -> io::Result<PathBuf> {
        let real = path.canonicalize()?;
        #[cfg(windows)]
        let real = crate::resolve::windows::without_verbatim_prefix(real);
        Ok(real)
    }

    /// The absolute path that a variable names.
    pub(crate) fn path_in(&self, name: &str) -> Option<PathBuf> {
        self.var(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// The user's home folder. A container's `HOME=/` means that there is none.
    pub fn home(&self) -> Option<PathBuf> {
        let variable = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
        self.path_in(variable).or_else(home_of_account).filter(|home| home.parent().is_some())
    }

    /// The config folder of programs that come from Unix, git among them.
    pub(crate) fn config_home(&self) -> Option<PathBuf> {
        self.path_in("XDG_CONFIG_HOME").or_else(|| Some(self.home()?.join(".config")))
    }

    /// Where stockade's config file is, whether or not it exists.
    pub fn config_file(&self) -> Option<PathBuf> {
        let config = match cfg!(windows) {
            true => self.path_in("XDG_CONFIG_HOME").or_else(|| self.app_data("APPDATA", "Roaming")),
            false => self.config_home(),
        };
        Some(config?.join("stockade").join("config.toml"))
    }

    /// Where private folders are kept when the policy names no other place.
    pub fn default_state_dir(&self) -> Option<PathBuf> {
        let state = self.path_in("XDG_STATE_HOME").or_else(|| match cfg!(windows) {
            true => self.app_data("LOCALAPPDATA", "Local"),
            false => Some(self.home()?.join(".local/state")),
        });
        Some(state?.join("stockade"))
    }

    /// One of the folders in which Windows programs keep a user's files.
    fn app_data(&self, variable: &str, name: &str) -> Option<PathBuf> {
        self.path_in(variable).or_else(|| Some(self.home()?.join("AppData").join(name)))
    }

    /// `path` with a leading `~` replaced by home, or `None` if that cannot be done.
    pub(crate) fn expand(&self, path: &Path) -> Option<PathBuf> {
        match path.strip_prefix("~") {
            Ok(rest) => Some(self.home()?.join(rest)),
            Err(_) if path.as_os_str().as_encoded_bytes().starts_with(b"~") => None,
            Err(_) => Some(self.cwd.join(path)),
        }
    }
}

/// This process's own program, without links.
pub(crate) fn executable() -> Option<&'static Path> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        // Only Linux's answer is sure to have none.
        let path = std::env::current_exe().ok()?;
        if cfg!(target_os = "linux") { Some(path) } else { Host::real_path(&path).ok() }
    });
    PATH.as_deref()
}

#[cfg(unix)]
pub(crate) fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Read from the file, because a static executable cannot load the C library's name services.
#[cfg(unix)]
fn home_of_account() -> Option<PathBuf> {
    let id = user_id().to_string();
    std::fs::read_to_string("/etc/passwd").ok()?.lines().find_map(|line| {
        let fields: Vec<&str> = line.split(':').collect();
        fields.get(5).filter(|home| fields[2] == id && home.starts_with('/')).map(PathBuf::from)
    })
}

#[cfg(not(unix))]
fn home_of_account() -> Option<PathBuf> {
    std::env::home_dir()
}
