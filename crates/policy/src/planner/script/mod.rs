//! The plan of a PowerShell host: PowerShell's own files, a private folder, and one grant.

mod find;

use std::path::{Path, PathBuf};

use super::{Planner, Verb, agent_settings};
use crate::config::powershell::{ANY_PROGRAM, Grant, HostPlan, Table};
use crate::git::enclosing_work_tree;
use crate::resolve::covers;
use crate::{Cache, Error, Host, Kind, Policy, Private, Size, Source};

const DEFAULT_MEMORY: Size = Size(1 << 30);

/// For a host that may start programs. Any other is a single process.
const MAX_PROCESSES: u32 = 64;

/// All that .NET needs of a Linux system.
const RUNTIME: &[&str] = &[
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/share/icu",
    "/usr/share/zoneinfo",
    "/nix/store",
    "/etc/ld.so.cache",
    "/etc/localtime",
    // PowerShell does not start unless it can ask for its user's name.
    "/etc/passwd",
    "/etc/crypto-policies",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
];

/// What listed programs may need besides. Folders of programs are left out, because Linux's loader, which
/// has to be allowed, runs any file that can be read.
const PROGRAM_DATA: [&str; 4] = ["/etc", "/usr/share", "/usr/local/lib", "/usr/local/share"];

/// In the private home: links to the listed programs. PowerShell finds none in a folder that it cannot list.
const PROGRAM_LINKS: &str = ".programs";

const SETTINGS: [(&str, &str); 6] = [
    ("NO_COLOR", "1"),
    ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
    ("POWERSHELL_UPDATECHECK", "Off"),
    // Neither PowerShell nor .NET is to listen for a debugger.
    ("POWERSHELL_DIAGNOSTICS_OPTOUT", "1"),
    ("DOTNET_EnableDiagnostics", "0"),
    ("LANG", "C.UTF-8"),
];

impl Table {
    /// Plans a host with `grant`. Of `policy` and the config file's own, only the isolation, the state
    /// folder and the denials count. The host starts in the current folder if the grant opens that.
    pub fn plan(&self, grant: &Grant, policy: &Policy, host: &Host) -> Result<HostPlan, Error> {
        let mut planner = Planner::new(host);
        let project = planner.project(policy)?;
        let policy_file = policy.file.as_deref().map(|path| planner.locate("--policy", path)).transpose()?;
        let for_commands = policy.merged(host, &project, policy_file.as_deref())?;
        let is_relative = |path: &&PathBuf| !path.is_absolute() && !path.starts_with("~");
        if let Some(path) = grant.read.iter().chain(&grant.write).chain(&self.executable).find(is_relative) {
            return Err(Error::Refused(format!(
                "{path:?} is relative; write it in full, or start it with `~`"
            )));
        }
        let policy = Policy {
            read: grant.read.clone(),
            write: grant.write.clone(),
            deny_read: for_commands.deny_read,
            deny_write: for_commands.deny_write,
            memory: grant.memory.or(Some(DEFAULT_MEMORY)),
            max_processes: if grant.programs.is_empty() { 1 } else { MAX_PROCESSES }.try_into().ok(),
            isolation: for_commands.isolation,
            state_dir: for_commands.state_dir,
            ephemeral: Some(true),
            ..Policy::default()
        };

        let private = planner.private_folders(&policy)?;
        planner.workspace = private.home.clone();
        planner.operator_rules(&policy)?;
        let written = self.grants.values().flat_map(|other| &other.write).chain(&for_commands.write);
        let exposed = planner.exposed(project, written);
        let executable = planner.powershell(self.executable.as_deref(), &exposed)?;
        planner.runtime(&executable, grant, &policy);
        let modules = grant.modules.iter().map(|name| planner.module(name, &executable, &exposed));
        let modules = modules.collect::<Result<_, _>>()?;
        let named = grant.programs.iter().filter(|name| *name != ANY_PROGRAM);
        let programs = named.map(|name| planner.program(name, &exposed));
        let programs = programs.collect::<Result<Vec<_>, _>>()?.concat();
        planner.host_environment(&private, &programs, grant);
        let git_includes = planner.protect_grant(grant, &policy, policy_file.as_deref())?;

        let cwd = planner.granted_folder(grant).unwrap_or_else(|| private.home.clone());
        let mut plan = planner.finish(&policy, cwd, private)?;
        plan.hides_closed_files = git_includes.iter().any(|path| plan.access(path) == crate::Access::None);
        // A Windows process cannot turn into another program, so the limit of one process is enough there.
        if grant.is_listed() && cfg!(windows) && !programs.is_empty() {
            return Err(Error::Refused(format!(
                "Windows cannot allow some programs and refuse the others; add {ANY_PROGRAM:?} to `programs` to allow \
                 all that the script can read"
            )));
        } else if grant.is_listed() && cfg!(unix) {
            let files = programs.iter().chain([&executable]).flat_map(|path| Host::real_path(path));
            plan.programs = Some(files.collect());
        }
        Ok(HostPlan { plan, executable, modules })
    }
}

/// Whether the host reads less of the system than a command does.
fn is_narrow(grant: &Grant) -> bool {
    cfg!(target_os = "linux") && grant.is_listed()
}

impl Planner<'_> {
    /// Where a command would have its workspace. The host gets no access to it.
    fn project(&mut self, policy: &Policy) -> Result<PathBuf, Error> {
        if let Some(named) = &policy.workspace {
            return Ok(self.operator_path("--workspace", named)?.path);
        }
        let cwd = &self.host.cwd;
        Ok(enclosing_work_tree(cwd, self.home()).unwrap_or(cwd).into())
    }

    fn runtime(&mut self, executable: &Path, grant: &Grant, policy: &Policy) {
        if is_narrow(grant) {
            let data = PROGRAM_DATA.iter().filter(|_| !grant.programs.is_empty());
            data.chain(RUNTIME).for_each(|path| drop(self.offer(path.as_ref(), Source::System)));
            // Scripts name their interpreter by this link.
            self.wishes
                .add_links(self.resolver.existing("/bin".as_ref()).map(|bin| bin.links).unwrap_or_default());
        } else {
            self.system_folders(policy);
        }
        let Some(own) = executable.parent() else { return };
        self.offer(own, Source::Toolchain);
        // conda's build loads its libraries from the environment around it.
        if let Some(prefix) = own.parent().filter(|prefix| prefix.join("conda-meta").is_dir()) {
            self.offer(&prefix.join("lib"), Source::Toolchain);
        }
    }

    fn host_environment(&mut self, private: &Private, programs: &[PathBuf], grant: &Grant) {
        let mut usual = Planner::new(self.host);
        usual.inherit_environment(private);
        let is_needed = |name: &str| {
            #[cfg(windows)]
            if crate::platform::VARIABLES
                .iter()
                .chain(crate::platform::FOLDER_VARIABLES)
                .any(|known| known.eq_ignore_ascii_case(name))
            {
                return true;
            }
            matches!(name, "HOME" | "TMPDIR" | "TZ" | "USERPROFILE" | "APPDATA" | "TEMP" | "TMP")
        };
        self.env.extend(usual.env.into_iter().filter(|(name, _)| name.to_str().is_some_and(is_needed)));
        self.env.extend(SETTINGS.map(|(name, value)| (Host::variable_name(name), value.into())));
        let mut folders: Vec<PathBuf> = programs.iter().filter_map(|it| Some(it.parent()?.into())).collect();
        if is_narrow(grant) {
            let link = |file: &PathBuf| {
                Some(Cache {
                    path: Path::new(PROGRAM_LINKS).join(file.file_name()?),
                    host: Host::real_path(file).ok()?,
                })
            };
            self.caches.extend(programs.iter().filter_map(link));
            folders = vec![private.home.join(PROGRAM_LINKS)];
        } else if !grant.is_listed() {
            folders.extend(
                self.folders_in("PATH")
                    .into_iter()
                    .filter(|folder| self.wishes.may_read(folder) && !self.wishes.may_write(folder)),
            );
        }
        self.env.insert("PATH".into(), std::env::join_paths(folders).unwrap_or_default());
    }

    /// Closes within the grant what is closed within a command's. Returns the files that git's configs include.
    fn protect_grant(
        &mut self,
        grant: &Grant,
        policy: &Policy,
        policy_file: Option<&Path>,
    ) -> Result<Vec<PathBuf>, Error> {
        if grant.read.is_empty() && grant.write.is_empty() && grant.programs.is_empty() {
            return Ok(Vec::new());
        }
        self.credentials();
        // The toolchains stay closed, but only planning them tells where their tokens are.
        let mut tools = Planner::new(self.host);
        tools.workspace = self.workspace.clone();
        tools.toolchains(policy)?;
        tools.wishes.closed().for_each(|token| self.deny(Verb::DenyRead, token, Source::Credentials));
        if is_narrow(grant) {
            let mut system = Planner::new(self.host);
            if !grant.programs.is_empty()
                || grant.read.iter().chain(&grant.write).any(|path| self.reaches_etc(path))
            {
                system.system_folders(policy);
            }
            let secrets = system.wishes.closed().filter(|path| path.starts_with("/etc"));
            secrets.for_each(|secret| self.deny(Verb::DenyRead, secret, Source::SystemSecret));
        }
        let settings: Vec<_> =
            self.wishes.write_roots().flat_map(|root| agent_settings(root, root)).collect();
        for path in settings.iter().map(PathBuf::as_path).chain(policy_file) {
            self.deny(Verb::DenyWrite, path, Source::Settings);
        }
        if grant.write.is_empty() && grant.programs.is_empty() { Ok(Vec::new()) } else { self.git(policy) }
    }

    fn reaches_etc(&mut self, path: &Path) -> bool {
        let etc = Path::new("/etc");
        self.operator_path("--read", path).is_ok_and(|it| covers(&it.path, etc) || covers(etc, &it.path))
    }

    /// The current folder if the grant opens it, else the grant's first folder.
    fn granted_folder(&mut self, grant: &Grant) -> Option<PathBuf> {
        let granted =
            grant.read.iter().chain(&grant.write).flat_map(|path| self.operator_path("--read", path));
        let folders: Vec<_> =
            granted.filter(|found| found.kind == Kind::Folder).map(|found| found.path).collect();
        let current = self.resolver.existing(&self.host.cwd).map(|found| found.path);
        let current = current.filter(|current| folders.iter().any(|folder| covers(folder, current)));
        current.into_iter().chain(folders).find(|folder| self.wishes.may_read(folder))
    }
}
