//! Runs the fenced blocks.

use std::{env, fs};

use serde_json::{Deserializer, Value, json};
use stockade_harness::{Setting, installed};
use toml::Table;

use crate::assert_none;
use crate::page::{Block, Page, manual, top};
use crate::reader::Reader;

type Verdict = Result<(), String>;

const CONFIG: &str = "~/.config/stockade/config.toml";

fn failing_blocks(page: &Page, setting: Setting) -> Vec<String> {
    let reader = Reader::new(setting);
    let mut config = Table::new();
    let mut check = |block| try_block(page, block, &reader, &mut config).err();
    page.blocks.iter().filter_map(|block| Some(page.fault(block.line, check(block)?))).collect()
}

fn try_block(page: &Page, block: &Block, reader: &Reader, config: &mut Table) -> Verdict {
    if let Some(file) = block.markers("tested in ").next() {
        return is_tested_in(file, page, block);
    }
    let needs: Vec<_> = block.markers("needs:").flat_map(str::split_whitespace).collect();
    if block.markers("not run:").any(|reason| !reason.is_empty()) || !installed(&needs) {
        return Ok(());
    }
    block.markers("setup:").try_for_each(|script| reader.passes(script))?;
    match (block.language.as_str(), block.markers("file:").next()) {
        (language, Some(name)) => {
            reader.save(name, &block.text);
            if language == "toml" {
                reader.passes(&format!("stockade explain --policy {name}"))
            } else {
                Ok(())
            }
        }
        ("console", _) if block.markers("keeps running").next().is_some() => server(&block.text, reader),
        ("console", _) => console(&block.text, reader),
        ("sh", _) => reader.passes(&block.text),
        ("toml", _) => {
            reader.save(CONFIG, &block.text);
            let alone = reader.passes("stockade explain");
            merge(config, block.text.parse().map_err(|error| format!("{error}"))?);
            reader.save(CONFIG, &config.to_string());
            alone
        }
        ("json", _) => Deserializer::from_str(&block.text)
            .into_iter()
            .try_for_each(|value| message(&value.map_err(|error| error.to_string())?, reader)),
        ("text", _) => Ok(()),
        (language, _) => Err(format!("a block in `{language}` cannot be run, and has no marker")),
    }
}

fn is_tested_in(file: &str, page: &Page, block: &Block) -> Verdict {
    let squeezed = |text: &str| text.replace(char::is_whitespace, "");
    let test = fs::read_to_string(top().join(file)).map_err(|error| format!("{file}: {error}"))?;
    let knows = test.contains(&page.name) || squeezed(&test).contains(&squeezed(&block.text));
    if knows { Ok(()) } else { Err(format!("{file} neither names this page nor holds this block")) }
}

fn merge(config: &mut Table, more: Table) {
    for (key, value) in more {
        match (config.get_mut(&key), value) {
            (Some(toml::Value::Table(old)), toml::Value::Table(new)) => merge(old, new),
            (_, value) => drop(config.insert(key, value)),
        }
    }
}

/// Runs a transcript's commands in one shell, and compares what each prints.
fn console(text: &str, reader: &Reader) -> Verdict {
    let mut steps: Vec<(String, String)> = Vec::new();
    for line in text.split_inclusive('\n') {
        match (steps.last_mut(), line.strip_prefix("$ ")) {
            (Some((command, _)), _) if command.trim_end().ends_with(['\\', '|']) => *command += line,
            (_, Some(command)) => steps.push((command.into(), String::new())),
            (Some((_, shown)), None) => *shown += line,
            (None, None) => return Err("a transcript starts with `$ `".into()),
        }
    }
    // Each output is followed by its status, which is kept for a command that shows `$?`.
    let end = r#"status=$?; printf '\037%s\036' $status; (exit $status)"#;
    let script: String = steps.iter().map(|(command, _)| format!("{command}{end}\n")).collect();
    let printed = reader.shown(&reader.run(&format!("exec 2>&1\n{script}")).text());
    let mut results = printed.split('\x1e');
    for (command, shown) in steps {
        let result = results.next().unwrap_or_default();
        let Some((output, status)) = result.split_once('\x1f') else {
            return Err(format!("the shell ended at\n$ {command}{result}"));
        };
        if !matches(shown.trim_end(), output.trim_end()) || (shown.trim().is_empty() && status != "0") {
            return Err(format!(
                "the page has\n$ {command}{shown}but it exits {status} and prints\n{output}"
            ));
        }
    }
    Ok(())
}

fn server(text: &str, reader: &Reader) -> Verdict {
    let (command, shown) =
        text.strip_prefix("$ ").and_then(|text| text.split_once('\n')).ok_or("no command")?;
    let mut server = reader.world.spawn(&mut reader.shell(&format!("exec {command} 2>&1")));
    let printed: String = shown.lines().map(|_| reader.shown(&server.expect("\n")) + "\n").collect();
    if matches(shown, &printed) {
        Ok(())
    } else {
        Err(format!("the page has\n{text}but it prints\n{printed}"))
    }
}

/// Whether `text` is `pattern`, in which `...` stands for anything.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once("...") else { return pattern == text };
    let (middle, end) = pattern.rsplit_once("...").unwrap_or(("", pattern));
    let inside = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inside
        .and_then(|text| middle.split("...").try_fold(text, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}

/// Sends a request to `serve`, or starts the servers of an MCP host's settings.
fn message(value: &Value, reader: &Reader) -> Verdict {
    if value.get("jsonrpc").and(value.get("method")).and(value.get("id")).is_some() {
        return answers("stockade serve", value, reader);
    }
    let client = json!({"name": "docs", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    value["mcpServers"].as_object().into_iter().flatten().try_for_each(|(_, server)| {
        let words = [&server["command"]].into_iter().chain(server["args"].as_array().into_iter().flatten());
        answers(&words.map(Value::to_string).collect::<Vec<_>>().join(" "), &initialize, reader)
    })
}

fn answers(server: &str, request: &Value, reader: &Reader) -> Verdict {
    let mut server = reader.world.spawn(&mut reader.shell(&format!("{server} 2>&1; cat")));
    server.send(format!("{request}\n"));
    let answer = server.expect("\n");
    server.finish();
    let has_result =
        serde_json::from_str::<Value>(&answer).is_ok_and(|answer| answer.get("result").is_some());
    if has_result { Ok(()) } else { Err(format!("the server answers {answer}")) }
}

#[test]
fn every_example_does_what_its_page_shows() {
    let Some(setting) = Reader::setting() else { return };
    let wanted = env::var("STOCKADE_TEST_PAGE").unwrap_or_default();
    let pages: Vec<_> = manual().into_iter().filter(|page| page.name.contains(&wanted)).collect();
    assert!(!pages.is_empty(), "there is no page {wanted}");
    assert_none(pages.iter().flat_map(|page| failing_blocks(page, setting)));
}

#[test]
fn a_wrong_example_is_found() {
    let Some(setting) = Reader::setting() else { return };
    let rows = [
        (
            "",
            "console",
            "$ echo a b |\n  tr ' ' '\\n'\na\n...\n$ pwd; false\n/home/me/app\n$ echo $?\n1",
            true,
        ),
        ("", "console", "$ echo a\nb", false),
        ("", "console", "$ echo a; echo b >&2\na", false),
        ("", "console", "$ echo abc\na...c...c", false),
        ("", "console", "$ false", false),
        ("", "console", "$ exit", false),
        ("<!-- keeps running -->", "console", "$ tail -f README.md\nAnother app.", false),
        ("", "sh", "false\ntrue", false),
        ("<!-- setup: touch made -->", "sh", "test -f made", true),
        ("<!-- not run: it fails -->", "sh", "false", true),
        ("<!-- not run: it fails -->\n\nText.\n", "sh", "false", false),
        ("<!-- tested in LICENSE -->", "sh", "false", false),
        ("", "toml", "[mcp]\naskAnyHost = true", true),
        ("", "toml", "reed = []", false),
        ("<!-- file: policy.toml -->", "toml", "[mcp]\naskAnyHost = true", false),
        ("", "json", "{", false),
        ("", "json", r#"{"jsonrpc": "2.0", "id": 1, "method": "info"}"#, true),
        ("", "json", r#"{"jsonrpc": "2.0", "id": 1, "method": "other"}"#, false),
        ("", "json", r#"{"mcpServers": {"a": {"command": "stockade", "args": ["mpc"]}}}"#, false),
        ("", "python", "print(1)", false),
    ];
    for (marker, language, text, passes) in rows {
        let page = Page::parse("docs/a.md", &format!("{marker}\n```{language}\n{text}\n```\n"));
        let faults = failing_blocks(&page, setting);
        assert_eq!(faults.is_empty(), passes, "{marker} {text}: {faults:?}");
    }
}
