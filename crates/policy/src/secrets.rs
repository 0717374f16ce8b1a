//! Keeps secrets out of the copies of the user's settings.

use std::path::Path;

const WORDS: &str = "token passw secret _auth authident authorization apikey _key -key _pat= bearer";

/// Names that usually hold secrets.
const NAMES: [&str; 14] = [
    ".env",
    ".env.*",
    ".envrc",
    ".npmrc",
    ".pypirc",
    ".netrc",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "*.tfvars",
    "id_*",
    "credentials*",
    "secrets.*",
];

/// Whether a file has one of these names, in each of which one `*` may stand for anything.
pub fn has_name(path: &Path, patterns: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    patterns.iter().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == *pattern,
    })
}

/// Whether a file's name says that it holds secrets.
pub fn is_secret_name(path: &Path) -> bool {
    has_name(path, &NAMES) && !has_name(path, &["*.example", "*.sample", "*.template", "*.pub"])
}

/// Whether a setting names a secret or holds a URL with user info. It errs towards yes.
pub fn looks_secret(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text).to_ascii_lowercase();
    WORDS.split(' ').any(|word| text.contains(word)) || has_user_info(&text)
}

fn has_user_info(text: &str) -> bool {
    let mut authorities = text.split("://").skip(1).filter_map(|url| url.split(['/', ' ', '"']).next());
    authorities.any(|authority| authority.contains('@') && !authority.starts_with("git@"))
}

/// A settings file without its secrets, and whether it had any. Comments go too: old tokens are left in them.
pub(crate) fn without_secrets(text: &[u8], is_toml: bool) -> (Vec<u8>, bool) {
    let lines = || text.split_inclusive(|&byte| byte == b'\n');
    let is_comment = |line: &&[u8]| matches!(line.trim_ascii_start(), [b'#' | b';', ..]);
    let may_set = |line: &&[u8]| !is_toml || line.contains(&b'=');
    let in_comment = lines().filter(is_comment).filter(may_set).any(looks_secret);
    if let Some(mut table) = is_toml.then(|| toml::from_slice::<toml::Table>(text).ok()).flatten() {
        let had_any = strip(&mut table);
        return (table.to_string().into(), had_any || in_comment);
    }
    // In YAML and in pip's settings, a value goes on in the lines that are indented further.
    let mut secret_depth = None;
    let is_secret = |line: &&[u8]| {
        let text = line.trim_ascii_start();
        let depth = line.len() - text.len();
        if !secret_depth.is_some_and(|outer| text.is_empty() || depth > outer) {
            secret_depth = (looks_secret(line) || text.starts_with(b"key")).then_some(depth);
        }
        secret_depth.is_some()
    };
    let (secret, harmless): (Vec<&[u8]>, _) = lines().filter(|line| !is_comment(line)).partition(is_secret);
    (harmless.concat(), in_comment || !secret.is_empty())
}

/// TOML is judged by key, since a harmless value such as cargo's `cargo:token` may name a secret's kind.
fn strip(table: &mut toml::Table) -> bool {
    let before = table.len();
    let mut inner = false;
    table.retain(|key, value| match value {
        toml::Value::Table(table) if !table.contains_key("value") => {
            inner |= strip(table);
            true
        }
        toml::Value::Array(tables) if tables.iter().all(toml::Value::is_table) => {
            tables.iter_mut().filter_map(toml::Value::as_table_mut).for_each(|table| inner |= strip(table));
            true
        }
        _ => !looks_secret(format!("{key}=").as_bytes()) && !has_user_info(&value.to_string()),
    });
    inner || table.len() < before
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toml_is_judged_by_key_and_stays_valid() {
        let harmless = "[registry]\nglobal-credential-providers = [\n  \"cargo:token\",\n]\n";
        let (kept, had_secrets) = without_secrets(harmless.as_bytes(), true);
        assert!(!had_secrets);
        let secrets =
            "token = 'a'\n[env]\nGITHUB_PAT = 'b'\nSTRIPE_KEY = { value = 'c' }\nURL = 'https://me:d@x'\n";
        let expected = [kept, b"\n[env]\n".into()].concat();
        let (stripped, had_secrets) = without_secrets(format!("{harmless}{secrets}").as_bytes(), true);
        assert!(had_secrets);
        assert_eq!(toml::from_slice::<toml::Table>(&stripped).unwrap(), toml::from_slice(&expected).unwrap());
    }

    #[test]
    fn only_harmless_lines_are_kept() {
        let npmrc = "registry=https://npm.example/\r\n//npm.example/:_authToken=a\n# b\nkey=c\n\
                     proxy=http://me:d@proxy.example\n@scope:registry=https://npm.example/@scope\n";
        let kept = "registry=https://npm.example/\r\n@scope:registry=https://npm.example/@scope\n";
        assert_eq!(without_secrets(npmrc.as_bytes(), false), (kept.into(), true));
        assert!(!looks_secret(b"ssh://git@example.com/"));
    }
}
