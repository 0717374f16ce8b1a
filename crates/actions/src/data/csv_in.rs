//! Reads CSV one row at a time.

use std::collections::HashSet;
use std::io::{self, Cursor, Read};

use csv::{ErrorKind, Reader, ReaderBuilder, StringRecord};
use serde::ser::{Serialize, Serializer};

use crate::Answer;
use crate::context::Context;
use crate::error::{Error, Result, Step};
use crate::text::{self, NOT_TEXT, NOT_UTF8};

const MAX_ROW: usize = 4 << 20;
/// A row after the file's last. The parser lets a file end inside quotes, and this then ends up in them.
const END: &str = "\0";

pub(super) struct Table<'a> {
    context: &'a Context<'a>,
    path: &'a str,
    reader: Reader<Source<'a>>,
    /// The lines before the parser's first.
    preamble: u64,
    /// The columns' names. One that has none is empty.
    header: Vec<String>,
    /// Their keys in a row. As in PowerShell, a column without a name is `H` and its number.
    keys: Vec<String>,
    /// Whether it was typed with a space after each delimiter, as its header shows.
    is_spaced: bool,
}

impl<'a> Table<'a> {
    pub fn open(context: &'a Context, path: &'a str, delimiter: Option<&str>) -> Result<Table<'a>> {
        let mut delimiter = match delimiter.map(str::as_bytes) {
            None => None,
            Some(&[byte]) if !b"\"\r\n\0".contains(&byte) => Some(byte),
            Some(_) => {
                return Err(Error::Invalid("delimiter: it must be one ASCII character, and no quote".into()));
            }
        };
        let mut rest = text::decoded(context.watch(context.open(path)?));
        let mut sample = text::sample(&mut rest).step("read", path)?;
        // PowerShell writes the first of these lines, and Excel reads the second.
        let mut preamble = 0;
        while let Some(line) = sample.split_inclusive(|&byte| byte == b'\n').next() {
            match line.trim_ascii_end() {
                [b'#', b'T', b'Y', b'P', b'E', b' ', ..] if !line.trim_ascii_end().contains(&b'\r') => {}
                [b's', b'e', b'p', b'=', byte] => delimiter = delimiter.or(Some(*byte)),
                _ => break,
            }
            sample.drain(..line.len());
            preamble += 1;
        }
        let delimiter = delimiter.map_or_else(|| find_delimiter(&sample), Ok).step("read", path)?;
        let text = Box::new(Cursor::new(sample).chain(rest).chain(&b"\n"[..]).chain(END.as_bytes()));
        let reader = parser(delimiter, Source { text, since_row: 0 });
        let mut table =
            Table { context, path, reader, preamble, header: Vec::new(), keys: Vec::new(), is_spaced: false };
        table.read_header().step("read", path)?;
        Ok(table)
    }

    fn read_header(&mut self) -> io::Result<()> {
        let mut row = StringRecord::new();
        while self.next(&mut row)? {
            if !is_blank(&row) {
                self.header = row.iter().map(|name| name.trim().into()).collect();
                self.is_spaced = row.len() > 1 && row.iter().skip(1).all(|name| name.starts_with(' '));
                break;
            }
        }
        self.trim(&mut row)?;
        let mut seen = HashSet::new();
        if let Some(name) = self.header.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            return Err(self.fault(&row, &format!("two columns are named {name:?}")));
        }
        let key = |(index, name): (usize, &String)| {
            let mut key = if name.is_empty() { format!("H{}", index + 1) } else { return name.clone() };
            while seen.contains(&key) {
                key.push('_');
            }
            key
        };
        self.keys = self.header.iter().enumerate().map(key).collect();
        Ok(())
    }

    /// The index of a column, whose name may be in another case.
    pub fn column(&self, name: &str) -> Result<usize> {
        let in_any_case = || self.keys.iter().position(|known| known.to_lowercase() == name.to_lowercase());
        let index = self.keys.iter().position(|known| known == name).or_else(in_any_case);
        index.ok_or_else(|| {
            Error::Invalid(format!(
                "{} has no column {name:?}; it has: {:.1000}",
                self.path,
                self.keys.join(", ")
            ))
        })
    }

    /// The rows that are `wanted`, as far as they fit.
    pub fn rows(mut self, wanted: impl Fn(&StringRecord) -> bool) -> Result<Answer> {
        let (mut rows, mut row) = (self.context.rows(), StringRecord::new());
        // A spreadsheet pads a title to the width of the table beneath it.
        let is_single = self.header.iter().skip(1).all(String::is_empty);
        let width = if is_single { 1 } else { self.header.len() };
        while self.next(&mut row).step("read", self.path)? {
            self.trim(&mut row).step("read", self.path)?;
            if row.len() > width && row.iter().skip(width).any(|cell| !cell.is_empty()) {
                let cause = format!(
                    "it has {} cells, but the header names {width}; remove any title above the header, or give `delimiter`",
                    row.len()
                );
                return Err(self.fault(&row, &cause)).step("read", self.path);
            }
            if wanted(&row) && (is_single || !is_blank(&row)) {
                // Under a wide header, even a short row takes long.
                self.context.go_on()?;
                if !rows.push(Row { header: &self.header, keys: &self.keys, cells: &row }) {
                    break;
                }
            }
        }
        Ok(rows.finish())
    }

    /// After a space, the parser takes a quote for text, and splits the cell at any delimiter in it.
    fn trim(&self, row: &mut StringRecord) -> io::Result<()> {
        if self.is_spaced {
            if row.iter().any(|cell| cell.starts_with(' ') && cell.trim_start().starts_with('"')) {
                return Err(self.fault(row, "a space stands between a delimiter and a quote; remove it"));
            }
            row.trim();
        }
        Ok(())
    }

    fn next(&mut self, row: &mut StringRecord) -> io::Result<bool> {
        self.reader.get_mut().since_row = 0;
        let line = self.reader.position().line() + self.preamble;
        let is_read = self.reader.read_record(row).map_err(|error| match error.into_kind() {
            ErrorKind::Io(error) => error,
            _ => io::Error::other(format!("line {line}: {NOT_UTF8}")),
        })?;
        if !row.as_slice().contains(END) {
            return Ok(is_read);
        }
        match self.reader.read_record(&mut StringRecord::new()) {
            Ok(false) if row.as_slice() == END => Ok(false),
            Ok(false) if row.as_slice().ends_with(END) => Err(self.fault(row, "a quote is never closed")),
            _ => Err(self.fault(row, NOT_TEXT)),
        }
    }

    fn fault(&self, row: &StringRecord, cause: &str) -> io::Error {
        // The parser counts the `\n` of a `\r\n` only with the next row.
        let line = row.position().map_or(1, |at| at.line()) + self.preamble;
        io::Error::other(format!(
            "row {}, near line {line}: {cause}",
            row.position().map_or(0, |at| at.record()) + 1
        ))
    }
}

fn parser<R: Read>(delimiter: u8, source: R) -> Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(64 << 10)
        .from_reader(source)
}

fn is_blank(row: &StringRecord) -> bool {
    row.as_slice().trim().is_empty()
}

/// The one that splits the first rows as it splits the header.
fn find_delimiter(sample: &[u8]) -> io::Result<u8> {
    let mut candidates = [b',', b';', b'\t', b'|'].map(|delimiter| {
        let rows = parser(delimiter, sample).into_byte_records().flatten();
        let widths: Vec<usize> = rows
            .filter(|row| !row.as_slice().trim_ascii().is_empty())
            .take(20)
            .map(|row| row.len())
            .collect();
        let header = widths.first().copied().unwrap_or(1);
        let agreeing = widths.iter().filter(|&&width| header > 1 && width == header).count();
        // Under a title, the rows still show it, and are then refused for their width.
        let is_common = widths.iter().filter(|&&width| width > 1).count() * 2 > widths.len();
        ((agreeing, header, is_common), delimiter)
    });
    candidates.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    match candidates {
        [(best, one), (next, other), ..] if best == next && best.0 > 0 => {
            let (one, other) = (char::from(one), char::from(other));
            Err(io::Error::other(format!(
                "either {one:?} or {other:?} could part its columns; give `delimiter`"
            )))
        }
        [(_, delimiter), ..] => Ok(delimiter),
    }
}

/// Stops a row that never ends before it fills the memory.
struct Source<'a> {
    text: Box<dyn Read + 'a>,
    since_row: usize,
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.since_row > MAX_ROW {
            return Err(io::Error::other("a row is longer than 4 MiB, or a quote is never closed"));
        }
        self.text.read(buffer).inspect(|length| self.since_row += length)
    }
}

/// As in PowerShell, a missing cell is null.
struct Row<'a> {
    header: &'a [String],
    keys: &'a [String],
    cells: &'a StringRecord,
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let cells = self.keys.iter().enumerate().filter_map(|(index, key)| match self.cells.get(index) {
            None | Some("") if self.header[index].is_empty() => None,
            cell => Some((key, cell)),
        });
        serializer.collect_map(cells)
    }
}
