//! Fuzz targets for the files of git's that a command can write.

use stockade_fuzz::Target;

use super::audit::steps::runs_a_program;
use super::config::{self, Entry};
use super::{index, inert};

/// Entries that are written anew read back the same.
pub const CONFIG: Target = Target {
    check: |bytes| {
        let entries = config::parse(bytes);
        assert!(config::parse_whole(bytes).is_none_or(|whole| whole == entries));
        // No header can be written for a key that stands before the first.
        for entry in entries.into_iter().filter(|entry| !entry.section.is_empty()) {
            let mut text = Vec::new();
            entry.write(&mut text);
            assert_eq!(config::parse(&text), [entry]);
        }
    },
    seeds: &[
        b"\xef\xbb\xbf[Core]\r\n\tbare\n\tpager = a \"b ; \\\" \" \\\n c\\t # d\n",
        b"[remote \"a\\\"b\"] url = c\n[a.B]\nk-1=\n; e\n",
    ],
};

pub const INDEX: Target = Target {
    check: |bytes| {
        for found in [20, 32].into_iter().filter_map(|length| index::links(bytes, length, "/dev/null/index".as_ref())) {
            for path in found.paths {
                let mut names = path.split(|&byte| byte == b'/');
                assert!(!path.is_empty() && path[0] != b'/' && !path.contains(&0));
                assert!(!names.any(|name| name == b".." || name.eq_ignore_ascii_case(b".git")));
            }
        }
    },
    // Dots stand where any byte can.
    seeds: &[
        b"DIRC\0\0\0\x02\0\0\0\x01........................\0\0\xe0\0................................\0\x05a/sub\0\0\0\0\0\
          IEOT\0\0\0\x0c\0\0\0\x01\0\0\0\x0c\0\0\0\x01EOIE\0\0\0\x18\0\0\0\x54........................................",
        b"DIRC\0\0\0\x04\0\0\0\x02........................\0\0\xe0\0................................\0\x03\0a/b\0\
          ........................\0\0\x40\0................................\x40\x04..\x01c/\0....................",
        b"DIRC\0\0\0\x02\0\0\0\x01........................\0\0\xe0\0................................\0\0\0\0\
          link\0\0\0\x3c....................\0\0\0\0\0\0\0\0\0\0\0\0\
          \0\0\0\x01\0\0\0\x02\0\0\0\x02\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\0....................",
    ],
};

/// A change that is accepted adds and removes nothing that a second, cruder judge finds able to run a program.
pub const INERT_KEYS: Target = Target {
    check: |new| {
        const OLD: &[u8] = b"[core]\npager = a\n";
        let could_run = |entry: &Entry| {
            let (name, value) = (format!("{}.{}", entry.section, entry.key), entry.value.as_deref().unwrap_or_default());
            let words = "alias. include filter. credential. pager editor hook command cmd program driver fsmonitor \
                         proxy helper uploadpack receivepack vcs insteadof textconv askpass external";
            let is_helper = |url: &[u8]| url.starts_with(b"-") || url.starts_with(b"ext::");
            words.split(' ').any(|word| name.contains(word))
                || (name.ends_with("url") || name.ends_with("remote")) && is_helper(value)
                || name == "submodule.update" && value.starts_with(b"!")
        };
        if inert::refused(OLD, new, |_| true).is_empty() {
            assert_eq!(Vec::from_iter(config::parse(new).into_iter().filter(could_run)), config::parse(OLD));
        }
    },
    seeds: &[
        b"[core]\npager = a\n[remote \"a\"]\nurl = ssh://u@host:1/a\npushurl = git@host:a\nfetch = +a:b\n",
        b"[core]\npager = a\n[branch \"a/b\"]\nremote = file:///a\n[submodule \"a\"]\nupdate = none\nactive\n",
        b"[core]\npager = a\nfsmonitor = b\n[remote \"a\"]\nurl = ext::a\n[submodule \"a\"]\nupdate = !a\n",
    ],
};

/// Every line that git takes for an `exec` step is found: blanks, the word, and a blank.
pub const REBASE_STEPS: Target = Target {
    check: |bytes| {
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            let word = &line[line.iter().take_while(|byte| b" \t".contains(byte)).count()..];
            let rest = word.strip_prefix(b"exec").or(word.strip_prefix(b"x"));
            assert!(!matches!(rest, Some([b' ' | b'\t', ..])) || runs_a_program(line));
        }
    },
    seeds: &[b"pick 1234567 a\r\n \texec a\nx\tb\n# x c\n"],
};
