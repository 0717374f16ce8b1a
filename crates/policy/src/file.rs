//! Reads the config file and policy files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::{Error, Host, Policy};

/// Far above any real settings file, and small enough to refuse at once.
const MAX_BYTES: u64 = 4 << 20;
/// How serde ends its list of the keys of a [`Policy`].
const CONFIG_ONLY: &str = ", `profiles`, `powershell`, `actions`, `mcp`";

fn bounded(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 4 MiB"));
    }
    Ok(bytes)
}

/// Reads a file that a command may have written. Anything but a regular file counts as absent:
/// a FIFO in its place must not stall the next run.
pub(crate) fn read_untrusted(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, rustix::fs::OFlags::NONBLOCK.bits() as i32);
    match options.read(true).open(path) {
        Ok(file) if file.metadata().is_ok_and(|metadata| metadata.is_file()) => {
            bounded(file).map(Some).map_err(|source| Error::Read { path: path.into(), source })
        }
        Ok(_) => Ok(None),
        // A command of another run can take a lease on a file that it may only read.
        Err(source) if source.kind() == io::ErrorKind::WouldBlock => Err(Error::Leased { path: path.into() }),
        Err(error) => check_absent(path, &error).map(|()| None),
    }
}

/// Refuses to take `path` for absent when a mode that a command could set, and unset, only hides it.
pub(crate) fn check_absent(path: &Path, error: &io::Error) -> Result<(), Error> {
    let denied = path.ancestors().filter(|_| cfg!(unix) && error.kind() == io::ErrorKind::PermissionDenied);
    match denied.filter_map(|name| fs::canonicalize(name).ok()).next().filter(|name| is_ours(name)) {
        Some(path) => Err(Error::Hidden { path }),
        None => Ok(()),
    }
}

#[cfg(unix)]
pub(crate) fn is_ours(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.uid() == crate::host::user_id())
}

#[cfg(not(unix))]
pub(crate) fn is_ours(_: &Path) -> bool {
    true
}

/// The entries of a folder that a command may have written. A missing one has none.
pub(crate) fn list_untrusted(folder: &Path) -> Result<impl Iterator<Item = fs::DirEntry> + use<>, Error> {
    let listing =
        fs::read_dir(folder).map(Some).or_else(|error| check_absent(folder, &error).map(|()| None))?;
    Ok(listing.into_iter().flatten().flatten())
}

/// The entries of a folder, or none if it cannot be listed.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn read(path: &Path, is_config: bool) -> Result<Policy, Error> {
    let bytes =
        File::open(path).and_then(bounded).map_err(|source| Error::Read { path: path.into(), source })?;
    parse(&bytes, path, is_config)
}

pub(crate) fn parse(bytes: &[u8], path: &Path, is_config: bool) -> Result<Policy, Error> {
    let at = |offset: usize, message: &str| Error::Syntax {
        path: path.into(),
        line: 1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count(),
        message: message.into(),
    };
    let text =
        str::from_utf8(bytes).map_err(|error| at(error.valid_up_to(), "not UTF-8; save it as UTF-8"))?;
    let policy: Policy = toml::from_str(text).map_err(|error| {
        let (span, message) = (error.span().unwrap_or_default(), error.message());
        let Ok(top) = toml::de::DeTable::parse(text) else {
            // Text from a web page has these, and they look like spaces.
            let near = text.get(text.floor_char_boundary(span.start.saturating_sub(1))..span.end);
            let is_odd = near.is_some_and(|near| near.contains(|c: char| c.is_whitespace() && !c.is_ascii()));
            return at(
                span.start,
                if is_odd { "a no-break or other special space; type a plain one" } else { message },
            );
        };
        let is_at_top = is_config && top.get_ref().keys().any(|key| key.span() == span);
        // The keys that a message offers in place of an unknown one must be valid there.
        at(span.start, message.strip_suffix(CONFIG_ONLY).filter(|_| !is_at_top).unwrap_or(message))
    })?;
    let layers = policy.profiles.values().map(toml::Spanned::get_ref).chain((!is_config).then_some(&policy));
    match layers.filter_map(config_only).next() {
        Some((key, span)) => {
            Err(at(span.start, &format!("`{key}` belongs at the top of the config file only")))
        }
        // `read = []` is a policy, but a blank file is a mistake.
        None if !is_config && text.parse::<toml::Table>().is_ok_and(|table| table.is_empty()) => {
            Err(Error::EmptyPolicy { path: path.into() })
        }
        None => Ok(policy),
    }
}

/// The first of a layer's tables that only the top of the config file may have.
fn config_only(layer: &Policy) -> Option<(&'static str, std::ops::Range<usize>)> {
    let spans = [
        ("profiles", layer.profiles.values().next().map(toml::Spanned::span)),
        ("powershell", layer.powershell.as_ref().map(toml::Spanned::span)),
        ("actions", layer.actions.as_ref().map(toml::Spanned::span)),
        ("mcp", layer.mcp.as_ref().map(toml::Spanned::span)),
    ];
    spans.into_iter().find_map(|(key, span)| Some((key, span?)))
}

/// The config file's top level. A missing config file sets nothing.
pub(crate) fn config(host: &Host) -> Result<Policy, Error> {
    match host.config_file().map(|path| read(&path, true)) {
        None => Ok(Policy::default()),
        // A home folder that this user may not enter, as in a pod, has no config of theirs.
        Some(Err(Error::Read { path, .. })) if fs::symlink_metadata(&path).is_err() => Ok(Policy::default()),
        Some(parsed) => parsed,
    }
}

/// The config file's top level and then the chosen profile.
pub(crate) fn config_layers(host: &Host, profile: Option<&str>) -> Result<Vec<Policy>, Error> {
    let mut top = config(host)?;
    let Some(name) = profile else { return Ok(vec![top]) };
    match top.profiles.remove(name) {
        Some(profile) => Ok(vec![top, profile.into_inner()]),
        None => Err(Error::UnknownProfile {
            name: name.into(),
            config: host.config_file().unwrap_or_else(|| PathBuf::from("the config file")),
            known: top.profiles.into_keys().reduce(|all, next| all + ", " + &next).unwrap_or("none".into()),
        }),
    }
}

/// A policy file, whose relative paths start at its own folder.
pub(crate) fn policy_layer(path: &Path) -> Result<Policy, Error> {
    Ok(read(path, false)?.anchored(path.parent().unwrap_or(path)))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_no_break_space_is_named() {
        for text in ["timeout =\u{a0}1", "timeout\u{a0}= 1", "\u{a0}timeout = 1", "timeout = 1\u{a0}"] {
            let message = parse(text.as_bytes(), "file".as_ref(), true).unwrap_err().to_string();
            assert!(message.starts_with("file:1: a no-break"), "{text:?}: {message}");
        }
    }

    #[test]
    fn an_unknown_key_is_answered_with_those_that_are_valid_there() {
        for (text, is_config, last) in [
            ("red = 1", true, "`mcp`"),
            ("red = 1", false, "`ephemeral`"),
            ("[profiles.a]\nred = 1", true, "`ephemeral`"),
        ] {
            let message = parse(text.as_bytes(), "file".as_ref(), is_config).unwrap_err().to_string();
            assert!(message.ends_with(last), "{message}");
        }
    }
}
