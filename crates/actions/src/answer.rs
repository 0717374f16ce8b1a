//! What an action gives back, and the bound on its size.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// An action's result. It serializes to the JSON of `--json`, and displays as a table or plain text.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ActionAnswer")]
pub struct Answer {
    /// The result: a list, a record, a single value, or null.
    #[schemars(with = "serde_json::Value")]
    pub value: Box<RawValue>,
    /// Whether the result went over the output limit and was cut.
    pub truncated: bool,
    /// The first 100 paths beneath a folder that were passed over: closed, unreadable, or of a kind
    /// that the action cannot take.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    /// Agent settings that appeared in the workspace during the action. Read them before an agent does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new_settings: Vec<String>,
}

impl Answer {
    pub(crate) fn of(value: impl Serialize) -> Answer {
        Answer::raw(json(value), false)
    }

    pub(crate) fn raw(value: Box<RawValue>, truncated: bool) -> Answer {
        Answer { value, truncated, skipped: Vec::new(), new_settings: Vec::new() }
    }

    /// As much of `text` as fits.
    pub(crate) fn text(text: &str, room: usize) -> Answer {
        let whole = Some(text).filter(|text| text.len() <= room).map(json);
        match whole.filter(|whole| whole.get().len() <= room) {
            Some(whole) => Answer::raw(whole, false),
            None => Answer::raw(json(crate::text::cut(text, room, false)), !text.is_empty()),
        }
    }
}

const PLAIN: &str = "results hold only text, numbers and lists";

pub(crate) fn json(value: impl Serialize) -> Box<RawValue> {
    to_raw_value(&value).expect(PLAIN)
}

/// A list that stops growing at the output limit. It is kept as JSON, so its memory is its size.
pub(crate) struct Rows {
    text: Vec<u8>,
    room: usize,
    truncated: bool,
}

impl Rows {
    pub fn new(room: usize) -> Rows {
        Rows { text: b"[".into(), room, truncated: false }
    }

    /// Adds a row, and says whether it fitted. After one that did not, none does.
    pub fn push(&mut self, row: impl Serialize) -> bool {
        let before = self.text.len();
        self.text.extend((before > 1).then_some(b','));
        serde_json::to_writer(&mut self.text, &row).expect(PLAIN);
        self.truncated |= self.text.len() >= self.room;
        if self.truncated {
            self.text.truncate(before);
        }
        !self.truncated
    }

    /// The answer with as many of `rows` as fit.
    pub fn of(mut self, rows: impl IntoIterator<Item: Serialize>) -> Answer {
        rows.into_iter().all(|row| self.push(row));
        self.finish()
    }

    pub fn finish(mut self) -> Answer {
        self.text.push(b']');
        let value = String::from_utf8(self.text).ok().and_then(|text| RawValue::from_string(text).ok());
        Answer::raw(value.expect("each row is JSON"), self.truncated)
    }
}
