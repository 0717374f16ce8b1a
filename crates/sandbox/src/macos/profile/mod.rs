//! Turns a plan into a Seatbelt profile. No path is ever part of its text: each is a parameter.
//!
//! Among the rules for one operation the last that matches wins, but a rule that names an operation
//! beats a later one that names its family. So every path rule names the same operations, and the
//! narrower ones for pins and sockets come last, where both orders agree.

#[cfg(test)]
mod evaluator;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use stockade_policy::{Access, Network, Plan, Rule};

use super::invocation::SHELL;
use super::members::Mark;
use super::unenforceable;
use crate::Error;

/// The default leaves clones and hard links open, and either would carry a file out of its rule.
const READING: &str = "file-read-data file-read-xattr file-clone process-exec";
const WRITING: &str = "file-write* file-link";
/// What the system log shows beside a denial.
const TAG: &str = r#"(with message "stockade")"#;
/// The kernel's `MAXPATHLEN`, which counts the final NUL.
const MAX_PATH_BYTES: usize = 1024;

#[derive(Debug)]
pub(super) struct Profile {
    pub text: String,
    pub parameters: Vec<(String, String)>,
}

impl Profile {
    /// `terminals` are the devices among the command's streams.
    pub fn of(plan: &Plan, terminals: &[PathBuf], mark: Mark) -> Result<Profile, Error> {
        let mut profile = Profile {
            text: include_str!("base.sb").into(),
            parameters: vec![("MARK".into(), mark.service())],
        };
        profile.files(plan, terminals)?;
        profile.pins(plan)?;
        profile.folder_clones(plan)?;
        profile.unix_sockets(&plan.private.temp)?;
        profile.reach(plan)?;
        profile.programs(plan)?;
        if plan.network == Network::Open {
            profile.text += include_str!("open_network.sb");
        }
        Ok(profile)
    }

    /// Lets the command connect to these ports of the loopback interface.
    pub fn open_ports(&mut self, ports: &[u16]) {
        for port in ports {
            self.text += &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
        }
    }

    fn reach(&mut self, plan: &Plan) -> Result<(), Error> {
        for socket in &plan.reach.sockets {
            let name = self.parameter(socket)?;
            self.text += &format!("(allow network-outbound (remote unix-socket (literal {name})))\n");
        }
        for port in &plan.reach.publish {
            self.text += &format!("(allow network-bind network-inbound (local tcp \"localhost:{port}\"))\n");
        }
        self.open_ports(&plan.reach.publish);
        Ok(())
    }

    fn programs(&mut self, plan: &Plan) -> Result<(), Error> {
        if plan.limits.max_processes == Some(1) {
            self.text += &format!("(deny process-fork {TAG})\n");
        }
        let Some(programs) = &plan.programs else { return Ok(()) };
        // The first step is executed under the profile too.
        let mut others = format!("(require-not (literal \"{SHELL}\"))");
        for program in programs {
            others += &format!(" (require-not (literal {}))", self.parameter(program)?);
        }
        self.text += &format!("(deny process-exec (require-all {others}) {TAG})\n");
        Ok(())
    }

    fn files(&mut self, plan: &Plan, terminals: &[PathBuf]) -> Result<(), Error> {
        self.set(plan, Access::Read, false, "");
        self.set(plan, Access::Write, false, "");
        let (whole_disk, rest) =
            plan.rules.split_at(plan.rules.partition_point(|rule| rule.path.parent().is_none()));
        for rule in whole_disk {
            self.rule(plan, rule)?;
        }
        // Not even `--read /` opens disks and other people's terminals.
        self.set(plan, Access::Read, false, r#"(subpath "/dev")"#);
        self.text += include_str!("devices.sb");
        for terminal in terminals {
            let name = self.parameter(terminal)?;
            self.text += &format!("(allow file-read-data file-write-data (literal {name}))\n");
        }
        rest.iter().try_for_each(|rule| self.rule(plan, rule))
    }

    /// Says where a rule differs from the one around it. Parents come first, so the nearest one wins.
    fn rule(&mut self, plan: &Plan, rule: &Rule) -> Result<(), Error> {
        let name = self.parameter(&rule.path)?;
        // `subpath` alone does not keep a name that does not exist yet from being made.
        let filter = format!("(literal {name}) (subpath {name})");
        let around = plan.access_around(&rule.path);
        for level in [Access::Read, Access::Write] {
            if (rule.access >= level) != (around >= level) {
                self.set(plan, level, rule.access >= level, &filter);
            }
        }
        Ok(())
    }

    /// Allows or denies what `level` adds to the level below it. An empty filter matches everything.
    fn set(&mut self, plan: &Plan, level: Access, allowed: bool, filter: &str) {
        let operations = if level == Access::Read { READING } else { WRITING };
        self.text += &if allowed {
            format!("(allow {operations} {filter})\n")
        } else if level == Access::Read && plan.hides_closed_files {
            format!("(deny {operations} {filter} (with errno ENOENT))\n")
        } else {
            format!("(deny {operations} {filter} {TAG})\n")
        };
    }

    /// A rule on a folder covers its own name too, so a write root is pinned as well: a link in its
    /// place would move a later run's grant.
    fn pins(&mut self, plan: &Plan) -> Result<(), Error> {
        let roots = plan.rules.iter().filter(|rule| rule.access == Access::Write).map(|rule| &rule.path);
        for path in roots.chain(plan.pins.iter().map(|(path, _)| path)) {
            let name = self.parameter(path)?;
            self.text += &format!("(deny file-write-create file-write-unlink (literal {name}) {TAG})\n");
        }
        Ok(())
    }

    /// `clonefile` copies a whole folder after one check on its top, and so would copy what is closed in it.
    fn folder_clones(&mut self, plan: &Plan) -> Result<(), Error> {
        let closed = plan.rules.iter().filter(|rule| rule.access == Access::None);
        let around: BTreeSet<&Path> = closed.flat_map(|rule| rule.path.ancestors()).collect();
        for folder in around.into_iter().filter(|folder| plan.access(folder) != Access::None) {
            let name = self.parameter(folder)?;
            self.text += &format!("(deny file-clone (literal {name}) {TAG})\n");
        }
        Ok(())
    }

    /// Seatbelt judges a socket by where it is, and not by who made it. So sockets work in one place
    /// that no other can be brought to: not beneath `temp`, where a folder that holds one could be
    /// moved, but directly in it.
    fn unix_sockets(&mut self, temp: &Path) -> Result<(), Error> {
        let own = format!(r#"(string-append "^" (regex-quote {}) "/[^/]+$")"#, self.parameter(temp)?);
        self.text += &format!(
            "(allow system-socket (socket-domain AF_UNIX))\n\
             (allow network-bind network-inbound (local unix-socket (path-regex {own})))\n\
             (allow network-outbound (remote unix-socket (path-regex {own})))\n\
             (deny file-write-unlink file-link (require-all (vnode-type SOCKET) (require-not (regex {own}))) {TAG})\n"
        );
        Ok(())
    }

    /// The expression that stands for `path` in the text.
    fn parameter(&mut self, path: &Path) -> Result<String, Error> {
        let text = path
            .to_str()
            .ok_or_else(|| unenforceable(path, "its name is not UTF-8; name the folder around it"))?;
        if text.len() >= MAX_PATH_BYTES {
            return Err(unenforceable(path, "it is longer than macOS allows; name a folder around it"));
        }
        let name = format!("PATH_{}", self.parameters.len());
        let expression = format!("(param \"{name}\")");
        self.parameters.push((name, text.into()));
        Ok(expression)
    }
}
