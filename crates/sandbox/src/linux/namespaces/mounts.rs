//! Builds the new root from a layout, and moves into it.
//!
//! Other runs may be changing the workspace and the private temp folder meanwhile, so every source and
//! every target is opened without following a link and then used by its handle.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{AtFlags, CWD, FileType, Mode, chmodat, mkdirat, mknodat, symlinkat, unlinkat};
use rustix::io::{Errno, Result};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount_change, move_mount, open_tree,
    unmount,
};
use stockade_policy::Access;

use super::layout::{Branches, Layout, Node, around, branches, nodes};
use crate::linux::message::{Failure, Step};
use crate::linux::ruleset::{Abi, CHANGE, LIST, READ, Rights, Ruleset};
use crate::linux::sys::{check, lock, open_resolved, standard_streams};

pub(super) const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
pub(super) const NO_DEVICES: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NODEV;
const NO_PROGRAMS: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOEXEC;

/// The new root. It lies on top of the old one, which absolute paths go on reaching until it is entered.
pub(super) struct Root<'a> {
    pub handle: OwnedFd,
    layout: Layout<'a>,
    /// Cut from the skeleton before anything covered it.
    blanks: BTreeMap<&'a OsStr, OwnedFd>,
    /// Those that are still to be mounted.
    branches: Mutex<Branches<'a>>,
    ruleset: Option<Mutex<Ruleset>>,
}

impl<'a> Root<'a> {
    /// Makes the skeleton, with a place for every node.
    pub fn new(layout: Layout<'a>, abi: Abi, handled: Rights) -> std::result::Result<Root<'a>, Failure> {
        // Otherwise a disk that the host mounts later would appear here, and be writable.
        mount_change(c"/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)
            .essential("make the mounts private")?;
        let skeleton =
            new_file_system(c"tmpfs", &[(c"mode", c"755")], NO_DEVICES).essential("mount a tmpfs")?;
        // The caller's umask could leave the skeleton's folders closed.
        let umask = rustix::process::umask(Mode::empty());
        draw(&layout, &skeleton).step("lay out the new root")?;
        rustix::process::umask(umask);
        // Under `--read /` the host's root is copied now, before the skeleton lies on it.
        let whole_host = layout
            .contains_key(OsStr::new("/"))
            .then(|| copy(&open_resolved(CWD, "/".as_ref())?, READ_ONLY | NO_DEVICES));
        move_mount(&skeleton, c"", CWD, c"/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
            .essential("mount the new root")?;
        restrict(&skeleton, READ_ONLY).essential("make a mount read-only")?;

        let mut blanks = BTreeMap::new();
        for (path, _) in nodes(&layout)
            .filter(|(path, node)| matches!(node, Node::Blank { .. }) && !is_in_skeleton(&layout, path))
        {
            let blank = open_resolved(&skeleton, relative(path))
                .and_then(|blank| copy(&blank, MountAttrFlags::empty()));
            blanks.insert(path.as_os_str(), blank.step(format_args!("close {}", path.display()))?);
        }
        let (handle, rights) = match whole_host {
            Some(host) => {
                (host.and_then(|host| attach(&host, &skeleton).map(|()| host)).step("mount /")?, READ)
            }
            None => (skeleton, LIST),
        };
        let ruleset = (abi >= Abi::REFER).then(|| Ruleset::new(abi, handled, false).map(Mutex::new));
        let branches = Mutex::new(branches(&layout));
        let root =
            Root { handle, layout, blanks, branches, ruleset: ruleset.transpose().step("make a ruleset")? };
        root.allow(&root.handle, true, rights).step("allow /").map(|()| root)
    }

    /// Mounts branches until none is left. None depends on another, so several threads can share the work.
    pub fn mount(&self) -> std::result::Result<(), Failure> {
        // `/dev`, the largest, comes early, so that neither thread is left alone with it.
        let next = || lock(&self.branches).pop_first();
        std::iter::from_fn(next).flat_map(|(_, paths)| paths).try_for_each(|path| {
            let node = &self.layout[path.as_os_str()];
            let (mounted, what) = (self.mount_node(path, node), format_args!("mount {}", path.display()));
            if *node == Node::Processes { mounted.essential(what) } else { mounted.step(what) }
        })
    }

    fn mount_node(&self, path: &Path, node: &Node<'_>) -> io::Result<()> {
        let is_folder =
            !matches!(node, Node::Host { is_folder: false, .. } | Node::Blank { is_folder: false });
        if around(&self.layout, path)
            .is_some_and(|folder| matches!(self.layout[folder], Node::Temp { .. } | Node::SharedMemory))
        {
            make_place(&self.handle, path, node, is_folder)?;
        }
        let place = || open_resolved(&self.handle, relative(path));
        let mount = match node {
            Node::Link { .. } => return Ok(()),
            Node::Blank { .. } => {
                return Ok(self
                    .blanks
                    .get(path.as_os_str())
                    .map_or(Ok(()), |blank| attach(blank, place()?))?);
            }
            Node::Host { source, access, pins, .. } => {
                pin(&self.handle, source, pins).and_then(|()| from_host(source, *access, is_folder))
            }
            Node::Temp { source } => from_host(source, Access::Write, true),
            Node::Processes => {
                // The warden, a copy of the caller, is hidden in it. It is read-only because root owns the
                // kernel's settings, and anybody can lower the priority of the caller's session there.
                new_file_system(c"proc", &[(c"hidepid", c"ptraceable")], NO_DEVICES | NO_PROGRAMS | READ_ONLY)
            }
            Node::Terminals => {
                new_file_system(c"devpts", &[(c"ptmxmode", c"666"), (c"mode", c"600")], NO_PROGRAMS)
            }
            Node::SharedMemory => new_file_system(c"tmpfs", &[], NO_DEVICES),
        }?;
        attach(&mount, place()?)?;
        self.allow(
            &mount,
            is_folder,
            if matches!(node, Node::Host { access: Access::Read, .. }) { READ } else { READ | CHANGE },
        )
    }

    fn allow(&self, fd: &OwnedFd, is_folder: bool, rights: Rights) -> io::Result<()> {
        let ruleset = self.ruleset.as_ref().map(lock);
        ruleset.map_or(Ok(()), |mut ruleset| ruleset.allow(fd, is_folder, rights))
    }

    /// Makes this the root of the namespace, and lets go of every mount of the host. Returns the
    /// Landlock ruleset that backs the mounts up.
    pub fn enter(&self, sockets: &[PathBuf]) -> std::result::Result<Option<OwnedFd>, Failure> {
        rustix::process::fchdir(&self.handle)
            .and_then(|()| rustix::process::pivot_root(c".", c"."))
            .and_then(|()| unmount(c".", UnmountFlags::DETACH))
            .essential("change the root folder")?;
        let ruleset = self.ruleset.as_ref().map(lock);
        ruleset
            .map(|mut ruleset| {
                ruleset.allow_sockets(sockets)?;
                ruleset.allow_streams(standard_streams()).and_then(|()| ruleset.handle())
            })
            .transpose()
            .step("make a ruleset")
    }
}

fn is_in_skeleton(layout: &Layout<'_>, path: &Path) -> bool {
    around(layout, path).is_none_or(|folder| matches!(layout[folder], Node::Blank { .. }))
}

fn relative(path: &Path) -> &Path {
    OsStr::from_bytes(&path.as_os_str().as_bytes()[1..]).as_ref()
}

/// Makes in the skeleton every blank, and the place of every node that no other mount holds.
fn draw(layout: &Layout<'_>, skeleton: &OwnedFd) -> Result<()> {
    let mut made = BTreeSet::new();
    let mut unopenable = BTreeSet::new();
    for (path, node) in nodes(layout) {
        let is_blank = matches!(node, Node::Blank { .. });
        if !is_blank && !is_in_skeleton(layout, path) {
            continue;
        }
        let path = relative(path);
        let mut above = path.ancestors().skip(1).map(Path::as_os_str).filter(|folder| !folder.is_empty());
        let missing: Vec<&OsStr> = above.clone().take_while(|folder| made.insert(*folder)).collect();
        missing.into_iter().rev().try_for_each(|folder| mkdirat(skeleton, folder, Mode::RWXU))?;
        above.find(|folder| unopenable.remove(folder));
        made.insert(path.as_os_str());
        create(skeleton, path, node)?;
        if is_blank {
            unopenable.insert(path.as_os_str());
        }
    }
    unopenable.into_iter().try_for_each(|path| chmodat(skeleton, path, Mode::empty(), AtFlags::empty()))
}

fn create(folder: &OwnedFd, name: &Path, node: &Node<'_>) -> Result<()> {
    match node {
        Node::Link { target } => symlinkat(*target, folder, name),
        Node::Host { is_folder: false, .. } | Node::Blank { is_folder: false } => {
            mknodat(folder, name, FileType::RegularFile, Mode::RUSR, 0)
        }
        _ => mkdirat(folder, name, Mode::RWXU),
    }
}

/// Makes a node's place in a folder that commands write, instead of what else they left under its name.
fn make_place(root: &OwnedFd, path: &Path, node: &Node<'_>, is_folder: bool) -> Result<()> {
    let folder = open_resolved(root, relative(path.parent().unwrap_or(path)))?;
    let name = Path::new(path.file_name().unwrap_or_default());
    let fits = match (node, rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)) {
        (_, Err(_)) => false,
        (Node::Link { target }, _) => rustix::fs::readlinkat(&folder, name, [])
            .is_ok_and(|text| text.as_bytes() == target.as_os_str().as_encoded_bytes()),
        (_, Ok(stat)) => {
            FileType::from_raw_mode(stat.st_mode)
                == if is_folder { FileType::Directory } else { FileType::RegularFile }
        }
    };
    if fits {
        return Ok(());
    }
    let _ =
        unlinkat(&folder, name, AtFlags::empty()).or_else(|_| unlinkat(&folder, name, AtFlags::REMOVEDIR));
    create(&folder, name, node).or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })
}

/// A name that is a mount point anywhere in the namespace cannot be renamed or removed. These mounts go
/// on a copy that the real one then hides, so that `rename` and `link` meet no boundary between mounts.
fn pin(root: &OwnedFd, folder: &Path, pins: &[&Path]) -> Result<()> {
    if pins.is_empty() {
        return Ok(());
    }
    let hidden = copy(&open_resolved(CWD, folder)?, MountAttrFlags::empty())?;
    attach(&hidden, &open_resolved(root, relative(folder))?)?;
    pins.iter().rev().try_for_each(|pin| {
        let name = open_resolved(&hidden, pin.strip_prefix(folder).unwrap_or(pin))?;
        attach(&copy(&name, MountAttrFlags::empty())?, &name)
    })
}

fn from_host(source: &Path, access: Access, is_folder: bool) -> Result<OwnedFd> {
    let handle = open_resolved(CWD, source)?;
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode);
    if kind.is_symlink() || kind.is_dir() != is_folder {
        return Err(Errno::STALE);
    }
    let restrictions = match access {
        // A device can be written through a read-only mount, while its mode cannot be changed.
        Access::Write if kind.is_char_device() => READ_ONLY,
        Access::Write if source.starts_with("/dev") => MountAttrFlags::empty(),
        Access::Write => NO_DEVICES,
        _ if kind.is_char_device() => READ_ONLY,
        _ => READ_ONLY | NO_DEVICES,
    };
    copy(&handle, restrictions)
}

pub(super) fn new_file_system(
    kind: &CStr,
    options: &[(&CStr, &CStr)],
    restrictions: MountAttrFlags,
) -> Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options.iter().try_for_each(|(key, value)| fsconfig_set_string(&context, *key, *value))?;
    fsconfig_create(&context)?;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, restrictions | MountAttrFlags::MOUNT_ATTR_NOSUID)
}

/// A mount of `source` and all that is mounted beneath it, not yet attached anywhere.
pub(super) fn copy(source: &OwnedFd, restrictions: MountAttrFlags) -> Result<OwnedFd> {
    let flags =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let mount = open_tree(source, c"", flags | OpenTreeFlags::AT_EMPTY_PATH)?;
    if !restrictions.is_empty() {
        restrict(&mount, restrictions)?;
    }
    Ok(mount)
}

fn restrict(mount: &OwnedFd, restrictions: MountAttrFlags) -> Result<()> {
    let attributes =
        libc::mount_attr { attr_set: restrictions.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (fd, flags) = (mount.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the path and the attributes are live, and the size is the attributes' own.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &attributes, size_of_val(&attributes))
    })
    .map(drop)
}

pub(super) fn attach(mount: &OwnedFd, place: impl AsFd) -> Result<()> {
    move_mount(
        mount,
        c"",
        place,
        c"",
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH,
    )
}
