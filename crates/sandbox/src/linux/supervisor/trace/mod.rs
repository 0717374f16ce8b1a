//! Notes the calls that the kernel is about to refuse by itself. It only looks, and decides nothing.

mod calls;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr};
use std::io::Read;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::net::SocketType;
use stockade_policy::{Access, Network, Plan};

use super::Denials;
use super::call::Call;
use super::locate::real_path;
use super::sockets::address::Address;
use crate::linux::listening;
use crate::linux::refusals::{Attempt, Need};
use crate::linux::seccomp::{self, Duties};
pub(super) use calls::need_of_open;
use calls::{Argument, PATH_CALLS, PEER_CALLS, Want};

const MAX_LINKS: usize = 40;
/// How much of a command line is searched for the rest of a path, and how many of its words are followed.
const ARGUMENT_BYTES: u64 = 4096;
const ARGUMENTS: usize = 4;
const MAX_SOUGHT: usize = 4096;

pub(in crate::linux) fn traced_calls() -> impl Iterator<Item = i64> {
    let calls = PATH_CALLS.iter().map(|(call, _)| *call).chain(PEER_CALLS.map(|(call, _)| call));
    calls.collect::<BTreeSet<_>>().into_iter()
}

type Passes = dyn Fn(i64, &[u64; 6]) -> bool + Send;

pub(super) struct Tracer {
    plan: Plan,
    duties: Duties,
    passes_untraced: Box<Passes>,
    /// What has been looked for at the top of the workspace, to know a search that goes on upwards.
    sought: RefCell<BTreeSet<PathBuf>>,
    denials: Denials,
}

impl Tracer {
    pub fn new(plan: &Plan, duties: Duties, denials: Denials) -> Tracer {
        let passes_untraced = Box::new(seccomp::passes_untraced(duties));
        Tracer { plan: plan.clone(), duties, passes_untraced, sought: RefCell::default(), denials }
    }

    /// Says whether the call came only to be seen. That depends on its registers alone.
    pub fn observe(&self, call: &Call) -> bool {
        let passes = (self.passes_untraced)(call.number, &call.args);
        for (_, argument) in PATH_CALLS.iter().filter(|(number, _)| *number == call.number) {
            self.observe_path(call, *argument);
        }
        for (_, index) in PEER_CALLS.into_iter().filter(|(number, _)| *number == call.number) {
            self.observe_peer(call, index);
        }
        passes
    }

    pub fn note_program(&self, program: &CStr) {
        self.note(Need::Read, &self.plan.cwd.join(OsStr::from_bytes(program.to_bytes())), None);
    }

    fn observe_path(&self, call: &Call, argument: Argument) -> Option<()> {
        let need = match argument.want {
            Want::Always(need) => need,
            Want::ByFlags(index) => calls::need_of_open(call.int(index)),
            Want::ByHow(index) => calls::need_of_open(call.words(call.args[index], 1).ok()?[0] as i32),
        };
        // Without namespaces every name can be seen.
        let text =
            call.text(argument.path).ok().filter(|_| need != Need::Look || !self.duties.shares_host)?;
        let start = argument.start.map_or(libc::AT_FDCWD, |index| call.int(index));
        self.note(need, &absolute(call, start, &text)?, Some(call))
    }

    fn note(&self, need: Need, path: &Path, call: Option<&Call>) -> Option<()> {
        let path = follow(path, !need.is_about_name())?;
        let is_pinned = need.is_about_name() && self.plan.pins.iter().any(|(pin, _)| *pin == path);
        if self.is_upward_search(&path) && need == Need::Look
            || self.plan.access(&path) >= need.access() && !is_pinned
            || self.is_provided(need, &path)
            || need == Need::Replace && self.plan.editable_git_configs().any(|config| config == path)
        {
            return None;
        }
        // A program that goes down a path stops at the first hidden folder. Its arguments may tell the rest.
        let whole = call.filter(|_| matches!(need, Need::Look | Need::Create)).and_then(|call| {
            let (mut line, name) = (Vec::new(), path.file_name()?.as_bytes());
            let file = std::fs::File::open(format!("/proc/{}/cmdline", call.thread)).ok()?;
            file.take(ARGUMENT_BYTES).read_to_end(&mut line).ok()?;
            let names_it = |word: &&[u8]| word.split(|&byte| byte == b'/').any(|part| part == name);
            let words = line.split_inclusive(|&byte| byte == 0).filter_map(|word| word.strip_suffix(&[0]));
            let mut words = words
                .filter(names_it)
                .take(ARGUMENTS)
                .filter_map(|word| absolute(call, libc::AT_FDCWD, word));
            words.find_map(|word| follow(&word, false).filter(|word| word.starts_with(&path)))
        });
        self.denials.attempt(Attempt::File(need, whole.unwrap_or(path).into()));
        Some(())
    }

    /// Whether `path` lies above the workspace under a name that has been looked for in it.
    fn is_upward_search(&self, path: &Path) -> bool {
        let mut sought = self.sought.borrow_mut();
        let mut folders = self.plan.workspace.ancestors().enumerate();
        match folders.find_map(|(height, folder)| Some((height, path.strip_prefix(folder).ok()?))) {
            Some((0, name)) if name.components().count() <= 2 && sought.len() < MAX_SOUGHT => {
                sought.insert(name.into());
                false
            }
            Some((1.., name)) => sought.contains(name),
            _ => false,
        }
    }

    /// Whether the call finds something there that will do, such as what a namespace has of its own.
    fn is_provided(&self, need: Need, path: &Path) -> bool {
        let is_there = || path.symlink_metadata().is_ok();
        let can_be_made = || {
            let folder = path.parent().unwrap_or(path);
            need.access() == Access::Write && rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
        };
        match need {
            Need::Look | Need::Create if is_there() => true,
            _ if self.duties.shares_host => false,
            _ if path.starts_with("/tmp")
                && self.plan.has_own_tmp()
                && self.plan.rule_for(path).is_none() =>
            {
                can_be_made() || (is_there() && need.access() == Access::Read) || path == Path::new("/tmp")
            }
            _ => false,
        }
    }

    fn observe_peer(&self, call: &Call, index: usize) -> Option<()> {
        let address = Address::read(call, call.args[index], call.int(index + 1)).ok()?;
        let attempt = match address.path() {
            Some(path) => {
                let path = follow(&absolute(call, libc::AT_FDCWD, &path)?, true)?;
                (!self.plan.reach.sockets.contains(&path)).then(|| Attempt::Socket(path.into()))
            }
            // Without namespaces the supervisor itself refuses.
            None if self.duties.shares_host || self.plan.network == Network::Open => None,
            None => self.attempt_on(call, address.ip()?),
        };
        attempt.map(|attempt| self.denials.attempt(attempt))
    }

    fn attempt_on(&self, call: &Call, peer: SocketAddr) -> Option<Attempt> {
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let mut protocol = [0; 16];
        let link = format!("/proc/{}/fd/{}", call.thread, call.int(0));
        let is_stream = rustix::fs::getxattr(link, "system.sockprotoname", &mut protocol).is_ok()
            && protocol.starts_with(b"TCP");
        match peer.ip().is_loopback() || peer.ip().is_unspecified() {
            true if is_stream => {
                listening::at(SocketType::STREAM, peer).is_empty().then_some(Attempt::Port(peer))
            }
            // A resolver on the host's loopback is as closed as any other.
            true => Attempt::afar(peer, false),
            false => Attempt::afar(peer, is_stream || call.number != libc::SYS_connect),
        }
    }
}

/// An empty path is about a descriptor, which the command has got rightly.
fn absolute(call: &Call, start: i32, text: &[u8]) -> Option<PathBuf> {
    let base = match text.first()? {
        b'/' => Vec::new(),
        _ => call.handle(start).and_then(real_path).ok()?,
    };
    Some(Path::new(OsStr::from_bytes(&base)).join(OsStr::from_bytes(text)))
}

/// Follows the links in `path` as far as they can be seen, and keeps the rest as it is written. `None` is
/// for the kernel's own folders, which mean something else to each process and which no flag opens.
fn follow(path: &Path, follows_last: bool) -> Option<PathBuf> {
    let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0..MAX_LINKS);
    loop {
        let mut parts = rest.components();
        match parts.next() {
            None => return real.is_absolute().then_some(real),
            Some(Component::ParentDir) => _ = real.pop(),
            Some(Component::CurDir) => {}
            Some(part) => real.push(part),
        }
        if ["/proc", "/sys", "/dev"].iter().any(|folder| real == Path::new(folder)) {
            return None;
        }
        rest = parts.as_path().to_owned();
        if let Some(text) = real.read_link().ok().filter(|_| follows_last || !rest.as_os_str().is_empty()) {
            links.next()?;
            real.pop();
            rest = text.components().chain(rest.components()).collect();
        }
    }
}
