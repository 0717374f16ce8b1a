//! The caller's console, as text in UTF-8.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::ptr::null;
use std::sync::Mutex;

use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_CHAR, GetFileType};
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, GetConsoleMode, ReadConsoleW, SetConsoleCtrlHandler, WriteConsoleW,
};
use windows_sys::Win32::System::IO::CancelSynchronousIo;
use windows_sys::core::BOOL;

use super::{check, wide};
use crate::lock;

type Reaction = Box<dyn Fn() + Send>;
static ON_INTERRUPT: Mutex<Option<Reaction>> = Mutex::new(None);

pub fn is_console(stream: impl AsHandle) -> bool {
    let handle = stream.as_handle().as_raw_handle();
    // Only a handle that may read is told the mode, and `> CON` makes one that may not.
    // SAFETY: the handle is borrowed, so it is open; the outputs are live DWORDs, and no text is read.
    unsafe {
        GetConsoleMode(handle, &mut 0) != 0
            || (GetFileType(handle) == FILE_TYPE_CHAR
                && WriteConsoleW(handle, [0u16].as_ptr().cast(), 0, &mut 0, null()) != 0)
    }
}

/// What is typed next. It is empty at Ctrl-Z, which ends the input.
pub fn read(console: &OwnedHandle) -> io::Result<String> {
    let (handle, mut units, mut count) = (console.as_raw_handle(), [0u16; 4096], 0);
    // SAFETY: the call writes at most the given number of UTF-16 units.
    check(unsafe {
        ReadConsoleW(handle, units.as_mut_ptr().cast(), units.len() as u32, &mut count, null())
    })?;
    let text = String::from_utf16_lossy(&units[..count as usize]);
    Ok(if text.starts_with('\x1a') { String::new() } else { text })
}

pub fn write(console: &OwnedHandle, text: &str) -> io::Result<()> {
    let (handle, units) = (console.as_raw_handle(), wide(text));
    let mut rest = &units[..];
    while !rest.is_empty() {
        let mut count = 0;
        // SAFETY: the call reads at most the given number of UTF-16 units.
        check(unsafe { WriteConsoleW(handle, rest.as_ptr().cast(), rest.len() as u32, &mut count, null()) })?;
        rest = rest.get(count as usize..).filter(|_| count > 0).ok_or(io::ErrorKind::WriteZero)?;
    }
    Ok(())
}

/// Makes the [`read`] that `thread` is waiting in, if it is in one, fail.
pub fn cancel_read(thread: impl AsHandle) {
    // SAFETY: the handle is borrowed, so it is open; the cancelled call returns an error like any other.
    unsafe { CancelSynchronousIo(thread.as_handle().as_raw_handle()) };
}

/// Makes the next Ctrl-C or Ctrl-Break call `reaction`. The one after it ends this process, as usual.
pub fn on_interrupt(reaction: impl Fn() + Send + 'static) -> io::Result<()> {
    extern "system" fn handler(event: u32) -> BOOL {
        let reaction = lock(&ON_INTERRUPT).take();
        let reaction = reaction.filter(|_| matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT));
        reaction.map(|react| react()).is_some().into()
    }
    *lock(&ON_INTERRUPT) = Some(Box::new(reaction));
    // SAFETY: the handler has the required signature, and may run on any thread for the life of the process.
    check(unsafe { SetConsoleCtrlHandler(Some(handler), 1) })
}
