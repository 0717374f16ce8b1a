//! What the tests need from a Markdown page.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    /// Its path from the top of the repository.
    pub name: String,
    pub blocks: Vec<Block>,
    /// Inline code, each with its line.
    pub spans: Vec<(usize, String)>,
    /// The targets of links and images, each with its line.
    pub links: Vec<(usize, String)>,
    pub anchors: Vec<String>,
    pub other_flags: Vec<String>,
}

pub struct Block {
    pub line: usize,
    pub language: String,
    pub text: String,
    comments: Vec<String>,
}

impl Block {
    /// What follows `name` in each marker that starts with it.
    pub fn markers(&self, name: &str) -> impl Iterator<Item = &str> {
        self.comments.iter().filter_map(move |comment| comment.strip_prefix(name)).map(str::trim)
    }
}

pub fn top() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The pages at the top of the repository and in `docs`.
pub fn manual() -> Vec<Page> {
    let mut names = Vec::new();
    for folder in ["", "docs/"] {
        let entries = fs::read_dir(top().join(folder)).unwrap();
        names.extend(entries.map(|entry| format!("{folder}{}", entry.unwrap().file_name().display())));
    }
    names.retain(|name| name.ends_with(".md"));
    names.sort();
    names.iter().map(|name| Page::read(name)).collect()
}

impl Page {
    pub fn read(name: &str) -> Self {
        Self::parse(name, &fs::read_to_string(top().join(name)).unwrap())
    }

    pub fn parse(name: &str, text: &str) -> Self {
        let mut page = Self { name: name.into(), ..Self::default() };
        let mut comments = Vec::new();
        // The text since the start of the current heading or block.
        let mut content = String::new();
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || text[..range.start].matches('\n').count() + 1;
            match event {
                Event::Html(html) => {
                    let comment = html.trim().trim_start_matches("<!--").trim_end_matches("-->").trim();
                    match comment.strip_prefix("other flags:") {
                        Some(flags) => page.other_flags.extend(flags.split_whitespace().map(String::from)),
                        None => comments.push(comment.to_owned()),
                    }
                }
                Event::Start(Tag::CodeBlock(kind)) => {
                    let language =
                        if let CodeBlockKind::Fenced(name) = kind { name.into() } else { "".into() };
                    let comments = std::mem::take(&mut comments);
                    page.blocks.push(Block { line: line(), language, text: String::new(), comments });
                    content.clear();
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().text = content.clone(),
                Event::Start(Tag::Heading { .. }) => content.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&content)),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push((line(), dest_url.into()));
                }
                Event::Code(code) => {
                    content += &code;
                    page.spans.push((line(), code.into()));
                }
                Event::Text(text) => content += &text,
                // A marker that is not right above a block excuses none.
                Event::End(TagEnd::Paragraph | TagEnd::Table) => comments.clear(),
                _ => {}
            }
        }
        page
    }

    pub fn fault(&self, line: usize, what: impl std::fmt::Display) -> String {
        format!("{}:{line}: {what}", self.name)
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = |letter: char| letter.is_alphanumeric() || " -_".contains(letter);
    heading.to_lowercase().replace(|letter| !kept(letter), "").replace(' ', "-")
}
