//! The manual is true: its examples run, its links lead somewhere, and its flags exist.
//!
//! A page's blocks run in order for one fresh user, with no network but a loopback of their own. Each starts in
//! `/home/me/app`, a repository with one commit. `STOCKADE_TEST_PAGE=policy` runs one page's.
//!
//! | Language | The block |
//! |---|---|
//! | `console` | Runs each `$` line, which a final `\` or `\|` continues. What follows is its output, in which `...` stands for anything. A command that shows none must exit 0. |
//! | `sh` | Passes under `bash -e`. |
//! | `toml` | Loads as the config file, and is part of it for the page's later blocks. |
//! | `json` | Parses. A JSON-RPC request gets a result from `serve`, and each of `mcpServers` starts. |
//! | `text` | Is a synopsis or a diagram. |
//!
//! Any other block fails, unless a marker excuses it. Markers are comments of one line, right above their block:
//!
//! | Marker | Meaning |
//! |---|---|
//! | `<!-- not run: REASON -->` | It needs another system, the internet or an installation. |
//! | `<!-- tested in PATH -->` | That file, which names the page or holds the block, tests it. |
//! | `<!-- needs: pwsh node -->` | It is skipped without these programs. |
//! | `<!-- setup: SHELL TEXT -->` | This runs first. |
//! | `<!-- keeps running -->` | Its one command is a server, which is ended once it has printed the lines shown. |
//! | `<!-- file: NAME -->` | It is saved under this name. TOML must then load as a policy file. |
//! | `<!-- other flags: --no-sandbox -->` | Anywhere: these flags on this page are not those of this system's stockade. |
#![cfg(target_os = "linux")]

mod examples;
mod flags;
mod library;
mod links;
mod page;
mod reader;

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(
        faults.is_empty(),
        "crates/stockade/tests/docs/main.rs has the rules.\n\n{}\n",
        faults.join("\n\n")
    );
}
