//! Zip files, checked against Python's.

use serde_json::json;
use stockade_harness::{World, snapshot};

use crate::{Act, Prepare, once, tree};

/// Makes `@home/a.zip`. An entry `NAME -> TARGET` is a link; any other holds its own name.
fn zip(world: &World, entries: &[&str]) {
    let script = "import sys, zipfile
with zipfile.ZipFile(sys.argv[1], 'w') as archive:
    for name, is_link, target in (entry.partition(' -> ') for entry in sys.argv[2:]):
        info = zipfile.ZipInfo(name)
        info.external_attr = (0o120777 if is_link else 0o104755) << 16
        archive.writestr(info, target or name)";
    let words = ["python3", "-IS", "-c", script, "@home/a.zip"].into_iter().chain(entries.iter().copied());
    world.output(&mut world.command(&words.map(|word| world.expand(word)).collect::<Vec<_>>())).succeeds();
}

const EXPAND: &str = "expand --read ~/a.zip";

#[test]
fn a_folder_comes_back_as_it_went_in() {
    once(|world| {
        world.host("mkdir -p d/empty d/sub; seq 9000 > d/sub/caf\u{e9}; chmod 700 d/sub/*; touch -d @1700000000 d/sub/*; ln -s ../empty d/sub/in; ln -s ../x d/out");
        assert_eq!(world.answer("compress", json!({ "sourcePath": "d/" }))["skipped"], json!(["d/out"]));
        world.host("python3 -m zipfile -e d.zip python; cmp d/sub/caf* python/sub/caf*");
        world.value("expand", json!({ "archivePath": "d.zip", "destinationPath": "new/e" }));
        assert_eq!(
            world.host("rm d/out; diff -r --no-dereference d new/e; stat -c '%a %Y' new/e/sub/caf*"),
            "700 1700000000"
        );

        world.value("compress", json!({ "sourcePath": "d", "destinationPath": "d/self.zip" }));
        assert!(!world.host("python3 -m zipfile -l d/self.zip").contains("stockade"));
        world.fails("compress", json!({ "sourcePath": "d" }), "actionFailed", "exists already");
        world.fails("compress", json!({ "sourcePath": "absent" }), "actionFailed", "does not exist");
    });
}

#[test]
fn expand_merges_into_folders_and_replaces_nothing() {
    once(|world| {
        world.write("d/old", "old");
        zip(world, &["a", "d\\new", "d/old"]);
        world.fails(EXPAND, json!({ "archivePath": "~/a.zip" }), "actionFailed", "d/old exists already");
        assert_eq!((&*tree(world), &*world.read("d/old")), ("d d/old", "old"));
        zip(world, &["./a", "d\\new"]);
        world.value(EXPAND, json!({ "archivePath": "~/a.zip" }));
        assert_eq!(tree(world), "a d d/new d/old");
        assert_eq!(world.host("cat d/new; find . -perm /6000"), "d\\new");
    });
}

#[test]
fn no_entry_gets_out_or_into_gits_files() {
    once(|world| {
        world.init_repository();
        world.host("ln -s ../sibling up");
        let before = (tree(world), snapshot(&world.path("@home/sibling")));
        for entries in [
            &["../sibling/new"][..],
            &["..\\sibling\\new"],
            &["@home/sibling/new"],
            &["C:\\new"],
            &["out -> ../sibling"],
            &["out -> @home/sibling", "out/new"],
            &["here -> .", "out -> here/.."],
            &["hooks -> .git/hooks", "hooks/x"],
            &[".git/hooks/x"],
            &["sub/.Git/config"],
            &["held/x"],
        ] {
            zip(world, &[&["first"], entries].concat());
            world.denies(&format!("{EXPAND} --deny-write held"), json!({ "archivePath": "~/a.zip" }));
        }
        zip(world, &["first", "up/new"]);
        world.fails(EXPAND, json!({ "archivePath": "~/a.zip" }), "actionFailed", "up exists already");
        assert_eq!((tree(world), snapshot(&world.path("@home/sibling"))), before);
    });
}

#[test]
fn a_damaged_or_oversized_archive_leaves_nothing() {
    once(|world| {
        let call = || json!({ "archivePath": "~/a.zip", "destinationPath": "new/deep/out" });
        zip(world, &["one", "two", "three"]);
        for (table, key) in
            [("maxArchiveEntries = 2", "maxArchiveEntries"), ("maxArchiveSize = 10", "maxArchiveSize")]
        {
            world.configure(table);
            world.fails(EXPAND, call(), "policyDenied", key);
        }
        world.configure("");
        let good = std::fs::read(world.path("@home/a.zip")).unwrap();
        let content = good.windows(10).position(|bytes| bytes == b"threethree").unwrap() + 5;
        let stated_size = good.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap() + 24;
        for at in [content, stated_size] {
            world.write_bytes("@home/a.zip", [&good[..at], &[1], &good[at + 1..]].concat());
            world.fails(EXPAND, call(), "actionFailed", "three");
        }
        zip(world, &[&"a/".repeat(250)]);
        world.fails(EXPAND, call(), "actionFailed", "folders deep");
        world.configure("maxArchiveEntries = 20");
        world.fails(EXPAND, call(), "policyDenied", "maxArchiveEntries");
        world.write("@home/a.zip", "not an archive");
        world.fails(EXPAND, call(), "actionFailed", "cannot read the zip file");
        assert_eq!(tree(world), "");
    });
}
