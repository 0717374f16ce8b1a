//! Puts the user's harmless settings and links to the host's caches into the private home.
//!
//! Commands write that folder, so every change goes through a handle that no link can lead out of.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use stockade_policy::{Network, Plan};

/// Does nothing unless what there is to offer has changed since the last run.
pub(super) fn refresh(plan: &Plan) -> io::Result<()> {
    let private = &plan.private;
    let mut stamp = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(private.root.join("offered"))?;
    stamp.lock()?;
    let mut offered = [0; 8];
    // A command may have removed a copy.
    let is_whole =
        private.settings.iter().all(|setting| private.home.join(&setting.path).symlink_metadata().is_ok());
    if stamp.read_exact(&mut offered).is_ok() && offered == fingerprint(plan) && is_whole {
        return Ok(());
    }
    #[cfg(unix)]
    fs::set_permissions(&private.home, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    let home = Dir::open_ambient_dir(&private.home, cap_std::ambient_authority())?;
    for setting in &private.settings {
        make_way(&home, &setting.path)?;
        if is_folder(&home, &setting.path) {
            stockade_sandbox::remove_tree(&home, &setting.path)?;
        }
        replace_file(&home, &setting.path, |mut file| {
            #[cfg(unix)]
            if setting.content.starts_with(b"#!") {
                file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
            }
            file.write_all(&setting.content)
        })?;
    }
    // With this file there, `git config --global` writes it and leaves the copy alone.
    let _ = home.open_with(".gitconfig", cap_std::fs::OpenOptions::new().write(true).create_new(true));
    for cache in &private.caches {
        make_way(&home, &cache.path)?;
        match downloads(plan) {
            Downloads::None => link(&home, &cache.path, &cache.host)?,
            // A service of the host's is seldom a registry. If it is, it needs an entry beside the links.
            Downloads::Local => {
                if !is_folder(&home, &cache.path) {
                    let _ = home.remove_file(&cache.path).or_else(|_| home.remove_dir(&cache.path));
                    home.create_dir(&cache.path)?;
                }
                link(&home, &cache.path, &cache.host)?;
            }
            // A tool that downloads must be able to write its cache.
            Downloads::Any => unlink(&home, &cache.path)?,
        }
    }
    stamp.rewind()?;
    stamp.write_all(&fingerprint(plan))
}

/// Where a command could download from.
#[derive(Hash)]
enum Downloads {
    None,
    Local,
    Any,
}

fn downloads(plan: &Plan) -> Downloads {
    match plan.network == Network::Open || plan.reach.is_remote() {
        true => Downloads::Any,
        false if plan.reach.hosts.is_empty() => Downloads::None,
        false => Downloads::Local,
    }
}

fn fingerprint(plan: &Plan) -> [u8; 8] {
    let (private, mut hasher) = (&plan.private, DefaultHasher::new());
    (&private.settings, &private.caches, downloads(plan)).hash(&mut hasher);
    for cache in private.caches.iter().filter(|cache| !private.home.join(&cache.path).is_symlink()) {
        // This cache has entries of the workspace's own, so each new one of the host's needs a link.
        let folders = fs::read_dir(&cache.host).into_iter().flatten().flatten().map(|entry| entry.path());
        folders
            .chain([cache.host.clone()])
            .for_each(|folder| folder.metadata().and_then(|it| it.modified()).ok().hash(&mut hasher));
    }
    hasher.finish().to_le_bytes()
}

/// Makes the folders above `path`, in place of whatever else a command has left under their names.
fn make_way(home: &Dir, path: &Path) -> io::Result<()> {
    let mut folder = PathBuf::new();
    for name in path.parent().into_iter().flatten() {
        folder.push(name);
        if !home.is_dir(&folder) {
            let _ = home.remove_file(&folder);
            home.create_dir_all(&folder)?;
        }
        #[cfg(unix)]
        home.set_permissions(&folder, cap_std::fs::PermissionsExt::from_mode(0o700))?;
    }
    Ok(())
}

/// Puts a new file in the place of `path` in one step, whatever is there.
pub(crate) fn replace_file(
    root: &Dir,
    path: &Path,
    write: impl FnOnce(File) -> io::Result<()>,
) -> io::Result<()> {
    let draft = path.with_added_extension(format!("{}.draft", std::process::id()));
    let _ = root.remove_file(&draft);
    let file = root.open_with(&draft, cap_std::fs::OpenOptions::new().write(true).create_new(true))?;
    let replaced = write(file.into_std()).and_then(|()| root.rename(&draft, root, path));
    replaced.inspect_err(|_| drop(root.remove_file(&draft)))
}

fn is_folder(home: &Dir, path: &Path) -> bool {
    home.symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir())
}

/// Links all that the host's folder has and the private one lacks, with as few links as will do.
fn link(home: &Dir, path: &Path, host: &Path) -> io::Result<()> {
    if !is_folder(home, path) {
        return match link_one(home, path, host) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        };
    }
    let mut names = fs::read_dir(host).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.try_for_each(|name| link(home, &path.join(&name), &host.join(&name)))
}

#[cfg(unix)]
fn link_one(home: &Dir, path: &Path, host: &Path) -> io::Result<()> {
    home.symlink_contents(host, path)
}

/// Only a folder can be linked without a privilege, and not on every volume. The run goes on without it.
#[cfg(windows)]
fn link_one(home: &Dir, path: &Path, host: &Path) -> io::Result<()> {
    let _ = host.is_dir().then(|| stockade_sandbox::create_junction(home, path, host));
    Ok(())
}

fn unlink(home: &Dir, path: &Path) -> io::Result<()> {
    if is_folder(home, path) {
        return home.read_dir(path)?.try_for_each(|entry| unlink(home, &path.join(entry?.file_name())));
    }
    if home.symlink_metadata(path).is_ok_and(|metadata| metadata.is_symlink()) {
        // A junction is removed like the folder that it was made from.
        home.remove_file(path).or_else(|_| home.remove_dir(path))?;
    }
    Ok(())
}
