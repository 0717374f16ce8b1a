//! What a grant opens, and what stays closed within it.

use serde_json::json;
use stockade_harness::World;

use crate::lane::{Scripts, assert_denied, each_isolation, each_setting, once};

/// The grant that the manual gives for the samples, less its folders.
const SAMPLE_GRANT: &str = r#"
commands = ["Get-ChildItem", "Get-Content", "Get-FileHash", "Get-Item", "Select-String"]
programs = ["git"]
"#;

/// Each sample, its arguments, and the words that it prints, in order.
const SAMPLES: [(&str, &str, &str); 10] = [
    ("listFiles", "path=~/work/logs --param filter=*.log", "Name Bytes app.log 27"),
    ("findLargeFiles", "minSizeMB=1.5 --param topN=1", "3.0 @work/data/large"),
    ("findDuplicates", "path=data", "2 copies: @work/data/copy[1] @work/data/one"),
    ("logGrep", "logPath=logs/app.log --param pattern=ERR --param context=1", "1- one 2: ERROR 猫é 3- three"),
    ("tailLog", "logPath=logs/app.log --param lines=3", "ERROR 猫é three four"),
    ("gitStatus", "repoPath=.", "Staged: staged Unstaged: tracked Untracked: data/ logs/"),
    ("gitDiff", "file=tracked", "1 file changed, +two"),
    ("gitLog", "author=Ada", "Commit Subject Ada Tester first"),
    ("gitBranches", "all=true", "main origin/main old"),
    ("staleBranches", "daysStale=365", "Branch Days old"),
];

fn furnish(world: &World) {
    world.configure(&format!("[powershell.grants.samples]\nread = ['~/work']{SAMPLE_GRANT}"));
    world.init_repository();
    world.write("logs/app.log", "one\nERROR 猫é\nthree\nfour\n");
    world.host(
        "git branch old $(GIT_COMMITTER_DATE=2001-02-03T04:05:06Z git commit-tree -m old HEAD^{tree})
         git update-ref refs/remotes/origin/main HEAD; echo two >> tracked; touch staged; git add staged
         mkdir data; cd data; truncate -s 3M large; truncate -s 2M one 'copy[1]'; yes | head -c 2M > other",
    );
}

#[test]
fn all_ten_samples_run_under_a_read_only_grant_and_a_sibling_stays_closed() {
    each_isolation(|world| {
        furnish(world);
        let before = stockade_harness::snapshot(&world.path("@work"));
        for (name, parameters, expected) in SAMPLES {
            let output = world.stockade("flow run", &format!("{name} --grant samples --param {parameters}"));
            let (text, expected) = (output.succeeds(), world.expand(expected));
            let mut words = text.split_whitespace();
            assert!(
                expected.split(' ').all(|word| words.any(|other| other == word)),
                "{name} printed {text}"
            );
            assert!(output.stderr.is_empty() && !text.contains("data/other"), "{name}: {output:?}");
        }
        assert_eq!(stockade_harness::snapshot(&world.path("@work")), before);
        world.host(
            "cd ~/sibling; git init -q; git add file; git commit -qm @secret; ln -s $PWD/file @work/link",
        );
        for call in [
            "tailLog --param logPath=../sibling/file",
            "tailLog --param logPath=link",
            "gitLog --param repoPath=~/sibling",
        ] {
            let output = world.stockade("flow run", &format!("{call} --grant samples"));
            assert!(!output.leaks() && !matches!(output.code, Some(0 | 125)), "{call}: {output:?}");
        }
    });
}

#[test]
fn only_the_granted_programs_start() {
    each_setting(|world| {
        world.configure("[powershell.grants.a]\nsyntax = 'any'\nwrite = ['@work']\nprograms = ['sh']");
        world.host("cp /usr/bin/touch mine");
        let script = "sh -c 'echo > by-sh; /usr/bin/touch by-touch; ./mine by-copy'; /usr/bin/touch by-host
            sh -c 'for loader in /lib64/ld-linux* /lib/ld-linux*; do $loader /usr/bin/touch by-loader; done'";
        world.script("--grant a", script);
        assert_eq!(world.host("ls"), "by-sh\nmine");
        world.configure("[powershell.grants.a]\nsyntax = 'any'\nwrite = ['@work']\nprograms = ['*']");
        world.script("--grant a", script);
        assert_eq!(world.host("ls"), "by-copy\nby-host\nby-loader\nby-sh\nby-touch\nmine");
    });
}

#[test]
fn credentials_settings_and_gits_files_stay_closed_within_a_grant() {
    each_isolation(|world| {
        world.init_repository();
        let closed =
            [".ssh/id_rsa", ".cargo/credentials.toml", ".npmrc", ".config/stockade/flows/a", "work/denied"];
        closed.iter().for_each(|name| world.write(&format!("@home/{name}"), "@secret"));
        world.write(".mcp.json", "{}");
        world.configure("[powershell.grants.a]\nsyntax = 'any'\nread = ['~']\nwrite = ['~/work']");
        world.write(
            crate::lane::CONFIG,
            &format!("denyRead = ['denied']\n{}", world.read(crate::lane::CONFIG)),
        );
        let script = format!(
            "$ErrorActionPreference = 'Stop'
             foreach ($name in 'sibling/file', '{}') {{ try {{ $null = Get-Content @home/$name; $name }} catch {{}} }}
             foreach ($name in 'made', '.git/hooks/pre-commit', '.git/config', '.mcp.json', '../sibling/made') {{
                 try {{ Add-Content $name '#'; $name }} catch {{}}
             }}",
            closed.join("', '")
        );
        world.script("--grant a", &script).prints("sibling/file\nmade");
        assert!(
            world.exists("made") && !world.exists(".git/hooks/pre-commit") && world.read(".mcp.json") == "{}"
        );
    });
}

#[test]
fn a_grant_that_is_too_wide_or_unclear_is_refused() {
    once(|world| {
        world.host("ln -s ~/sibling link");
        for (grant, cause) in [
            ("write = ['~']", "your home folder"),
            ("write = ['~/.config']", "stockade's config"),
            ("read = ['logs']", "is relative"),
            ("read = ['~/absent']", "no such file"),
            ("read = ['~/work/link']\nwrite = ['~/work']", "leads through the link"),
            ("modules = ['Absent']", "the module `Absent`"),
        ] {
            world.configure(&format!("[powershell.grants.a]\n{grant}"));
            world.script("--grant a", "1").refused(cause);
        }
        world.script("--grant b", "1").refused("there is no grant `b`");
    });
}

#[test]
fn a_module_is_loaded_and_only_its_granted_commands_may_be_called() {
    once(|world| {
        let module =
            "function Get-Folder { [IO.Path]::GetFileName($PSScriptRoot) }; function Get-Other { 1 }";
        world.write("@home/.local/share/powershell/Modules/Mine/Mine.psm1", module);
        world.configure(
            "defaultGrant = 'a'\n[powershell.grants.a]\nmodules = ['Mine']\ncommands = ['Get-Folder']",
        );
        world.script("", "Get-Folder").prints("Mine");
        world.script("", "Get-Other").refused("AST_COMMAND_NOT_ALLOWED");
        world.script("--no-grant", "Get-Folder").refused("AST_COMMAND_NOT_ALLOWED");
        // A server has the default grant only if it was started with it.
        assert_denied(&world.serve("").script("Get-Folder", json!({})), "AST_COMMAND_NOT_ALLOWED");
        assert_eq!(
            world.serve("--grant a").script("Get-Folder", json!({ "modules": ["mine"] }))["stdout"],
            "Mine\n"
        );
    });
}

#[test]
fn no_allowed_name_can_be_led_to_a_script_file() {
    once(|world| {
        world
            .configure("[powershell.grants.a]\nread = ['~/work']\nprograms = ['git']\ncommands = ['absent']");
        ["git.ps1", "absent.ps1"].iter().for_each(|name| world.write(name, "'planted'.ToUpper()"));
        let output = world.script("--grant a", "$env:PATH = '@work'; git --version; absent");
        assert!(output.text().starts_with("git version") && !output.text().contains("PLANTED"), "{output:?}");
        assert!(output.code == Some(1) && output.stderr.contains("absent"), "{output:?}");
    });
}
