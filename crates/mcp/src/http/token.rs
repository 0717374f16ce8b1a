//! The bearer token of the HTTP transport. It is only ever in a file that commands cannot read.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use stockade_command::{Error, Refusal, create_private, current_host};
use stockade_policy::{Host, Policy};
use tempfile::{NamedTempFile, TempPath};

use crate::random_id;

const LENGTHS: std::ops::RangeInclusive<usize> = 16..=4096;

pub struct Token {
    pub secret: String,
    pub path: PathBuf,
    /// The file of a token that lasts only as long as the server.
    _fleeting: Option<TempPath>,
}

impl Token {
    /// Reads the file, or makes it, and closes it to all that runs under `policy`.
    pub fn obtain(file: Option<&Path>, policy: &mut Policy) -> Result<Token, Refusal> {
        let host = current_host()?;
        let token = match file {
            Some(file) => Token::kept_in(host.cwd.join(file), random_id()?)
                .map_err(Error::io(format_args!("use {} for the token", file.display())))?,
            None => {
                let state = policy.resolved_state_dir(&host).map_err(Error::from)?;
                Token::fleeting(&state, random_id()?)
                    .map_err(|source| Error::State { path: state, source })?
            }
        };
        // The name counts too, since a mounted secret is a link that is pointed at each new version.
        if let Some(real) = Host::real_path(&token.path).ok().filter(|real| real.is_file()) {
            policy.deny_read.extend([token.path.clone(), real]);
        }
        Ok(token)
    }

    fn fleeting(folder: &Path, secret: String) -> io::Result<Token> {
        create_private(folder)?;
        let file = write(folder, &secret)?.into_temp_path();
        Ok(Token { secret, path: file.to_path_buf(), _fleeting: Some(file) })
    }

    fn kept_in(path: PathBuf, new: String) -> io::Result<Token> {
        if let Some(folder) = path.parent().filter(|_| path.symlink_metadata().is_err()) {
            // Of two servers that start at once, the second takes the first one's.
            let _ = write(folder, &new)?.persist_noclobber(&path);
        }
        let mut text = String::new();
        File::open(&path)?.take(2 * *LENGTHS.end() as u64).read_to_string(&mut text)?;
        let secret = text.trim_start_matches('\u{feff}').trim();
        if !LENGTHS.contains(&secret.len()) || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(io::Error::other(
                "it must hold one word of 16 to 4096 ASCII characters; name a new file to have one made",
            ));
        }
        Ok(Token { secret: secret.into(), path, _fleeting: None })
    }
}

/// A new file that only its owner can read.
fn write(folder: &Path, secret: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::with_prefix_in("mcp-token-", folder)?;
    writeln!(file, "{secret}").map(|()| file)
}
