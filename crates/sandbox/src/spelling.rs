//! A file system may take several spellings for one name. What is protected must be so in each.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// FAT and Windows drop these from a name's end.
const DROPPED: [char; 2] = ['.', ' '];

/// One spelling for all the names, or paths with `/`, that some file system takes for the same.
pub fn folded(path: &[u8]) -> Cow<'_, [u8]> {
    let is_odd = |byte: &u8| byte.is_ascii_uppercase() || !byte.is_ascii();
    let ends_oddly = |name: &[u8]| name.last().is_some_and(|&last| DROPPED.contains(&last.into()));
    if !path.iter().any(is_odd) && !path.split(|&byte| byte == b'/').any(ends_oddly) {
        return path.into();
    }
    let mut all = String::with_capacity(path.len() + 1);
    for name in String::from_utf8_lossy(path).split('/') {
        let plain = fold(name);
        // An empty name would stand for its folder.
        all.extend([Some(plain.trim_end_matches(DROPPED)).filter(|it| !it.is_empty()).unwrap_or(name), "/"]);
    }
    all.pop();
    all.into_bytes().into()
}

fn fold(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    let is_ignored_by_hfs = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    // By way of upper case, so that the long s and the sharp s meet their plain twins.
    let letters = name.nfd().filter(|c| !is_ignored_by_hfs(c)).flat_map(char::to_lowercase);
    letters.flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfd().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_spellings_meet() {
        for (one, other) in [
            (".git", ".GIT"),
            ("/w/.git/hooks", "/w/.git. /hooks"),
            (".git", ".g\u{200c}it"),
            ("hooks", "hoo\u{212a}\u{17f}"),
            ("caf\u{e9}", "CAFE\u{301}"),
            ("strasse", "STRA\u{1e9e}E"),
        ] {
            assert_eq!(folded(one.as_ref()), folded(other.as_ref()), "{other}");
        }
        for kept in ["/", "/w/.../a", "/w/\u{200c}", ".github"] {
            assert_eq!(folded(kept.as_ref()), kept.as_bytes());
        }
    }
}
