//! What is refused before PowerShell starts: closed gates, provenance and capabilities.

use serde_json::json;
use stockade_harness::World;

use crate::OPEN;
use crate::lane::{CONFIG, Scripts, assert_denied, once};

#[track_caller]
fn assert_every_door_is_closed(world: &World) {
    for door in [
        "script - --provenance manual",
        "flow run listFiles",
        "flow test - --provenance manual",
        "flow add a - --provenance manual --run",
    ] {
        let output = world.feed(&format!("{door} --json"), "'ran'");
        assert_denied(&output.json()["error"], "config.toml");
        assert_eq!(output.code, Some(125));
    }
}

#[test]
fn anything_but_two_true_gates_is_closed() {
    once(|world| {
        for config in [
            "",
            "[powershell]\ndynamicExecution.enabled = true",
            "[powershell]\nbrokerExecution.enabled = true",
            &OPEN.replacen("true", "false", 1),
            &OPEN.replace("true", "'true'"),
            &format!("{OPEN}unknown = 1"),
            &format!("timeout = 'soon'\n{OPEN}"),
            &format!("{OPEN}[powershell.grants.a]\nsyntax = 'all'"),
            &OPEN.replace("[powershell]", "[profiles.a.powershell]"),
        ] {
            world.write(CONFIG, config);
            assert_every_door_is_closed(world);
        }
        world.host(&format!("rm {CONFIG}"));
        assert_every_door_is_closed(world);
        assert_eq!(world.stockade("action", "uptime").code, Some(0), "actions do not depend on the gates");
        world.mkdir(CONFIG);
        assert_every_door_is_closed(world);
    });
}

#[test]
fn no_variable_policy_file_or_workspace_file_opens_a_gate() {
    once(|world| {
        world.write(CONFIG, "");
        for file in ["stockade.toml", ".stockade.toml", "config.toml", ".config/stockade/config.toml", ".env"]
        {
            world.write(file, OPEN);
        }
        let mut command = world.command(&world.stockade_words("flow run listFiles", ""));
        command
            .env("POWERSHELL_DYNAMICEXECUTION_ENABLED", "true")
            .env("POWERSHELL_BROKEREXECUTION_ENABLED", "true");
        world.output(command.env("XDG_CONFIG_HOME", ".config")).refused("dynamic PowerShell is off");
        world.stockade("serve", "--policy stockade.toml").refused("belongs at the top of the config file");
        assert_denied(&world.serve("").script("1", json!({})), "dynamic PowerShell is off");
    });
}

#[test]
fn a_config_file_as_windows_saves_it_opens_the_gates_to_each_provenance() {
    once(|world| {
        world.write(CONFIG, &format!("\u{feff}{}", OPEN.replace('\n', "\r\n")));
        for origin in ["generated", "imported", "edited", "seed", "manual"] {
            world.feed(&format!("script - --provenance {origin}"), "'ran'").prints("ran");
        }
        for flags in ["", "--provenance unknown", "--provenance reviewed-static", "--provenance="] {
            assert_denied(
                &world.feed(&format!("script - --json {flags}"), "'ran'").json()["error"],
                "provenance",
            );
        }
    });
}

#[test]
fn a_request_for_more_is_denied_without_powershell() {
    once(|world| {
        world.configure(
            "executable = '@root/missing'\ndefaultGrant = 'a'\n[powershell.grants.a]\n[powershell.grants.b]",
        );
        let mut server = world.serve("--grant b");
        for (more, cause) in [
            (json!({ "network": true }), "network"),
            (json!({ "modules": ["Microsoft.PowerShell.Management"] }), "module"),
            (json!({ "paths": [world.path("@work")] }), "path"),
            (json!({ "programs": ["git"], "grant": "b" }), "program `git`"),
            (json!({ "commands": ["Write-Output", "Start-Process"] }), "Start-Process"),
            (json!({ "timeoutMs": 120_001 }), "timeoutMs"),
            (json!({ "grant": "a" }), "on offer: b"),
        ] {
            assert_denied(&server.script("1", more), cause);
        }
        assert_eq!(server.script("1", json!({}))["code"], "hostMissing");
        assert_eq!(server.script("1", json!({ "syntax": "any" }))["code"], "invalidRequest");
        assert_eq!(server.script("1", json!({ "parameters": { "a": 1, "A": 2 } }))["code"], "invalidRequest");
        let reserved = json!({ "parameters": { "a": { "PSBase": 1 } } });
        assert_eq!(server.script("1", reserved)["code"], "invalidRequest");
        world.stockade("serve", "--grant c").refused("there is no grant `c`");
    });
}

#[test]
fn a_program_is_not_taken_from_a_folder_that_one_run_could_write() {
    once(|world| {
        world.configure("[powershell.grants.a]\nprograms = ['tool']");
        world.host("mkdir ~/tools");
        let with_path = |job: &str, flags: &str| {
            let mut command = world.command(&["sh", "-c", "PATH=~/tools:$PATH exec \"$@\"", "sh"]);
            world.output(command.args(world.stockade_words(job, flags)))
        };
        with_path("run", "--write ~/tools -- cp /bin/true ../tools/tool").succeeds();
        with_path("flow run listFiles", "--grant a").refused("the program `tool` is in no folder");
    });
}

#[test]
fn powershell_is_not_taken_from_where_a_command_can_write() {
    once(|world| {
        world.host(
            "mkdir -p ~/other/bin; cd ~/other/bin; touch pwsh pwsh.dll; chmod +x pwsh; cp -r ../bin @work",
        );
        world.host("cd ~/other; @run true");
        let run = |path: &str| {
            let mut command = world.command(&["env", &world.expand(path)]);
            world.output(command.args(world.stockade_words("flow run listFiles", "")))
        };
        // Where an installer has put one in its usual place, that one is found whatever PATH says.
        if !std::path::Path::new("/opt/microsoft/powershell").exists() {
            run("PATH=@work/bin").refused("lies where a command can write");
            run("PATH=@home/other/bin").refused("lies where a command can write");
            run("PATH=@root/none").refused("install PowerShell 7");
        }
        world.configure("[powershell.grants.a]\nprograms = ['tool']\n[powershell.grants.b]\nwrite = ['@work']\nprograms = ['@work/bin/pwsh']");
        world.host("mkdir -p ~/.local/bin; ln -s @work/bin/pwsh ~/.local/bin/tool");
        world
            .script("--grant a", "1")
            .refused("the program `tool` is in no folder on PATH that commands cannot write");
        world.script("--grant b", "1").refused("lies where the grant lets a script write");

        world.host("mv ~/.local/bin/tool ~/.local/bin/old; cp @work/bin/pwsh ~/.local/bin/tool");
        world.configure(
            "[powershell.grants.a]\nprograms = ['tool']\n[powershell.grants.b]\nwrite = ['~/.local/bin']",
        );
        world.script("--grant a", "1").refused("the program `tool` is in no folder");

        world.host("cp -r @work/bin ~/powershell; mkdir ~/bin; touch ~/bin/pwsh; cd ~/powershell; @run true");
        world.configure("executable = '~/bin/pwsh'");
        world.script("", "1").refused("powershell/pwsh lies where a command can write");

        world.write(
            CONFIG,
            &format!("stateDir = '~/state'\n{OPEN}[powershell.grants.a]\nprograms = ['tool']"),
        );
        world.host("cd ~/.local/bin; @run true; rm -rf ~/.local/state");
        world.script("--grant a", "1").refused("the program `tool` is in no folder");
    });
}
