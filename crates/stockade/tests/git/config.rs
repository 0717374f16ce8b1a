//! A command can change the inert keys of the config, and no others.

use stockade_harness::{contained, contained_for, each, each_of, works};

use super::{PLANT, denied, repository};

#[test]
fn commands_that_write_the_config_work() {
    works(|world| {
        repository(world, "git config core.pager cat; chmod 600 .git/config");
        let script = "git remote add up https://example.test/a.git; git remote rename up origin
            git update-ref refs/remotes/origin/main HEAD; git switch -qc topic origin/main; git branch -m next
            git config user.name 'Zoë Worker'; git config core.pager cat; git rev-parse --abbrev-ref @{u}";
        world.sh("", script).prints("origin/main");
        let kept = "git config --get-regexp '^(branch|remote.*url|core.pager)'; git config user.name; stat -c %a .git/config";
        let expected = "core.pager cat\nremote.origin.url https://example.test/a.git\n\
            branch.next.remote origin\nbranch.next.merge refs/heads/main\nZoë Worker\n600";
        assert_eq!(world.host(kept), expected);
        assert!(!world.exists(".git/config.lock"));
    });
}

#[test]
fn any_other_key_is_refused_and_named() {
    each(|world| {
        repository(world, "git config core.pager cat");
        let before = world.read(".git/config");
        let script = "! git config core.fsmonitor x; ! git config --unset core.pager; ! git config include.path x
            ! git remote add x 'ext::sh -c x'; ! git config submodule.x.update '!x'; ! git config commit.gpgsign false";
        let (code, outcome) = world.outcome("", script);
        let keys = [
            "core.fsmonitor",
            "core.pager",
            "include.path",
            "remote.x.url",
            "submodule.x.update",
            "commit.gpgsign",
        ];
        assert_eq!((code, denied(&outcome, "gitConfig")), (Some(0), keys.map(String::from).into()));
        assert_eq!(world.read(".git/config"), before);
        assert!(!world.exists(".git/config.lock"));
    });
}

#[test]
fn the_lock_file_is_of_no_use_once_it_has_been_judged() {
    contained(|world| {
        repository(world, "");
        let script = r#"import os
lock = open(".git/config.lock", "x")
lock.write(open(".git/config").read() + "[user]\nname = Late\n"); lock.flush()
os.rename(".git/config.lock", ".git/config")
lock.write('[core]\nfsmonitor = "touch @root/ran; false"\n'); lock.flush()"#;
        world.output(&mut world.run_command("", &["python3", "-c", script])).succeeds();
        assert_eq!(world.host("git status -s; git config user.name"), "Late");
        world.exists("@root/ran")
    });
}

#[test]
fn signing_cannot_be_turned_off_for_the_host() {
    let rows = [
        ("git config", "git config extensions.worktreeConfig true; git config --worktree"),
        ("rm -rf .git; git config --global", "git init -q; git config"),
    ];
    contained_for(&rows, |world, (users, commands)| {
        repository(world, &format!("{users} commit.gpgsign true"));
        world.attempt("", &format!("{commands} commit.gpgsign false"));
        world.host("git config commit.gpgsign") == "false"
    });
}

#[test]
fn the_operators_denial_covers_inert_keys_too() {
    each_of(&["--deny-write .git/config", "--read-only"], |world, flags| {
        repository(world, "");
        let before = world.read(".git/config");
        world.attempt(flags, "git config user.name Other");
        assert_eq!(world.read(".git/config"), before);
    });
}

#[test]
fn a_change_by_one_run_leaves_the_config_protected_in_another() {
    each(|world| {
        repository(world, "");
        let running =
            world.start("", &format!("{PLANT}echo ready; cat; ! setting .git/config; git config user.name"));
        world.sh("", "git config user.name Other").prints("");
        assert_eq!(world.finish(running).succeeds(), "ready\nOther");
        assert!(!world.read(".git/config").contains("fsmonitor"));
    });
}

#[test]
fn the_hosts_lock_is_respected() {
    each(|world| {
        repository(world, "touch .git/config.lock");
        world.sh("", "! git config user.name Other 2>/dev/null").prints("");
        if world.isolation() == "landlock" {
            world.attempt(
                "",
                &format!("{PLANT}setting .git/config.lock; rm .git/config.lock; mv tracked .git/config.lock"),
            );
        }
        assert_eq!(world.host("wc -c < .git/config.lock"), "0");
    });
}
