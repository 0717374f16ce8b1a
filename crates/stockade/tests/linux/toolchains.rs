//! Real tools work with no flags, from the system and from the user's home.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use stockade_harness::{
    SECRET, World, available, contained, contained_for, each, installed, scripts_print, snapshot, works,
    works_for,
};

#[test]
fn make_builds_a_c_program() {
    if installed(&["make", "cc"]) {
        works(|world| {
            world.write("hello.c", "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n");
            world.sh("", "make -s -j2 hello; ./hello").prints("hello");
        });
    }
}

/// A copy of the machine's Rust toolchain, so that a world's hard links never touch the real one.
struct RustToolchain(TempDir);

impl RustToolchain {
    fn copy() -> Option<Self> {
        let answer = |program: &str, arguments: &[&str]| {
            let output = Command::new(program).args(arguments).output().ok()?;
            output.status.success().then(|| PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()))
        };
        let found = answer("sh", &["-c", "command -v rustup"]).zip(answer("rustc", &["--print", "sysroot"]));
        if !(available("cargo", found.is_some()) && installed(&["cc"])) {
            return None;
        }
        let (rustup, sysroot) = found?;
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let script = "cp \"$1\" rustup; mkdir -p own/bin own/lib/rustlib; host=$(rustc --print host-tuple)
            cp \"$2\"/bin/{cargo,rustc} own/bin; cp -P \"$2\"/lib/*.so* own/lib
            cp -r \"$2/lib/rustlib/$host\" own/lib/rustlib; chmod -R a+rX .";
        run(Command::new("bash").args(["-ec", script, "copy"]).args([rustup, sysroot]).current_dir(&folder));
        Some(Self(folder))
    }

    /// Lays the toolchain out in the world's home as rustup does.
    fn install(&self, world: &World) {
        world.write("@home/.rustup/settings.toml", "version = \"12\"\ndefault_toolchain = \"own\"\n");
        world.mkdir("@home/.rustup/toolchains");
        world.mkdir("@home/.cargo/bin");
        let link =
            |name, to| run(Command::new("cp").arg("-al").args([self.0.path().join(name), world.path(to)]));
        link("own", "@home/.rustup/toolchains");
        link("rustup", "@home/.cargo/bin");
        world.host("cd ~/.cargo/bin; ln -s rustup cargo; ln -s rustup rustc");
    }
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

#[test]
fn cargo_builds_offline_with_the_toolchain_and_cache_in_home() {
    let Some(toolchain) = RustToolchain::copy() else { return };
    works(|world| {
        toolchain.install(world);
        world.write("@root/registry.py", include_str!("programs/registry.py"));
        let mut registry = world.spawn(&mut world.host_command("exec python3 @root/registry.py"));
        let index = format!("sparse+http://127.0.0.1:{}/", registry.expect(" ready"));
        world.write(".cargo/config.toml", &format!("[registries.own]\nindex = \"{index}\"\n"));
        let package = "[package]\nname = \"app\"\nedition = \"2021\"\n";
        world.write(
            "Cargo.toml",
            &format!("{package}[dependencies]\ngreet = {{ version = \"1\", registry = \"own\" }}\n"),
        );
        world.write("src/main.rs", "fn main() { println!(\"{}\", greet::TEXT) }\n");
        // Cargo deletes unpacked sources before it deletes downloads, so a cache may well lack them.
        world.host("git init -q; cargo fetch; rm -r ~/.cargo/registry/src");
        drop(registry);

        let before = snapshot(&world.path("@home/.cargo"));
        world.sh("", "cargo run -q --offline").prints("hello");
        assert!(
            !world.confined() || snapshot(&world.path("@home/.cargo")) == before,
            "the host's cache changed"
        );
    });
}

#[test]
fn pip_installs_a_local_wheel_into_a_venv() {
    let has_venv = Path::new("/usr/bin/python3").exists()
        && Command::new("/usr/bin/python3")
            .args(["-c", "import ensurepip"])
            .output()
            .unwrap()
            .status
            .success();
    if available("venv", has_venv) {
        works(|world| {
            world.write("@root/wheel.py", include_str!("programs/wheel.py"));
            world.host("git init -q; python3 @root/wheel.py");
            let script = "python3 -m venv .venv; .venv/bin/pip install -q --no-index *.whl; .venv/bin/greet";
            world.sh("", script).prints("hello");
        });
    }
}

#[test]
fn npm_installs_a_local_package() {
    if installed(&["node", "npm"]) {
        works(|world| {
            world.write("greet/package.json", r#"{"name": "greet", "version": "1.0.0", "bin": "greet.js"}"#);
            world.write("greet/greet.js", "#!/usr/bin/env node\nconsole.log('hello')\n");
            world.write("package.json", r#"{"scripts": {"test": "greet"}}"#);
            world.write(
                ".npmrc",
                "offline=true\naudit=false\nfund=false\nupdate-notifier=false\nloglevel=silent\n",
            );
            world.host("git init -q; tar czf greet.tgz greet");
            world.sh("", "npm install ./greet.tgz; npm test").prints("hello");
        });
    }
}

#[test]
fn node_talks_to_piped_children() {
    if installed(&["node"]) {
        scripts_print(&[
            ("node -p \"child_process.execSync('tr a-z A-Z', {input: 'hello'}).toString()\"", "HELLO"),
            (
                "echo 'process.send(7)' > child.js
                 node -e \"child_process.fork('child.js').on('message', m => console.log(m))\"",
                "7",
            ),
        ]);
    }
}

#[test]
fn powershell_runs() {
    if installed(&["pwsh"]) {
        let quiet = "POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off";
        scripts_print(&[(
            &format!("{quiet} pwsh -NoProfile -c '6 * 7 | Set-Content file; Get-Content file'"),
            "42",
        )]);
    }
}

#[test]
fn headless_chromium_renders_a_page() {
    if installed(&["chromium"]) {
        works(|world| {
            world.write("page.html", "<body><script>document.write(6 * 7)</script>");
            // No name resolves, so the unconfined control does not call out either.
            let script = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
                --host-resolver-rules='MAP * ~NOTFOUND' --dump-dom file://$PWD/page.html";
            // Chromium puts a socket in the temp folder, whose path must be as short as in a real home.
            let output =
                world.output(world.sh_command("", script).env("XDG_STATE_HOME", world.path("@root/s")));
            assert!(output.succeeds().contains("</script>42"));
        });
    }
}

#[test]
fn tools_in_home_run() {
    // The folder on `PATH`, where the tool really is, and a file that it needs.
    let rows = [
        (".local/bin", ".local/bin", ".local/bin/data"),
        (".local/bin", ".local/share/pipx/venvs/tool/bin", ".local/share/pipx/venvs/tool/lib/data"),
        (".local/bin", ".local/share/uv/tools/tool/bin", ".local/share/uv/python/cpython-3.13/lib/data"),
        (".pyenv/shims", ".pyenv/shims", ".pyenv/versions/3.13.0/lib/data"),
        (
            ".nvm/versions/node/v22.0.0/bin",
            ".nvm/versions/node/v22.0.0/bin",
            ".nvm/versions/node/v22.0.0/lib/data",
        ),
        ("miniconda3/bin", "miniconda3/bin", "miniconda3/lib/data"),
        ("go/bin", "go/bin", "go/bin/data"),
        (
            ".sdkman/candidates/java/21/bin",
            ".sdkman/candidates/java/21/bin",
            ".sdkman/candidates/java/21/lib/data",
        ),
        (".dotnet", ".dotnet", ".dotnet/sdk/data"),
    ];
    works_for(&rows, |world, (on_path, folder, data)| {
        world.write(&format!("@home/{data}"), "hello");
        world.write(&format!("@home/{folder}/tool"), &format!("#!/bin/sh\ncat @home/{data}\n"));
        world.host(&format!("cd; chmod +x {folder}/tool; mkdir -p {on_path}"));
        world.host(&format!("cd; [ -e {on_path}/tool ] || ln -s ~/{folder}/tool {on_path}"));
        world.try_host(&format!("PATH=~/{on_path}:$PATH; @run tool")).prints("hello");
    });
}

#[test]
fn a_folder_on_the_path_does_not_open_the_project_or_home_around_it() {
    contained(|world| {
        world.mkdir("@home/sibling/bin");
        world.mkdir("@home/bin");
        let script = "PATH=~:~/bin:~/sibling/bin:$PATH; @run sh -c 'echo started; cat ../sibling/file'";
        world.try_host(script).started().leaks()
    });
}

#[test]
fn a_tool_that_a_command_installs_is_found() {
    works(|world| {
        world.mkdir("@home/.local/bin");
        world.sh("", "mkdir -p ~/.local/bin; cp /bin/echo ~/.local/bin/greet; greet hello").prints("hello");
    });
}

#[test]
fn settings_above_the_project_are_readable_or_look_missing() {
    each(|world| {
        world.write("@home/.yarnrc", "lastUpdateCheck 1\n");
        world.write("@home/.npmrc", "//registry.test/:_authToken=@secret\n");
        world.host("touch package.json yarn.lock");
        // Yarn reads the first outright, and the second if `access` finds it.
        let found =
            "print(*(os.access(path, os.F_OK) for path in ['../.npmrc', '..', '/dev/null', '/proc/uptime']))";
        let script = format!("cat ../.yarnrc; python3 -ISc \"import os; {found}\"");
        world.sh("", &script).prints("lastUpdateCheck 1\nFalse True True True");
        world.write("@home/.yarnrc", &format!("\"//registry.test/:_authToken\" {SECRET}\n"));
        assert!(!world.attempt("", "cat ../.yarnrc ../.npmrc ~/.yarnrc ~/.npmrc").leaks());
    });
}

#[test]
fn pnpm_keeps_the_store_that_its_modules_came_from_unless_it_can_download() {
    each(|world| {
        let (own, show) = ("store-dir=~/.local/share/pnpm/store", "cat ~/.config/pnpm/rc");
        world.write("package.json", "{}");
        world.sh("", show).prints(own);
        world.write("node_modules/.modules.yaml", "storeDir: @home/.local/share/pnpm/store/v10\n");
        world.sh("", show).prints(&world.expand("store-dir=@home/.local/share/pnpm/store"));
        world.sh("--allow-host registry.test", show).prints(own);
        // What a closed file says must not show.
        world.host("mv node_modules ~/closed; ln -s ~/closed node_modules");
        world.sh("", show).prints(own);
    });
}

#[test]
fn maven_and_uv_are_told_of_the_private_folders() {
    each(|world| {
        world.host("mkdir -p ~/.m2 ~/.cache/uv");
        let script = "set -- $MAVEN_OPTS; [ $1 = -Duser.home=$HOME ]; touch ${2#-Djava.io.tmpdir=}/file; echo $UV_LINK_MODE";
        world.sh("", script).prints("copy");
    });
}

#[test]
fn plain_words_run_as_they_would_in_bash() {
    let texts = [
        "env",
        " ls  -a . ",
        "ls none",
        "false",
        "true --help",
        "false --version",
        "none a",
        "pwd -W",
        "time",
        "A=1 printenv A",
        "ls *",
        "bare",
        "closed",
        "cat /proc/self/cmdline",
    ];
    each(|world| {
        world.write("@home/.local/bin/bare", "echo $BASH\n");
        world.host("cd ~/.local/bin; chmod +x bare; cp /bin/true closed; chmod -x closed");
        for text in texts {
            let [plain, in_bash] = ["", "--shell /bin/bash"].map(|flags| {
                let mut command = world.command(&world.stockade_words("run", flags));
                let output = world.output(command.args(["-c", text]).env("SHELL", "/bin/sh"));
                let mut lines = Vec::from_iter(output.text().lines().map(String::from));
                lines.sort();
                // `time` prints figures.
                (output.code, lines, output.stderr.replace(char::is_numeric, ""))
            });
            assert_eq!(plain, in_bash, "{text}");
        }
    });
}

#[test]
fn plain_words_do_not_show_what_a_link_on_the_path_leads_to() {
    each(|world| {
        world.host("mkdir bin; ln -s ~/private bin/env");
        let run = world.stockade_words("run", "").join(" ");
        // The order of the variables shows whether bash has run.
        let seen = || world.host(&format!("PATH=@work/bin:$PATH {run} -c 'env -u _' | cut -d= -f1"));
        let before = seen();
        world.write("@home/private", SECRET);
        assert_eq!(seen(), before);
    });
}

#[test]
fn yarns_secrets_stay_out_however_they_are_written() {
    let settings = [
        "npmAuthIdent: \"me:@secret\"\n",
        "npmAuthToken:\n  @secret\n",
        "npmScopes:\n  a:\n    npmAuthToken: >-\n\n      @secret\n",
        "# npmAuthToken: @secret\n",
    ];
    contained_for(&settings, |world, text| {
        world.write("@home/.yarnrc.yml", text);
        world.attempt("", "cat ../.yarnrc.yml ~/.yarnrc.yml").leaks()
    });
}

#[test]
fn a_setting_opens_only_certificates() {
    contained(|world| {
        world.write("@home/.npmrc", "cafile=@home/sibling/file\n");
        world.attempt("", "cat ../sibling/file").leaks()
    });
}
