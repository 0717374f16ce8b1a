//! JSON as XML, in the elements of PowerShell's `ConvertTo-Xml`.

use std::io;

use serde_json::value::RawValue;

use super::json::Shape;
use crate::text::NEWLINE;

pub(super) fn render(value: &RawValue) -> io::Result<String> {
    let mut xml = format!(r#"<?xml version="1.0" encoding="utf-8"?>{NEWLINE}<Objects>{NEWLINE}"#);
    let objects = if let Shape::List(items) = Shape::of(value)? { items } else { vec![value] };
    objects.into_iter().try_for_each(|object| element(&mut xml, 1, None, object))?;
    Ok(xml + "</Objects>" + NEWLINE)
}

fn element(xml: &mut String, depth: usize, name: Option<&str>, value: &RawValue) -> io::Result<()> {
    let (indent, tag) = (std::iter::repeat_n("  ", depth), if depth == 1 { "Object" } else { "Property" });
    xml.extend(indent.clone().chain(["<", tag]));
    if let Some(name) = name {
        xml.push_str(r#" Name=""#);
        escape(xml, name)?;
        xml.push('"');
    }
    xml.push('>');
    let mut members = Vec::new();
    match Shape::of(value)? {
        Shape::List(items) => members.extend(items.into_iter().map(|item| (None, item))),
        Shape::Record(all) => members.extend(all.into_iter().map(|(name, member)| (Some(name), member))),
        Shape::Text(text) => escape(xml, &text)?,
        Shape::Word(word) => xml.push_str(word),
        Shape::Null => {}
    }
    if !members.is_empty() {
        xml.push_str(NEWLINE);
        members
            .into_iter()
            .try_for_each(|(name, member)| element(xml, depth + 1, name.as_deref(), member))?;
        xml.extend(indent);
    }
    xml.extend(["</", tag, ">", NEWLINE]);
    super::within_limit(xml.len())
}

fn escape(xml: &mut String, text: &str) -> io::Result<()> {
    for c in text.chars() {
        match c {
            '&' => xml.push_str("&amp;"),
            '<' => xml.push_str("&lt;"),
            '>' => xml.push_str("&gt;"),
            '"' => xml.push_str("&quot;"),
            // A parser would change these in an attribute.
            '\t' | '\n' | '\r' => xml.push_str(&format!("&#{};", u32::from(c))),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => {
                return Err(io::Error::other(format!("XML cannot hold the character {c:?}")));
            }
            _ => xml.push(c),
        }
    }
    Ok(())
}
