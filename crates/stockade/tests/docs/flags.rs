//! The flags in the manual, against those in `--help`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::LazyLock;

use crate::assert_none;
use crate::page::{Page, manual};

/// The long flags of `stockade`, `stockade run`, `stockade flow add` and so on.
static FLAGS: LazyLock<BTreeMap<String, BTreeSet<String>>> = LazyLock::new(|| {
    let mut found = BTreeMap::new();
    let mut pending = vec!["stockade".to_owned()];
    while let Some(command) = pending.pop() {
        let mut help = Command::new(env!("CARGO_BIN_EXE_stockade"));
        let help = help.args(command.split(' ').skip(1)).arg("--help").output().unwrap().stdout;
        let help = String::from_utf8(help).unwrap();
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        pending.extend(names.map(|name| format!("{command} {name}")));
        let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
        let flags = options.filter_map(|line| line.split_whitespace().find_map(flag));
        found.insert(command, flags.map(String::from).collect());
    }
    found
});

/// The flag in a word such as `[--json]` or `--env=A`.
fn flag(word: &str) -> Option<&str> {
    let word = word.trim_start_matches(['[', '(']);
    let name = word.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-').next()?;
    name.strip_prefix("--")?.starts_with(char::is_alphabetic).then_some(name)
}

/// Each flag that `code` gives to stockade, with the command that takes it, if the code names one.
fn mentions(code: &str, is_span: bool) -> Vec<(Option<String>, String)> {
    let mut found = Vec::new();
    // A span such as `--read PATH` or `explain --path` speaks of stockade without naming it.
    let first = code.split_whitespace().next().unwrap_or_default();
    let mut command =
        (is_span && FLAGS.contains_key(&format!("stockade {first}"))).then(|| "stockade".into());
    let mut is_ours = command.is_some() || (is_span && flag(first).is_some());
    // After cargo's `-p`, the name is the crate's.
    for word in code.replace("-p stockade", "").split_whitespace() {
        let deeper = command.as_ref().map(|command| format!("{command} {word}"));
        if word == "stockade" {
            (is_ours, command) = (true, Some(word.into()));
        } else if matches!(word.trim_start_matches('('), "--" | "-c" | "|" | "&&" | "#")
            || word.ends_with(';')
        {
            (is_ours, command) = (false, None);
        } else if let Some(deeper) = deeper.filter(|deeper| FLAGS.contains_key(deeper)) {
            command = Some(deeper);
        } else if let Some(flag) = flag(word).filter(|_| is_ours) {
            found.push((command.clone(), flag.to_owned()));
        }
    }
    found
}

/// [`mentions`] in a page's spans and in the commands of its blocks, by line.
fn mentions_in(page: &Page) -> Vec<(usize, Option<String>, String)> {
    let mut found = Vec::new();
    let mut add = |line, code: &str, is_span| {
        found.extend(mentions(code, is_span).into_iter().map(|(command, flag)| (line, command, flag)));
    };
    page.spans.iter().for_each(|(line, span)| add(*line, span, true));
    for block in &page.blocks {
        let text = block.text.replace("\\\n", " ");
        let commands = text.lines().filter(|line| block.language != "console" || line.starts_with("$ "));
        commands.for_each(|command| add(block.line, command, false));
    }
    found
}

fn unknown_flags(page: &Page) -> Vec<String> {
    let mut faults = Vec::new();
    for (line, command, flag) in mentions_in(page) {
        let exists = match &command {
            Some(command) => FLAGS[command].contains(&flag),
            None => FLAGS.values().any(|flags| flags.contains(&flag)),
        };
        if !exists && !page.other_flags.contains(&flag) {
            faults.push(
                page.fault(line, format_args!("{} has no {flag}", command.as_deref().unwrap_or("stockade"))),
            );
        }
    }
    faults
}

#[test]
fn every_flag_in_the_manual_exists() {
    assert_none(manual().iter().flat_map(unknown_flags));
}

#[test]
fn a_flag_that_is_missing_or_misplaced_is_found() {
    let text = "`--read PATH`, `npm ci --prefix`, `--raed`, `explain --trace`, `--no-sandbox`\n\n\
        <!-- other flags: --no-sandbox -->\n\
        ```sh\nstockade flow run a --json \\\n  --yes\nstockade run [--trace] -- cargo test --offline\n```";
    let expected = [
        "a.md:1: stockade has no --raed",
        "a.md:1: stockade explain has no --trace",
        "a.md:4: stockade flow run has no --yes",
    ];
    assert_eq!(unknown_flags(&Page::parse("a.md", text)), expected);
}
