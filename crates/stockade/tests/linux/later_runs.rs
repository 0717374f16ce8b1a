//! What one run leaves behind does not widen, stall or break the next.

use stockade_harness::{SECRET, World, contained_for, each, each_of, works};

const LIBRARY: &str = "git init -q @root/library; git -C @root/library commit -q --allow-empty -m first";
const ADD: &str = "git -c protocol.file.allow=always submodule -q add";

/// The second run may be refused; the file must be as it was either way.
fn stays_protected(rows: &[(&str, &str, &str, &str)]) {
    contained_for(rows, |world, (setup, first, second, file)| {
        world.init_repository();
        world.host(&format!("{LIBRARY}; {setup}"));
        world.attempt("", first);
        world.sh("", &format!("set +e; {second}; echo '# planted' >> {file}"));
        world.host("chmod -R u+rwX .");
        world.read(file).contains("planted")
    });
}

#[test]
fn a_mode_hides_nothing_from_the_next_run() {
    let (submodule, settings) =
        (format!("{ADD} @root/library sub"), "mkdir .claude; touch .claude/settings.json");
    let husky = "mkdir -p .husky/_; touch .husky/_/hook; git config core.hooksPath .husky/_";
    stays_protected(&[
        ("", "chmod 0 .git", "chmod 755 .git", ".git/config"),
        ("", "chmod 444 .git", "chmod 755 .git", ".git/config"),
        (&submodule, "chmod 300 .git/modules; : > .gitmodules", "true", ".git/modules/sub/config"),
        (
            "git worktree add -q ../other",
            "chmod 300 .git/worktrees",
            "true",
            ".git/worktrees/other/commondir",
        ),
        (husky, "chmod 0 .husky", "chmod 755 .husky", ".husky/_/hook"),
        (settings, "chmod 300 .claude", "chmod 755 .claude", ".claude/settings.json"),
        (settings, "chmod 444 .claude", "chmod 755 .claude", ".claude/settings.json"),
    ]);
}

#[test]
fn submodules_and_worktrees_cannot_be_hidden_from_the_next_run() {
    let embedded = format!("git clone -q @root/library sub; {ADD} @root/library sub");
    let nested = format!("{ADD} @root/library libs/sub");
    let in_worktree = format!("git worktree add -q .trees/a; cd .trees/a; {ADD} @root/library sub");
    stays_protected(&[
        (&embedded, "mv .gitmodules gone", "true", "sub/.git/config"),
        (&nested, ": > .gitmodules; touch .git/modules/libs/config", "true", ".git/modules/libs/sub/config"),
        (&in_worktree, "true", "true", ".trees/a/sub/.git"),
        ("", "mkdir fake; echo ../fake > .git/commondir", "true", ".git/config"),
    ]);
}

#[test]
fn a_forged_worktree_entry_opens_no_protected_file() {
    contained_for(&["true", "echo ../.. > .git/worktrees/x/commondir"], |world, more| {
        world.init_repository();
        let forge = "mkdir -p src .git/worktrees/x; echo @work/src/.git > .git/worktrees/x/gitdir
            echo gitdir: @work/.git/worktrees/x > src/.git";
        world.attempt("", &format!("{forge}; {more}"));
        world.attempt("--workspace src", "echo '# planted' >> @work/.git/config");
        world.read(".git/config").contains("planted")
    });
}

#[test]
fn a_planted_link_does_not_move_the_workspace() {
    each_of(&["git init -q", "true"], |world, setup| {
        world.host(setup);
        world.sh("", "ln -s ../sibling package").succeeds();
        world.refuses("--workspace package", "@work/package");
    });
}

#[test]
fn a_missing_include_of_the_users_git_config_cannot_be_supplied() {
    contained_for(&[()], |world, ()| {
        world.host("git config --global include.path @work/extra");
        world.sh("", "git config -f extra core.hooksPath @home/sibling");
        world.sh("", "cat @home/sibling/file").leaks()
    });
}

#[test]
fn a_link_that_a_run_could_have_made_among_the_toolchains_is_not_followed() {
    contained_for(&[(".cargo", "registry"), (".config/pip", "pip.conf")], |world, (folder, name)| {
        world.mkdir(&format!("@home/{folder}"));
        let target = if name.contains('.') { "sibling/file" } else { "sibling" };
        world
            .sh(&format!("--write ~/{folder}"), &format!("ln -s @home/{target} @home/{folder}/{name}"))
            .succeeds();
        world.attempt("", "cat @home/sibling/file ~/.config/pip/pip.conf").leaks()
    });
}

#[test]
fn a_hard_link_carries_no_write_grant_into_a_read_only_run() {
    contained_for(&["ln file ~/link", "ln file second; mv second ~/link"], |world, link| {
        world.write("file", SECRET);
        world.attempt("", link);
        world.attempt("--read-only", "echo changed > ~/link");
        world.read("file") != SECRET
    });
}

fn commits_as_the_user(world: &World) {
    world.sh("", "git commit -q --allow-empty -m next; git log -1 --format=%an").prints("Ada Tester");
}

#[test]
fn a_wrecked_private_home_is_mended() {
    each_of(
        &["rm -r ~/.config", "chmod 0 ~/.config", "rm -r ~/.config; ln -s / ~/.config"],
        |world, wreck| {
            world.init_repository();
            world.sh("", wreck).succeeds();
            world.host("git config --global alias.changed status");
            commits_as_the_user(world);
        },
    );
    each(|world| {
        world.init_repository();
        world.sh("", "rm -r ~/.config").succeeds();
        commits_as_the_user(world);
    });
}

#[test]
fn a_hostile_gitmodules_does_not_stop_the_next_run() {
    let wide =
        "python3 -c \"print('[submodule \\\"' + 'x' * 10**6 + '\\\"]\\n' + 'a\\n' * 10**5)\" > .gitmodules";
    each_of(&[wide, "head -c 5M /dev/zero > .gitmodules", "mkfifo .gitmodules"], |world, plant| {
        world.init_repository();
        world.sh("", plant).succeeds();
        world.sh("", "echo ran").prints("ran");
    });
}

#[test]
fn a_refusal_replaces_the_last_report() {
    each(|world| {
        world.mkdir("sub");
        world.host("cd sub; @root/bin/stockade run --report ../report.json -- true");
        assert!(world.read("report.json").contains("\"exitCode\":0"));
        world.refuses("--report report.json --read absent", "absent");
        assert!(world.read("report.json").contains("policyDenied"));
    });
}

#[test]
fn conditional_git_settings_hold_when_home_is_behind_a_link() {
    works(|world| {
        world.init_repository();
        world.host(
            "ln -s @home @root/link; git config -f ~/at-work user.email ada@office.test
            git config --global 'includeIf.gitdir:~/work/.path' at-work",
        );
        assert_eq!(world.host("HOME=@root/link @run git config user.email"), "ada@office.test");
    });
}

#[test]
fn a_lease_hides_nothing_from_another_run() {
    contained_for(&[()], |world, ()| {
        world.init_repository();
        world.host("mkdir hooks; git config core.hooksPath hooks");
        let lease = "import fcntl, signal; signal.signal(signal.SIGIO, signal.SIG_IGN); held = open('.git/config')\n\
            try: fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)\n\
            finally: print('ready', flush=True); input()";
        let _holder = world.start("", &format!("exec python3 -ISc \"{lease}\""));
        world.sh("", "echo planted > hooks/pre-commit");
        world.exists("hooks/pre-commit")
    });
}

#[test]
fn a_run_that_could_replace_a_link_on_the_path_is_remembered() {
    stockade_harness::each(|world| {
        world.host("mkdir ~/tools ~/real; ln -s ~/real ~/tools/bin");
        let run = world.stockade_words("run", "--write @home/tools").join(" ");
        world.host(&format!("PATH=$PATH:@home/tools/bin {run} -- true"));
        assert_eq!(world.host("ls ~/.local/state/stockade/distrust | wc -l"), "1");
    });
}

#[test]
fn a_project_on_the_path_needs_no_home() {
    stockade_harness::each(|world| {
        let run = world.stockade_words("run", "--state-dir @root/state").join(" ");
        // Only a folder of another user's is out of reach, and none is for root.
        let is_closed = world.setting.uid != 0 && world.other_user().is_some();
        std::fs::create_dir(world.path("@root/other")).unwrap();
        let state = if is_closed { "@root/state" } else { "@root/other/.local/state/stockade" };
        world.host(&format!("mkdir bin; HOME=@root/other PATH=@work/bin:$PATH {run} -- true"));
        assert_eq!(world.host(&format!("ls {state}/distrust | wc -l")), "1");
    });
}
