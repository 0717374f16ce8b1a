//! Turns a plan into a list of mounts. Nothing here changes anything.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use stockade_policy::{Access, Kind, Plan};

use crate::linux::ruleset::DEVICES;

/// Root's files show as nobody's in the namespace, and ssh stops at an included file of another owner.
const SSH_INCLUDES: &str = "/etc/ssh/ssh_config.d";

/// What to put at each path of the new root. A folder comes before all that is beneath it.
/// The keys are not paths only because comparing those is slow.
pub(super) type Layout<'a> = BTreeMap<&'a OsStr, Node<'a>>;

#[derive(Debug, PartialEq)]
pub(super) enum Node<'a> {
    /// A file or folder of the host. `pins` are the names beneath it that cannot be renamed or removed.
    Host {
        source: &'a Path,
        is_folder: bool,
        access: Access,
        pins: Vec<&'a Path>,
    },
    /// The private temp folder, in which the places for the mounts beneath it must be made.
    Temp {
        source: &'a Path,
    },
    /// Nothing but the way to what is mounted beneath it. With nothing there, it cannot be opened:
    /// git would take a file that reads as empty for one that was emptied.
    Blank {
        is_folder: bool,
    },
    Link {
        target: &'a Path,
    },
    Processes,
    Terminals,
    SharedMemory,
}

/// What every command gets, whatever its plan.
pub(super) fn bare() -> Layout<'static> {
    let link = |target: &'static str| Node::Link { target: target.as_ref() };
    let fixed = [
        ("/proc", Node::Processes),
        ("/dev", Node::Blank { is_folder: true }),
        ("/dev/pts", Node::Terminals),
        ("/dev/shm", Node::SharedMemory),
        ("/dev/ptmx", link("pts/ptmx")),
        ("/dev/fd", link("/proc/self/fd")),
        ("/dev/stdin", link("/proc/self/fd/0")),
        ("/dev/stdout", link("/proc/self/fd/1")),
        ("/dev/stderr", link("/proc/self/fd/2")),
    ];
    let devices = DEVICES.into_iter().map(|path| (path, device(path.as_ref())));
    fixed.into_iter().chain(devices).map(|(path, node)| (OsStr::new(path), node)).collect()
}

fn device(source: &Path) -> Node<'_> {
    Node::Host { source, is_folder: false, access: Access::Write, pins: Vec::new() }
}

pub(super) fn of<'a>(plan: &'a Plan, terminal: Option<&'a PathBuf>) -> Layout<'a> {
    let mut layout: Layout<'a> = bare();
    layout.extend(terminal.map(|source| (OsStr::new("/dev/console"), device(source))));
    for rule in plan.rules.iter().filter(|rule| rule.kind != Kind::Missing && !rule.path.starts_with("/proc"))
    {
        let (source, is_folder) = (rule.path.as_path(), rule.kind == Kind::Folder);
        match rule.access {
            _ if source == plan.private.temp && plan.has_own_tmp() => {
                layout.insert("/tmp".as_ref(), Node::Temp { source })
            }
            Access::None => layout.insert(source.as_os_str(), Node::Blank { is_folder }),
            access => {
                layout.insert(source.as_os_str(), Node::Host { source, is_folder, access, pins: Vec::new() })
            }
        };
    }
    for source in &plan.reach.sockets {
        let socket = Node::Host { source, is_folder: false, access: Access::Read, pins: Vec::new() };
        layout.insert(source.as_os_str(), socket);
    }
    for (pin, _) in plan.pins.iter().filter(|(_, kind)| *kind != Kind::Missing) {
        if let Some(Node::Host { pins, .. }) = around(&layout, pin).and_then(|folder| layout.get_mut(folder))
        {
            pins.push(pin);
        }
    }
    let is_root = rustix::process::geteuid().is_root();
    if !is_root && plan.access(SSH_INCLUDES.as_ref()) == Access::Read && has_entries(SSH_INCLUDES) {
        layout.insert(SSH_INCLUDES.as_ref(), Node::Blank { is_folder: true });
    }
    for link in plan.links.iter().filter(|link| !link.path.starts_with("/proc")) {
        // A link in a folder of the host is there already.
        if !matches!(around(&layout, &link.path).map(|folder| &layout[folder]), Some(Node::Host { .. })) {
            layout.entry(link.path.as_os_str()).or_insert(Node::Link { target: &link.target });
        }
    }
    // The way to a grant beneath `/tmp` or `/dev/shm` is not itself to be writable, as it is not elsewhere.
    let ways: Vec<&Path> = layout
        .keys()
        .filter_map(|path| {
            let folder = around(&layout, path.as_ref())
                .filter(|folder| matches!(layout[folder], Node::Temp { .. } | Node::SharedMemory))?;
            Path::new(*path).ancestors().skip(1).find(|way| way.parent() == Some(folder.as_ref()))
        })
        .collect();
    layout.extend(ways.into_iter().map(|way| (way.as_os_str(), Node::Blank { is_folder: true })));
    layout
}

/// The nodes beneath the root, in order.
pub(super) fn nodes<'a, 'b>(layout: &'b Layout<'a>) -> impl Iterator<Item = (&'a Path, &'b Node<'a>)> {
    layout.iter().filter(|(path, _)| **path != "/").map(|(path, node)| (Path::new(*path), node))
}

/// Each topmost node, with itself and the nodes beneath it in order.
pub(super) type Branches<'a> = BTreeMap<&'a OsStr, Vec<&'a Path>>;

pub(super) fn branches<'a>(layout: &Layout<'a>) -> Branches<'a> {
    let mut branches = Branches::new();
    for (path, _) in nodes(layout) {
        let top = path.ancestors().map(Path::as_os_str).find(|folder| branches.contains_key(folder));
        branches.entry(top.unwrap_or(path.as_os_str())).or_default().push(path);
    }
    branches
}

/// The nearest node above `path`.
pub(super) fn around<'a>(layout: &Layout<'a>, path: &Path) -> Option<&'a OsStr> {
    path.ancestors()
        .skip(1)
        .find_map(|folder| layout.get_key_value(folder.as_os_str()))
        .map(|(folder, _)| *folder)
}

fn has_entries(folder: &str) -> bool {
    std::fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}
