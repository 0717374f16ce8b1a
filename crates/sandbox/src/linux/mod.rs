//! Linux: the `namespaces` and `landlock` isolations.
//!
//! Three kinds of process take part. The *caller* holds the [`Tree`]. The *warden*, its child, builds
//! the sandbox, starts the command, and ends the whole tree when the command exits, a limit is
//! passed, or the caller goes away. The *supervisor* is a thread of the warden that answers the
//! system calls which seccomp hands over.

pub mod attempts;
mod birth;
mod cgroup;
mod describe;
mod floor;
mod git_config;
mod job_control;
mod listening;
mod loopback;
mod message;
mod namespaces;
mod processes;
mod refusals;
mod ruleset;
mod seccomp;
mod spares;
mod supervisor;
mod sys;
mod tree;
mod warden;

use std::os::fd::AsFd;

use rustix::fs::{FileType, fstat};
use stockade_policy::{Isolation, Plan};

use crate::{Enforcement, Error, Launch};
pub use loopback::Loopback;
use message::Failure;
pub use tree::{Stopper, Tree};

/// Starts a command under the plan's isolation, or the best one that works here.
pub fn spawn(launch: Launch<'_>) -> Result<Tree, Error> {
    for (stream, name) in launch.streams.iter().zip(["input", "output", "error"]) {
        if fstat(stream.as_fd()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir()) {
            return Err(Error::FolderAsStream { stream: name });
        }
    }
    if let Some(tree) = Tree::start_in_spare(&launch) {
        return Ok(tree);
    }
    // Trying is the only sure test, so the first try is the run itself.
    choose(launch.plan, |isolation| Tree::start(&launch, isolation))
}

/// What would confine this plan's command here. It fails wherever [`spawn`] would refuse.
pub fn enforcement(plan: &Plan) -> Result<Enforcement, Error> {
    choose(plan, |isolation| warden::probe(plan, isolation).map(|()| describe::enforcement(plan, isolation)))
}

fn choose<T>(plan: &Plan, attempt: impl Fn(Isolation) -> Result<T, Failure>) -> Result<T, Error> {
    let candidates: &[Isolation] = match &plan.isolation {
        Isolation::Auto => &[Isolation::Namespaces, Isolation::Landlock],
        forced @ (Isolation::Namespaces | Isolation::Landlock) => std::slice::from_ref(forced),
        other => {
            return Err(Error::Unavailable {
                reason: format!("`{other}` does not exist on Linux; leave the isolation unset"),
            });
        }
    };
    // A mount needs something to cover, and a placeholder would be left behind by a crash.
    let unmountable = plan.missing_denial().filter(|_| candidates.contains(&Isolation::Namespaces));
    let mut reasons = Vec::new();
    for &isolation in candidates.iter().filter(|it| unmountable.is_none() || **it != Isolation::Namespaces) {
        match attempt(isolation) {
            Ok(started) => return Ok(started),
            Err(Failure::Unusable(cause)) => {
                reasons.push(format!("\n  {isolation}: {cause}; {}", describe::remedy(isolation, &cause)))
            }
            Err(Failure::Setup(cause)) => return Err(Error::Setup(cause)),
        }
    }
    if let Some(rule) = unmountable {
        let reason = format!("it does not exist yet; create it first, or use `landlock`{}", reasons.concat());
        return Err(Error::Unenforceable {
            path: rule.path.clone(),
            isolation: Isolation::Namespaces,
            reason,
        });
    }
    Err(Error::Unavailable { reason: reasons.concat() })
}
