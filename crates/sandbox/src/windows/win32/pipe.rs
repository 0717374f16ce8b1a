//! Named pipes that one container can open.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{INVALID_HANDLE_VALUE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_CREATE_PIPE_INSTANCE, FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_GENERIC_READ, FILE_GENERIC_WRITE,
    FILE_READ_ATTRIBUTES, PIPE_ACCESS_INBOUND, PIPE_ACCESS_OUTBOUND,
};
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};

use super::{check, owned, terminated};
use crate::windows::access::Sid;

const BUFFER: u32 = 64 << 10;

/// The way in which a pipe's bytes go.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    /// From the container.
    Up,
    Down,
}

impl Way {
    /// The client's. The generic right to write would also let it become a server of the pipe.
    fn rights(self) -> u32 {
        match self {
            Way::Up => FILE_GENERIC_WRITE & !FILE_CREATE_PIPE_INSTANCE | FILE_READ_ATTRIBUTES,
            Way::Down => FILE_GENERIC_READ,
        }
    }
}

/// The container's end of a pipe.
pub fn open(name: &str, way: Way) -> io::Result<File> {
    File::options().read(true).access_mode(way.rights()).open(name)
}

/// The server's end of a new pipe for one client, usable once that has opened it. It fails if the name is taken.
pub fn create(name: &str, way: Way, user: &Sid, package: &Sid) -> io::Result<File> {
    // A container needs both entries, and may write only to what has a low label.
    let rules =
        terminated(format!("D:P(A;;GA;;;{user:?})(A;;{:#x};;;{package:?})S:(ML;;NW;;;LW)", way.rights()));
    let (name, mut descriptor) = (terminated(name), null_mut());
    // SAFETY: the text is terminated, `descriptor` is the pointer that is set, and the size is optional.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            rules.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        )
    })?;
    let security = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor,
        bInheritHandle: 0,
    };
    let access = match way {
        Way::Up => PIPE_ACCESS_INBOUND,
        Way::Down => PIPE_ACCESS_OUTBOUND,
    };
    // SAFETY: the name is terminated, and the descriptor is freed only after the call, by the function that
    // goes with its maker. The handle is new.
    unsafe {
        let pipe = CreateNamedPipeW(
            name.as_ptr(),
            access | FILE_FLAG_FIRST_PIPE_INSTANCE,
            PIPE_REJECT_REMOTE_CLIENTS,
            1,
            BUFFER,
            BUFFER,
            0,
            &security,
        );
        let pipe = owned(if pipe == INVALID_HANDLE_VALUE { null_mut() } else { pipe });
        LocalFree(descriptor);
        pipe.map(File::from)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::windows::win32::token;

    #[test]
    fn what_was_written_is_read_after_the_writer_has_closed() {
        for way in [Way::Up, Way::Down] {
            let name = format!(r"\\.\pipe\stockade-test.{}.{way:?}", std::process::id());
            let create = || create(&name, way, &token::user().unwrap(), &Sid::every_run());
            let (server, client) = (create().unwrap(), open(&name, way).unwrap());
            assert!(create().is_err() && open(&name, way).is_err());
            let (mut from, to) = if let Way::Up = way { (client, server) } else { (server, client) };
            from.write_all(b"word").unwrap();
            drop(from);
            assert_eq!(io::read_to_string(to).unwrap(), "word");
        }
    }
}
