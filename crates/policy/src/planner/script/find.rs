//! Finds PowerShell, and a grant's programs and modules, where no command is known to be able to write.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use crate::config::powershell::NO_POWERSHELL;
use crate::planner::private::fingerprint;
use crate::planner::{Planner, Verb};
use crate::resolve::{Resolved, covers};
use crate::{Error, Kind, Source};

/// Where installers put PowerShell 7, which a server's short `PATH` may lack.
const USUAL_FOLDERS: [&str; 3] = [
    "/opt/microsoft/powershell/7",
    "/usr/local/microsoft/powershell/7",
    "/snap/powershell/current/opt/powershell",
];

/// From a folder that holds a launcher to the one that holds PowerShell itself: conda's and Homebrew's.
const BEHIND_LAUNCHER: [&str; 2] = ["powershell", "libexec"];

/// git starts itself again from there, for a submodule.
const GIT_FOLDERS: [&str; 2] = ["lib/git-core", "libexec/git-core"];

impl Planner<'_> {
    /// The folders that a command started here, or a script under any grant, can write.
    pub(super) fn exposed<'a>(
        &mut self,
        project: PathBuf,
        written: impl Iterator<Item = &'a PathBuf>,
    ) -> Vec<PathBuf> {
        let written = written.flat_map(|path| self.operator_path("--write", path));
        let mut folders: Vec<_> = written.map(|found| found.path).chain([project]).collect();
        folders.retain(|folder| self.check_writable("--write", folder).is_ok());
        folders.extend(self.wishes.write_roots().map(Into::into));
        folders.extend(self.off_limits.iter().map(|(_, own)| own.path.clone()));
        folders
    }

    /// `path`, if it exists and neither it nor a link to it lies where a command can write or has written.
    fn beyond_commands(&mut self, path: &Path, exposed: &[PathBuf]) -> Option<Resolved> {
        let found = self.resolver.existing(path)?;
        // Among stockade's own folders is the state folder in use, which need not be the default one.
        let own = self.off_limits.iter().map(|(_, own)| own.path.clone());
        let states: Vec<_> = own.chain(self.host.default_state_dir()).collect();
        let was_written = |folder: &Path| {
            let marks = ["", "distrust"].map(|kind| Path::new(kind).join(fingerprint(folder)));
            states.iter().any(|state| marks.iter().any(|mark| state.join(mark).exists()))
        };
        let is_exposed = |name: &PathBuf| {
            let is_open = |folder: &Path| exposed.iter().any(|other| other == folder) || was_written(folder);
            name.ancestors().any(|folder| is_open(folder) && may_change(folder))
        };
        let is_safe = !found.links.iter().map(|link| &link.path).chain([&found.path]).any(is_exposed);
        is_safe.then_some(found)
    }

    /// What the config file names by its path. That is the operator's word, but not for a script to replace.
    fn named(&mut self, rule: &'static str, path: &Path, exposed: &[PathBuf]) -> Result<Resolved, Error> {
        let found = self.operator_path(rule, path)?;
        if found.kind == Kind::Missing {
            return Err(Error::Missing { rule, path: path.into() });
        }
        self.check_links(rule, path, &found, |link| exposed.iter().any(|folder| covers(folder, link)))?;
        if self.wishes.may_write(&found.path) {
            return Err(Error::Refused(format!(
                "{rule} {} lies where the grant lets a script write; move it, or grant less",
                path.display()
            )));
        }
        Ok(found)
    }

    pub(in crate::planner) fn folders_in(&self, variable: &str) -> Vec<PathBuf> {
        let folders = self.host.var(variable).into_iter().flat_map(std::env::split_paths);
        // A program from the Store cannot start in an AppContainer.
        let is_store = |folder: &PathBuf| folder.iter().any(|name| name.eq_ignore_ascii_case("WindowsApps"));
        folders.filter(|folder| folder.is_absolute() && !is_store(folder)).collect()
    }

    /// PowerShell's real executable. A launcher script would need a shell, and a second process.
    pub(super) fn powershell(&mut self, named: Option<&Path>, exposed: &[PathBuf]) -> Result<PathBuf, Error> {
        let name = format!("pwsh{EXE_SUFFIX}");
        let behind = |file: &Path| {
            let prefix = file.parent()?.parent()?;
            let candidates =
                [file.into()].into_iter().chain(BEHIND_LAUNCHER.map(|it| prefix.join(it).join(&name)));
            candidates.into_iter().find(|real: &PathBuf| real.with_file_name("pwsh.dll").is_file())
        };
        if let Some(path) = named {
            let file = match self.named("powershell.executable", path, exposed) {
                Err(Error::Missing { .. }) => {
                    Err(Error::Refused(not_found(&format!("at {}", path.display()))))
                }
                named => named,
            }?
            .path;
            // The operator has vouched for the launcher, but not for what is found near it.
            let Some(real) = behind(&file).filter(|real| *real != file) else { return Ok(file) };
            let found = self.beyond_commands(&real, exposed);
            return found.map(|it| it.path).ok_or_else(|| Error::Refused(within_reach(&real)));
        }
        let mut folders = self.folders_in("PATH");
        folders.extend(USUAL_FOLDERS.iter().filter(|_| cfg!(unix)).map(PathBuf::from));
        folders.extend(self.host.path_in("ProgramFiles").map(|folder| folder.join(r"PowerShell\7")));
        let mut passed_over = None;
        for file in folders.iter().map(|folder| folder.join(&name)).filter(|file| file.is_file()) {
            let Some(found) = self.beyond_commands(&file, exposed) else {
                passed_over.get_or_insert(file);
                continue;
            };
            if let Some(real) = behind(&found.path).and_then(|real| self.beyond_commands(&real, exposed)) {
                return Ok(real.path);
            }
        }
        let built_in = self.host.path_in("SystemRoot").filter(|_| cfg!(windows));
        let built_in = built_in.map(|root| root.join(r"System32\WindowsPowerShell\v1.0\powershell.exe"));
        built_in.and_then(|file| Some(self.resolver.existing(&file)?.path)).ok_or_else(|| {
            Error::Refused(match passed_over {
                Some(file) => within_reach(&file),
                None => not_found("on PATH"),
            })
        })
    }

    /// Opens a program. Returns it as `PATH` has it, and then the other files that it is started from.
    pub(super) fn program(&mut self, name: &str, exposed: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
        let (path, found) = if is_path(name) {
            (self.locate("the program", name.as_ref())?, self.named("the program", name.as_ref(), exposed)?)
        } else {
            let file = format!("{}{EXE_SUFFIX}", name.trim_end_matches(EXE_SUFFIX));
            let files = self.folders_in("PATH").into_iter().map(|folder| folder.join(&file));
            let mut found =
                files.filter_map(|path| Some((path.clone(), self.beyond_commands(&path, exposed)?)));
            found.find(|(_, found)| found.kind == Kind::File).ok_or_else(|| {
                Error::Refused(format!(
                    "the program `{name}` is in no folder on PATH that commands cannot write; name it by its full path"
                ))
            })?
        };
        let prefix = found.path.parent().and_then(Path::parent).filter(|_| found.path.ends_with("git"));
        let again = prefix.into_iter().flat_map(|prefix| GIT_FOLDERS.map(|it| prefix.join(it).join("git")));
        let files: Vec<_> = [path].into_iter().chain(again.filter(|file| file.is_file())).collect();
        self.wishes.add(Verb::Read, found, Source::Toolchain);
        files[1..].iter().for_each(|file| drop(self.offer(file, Source::Toolchain)));
        Ok(files)
    }

    /// Opens a module, and returns what to import.
    pub(super) fn module(
        &mut self,
        name: &str,
        executable: &Path,
        exposed: &[PathBuf],
    ) -> Result<PathBuf, Error> {
        let own = executable.with_file_name("Modules").join(name);
        let found = if is_path(name) {
            self.named("the module", name.as_ref(), exposed)?
        } else if own.is_dir() || name.eq_ignore_ascii_case("Microsoft.PowerShell.Core") {
            return Ok(name.into());
        } else {
            let in_home = [".local/share/powershell", "Documents/PowerShell", "Documents/WindowsPowerShell"];
            let roots = in_home.iter().filter_map(|folder| Some(self.home()?.join(folder)));
            let roots = roots.chain(cfg!(unix).then(|| "/usr/local/share/powershell".into()));
            let mut folders = self.folders_in("PSModulePath");
            folders.extend(roots.map(|root| root.join("Modules")));
            folders.iter().find_map(|folder| self.beyond_commands(&folder.join(name), exposed)).ok_or_else(|| {
                Error::Refused(format!(
                    "the module `{name}` is in no module folder that commands cannot write; name it by its full path"
                ))
            })?
        };
        let path = found.path.clone();
        self.wishes.add(Verb::Read, found, Source::Toolchain);
        Ok(path)
    }
}

fn within_reach(file: &Path) -> String {
    format!(
        "{} lies where a command can write; install PowerShell elsewhere, or name it in powershell.executable",
        file.display()
    )
}

fn not_found(place: &str) -> String {
    format!(
        "{NO_POWERSHELL} {place}; install PowerShell 7 (https://aka.ms/powershell, or `powershell` from \
         conda-forge or Homebrew) and put pwsh on PATH, or name it in powershell.executable"
    )
}

fn is_path(name: &str) -> bool {
    Path::new(name).is_absolute() || name.starts_with('~')
}

/// Whether this user, and so a command of theirs, could change a folder or its mode.
#[cfg(unix)]
fn may_change(folder: &Path) -> bool {
    crate::file::is_ours(folder) || rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
}

#[cfg(not(unix))]
fn may_change(_: &Path) -> bool {
    true
}
