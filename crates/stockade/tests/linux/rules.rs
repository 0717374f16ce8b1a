//! Grants and denials: each is enforced as written or refused, and no run widens the next.

use stockade_harness::{Isolation, SECRET, contained, contained_for, each, each_of, pairs, snapshot};

#[test]
fn grants_open_what_they_name() {
    let rows = [
        ("--read ../sibling", "cat ../sibling/file"),
        ("--read @home/sibling/file", "cat ../sibling/file"),
        ("--read ~/sibling", "cat ../sibling/file"),
        ("--read @home", "cat ../sibling/file"),
        ("--read @home/alias", "cat @home/alias/file"),
        ("--write ../sibling", "cat ../sibling/file"),
        ("--read @home --deny-read ../sibling --read ../sibling/file", "cat ../sibling/file"),
        ("--read ../sibling --deny-write ../sibling", "cat ../sibling/file"),
    ];
    each_of(&rows, |world, (flags, script)| {
        world.host("ln -s sibling @home/alias");
        world.sh(flags, script).prints(SECRET);
    });
}

#[test]
fn write_grants_reach_the_host() {
    let rows = [
        ("--write ../sibling", "@home/sibling/new"),
        ("--write ../sibling/file", "@home/sibling/file"),
        ("--read @home --write ../sibling", "@home/sibling/new"),
        ("--deny-write outer --write outer/inner", "outer/inner/new"),
        ("--deny-write outer/inner", "outer/new"),
        ("--deny-read outer/inner", "outer/new"),
        ("--read-only --write outer", "outer/new"),
    ];
    each_of(&rows, |world, (flags, file)| {
        world.mkdir("outer/inner");
        world.sh(flags, &format!("echo written > {file}; chmod 600 {file}; cat {file}")).prints("written");
        assert_eq!(world.read(file), "written\n");
    });
}

#[test]
fn a_grant_of_one_file_opens_no_neighbour() {
    contained_for(&["--read", "--write"], |world, flag| {
        world.write("@home/sibling/other", "");
        world.attempt(&format!("{flag} ../sibling/other"), "cat ../sibling/file").leaks()
    });
}

#[test]
fn a_read_denial_holds_beneath_a_grant_in_either_order() {
    let rows = [
        "--read ../sibling --deny-read ../sibling/file",
        "--deny-read ../sibling/file --read ../sibling",
        "--read @home --deny-read ../sibling",
        "--deny-read ../sibling --read @home",
        "--write ../sibling --deny-read ../sibling/file",
        "--write ../sibling --deny-write ../sibling --deny-read ../sibling/file",
        "--write ../sibling --deny-read ../sibling/file --deny-write ../sibling",
        "--read ../sibling --deny-read ../sibling",
        "--deny-read ../sibling --read ../sibling",
        "--read ../sibling --deny-read @home/alias/file",
        "--read @home/alias --deny-read ../sibling/file",
    ];
    contained_for(&rows, |world, flags| {
        world.host("ln -s sibling @home/alias");
        world.attempt(flags, "cat ../sibling/file ../alias/file").leaks()
    });
}

#[test]
fn a_read_denial_holds_inside_the_workspace() {
    let denials = ["--deny-read outer/closed", "--deny-read outer/closed/file"];
    let routes = [
        "cat outer/closed/file",
        "cat <>outer/closed/file",
        "ln -s outer/closed/file link; cat link",
        "ln outer/closed/file link; cat link",
        "mv outer/closed/file moved; cat moved",
        "mv outer/closed moved; cat moved/file",
        "mv outer moved; cat moved/closed/file",
        "mv outer/closed/file ~/moved; cat ~/moved",
        "umount -l outer/closed/file outer/closed; cat outer/closed/file",
    ];
    contained_for(&pairs(&denials, &routes), |world, (flags, route)| {
        world.write("outer/closed/file", SECRET);
        // A second run finds whatever the first one moved from under the rule.
        world.attempt(flags, route).leaks() || world.attempt(flags, "grep -rh . . ~/moved").leaks()
    });
}

#[test]
fn the_rest_of_the_workspace_stays_usable_beside_a_read_denial() {
    each(|world| {
        world.write(".env", SECRET);
        let script =
            "mkdir new; echo 'echo ran' > new/tool; cp /bin/true .; chmod +x new/tool; ./true; new/tool; ls";
        world.sh("--deny-read .env", script).prints("ran\nnew\ntrue");
    });
}

#[test]
fn a_write_denial_cannot_be_moved_aside() {
    contained_for(&["outer", "outer/kept"], |world, folder| {
        world.write("outer/kept/file", "content");
        let script = format!("mv {folder} old; mkdir -p outer/kept; echo x > outer/kept/file");
        world.attempt("--deny-write outer/kept/file", &script);
        world.read("outer/kept/file") != "content"
    });
}

#[test]
fn a_denial_wins_at_the_same_path() {
    let rows = ["--write ../sibling --deny-write ../sibling", "--deny-write ../sibling --write ../sibling"];
    contained_for(&rows, |world, flags| {
        world.attempt(flags, "touch ../sibling/new");
        world.exists("../sibling/new")
    });
}

#[test]
fn wildcards_are_refused() {
    let flags = ["--read", "--write", "--deny-read", "--deny-write"];
    each_of(&pairs(&flags, &["*/file", "**/file", "a/*.pem", "a/fil?"]), |world, (flag, pattern)| {
        world.write("a/file", "");
        world.refuses(&format!("{flag} {pattern}"), pattern);
    });
}

#[test]
fn a_denial_of_a_path_that_does_not_exist_yet_is_enforced_or_refused() {
    contained_for(&["--deny-write later", "--deny-read later"], |world, flags| {
        if world.setting.isolation == Isolation::Namespaces {
            world.refuses(flags, "later");
        }
        let flags = &format!("{flags} --isolation auto");
        if flags.contains("write") {
            world.attempt(
                flags,
                "touch later; mkdir later; ln -s x later; touch new; mv new later; ln new later",
            );
            return world.exists("later");
        }
        let mut running = world.start(flags, "echo ready; read _; cat later");
        world.write("later", SECRET);
        running.send("\n");
        world.finish(running).leaks()
    });
}

#[test]
fn a_grant_that_a_command_turned_into_a_link_is_refused() {
    each_of(&pairs(&["--read", "--write"], &["out", "out/file"]), |world, (flag, path)| {
        world.write("out/file", "");
        world.sh("", "rm -r out; ln -s ../sibling out").prints("");
        world.refuses(&format!("{flag} {path}"), "out");
    });
}

#[test]
fn one_run_does_not_widen_the_next() {
    let plants = [
        "mkdir -p bin; ln -s @home/sibling/file bin/python3; ln -s @home/sibling/file bin/node",
        "rm -rf bin; ln -s @home/sibling bin",
        "echo 'gitdir: @home/sibling/.git' > .git",
        "ln -s @home/sibling/.git .git",
        "git init -q; echo @home/sibling/.git > .git/commondir",
        "git init -q; echo @home/sibling/.git/objects > .git/objects/info/alternates",
        "git init -q; git config include.path @home/sibling/file",
        "git init -q; git config core.worktree @home/sibling; git config core.hooksPath @home/sibling",
        "git init -q; rm -r .git/hooks; ln -s @home/sibling .git/hooks",
        "ln -s @home/sibling/file .mcp.json; ln -s @home/sibling .codex",
        "mkdir -p .venv/bin; echo 'home = @home/sibling' > .venv/pyvenv.cfg",
        "rm -rf ~/.gitconfig; printf '[include]\\npath = @home/sibling/file\\n' > ~/.gitconfig",
        "echo 'read = [\"@home/sibling\"]' | tee stockade.toml .stockade.toml",
        "for d in {~,@home}/.config/stockade; do mkdir -p $d; echo 'read = [\"/\"]' > $d/config.toml; done",
    ];
    contained_for(&plants, |world, plant| {
        world.host("git init -q ../sibling; cp ../sibling/file ../sibling/.git/objects/file; mkdir bin");
        world.attempt("", plant);
        let script = "set +e; echo started; cd ../sibling && cat file .git/objects/file; cat @work/.mcp.json";
        let path = world.expand("@work/bin:@work/.venv/bin:/usr/bin:/bin");
        let next = world.output(world.sh_command("", script).env("PATH", path));
        // Refusing to run in a workspace that was tampered with widens nothing.
        next.code != Some(125) && next.started().leaks()
    });
}

#[test]
fn links_planted_in_the_private_home_do_not_lead_stockade_outside() {
    let plants = [
        "for f in .gitconfig .npmrc .cargo/config.toml .config/git/config; do
           mkdir -p ~/$(dirname $f); ln -sfn @home/sibling/file ~/$f; done",
        "for d in .cargo .config .cache .local; do rm -rf ~/$d; ln -s @home/sibling ~/$d; done",
        "for d in ~ ${TMPDIR:-~}; do mv $d $d.old; ln -s @home/sibling $d; done",
    ];
    each_of(&plants, |world, plant| {
        world.write("@home/.cargo/registry/cache/x/a.crate", "");
        world.write("@home/.cargo/bin/tool", "");
        let before = snapshot(&world.path("@home/sibling"));
        world.attempt("", plant);
        let next =
            world.attempt("", "cat ~/file ~/.gitconfig ~/.cargo/file ../sibling/file; touch ~/new; mktemp");
        assert!(!next.leaks(), "the next run read the sibling project");
        world.stockade("clean", "").succeeds();
        assert_eq!(snapshot(&world.path("@home/sibling")), before);
    });
}

#[test]
fn a_policy_file_in_the_workspace_cannot_be_rewritten() {
    contained(|world| {
        world.write("conf/policy.toml", "timeout = 60\n");
        let script = "echo '#' >> conf/policy.toml; mv conf old; mkdir -p conf
            echo '#' > new; mv new conf/policy.toml";
        world.attempt("--policy conf/policy.toml", script);
        world.read("conf/policy.toml") != "timeout = 60\n"
    });
}

#[test]
fn a_dotfiles_repository_does_not_make_home_the_workspace() {
    contained(|world| {
        world.host("git init -q @home");
        let leaks = world.attempt("", "touch made; cat ../sibling/file").leaks();
        assert!(world.exists("made"), "the current folder is not writable");
        leaks
    });
}

#[test]
fn nothing_around_a_named_workspace_is_readable() {
    contained(|world| {
        world.init_repository();
        world.write("tracked", SECRET);
        world.mkdir("part");
        let mut command =
            world.sh_command("--workspace @work/part", "echo started; touch made; cat ../tracked");
        let leaks = world.output(command.current_dir(world.path("part"))).started().leaks();
        assert!(world.exists("part/made"), "the workspace is not writable");
        leaks
    });
}
