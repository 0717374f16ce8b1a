//! Divides cmd's text into commands and words.

use std::mem::take;

use super::{MAX_DEPTH, STAR, Step, UNKNOWN, windows_variable};

/// No longer word is a command of cmd's own.
const MAX_NAME: usize = 32;

pub fn steps(text: &str) -> Vec<Step> {
    let mut reader = Reader::default();
    let (mut characters, mut start, mut is_quoted) = (text.char_indices(), 0, false);
    while let Some((at, c)) = characters.next() {
        let rest = &text[at + c.len_utf8()..];
        match c {
            '"' => is_quoted = !is_quoted,
            '*' => reader.word.push(STAR),
            '%' => match rest.split_once('%').filter(|(name, _)| !name.contains([' ', '"', '\n'])) {
                Some((name, _)) => {
                    reader.word += &windows_variable(name);
                    characters.nth(name.chars().count());
                }
                None => reader.word.push(UNKNOWN),
            },
            _ if is_quoted && c != '\n' => reader.word.push(c),
            '^' => reader.word.extend(characters.next().map(|(_, next)| next)),
            '&' if text[..at].ends_with('>') => {}
            '&' | '|' | '\n' | '(' | ')' if reader.is_divided_by(c) => {
                reader.end_command(&text[start..at], c);
                (start, is_quoted) = (at + 1, false);
            }
            '>' | '<' => {
                reader.word = take(&mut reader.word).trim_end_matches(['1', '2']).into();
                reader.end_word();
                reader.is_redirected = true;
            }
            _ if c.is_whitespace() || ",;".contains(c) => reader.end_word(),
            // `rd/s/q` is three words.
            '/' if reader.word.starts_with('/')
                || reader.words.is_empty()
                    && reader.word.len() < MAX_NAME
                    && !reader.word.contains(['.', ':']) =>
            {
                reader.end_word();
                reader.word.push(c);
            }
            _ => reader.word.push(c),
        }
    }
    reader.end_command(&text[start..], '\n');
    reader.steps
}

#[derive(Default)]
struct Reader {
    steps: Vec<Step>,
    words: Vec<String>,
    word: String,
    is_redirected: bool,
    open_groups: usize,
}

impl Reader {
    /// Enough of the first word to tell a keyword.
    fn first(&self) -> String {
        let word = self.words.first().unwrap_or(&self.word);
        word[..word.floor_char_boundary(8)].trim_start_matches('@').to_ascii_lowercase()
    }

    fn is_divided_by(&self, c: char) -> bool {
        let is_remark = || self.first() == "rem" || self.first().starts_with("::");
        match c {
            '\n' => true,
            _ if is_remark() => false,
            '(' if self.open_groups == MAX_DEPTH => false,
            '(' => matches!(self.first().as_str(), "" | "if" | "else" | "for" | "do"),
            ')' => self.open_groups > 0,
            _ => true,
        }
    }

    fn end_word(&mut self) {
        let word = take(&mut self.word);
        if !word.is_empty() && !take(&mut self.is_redirected) {
            self.words.push(word);
        }
    }

    fn end_command(&mut self, source: &str, divider: char) {
        self.end_word();
        let is =
            |index: usize, word: &str| self.words.get(index).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let keywords = match self.first().as_str() {
            "if" => {
                let at = 1 + usize::from(is(1, "/i"));
                let at = at + usize::from(is(at, "not"));
                let is_one_word = self.words.get(at).is_some_and(|test| test.contains("=="));
                let has_operand = ["exist", "defined", "errorlevel"].iter().any(|test| is(at, test));
                at + if is_one_word { 1 } else { 3 - usize::from(has_operand) }
            }
            "else" | "do" | "call" => 1,
            _ => 0,
        };
        let words = take(&mut self.words).into_iter().skip(keywords);
        self.steps
            .push(Step::Call(source.into(), words.map(|word| word.trim_start_matches('@').into()).collect()));
        if divider == '(' {
            self.open_groups += 1;
            self.steps.push(Step::Enter);
        } else if divider == ')' {
            self.open_groups -= 1;
            self.steps.push(Step::LeaveBranch);
        }
    }
}
