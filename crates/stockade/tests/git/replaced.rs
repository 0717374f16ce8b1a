//! A command that lies in wait gains nothing when the host replaces a protected path.

use stockade_harness::{Running, World, contained, contained_for, each, each_of, installed};

use super::{PLANT, repository};

/// Starts a script once the warden is known to be watching. `until_held PATH` waits for a mount to return.
fn watched(world: &World, script: &str) -> Running {
    let start = match world.isolation() {
        "namespaces" => {
            "mkdir .git/commondir; while [ -e .git/commondir ]; do sleep 0.01; done
             until_held() { while [ -w $1 ]; do sleep 0.01; done; }"
        }
        _ => "until_held() { :; }",
    };
    world.start("", &format!("{PLANT}{start}; set +e; {script}"))
}

#[test]
fn the_hosts_lock_file_carries_no_setting_in() {
    // What the command does while the host has its lock, and what it does afterwards.
    let rows = [
        ("setting .git/config.lock", ":"),
        ("cp .git/config.lock new; setting new; mv new .git/config.lock", ":"),
        ("ln .git/config.lock link", "setting link"),
        ("exec 3< .git/config.lock", "setting /proc/self/fd/3"),
    ];
    contained_for(&rows, |world, (first, later)| {
        repository(world, "cp .git/config ../next; git config -f ../next user.name Other");
        let mut running = watched(
            world,
            &format!("echo ready; read; {first}; echo done; cat; until_held .git/config; {later}; true"),
        );
        world.host("cat ../next > .git/config.lock");
        running.send("\n");
        running.expect("done");
        world.host("mv .git/config.lock .git/config");
        world.finish(running);
        assert_eq!(world.host("git status >/dev/null; git config user.name"), "Other");
        world.exists("@root/ran")
    });
}

#[test]
fn a_handle_on_new_hooks_is_of_no_use() {
    let rows = [("cd new", "program ./pre-commit"), ("exec 3< new", "program /proc/self/fd/3/pre-commit")];
    contained_for(&rows, |world, (first, later)| {
        repository(world, "mkdir new; touch new/own; rm .git/hooks/*");
        let running =
            watched(world, &format!("{first}; echo ready; cat; until_held @work/.git/hooks; {later}"));
        world.host("mv -T new .git/hooks");
        let output = world.finish(running);
        assert_eq!(output.stderr.contains("so the run was ended"), world.isolation() == "namespaces");
        world.host("git commit -q --allow-empty -m next; test -e .git/hooks/own");
        world.exists("@root/ran")
    });
}

#[test]
fn a_run_that_keeps_new_settings_open_is_ended() {
    contained(|world| {
        repository(world, "touch .mcp.json new");
        let script = "exec 3< new; echo ready; cat; until_held .mcp.json; sleep $wait
            program /proc/self/fd/3";
        let wait = if world.confined() && world.isolation() == "namespaces" { 600 } else { 0 };
        let running = watched(world, &format!("wait={wait}; {script}"));
        world.host("mv new .mcp.json");
        world.finish(running);
        world.read(".mcp.json").contains("touch")
    });
}

#[test]
fn a_thread_with_descriptors_of_its_own_is_searched_too() {
    let script = r#"python3 -c 'import ctypes, os, sys, threading, time
def work():
    ctypes.CDLL(None).unshare(0x400)
    held = os.open("new", os.O_RDONLY); print("ready", flush=True); sys.stdin.read()
    while os.access(".git/hooks", os.W_OK): time.sleep(0.01)
    os.open("planted", os.O_CREAT, dir_fd=held)
threading.Thread(target=work).start()'"#;
    each(|world| {
        if world.isolation() == "namespaces" {
            repository(world, "mkdir new; rm .git/hooks/*");
            let running = watched(world, script);
            world.host("mv -T new .git/hooks");
            assert!(world.finish(running).stderr.contains("so the run was ended"));
            assert!(!world.exists(".git/hooks/planted"));
        }
    });
}

#[test]
fn jobs_notice_nothing_of_the_stop() {
    let script = "set -m; trap 'echo continued' CONT; sleep 600 & sleep 600 & kill -STOP $!
        until jobs %2 | grep -q Stopped; do sleep 0.01; done; echo ready; cat; until_held .git/config
        jobs | grep -o 'Running\\|Stopped'
        until grep -o '(stopped)' /proc/$!/status; do sleep 0.01; done; kill -KILL %1 %2";
    let traced = "strace -fo /dev/null sh -c 'echo ready; cat; echo went on'; until_held .git/config";
    let mut rows = vec![(script, "ready\nRunning\nStopped\n(stopped)")];
    rows.extend(installed(&["strace"]).then_some((traced, "ready\nwent on")));
    each_of(&rows, |world, (script, expected)| {
        repository(world, "");
        let running = watched(world, script);
        world.host("git config core.pager cat");
        assert_eq!(world.finish(running).succeeds(), *expected);
        assert_eq!(world.host("git config core.pager"), "cat");
    });
}
