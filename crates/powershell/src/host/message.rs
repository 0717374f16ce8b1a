//! What is sent to the host: a list of values, in a form that costs PowerShell next to nothing to read.
//!
//! PowerShell's own JSON reader is slow to load, differs between versions, and turns text that looks like a
//! date into one. Here each value is two strings as .NET's `BinaryReader` reads them: a letter for its kind, and
//! its text. An array or object follows its members and says how many there are; `.` ends the message.

use std::collections::HashSet;

use serde_json::{Map, Value};
use stockade_command::Refusal;

use crate::invalid;

const MAX_BYTES: usize = 8 << 20;

/// No PowerShell object can have a member of these names.
const RESERVED: [&str; 5] = ["psadapted", "psbase", "psextended", "psobject", "pstypenames"];

#[derive(Default)]
pub(super) struct Message(Vec<u8>);

impl Message {
    fn token(&mut self, kind: u8, text: &str) -> &mut Message {
        self.0.extend([1, kind]);
        let mut length = text.len();
        while length >= 0x80 {
            self.0.push(length as u8 | 0x80);
            length >>= 7;
        }
        self.0.push(length as u8);
        self.0.extend(text.as_bytes());
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Message {
        self.token(b's', text)
    }

    pub fn flag(&mut self, flag: bool) -> &mut Message {
        self.token(b'b', &flag.to_string())
    }

    pub fn number(&mut self, number: i32) -> &mut Message {
        self.token(b'i', &number.to_string())
    }

    /// As one text with a line for each, which is far quicker to read than an array.
    pub fn lines(&mut self, lines: &[impl std::borrow::Borrow<str>]) -> &mut Message {
        self.text(&lines.join("\n"))
    }

    /// Each name and then its value, as values of the message itself.
    pub fn members(&mut self, members: &Map<String, Value>) -> Result<&mut Message, Refusal> {
        let mut seen = HashSet::new();
        for (name, value) in members {
            if name.trim().is_empty() || !seen.insert(name.to_lowercase()) {
                return Err(invalid(format!(
                    "the name {name:.80?} in the parameters is blank, or differs from another only in case"
                )));
            }
            if RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(name)) {
                return Err(invalid(format!(
                    "PowerShell reserves the name `{name}`, which the parameters use"
                )));
            }
            self.text(name).value(value)?;
        }
        Ok(self)
    }

    fn value(&mut self, value: &Value) -> Result<&mut Message, Refusal> {
        if self.0.len() > MAX_BYTES {
            return Err(too_large());
        }
        Ok(match value {
            Value::Null => self.token(b'n', ""),
            Value::Bool(flag) => self.flag(*flag),
            Value::Number(number) => {
                let kind = match number.as_i64().map(i32::try_from) {
                    Some(Ok(_)) => b'i',
                    Some(Err(_)) => b'l',
                    None => b'd',
                };
                self.token(kind, &number.to_string())
            }
            Value::String(text) => self.text(text),
            Value::Array(items) => {
                items.iter().try_for_each(|item| self.value(item).map(drop))?;
                self.token(b'a', &items.len().to_string())
            }
            Value::Object(members) => self.members(members)?.token(b'o', &(2 * members.len()).to_string()),
        })
    }

    pub fn finish(&mut self) -> Result<Vec<u8>, Refusal> {
        self.0.extend([1, b'.']);
        let bytes = std::mem::take(&mut self.0);
        if bytes.len() > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
    }
}

fn too_large() -> Refusal {
    invalid(format!("the script and its parameters take more than {} MiB", MAX_BYTES >> 20))
}
