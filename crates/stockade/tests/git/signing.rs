//! A commit that must be signed is never left unsigned, and its failure names the grant.

use stockade_harness::{World, each, each_of, installed};

use super::{denied, is_sampled, repository};

const COMMIT: &str = "git commit -q --allow-empty -m second";

fn the_named_grant_lets_it_sign(world: &World, setup: &str) {
    repository(world, &format!("{setup}; git config --global commit.gpgsign true"));
    let (code, outcome) = world.outcome("", COMMIT);
    assert_eq!((code, world.host("git rev-list --count HEAD").as_str()), (Some(128), "1"));
    let denial =
        outcome["denials"].as_array().unwrap().iter().find(|denial| denial["kind"] == "sign").unwrap();
    assert!(!denial["grant"].as_str().unwrap().contains("--write"));

    let (code, outcome) = world.outcome(denial["grant"].as_str().unwrap(), COMMIT);
    assert_eq!((code, denied(&outcome, "sign")), (Some(0), vec![]));
    assert!(world.host("git cat-file commit HEAD").contains("gpgsig"));
    for script in ["git status", &format!("{COMMIT} --no-gpg-sign")] {
        assert_eq!(world.outcome("", script).1["denials"], serde_json::json!([]));
    }
}

const SSH_KEY: &str = "mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/key
    git config --global gpg.format ssh; git config --global user.signingKey ~/.ssh/key.pub";

#[test]
fn every_command_that_signs_names_the_grant() {
    let branches = "git switch -qc side; touch side; git add side; git commit -qm side; git switch -q main
        echo two > tracked; git commit -qam second";
    let always = "git config commit.gpgsign true";
    let rows = [
        (always, "git merge --no-edit side"),
        (always, "git rebase side"),
        (always, "git cherry-pick side"),
        (always, "git revert --no-edit HEAD"),
        (always, "git format-patch -1 --stdout side | git am"),
        ("", "git commit -S --allow-empty -m next"),
        ("", "git tag -s -m tag v1"),
        ("git config --global gpg.ssh.program $(which ssh-keygen)", "git commit-tree -S -m next HEAD:"),
        ("git config gpg.ssh.program $(which ssh-keygen)", "git commit-tree -S -m next HEAD:"),
    ];
    if !installed(&["ssh-keygen"]) {
        return;
    }
    each_of(&rows, |world, (setup, script)| {
        if is_sampled(world) {
            repository(world, &format!("{SSH_KEY}; {branches}; {setup}"));
            let (code, outcome) = world.outcome("", script);
            assert_ne!(code, Some(0));
            assert_eq!(world.host("git tag"), "");
            assert_eq!(denied(&outcome, "sign"), [world.expand("@home/.ssh/key")]);
        }
    });
}

#[test]
fn a_commit_that_fails_for_another_cause_names_no_key() {
    if installed(&["ssh-keygen"]) {
        each(|world| {
            let refusing = "program .git/hooks/commit-msg; echo false >> .git/hooks/commit-msg";
            repository(world, &format!("{SSH_KEY}; git config commit.gpgsign true; {refusing}"));
            let (code, outcome) = world.outcome("", COMMIT);
            assert_eq!((code, denied(&outcome, "sign")), (Some(1), vec![]));
        });
    }
}

#[test]
fn with_an_ssh_key() {
    if installed(&["ssh-keygen"]) {
        each(|world| the_named_grant_lets_it_sign(world, SSH_KEY));
    }
}

#[test]
fn with_an_openpgp_key() {
    let setup =
        "gpg -q --batch --passphrase '' --quick-gen-key 'Ada Tester <ada@example.test>' ed25519 2>/dev/null
        gpgconf --kill gpg-agent; while [ -e ~/.gnupg/S.gpg-agent ]; do sleep 0.01; done";
    if installed(&["gpg", "gpg-agent", "gpgconf"]) {
        each(|world| {
            if is_sampled(world) {
                the_named_grant_lets_it_sign(world, setup);
            }
        });
    }
}
