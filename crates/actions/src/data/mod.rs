//! The `data` namespace.

mod csv_in;
mod csv_out;
#[cfg(test)]
pub(crate) mod fuzz;
pub(crate) mod json;
mod xml;

use std::io::{self, Read};
use std::path::Path;

use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use stockade_policy::Access;

use crate::Answer;
use crate::context::Context;
use crate::disk::Last;
use crate::error::{Error, Result, Step};
use crate::parameters::{given, parameters};
use crate::registry::Perform;
use crate::text::{self, NEWLINE};
use csv_in::Table;

/// The most that is held in memory: a JSON file, or the text that is made of one.
const MAX_BYTES: usize = 256 << 20;

parameters! {
    pub struct ReadJson {
        /// The file.
        path: String,
        /// The part to give, such as `scripts.test` or `items.0.name`.
        property_path: Option<String>,
    }

    pub struct WriteJson {
        /// The file. Its folder must exist.
        path: String,
        /// JSON text.
        #[schemars(with = "String")]
        data: Box<RawValue>,
    }

    pub struct ReadCsv {
        /// The file. Its first row names the columns.
        path: String,
        /// One character. By default the file shows whether it is a comma, semicolon, tab or bar.
        delimiter: Option<String>,
    }

    pub struct WriteCsv {
        /// The file. Its folder must exist.
        path: String,
        /// JSON text: a list with an object for each row.
        #[schemars(with = "String")]
        data: Box<RawValue>,
    }

    pub struct FilterCsv {
        /// The file. Its first row names the columns.
        path: String,
        /// The column to look in.
        column: String,
        /// A regular expression. Case is ignored.
        pattern: String,
        /// As for `readCsv`.
        delimiter: Option<String>,
    }

    pub struct ConvertFormat {
        /// The file. One that does not end in `.csv` or `.json` is taken as plain text.
        input: String,
        /// The format to give.
        format: Format,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Format {
    Json,
    Csv,
    Xml,
}

impl Perform for ReadJson {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let text = read_text(context, &self.path)?;
        let whole = json::parse(&text).step("read", &self.path)?;
        let part = json::select(whole, given(&self.property_path)).step("select from", &self.path)?;
        let (value, truncated) = json::bounded(&part, context.room()).step("read", &self.path)?;
        Ok(Answer::raw(value, truncated))
    }
}

impl Perform for WriteJson {
    fn perform(&self, context: &Context) -> Result<Answer> {
        write(context, &self.path, &self.data, json::indented)
    }
}

impl Perform for WriteCsv {
    fn perform(&self, context: &Context) -> Result<Answer> {
        write(context, &self.path, &self.data, csv_out::render)
    }
}

/// Models often send the value itself for its text, which means the same.
fn write(
    context: &Context,
    path: &str,
    data: &RawValue,
    render: fn(&RawValue) -> io::Result<String>,
) -> Result<Answer> {
    let source = if data.get().starts_with('"') { json::cell(data) } else { Ok(data.get().into()) };
    let text = source.and_then(|source| render(json::parse(&source)?));
    let text = text.map_err(|cause| Error::Invalid(format!("data: {cause}")))?;
    context.locate(path, Last::Follow, Access::Write)?.write(context, text.as_bytes()).map(Answer::of)
}

impl Perform for ReadCsv {
    fn perform(&self, context: &Context) -> Result<Answer> {
        Table::open(context, &self.path, given(&self.delimiter))?.rows(|_| true)
    }
}

impl Perform for FilterCsv {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let pattern = RegexBuilder::new(&self.pattern).case_insensitive(true).build();
        let pattern = pattern.map_err(|cause| Error::Invalid(format!("pattern: {cause}")))?;
        let table = Table::open(context, &self.path, given(&self.delimiter))?;
        let column = table.column(&self.column)?;
        table.rows(|row| pattern.is_match(row.get(column).unwrap_or_default()))
    }
}

impl Perform for ConvertFormat {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let source = match Path::new(&self.input).extension().map(|end| end.to_ascii_lowercase()) {
            Some(end) if end == "csv" => {
                ReadCsv { path: self.input.clone(), delimiter: None }.perform(context)?
            }
            Some(end) if end == "json" => {
                ReadJson { path: self.input.clone(), property_path: None }.perform(context)?
            }
            _ => Answer::text(&read_text(context, &self.input)?, context.room()),
        };
        let render = match self.format {
            Format::Json => json::indented,
            Format::Csv => csv_out::render,
            Format::Xml => xml::render,
        };
        let text = render(&source.value).step("convert", &self.input)?;
        let answer = Answer::text(text.strip_suffix(NEWLINE).unwrap_or(&text), context.room());
        Ok(Answer { truncated: answer.truncated || source.truncated, ..answer })
    }
}

fn read_text(context: &Context, path: &str) -> Result<String> {
    let file = context.open(path)?;
    let read = || {
        let size = file.metadata()?.len().try_into().unwrap_or(usize::MAX);
        within_limit(size)?;
        let mut bytes = Vec::with_capacity(size + 4);
        within_limit(
            text::decoded(context.watch(&file)).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?,
        )?;
        text::checked(&bytes)?;
        String::from_utf8(bytes).map_err(io::Error::other)
    };
    read().step("read", path)
}

fn within_limit(size: usize) -> io::Result<()> {
    if size > MAX_BYTES { Err(io::Error::other("it is larger than 256 MiB")) } else { Ok(()) }
}
