//! JSON as CSV that a spreadsheet can open without running any of it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;

use csv::{QuoteStyle, Terminator, WriterBuilder};
use serde_json::value::RawValue;

use super::json::{Shape, cell};

/// The columns are the keys of all rows, in the order of their first use.
pub(super) fn render(value: &RawValue) -> io::Result<String> {
    let items = if let Shape::List(items) = Shape::of(value)? { items } else { vec![value] };
    let (mut header, mut columns, mut rows) = (Vec::new(), HashMap::new(), Vec::new());
    for item in items {
        let members = if let Shape::Record(members) = Shape::of(item)? {
            members
        } else {
            vec![("Value".into(), item)]
        };
        let mut row = Vec::with_capacity(members.len());
        for (name, member) in members {
            let column = *columns.entry(name).or_insert_with_key(|name| {
                header.push(inert(name.clone()));
                header.len() - 1
            });
            let is_number = matches!(member.get().as_bytes(), [b'-' | b'0'..=b'9', ..]);
            row.push((column, if is_number { cell(member)? } else { inert(cell(member)?) }));
        }
        rows.push(row);
    }
    if header.is_empty() {
        return Ok(String::new());
    }
    super::within_limit(rows.len().saturating_mul(header.len() * r#""","#.len()))?;
    // Quotes keep a cell whole where the spreadsheet splits at semicolons as well as commas.
    let mut builder = WriterBuilder::new();
    builder.quote_style(QuoteStyle::Always).terminator(if cfg!(windows) {
        Terminator::CRLF
    } else {
        Terminator::Any(b'\n')
    });
    let mut writer = builder.from_writer(Vec::new());
    writer.write_record(header.iter().map(|name| name.as_bytes()))?;
    let mut cells = vec![""; header.len()];
    for row in &rows {
        cells.fill("");
        row.iter().for_each(|(column, text)| cells[*column] = text);
        writer.write_record(&cells)?;
    }
    String::from_utf8(writer.into_inner().map_err(|error| error.into_error())?).map_err(io::Error::other)
}

/// A spreadsheet that does not split at commas heeds no quote after a line's first cell. It starts a cell
/// or a row after each of these.
const BREAKS: [char; 4] = [';', '\t', '\n', '\r'];

/// Puts an apostrophe before what a spreadsheet would take for a formula.
fn inert(text: Cow<'_, str>) -> Cow<'_, str> {
    let leads = text.starts_with(['\t', '\r']) || is_formula(&text);
    if !leads && !text.split(BREAKS).skip(1).any(is_formula) {
        return text;
    }
    let mut safe = String::with_capacity(text.len() + 1);
    for (index, piece) in text.split_inclusive(BREAKS).enumerate() {
        let is_active = if index == 0 { leads } else { is_formula(piece.trim_end_matches(BREAKS)) };
        safe.extend([if is_active { "'" } else { "" }, piece]);
    }
    safe.into()
}

fn is_formula(text: &str) -> bool {
    const SIGNS: [char; 8] = ['=', '+', '-', '@', '\u{ff1d}', '\u{ff0b}', '\u{ff0d}', '\u{ff20}'];
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    // `readCsv` gives numbers as text, and they must come through unchanged.
    let is_negative =
        text.strip_prefix('-').is_some_and(|number| number.splitn(2, ['.', ',']).all(is_digits));
    // Where a cell has come apart, the quotes at the start of a piece are dropped.
    !is_negative && text.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(SIGNS)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_delimiter_brings_a_formula_out(cells in prop::array::uniform3("[a=@;,\" \t\n]{0,6}")) {
            let row = serde_json::json!({ "a": cells[0], "b": cells[1], "c": cells[2] });
            let text = render(&crate::answer::json(row)).unwrap();
            for delimiter in *b",;\t" {
                let mut reader = csv::ReaderBuilder::new();
                for row in reader.delimiter(delimiter).flexible(true).from_reader(text.as_bytes()).records() {
                    prop_assert!(!row.unwrap().iter().any(|cell| cell.trim_start().starts_with(['=', '@'])), "{text}");
                }
            }
        }
    }
}
