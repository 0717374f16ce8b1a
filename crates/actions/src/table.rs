//! Shows an answer to people.

use std::{fmt, io};

use serde_json::value::RawValue;

use crate::Answer;
use crate::data::json::{Shape, cell, indented};

/// A longer cell pushes the rest of its own row along, and no other row.
const MAX_WIDTH: usize = 60;

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = lines(&self.value).unwrap_or_else(|_| vec![self.value.to_string()]);
        let cut = self.truncated.then(|| "(cut short: ask for less, or raise --max-output)".into());
        let skipped = self.skipped.iter().map(|path| format!("(skipped {path})"));
        let settings = self.new_settings.iter().map(|path| format!("(new agent settings: {path})"));
        for line in lines.into_iter().chain(cut).chain(skipped).chain(settings) {
            // A file's text must not steer the terminal.
            let parts: Vec<_> = line.split('\t').map(stockade_command::printable).collect();
            writeln!(f, "{}", parts.join("\t"))?;
        }
        Ok(())
    }
}

fn lines(value: &RawValue) -> io::Result<Vec<String>> {
    let is_record = |value: &RawValue| value.get().starts_with('{');
    let is_nested = |value: &RawValue| value.get().starts_with(['{', '[']);
    let split = |text: String| text.lines().map(Into::into).collect();
    match Shape::of(value)? {
        Shape::Null => Ok(Vec::new()),
        Shape::Text(text) => Ok(split(text.into())),
        Shape::List(items) if !items.iter().any(|item| is_nested(item)) => {
            items.into_iter().map(|item| cell(item).map(Into::into)).collect()
        }
        Shape::List(items) if items.iter().all(|item| is_record(item)) => {
            table(&items)?.map_or_else(|| indented(value).map(split), Ok)
        }
        Shape::Record(members)
            if !members.is_empty() && !members.iter().any(|member| is_nested(member.1)) =>
        {
            let rows = members.into_iter().map(|(name, member)| Ok(vec![name.into(), cell(member)?.into()]));
            Ok(aligned(&rows.collect::<io::Result<Vec<_>>>()?))
        }
        _ => indented(value).map(split),
    }
}

/// A table of records, if all have the same keys.
fn table(records: &[&RawValue]) -> io::Result<Option<Vec<String>>> {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for record in records {
        let Shape::Record(members) = Shape::of(record)? else { return Ok(None) };
        let names = members.iter().map(|member| &*member.0);
        if rows.is_empty() {
            rows.push(names.clone().map(Into::into).collect());
            rows.push(names.map(|name| "-".repeat(name.chars().count())).collect());
        } else if !names.eq(&rows[0]) {
            return Ok(None);
        }
        rows.push(members.iter().map(|member| shown(member.1)).collect::<io::Result<_>>()?);
    }
    Ok(Some(aligned(&rows)))
}

fn shown(value: &RawValue) -> io::Result<String> {
    match Shape::of(value)? {
        Shape::List(items) => Ok(items.into_iter().map(cell).collect::<io::Result<Vec<_>>>()?.join(", ")),
        _ => cell(value).map(Into::into),
    }
}

fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(MAX_WIDTH);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{:width$}  ", cell.replace(['\r', '\n', '\t'], " ")));
        cells.collect::<String>().trim_end().into()
    };
    rows.iter().map(line).collect()
}
