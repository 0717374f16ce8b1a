//! The fixed list of settings that can make git run no program, and the judging of a config by it.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use super::config::{self, Entry};
use super::remotes::Url;
use crate::resolve::{Resolver, covers};
use crate::{Access, Plan, Source};

/// What an inert key may be set to.
#[derive(Clone, Copy, PartialEq)]
enum Value {
    Boolean,
    /// Letters and digits.
    Word,
    /// A ref, a refspec or a pattern.
    Name,
    Text,
    Url,
    /// A remote's name, which git takes for a URL if there is no such remote.
    Remote,
}

/// A section, whether its keys stand under a subsection, and those that a command may change.
const CHANGEABLE: [(&str, bool, &str, Value); 33] = [
    ("branch", true, "remote pushremote", Value::Remote),
    ("branch", true, "merge vscode-merge-base gh-merge-base", Value::Name),
    ("branch", true, "github-pr-base-branch github-pr-owner-number", Value::Name),
    ("branch", true, "rebase", Value::Word),
    ("branch", true, "description", Value::Text),
    ("remote", true, "url pushurl", Value::Url),
    ("remote", true, "fetch gh-resolved glab-resolved", Value::Name),
    ("remote", true, "tagopt", Value::Text),
    ("remote", true, "prune followremotehead", Value::Word),
    ("remote", false, "pushdefault", Value::Remote),
    ("submodule", true, "url", Value::Url),
    ("submodule", true, "active", Value::Boolean),
    ("submodule", true, "update ignore", Value::Word),
    ("submodule", true, "branch", Value::Name),
    ("submodule", false, "active", Value::Name),
    ("user", false, "name email", Value::Text),
    ("core", false, "filemode quotepath longpaths sparsecheckout sparsecheckoutcone", Value::Boolean),
    ("core", false, "autocrlf eol safecrlf", Value::Word),
    ("advice", false, "detachedhead", Value::Boolean),
    ("blame", false, "ignorerevsfile", Value::Name),
    ("color", false, "ui", Value::Word),
    ("gc", false, "auto", Value::Word),
    ("index", false, "sparse", Value::Boolean),
    ("maintenance", false, "auto strategy", Value::Word),
    ("notes", false, "displayref rewriteref", Value::Name),
    ("fetch", false, "prune", Value::Boolean),
    ("init", false, "defaultbranch", Value::Name),
    ("lfs", false, "repositoryformatversion", Value::Word),
    ("merge", false, "ff conflictstyle", Value::Word),
    ("pull", false, "ff rebase", Value::Word),
    ("push", false, "default autosetupremote followtags", Value::Word),
    ("rebase", false, "autosquash autostash updaterefs", Value::Boolean),
    ("rerere", false, "enabled autoupdate", Value::Boolean),
];

/// What may also stay in a repository that a command has made.
const IN_NEW_REPOSITORIES: [(&str, bool, &str, Value); 8] = [
    ("core", false, "bare symlinks ignorecase precomposeunicode", Value::Boolean),
    ("core", false, "repositoryformatversion logallrefupdates sharedrepository", Value::Word),
    ("extensions", false, "objectformat refstorage relativeworktrees worktreeconfig", Value::Word),
    ("remote", true, "mirror promisor", Value::Boolean),
    ("remote", true, "partialclonefilter", Value::Name),
    ("receive", false, "denynonfastforwards", Value::Boolean),
    ("commit", false, "gpgsign", Value::Boolean),
    ("tag", false, "gpgsign", Value::Boolean),
];

fn value_in(table: &[(&str, bool, &str, Value)], entry: &Entry) -> Option<Value> {
    let is_its_row = |(section, has_subsection, keys, _): &&(&str, bool, &str, Value)| {
        (*section, *has_subsection) == (&*entry.section, entry.subsection.is_some())
            && keys.split(' ').any(|key| key == entry.key)
    };
    table.iter().find(is_its_row).map(|row| row.3)
}

fn fits(entry: &Entry, kind: Value, is_sound_path: impl Fn(&Path) -> bool) -> bool {
    let is_name = |text: &[u8]| !text.starts_with(b"-") && !text.iter().any(u8::is_ascii_control);
    // git makes a path of a submodule's name.
    let climbs =
        |name: &[u8]| name.split(|byte| b"/\\".contains(byte)).any(|part| matches!(part, b"" | b".."));
    if entry.subsection.as_deref().is_some_and(|name| !is_name(name) || climbs(name)) {
        return false;
    }
    let Some(value) = entry.value.as_deref() else { return kind == Value::Boolean };
    match (kind, Url::of(value)) {
        (Value::Boolean, _) => entry.boolean().is_some(),
        (Value::Word, _) => value.iter().all(u8::is_ascii_alphanumeric),
        (Value::Name, _) => is_name(value),
        (Value::Text, _) | (Value::Url | Value::Remote, Url::Network) => true,
        (Value::Url | Value::Remote, Url::Local(path)) => is_sound_path(&path),
        (Value::Url | Value::Remote, Url::Other) => false,
    }
}

/// Whether a remote's path may lead through a private folder or `/proc`, where the audit does not look.
/// Only its names count: where it starts, and what its links are, can change afterwards.
fn is_beyond_the_audit(path: &Path, plan: &Plan) -> bool {
    let private = &plan.private;
    // Those of earlier runs count too. The ephemeral ones lie a level deeper.
    let state = private.root.ancestors().skip(1).find(|it| !it.ends_with("once")).and_then(Path::file_name);
    let (mut names, mut may_be_at_root) = (Vec::new(), false);
    for part in path.components() {
        match part {
            Component::Normal(name) if may_be_at_root && (name == "proc" || name == "dev") => return true,
            Component::Normal(name) => names.push(Some(name)),
            Component::ParentDir => drop(names.pop()),
            _ => {}
        }
        may_be_at_root = matches!(part, Component::RootDir | Component::ParentDir);
        if let [.., above, _, last] = names[..]
            && (above == state || above.is_some_and(|name| name == "once"))
            && [private.home.file_name(), private.temp.file_name()].contains(&last)
        {
            return true;
        }
    }
    plan.rule_for(path).is_some_and(|rule| rule.source == Source::Private)
}

/// The audit follows no remote that is named in such a file.
fn is_per_worktree(config: &Path) -> bool {
    config.ends_with("config.worktree")
}

/// Whether a setting may stay in a repository that no plan protects. The audit follows its local remotes.
pub(super) fn is_harmless(entry: &Entry, file: &Path, plan: &Plan) -> bool {
    let kind = match is_per_worktree(file) {
        true if entry.subsection.is_some() || *entry.section == *"remote" => None,
        // It outranks the config of the user's repository, so it gets no more than that does.
        true => value_in(&CHANGEABLE, entry),
        false if entry.key == "gpgsign" && plan.git.user_signs && entry.boolean() != Some(true) => None,
        false => value_in(&CHANGEABLE, entry).or_else(|| value_in(&IN_NEW_REPOSITORIES, entry)),
    };
    kind.is_some_and(|kind| fits(entry, kind, |path| !is_beyond_the_audit(path, plan)))
}

/// The keys that keep the protected config at `path` from being changed from `old` to `new`.
pub fn refused_keys(plan: &Plan, path: &Path, old: &[u8], new: &[u8]) -> Vec<String> {
    let git_dirs = plan.git.git_dirs.iter().filter(|git_dir| covers(&git_dir.common, path));
    let tops: Vec<&Path> = git_dirs.filter_map(|git_dir| git_dir.top.as_deref()).collect();
    // A local remote must lie where the audit will look, or be one that the command can only read.
    let is_sound = |remote: &Path| {
        Resolver::default().resolve(&tops.first().unwrap_or(&path).join(remote)).is_ok_and(|found| {
            !is_beyond_the_audit(remote, plan)
                && !found.links.iter().any(|link| link.path.starts_with("/proc"))
                && (plan.shared_root(&found.path).is_some()
                    || (plan.access(&found.path) == Access::Read && found.kind != crate::Kind::Missing))
        })
    };
    refused(old, new, |remote| !is_per_worktree(path) && is_sound(remote))
}

pub(super) fn refused(old: &[u8], new: &[u8], is_sound_path: impl Fn(&Path) -> bool) -> Vec<String> {
    let Some(new) = config::parse_whole(new) else { return vec!["(text that is not plain config)".into()] };
    let by_kind = |entries: Vec<Entry>| -> (Vec<Entry>, Vec<Entry>) {
        entries.into_iter().partition(|entry| value_in(&CHANGEABLE, entry).is_some())
    };
    let ((old_open, old_fixed), (new_open, mut new_fixed)) = (by_kind(config::parse(old)), by_kind(new));
    // `git sparse-checkout` turns this on. Then these two would also hold in the linked worktrees.
    let switch = Entry::new("extensions", "worktreeconfig", b"true");
    let forbids = |entry: &Entry| {
        entry.is("extensions", "worktreeconfig")
            || entry.is("core", "worktree")
            || (entry.is("core", "bare") && entry.boolean() != Some(false))
    };
    if !old_fixed.iter().any(forbids) {
        new_fixed.retain(|entry| *entry != switch);
    }
    // A value that the user has set may move, as it does when a remote is renamed.
    let had: BTreeSet<_> = old_open.iter().map(|entry| (&entry.section, &entry.key, &entry.value)).collect();
    let stood: BTreeSet<&Entry> = old_open.iter().collect();
    let is_unfit = |entry: &&Entry| {
        let has_moved = had.contains(&(&entry.section, &entry.key, &entry.value));
        let kind = value_in(&CHANGEABLE, entry).map(|kind| if has_moved { Value::Text } else { kind });
        !stood.contains(entry) && !kind.is_some_and(|kind| fits(entry, kind, &is_sound_path))
    };
    let mut keys: BTreeSet<String> = new_open.iter().filter(is_unfit).map(Entry::name).collect();
    let [before, after] = [&old_fixed, &new_fixed].map(BTreeSet::from_iter);
    keys.extend(before.symmetric_difference(&after).map(|entry| entry.name()));
    if keys.is_empty() && old_fixed != new_fixed {
        // The last of two values wins, so their order counts.
        let same = old_fixed.iter().zip(&new_fixed).take_while(|(old, new)| old == new).count();
        keys.extend(new_fixed.get(same).or(old_fixed.get(same)).map(Entry::name));
    }
    keys.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str =
        "[core]\n\tbare = false\n\tpager = a\n\tpager = b\n[remote \"own\"]\n\turl = helper::x\n";

    fn judged(new: &str) -> String {
        refused(OLD.as_bytes(), new.as_bytes(), |path| path.ends_with("sound")).join(" ")
    }

    #[test]
    fn only_inert_settings_can_be_added() {
        let rows = [
            ("[branch \"a/b\"]\nremote = git@host:a/b\nmerge = refs/heads/a", ""),
            ("[user]\r\nname = \"Zoë [x] = y\"\r\n", ""),
            ("[remote \"a\"]\nurl = https://u@host:1/a\npushurl = ssh://host/a\nurl = sound", ""),
            ("[remote \"a\"]\nurl = ext::sh -c x", "remote.a.url"),
            ("[remote \"a\"]\nurl = helper://x", "remote.a.url"),
            ("[remote \"a\"]\nurl = ssh://-oProxyCommand=x/a", "remote.a.url"),
            ("[remote \"a\"]\nurl = ssh://%2doProxyCommand/a", "remote.a.url"),
            ("[remote \"a\"]\nurl = `x`@host:a", "remote.a.url"),
            ("[remote \"a\"]\nurl = file:///a@[b]/sound", "remote.a.url"),
            ("[remote \"a\"]\nurl = elsewhere", "remote.a.url"),
            ("[remote \"a\"]\nuploadpack = x\nvcs = y", "remote.a.uploadpack remote.a.vcs"),
            ("[branch \"a\"]\nremote = ext::x", "branch.a.remote"),
            ("[submodule \"a\"]\nupdate = !x", "submodule.a.update"),
            ("[submodule \"../a\"]\nactive", "submodule.../a.active"),
            ("[user] name = a\n[Core]fsMonitor = x", "core.fsmonitor"),
            ("[extensions]\nworktreeConfig = true", ""),
            ("[extensions]\nworktreeConfig = false", "extensions.worktreeconfig"),
            ("[include]\npath = x", "include.path"),
            ("[commit]\ngpgsign = false", "commit.gpgsign"),
            ("[core]\nfilemode = perhaps", "core.filemode"),
            ("[core]\npager = a", "core.pager"),
            ("[remote \"a.uploadpack\0\"]\nfetch = x", "(text that is not plain config)"),
            ("[user", "(text that is not plain config)"),
        ];
        for (added, expected) in rows {
            assert_eq!(judged(&format!("{OLD}{added}")), expected, "{added}");
        }
    }

    #[test]
    fn other_settings_stay_as_they_are_and_in_their_order() {
        assert_eq!(judged(&OLD.replace("\"own\"", "\"renamed\"")), "");
        assert_eq!(judged(&OLD.replace("\turl = helper::x\n", "")), "");
        assert_eq!(judged(&OLD.replace("\tbare = false\n", "")), "core.bare");
        assert_eq!(judged(&OLD.replace("a\n\tpager = b", "b\n\tpager = a")), "core.pager");
    }
}
