//! What becomes of a file that is replaced, also when that fails.

use std::os::unix::fs::{MetadataExt, chown};

use rustix::fs::{XattrFlags, getxattr, setxattr};
use serde_json::json;
use stockade_harness::{World, available, eventually};

use crate::{Act, command, each_user, once, tree, words};

const LIST: &str = "system.posix_acl_access";

/// As the kernel takes it: the owner and user 4321 read and write, and nobody else does anything.
fn access_list() -> Vec<u8> {
    let entries = [(1u16, 6u16, !0u32), (2, 6, 4321), (4, 0, !0), (16, 6, !0), (32, 0, !0)];
    let entries = entries
        .map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    [vec![2, 0, 0, 0], entries.concat()].concat()
}

fn set(world: &World, path: &str, name: &str, value: &[u8]) -> bool {
    setxattr(world.path(path), name, value, XattrFlags::empty()).is_ok()
}

fn get(world: &World, path: &str, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    getxattr(world.path(path), name, &mut value[..]).ok().map(|length| value[..length].into())
}

#[test]
fn it_keeps_its_access_list_and_attributes_and_gains_none() {
    each_user(|world| {
        world.host("touch listed plain source; chmod 640 plain");
        let is_set = set(world, "listed", LIST, &access_list()) && set(world, "listed", "user.tag", b"blue");
        if !available("extended attributes", is_set) {
            return;
        }
        assert!(set(world, "@work", "system.posix_acl_default", &access_list()));
        for (action, parameters) in [
            ("writeFile", json!({ "path": "listed", "content": "new" })),
            ("writeJson", json!({ "path": "plain", "data": "1" })),
            ("copyFile", json!({ "source": "source", "destination": "listed" })),
        ] {
            world.value(action, parameters);
            let found = [("listed", LIST), ("listed", "user.tag"), ("plain", LIST)]
                .map(|(path, name)| get(world, path, name));
            assert_eq!(found, [Some(access_list()), Some(b"blue".into()), None], "{action}");
            assert_eq!(world.host("stat -c %a listed plain"), "660\n640");
        }
    });
}

#[test]
fn it_keeps_an_owner_and_a_group_that_a_new_file_could_not_get() {
    each_user(|world| {
        world.host("echo old > a; echo old > b; ln b twin; echo old > c; chmod 666 a b; chmod 644 c");
        if !available(
            "root",
            ["a", "b", "c"].iter().all(|path| chown(world.path(path), Some(4321), Some(4322)).is_ok()),
        ) {
            return;
        }
        let write = |path| json!({ "path": path, "content": "new" });
        world.value("writeFile", write("a"));
        let found = world.path("a").metadata().unwrap();
        assert_eq!((found.uid(), found.gid(), &*world.read("a")), (4321, 4322, "new\n"));
        world.fails("writeFile", write("b"), "actionFailed", "keep the owner");
        world.fails("writeFile", write("c"), "actionFailed", "Permission denied");
        assert_eq!((&*tree(world), &*world.host("cat b c twin")), ("a b c twin", "old\nold\nold"));
    });
}

#[test]
fn a_full_disk_leaves_a_file_that_is_granted_alone_as_it_was() {
    once(|world| {
        world.host("mkdir ../small; head -c 1M /dev/zero > large");
        let mount = "mount -t tmpfs -o size=64k none ../small";
        if !available("a small disk", world.try_host(&format!("unshare -Urm {mount}")).code == Some(0)) {
            return;
        }
        let script = format!("{mount}; echo old > ../small/a; \"$@\" > /dev/null; cat ../small/a");
        let call = words(
            world,
            "copyFile --yes --write ../small/a",
            &json!({ "source": "large", "destination": "../small/a" }),
        );
        let line = [&["unshare", "-Urm", "sh", "-c", &script, "sh"].map(String::from)[..], &call].concat();
        let output = world.output(&mut world.command(&line));
        assert!(output.text() == "old\n" && output.stderr.contains("No space"), "{}", output.stderr);
    });
}

#[test]
fn what_a_killed_action_left_goes_with_the_next() {
    once(|world| {
        world.host("truncate -s 3G large");
        let running = world.spawn(&mut command(world, "compress", &json!({ "sourcePath": "large" })));
        assert!(eventually(|| tree(world).contains(".stockade-")));
        running.signal(rustix::process::Signal::STOP);
        world.value("writeFile", json!({ "path": "a", "content": "" }));
        assert!(tree(world).contains(".stockade-"), "it is still in use");
        drop(running);
        world.assert_no_process_is_left();
        world.value("deleteFile", json!({ "path": "a" }));
        assert_eq!(tree(world), "large");
    });
}
