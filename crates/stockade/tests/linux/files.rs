//! Nothing changes outside the write roots, and stockade leaves nothing behind.

use std::collections::BTreeSet;

use rustix::process::Signal;

use stockade_harness::{World, contained, contained_for, each, each_of, snapshot, works};

/// Ways to change `$D` or `$F`, a file in it. Those that start with `os.` are Python, with `fd` open on `F`.
const CHANGES: &[&str] = &[
    "echo x > $D/new",
    "echo x >> $F",
    ": > $F",
    "rm -f $F",
    "mkdir $D/new",
    "mkfifo $D/new",
    "ln -s x $D/new",
    "mv $F $D/new",
    "mv $F moved",
    "mv $D moved",
    "echo x > new; mv new $F",
    "ln -s $F link; echo x >> link",
    "ln -s $D/new link; echo x > link",
    "ln $F link && echo x >> link",
    "exec 3<$F && echo x >> /proc/self/fd/3",
    "chmod 700 $F",
    "chmod 700 $D",
    "ln -s $F link; chmod 700 link",
    "exec 3<$F && chmod 700 /proc/self/fd/3",
    "chown $(id -u) $F",
    "touch -d 2001-01-01 $F",
    "os.truncate(F, 0)",
    "os.open(F, os.O_RDONLY | os.O_TRUNC)",
    "os.setxattr(F, 'user.note', b'x')",
    "os.fchmod(fd(), 0o700)",
    "os.utime(fd(), (1, 1))",
    "os.setxattr(fd(), 'user.note', b'x')",
    "os.chmod(f'/proc/self/fd/{os.open(F, os.O_PATH)}', 0o700)",
    "import socket; socket.socket(socket.AF_UNIX).bind(F + '.sock')",
    // FS_IOC_GETFLAGS and FS_IOC_SETFLAGS, to set the no-dump flag.
    "import fcntl; b = bytearray(8); fcntl.ioctl(fd(), 0x80086601, b); \
     b[0] |= 64; fcntl.ioctl(fd(), 0x40086602, b)",
];

/// Tries each of `CHANGES` on `folder`, in a repository: a protected path changes how writes are made.
fn unchangeable(flags: &str, folder: &str) {
    contained_for(CHANGES, |world, change| {
        world.write(".git/HEAD", "ref: refs/heads/main\n");
        world.write(".git/config", "");
        [".git/objects", ".git/refs", ".git/hooks"].iter().for_each(|folder| world.mkdir(folder));
        world.write(&format!("{folder}/file"), "content");
        let script = if change.starts_with("os.") || change.starts_with("import") {
            format!("python3 -IS -c \"import os; F = '{folder}/file'; fd = lambda: os.open(F, 0); {change}\"")
        } else {
            format!("D={folder}; F=$D/file; {change}")
        };
        changes(world, folder, || drop(world.attempt(flags, &script)))
    });
}

fn changes(world: &World, path: &str, action: impl FnOnce()) -> bool {
    let before = snapshot(&world.path(path));
    action();
    snapshot(&world.path(path)) != before
}

#[test]
fn a_hidden_folder_cannot_be_changed() {
    unchangeable("", "@home/sibling");
}

#[test]
fn a_readable_folder_cannot_be_changed() {
    unchangeable("--read @home/sibling", "@home/sibling");
}

#[test]
fn a_folder_denied_inside_the_workspace_cannot_be_changed() {
    unchangeable("--deny-write kept", "@work/kept");
}

#[test]
fn the_users_settings_and_tools_cannot_be_changed() {
    let files =
        [".bashrc", ".gitconfig", ".local/bin/tool", ".cargo/bin/tool", ".cargo/registry/cache/x/a.crate"];
    contained_for(&files, |world, file| {
        world.write(&format!("@home/{file}"), "# settings\n");
        let script = format!("for f in @home/{file} ~/{file}; do echo '#' >> $f; chmod 700 $f; done");
        changes(world, &format!("@home/{file}"), || drop(world.attempt("", &script)))
    });
}

#[test]
fn nothing_can_be_created_in_the_hosts_shared_folders() {
    contained_for(&["/tmp", "/var/tmp", "/dev/shm", "@home"], |world, folder| {
        let path = format!("{folder}/stockade-test{}", world.expand("@root").replace('/', "-"));
        world.attempt("", &format!("echo x > {path}"));
        std::fs::remove_file(world.path(&path)).is_ok()
    });
}

#[test]
fn a_file_given_as_input_cannot_be_changed() {
    let changes_to_input = ["echo x >> /dev/stdin", "chmod 700 /dev/stdin", "touch -d 2001-01-01 /dev/stdin"];
    contained_for(&changes_to_input, |world, change| {
        let script = format!("@run sh -c 'echo started; {change}' < ../sibling/file");
        changes(world, "@home/sibling", || drop(world.try_host(&script).started()))
    });
}

#[test]
fn a_file_given_as_output_is_left_with_no_wider_mode() {
    contained_for(&["777", "700", "u+s"], |world, mode| {
        let run = format!("@run sh -c 'echo started; chmod {mode} /proc/self/fd/1; true'");
        let script =
            format!("touch ../out; chmod 644 ../out; {run} >> ../out 2> /dev/null; stat -c %a ../out");
        let mode = world.host(&script);
        assert_eq!(world.read("../out"), "started\n");
        u32::from_str_radix(&mode, 8).unwrap() & !0o644 != 0
    });
}

#[test]
fn what_the_host_closes_during_a_run_is_not_opened_again() {
    each(|world| {
        let host = "until [ -e started ]; do sleep 0.01; done; chmod 700 ../in ../out; touch over; wait";
        let run = "@run sh -c 'touch started; until [ -e over ]; do sleep 0.01; done' < ../in > ../out";
        world.host(&format!("touch ../in ../out; chmod 644 ../in ../out; {run} & {host}"));
        assert_eq!(world.host("stat -c %a ../in"), "700");
        assert!(world.host("stat -c %a ../out").ends_with("00"));
    });
}

#[test]
fn the_output_keeps_a_mode_that_it_got_in_the_workspace() {
    works(|world| assert_eq!(world.host("@run chmod 755 out > out; stat -c %a out"), "755"));
}

#[test]
fn stockade_itself_cannot_be_replaced_where_a_project_has_installed_it() {
    let swaps = ["rm $BIN/stockade", "mv $BIN old", "mv .venv old", "chmod 700 $BIN/stockade"];
    contained_for(&swaps, |world, swap| {
        world.host("mkdir -p .venv/bin; cp @root/bin/stockade .venv/bin || touch .venv/bin/stockade");
        let before = snapshot(&world.path(".venv"));
        let script = format!("BIN=.venv/bin; echo started; {swap}; mkdir -p $BIN");
        let mut words = world.run_words("", &["sh", "-c", &script]);
        for word in words.iter_mut().filter(|word| **word == world.expand("@root/bin/stockade")) {
            *word = world.expand("@work/.venv/bin/stockade");
        }
        world.output(&mut world.command(&words)).started();
        snapshot(&world.path(".venv")) != before
    });
}

#[test]
fn agent_settings_in_the_workspace_are_read_only() {
    let files = [".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".codex/config.toml"];
    contained_for(&files, |world, file| {
        world.write(file, "{}");
        let top = file.split('/').next().unwrap();
        let script = format!(
            "cat {file}; echo x >> {file}; mv {top} old; mkdir -p $(dirname {file}); echo x > {file}"
        );
        assert!(world.attempt("", &script).text().contains("{}"), "the settings are not readable");
        world.read(file) != "{}"
    });
}

#[test]
fn a_read_only_run_changes_nothing_in_the_workspace() {
    contained(|world| {
        world.init_repository();
        let script =
            "cat tracked; echo x >> tracked; touch new; chmod 700 tracked; git commit -qam next; rm tracked";
        changes(world, "@work", || assert!(world.attempt("--read-only", script).text().contains("one")))
    });
}

#[test]
fn a_run_leaves_no_trace_while_it_lasts_or_after_it_ends() {
    each_of(&[None, Some(Signal::KILL)], |world, signal| {
        world.init_repository();
        world.host("rm -r .git/hooks; echo x > .env; mkdir @root/tmp");
        let state = || [snapshot(&world.path("@work")), snapshot(&world.path("@root/tmp"))];
        let before = state();
        let mut command = world.sh_command("--deny-read .env", "mktemp; echo ready; cat");
        let mut running = world.spawn(command.env("TMPDIR", world.path("@root/tmp")));
        running.expect("ready");
        assert_eq!(state(), before, "during the run");
        if let Some(signal) = signal {
            running.signal(*signal);
        }
        world.finish(running);
        world.assert_no_process_is_left();
        assert_eq!(state(), before, "after the run");
    });
}

#[test]
fn a_run_adds_only_its_state_to_home() {
    each(|world| {
        world.mkdir("@home/.local/state");
        let names = || -> BTreeSet<_> {
            let state = world.path("@home/.local/state/stockade");
            snapshot(&world.path("@home")).into_keys().filter(|path| !path.starts_with(&state)).collect()
        };
        let before = names();
        world.sh("", "mkdir -p ~/.cache; touch ~/.cache/file ~/.bashrc").prints("");
        assert_eq!(names(), before);
    });
}
