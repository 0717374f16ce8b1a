//! Divides PowerShell into commands and words.
//!
//! The commands are all that is wanted, so an expression passes for one with a name that no rule knows.

use super::{Cursor, HOME, MAX_DEPTH, STAR, Step, UNKNOWN, windows_variable};

const SINGLE_QUOTES: &str = "'\u{2018}\u{2019}\u{201a}\u{201b}";
const DOUBLE_QUOTES: &str = "\"\u{201c}\u{201d}\u{201e}";
/// A parameter may start with one of these, as it does in text from a word processor.
const DASHES: [char; 3] = ['\u{2013}', '\u{2014}', '\u{2015}'];

pub fn steps(text: &str) -> Option<Vec<Step>> {
    let mut reader = Reader { text: Cursor(text), steps: Vec::new(), depth: 0 };
    reader.block(None)?;
    Some(reader.steps)
}

/// Each method answers `None` if the text does not parse, in which case PowerShell runs none of it.
struct Reader<'a> {
    text: Cursor<'a>,
    steps: Vec<Step>,
    depth: usize,
}

impl Reader<'_> {
    fn block(&mut self, end: Option<char>) -> Option<()> {
        self.depth = Some(self.depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        loop {
            self.command()?;
            match self.text.next() {
                closer if closer == end => break,
                None | Some(')' | '}') => return None,
                Some(_) => {}
            }
        }
        self.depth -= 1;
        Some(())
    }

    fn command(&mut self) -> Option<()> {
        let (mut start, mut words, mut is_called) = (self.text.0, Vec::<String>::new(), false);
        let mut is_expression = false;
        while let Some(c) = self.text.peek() {
            match c {
                '&' if words.is_empty() => is_called = self.text.eat("&") && !self.text.eat("&"),
                '&' if self.text.eat("&&") => {
                    self.finish(self.text.since(start).trim_end_matches('&'), words, is_expression);
                    (start, words, is_called, is_expression) = (self.text.0, Vec::new(), false, false);
                }
                ';' | '|' | '&' | '\n' | ')' | '}' => break,
                '#' => _ = self.text.take_until(|c| c == '\n'),
                '<' if self.text.eat("<#") => _ = self.text.take_past("#>")?,
                '`' if self.text.eat("`\n") || self.text.eat("`\r\n") => {}
                '>' | '*' | '1'..='6' if c == '>' || self.text.0[1..].starts_with('>') => {
                    let start = self.text.0;
                    self.text.0 = start[1..].trim_start_matches(['>', '&', ' ']);
                    let file = self.word()?;
                    self.steps.push(Step::Write(self.text.since(start).into(), file));
                }
                // What is assigned is a command of its own.
                '=' if is_expression && self.text.eat("=") => {
                    (start, words, is_expression) = (self.text.0, Vec::new(), false)
                }
                _ if c == ',' || c.is_whitespace() => _ = self.text.next(),
                _ => {
                    let is_value = c == '$' || SINGLE_QUOTES.contains(c) || DOUBLE_QUOTES.contains(c);
                    is_expression |= words.is_empty() && is_value && !is_called;
                    let word = self.word_up_to(|c| is_expression && c == '=')?;
                    match word.as_str() {
                        "." | "return" if words.is_empty() && !is_expression => is_called = word == ".",
                        _ => words.push(word),
                    }
                }
            }
        }
        self.finish(self.text.since(start), words, is_expression);
        Some(())
    }

    fn finish(&mut self, source: &str, words: Vec<String>, is_expression: bool) {
        // `rm = 1` is an entry of a table.
        if !is_expression && words.get(1).is_none_or(|second| second != "=") && !words.is_empty() {
            self.steps.push(Step::Call(source.into(), words));
        }
    }

    fn word(&mut self) -> Option<String> {
        self.word_up_to(|_| false)
    }

    fn word_up_to(&mut self, is_end: impl Fn(char) -> bool) -> Option<String> {
        let mut word = String::new();
        while let Some(c) =
            self.text.peek().filter(|&c| !(c.is_whitespace() || ";|&,)}>".contains(c) || is_end(c)))
        {
            self.text.next();
            match c {
                '@' if self.text.0.starts_with(['\'', '"']) && self.text.0[1..].starts_with(['\r', '\n']) => {
                    let quote = self.text.next()?;
                    self.text.take_past(&format!("\n{quote}@"))?;
                    word.push(UNKNOWN);
                }
                '(' | '{' => {
                    self.steps.push(Step::Enter);
                    self.block(Some(if c == '(' { ')' } else { '}' }))?;
                    self.steps.push(Step::LeaveBranch);
                    word.push(UNKNOWN);
                }
                '$' => word += &self.variable()?,
                _ if word.is_empty() && DASHES.contains(&c) => word.push('-'),
                '`' => word.extend(self.text.next()),
                _ if SINGLE_QUOTES.contains(c) => word += &self.quoted(SINGLE_QUOTES)?,
                _ if DOUBLE_QUOTES.contains(c) => word += &self.quoted(DOUBLE_QUOTES)?,
                _ => word.push(c),
            }
        }
        // Cmdlets expand these themselves, quoted or not.
        if word == "~" || word.starts_with("~/") || word.starts_with("~\\") {
            word = word.replacen('~', &HOME.to_string(), 1);
        }
        Some(word.replace('*', &STAR.to_string()))
    }

    fn quoted(&mut self, quotes: &str) -> Option<String> {
        let mut text = String::new();
        loop {
            match self.text.next()? {
                c if quotes.contains(c) && !self.text.peek().is_some_and(|next| quotes.contains(next)) => {
                    return Some(text);
                }
                c if quotes.contains(c) || c == '`' && quotes == DOUBLE_QUOTES => {
                    text.push(self.text.next()?)
                }
                '$' if quotes == DOUBLE_QUOTES => text += &self.variable()?,
                c => text.push(c),
            }
        }
    }

    fn variable(&mut self) -> Option<String> {
        if self.text.eat("(") {
            return self.block(Some(')')).map(|()| UNKNOWN.into());
        }
        let is_name = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
        let (name, rest) = match self.text.0.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => self.text.0.split_at(self.text.0.find(|c| !is_name(c)).unwrap_or(self.text.0.len())),
        };
        self.text.0 = rest;
        let is_env = name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("env:"));
        let is_builtin = ["home", "pwd", "false"].iter().any(|known| name.eq_ignore_ascii_case(known));
        let value = if is_env || is_builtin { windows_variable(name) } else { UNKNOWN.into() };
        if value.starts_with(HOME) && rest.trim_start_matches(' ').starts_with('=') {
            self.steps.push(Step::NewHome);
        }
        Some(value)
    }
}
