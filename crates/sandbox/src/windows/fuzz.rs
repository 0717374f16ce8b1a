//! Fuzz targets.

use stockade_fuzz::Target;

use super::access::Dacl;
use super::command_line::{for_batch, for_program, wide};

/// Arguments, which NULs divide.
pub const COMMAND_LINE: Target = Target {
    check: |bytes| {
        // More may pass cmd's limit.
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(800)]);
        check_program_line(&Vec::from_iter(text.split('\0').map(String::from)));
        check_batch_line(&Vec::from_iter(text.replace(['\r', '\n'], "").split('\0').map(String::from)));
    },
    seeds: &[b"a b\0\0c\\\\\"d\\\0\t\n", b"%PATH%\0^&|<>()!,;=\0%%cd:~,%"],
};

/// A command chooses the list of a file that it makes. Writing it back changes no entry.
pub const ACCESS_LIST: Target = Target {
    check: |bytes| {
        if let Ok(list) = Dacl::parse(bytes) {
            let again = Dacl::parse(&list.descriptor().unwrap()).unwrap();
            assert_eq!((again.ungranted_access(), &again), (list.ungranted_access(), &list));
        }
    },
    seeds: &[b"\x01\0\x04\x94\0\0\0\0\0\0\0\0\0\0\0\0\x14\0\0\0\x02\0\x20\0\x01\0\0\0\
               \0\x03\x18\0\xa9\0\x12\0\x01\x02\0\0\0\0\0\x0f\x02\0\0\0\x01\0\0\0"],
};

pub(super) fn check_program_line(args: &[String]) {
    let line = for_program(&wide("p"), &Vec::from_iter(args.iter().map(|arg| wide(arg))));
    assert_eq!(split(&String::from_utf16(&line.unwrap()).unwrap())[1..], *args);
}

/// cmd sees neither a variable nor syntax, and the arguments arrive.
pub(super) fn check_batch_line(args: &[String]) {
    let line = for_batch(&wide("c"), &wide("b"), &Vec::from_iter(args.iter().map(|arg| wide(arg))));
    let line = String::from_utf16(&line.unwrap()).unwrap();
    let command = line.split_once("/c \"").unwrap().1.strip_suffix('"').unwrap();
    assert!(!command.replace("%%cd:~,%", "").contains('%'));
    let mut outside_quotes = command.split('"').step_by(2).flat_map(str::chars);
    assert!(outside_quotes.all(|c| c.is_ascii_alphanumeric() || " -_./:@+".contains(c)), "{command}");
    assert_eq!(split(&command.replace("%%cd:~,%", "%"))[1..], *args);
}

/// Splits arguments by the rules that Microsoft documents for its C runtime.
fn split(line: &str) -> Vec<String> {
    let (mut args, mut arg, mut quoted) = (Vec::new(), None::<String>, false);
    let mut rest = line;
    while let Some(next) = rest.chars().next() {
        let backslashes = rest.len() - rest.trim_start_matches('\\').len();
        let (text, used) = match next {
            ' ' | '\t' if !quoted => {
                args.extend(arg.take());
                rest = &rest[1..];
                continue;
            }
            '\\' if rest[backslashes..].starts_with('"') => {
                ("\\".repeat(backslashes / 2) + &"\"".repeat(backslashes % 2), backslashes + backslashes % 2)
            }
            '"' if quoted && rest.starts_with("\"\"") => ("\"".into(), 2),
            '"' => {
                quoted = !quoted;
                (String::new(), 1)
            }
            _ => (next.into(), next.len_utf8()),
        };
        arg.get_or_insert_default().push_str(&text);
        rest = &rest[used..];
    }
    args.into_iter().chain(arg).collect()
}
