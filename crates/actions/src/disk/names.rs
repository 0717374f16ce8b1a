//! A file can have more names than one. Rules must hold under each.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io;

use super::Folder;

pub(super) fn folded(name: &OsStr) -> Cow<'_, [u8]> {
    stockade_sandbox::folded(name.as_encoded_bytes())
}

pub(super) fn is_git(name: &OsStr) -> bool {
    *folded(name) == *b".git"
}

/// Whether Windows would take `name` for a stream, a device or another file.
fn misleads_windows(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_uppercase();
    let number = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    name.contains([':', '*', '?', '"', '<', '>', '|', '/', '\\'])
        || name.ends_with(['.', ' '])
        || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str())
        || number.is_some_and(|number| number.chars().count() == 1 && number.chars().all(char::is_numeric))
}

/// Some steps on Windows take a path, so even a name that a folder lists must mean the same in one.
pub(super) fn check(name: &OsStr) -> io::Result<()> {
    if cfg!(windows) && misleads_windows(&name.to_string_lossy()) {
        return Err(io::Error::other("Windows takes that name for a stream, a device or another file"));
    }
    Ok(())
}

/// `name` as the disk spells it in `folder`, which is how the plan spells it.
pub(super) fn spelling(folder: &Folder, name: &OsStr) -> io::Result<OsString> {
    check(name)?;
    let may_be_short = name.as_encoded_bytes().contains(&b'~');
    if cfg!(target_os = "linux") && !may_be_short {
        return Ok(name.into());
    }
    let Ok(found) = folder.dir.symlink_metadata(name) else { return Ok(name.into()) };
    if !cfg!(target_os = "linux") && !found.is_symlink() {
        let real = stockade_policy::Host::real_path(&folder.path.join(name)).ok();
        // Only the name is taken, and used from here on, so a link put in the way just now gains nothing.
        let real = real.filter(|real| {
            cfg!(windows) && real.parent() == Some(&folder.path) || is_twin(real.file_name(), name)
        });
        if let Some(real) = real.as_deref().and_then(|real| real.file_name()) {
            return Ok(real.into());
        }
    }
    // FAT and NTFS also find `.git` as `GIT~1`, but do not list it so.
    if may_be_short && !folder.dir.entries()?.flatten().any(|entry| entry.file_name() == name) {
        return Err(io::Error::other("it is another name for a file; give the one that its folder lists"));
    }
    Ok(name.into())
}

fn is_twin(real: Option<&OsStr>, name: &OsStr) -> bool {
    real.is_some_and(|real| folded(real) == folded(name) && !name.as_encoded_bytes().contains(&b'~'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_and_devices_are_no_names_on_windows() {
        for name in [".git::$INDEX_ALLOCATION", "a:b", "config.", "config ", "nul", "Com1.txt", "LPT\u{b9}"] {
            assert!(misleads_windows(name), "{name}");
        }
        for name in [".git", "console.log", "com10", "a b.txt"] {
            assert!(!misleads_windows(name), "{name}");
        }
    }
}
