//! The hosts that `serve` keeps ready.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::json;
use stockade_harness::{World, eventually, process_stat};

use crate::lane::{CONFIG, Scripts, assert_denied, each_isolation, once};

/// The private folders of the hosts that exist.
fn folders(world: &World) -> BTreeSet<String> {
    let entries = world.path("@home/.local/state/stockade/once").read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

fn hosts(world: &World) -> usize {
    let is_host = |pid| process_stat(pid).is_some_and(|stat| stat.name == "pwsh");
    world.processes().into_iter().filter(|&pid| is_host(pid)).count()
}

/// Hosts are started one after another, so the first is ready once the second exists. Returns their folders.
#[track_caller]
fn wait_until_ready(world: &World) -> BTreeSet<String> {
    assert!((0..4).any(|_| eventually(|| folders(world).len() == 2)), "hosts: {:?}", folders(world));
    folders(world)
}

#[test]
fn a_ready_host_runs_one_script_and_none_outlives_the_server() {
    each_isolation(|world| {
        let mut server = world.serve("");
        let ready = wait_until_ready(world);
        let script = "$env:HOME; \"[$global:left$env:LEFT$rows$Error]\"; $global:left = $env:LEFT = 1";
        let [first, second] =
            [(); 2].map(|()| server.script(script, json!({}))["stdout"].as_str().unwrap().to_owned());
        assert!(ready.iter().any(|folder| first.contains(folder)), "{first} is none of {ready:?}");
        assert!(
            first != second && first.ends_with("\n[]\n") && second.ends_with("\n[]\n"),
            "{first} {second}"
        );
        assert_eq!(world.finish(server.0).code, Some(0));
        assert_eq!((hosts(world), folders(world)), (0, BTreeSet::new()));

        let server = world.serve("");
        assert!(eventually(|| hosts(world) > 0));
        server.0.signal(Signal::KILL);
        world.assert_no_process_is_left();
    });
}

#[test]
fn the_pool_follows_the_gates() {
    once(|world| {
        world.write(CONFIG, "");
        let mut server = world.serve("");
        assert_denied(&server.script("1", json!({})), "is off");
        assert_eq!((hosts(world), folders(world).len()), (0, 0));
        world.configure("");
        wait_until_ready(world);
        world.write(CONFIG, &world.read(CONFIG).replacen("true", "false", 1));
        assert_denied(&server.script("1", json!({})), "dynamicExecution");
        assert!(eventually(|| hosts(world) == 0 && folders(world).is_empty()));
    });
}

#[test]
fn a_ready_host_is_not_used_once_its_grant_or_folder_has_changed() {
    once(|world| {
        let grant = |folder| {
            format!(
                "defaultGrant = 'a'\n[powershell.grants.a]\nread = ['{folder}']\ncommands = ['Get-Content']"
            )
        };
        world.configure(&grant("~/sibling"));
        let mut server = world.serve("--grant a");
        let script = format!("Get-Content {}", world.expand("@home/sibling/file"));
        wait_until_ready(world);
        world.host("mv ~/sibling ~/moved; mkdir ~/sibling; echo new > ~/sibling/file");
        assert_eq!(server.script(&script, json!({}))["stdout"], "new\n");
        wait_until_ready(world);
        world.configure(&grant("~/work"));
        let outcome = server.script(&script, json!({}));
        assert_eq!((&outcome["exitCode"], &outcome["stdout"]), (&json!(1), &json!("")));
    });
}

#[test]
fn a_ready_host_denies_times_out_and_is_cancelled_like_any_other() {
    once(|world| {
        let mut server = world.serve("");
        wait_until_ready(world);
        assert_denied(&server.script("'a'.Trim()", json!({})), "AST_MEMBER_INVOCATION");
        assert_eq!(server.script("Start-Sleep 300", json!({ "timeoutMs": 100 }))["status"], "timedOut");
        let params = json!({ "script": "Start-Sleep 300", "provenance": "generated" });
        server.0.send(format!(
            "{}\n",
            json!({ "jsonrpc": "2.0", "id": 2, "method": "script", "params": params })
        ));
        server
            .0
            .send(format!("{}\n", json!({ "jsonrpc": "2.0", "method": "cancel", "params": { "id": 2 } })));
        assert!(server.0.expect("\n").contains("cancelled"));
    });
}

#[test]
fn a_ready_host_keeps_its_memory_limit() {
    each_isolation(|world| {
        world.configure("defaultGrant = 'a'\n[powershell.grants.a]\nmemory = '300M'");
        let mut server = world.serve("--grant a");
        wait_until_ready(world);
        let outcome = server.script("$a = 'x' * 200MB; Start-Sleep 300", json!({}));
        assert_eq!((&outcome["status"], &outcome["limit"]), (&json!("limitExceeded"), &json!("memory")));
    });
}
