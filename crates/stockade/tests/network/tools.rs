//! Real tools work through the proxy with no settings of their own.

use std::path::Path;

use stockade_harness::{World, available, eventually, installed};

use crate::island::{Trap, each_isolation, island, run};

const HOSTS: &str = "--allow-host good.test:443 --allow-host *.good.test:443";

/// `script` prints `hello` with `good.test` for `HOST`. With `other.test` it fails and connects to nothing.
fn fetches(script: &str, prepare: impl Fn(&World) -> String) {
    let other = Trap::at("other.test:443");
    each_isolation(|world| {
        let path = prepare(world) + "/usr/local/bin:/usr/bin:/bin";
        let fetch = |host| run(world, &[("PATH", &path)], HOSTS, &script.replace("HOST", host));
        assert_ne!(fetch("other.test").code, Some(0));
        assert!(!other.sprung());
        assert_eq!(fetch("good.test").succeeds(), "hello");
    });
}

/// Runs a script as the owner of the mocks' files.
fn at_mocks(script: &str) -> String {
    let mut command = std::process::Command::new("bash");
    command.args(["-ec", script]).current_dir("/run/mocks").env("HOME", "/run/mocks");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).trim().into()
}

const REPOSITORY: &str = "git init -qb main seed; cd seed; echo hello > file; git add file
    git -c user.name=A -c user.email=a@example.test commit -qm first; git clone -q --bare . ../git/a.git";

#[test]
fn git_clones() {
    island(|| {
        at_mocks(REPOSITORY);
        fetches("git clone -q https://HOST/git/a.git; cat a/file", |_| String::new());
    });
}

#[test]
fn pip_installs() {
    let mut wheels = std::fs::read_dir("/usr/share/python-wheels").into_iter().flatten().flatten();
    let pip = wheels.find(|wheel| wheel.file_name().to_string_lossy().starts_with("pip-"));
    if available("venv", pip.is_some()) {
        let install =
            "pip install -q --retries 0 --disable-pip-version-check --target . -i https://HOST/simple greet";
        let script =
            format!("/usr/bin/python3 {}/{install}; python3 greet.py", pip.unwrap().path().display());
        island(|| {
            fetches(&script, |world| {
                world.write("@home/.config/pip/pip.conf", "[global]\nproxy = http://203.0.113.9:1\n");
                String::new()
            })
        });
    }
}

#[test]
fn npm_installs() {
    if installed(&["node", "npm"]) {
        island(|| {
            let script = "npm install --loglevel error --no-audit --fetch-retries 0 --registry https://HOST/npm greet >&2; node -e 'require(\"greet\")'";
            fetches(script, |world| {
                world.write(
                    "@home/.npmrc",
                    "https-proxy=http://203.0.113.9:1\ncafile=/run/mocks/ca.pem\nupdate-notifier=false\n",
                );
                world.write("package.json", "{}");
                String::new()
            });
        });
    }
}

#[test]
fn cargo_fetches_beside_a_cache_of_the_host() {
    island(|| {
        if !available("cargo", Path::new("/run/rust/bin/cargo").exists()) {
            return;
        }
        let script = "CARGO_NET_RETRY=0 CARGO_REGISTRIES_OWN_INDEX=sparse+https://HOST/cargo/ cargo fetch -q
            ls ~/.cargo/registry/cache/*/greet-1.0.0.crate > /dev/null; echo hello";
        fetches(script, |world| {
            ["index", "cache"]
                .iter()
                .for_each(|name| world.mkdir(&format!("@home/.cargo/registry/{name}/old")));
            world.write("src/lib.rs", "");
            world.write("Cargo.toml", "[package]\nname = \"app\"\n[dependencies]\ngreet = { version = \"1\", registry = \"own\" }\n");
            // A database is no reason to lose the host's cache.
            for flags in ["", "--allow-host localhost:5432"] {
                world.sh(flags, "ls ~/.cargo/registry/cache").prints("old");
            }
            "/run/rust/bin:".into()
        });
    });
}

#[test]
fn a_certificate_that_the_settings_name_can_be_read() {
    each_isolation(|world| {
        let certificate = "-----BEGIN CERTIFICATE-----";
        world.write("@home/certificates/ca.pem", certificate);
        world.write("@home/.npmrc", "cafile=@home/certificates/ca.pem\r\n");
        world.sh("", "cat @home/certificates/ca.pem").prints(certificate);
    });
}

/// Clones `url`, and pushes a branch with the command's own commit.
fn pushes(world: &World, variables: &[(&str, &str)], flags: &str, url: &str, git: &str) {
    let branch = world.isolation();
    let script = format!(
        "rm -rf a; git clone -q {url}; cd a; git commit -q --allow-empty -m {branch}; {git} push -q origin HEAD:{branch}"
    );
    run(world, variables, flags, &script).succeeds();
    assert_eq!(at_mocks(&format!("git -C git/a.git log -1 --format=%s {branch}")), branch);
}

#[test]
fn git_pushes_over_https_by_the_recipe() {
    let git = r#"git -c credential.helper='!f() { echo username=$GIT_USER; echo password=$GIT_TOKEN; }; f'"#;
    assert!(include_str!("../../../../docs/network.md").contains(git));
    island(|| {
        at_mocks(REPOSITORY);
        each_isolation(|world| {
            let (flags, url) =
                ("--allow-host good.test:443 --env GIT_USER --env GIT_TOKEN", "https://good.test/git/a.git");
            let wrong = format!("git clone -q {url}; cd a; {git} push -q origin HEAD:wrong");
            assert!(
                run(world, &[("GIT_USER", "ada"), ("GIT_TOKEN", "no")], flags, &wrong)
                    .stderr
                    .contains("Authentication failed")
            );
            pushes(world, &[("GIT_USER", "ada"), ("GIT_TOKEN", "t0ken")], flags, url, git);
        });
    });
}

#[test]
fn git_pushes_over_ssh_by_the_recipe() {
    let ssh = "ssh -o 'ProxyCommand=stockade connect %h %p' -o UserKnownHostsFile=$HOME/.ssh/known_hosts";
    assert!(include_str!("../../../../docs/network.md").contains(ssh));
    if !(installed(&["ssh", "ssh-agent"]) && available("sshd", Path::new("/usr/sbin/sshd").exists())) {
        return;
    }
    island(|| {
        at_mocks(REPOSITORY);
        let host_key = at_mocks(
            "ssh-keygen -qt ed25519 -N '' -f host; cat host.pub
             printf '%s\n' \"HostKey $PWD/host\" \"AuthorizedKeysFile $PWD/keys\" 'StrictModes no' 'PermitRootLogin yes' \
                 'PermitUserRC no' \"SetEnv HOME=$PWD\" > sshd_config",
        );
        let url = format!("{}@good.test:/run/mocks/git/a.git", at_mocks("id -un"));
        each_isolation(|world| {
            world.write("@home/.ssh/known_hosts", &format!("good.test {host_key}\n"));
            let key =
                world.host("ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id_ed25519; cat ~/.ssh/id_ed25519.pub");
            std::fs::write("/run/mocks/keys", key).unwrap();
            let _agent = world.spawn(&mut world.host_command("exec ssh-agent -D -a @root/agent"));
            assert!(eventually(|| world
                .try_host("SSH_AUTH_SOCK=@root/agent ssh-add ~/.ssh/id_ed25519")
                .code
                == Some(0)));
            let [socket, path, ssh] =
                ["@root/agent", "@root/bin:/usr/local/bin:/usr/bin:/bin", &ssh.replace("$HOME", "@home")]
                    .map(|text| world.expand(text));
            let variables = [("SSH_AUTH_SOCK", &*socket), ("PATH", &path), ("GIT_SSH_COMMAND", &ssh)];
            let flags = "--allow-host good.test:22 --read ~/.ssh/known_hosts --env GIT_SSH_COMMAND";
            let without_agent = run(world, &variables, flags, &format!("git clone -q {url}"));
            assert!(without_agent.stderr.contains("Permission denied"));
            pushes(world, &variables, &format!("{flags} --allow-socket @root/agent"), &url, "git");
        });
    });
}
