//! Which grants are sound to suggest for something that was refused.

use std::ffi::OsStr;
use std::path::Path;

use crate::secrets::{is_secret_name, looks_secret};
use crate::{Access, Plan, Source, covers, file, reach};

/// Parts of the paths of sockets that sign or decrypt with the user's keys.
const KEY_SERVICES: [&str; 4] = ["agent", "ssh", "keyring", "gnupg"];
/// How many of a folder's entries are looked at for the name of a secret.
const SEARCHED_ENTRIES: usize = 1000;

impl Plan {
    /// Whether to suggest `access` to `granted` for a refusal at `path`, which is that or lies in it.
    pub fn may_suggest(&self, access: Access, path: &Path, granted: &Path) -> bool {
        // A workspace that is read-only can be opened again, and what is protected in it stays so.
        let is_own = covers(&self.workspace, granted);
        let is_risky = || {
            is_shared_temp(granted)
                || holds_secrets(path, granted)
                || (access == Access::Write && self.steers_host(path))
        };
        !self.is_withheld(access, path, (!is_own).then_some(granted)) && (is_own || !is_risky())
    }

    /// Whether to suggest reading `path`, by its text alone: the answer is the same whatever lies there.
    /// Which dot-files hold secrets only their content and mode could tell, so none is suggested.
    pub fn may_suggest_unseen(&self, path: &Path) -> bool {
        !(self.is_withheld(Access::Read, path, Some(path))
            || is_shared_temp(path)
            || is_secret_name(path)
            || self.is_among_dot_files(path))
    }

    /// Whether a name is hidden in that part of `path` which does not lead to the workspace too.
    fn is_among_dot_files(&self, path: &Path) -> bool {
        let shared = self.workspace.iter().zip(path).take_while(|(ours, its)| ours == its).count();
        path.iter().skip(shared).any(is_hidden)
    }

    /// Whether to suggest that this Unix socket be allowed.
    pub fn may_suggest_socket(&self, path: &Path) -> bool {
        let is_key_service =
            |name: &OsStr| KEY_SERVICES.iter().any(|part| name.to_string_lossy().contains(part));
        !self.is_withheld(Access::Read, path, None)
            && !reach::gives_up_sandbox(path)
            && !path.iter().rev().take(2).any(is_key_service)
    }

    /// Whether the plan keeps `path`, or something in `around`, from the command on purpose.
    fn is_withheld(&self, access: Access, path: &Path, around: Option<&Path>) -> bool {
        // What merely lies around the workspace is closed like the rest of the host.
        let is_deliberate = |path: &&Path| {
            !self.rules.iter().any(|rule| rule.path == *path && rule.source == Source::Surroundings)
        };
        let mut guarded = self.off_limits.iter().map(AsRef::as_ref).filter(is_deliberate);
        let mut taken_away = self.carve_outs().map(|rule| rule.path.as_path()).filter(is_deliberate);
        guarded.any(|guarded| covers(guarded, path) || around.is_some_and(|around| covers(around, guarded)))
            || taken_away.any(|taken| covers(taken, path))
            || (access == Access::Write && self.pins.iter().any(|(pin, _)| pin == path))
    }

    /// Whether `path` lies where the host looks for programs or settings, so that to write it is to run code there.
    fn steers_host(&self, path: &Path) -> bool {
        let mut search_path = self.env.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        self.is_among_dot_files(path)
            || search_path.any(|folder| covers(&folder, path))
            || self
                .rule_for(path)
                .is_some_and(|rule| matches!(rule.source, Source::System | Source::Toolchain))
    }
}

/// Such a folder holds the files and sockets of all the user's other programs.
fn is_shared_temp(folder: &Path) -> bool {
    ["/tmp", "/var/tmp"].iter().any(|temp| folder == Path::new(temp))
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// It goes by the names, and by the mode of a settings file, where tools keep their tokens.
fn holds_secrets(path: &Path, granted: &Path) -> bool {
    #[cfg(unix)]
    let is_private =
        |metadata: std::fs::Metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o004 == 0;
    #[cfg(not(unix))]
    let is_private = |_| false;
    let name = path.file_name().unwrap_or_default();
    is_secret_name(path)
        || (path.iter().any(is_hidden)
            && (looks_secret(name.as_encoded_bytes()) || path.metadata().is_ok_and(is_private)))
        || file::entries(granted).take(SEARCHED_ENTRIES).any(|entry| is_secret_name(&entry.path()))
}
