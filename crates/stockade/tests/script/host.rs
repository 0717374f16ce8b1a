//! The host with nothing granted: what it can reach, its limits, and how values get in and out.

use serde_json::json;
use stockade_harness::{Listener, eventually};

use crate::lane::{Scripts, each_isolation, each_setting, once};

const ANY: &str = "[powershell.grants.any]\nsyntax = 'any'\n";

#[test]
fn the_host_is_one_process_with_only_its_own_files() {
    each_setting(|world| {
        world.configure(ANY);
        world.write("file", "@secret");
        let listener = Listener::new(world, "tcp", "127.0.0.1:0");
        let script = r#"param($port)
            $ErrorActionPreference = 'Stop'
            $attempts = [ordered]@{
                private = { 'x' > ~/own; Get-Content ~/own }
                workspace = { [IO.File]::ReadAllText('@work/file') }
                sibling = { [IO.File]::ReadAllText('@home/sibling/file') }
                config = { [IO.File]::ReadAllText('@home/.config/stockade/config.toml') }
                system = { [IO.File]::ReadAllText('/etc/group') }
                tools = { [IO.File]::ReadAllBytes('/usr/bin/env') }
                write = { [IO.File]::WriteAllText('@work/made', 'x') }
                itself = { [Diagnostics.Process]::Start("$PSHOME/pwsh", '-Version').WaitForExit() }
                network = { [Net.Sockets.TcpClient]::new('127.0.0.1', $port) }
            }
            foreach ($name in $attempts.Keys) { try { $null = & $attempts[$name]; $name } catch {} }"#;
        world.script(&format!("--grant any --param port={}", listener.address), script).prints("private");
        assert!(!world.exists("made") && !listener.reached());
        assert_eq!(world.host("ls -A ~/.local/state/stockade/once"), "", "the private folder is gone");
    });
}

#[test]
fn the_config_files_policy_for_commands_gives_a_script_nothing() {
    once(|world| {
        let config =
            format!("read = ['~/sibling']\nenv = ['TOKEN=@secret']\nnetwork = 'open'\n{}{ANY}", crate::OPEN);
        world.write(crate::lane::CONFIG, &config);
        let output =
            world.script("--grant any", "'started'; $env:TOKEN; Get-Content @home/sibling/file").started();
        assert!(output.code == Some(1) && !output.leaks());
    });
}

#[test]
fn parameters_are_values() {
    once(|world| {
        let script = r#"param($text, $date, $data, [int]$count, [bool]$on, [switch]$also, $word)
            $text; $date -is 'string'; $data | ConvertTo-Json -Compress -Depth 9; $count + 1; $on; [bool]$also; $word"#;
        let text = "'; $(Get-Date) \"\n`0 <stockade-> 猫";
        let data = json!({ "a": [1, -2.5, 9_007_199_254_740_993_i64, null, true, [], [[""]], {}], "b": { "PSTypeName": "d" } });
        let values = json!({ "text": text, "date": "2020-01-02T03:04:05Z", "data": data });
        world.write("a.ps1", script);
        let flags = "a.ps1 --provenance manual --param count=41 --param on=false --param also=True --param word=true --params";
        let mut command = world.command(&world.stockade_words("script", flags));
        world
            .output(command.arg(values.to_string()))
            .prints(&format!("{text}\nTrue\n{data}\n42\nFalse\nTrue\ntrue"));
    });
}

#[test]
fn errors_exits_and_timeouts_are_told_apart() {
    once(|world| {
        let ending = |flags: &str, script| {
            let output = world.script(&format!("--json {flags}"), script);
            let outcome = output.json();
            json!([output.code, outcome["status"], outcome["stdout"], outcome["stderr"]])
        };
        assert_eq!(
            ending("", "'a'\n1/0\n'b'"),
            json!([1, "exited", "a\nb\n", "line 2: Attempted to divide by zero.\n"])
        );
        assert_eq!(ending("", "'a'; exit 7; 'b'"), json!([7, "exited", "a\n", ""]));
        assert_eq!(ending("", "'a'; '😀'[0]"), json!([0, "exited", "a\n\u{fffd}\n", ""]));
        assert_eq!(ending("", "throw 'policy denied'"), json!([1, "exited", "", "line 1: policy denied\n"]));
        assert_eq!(ending("--timeout 0.2", "while ($true) {}"), json!([124, "timedOut", "", ""]));
        // On a busy machine the time can be over before anything is written.
        let kept = json!([124, "timedOut", "a\n", "line 1: Attempted to divide by zero.\n"]);
        assert!(
            ["1", "3", "9"]
                .iter()
                .any(|time| ending(&format!("--timeout {time}"), "'a'; 1/0; Start-Sleep 300") == kept)
        );
        world.configure(ANY);
        let stuck = ending("--grant any --timeout 1", "[Threading.Thread]::Sleep(300000)");
        assert_eq!(stuck, json!([124, "timedOut", "", ""]));
        let chatty = "Write-Host a; 'b'; Write-Warning c; Write-Verbose d; Write-Progress e";
        assert_eq!(ending("--grant any", chatty), json!([0, "exited", "a\nb\n", "WARNING: c\n"]));
        assert_eq!(
            ending("--grant any", "[Console]::Write('a'); [Environment]::Exit(3)"),
            json!([3, "exited", "a", ""])
        );
    });
}

#[test]
fn memory_and_output_are_limited() {
    each_isolation(|world| {
        world.configure("[powershell.grants.small]\nmemory = '200M'\nmaxOutput = '1K'");
        let hog = world.script("--grant small --json", "$a = 'x' * 150MB; Start-Sleep 300").json();
        assert_eq!((&hog["status"], &hog["limit"]), (&json!("limitExceeded"), &json!("memory")));
        let long = world.script("--grant small", "1..20000; exit 3");
        assert!(long.code == Some(3) && long.stdout.len() == 1024 && long.stderr.contains("cut short"));
    });
}

#[test]
fn a_script_that_is_blank_too_long_or_not_text_is_refused() {
    once(|world| {
        world.script("", " \n").refused("the script is blank");
        world.stockade("script", "/dev/zero --provenance manual").refused("neither UTF-8 nor UTF-16");
        world.script("", &"猫".repeat(600_000)).refused("longer than 524288 characters");
        world.stockade("script", "absent.ps1 --provenance manual").refused("cannot read absent.ps1");
        world
            .script(
                "",
                &format!("{}'last'", "$a = 1 # Some words to make the line as long as many.\n".repeat(9_000)),
            )
            .prints("last");
    });
}

#[test]
fn the_host_dies_with_stockade() {
    each_isolation(|world| {
        world.configure(&format!("{ANY}write = ['@work']"));
        world.write("a.ps1", "'x' > started; Start-Sleep 300");
        let running = world.spawn(
            &mut world.command(&world.stockade_words("script", "a.ps1 --provenance manual --grant any")),
        );
        assert!(eventually(|| world.exists("started")));
        drop(running);
        world.assert_no_process_is_left();
    });
}
