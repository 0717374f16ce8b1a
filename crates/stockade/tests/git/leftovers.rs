//! What a run leaves deep in `.git` makes the host's git write or copy nothing that the command chose.

use stockade_harness::{SECRET, contained, contained_for, each};

use super::{PLANT, denied, host_runs_no_planted_code, is_sampled, repository};

/// `side` conflicts with `main`, in a line that plants the marker if a shell reads it.
const CONFLICT: &str = "git switch -qc side; echo '$(touch @root/ran)' > tracked; git commit -qam side
    git switch -q main; echo two > tracked; git commit -qam second";

#[test]
fn git_writes_through_no_link() {
    let name = "git config user.name '$(touch @root/ran)'";
    let next = "touch ../script; git commit --allow-empty -m next; sh ../script; sh tracked";
    // The files of `.git` itself stay as they are, and have settled.
    let quiet = format!("{name}; git branch other; git branch a/b/c; sleep 0.05");
    let on = |branch| format!("git switch {branch}; {next}");
    host_runs_no_planted_code(&[
        (
            "",
            &format!(
                "{name}; mkdir new; ln -s ../../../script new/HEAD; sleep 0.05 NEXT rm -r .git/logs; mv new .git/logs"
            ),
            next,
        ),
        ("", &format!("{name}; ln -sf refs/../../../tracked .git/logs/HEAD"), next),
        (&quiet, "ln -sf @home/script .git/logs/refs/heads/other", &on("other")),
        (&quiet, "ln -sf @home/script .git/logs/refs/heads/a/b/c", &on("a/b/c")),
        (
            &quiet,
            "mkdir -p new/b; ln -s @home/script new/b/c; sleep 0.05 NEXT rm -r .git/logs/refs/heads/a; mv new .git/logs/refs/heads/a",
            &on("a/b/c"),
        ),
        (
            &format!("{CONFLICT}; git config rerere.enabled true"),
            "git merge side; echo both > tracked; git commit -qam both; git reset -q --hard HEAD~
             ln -s @home/script $(echo .git/rr-cache/*)/thisimage",
            "git merge side; sed -i '/^[<=>]/d' ../script; sh ../script",
        ),
        (
            "",
            "blob=$(echo 'touch @root/ran' | git hash-object -w --stdin); mkdir -p .git/lost-found/other
             ln -s @home/script .git/lost-found/other/$blob",
            "git fsck --lost-found; sh ../script",
        ),
    ]);
}

#[test]
fn no_ref_leads_out_of_the_repository() {
    contained(|world| {
        repository(world, "sleep 0.05");
        world.attempt("", "ln -s @home/sibling .git/refs/heads/topic");
        world.try_host("rm ../sibling/file; git branch topic/file");
        if world.confined() {
            assert_eq!(world.host("git gc -q 2>&1; git branch --list 'topic*' 2>&1"), "topic/file");
        }
        world.exists("@home/sibling/file")
    });
}

#[test]
fn an_old_link_cannot_come_in_with_the_objects() {
    contained(|world| {
        repository(world, "");
        world.attempt("", "cp -r .git/objects new; ln -s @home/sibling new/info/commit-graphs; sleep 0.05");
        world.attempt("", "mv .git/objects old; mv new .git/objects");
        world.try_host("git commit-graph write --reachable --split");
        world.exists("@home/sibling/commit-graph-chain")
    });
}

#[test]
fn the_users_own_links_stay() {
    each(|world| {
        let links = "touch ../ignored; ln -sf @home/ignored .git/info/exclude; mkdir ../cache; ln -s @home/cache .git/rr-cache";
        let packs = "mv .git/objects/pack ../packs; ln -s @home/packs .git/objects/pack";
        repository(world, &format!("{links}; {packs}; sleep 0.05"));
        world.sh("", "touch .git/info/attributes .git/new .git/objects/new").prints("");
        assert_eq!(world.host("find .git -type l | wc -l"), "3");
    });
}

#[test]
fn an_unfinished_am_gets_no_new_option() {
    let patches = "git switch -qc side; echo side > tracked; git commit -qam side; touch new; git add new; git commit -qm new
        git switch -q main; echo two > tracked; git commit -qam second
        git format-patch -2 --stdout side | git am -C1 --whitespace=fix >/dev/null 2>&1 || true";
    contained(|world| {
        repository(world, patches);
        world.sh("", "true").prints("");
        world.attempt("", "echo \"'--build-fake-ancestor=@home/script'\" > .git/rebase-apply/apply-opt");
        world.host("git am --skip");
        world.exists("@home/script")
    });
}

#[test]
fn rerere_copies_no_file_from_outside() {
    let id = "0123456789".repeat(4);
    contained_for(&["../sibling/file", "link"], |world, name| {
        repository(world, "");
        let script = format!(
            "ln -s ../sibling/file link; mkdir -p .git/rr-cache/{id}; touch .git/rr-cache/{id}/preimage
             printf '{id}\\t{name}\\0' > .git/MERGE_RR"
        );
        world.attempt("", &script);
        world.host("git commit -q --allow-empty -m next");
        world.read(&format!(".git/rr-cache/{id}/postimage")) == SECRET
    });
}

#[test]
fn a_flood_of_gitlinks_does_not_hold_up_the_retreat() {
    each(|world| {
        if is_sampled(world) {
            repository(world, "");
            let script =
                "seq -f \"160000 $(git rev-parse HEAD)\tz%05g\" 20001 | git update-index --index-info
                mkdir -p .git/modules/{0..1000}; for folder in .git/modules/*; do : > $folder/HEAD; done";
            world.attempt("", script);
            assert!(!world.exists(".git/index") && world.exists(".git/index.set-aside-1"));
        }
    });
}

#[test]
fn what_is_too_much_to_check_is_set_aside_unchecked() {
    contained(|world| {
        if !is_sampled(world) {
            return !world.confined();
        }
        repository(world, "");
        let script = "nested sub; stage sub; setting sub/.git/config; at_top; echo broken > .git/HEAD
            mkdir -p .git/modules/{0..1000}; for folder in .git/modules/*; do : > $folder/HEAD; done";
        let script = format!("{PLANT}{script}");
        if world.confined() {
            assert_eq!(denied(&world.outcome("", &script).1, "unmended"), [world.expand("@work/.git")]);
            assert!(world.read("sub/.git.set-aside-1/config").contains("fsmonitor"));
        } else {
            world.sh("", &script).succeeds();
        }
        world.try_host("git status");
        world.exists("@root/ran")
    });
}
