//! Joins arguments into the one string that a Windows program gets. Text is UTF-16 and may be ill-formed.

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;

/// The limits of `CreateProcessW`, without the closing NUL, and of cmd.
const MAX_UNITS: usize = 32_766;
const MAX_UNITS_FOR_CMD: usize = 8_191;

/// The arguments after which cmd takes one more as its whole command, untouched.
const CMD_TEXT: [&str; 3] = ["/d", "/s", "/c"];

/// The line for a program that splits it as the C runtime does.
pub(super) fn for_program(program: &[u16], args: &[Vec<u16>]) -> Result<Vec<u16>, String> {
    let mut line = in_quotes(program);
    for arg in args {
        line.push(b' '.into());
        if !arg.is_empty() && !arg.iter().any(|&unit| is_one_of(unit, " \t\n\x0b\"")) {
            line.extend(arg);
            continue;
        }
        append_quoted(&mut line, arg, |line, unit| match unit {
            QUOTE => line.extend([BACKSLASH, QUOTE]),
            _ => line.push(unit),
        });
    }
    checked(line, MAX_UNITS)
}

/// The line for cmd itself, which has no way to escape a quote in its command.
pub(super) fn for_cmd(cmd: &[u16], args: &[Vec<u16>]) -> Result<Vec<u16>, String> {
    match args.split_last() {
        Some((text, flags)) if flags == CMD_TEXT.map(wide) => {
            if text.iter().any(|&unit| is_one_of(unit, "\r\n")) {
                return Err("cmd would run only the first line; join the lines with &&".into());
            }
            checked([for_program(cmd, flags)?, wide(" "), in_quotes(text)].concat(), MAX_UNITS_FOR_CMD)
        }
        _ => for_program(cmd, args),
    }
}

/// The line that makes cmd run a batch file, with no argument taken for syntax or a variable.
pub(super) fn for_batch(cmd: &[u16], file: &[u16], args: &[Vec<u16>]) -> Result<Vec<u16>, String> {
    let mut command = Vec::new();
    for arg in [file].into_iter().chain(args.iter().map(Vec::as_slice)) {
        if arg.iter().any(|&unit| is_one_of(unit, "\r\n")) {
            return Err("a batch file cannot be given a line break; run the program that it starts".into());
        }
        command.extend((!command.is_empty()).then_some(u16::from(b' ')));
        let is_plain = |&unit: &u16| {
            u8::try_from(unit).is_ok_and(|byte| byte.is_ascii_alphanumeric() || b"-_./:@+".contains(&byte))
        };
        if !arg.is_empty() && arg.iter().all(is_plain) {
            command.extend(arg);
            continue;
        }
        append_quoted(&mut command, arg, |line, unit| match unit {
            QUOTE => line.extend([QUOTE, QUOTE]),
            // An empty slice of a variable that always exists uses up the sign's chance to start a name.
            _ if is_one_of(unit, "%") => line.extend(wide("%%cd:~,%")),
            _ => line.push(unit),
        });
    }
    let line = [in_quotes(cmd), wide(" /e:on /v:off /d /s /c "), in_quotes(&command)].concat();
    checked(line, MAX_UNITS_FOR_CMD)
}

/// Backslashes are special only before a quote, where each must be doubled.
fn append_quoted(line: &mut Vec<u16>, arg: &[u16], append: impl Fn(&mut Vec<u16>, u16)) {
    line.push(QUOTE);
    let mut backslashes = 0;
    for &unit in arg {
        if unit == QUOTE {
            line.extend(std::iter::repeat_n(BACKSLASH, backslashes));
        }
        backslashes = if unit == BACKSLASH { backslashes + 1 } else { 0 };
        append(line, unit);
    }
    line.extend(std::iter::repeat_n(BACKSLASH, backslashes));
    line.push(QUOTE);
}

fn checked(line: Vec<u16>, limit: usize) -> Result<Vec<u16>, String> {
    if line.contains(&0) {
        return Err("an argument holds a NUL character".into());
    }
    if line.len() > limit {
        return Err(format!("the command line is over {limit} characters; put the long part in a file"));
    }
    Ok(line)
}

fn in_quotes(text: &[u16]) -> Vec<u16> {
    [&[QUOTE], text, &[QUOTE]].concat()
}

fn is_one_of(unit: u16, characters: &str) -> bool {
    characters.encode_utf16().any(|other| other == unit)
}

pub(super) fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::windows::fuzz::{check_batch_line, check_program_line};
    use proptest::prelude::*;

    fn all_wide(args: &[impl AsRef<str>]) -> Vec<Vec<u16>> {
        args.iter().map(|arg| wide(arg.as_ref())).collect()
    }

    proptest! {
        #![proptest_config(crate::windows::seeded())]

        #[test]
        fn a_program_gets_its_arguments(args in prop::collection::vec("[a \t\n\"\\\\%^&猫]{0,6}", 0..5)) {
            check_program_line(&args);
        }

        #[test]
        fn a_batch_file_gets_its_arguments_and_cmd_sees_no_syntax(
            args in prop::collection::vec("[a \"\\\\%^&|<>()!,;=猫]{0,6}", 0..5),
        ) {
            check_batch_line(&args);
        }
    }

    #[test]
    fn cmd_gets_its_text_untouched() {
        let line = for_cmd(&wide("cmd"), &all_wide(&["/d", "/s", "/c", r#"echo "a\" & b"#]));
        assert_eq!(line.unwrap(), wide(r#""cmd" /d /s /c "echo "a\" & b""#));
    }

    #[test]
    fn what_would_be_cut_short_is_refused() {
        let name = wide("p");
        assert!(for_program(&name, &all_wide(&["a\0b"])).is_err());
        assert!(for_program(&name, &all_wide(&["a".repeat(MAX_UNITS)])).is_err());
        assert!(for_batch(&name, &name, &all_wide(&["a\nb"])).is_err());
        assert!(for_cmd(&name, &all_wide(&["/d", "/s", "/c", "a\nb"])).is_err());
    }
}
