//! Reads one end of a text file, and no more of it than the answer can hold.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use memchr::{memchr, memchr_iter, memrchr};

use crate::Answer;
use crate::context::Context;
use crate::error::{Result, Step};
use crate::parameters::{count, parameters};
use crate::registry::Perform;
use crate::text::{self, Utf16};

parameters! {
    pub struct ReadFile {
        /// The file.
        path: String,
        /// Only this many lines from the end. It wins over `head`.
        tail: Option<usize>,
        /// Only this many lines from the start.
        head: Option<usize>,
    }
}

impl Perform for ReadFile {
    fn perform(&self, context: &Context) -> Result<Answer> {
        let mut file = context.open(&self.path)?;
        let from_end = count(self.tail).is_some();
        let wanted = count(self.tail).or(count(self.head)).unwrap_or(usize::MAX);
        let mut size =
            if wanted == usize::MAX { context.room().clamp(1 << 16, 1 << 30) as u64 } else { 1 << 16 };
        let bytes = loop {
            context.go_on()?;
            let (bytes, is_whole) = window(&mut file, size, from_end).step("read", &self.path)?;
            // The line at the window's edge is incomplete. By then it is not wanted, or does not fit.
            if is_whole || bytes.len() > context.room() || memchr_iter(b'\n', &bytes).nth(wanted).is_some() {
                break bytes;
            }
            size *= 2;
        };
        if bytes.is_empty() {
            return Ok(context.rows().finish());
        }
        let bytes = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
        let (room, mut rows) = (context.room(), context.rows());
        let lines = || lines(bytes, from_end).take(wanted);
        // Only what is given must be text: the line after it may be cut in the middle of a character.
        let mut fitting = 0;
        for line in lines() {
            let text = text::checked(line);
            if !text.as_ref().is_ok_and(|text| rows.push(text)) {
                if text.is_err() && rows.push(String::from_utf8_lossy(line)) {
                    text.step("read", &self.path)?;
                } else if fitting == 0 {
                    let part = part_of(line, room, from_end).step("read", &self.path)?;
                    return Ok(Answer { truncated: true, ..Answer::of([part]) });
                }
                break;
            }
            fitting += 1;
        }
        let answer = rows.finish();
        if !from_end {
            return Ok(answer);
        }
        let mut last: Vec<_> = lines().take(fitting).map(String::from_utf8_lossy).collect();
        last.reverse();
        Ok(Answer { truncated: answer.truncated, ..Answer::of(last) })
    }
}

/// The lines from one end to the other.
fn lines(bytes: &[u8], from_end: bool) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(bytes);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let found = if from_end { memrchr(b'\n', text) } else { memchr(b'\n', text) };
        let Some(at) = found else { return Some(text) };
        let (before, after) = (&text[..at], &text[at + 1..]);
        rest = Some(if from_end { before } else { after });
        Some(if from_end { after } else { before })
    })
}

/// The text of `size` bytes at one end, with `\n` for each line's end, and whether that is all of it.
fn window(file: &mut File, size: u64, from_end: bool) -> io::Result<(Vec<u8>, bool)> {
    let (length, mark) = (file.metadata()?.len(), Utf16::of(file)?.map_or(&[][..], Utf16::mark));
    // An even offset is between two of UTF-16's units.
    let start = if from_end { length.saturating_sub(size) & !1 } else { 0 };
    file.seek(SeekFrom::Start(start))?;
    let (mut part, mut bytes) = (file.take(size + 1), Vec::with_capacity(length.min(size) as usize + 4));
    text::decoded(if start > 0 { mark } else { &[] }.chain(&mut part)).read_to_end(&mut bytes)?;
    if memchr(b'\r', &bytes).is_some() {
        let mut after_return = false;
        bytes.retain_mut(|byte| {
            let is_second_half = after_return && *byte == b'\n';
            after_return = *byte == b'\r';
            *byte = if after_return { b'\n' } else { *byte };
            !is_second_half
        });
    }
    Ok((bytes, start == 0 && (from_end || part.limit() > 0)))
}

/// One end of a line that is too long for the answer.
fn part_of(line: &[u8], room: usize, from_end: bool) -> io::Result<&str> {
    let length = line.len().min(room / 2);
    let part = if from_end { &line[line.len() - length..] } else { &line[..length] };
    Ok(text::cut(text::checked(whole_characters(part))?, room.saturating_sub(2), from_end))
}

/// Without the characters that a cut at either end has split.
fn whole_characters(bytes: &[u8]) -> &[u8] {
    let bytes = &bytes[bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count()..];
    match str::from_utf8(bytes) {
        Err(error) if error.error_len().is_none() => &bytes[..error.valid_up_to()],
        _ => bytes,
    }
}
