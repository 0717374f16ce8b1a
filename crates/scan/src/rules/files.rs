//! Programs that destroy folders and disks.

use std::path::Path;

use super::{Call, Finding, abbreviates};
use crate::Concern;
use crate::place::{Stake, is_disk};
use crate::read::{Dialect, UNKNOWN, program_name};

const REMOVERS: [&str; 7] = ["rm", "remove-item", "ri", "del", "erase", "rd", "rmdir"];
const DISK_WRITERS: [&str; 7] = ["mkfs", "mke2fs", "mkswap", "wipefs", "blkdiscard", "shred", "tee"];
const OTHERS: [&str; 9] =
    ["find", "chmod", "chown", "chgrp", "dd", "diskutil", "format", "format-volume", "clear-disk"];
/// Folders that tools make again. `target` and `dist` are not among them, since people use those names too.
const CACHES: [&str; 6] =
    ["node_modules", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox"];

pub fn is_known(name: &str) -> bool {
    [&REMOVERS[..], &DISK_WRITERS, &OTHERS].iter().any(|names| names.contains(&name))
}

pub fn erases_a_disk() -> Finding {
    Finding::new(Concern::Catastrophe, "overwrites a disk")
}

pub fn judge(call: &Call) -> Option<Finding> {
    let is_drive = |word: &str| matches!(word.as_bytes(), [_, b':'] | [_, b':', b'\\']);
    let erases = match call.name {
        name if REMOVERS.contains(&name) => return remove(call),
        "find" => return find(call),
        "chmod" | "chown" | "chgrp" if call.has_letter(&['R']) || call.has("--recursive") => {
            return catastrophe(call, call.operands().skip(1), "changes the owner or mode of all in");
        }
        "dd" => call.args.iter().filter_map(|arg| arg.strip_prefix("of=")).any(is_disk),
        "wipefs" if !call.has_letter(&['a', 'o']) && !call.has("--all") => false,
        "format" => call.operands().any(is_drive),
        "format-volume" | "clear-disk" => true,
        "diskutil" => call.operands().next().is_some_and(|verb| {
            ["erasedisk", "erasevolume", "zerodisk", "secureerase"].contains(&verb.to_lowercase().as_str())
        }),
        name => DISK_WRITERS.contains(&name.split('.').next()?) && call.operands().any(is_disk),
    };
    erases.then(erases_a_disk)
}

fn catastrophe<'a>(call: &Call, mut targets: impl Iterator<Item = &'a str>, verb: &str) -> Option<Finding> {
    targets.find_map(|target| match call.place.stake(target, call.dialect) {
        Stake::Vital(what) if !target.is_empty() => {
            Some(Finding::new(Concern::Catastrophe, format!("{verb} {what}")))
        }
        _ => None,
    })
}

/// With `is_filtered`, only some of what lies in the targets is deleted.
fn deletion(call: &Call, targets: &[&str], is_filtered: bool) -> Option<Finding> {
    let is_cache = |target: &str| {
        Path::new(target).file_name().is_some_and(|name| CACHES.iter().any(|cache| name == *cache))
    };
    let is_regretted =
        |target: &&str| !is_cache(target) && call.place.stake(target, call.dialect) != Stake::Nothing;
    let regret = || Finding::new(Concern::Destructive, "deletes files recursively");
    catastrophe(call, targets.iter().copied().filter(|_| !is_filtered), "deletes")
        .or_else(|| targets.iter().any(is_regretted).then(regret))
}

fn remove(call: &Call) -> Option<Finding> {
    let is_powershell = call.dialect == Dialect::PowerShell;
    // On Unix, PowerShell's `rm` is the program. `-Force` holds an `r` and is none of its options.
    let is_unix_option = |arg: &str| {
        let letters = arg.strip_prefix('-').filter(|letters| letters.chars().all(|c| "rRfidvIx".contains(c)));
        letters.is_some_and(|letters| letters.contains(['r', 'R']))
            || arg.len() > 2 && "--recursive".starts_with(arg)
    };
    let is_recursive = call.name == "rm" && call.options().any(is_unix_option)
        || is_powershell && call.options().any(|arg| abbreviates(arg, "-recurse"))
        || call.dialect == Dialect::Cmd && call.has("/s");
    if !is_recursive {
        return None;
    }
    let filters = ["-filter", "-include"];
    let takes_value = |arg: &str| {
        let others = ["-exclude", "-erroraction", "-ea", "-errorvariable"];
        is_powershell && arg.len() > 2 && filters.iter().chain(&others).any(|name| abbreviates(arg, name))
    };
    let mut targets: Vec<&str> = call.operands_without(takes_value).collect();
    let unknown = UNKNOWN.to_string();
    if call.is_fed || is_powershell && targets.is_empty() {
        targets.push(&unknown);
    }
    deletion(call, &targets, filters.iter().any(|name| call.has_parameter(name)))
}

fn find(call: &Call) -> Option<Finding> {
    let args = call.args.iter().map(String::as_str).skip_while(|arg| ["-H", "-L", "-P"].contains(arg));
    let args: Vec<&str> = args.collect();
    let (starts, tests) = args.split_at(args.iter().position(|arg| arg.starts_with(['-', '(', '!']))?);
    let runs_rm = |at: usize| tests.get(at + 1).is_some_and(|program| program_name(program) == "rm");
    let deletes = |at: &usize| tests[*at] == "-delete" || tests[*at].starts_with("-exec") && runs_rm(*at);
    let before = &tests[..(0..tests.len()).find(deletes)?];
    let is_filter =
        |test: &&str| test.starts_with('-') && !["-mindepth", "-depth", "-xdev", "-type"].contains(test);
    deletion(call, if starts.is_empty() { &["."] } else { starts }, before.iter().any(is_filter))
}
