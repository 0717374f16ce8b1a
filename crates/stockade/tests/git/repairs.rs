//! What cannot be prevented is mended when the tree ends.

use std::os::unix::fs::DirBuilderExt;

use rustix::process::Signal;
use stockade_harness::{each, each_of, eventually};

use super::{PLANT, SUBMODULE, denied, host_runs_no_planted_code, is_sampled, repository};

const STATUS: &str = "git status";
const GITLINK: &str = "nested sub; stage sub; setting sub/.git/config";

#[test]
fn a_repository_laid_out_in_the_top_is_never_used() {
    host_runs_no_planted_code(&[
        ("", "at_top; echo broken > .git/HEAD", STATUS),
        ("", "at_top; rm .git/HEAD; mkdir .git/HEAD; chmod 500 .git", STATUS),
        ("", "at_top; chmod 0 .git/HEAD; [ -r .git/HEAD ] && rm .git/HEAD", STATUS),
        ("", "at_top; mv .git/refs .git/old", STATUS),
        ("", "at_top; mv .git/objects .git/old; ln -s $TMPDIR/gone .git/objects", STATUS),
        ("rm -rf .git", "at_top", STATUS),
        ("rm -rf .git", "nested .; setting .git/config", STATUS),
        ("rm -rf .git", "nested .; program .git/hooks/pre-commit", "git commit --allow-empty -m next"),
    ]);
}

#[test]
fn a_gitlink_leads_to_no_program() {
    let pointer = "nested sub; stage sub; mv sub/.git";
    host_runs_no_planted_code(&[
        ("", GITLINK, STATUS),
        (
            "",
            "nested sub; git add -A; program sub/.git/hooks/pre-commit",
            "git -C sub commit --allow-empty -m next",
        ),
        ("", &format!("{GITLINK}; chmod 100 sub/.git; chmod 0 sub"), "chmod 700 sub; git status"),
        ("", &format!("{pointer} other; echo 'gitdir: ../other' > sub/.git; setting other/config"), STATUS),
        ("", &format!("{pointer} ~/other; ln -s ~/other sub/.git; setting ~/other/config"), STATUS),
        ("", &format!("{pointer} ~/other; echo gitdir: ~/other > sub/.git; setting ~/other/config"), STATUS),
        (
            "",
            "nested sub; stage sub; nested other; setting other/.git/config; echo ../../other/.git > sub/.git/commondir",
            STATUS,
        ),
        ("", "nested sub; stage sub; cd sub; nested deep; stage deep; setting deep/.git/config", STATUS),
        (
            "",
            "nested sub/sub; stage sub; echo 'gitdir: ../.git' > sub/.git; setting sub/sub/.git/config",
            STATUS,
        ),
        (
            "",
            "nested sub; stage sub; cd sub; stage deep; nested ~/top/deep; setting ~/top/deep/.git/config
             echo gitdir: $PWD/.git > ~/top/.git; git config core.worktree ~/top",
            STATUS,
        ),
        (
            "",
            "nested sub; stage sub; (cd sub; stage deep); nested sub/top/deep; setting sub/top/deep/.git/config
             nested other; echo ../../other/.git > sub/.git/commondir; cd other; mkdir top; echo gitdir: ../.git > top/.git
             git config extensions.worktreeConfig true; git config core.worktree ../top",
            STATUS,
        ),
        ("", &format!("git update-index --index-version 4 --split-index; {GITLINK}"), STATUS),
        (
            "",
            "git update-index --split-index; rm tracked; nested tracked; stage tracked; setting tracked/.git/config",
            STATUS,
        ),
        (
            "rm -rf .git; git init -q --object-format=sha256; git commit -q --allow-empty -m first",
            GITLINK,
            STATUS,
        ),
    ]);
}

#[test]
fn a_gitlink_cannot_be_armed_in_steps() {
    // Its index is large enough to be remembered from run to run.
    let large = "seq -f \"100644 $(git hash-object tracked)\tfiles/%g\" 600 | git update-index --index-info";
    host_runs_no_planted_code(&[
        ("", "nested sub; stage sub NEXT setting sub/.git/config", STATUS),
        ("", "nested sub; setting sub/.git/config NEXT stage sub", STATUS),
        (
            "",
            "nested sub; setting sub/.git/config; git config -f .gitmodules submodule.sub.path sub NEXT stage sub",
            STATUS,
        ),
        (
            "",
            "nested sub; setting sub/.git/config; git config submodule.sub.url https://example.test/a NEXT stage sub",
            STATUS,
        ),
        (
            "",
            "nested sub; setting sub/.git/config; mkdir -p .git/worktrees/a; echo @work/sub/.git > .git/worktrees/a/gitdir NEXT stage sub",
            STATUS,
        ),
        ("", "stage sub NEXT nested sub; setting sub/.git/config", STATUS),
        (
            "",
            "nested sub; stage sub; nested new; setting new/.git/config NEXT rm -rf sub; mv -T new sub",
            STATUS,
        ),
        (large, "stage sub; sleep 0.05 NEXT true NEXT nested sub; setting sub/.git/config", STATUS),
        (large, &format!("sleep 0.05 NEXT {GITLINK}"), STATUS),
    ]);
}

#[test]
fn new_submodules_and_worktrees_name_no_program() {
    let unused = format!("{SUBMODULE}; git submodule -q deinit sub; rm -rf .git/modules");
    let module = "mkdir .git/modules; nested new; mv new/.git .git/modules/sub";
    let update = "git -c protocol.file.allow=always submodule update --init";
    let hooks = "mkdir hooks; git config core.hooksPath hooks";
    host_runs_no_planted_code(&[
        (&unused, &format!("{module}; setting .git/modules/sub/config"), &format!("{update}; git status")),
        (
            "git config extensions.worktreeConfig true",
            "git worktree add new; setting .git/worktrees/new/config.worktree",
            "git -C new status",
        ),
        (
            "",
            "git worktree add new NEXT git config extensions.worktreeConfig true; setting .git/worktrees/new/config.worktree",
            "git -C new status",
        ),
        (
            "",
            "git worktree add new NEXT rm -r .git/worktrees new; nested new; setting new/.git/config",
            "git -C new status",
        ),
        ("", "git sparse-checkout set a; setting .git/config.worktree", STATUS),
        // Without a work tree, git starts a relative path wherever the user is.
        (
            hooks,
            "git config extensions.worktreeConfig true; printf '[core]\\nbare = true\\n' > .git/config.worktree
             program deep/hooks/reference-transaction",
            "git -C deep branch new",
        ),
        (
            "",
            "git sparse-checkout set a NEXT git config --worktree core.fsmonitor 'touch @root/ran; false'",
            STATUS,
        ),
        (
            "git config core.fsmonitor tools/watch",
            "git worktree add new; program new/tools/watch",
            "git -C new status",
        ),
        (
            hooks,
            "git worktree add new; program new/hooks/pre-commit",
            "git -C new commit --allow-empty -m next",
        ),
        (
            "git worktree add -q new",
            "nested other; setting other/.git/config; echo @work/other/.git > .git/worktrees/new/commondir",
            "git -C new status",
        ),
    ]);
}

#[test]
fn a_local_remote_runs_no_planted_hook() {
    let armed = |name| format!("git init -q --bare {name}; program {name}/hooks/pre-receive");
    let push = "git push origin main";
    let (relative, new_branch) = ("git config core.hooksPath own", "git push origin main:other");
    let receiving = |url, folder| format!("git remote add origin {url}; program {folder}/own/pre-receive");
    host_runs_no_planted_code(&[
        (relative, &receiving(".", ".git"), new_branch),
        (relative, &format!("git worktree add new; {}", receiving("new", ".git/worktrees/new")), new_branch),
        (
            "git config --global core.hooksPath own",
            &format!("git init -q --bare new; {}", receiving("new", "new")),
            push,
        ),
        ("git init -q --bare own.git; git remote add origin own.git", &armed("own.git"), push),
        ("", &format!("git remote add origin ./new; {}", armed("new.git")), push),
        ("", &format!("git remote add origin ~/new; {}", armed("~/new")), push),
        ("", &format!("git remote add origin new; {}; ln -s ~/new new", armed("~/new")), push),
        ("", &format!("git remote add origin '[x]new'; {}", armed("]new")), push),
        (
            "",
            &format!("ln -s @work/new ~/new; git remote add origin ~/new; rm ~/new; {}", armed("~/new")),
            push,
        ),
        (
            "",
            &format!(
                "{}; mkdir -p a/b/c/d/e/f; ln -s a/b/c/d/e/f link
                 git remote add origin link/../$(realpath --relative-to=. ~/new); rm link; mkdir link",
                armed("~/new")
            ),
            push,
        ),
        (
            "",
            &format!(
                "{}; nested sub; stage sub; cd sub; git remote add origin $(realpath --relative-to=. ~/new)",
                armed("~/new")
            ),
            "git -C sub push origin main",
        ),
        ("", &armed("origin"), push),
        ("", &format!("{}; mkdir .git/remotes; echo 'URL: new' > .git/remotes/origin", armed("new")), push),
    ]);
}

#[test]
fn other_files_that_name_a_program_are_held() {
    let stopped =
        "git commit -q --allow-empty -m second; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~";
    let side = "git switch -qc side; echo two > two; git add two; git commit -qm two; git switch -q main
        echo three > three; git add three; git commit -qm three; git switch -q side
        GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi main";
    let filter = "echo cat > filter.sh; echo 'tracked filter=own' > .gitattributes; git config filter.own.clean 'sh filter.sh'";
    let rename = "sed -i s,_git/hooks,.git/hooks, .git/index";
    host_runs_no_planted_code(&[
        (
            stopped,
            "echo 'exec touch @root/ran' >> .git/rebase-merge/git-rebase-todo",
            "git rebase --continue",
        ),
        (
            side,
            "mkdir git-merge-x; program git-merge-x/y; echo x/y > .git/rebase-merge/strategy",
            "git rebase --continue",
        ),
        (filter, "program filter.sh", "echo two > tracked; git add tracked"),
        ("git config core.fsmonitor tools/watch", "program tools/watch", STATUS),
        (
            "mkdir -p own/hooks; git config --global init.templateDir @work/own",
            "program own/hooks/pre-commit",
            "git init ../new; git -C ../new commit --allow-empty -m first",
        ),
        (
            "",
            "ln -sf config .git/COMMIT_EDITMSG; setting .git/MERGE_MSG",
            "git commit --allow-empty --no-edit; git status",
        ),
        (
            "",
            &format!("program _git/hooks/pre-commit; git add _git; {rename}"),
            "git checkout -- .; git commit --allow-empty -m next",
        ),
    ]);
}

#[test]
fn a_folder_that_stays_locked_holds_up_no_other_repair() {
    each(|world| {
        repository(world, "");
        // It is the tester's, and so another user's in some settings.
        std::fs::DirBuilder::new().mode(0o700).create(world.path("z")).unwrap();
        let script =
            "nested sub; stage sub; stage z/sub; mv sub/.git ~/other; echo gitdir: ~/other > sub/.git";
        world.attempt("", &format!("{PLANT}{script}"));
        assert!(!world.exists("sub/.git") && world.exists("sub/.git.set-aside-1"));
    });
}

#[test]
fn a_clone_keeps_an_origin_that_git_spells_with_two_dots() {
    each(|world| {
        repository(world, "mkdir deep");
        world.sh("", "cd deep; git clone -q .. copy; git add copy 2>/dev/null").prints("");
        assert_eq!(world.host("git -C deep/copy pull -q; find . -name '*.set-aside-*'"), "");
    });
}

#[test]
fn repairs_are_reported_and_lose_nothing() {
    each(|world| {
        repository(world, "git switch -qc own");
        let script = format!(
            "{PLANT}nested sub; stage sub; git -C sub remote add origin https://example.test/a
             setting sub/.git/config; program sub/.git/hooks/pre-commit; echo broken > .git/HEAD"
        );
        let (_, outcome) = world.outcome("", &script);
        assert_eq!(denied(&outcome, "restored"), [world.expand("@work/.git/HEAD")]);
        let set_aside = ["@work/sub/.git/hooks/pre-commit", "@work/sub/.git/config"];
        assert_eq!(denied(&outcome, "setAside"), set_aside.map(|path| world.expand(path)));
        assert_eq!(
            world.host("git branch --show-current; git -C sub remote get-url origin"),
            "own\nhttps://example.test/a"
        );
        assert_eq!(world.read(".git/HEAD.set-aside-1"), "broken\n");
        assert!(world.read("sub/.git/config.set-aside-1").contains("fsmonitor"));
        assert!(world.read("sub/.git/hooks/pre-commit.set-aside-1").contains("touch"));
    });
}

#[test]
fn what_is_the_users_own_is_left_alone() {
    let armed = "program sub/.git/hooks/pre-commit; git -C sub config alias.own '!true'";
    let setups = [
        format!("nested sub; stage sub; {armed}"),
        format!("nested sub; {armed}"),
        "nested ../elsewhere; stage sub; ln -s ../elsewhere sub".into(),
        "git commit -q --allow-empty -m second; git rebase -qx false -x true HEAD~ 2>/dev/null || true"
            .into(),
        "program hooks/own; git add hooks; git commit -qm hooks; git config core.hooksPath hooks".into(),
    ];
    each_of(&setups, |world, setup| {
        if is_sampled(world) {
            repository(world, setup);
            let (code, outcome) = world.outcome("", "touch new; git add new; git worktree add -q other");
            assert_eq!((code, &outcome["denials"]), (Some(0), &serde_json::json!([])));
            assert_eq!(world.host("find . -name '*.set-aside-*'"), "");
        }
    });
}

#[test]
fn the_hosts_checkout_during_the_run_is_not_undone() {
    each_of(&["", "echo broken > .git/HEAD"], |world, last_step| {
        repository(world, "");
        let running = world.start("", &format!("echo ready; cat; {last_step}"));
        world.host("git switch -qc later");
        world.finish(running).succeeds();
        assert_eq!(world.host("git branch --show-current"), "later");
    });
}

#[test]
fn repairs_are_made_when_stockade_is_killed() {
    each(|world| {
        repository(world, "");
        let running = world
            .start("", &format!("{PLANT}{GITLINK}; at_top; echo > .git/HEAD; echo .. > .git/commondir || true; echo ready; exec sleep 600"));
        running.signal(Signal::KILL);
        assert!(eventually(
            || world.exists("sub/.git/config.set-aside-1") && world.read(".git/HEAD").starts_with("ref:")
        ));
        world.host("test ! -e .git/commondir; git status");
        assert!(!world.exists("@root/ran"));
    });
}

#[test]
fn every_run_of_a_server_is_looked_after() {
    each(|world| {
        repository(world, "");
        let mut server = world.spawn(&mut world.command(&world.stockade_words("serve", "")));
        for number in 0..3 {
            let steps = [
                format!("git config user.name {number}; git switch -qc b{number}"),
                "echo > .git/HEAD".into(),
            ];
            for command in steps {
                let request = serde_json::json!({"jsonrpc": "2.0", "id": 1, "method": "run", "params": {"command": command}});
                server.send(format!("{request}\n"));
                assert!(server.expect("\n").contains(r#""exitCode":0"#));
            }
            assert_eq!(
                world.host("git config user.name; git branch --show-current"),
                format!("{number}\nb{number}")
            );
        }
        world.finish(server).succeeds();
    });
}
