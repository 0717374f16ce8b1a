//! What pnpm and Yarn need, which depends on the project.

use std::path::{Path, PathBuf};

use super::Planner;
use crate::file::read_untrusted;
use crate::resolve::covers;
use crate::{Kind, Network, Policy, Setting};

const PNPM_HOME: &str = ".local/share/pnpm";

impl Planner<'_> {
    /// Returns the user's `.npmrc` if Yarn will come upon it above the project.
    pub(super) fn node_project(&mut self, policy: &Policy) -> Option<PathBuf> {
        let folders = [self.workspace.clone(), self.host.cwd.clone()];
        let project = folders.into_iter().find(|folder| self.has(folder, "package.json"))?;
        // Left to choose, pnpm tries to write each folder above the project, and then settles in the project.
        let store = self.store_in_use(&project, policy).unwrap_or(format!("~/{PNPM_HOME}/store"));
        let content = format!("store-dir={store}\n").into();
        self.settings.push(Setting { path: ".config/pnpm/rc".into(), content });

        let home = self.home().filter(|home| covers(home, &project))?.to_owned();
        (self.has(&project, "yarn.lock") && self.has(&home, ".npmrc")).then(|| home.join(".npmrc"))
    }

    fn has(&mut self, folder: &Path, name: &str) -> bool {
        self.resolver.kind(&folder.join(name)) != Kind::Missing
    }

    /// The host's store, if `node_modules` was made from it: with any other, pnpm would delete that folder.
    /// It is read-only, so it does only where nothing can be downloaded.
    fn store_in_use(&mut self, project: &Path, policy: &Policy) -> Option<String> {
        if policy.network == Some(Network::Open) || !policy.allow_hosts.is_empty() {
            return None;
        }
        let root = self.host.path_in("PNPM_HOME").or_else(|| Some(self.host.home()?.join(PNPM_HOME)))?;
        let store = root.join("store").into_os_string().into_string().ok()?;
        // A command could point a link at any file or device of the host's.
        let file = self.resolver.existing(&project.join("node_modules/.modules.yaml"))?;
        let record = read_untrusted(covers(&self.workspace, &file.path).then_some(&file.path)?).ok()??;
        (!store.contains('\n') && str::from_utf8(&record).ok()?.contains(&store)).then_some(store)
    }
}
