//! Opens the folders on `PATH`, and the installations that they belong to.

use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Planner;
use crate::file::entries;
use crate::resolve::covers;
use crate::{Kind, Source};

/// Folders beneath home that collect links to programs installed elsewhere.
pub(super) const USER_FOLDERS: [&str; 2] = [".local/bin", "bin"];

/// Where pip, uv, cargo and Go install programs, beneath home.
const INSTALL_FOLDERS: [&str; 3] = [".local/bin", ".cargo/bin", "go/bin"];

/// Where an installation keeps its programs. The last is a Python environment's on Windows.
const PROGRAM_FOLDERS: [&str; 3] = ["bin", "sbin", "Scripts"];

/// A file or folder that shows its parent to be an installation, and not somebody's project.
const INSTALLATION_MARKS: [&str; 5] = ["conda-meta", "pyvenv.cfg", "include/node", "pkg/tool", "lib/modules"];

/// What programs in `PREFIX/bin` load from the rest of `PREFIX`.
const PREFIX_PARTS: [&str; 5] = ["lib", "lib64", "libexec", "include", "share"];

impl Planner<'_> {
    pub(super) fn search_path(&mut self) {
        let Some(list) = self.host.var("PATH") else { return };
        #[cfg(unix)]
        let temp = [Some("/tmp".into()), Some("/var/tmp".into()), self.host.path_in("TMPDIR")];
        #[cfg(windows)]
        let temp = ["TEMP", "TMP"].map(|name| Some(self.resolver.existing(&self.host.path_in(name)?)?.path));
        for entry in split_paths(list).filter(|entry| entry.is_absolute()) {
            let Some(found) = self.resolver.existing(&entry).filter(|found| found.kind == Kind::Folder)
            else {
                continue;
            };
            let is_new = !self.wishes.may_read(&found.path);
            // That one holds the aliases of Store programs, which cannot start in an AppContainer.
            let is_store = cfg!(windows) && found.path.ends_with("WindowsApps");
            if is_store || temp.iter().flatten().any(|temp| covers(&found.path, temp)) {
                continue;
            }
            let Some(folder) = self.offer(&entry, Source::Toolchain) else { continue };
            if self.home().is_some_and(|home| USER_FOLDERS.iter().any(|name| folder == home.join(name))) {
                self.linked_programs(&folder);
            } else if is_new {
                self.installation(&folder);
            }
        }
        self.env.extend(self.with_private_folders(list).map(|list| ("PATH".into(), list)));
    }

    /// What a command installs lands in its own home, and is to be found as it would be in the user's.
    /// These come last, so they shadow nothing.
    fn with_private_folders(&self, list: &OsStr) -> Option<OsString> {
        let (home, private) = (self.host.home()?, Path::new(self.env.get(OsStr::new("HOME"))?));
        let is_listed = |name: &&str| split_paths(list).any(|entry| entry == home.join(name));
        let added =
            Vec::from_iter(INSTALL_FOLDERS.into_iter().filter(is_listed).map(|name| private.join(name)));
        added.first()?;
        join_paths(split_paths(list).chain(added)).ok()
    }

    /// Opens what the programs in `bin` need from around it.
    fn installation(&mut self, bin: &Path) {
        let Some(prefix) = bin.parent().filter(|_| PROGRAM_FOLDERS.iter().any(|name| bin.ends_with(name)))
        else {
            return;
        };
        // These hold other programs' data, or a project's own sources.
        let is_shared =
            self.covers_home(prefix) || prefix.ends_with(".local") || covers(prefix, &self.workspace);
        if is_shared || self.resolver.kind(&prefix.join(".git")) != Kind::Missing {
            return;
        }
        if INSTALLATION_MARKS.iter().any(|mark| self.resolver.existing(&prefix.join(mark)).is_some()) {
            self.offer(prefix, Source::Toolchain);
            [".condarc", "etc/npmrc", "pip.conf"]
                .iter()
                .for_each(|name| self.close_if_secret(&prefix.join(name)));
        } else {
            PREFIX_PARTS.iter().for_each(|part| drop(self.offer(&prefix.join(part), Source::Toolchain)));
        }
    }

    /// Opens the programs that the links in `folder` lead to.
    fn linked_programs(&mut self, folder: &Path) {
        for link in entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let Some(program) = self.resolver.existing(&link.path()).filter(|found| is_program(&found.path))
            else {
                continue;
            };
            let is_new = !self.wishes.may_read(&program.path);
            if self.offer(&link.path(), Source::Toolchain).is_some() && is_new {
                program.path.parent().into_iter().for_each(|bin| self.installation(bin));
            }
        }
    }
}

fn is_program(path: &Path) -> bool {
    let Ok(metadata) = path.metadata() else { return false };
    #[cfg(unix)]
    return metadata.is_file() && std::os::unix::fs::MetadataExt::mode(&metadata) & 0o111 != 0;
    #[cfg(not(unix))]
    return metadata.is_file();
}
