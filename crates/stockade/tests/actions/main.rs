//! `stockade action`, as its users call it.
#![cfg(target_os = "linux")]

mod archives;
mod confinement;
mod data;
mod door;
mod files;
mod machine;
mod processes;
mod replacing;

use std::cell::RefCell;
use std::collections::HashSet;
use std::process::Command;

use serde_json::Value;
use stockade_harness::{Output, World, each};

/// Runs `case` in the first setting: only `startProcess` depends on the isolation.
fn once(case: impl Fn(&World)) {
    once_per(|_| 0, case);
}

fn each_user(case: impl Fn(&World)) {
    once_per(|world| world.setting.uid, case);
}

fn once_per(key: fn(&World) -> u32, case: impl Fn(&World)) {
    let seen = RefCell::new(HashSet::new());
    each(|world| {
        if seen.borrow_mut().insert(key(world)) {
            case(world);
        }
    });
}

/// `line` is the action's name and any flags.
fn words(world: &World, line: &str, parameters: &Value) -> Vec<String> {
    let mut words = world.stockade_words("action", line);
    words.extend(["--params".into(), world.expand(&parameters.to_string())]);
    words
}

fn command(world: &World, line: &str, parameters: &Value) -> Command {
    world.command(&words(world, &format!("{line} --yes --json"), parameters))
}

trait Act {
    fn act(&self, line: &str, parameters: Value) -> Output;

    #[track_caller]
    fn answer(&self, line: &str, parameters: Value) -> Value {
        let output = self.act(line, parameters);
        assert_eq!((output.code, &*output.stderr), (Some(0), ""), "{line}: {output:?}");
        output.json()
    }

    /// The value of a complete answer.
    #[track_caller]
    fn value(&self, line: &str, parameters: Value) -> Value {
        let mut answer = self.answer(line, parameters);
        assert_eq!(answer["truncated"], false, "{line}");
        answer["value"].take()
    }

    #[track_caller]
    fn fails(&self, line: &str, parameters: Value, code: &str, cause: &str) {
        let (shown, output) = (format!("{line} {:.300}", parameters.to_string()), self.act(line, parameters));
        let (error, status) = (&output.json()["error"], if code == "timedOut" { 124 } else { 125 });
        assert_eq!((output.code, error["code"].as_str()), (Some(status), Some(code)), "{shown}: {output:?}");
        assert!(output.stderr.contains(cause) && !output.leaks(), "{shown}: {output:?}");
    }

    #[track_caller]
    fn denies(&self, line: &str, parameters: Value) {
        self.fails(line, parameters, "policyDenied", "");
    }
}

trait Prepare {
    fn configure(&self, table: &str);

    fn write_bytes(&self, path: &str, bytes: impl AsRef<[u8]>);
}

impl Act for World {
    fn act(&self, line: &str, parameters: Value) -> Output {
        self.output(&mut command(self, line, &parameters))
    }
}

impl Prepare for World {
    fn configure(&self, table: &str) {
        self.write("@home/.config/stockade/config.toml", &format!("[actions]\n{table}\n"));
    }

    fn write_bytes(&self, path: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(path), bytes).unwrap();
        self.own(path);
    }
}

/// One key of each row.
fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

/// `text` as Windows PowerShell saves it.
fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Every path in the workspace.
fn tree(world: &World) -> String {
    world.host("find . -mindepth 1 -printf '%P\\n' | LC_ALL=C sort | paste -sd ' '")
}
