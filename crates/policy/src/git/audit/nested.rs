//! Audits the repositories that no plan protects, and that the host's git would go into by itself.

use std::collections::BTreeSet;
use std::fs::FileType;
use std::path::{Path, PathBuf};

use super::own::valid_head;
use super::{Audit, Depth, Mend, is_too_long};
use crate::Kind;
use crate::git::config::{self, Entry};
use crate::git::disk::{self, Stamp};
use crate::git::layout::MAX_ENTRIES;
use crate::git::{inert, path_from};

impl Audit<'_> {
    /// Queues the folders in which `git status` would start another git. `before` is the index's old stamp.
    pub(super) fn gitlinks(&mut self, top: &Path, git_dir: &Path, hash_length: usize, before: Option<Stamp>) {
        let index = git_dir.join("index");
        // On Windows a command can set the time in a stamp.
        let began = self.began;
        let is_unchanged = |stamp: Stamp| Some(stamp) == before || (cfg!(unix) && stamp.is_settled_by(began));
        let found = if self.is_late() {
            Ok(Vec::new())
        } else {
            self.memo.gitlinks(&index, hash_length, is_unchanged)
        };
        let names = self.checked(&index, found).unwrap_or_default();
        if self.depth == Depth::Foremost && names.len() > MAX_ENTRIES {
            return self.set_aside(&index);
        }
        for name in names {
            if self.is_late() {
                return;
            }
            let path = top.join(&name);
            let is_whole = match name.as_os_str().as_encoded_bytes().ends_with(b"/") {
                true => self.folded_folder(&path),
                false => !is_too_long(&path),
            };
            if is_whole { self.places.push(path) } else { self.set_aside(&index) }
        }
    }

    /// A sparse index does not say where in a folded folder its gitlinks are. Usually that is not on disk.
    fn folded_folder(&mut self, path: &Path) -> bool {
        let mut left =
            Vec::from_iter(path.is_dir().then(|| self.follow(path)).flatten().map(|found| found.path));
        while let Some(folder) = left.pop() {
            if is_too_long(&folder) || self.depth == Depth::Foremost {
                return false;
            }
            for (entry, kind) in self.list(&folder) {
                if entry.ends_with(".git") {
                    self.places.push(folder.clone());
                } else if kind.is_dir() {
                    left.push(entry);
                }
            }
        }
        true
    }

    /// Audits whatever repository git would find at `path`.
    pub(super) fn place(&mut self, path: &Path) {
        let Some(found) = self.follow(path).filter(|found| self.seen_places.insert(found.path.clone()))
        else {
            return;
        };
        let top = found.path;
        // A remote's path may itself be a pointer file.
        let is_file = found.kind != Kind::Folder;
        let dot_git =
            if is_file { Some(top.clone()) } else { self.follow(&top.join(".git")).map(|it| it.path) };
        if let Some(git_dir) = dot_git
            .and_then(|dot_git| self.behind(&dot_git, if is_file { top.clone() } else { top.join(".git") }))
        {
            self.repository(&git_dir, (!is_file).then_some(&top));
        }
        self.bare(&top);
    }

    /// Audits a folder that is laid out as a git folder itself.
    pub(super) fn bare(&mut self, folder: &Path) {
        let has = |name| folder.join(name).symlink_metadata().is_ok();
        if has("HEAD") && (has("commondir") || (has("objects") && has("refs"))) {
            self.repository(folder, None);
        }
    }

    /// The git folder that a resolved `.git` is or names. git knows that file as `named`.
    fn behind(&mut self, dot_git: &Path, named: PathBuf) -> Option<PathBuf> {
        if self.resolver.kind(dot_git) == Kind::Folder {
            return Some(dot_git.into());
        }
        let mut start = [0; 8];
        let (mut file, _) = self.checked(dot_git, disk::open(dot_git))?;
        // A bundle, for one, is no pointer.
        std::io::Read::read_exact(&mut file, &mut start).ok().filter(|()| start == *b"gitdir: ")?;
        let text = self.read(dot_git)?;
        self.pointer(dot_git, &disk::pointed_to(&named, &text, "gitdir: ")?)
    }

    /// Follows a pointer file's path, and sets the file aside unless that leads to where the audit can look.
    fn pointer(&mut self, file: &Path, target: &Path) -> Option<PathBuf> {
        let found = self.follow(target).map(|found| found.path);
        let is_locked =
            self.resolver.resolve(target).is_ok_and(|it| self.mends.contains(&Mend::Unlock(it.path)));
        if found.is_none() && !is_locked {
            self.set_aside(file);
        }
        found
    }

    fn repository(&mut self, git_dir: &Path, top: Option<&Path>) {
        let pointer = git_dir.join("commondir");
        let text = self.follow(&pointer).and_then(|found| self.read(&found.path));
        let common = match text.and_then(|text| disk::pointed_to(&pointer, &text, "")) {
            Some(target) => self.pointer(&pointer, &target),
            None => Some(git_dir.into()),
        };
        let Some(common) = common else { return };
        self.git_dir(&common);
        self.git_dir(git_dir);
        let settings = config::parse(&disk::read(&common.join("config")).unwrap_or_default());
        let has = |section, key| settings.iter().any(|entry| entry.is(section, key));
        // git would then start the shared `core.worktree` at this folder, and end up at another work tree.
        if common != git_dir && has("core", "worktree") && has("extensions", "worktreeconfig") {
            self.set_aside(&pointer);
        }
        self.remotes(&common, &settings, &[top.unwrap_or(git_dir)]);
        // The side that receives a push starts relative paths at its git folder.
        self.relative_programs(git_dir, &common);
        let Some(top) = top else { return };
        self.gitlinks(top, git_dir, config::hash_length(&settings), None);
        self.recorded_conflicts(git_dir, top);
        self.relative_programs(top, &common);
    }

    /// Sets aside what the user's settings would run from `start`, unless it is a copy of the user's own.
    fn relative_programs(&mut self, start: &Path, common: &Path) {
        let care = &self.plan.git;
        let sharing = || care.git_dirs.iter().filter(|known| known.common == common);
        for hooks in sharing().flat_map(|known| &known.hooks).chain(&care.user_hooks) {
            let models: Vec<PathBuf> =
                sharing().filter_map(|known| Some(known.top.as_ref()?.join(hooks))).collect();
            self.hooks(&start.join(hooks), &models);
        }
        for (model, name) in sharing().flat_map(|known| known.programs.iter().map(|name| (&known.top, name)))
        {
            let Some(found) = self.follow(&start.join(name)).filter(|it| it.kind == Kind::File) else {
                continue;
            };
            let model = model.as_ref().and_then(|model| disk::read(&model.join(name)).ok());
            if self.read(&found.path).is_some_and(|text| Some(text) != model) {
                self.set_aside(&found.path);
            }
        }
    }

    fn git_dir(&mut self, git_dir: &Path) {
        if !self.seen_git_dirs.insert(git_dir.into()) {
            return;
        }
        let entries = self.list(git_dir);
        self.links(git_dir, &entries, None);
        for file in ["config", "config.worktree"].map(|name| git_dir.join(name)) {
            let Some(text) = self.read(&file) else { continue };
            let plan = self.plan;
            let is_sound = |entry: &Entry| match entry.is("core", "worktree") && entry.subsection.is_none() {
                true => own_work_tree(git_dir, entry).is_some_and(|top| plan.shared_root(&top).is_some()),
                false => inert::is_harmless(entry, &file, plan),
            };
            let kept = self.keep_only(&file, &text, is_sound);
            self.places.extend(kept.iter().filter_map(|entry| own_work_tree(git_dir, entry)));
        }
        self.hooks(&git_dir.join("hooks"), &[]);
        self.new_steps(git_dir, &BTreeSet::new());
        self.inner_git_dirs(&entries);
    }

    /// Disarms a config unless all its settings are sound, and returns those that are.
    pub(super) fn keep_only(
        &mut self,
        file: &Path,
        text: &[u8],
        is_sound: impl Fn(&Entry) -> bool,
    ) -> Vec<Entry> {
        let whole = config::parse_whole(text);
        let kept: Vec<Entry> = whole.iter().flatten().filter(|entry| is_sound(entry)).cloned().collect();
        if whole.is_none_or(|all| all.len() != kept.len()) {
            let mut text = Vec::new();
            kept.iter().for_each(|entry| entry.write(&mut text));
            // Each entry gets a header of its own, so long ones could make the text grow past all bounds.
            text.truncate(if text.len() as u64 > disk::MAX_TEXT { 0 } else { text.len() });
            self.mend(Mend::Disarm(file.into(), text));
        }
        kept
    }

    /// Sets aside each hook that is not a copy of one in the protected folders `models`.
    fn hooks(&mut self, folder: &Path, models: &[PathBuf]) {
        let Some(folder) = self.follow(folder) else { return };
        for (hook, kind) in self.list(&folder.path) {
            if self.is_late() {
                return;
            }
            let is_copy = |model: &PathBuf| {
                let model = disk::read(&model.join(hook.file_name().unwrap_or_default()));
                kind.is_file() && model.is_ok_and(|model| disk::read(&hook).is_ok_and(|text| text == model))
            };
            let may_run = hook.extension().is_none_or(|ending| ending.eq_ignore_ascii_case("exe"));
            if may_run && !kind.is_dir() && !models.iter().any(is_copy) {
                self.set_aside(&hook);
            }
        }
    }

    /// Queues the git folders of new worktrees and submodules. `git submodule update` adopts one that is there.
    pub(super) fn inner_git_dirs(&mut self, entries: &[(PathBuf, FileType)]) {
        let is_list = |path: &&PathBuf| {
            ["modules", "worktrees"]
                .iter()
                .any(|name| path.file_name().is_some_and(|it| it.eq_ignore_ascii_case(name)))
        };
        let mut left: Vec<PathBuf> = entries.iter().map(|(path, _)| path).filter(is_list).cloned().collect();
        while let Some(folder) = left.pop() {
            for (path, kind) in self.list(&folder) {
                if self.is_late()
                    || self.seen_git_dirs.contains(&path)
                    || !self.plan.is_shared_and_writable(&path)
                {
                    continue;
                }
                if kind.is_symlink() || is_too_long(&path) {
                    self.set_aside(&path);
                } else if kind.is_dir() && !self.inner_git_dir(&path) {
                    left.push(path);
                }
            }
        }
    }

    /// Queues a folder that git or a later plan could take for a git folder. Says whether it is so surely one
    /// that neither would look for others beneath it.
    fn inner_git_dir(&mut self, folder: &Path) -> bool {
        let has = |name| folder.join(name).symlink_metadata().is_ok();
        if ["HEAD", "config", "gitdir"].into_iter().any(has) {
            self.inner.push(folder.into());
        }
        let pointer = folder.join("gitdir");
        let dot_git = self.read(&pointer).and_then(|text| disk::pointed_to(&pointer, &text, ""));
        self.places.extend(dot_git.as_deref().and_then(Path::parent).map(Into::into));
        ["objects/.", "refs/."].into_iter().all(has)
            && folder.join("config").is_file()
            && !has("commondir")
            && valid_head(folder).is_some()
    }

    /// Works through the queues.
    pub(super) fn finish(&mut self) {
        while !self.is_late() {
            if let Some(git_dir) = self.inner.pop() {
                self.repository(&git_dir, None);
                self.memo.note_as_made(&git_dir);
            } else if let Some(place) = self.places.pop() {
                self.place(&place);
            } else {
                return;
            }
        }
    }
}

/// The folder that a `core.worktree` names, if that names `git_dir` in return. Otherwise a checkout by the
/// host could be made to write anywhere.
fn own_work_tree(git_dir: &Path, entry: &Entry) -> Option<PathBuf> {
    let named = git_dir.join(path_from(entry.value.as_deref().filter(|_| entry.is("core", "worktree"))?));
    let top = crate::resolve::Resolver::default().existing(&named).filter(|top| top.links.is_empty())?.path;
    let dot_git = top.join(".git");
    let back = disk::pointed_to(&dot_git, &disk::read(&dot_git).ok()?, "gitdir: ")?;
    let is_in_git_dir = top.iter().any(|name| name.eq_ignore_ascii_case(".git"));
    (crate::Host::real_path(&back).ok()? == git_dir && !is_in_git_dir).then_some(top)
}
