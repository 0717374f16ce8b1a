//! Protects again what the host has replaced: stops the tree, mounts, and makes sure that no way around the
//! mounts is left before the tree goes on.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use stockade_policy::{Access, Kind, Plan, Rule, Source, covers};

use super::Mounter;
use super::exposure::{Config, MOMENT};
use super::standstill::Standstill;
use crate::DenialKind::{self, Exposed, Unmended};

/// What stays exposed, or may have been written. If there is any, the tree has been killed.
pub(super) fn cover_again<'a>(
    plan: &'a Plan,
    mounter: &Mounter,
    uncovered: &[&'a Rule],
    configs: &mut [Config],
) -> Vec<(DenialKind, &'a Path)> {
    let mut tree = Standstill::begin();
    let mut faults = Vec::new();
    for rule in uncovered {
        let parted =
            configs.iter_mut().filter(|it| it.path == rule.path).try_for_each(Config::part_from_links);
        if !cover(plan, mounter, rule) || parted.is_err() {
            faults.push((Exposed, &*rule.path));
        }
    }
    let held_configs = configs.iter().filter(|it| it.is_held()).filter_map(|it| plan.rule_for(&it.path));
    let at_stake: Vec<&Rule> = uncovered.iter().copied().chain(held_configs).collect();
    let mut held = held_by(tree.as_ref(), plan, &at_stake);
    for config in configs {
        let Some(rule) = at_stake.iter().find(|rule| rule.path == config.path) else { continue };
        // A handle is enough to make one.
        let has_link = config.is_held() && rule.path.metadata().is_ok_and(|it| it.nlink() > 1);
        let is_held = held.extract_if(.., |it| it == rule).count() > 0;
        faults.extend(has_link.then_some((Unmended, &*rule.path)));
        faults.extend((!config.note_handle(is_held) || has_link).then_some((Exposed, &*rule.path)));
    }

    // A watcher reads a file as soon as it changes. It may finish, as long as the file stays as it is.
    // So may a git that reads the main worktree's `HEAD` or index, which the host replaces all day.
    let is_plain = |rule: &&Rule| {
        (rule.kind, rule.access) == (Kind::File, Access::Read)
            && (rule.source != Source::Git || rule.path.ends_with("HEAD") || rule.path.ends_with("index"))
    };
    let before: Vec<_> = held.iter().map(|&rule| (rule, change_time(&rule.path))).collect();
    let deadline = Instant::now() + MOMENT;
    while faults.is_empty() && !held.is_empty() && held.iter().all(is_plain) && Instant::now() < deadline {
        drop(tree);
        std::thread::sleep(Duration::from_millis(5));
        tree = Standstill::begin();
        held = held_by(tree.as_ref(), plan, &held);
        let changed = before.iter().filter(|(rule, time)| change_time(&rule.path) != *time);
        faults.extend(changed.map(|(rule, _)| (Exposed, &*rule.path)));
    }
    for rule in held {
        // What is in it may be the host's or the command's.
        faults.extend((rule.source == Source::Git).then_some((Unmended, &*rule.path)));
        faults.push((Exposed, &rule.path));
    }
    tree.filter(|_| !faults.is_empty()).into_iter().for_each(Standstill::kill);
    faults
}

/// Those of the rules beneath which the tree has a writable handle. One that could not be stopped may have any.
fn held_by<'a>(tree: Option<&Standstill>, plan: &Plan, rules: &[&'a Rule]) -> Vec<&'a Rule> {
    let Some(tree) = tree else { return rules.to_vec() };
    let handles = tree.handles(|path| plan.rule_for(path).is_some_and(|rule| rules.contains(&rule)));
    rules.iter().copied().filter(|&rule| handles.iter().any(|it| plan.rule_for(it) == Some(rule))).collect()
}

fn change_time(path: &Path) -> Option<(i64, i64)> {
    path.metadata().ok().map(|it| (it.ctime(), it.ctime_nsec()))
}

fn cover(plan: &Plan, mounter: &Mounter, rule: &Rule) -> bool {
    let covered = mounter.cover(&rule.path, rule.access);
    // The host may have replaced the folders above it too.
    let pins = plan.pins.iter().map(|(pin, _)| pin).filter(|pin| covers(pin, &rule.path));
    pins.filter(|pin| covered.is_ok() && !is_pinned(pin))
        .for_each(|pin| _ = mounter.cover(pin, Access::Write));
    matches!(covered, Ok(()) | Err(Errno::NOENT))
}

/// Removing a folder that is a mount point fails before the kernel looks whether it is empty, as this one is not.
fn is_pinned(folder: &Path) -> bool {
    rustix::fs::rmdir(folder) != Err(Errno::NOTEMPTY)
}
