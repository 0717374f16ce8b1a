//! Copies a file's access-control list, where that is no extended attribute as it is on Linux.

use std::fs::File;
use std::io;

/// Gives `to`, which this user has just made, the access-control list of `from`.
#[cfg(target_os = "macos")]
pub fn copy_access_list(from: &File, to: &File) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    // SAFETY: both descriptors are borrowed, so they are open, and without a state the call keeps its own.
    let result = unsafe {
        libc::fcopyfile(from.as_raw_fd(), to.as_raw_fd(), std::ptr::null_mut(), libc::COPYFILE_ACL)
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Gives `to`, which this user has just made, the access-control list of `from`.
#[cfg(windows)]
pub fn copy_access_list(from: &File, to: &File) -> io::Result<()> {
    use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};

    use windows_sys::Win32::Storage::FileSystem::{
        FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, ReOpenFile, WRITE_DAC,
    };

    use crate::windows::{read_dacl, write_dacl};

    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // SAFETY: `to` is borrowed, so it is open, and the call gives a new handle or the invalid one.
    let again =
        unsafe { HandleOrInvalid::from_raw_handle(ReOpenFile(to.as_raw_handle(), WRITE_DAC, sharing, 0)) };
    write_dacl(OwnedHandle::try_from(again).map_err(|_| io::Error::last_os_error())?, &read_dacl(from)?)
}
