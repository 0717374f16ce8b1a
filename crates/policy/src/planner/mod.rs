//! Makes the plan: merges the layers, collects each part's wishes, and settles them into rules.

mod environment;
mod operator;
mod private;
mod reach;
mod script;
mod search_path;
mod system;
mod toolchains;
mod trust;
mod wishes;
mod workspace;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::git::Care;
use crate::reach::Reach;
use crate::resolve::{Resolved, Resolver, covers};
use crate::{Access, Cache, Error, Host, Limits, Plan, Policy, Private, Setting, Source, file};
use wishes::{Verb, Wishes};
pub use workspace::agent_settings;

/// The state of one planning. Each module of this folder adds its part.
struct Planner<'a> {
    host: &'a Host,
    resolver: Resolver,
    home: Option<Resolved>,
    workspace: PathBuf,
    wishes: Wishes,
    /// What no command may ever write, and what to call each in a refusal.
    off_limits: Vec<(&'static str, Resolved)>,
    env: BTreeMap<OsString, OsString>,
    settings: Vec<Setting>,
    caches: Vec<Cache>,
    reach: Reach,
    git: Care,
    notes: Vec<String>,
}

impl Policy {
    /// Lays this policy over the config file, its profile and its policy file, and resolves the result.
    pub fn plan(&self, host: &Host) -> Result<Plan, Error> {
        let mut planner = Planner::new(host);
        let workspace = planner.find_workspace(self.workspace.as_deref())?;
        planner.workspace = workspace.path.clone();
        let policy_file = self.file.as_deref().map(|path| planner.locate("--policy", path)).transpose()?;
        let policy = self.merged(host, &workspace.path, policy_file.as_deref())?;

        // Write grants come first: the defaults trust no link that lies in one.
        let private = planner.private_folders(&policy)?;
        planner.grant_workspace(&workspace, &policy)?;
        planner.operator_rules(&policy)?;
        let cwd = planner.start_folder();
        let agent_settings = planner.protect_settings(&cwd, policy_file.as_deref());
        planner.system_folders(&policy);
        planner.inherit_environment(&private);
        let sought = planner.toolchains(&policy)?;
        let git_includes = planner.git(&policy)?;
        planner.search_path();
        planner.credentials();
        planner.reach(&policy)?;
        planner.operator_environment(&policy);

        let plan = planner.finish(&policy, cwd, private)?;
        let hides_closed_files =
            git_includes.iter().chain(&sought).any(|path| plan.access(path) == Access::None);
        Ok(Plan { agent_settings, hides_closed_files, ..plan })
    }

    /// Where this policy keeps private folders. Unlike [`plan`](Self::plan), it needs no workspace.
    pub fn resolved_state_dir(&self, host: &Host) -> Result<PathBuf, Error> {
        let mut planner = Planner::new(host);
        let file = self.file.as_deref().map(|path| planner.locate("--policy", path)).transpose()?;
        Ok(planner.state_dir(&self.merged(host, &host.cwd, file.as_deref())?)?.path)
    }

    fn merged(&self, host: &Host, workspace: &Path, policy_file: Option<&Path>) -> Result<Policy, Error> {
        let mut merged = Policy::default();
        for layer in file::config_layers(host, self.profile.as_deref())? {
            merged.merge(layer.anchored(workspace));
        }
        if let Some(path) = policy_file {
            merged.merge(file::policy_layer(path)?);
        }
        merged.merge(self.clone().anchored(&host.cwd));
        Ok(merged)
    }
}

impl<'a> Planner<'a> {
    fn new(host: &'a Host) -> Self {
        let mut resolver = Resolver::default();
        Planner {
            host,
            home: host.home().and_then(|home| resolver.resolve(&home).ok()),
            resolver,
            workspace: PathBuf::new(),
            wishes: Wishes::default(),
            off_limits: Vec::new(),
            env: BTreeMap::new(),
            settings: Vec::new(),
            caches: Vec::new(),
            reach: Reach::default(),
            git: Care::default(),
            notes: Vec::new(),
        }
    }

    /// Settles the wishes. The limits, the network and the isolation are those of `policy`.
    fn finish(mut self, policy: &Policy, cwd: PathBuf, mut private: Private) -> Result<Plan, Error> {
        // A project's own packages may hold stockade, and whatever took its place would run unconfined.
        if let Some(executable) = crate::host::executable().filter(|path| self.wishes.may_write(path)) {
            self.deny(Verb::DenyWrite, executable, Source::Settings);
        }
        self.wishes.check_missing()?;
        private.distrust = self.newly_distrusted(policy);
        (private.settings, private.caches) = (self.settings, self.caches);
        let off_limits = self
            .wishes
            .closed()
            .map(Into::into)
            .chain(self.off_limits.into_iter().map(|(_, own)| own.path))
            .collect();
        let (rules, links, pins) = self.wishes.settle(&mut self.resolver);
        if crate::plan::access(&rules, &cwd) == Access::None {
            return Err(Error::ClosedStart { path: cwd });
        }
        Ok(Plan {
            workspace: self.workspace,
            cwd,
            rules,
            links,
            pins,
            env: self.env,
            network: policy.network.unwrap_or_default(),
            reach: self.reach,
            programs: None,
            limits: Limits {
                timeout: policy.timeout.map(|seconds| seconds.0),
                memory: policy.memory.map(|size| size.0),
                max_processes: policy.max_processes.map(Into::into),
                max_output: policy.max_output.map(|size| size.0),
            },
            isolation: policy.isolation.unwrap_or_default(),
            private,
            agent_settings: Vec::new(),
            hides_closed_files: false,
            git: self.git,
            off_limits,
            notes: self.notes,
        })
    }

    fn home(&self) -> Option<&Path> {
        self.home.as_ref().map(|home| home.path.as_path())
    }

    fn covers_home(&self, folder: &Path) -> bool {
        self.home().is_some_and(|home| covers(folder, home))
    }

    /// Takes access away by default, whether or not the path exists.
    fn deny(&mut self, verb: Verb, path: &Path, source: Source) {
        match self.resolver.resolve(path) {
            Ok(resolved) => self.wishes.add(verb, resolved, source),
            // Its links form a loop. Holding the folder around it keeps the loop from being mended.
            Err(_) => {
                let folder = path.parent().unwrap_or(path);
                self.notes.push(format!(
                    "{} is read-only until the links of {} form no loop",
                    folder.display(),
                    path.display()
                ));
                self.deny(Verb::DenyWrite, folder, source);
            }
        }
    }
}
