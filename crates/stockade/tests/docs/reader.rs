//! The user who tries the examples.

use std::process::Command;

use rustix::process::geteuid;
use stockade_harness::{Isolation, Output, Setting, World, available, installed, kernel_offers_namespaces};

const HOME: &str = "/home/me";

pub struct Reader {
    pub world: World,
}

impl Reader {
    /// An ordinary user with `namespaces`, whose messages are the ones that the manual shows.
    pub fn setting() -> Option<Setting> {
        let uid = if geteuid().is_root() { 65534 } else { geteuid().as_raw() };
        let works = available("namespaces", kernel_offers_namespaces(uid)) && installed(&["ip"]);
        works.then_some(Setting { isolation: Isolation::Namespaces, uid })
    }

    pub fn new(setting: Setting) -> Self {
        let world = World::new(setting);
        world.install_binary("stockade-typeagent");
        world.write("@home/app/README.md", "An app.\n");
        world.host("cd ../app; git init -q; git add .; git commit -qm first");
        Self { world }
    }

    /// A shell in the project. Its network is its own, so an example reaches nothing and can use any port.
    pub fn shell(&self, script: &str) -> Command {
        let mut outer = vec!["unshare", "--net"];
        if !geteuid().is_root() {
            outer.extend(["--map-current-user", "--keep-caps"]);
        }
        outer.extend(["sh", "-ec", "ip link set lo up; exec \"$@\"", "sh"]);
        outer.extend(["setpriv", "--ambient-caps=-all", "--inh-caps=-all"]);
        let script =
            format!("PATH={}:$PATH; cd ~/app\n{}", self.world.expand("@root/bin"), self.real(script));
        self.world.command_under(&outer, &["bash", "-c", &script])
    }

    /// Runs a script, which must pass under `bash -e`.
    pub fn passes(&self, script: &str) -> Result<(), String> {
        let output = self.run(&format!("set -eo pipefail\n{script}"));
        if output.code == Some(0) { Ok(()) } else { Err(self.shown(&format!("{output:?}"))) }
    }

    pub fn run(&self, script: &str) -> Output {
        self.world.output(&mut self.shell(script))
    }

    /// Saves a block, under a name that starts at the project or with `~`.
    pub fn save(&self, name: &str, text: &str) {
        let path =
            name.strip_prefix("~/").map_or(format!("@home/app/{name}"), |name| format!("@home/{name}"));
        self.world.write(&path, &self.real(text));
    }

    /// The manual's text, with this user's paths.
    fn real(&self, text: &str) -> String {
        text.replace("/path/to/project", "/home/me/app").replace(HOME, &self.world.expand("@home"))
    }

    /// This user's output, with the manual's paths.
    pub fn shown(&self, text: &str) -> String {
        text.replace(&self.world.expand("@home"), HOME)
    }
}
