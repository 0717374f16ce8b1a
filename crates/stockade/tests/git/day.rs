//! A day of git leaves the same refs and config as it does unconfined.

use std::sync::OnceLock;

use stockade_harness::{World, each, each_of, works, works_for};

use super::{PLANT, denied, is_sampled, repository};

const DATES: &str = "export GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z";

const MORNING: &str = "git init -q; echo one > tracked; git add tracked; git commit -qm first
    git init -q --bare @home/remote.git; git init -q @home/library; git -C @home/library commit -q --allow-empty -m first
    mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; git config core.hooksPath .husky/_
    printf '#!/bin/sh\\nsh .husky/pre-commit\\n' > .husky/_/pre-commit; chmod +x .husky/_/pre-commit
    echo 'echo hook >> .git/hook-runs' > .husky/pre-commit; printf 'side\\ncopy\\n' > .git/info/exclude
    git config --global protocol.file.allow always";

const STEPS: [&str; 12] = [
    "git add -A; git commit -qm husky; git remote add origin @home/remote.git; git push -qu origin main",
    "git switch -qc topic origin/main; echo two > new; git add new; git commit -qm second; git branch -m feature",
    "git switch -q main; echo three >> tracked; git commit -qam third; git switch -q feature",
    "echo dirty >> new; git stash -q; git rebase -q main; git stash pop -q; git commit -qam fourth",
    "git worktree add -q side -b side; git worktree add -q gone; git worktree remove gone",
    "cd side; echo five > five; git add five; git commit -qm fifth; git push -qu origin side",
    "git submodule -q add ../library sub; git commit -qm sub",
    "git submodule -q update --init; git -C sub commit -q --allow-empty -m second; git commit -qam bump",
    "git clone -q . copy; git -C copy switch -qc own origin/side; git tag -m tag v1; git gc -q",
    "git worktree add -q late; git notes add -m note; git maintenance run --quiet; git bisect start >/dev/null; git bisect reset >/dev/null 2>&1",
    "git -C late commit -q --allow-empty -m sixth; git worktree remove late; git config branch.side.gh-merge-base main",
    "git push -qu origin feature; git branch -qD gone; git fetch -q --prune; git remote set-head origin main",
];

fn state(world: &World) -> String {
    let each = "for folder in . side sub copy @home/remote.git; do
        git -C $folder for-each-ref; git -C $folder config --list --local; done";
    let state =
        world.host(&format!("{each}; git status -sb; cat .git/hook-runs; find . -name '*.set-aside-*'"));
    state.replace(&world.expand("@root"), "")
}

#[test]
fn a_day_of_git_ends_as_it_does_unconfined() {
    let unconfined = OnceLock::new();
    works_for(&["in one run", "a run for each step"], |world, form| {
        // The control must run, since the others are compared with it.
        if world.confined() && !is_sampled(world) {
            return;
        }
        world.host(&format!("{DATES}; {MORNING}"));
        let mut scripts = STEPS.map(|step| format!("({step})")).to_vec();
        if *form == "in one run" {
            scripts = vec![scripts.join("\n")];
        }
        for script in scripts {
            world
                .sh("--write @home/remote.git --read @home/library", &format!("{DATES}; {script}"))
                .prints("");
        }
        assert_eq!(state(world), *unconfined.get_or_init(|| state(world)));
    });
}

#[test]
fn a_submodule_can_be_fetched_for_the_first_time() {
    works(|world| {
        repository(world, &format!("{}; git submodule -q deinit sub; rm -rf .git/modules", super::SUBMODULE));
        let update = "git -c protocol.file.allow=always submodule -q update --init";
        world.sh("--read @root/library", update).prints("");
        world.sh("--read @root/library", update).prints("");
        assert_eq!(world.host("git -C sub log --format=%s; git status -s"), "first");
    });
}

#[test]
fn new_repositories_are_kept_as_git_made_them() {
    works(|world| {
        let script = "git init -q; git commit -q --allow-empty -m first; git init -q --bare remote.git
            git remote add origin remote.git; git push -qu origin main; git clone -q remote.git copy; git add copy 2>/dev/null";
        world.sh("", script).prints("");
        assert_eq!(
            world.host("find . -name '*.set-aside-*'; git -C copy rev-parse --abbrev-ref @{u}"),
            "origin/main"
        );
        if world.confined() {
            let (code, outcome) =
                world.outcome("", "git commit -qm second; git push -q; git -C copy pull -q");
            assert_eq!((code, denied(&outcome, "setAside")), (Some(0), vec![]));
        }
    });
}

#[test]
fn a_checkout_can_be_made_sparse_and_whole_again() {
    works(|world| {
        repository(world, "mkdir a b; touch a/file b/file; git add -A; git commit -qm folders");
        world.sh("", "git sparse-checkout set --sparse-index a; ls").prints("a\ntracked");
        assert_eq!(world.host("git sparse-checkout list; git config index.sparse"), "a\ntrue");
        world.sh("", "git sparse-checkout add b; git sparse-checkout disable; ls").prints("a\nb\ntracked");
        assert_eq!(world.host("git config core.sparseCheckout; find . -name '*.set-aside-*'"), "false");
    });
}

#[test]
fn what_a_run_has_added_a_later_one_can_remove() {
    works(|world| {
        repository(world, "nested @root/library");
        let add = "git -c protocol.file.allow=always submodule -q add @root/library sub; git commit -qm sub
            git worktree add -q side";
        world.sh("--read @root/library", add).prints("");
        world.sh("", "git -C side commit -q --allow-empty -m next; git -C sub switch -qc own").prints("");
        world.host("git status; git -C side status");
        world.sh("", "git worktree move side moved").prints("");
        let remove = "git worktree remove moved; git submodule -q deinit -f sub; git rm -q sub; rm -rf .git/modules/sub";
        world.sh("", remove).prints("");
        assert_eq!(world.host("ls; git worktree list | wc -l; find . -name '*.set-aside-*'"), "tracked\n1");
    });
}

#[test]
fn what_the_user_then_sets_there_is_protected() {
    each(|world| {
        repository(world, "nested @root/library");
        let add = "git -c protocol.file.allow=always submodule -q add @root/library sub";
        world.sh("--read @root/library", add).prints("");
        world.host(&format!("{PLANT}program .git/modules/sub/hooks/pre-commit"));
        world.attempt("", "rm .git/modules/sub/hooks/pre-commit");
        assert!(world.exists(".git/modules/sub/hooks/pre-commit"));
    });
}

#[test]
fn what_the_user_begins_in_a_runs_worktree_is_left_alone() {
    let worktree = "git worktree add -q side";
    let rows = [
        (worktree, "cd side; git commit -q --allow-empty -m second; ! git rebase -qx false -x true HEAD~"),
        (worktree, "cd side; nested own; stage own; program own/.git/hooks/pre-commit"),
        (
            "git -c protocol.file.allow=always submodule -q add @work/library sub",
            "program library/.git/hooks/pre-commit",
        ),
    ];
    each_of(&rows, |world, (made, users)| {
        if is_sampled(world) {
            repository(world, "nested library");
            world.sh("", made).succeeds();
            world.host(&format!("{PLANT}{users}"));
            world.sh("", "true").prints("");
            assert_eq!(world.host("find . -name '*.set-aside-*'"), "");
        }
    });
}

/// What husky 9 does: its `prepare` script, and the script that each of its hooks runs.
#[test]
fn husky_can_prepare_again_and_its_hooks_still_run() {
    let prepare = r#"[ "$HUSKY" = 0 ] && exit; git config core.hooksPath .husky/_; mkdir -p .husky/_; cd .husky/_
        echo 'init=${XDG_CONFIG_HOME:-$HOME/.config}/husky/init.sh; [ -f $init ] && . $init; [ "$HUSKY" = 0 ] || echo hook ran' > h
        printf '#!/bin/sh\n. .husky/_/h\n' > pre-commit; chmod +x pre-commit"#;
    works(|world| {
        world.write("prepare", prepare);
        repository(world, "sh -e prepare");
        let output = world.sh("", "sh -e prepare; git commit -q --allow-empty -m second");
        assert_eq!((output.code, output.stderr.as_str()), (Some(0), "hook ran\n"));
        if world.confined() {
            world.sh("--env HUSKY=0", "git commit -q --allow-empty -m third").prints("");
            let moved = world.sh("--env XDG_CONFIG_HOME=@work", "git hook run pre-commit");
            assert_eq!(moved.stderr, "hook ran\n");
            // As in a new worktree.
            world.host("rm -r .husky/_");
            world.sh("", "sh -e prepare").prints("");
        }
    });
}
