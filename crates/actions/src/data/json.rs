//! JSON is handled as the text that it came as, so that no number is rounded and no tree is built.

use std::borrow::Cow;
use std::{fmt, io};

use memchr::{memchr, memchr2};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::answer::json;
use crate::text::NEWLINE;

/// With the levels of a message around it, still within what common parsers take.
const MAX_DEPTH: usize = 100;

/// The top level of a value.
pub(crate) enum Shape<'a> {
    List(Vec<&'a RawValue>),
    Record(Vec<(Cow<'a, str>, &'a RawValue)>),
    Text(Cow<'a, str>),
    Null,
    /// A number, `true` or `false`.
    Word(&'a str),
}

impl Shape<'_> {
    pub fn of(value: &RawValue) -> io::Result<Shape<'_>> {
        let text = value.get();
        Ok(match text.as_bytes().first() {
            Some(b'[') => Shape::List(serde_json::from_str(text)?),
            Some(b'{') => Shape::Record(serde_json::from_str::<Members>(text)?.0),
            Some(b'"') => Shape::Text(unquoted(text)?),
            Some(b'n') => Shape::Null,
            _ => Shape::Word(text),
        })
    }
}

/// A value as the text of one cell.
pub(crate) fn cell(value: &RawValue) -> io::Result<Cow<'_, str>> {
    Ok(match value.get().as_bytes().first() {
        Some(b'"') => unquoted(value.get())?,
        Some(b'n') => "".into(),
        Some(b'[' | b'{') => tokens(value).collect(),
        _ => value.get().into(),
    })
}

/// The text of a string. Most have no escape, and need no copy.
fn unquoted(string: &str) -> serde_json::Result<Cow<'_, str>> {
    match memchr(b'\\', string.as_bytes()) {
        Some(_) => serde_json::from_str(string).map(Cow::Owned),
        None => Ok(string[1..string.len() - 1].into()),
    }
}

struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, member)) = map.next_entry::<&RawValue, _>()? {
            self.0.push((unquoted(name.get()).map_err(A::Error::custom)?, member));
        }
        Ok(self)
    }
}

pub(super) fn parse(text: &str) -> io::Result<&RawValue> {
    const USUAL: &str = "JSON has no comments, no NaN and no comma before a closing bracket";
    let value = serde_json::from_str(text)
        .map_err(|cause| io::Error::other(format!("it is not valid JSON: {cause} ({USUAL})")))?;
    let mut depth = 0;
    for token in tokens(value) {
        match token {
            "[" | "{" if depth == MAX_DEPTH => {
                return Err(io::Error::other(format!("it is nested more than {MAX_DEPTH} deep")));
            }
            "[" | "{" => depth += 1,
            "]" | "}" => depth -= 1,
            _ => {}
        }
    }
    Ok(value)
}

/// The part that a dotted path names. As in PowerShell, a name may be in another case, and a name
/// after a list is taken from each of its items.
pub(super) fn select<'a>(value: &'a RawValue, path: Option<&str>) -> io::Result<Cow<'a, RawValue>> {
    let Some(path) = path else { return Ok(Cow::Borrowed(value)) };
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let part = match (Shape::of(value)?, name.parse::<usize>()) {
        (Shape::List(items), Ok(index)) => items.get(index).copied(),
        (Shape::List(items), Err(_)) => {
            let parts: Vec<_> = items.iter().map(|item| select(item, Some(path)).ok()).collect();
            if parts.is_empty() || parts.iter().any(Option::is_some) {
                return Ok(Cow::Owned(json(parts)));
            }
            None
        }
        (Shape::Record(members), _) => {
            let find = |is_it: &dyn Fn(&str) -> bool| {
                members.iter().rfind(|member| is_it(&member.0)).map(|member| member.1)
            };
            // A key may have dots of its own, as editors' settings do.
            if let Some(part) = find(&|key| key == path) {
                return Ok(Cow::Borrowed(part));
            }
            find(&|key| key == name).or_else(|| find(&|key| key.to_lowercase() == name.to_lowercase()))
        }
        _ => None,
    };
    select(part.ok_or_else(|| io::Error::other(format!("it has no part {name:?}")))?, rest)
}

/// The value on one line. One that is larger than `room` loses its last members, and says so.
pub(super) fn bounded(value: &RawValue, room: usize) -> io::Result<(Box<RawValue>, bool)> {
    let (mut text, mut closers) = (String::new(), String::new());
    // The last place at which the text can end, and the brackets that are open there.
    let (mut end, mut open_there, mut truncated) = (0, String::new(), false);
    for token in tokens(value) {
        match token {
            "[" => closers.push(']'),
            "{" => closers.push('}'),
            "]" | "}" => drop(closers.pop()),
            "," => {
                end = text.len();
                open_there.clone_from(&closers);
            }
            _ => {}
        }
        truncated = text.len() + token.len() + closers.len() > room;
        if truncated {
            text.truncate(end);
            text.extend(open_there.chars().rev());
            break;
        }
        // The doors and their clients must be able to parse it: 1e999 is valid JSON, but no number, and
        // half of a surrogate pair is no text.
        match token.as_bytes() {
            [b'"', ..] => drop(unquoted(token)?),
            [b'-' | b'0'..=b'9', ..] => _ = token.parse::<serde_json::Number>()?,
            _ => {}
        }
        text.push_str(token);
    }
    let text = if text.is_empty() { "null".into() } else { text };
    Ok((RawValue::from_string(text)?, truncated))
}

/// The value with each member on a line of its own.
pub(crate) fn indented(value: &RawValue) -> io::Result<String> {
    let (mut text, mut depth, mut previous) = (String::new(), 0, "");
    for token in tokens(value) {
        let (has_opened, closes) = (matches!(previous, "[" | "{"), matches!(token, "]" | "}"));
        depth = depth + usize::from(has_opened) - usize::from(closes);
        if has_opened != closes || previous == "," {
            text.push_str(NEWLINE);
            text.extend(std::iter::repeat_n("  ", depth));
        }
        text.push_str(if token == ":" { ": " } else { token });
        super::within_limit(text.len())?;
        previous = token;
    }
    Ok(text + NEWLINE)
}

/// The strings, words and marks of a value, without the space between them.
fn tokens(value: &RawValue) -> impl Iterator<Item = &str> {
    let is_mark = |byte: &u8| matches!(byte, b'[' | b']' | b'{' | b'}' | b',' | b':');
    let mut rest = value.get();
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let (bytes, mut length) = (rest.as_bytes(), 1);
        match bytes.first()? {
            b'"' => loop {
                length += memchr2(b'"', b'\\', &bytes[length..])? + 1;
                if bytes[length - 1] == b'"' {
                    break;
                }
                length += 1;
            },
            first if is_mark(first) => {}
            _ => {
                length = bytes.iter().take_while(|byte| !is_mark(byte) && !byte.is_ascii_whitespace()).count()
            }
        }
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::Value;

    fn values() -> impl Strategy<Value = Value> {
        let text = || "[a\"\\\\,:\\[\\]{} \n\u{e9}]{0,4}";
        let leaf =
            prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text().prop_map(Value::from)];
        leaf.prop_recursive(4, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn layouts_agree_with_the_library(value in values(), room in 4..80usize) {
            let (plain, pretty) = (value.to_string(), format!("{value:#}"));
            let laid_out = indented(parse(&plain).unwrap()).unwrap();
            prop_assert_eq!(laid_out.lines().collect::<Vec<_>>(), pretty.lines().collect::<Vec<_>>());
            let (cut, truncated) = bounded(parse(&pretty).unwrap(), room).unwrap();
            prop_assert_eq!(truncated, plain.len() > room);
            prop_assert!(cut.get().len() <= room);
            prop_assert!(truncated || cut.get() == plain);
            let kept = cut.get().trim_end_matches([']', '}']);
            prop_assert!(kept == "null" || plain.starts_with(kept));
        }
    }
}
