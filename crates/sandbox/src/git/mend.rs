//! Makes one mend. Other runs may be changing the same files, so no link is followed out of the write root.

use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
use stockade_policy::Plan;
use stockade_policy::git::Mend;

pub(super) fn carry_out(plan: &Plan, mend: &Mend) -> io::Result<()> {
    let path = mend.path();
    let root = plan.shared_root(path).ok_or(io::ErrorKind::InvalidInput)?;
    let within = path.strip_prefix(root).map_err(io::Error::other)?;
    let is_unlock = matches!(mend, Mend::Unlock(_));
    let root = unlock(root, if is_unlock { within } else { within.parent().unwrap_or(within) })?;
    let Some(name) = within.file_name().filter(|_| !is_unlock) else { return Ok(()) };
    let folder = root.open_dir(Path::new(".").join(within).with_file_name(""))?;
    // What lies too deep to be audited is brought up to the root.
    let to = if within.as_os_str().len() > 500 { &root } else { &folder };
    // git would take any other name there for a broken ref.
    let mut stem =
        OsString::from(if within.with_file_name("").iter().any(|it| it == "refs") { "." } else { "" });
    stem.push(name);
    let moved = set_aside(&folder, name, to, free_name(to, stem.as_ref()));
    match (mend, moved) {
        (Mend::Restore(..), Err(error)) if error.kind() != io::ErrorKind::NotFound => Err(error),
        (Mend::Restore(_, None), _) => folder.create_dir(name),
        (Mend::Restore(_, Some(content)), _) | (Mend::Disarm(_, content), Ok(())) => {
            create(&folder, name.as_ref(), content)
        }
        (_, moved) => moved,
    }
}

/// A command can take its own rights away, to keep a name from being seen or moved. Returns the root.
#[cfg(unix)]
fn unlock(root: &Path, within: &Path) -> io::Result<Dir> {
    use cap_std::fs::MetadataExt;
    let mode = std::os::unix::fs::MetadataExt::mode(&root.metadata()?);
    if mode & 0o700 != 0o700 {
        std::fs::set_permissions(root, std::os::unix::fs::PermissionsExt::from_mode(mode | 0o700))?;
    }
    let (root, mut path) = (Dir::open_ambient_dir(root, cap_std::ambient_authority())?, PathBuf::new());
    for name in within {
        path.push(name);
        let Ok(found) = root.symlink_metadata(&path) else { break };
        let needed = if found.is_dir() { 0o700 } else { 0o400 };
        if found.mode() & needed != needed && !found.is_symlink() {
            crate::mode::set_mode(&root, &path, found.mode() | needed)?;
        }
    }
    Ok(root)
}

#[cfg(not(unix))]
fn unlock(root: &Path, _: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(root, cap_std::ambient_authority())
}

fn set_aside(folder: &Dir, name: &OsStr, to: &Dir, free: PathBuf) -> io::Result<()> {
    // Under any name a link could still be followed, so only its text is kept.
    if let Ok(target) = folder.read_link_contents(name) {
        create(to, &free, target.as_os_str().as_encoded_bytes())?;
        return folder.remove_file(name).or_else(|_| folder.remove_dir(name));
    }
    // The filter hands the older calls to the supervisor, which has stopped answering.
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::renameat_with(folder, name, to, free, rustix::fs::RenameFlags::empty())?);
    #[cfg(not(target_os = "linux"))]
    return folder.rename(name, to, free);
}

fn create(folder: &Dir, name: &Path, content: &[u8]) -> io::Result<()> {
    let mut options = OpenOptions::new();
    // A config may hold a token.
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::mode(&mut options, if name.ends_with("HEAD") { 0o644 } else { 0o600 });
    folder.open_with(name, options.write(true).create_new(true))?.write_all(content)
}

/// The first `NAME.set-aside-N` that is not taken.
pub(crate) fn free_name(folder: &Dir, name: &Path) -> PathBuf {
    // A name of the greatest length has no room for an ending.
    let name = if name.as_os_str().len() > 200 { Path::new("long") } else { name };
    // A command may have taken many, so the later tries lie far apart.
    let numbers = (1..100).chain(std::iter::repeat_with(|| RandomState::new().hash_one(())));
    let mut names = numbers.map(|number| name.with_added_extension(format!("set-aside-{number}")));
    names.find(|name| folder.symlink_metadata(name).is_err()).unwrap_or_default()
}
