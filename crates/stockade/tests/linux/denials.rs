//! Denials say what the sandbox refused and what allows it, and never blame it for an ordinary failure.

use serde_json::{Value, json};
use stockade_harness::{Listener, SECRET, World, contained_for, each, each_of};

fn denials(world: &World, flags: &str, script: &str) -> (Option<i32>, Vec<Value>) {
    let (code, outcome) = world.outcome(&format!("--trace {flags}"), script);
    (code, outcome["denials"].as_array().unwrap().clone())
}

/// Runs `script`, which must fail with just this grant as the remedy, and then succeed with it.
#[track_caller]
fn is_mended_by(world: &World, flags: &str, script: &str, grant: &str) {
    let (code, denials) = denials(world, flags, script);
    let mut grants: Vec<&str> =
        denials.iter().map(|denial| denial["grant"].as_str().unwrap_or("none")).collect();
    grants.dedup();
    assert_ne!(code, Some(0));
    assert_eq!(grants, [world.expand(grant)], "{denials:?}");
    assert_eq!(world.sh(&format!("{flags} {grant}"), script).code, Some(0));
}

#[test]
fn the_suggested_flag_makes_a_blocked_job_succeed() {
    let jobs = [
        ("", "cat ../data/a", "--read @home/data/a"),
        ("", "cp ../data/a copy", "--read @home/data/a"),
        ("", "ls @home/data", "--read @home/data"),
        ("", "cat link", "--read @home/data/a"),
        ("", "../tools/run", "--read @home/tools/run"),
        ("", "python3 -ISc 'open(\"../data/a\").read()'", "--read @home/data/a"),
        ("", "echo more >> ../data/a", "--write @home/data/a"),
        ("", "echo new > ../data/b", "--write @home/data"),
        ("", "mkdir -p @home/data/deep/er", "--write @home/data"),
        ("--read @home/data", "rm ../data/a", "--write @home/data"),
        ("--read @home/data", "chmod 600 ../data/a", "--write @home/data/a"),
        ("--read-only", "echo new > made", "--write @work"),
    ];
    each_of(&jobs, |world, (flags, script, grant)| {
        world.host(
            "mkdir ../data ../tools; echo a > ../data/a; ln -s ../data/a link; cp /bin/true ../tools/run",
        );
        is_mended_by(world, flags, script, grant);
    });
}

#[test]
fn the_commands_own_program_is_named_too() {
    each(|world| {
        world.host("mkdir ../tools; cp /bin/true ../tools/run");
        let outcome = world.output(&mut world.run_command("--trace --json", &["../tools/run"])).json();
        assert_eq!(outcome["denials"][0]["grant"], world.expand("--read @home/tools/run"));
    });
}

#[test]
fn a_service_of_the_host_is_named_with_its_flag() {
    each(|world| {
        let server = Listener::new(world, "tcp", "127.0.0.1:0");
        let script = format!("true < /dev/tcp/127.0.0.1/{}", server.address);
        is_mended_by(world, "", &script, &format!("--allow-host localhost:{}", server.address));

        let _server = Listener::new(world, "stream", "@home/db");
        let script = "python3 -ISc 'import socket; socket.socket(socket.AF_UNIX).connect(\"@home/db\")'";
        is_mended_by(world, "", script, "--allow-socket @home/db");
    });
}

#[test]
fn an_ordinary_failure_is_not_blamed_on_the_sandbox() {
    each(|world| {
        world.init_repository();
        let dead = "python3 -ISc 'import socket; socket.socket(socket.AF_UNIX).bind(\"dead\")'";
        world.host(dead);
        let failures = [
            "cat missing",
            "cat ../missing",
            "rm ../sibling/missing",
            "echo > ../missing/file",
            "mkdir /usr",
            "no-such-program",
            "cat /tmp/missing",
            // Nothing can listen at port 0.
            "true < /dev/tcp/127.0.0.1/0",
            "python3 -ISc 'import socket; socket.socket(socket.AF_UNIX).connect(\"dead\")'",
        ];
        let work = "git status; git log; echo a > $TMPDIR/a; cat $TMPDIR/a; mkdir -p $PWD/a/b; ls -l; id; python3 -c 'import json'";
        let script = failures.map(|failure| format!("if {failure}; then exit 9; fi; ")).concat() + work;
        assert_eq!(denials(world, "", &script), (Some(0), vec![]));
    });
}

#[test]
fn what_is_protected_is_reported_without_a_flag() {
    let rows = [
        ("cat @home/.ssh/key", "read", "@home/.ssh/key"),
        ("cat @home/sibling/.env", "read", "@home/sibling/.env"),
        ("cat @home/shortcut", "read", "@home/"),
        ("cat closed", "read", "@work/closed"),
        ("echo > .git/hooks/pre-commit", "write", "@work/.git/hooks/pre-commit"),
        ("echo > @home/.profile", "write", "@home/.profile"),
        ("echo > @home/.bashrc", "write", "@home/.bashrc"),
        ("echo > @home/.config/autostart/new", "write", "@home/.config/autostart/new"),
        ("echo > @home/.local/bin/new", "write", "@home/.local/bin/new"),
        ("echo > @home/sibling/.env", "write", "@home/sibling/.env"),
        ("echo > @home/sibling/new", "write", "@home/sibling/new"),
        ("cat @home/.config/tool/login", "read", "@home/.config/tool/login"),
    ];
    each_of(&rows, |world, (script, kind, target)| {
        world.init_repository();
        ["@home/.ssh/key", "@home/sibling/.env", "closed"].iter().for_each(|path| world.write(path, SECRET));
        world.host(
            "cd; ln -s .ssh/key shortcut; mkdir -p .config/autostart .config/tool .local/bin; touch .bashrc",
        );
        world.host("umask 077; touch ../.config/tool/login");
        let (_, denials) = denials(world, "--deny-read closed", script);
        let [denial] = denials.as_slice() else { panic!("{denials:?}") };
        assert_eq!((&denial["kind"], &denial["grant"]), (&json!(kind), &Value::Null));
        assert!(denial["target"].as_str().unwrap().starts_with(&world.expand(target)), "{denial}");
    });
}

#[test]
fn tracing_takes_nothing_from_the_confinement() {
    let ways = [
        "cat ../sibling/file > got",
        "echo @secret > ../got",
        "chmod 600 ../sibling/file && echo @secret > got",
    ];
    contained_for(&ways, |world, way| {
        world.attempt("--trace", way);
        [world.read("got"), world.read("../got")].concat().contains(SECRET)
    });
}

#[test]
fn the_suggested_policy_is_ready_to_use() {
    each(|world| {
        world.write("@home/it's/a", "a");
        world.write("@home/.ssh/key", SECRET);
        world.mkdir("@home/out");
        let job = "cat \"../it's/a\" > ../out/b; cat \"../it's/a\"";
        world.sh("--trace --suggest policy.toml", &format!("set +e; cat ../.ssh/key; {job}"));
        let policy = world.read("policy.toml");
        assert!(!policy.lines().any(|line| line.contains(".ssh") && !line.starts_with('#')), "{policy}");
        world.sh("--policy policy.toml", job).prints("a");
    });
}

#[test]
fn a_failed_run_ends_with_a_note_and_a_good_one_does_not() {
    each(|world| {
        // The supervisor sees every write only where it has something to protect.
        world.init_repository();
        let flags = if world.isolation() == "namespaces" { "--trace" } else { "" };
        let note = world.sh(flags, "echo > ../sibling/new").stderr;
        assert!(
            note.ends_with(&world.expand("write @home/sibling/new; --write @home/sibling allows it\n")),
            "{note}"
        );
        world.sh("", "(echo > ../sibling/new) 2> /dev/null || echo fine").prints("fine");
    });
}

#[test]
fn a_failed_run_says_which_of_its_paths_are_out_of_reach() {
    let rows = [
        ("", "cat ../data/a", "@home/data/a is closed to the command; --read @home/data/a opens it\n"),
        ("", "cat <'@home/.ssh/key'", "@home/.ssh/key is closed to the command; no safe flag opens it\n"),
        ("--read @home/data", "cat ~/data/a", "its ~/data/a is not @home/data/a; give that path in full\n"),
        ("", "cat \"$HOME/data/a\"", "is not @home/data/a, which is closed; --read @home/data/a opens it\n"),
        ("", "cat '../my data/a'", "; --read '@home/my data/a' opens it\n"),
        ("", "cat ../data/*.csv", "@home/data is closed to the command; --read @home/data opens it\n"),
        ("", "cat /dev/null /etc/passwd /bin/none /api/v1 /tmp / ..", ""),
        ("", "mkdir -p sub; cd sub; touch ~/own; cat ../none ~/own", ""),
        ("", "cat ../data/a || true", ""),
    ];
    each(|world| {
        ["@home/data/a", "@home/.ssh/key"].iter().for_each(|path| world.write(path, SECRET));
        for (flags, script, note) in rows {
            let errors = world.sh(flags, script).stderr;
            assert!(errors.ends_with(&world.expand(note)), "{errors}");
            assert_eq!(errors.matches("stockade: ").count(), usize::from(!note.is_empty()), "{errors}");
        }
    });
}

#[test]
fn a_hint_is_the_same_whatever_the_host_has_at_its_path() {
    let scripts = [
        "cat ../a ../b ../c",
        "cat ~/a ~/b ~/.m2/settings.xml",
        "cat ../.m2 ../.tool/settings ../.yarnrc",
        "ln -sfn @home/a link; ln -sfn @home/b ~/link; cat @work/link ~/link ~/link/.env",
    ];
    each(|world| {
        let hints = || {
            scripts.map(|script| {
                let errors = world.sh("", &format!("exec 2> /dev/null; {script}")).stderr;
                assert!(script.starts_with("ln") || errors.lines().count() == 3, "{errors}");
                errors
            })
        };
        let before = hints();
        for path in ["a", "b/.env", ".m2/settings.xml", ".tool/settings", ".ssh/key"] {
            world.write(&format!("@home/{path}"), SECRET);
        }
        world.write("@home/.yarnrc", "_authToken @secret");
        world.host("ln -s .ssh/key ~/c; chmod 600 ~/.tool/settings");
        assert_eq!(hints(), before);
    });
}

#[test]
fn the_hosts_temp_folder_is_never_suggested() {
    each(|world| {
        let (_, denials) = denials(world, "", "echo > /var/tmp/$(basename @root).new");
        assert!(denials.iter().all(|denial| denial["grant"].is_null()), "{denials:?}");
        if world.isolation() == "landlock" {
            for flags in ["", "--trace"] {
                let errors = world.sh(flags, "echo > /tmp/stockade-test-never-made").stderr;
                assert!(errors.ends_with("; its own temp folder is $TMPDIR\n"), "{errors}");
            }
        }
    });
}

#[test]
fn new_settings_of_an_agent_are_named() {
    each(|world| {
        let errors = world.sh("", "echo {} > .mcp.json").stderr;
        assert!(errors.starts_with(&world.expand("stockade: @work/.mcp.json is new")), "{errors}");
    });
}
