//! Text as people save it: UTF-8, or UTF-16 with a byte order mark.

use std::fs::File;
use std::io::{self, Read, Seek};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::answer::json;

pub(crate) const NEWLINE: &str = if cfg!(windows) { "\r\n" } else { "\n" };
pub(crate) const NOT_UTF8: &str = "it is not UTF-8; save it as UTF-8, or as UTF-16 with a byte order mark";
pub(crate) const NOT_TEXT: &str =
    "it has NUL bytes, so it is binary, UTF-32, or UTF-16 without a byte order mark";

/// UTF-8 without a mark, if `source` is text. Anything else passes unchanged, for [`checked`] to refuse.
pub(crate) fn decoded(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// The first 64 KiB of decoded text, which show most files that are none.
pub(crate) fn sample(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(64 << 10).read_to_end(&mut bytes)?;
    if memchr::memchr(0, &bytes).is_some() { Err(io::Error::other(NOT_TEXT)) } else { Ok(bytes) }
}

pub(crate) fn checked(bytes: &[u8]) -> io::Result<&str> {
    if memchr::memchr(0, bytes).is_some() {
        return Err(io::Error::other(NOT_TEXT));
    }
    str::from_utf8(bytes).map_err(|_| io::Error::other(NOT_UTF8))
}

/// One end of `text` that takes at most `room` bytes as a JSON string.
pub(crate) fn cut(text: &str, room: usize, from_end: bool) -> &str {
    let mut length = text.len().min(room);
    loop {
        let part = match from_end {
            true => &text[text.ceil_char_boundary(text.len() - length)..],
            false => &text[..text.floor_char_boundary(length)],
        };
        if part.is_empty() || json(part).get().len() <= room {
            return part;
        }
        length = length / 8 * 7;
    }
}

/// The byte order of a UTF-16 file.
#[derive(Clone, Copy)]
pub(crate) enum Utf16 {
    Little,
    Big,
}

impl Utf16 {
    pub fn of(file: &mut File) -> io::Result<Option<Utf16>> {
        let mut start = Vec::new();
        file.rewind().and_then(|()| file.take(2).read_to_end(&mut start))?;
        Ok([Utf16::Little, Utf16::Big].into_iter().find(|order| order.mark() == start))
    }

    pub fn mark(self) -> &'static [u8] {
        match self {
            Utf16::Little => b"\xff\xfe",
            Utf16::Big => b"\xfe\xff",
        }
    }

    pub fn encode(self, text: &str) -> Vec<u8> {
        let bytes = match self {
            Utf16::Little => u16::to_le_bytes,
            Utf16::Big => u16::to_be_bytes,
        };
        text.encode_utf16().flat_map(bytes).collect()
    }
}
