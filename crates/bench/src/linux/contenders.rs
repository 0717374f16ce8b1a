//! The sandboxes, each set up to write in the project and reach no network.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::site::{SMALL, Site};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Unconfined,
    /// 0 is `namespaces` and 1 is `landlock`.
    Ours(usize),
    Peer,
}

pub struct Contender {
    pub name: &'static str,
    pub role: Role,
    program: Option<PathBuf>,
    /// `{}` stands for the workspace.
    args: &'static str,
}

/// Name, program and arguments.
const PEERS: [(&str, &str, &str); 3] = [
    ("landstrip", "landstrip", "run --policy landstrip.json"),
    ("sandlock", "sandlock", "run -r /usr -r /etc -r /bin -r /lib -r /lib64 -w /dev/null -w {}"),
    (
        "bubblewrap",
        "bwrap",
        "--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind {} {} --unshare-all --die-with-parent --new-session",
    ),
];

/// The unconfined command first, then each sandbox that is installed and starts here.
pub fn installed(stockade: &Path, site: &Site) -> Vec<Contender> {
    let ours =
        |name, which, args| Contender { name, role: Role::Ours(which), program: Some(stockade.into()), args };
    let mut all = vec![
        Contender { name: "Unconfined", role: Role::Unconfined, program: None, args: "" },
        ours("`namespaces`", 0, "run --isolation namespaces"),
        ours("`landlock`", 1, "run --isolation landlock"),
    ];
    for (name, program, args) in PEERS {
        let found = super::on_path(program);
        all.extend(found.map(|program| Contender { name, role: Role::Peer, program: Some(program), args }));
    }
    all.retain(|contender| {
        let starts =
            contender.command(site, SMALL, &[], &["/bin/true"]).status().is_ok_and(|status| status.success());
        if !starts {
            eprintln!("{} does not start here", contender.name);
        }
        starts
    });
    all
}

impl Contender {
    pub fn command(&self, site: &Site, workspace: &str, flags: &[&str], job: &[&str]) -> Command {
        let mut command = site.command(workspace, self.program.as_deref().unwrap_or(job[0].as_ref()), &[]);
        if self.program.is_some() {
            let workspace = site.path(workspace);
            command.args(
                self.args.split(' ').map(|arg| if arg == "{}" { workspace.as_path() } else { arg.as_ref() }),
            );
            command.args(flags).args(["--", job[0]]);
        }
        command.args(&job[1..]).stdin(Stdio::null());
        command
    }
}
