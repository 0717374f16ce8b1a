//! What a file has besides its content, and a new file that takes its place must have too.

use std::fs::File;
use std::io;

/// Gives `new` the owner, group, extended attributes, access-control list and mode of `old`. What fails
/// does not keep the rest from being tried.
#[cfg(unix)]
pub(crate) fn inherit(old: &File, new: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let (was, is) = (old.metadata()?, new.metadata()?);
    let group = if was.gid() == is.gid() { Ok(()) } else { fchown(new, None, Some(was.gid())) };
    let extended = copy_extended(old, new);
    #[cfg(target_os = "macos")]
    let extended = extended.and(stockade_sandbox::copy_access_list(old, new));
    // Some file systems have no modes.
    let _ = new.set_permissions(PermissionsExt::from_mode(was.mode() & 0o777));
    let owner = if was.uid() == is.uid() { Ok(()) } else { fchown(new, Some(was.uid()), None) };
    group.and(extended).and(owner)
}

/// Gives `new` the access-control list of `old`.
#[cfg(windows)]
pub(crate) fn inherit(old: &File, new: &File) -> io::Result<()> {
    stockade_sandbox::copy_access_list(old, new)
}

#[cfg(unix)]
fn copy_extended(old: &File, new: &File) -> io::Result<()> {
    use rustix::fs::{
        XattrFlags, fgetxattr, fgetxattr_query, flistxattr, flistxattr_query, fremovexattr, fsetxattr,
    };
    use rustix::io::{Errno, Result};

    /// These vouch for the old content, or give it privileges.
    const OF_CONTENT: [&[u8]; 3] = [b"security.capability", b"security.ima", b"security.evm"];
    const ACCESS_LISTS: [&[u8]; 2] = [b"system.posix_acl_access", b"system.posix_acl_default"];

    let get = |file: &File, name: &[u8]| -> Result<Vec<u8>> {
        let mut value = vec![0; fgetxattr_query(file, name)?];
        let length = if value.is_empty() { 0 } else { fgetxattr(file, name, &mut value[..])? };
        value.truncate(length);
        Ok(value)
    };
    let mut list = match flistxattr_query(old) {
        Err(Errno::NOTSUP) => Vec::new(),
        length => vec![0; length?],
    };
    let length = if list.is_empty() { 0 } else { flistxattr(old, &mut list[..])? };
    let mut names: Vec<&[u8]> = list[..length].split(|&byte| byte == 0).collect();
    names.retain(|name| !name.is_empty() && !OF_CONTENT.contains(name));
    // An access-control list can take away the right to set the others.
    names.sort_by_key(|name| ACCESS_LISTS.contains(name));
    let copy = |name: &&[u8]| match get(old, name)? {
        // A label that the system has given may not be set again.
        value if get(new, name).as_ref() == Ok(&value) => Ok(()),
        value => fsetxattr(new, *name, &value, XattrFlags::empty()),
    };
    // The folder hands its default list down to whatever is new in it.
    let handed_down = ACCESS_LISTS.into_iter().filter(|name| !names.contains(name) && get(new, name).is_ok());
    let steps = names.iter().map(copy).chain(handed_down.map(|name| fremovexattr(new, name)));
    Ok(steps.fold(Ok(()), Result::and)?)
}
