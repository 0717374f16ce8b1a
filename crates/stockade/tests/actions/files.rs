//! What the file actions do.

use std::os::unix::fs::{FileExt, MetadataExt};

use serde_json::json;
use stockade_harness::available;

use crate::{Act, Prepare, column, each_user, once, tree, utf16};

#[test]
fn list_files_and_test_path() {
    once(|world| {
        world.host("mkdir -p sub/.git; echo one > a.TXT; touch .hidden sub/b.txt sub/.git/c.txt; ln -s sub link; touch -d @86400 a.TXT");
        let listed = world.value("listFiles", json!({}));
        assert_eq!(column(&listed, "type"), json!(["file", "file", "link", "directory"]));
        assert_eq!(
            listed[1],
            json!({ "name": "a.TXT", "path": "a.TXT", "type": "file", "size": 4, "modified": "1970-01-02T00:00:00Z" })
        );
        let found = world.value("listFiles", json!({ "path": "~/work", "filter": "*.txt", "recurse": true }));
        assert_eq!(column(&found, "path"), json!(["a.TXT", "sub/b.txt"]));
        assert_eq!(world.answer("listFiles --max-output 150", json!({}))["truncated"], true);
        world.fails("listFiles", json!({ "path": "absent" }), "actionFailed", "absent does not exist");
        world.fails("listFiles", json!({ "filter": "sub/*" }), "invalidRequest", "matches names");
        world.fails("listFiles", json!({ "filter": "[" }), "invalidRequest", "filter");

        for (path, exists) in
            [("link/b.txt", true), ("sub/..", true), ("x", false), ("x/y", false), ("a.TXT/y", false)]
        {
            assert_eq!(world.value("testPath", json!({ "path": path })), exists, "{path}");
        }
        world.fails("testPath", json!({ "path": "" }), "invalidRequest", "a path has");
    });
}

#[test]
fn read_file_takes_text_as_people_save_it() {
    once(|world| {
        let lines: Vec<String> = (0..9000).map(|number| format!("\u{732b} \u{1f600} {number}")).collect();
        let crlf = lines.join("\r\n") + "\r\n";
        let big_endian = format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [
            lines.join("\n").into(),
            lines.join("\r").into(),
            format!("\u{feff}{crlf}").into(),
            utf16(&crlf),
            big_endian,
        ] {
            world.write_bytes("a", bytes);
            assert_eq!(world.value("readFile", json!({ "path": "a", "tail": 0 })), json!(lines));
            assert_eq!(world.value("readFile", json!({ "path": "a", "head": 2 })), json!(lines[..2]));
            assert_eq!(
                world.value("readFile", json!({ "path": "a", "head": 1, "tail": 8000 })),
                json!(lines[1000..])
            );
        }
        let cut = world.answer("readFile --max-output 40", json!({ "path": "a", "tail": 100 }));
        assert_eq!(cut, json!({ "value": lines[8998..], "truncated": true }));
        world.write("a", &"\u{e9}".repeat(100_000));
        let cut = world.answer("readFile --max-output 22", json!({ "path": "a" }));
        assert_eq!(cut, json!({ "value": ["\u{e9}".repeat(5)], "truncated": true }));
        for (bytes, cause) in [(&b"caf\xe9\n"[..], "not UTF-8"), (&utf16("no mark")[2..], "NUL bytes")] {
            world.write_bytes("a", bytes);
            world.fails("readFile", json!({ "path": "a" }), "actionFailed", cause);
        }
        world.fails("readFile", json!({ "path": "." }), "actionFailed", "not a regular file");
    });
}

#[test]
fn tail_reads_only_the_end() {
    once(|world| {
        world.write("huge", "");
        let file = std::fs::File::options().write(true).open(world.path("huge")).unwrap();
        file.write_all_at(b"\nlast\n", 1 << 36).unwrap();
        assert_eq!(world.value("readFile", json!({ "path": "huge", "tail": 1 })), json!(["last"]));
        world.fails("readJson", json!({ "path": "huge" }), "actionFailed", "larger than 256 MiB");
        world.fails("compress", json!({ "sourcePath": "huge" }), "policyDenied", "maxArchiveSize");
        assert_eq!(tree(world), "huge");
    });
}

#[test]
fn write_file_replaces_whole_and_appends_in_the_files_encoding() {
    each_user(|world| {
        world.host("echo old > a; chmod 750 a; ln -s a link; touch locked; chmod 444 locked");
        let old = std::fs::File::open(world.path("a")).unwrap();
        world.value("writeFile", json!({ "path": "link", "content": "new" }));
        world.value("writeFile", json!({ "path": "a", "content": "more", "append": true }));
        assert_eq!(std::io::read_to_string(old).unwrap(), "old\n", "a reader saw the write");
        assert_eq!(
            (&*world.read("a"), world.path("a").metadata().unwrap().mode() & 0o777),
            ("new\nmore\n", 0o750)
        );
        world.write_bytes("wide", utf16("one\n"));
        for path in ["wide", "fresh"] {
            world.value("writeFile", json!({ "path": path, "content": "\u{e9}", "append": true }));
        }
        assert_eq!(
            (std::fs::read(world.path("wide")).unwrap(), &*world.read("fresh")),
            (utf16("one\n\u{e9}\n"), "\u{e9}\n")
        );
        world.fails("writeFile", json!({ "path": "locked", "content": "" }), "actionFailed", "read-only");
        world.fails(
            "writeFile",
            json!({ "path": "no/b", "content": "" }),
            "actionFailed",
            "no does not exist",
        );
        assert_eq!(tree(world), "a fresh link locked wide");
        let answer = world.answer("writeFile", json!({ "path": ".mcp.json", "content": "{}" }));
        assert_eq!(answer["newSettings"], json!([world.path(".mcp.json")]));
    });
}

#[test]
fn new_item_and_delete_file() {
    once(|world| {
        assert_eq!(
            world.value("newItem", json!({ "path": "a/b/c", "itemType": "directory" }))["type"],
            "directory"
        );
        assert_eq!(world.value("newItem", json!({ "path": "a/f", "itemType": "file" }))["size"], 0);
        world.fails(
            "newItem",
            json!({ "path": "a/f", "itemType": "file" }),
            "actionFailed",
            "exists already",
        );
        world.fails("newItem", json!({ "path": "g", "itemType": "link" }), "invalidRequest", "itemType");
        let too_long = json!({ "path": format!("x/y/{}", "z".repeat(300)), "itemType": "directory" });
        world.fails("newItem", too_long, "actionFailed", "too long");
        world.host("ln -s ../../sibling a/out; ln -s a link");
        world.fails("deleteFile", json!({ "path": "a" }), "actionFailed", "set `recurse`");
        world.fails("deleteFile", json!({ "path": "*" }), "actionFailed", "does not exist");
        world.value("deleteFile", json!({ "path": "link/", "recurse": true }));
        world.value("deleteFile", json!({ "path": "a/b/c" }));
        assert_eq!(tree(world), "a a/b a/f a/out");
        world.value("deleteFile", json!({ "path": "a", "recurse": true }));
        assert_eq!((&*tree(world), world.exists("../sibling/file")), ("", true));
    });
}

#[test]
fn copy_file_and_move_file() {
    each_user(|world| {
        world.host("mkdir -p d/e into; echo one > d/e/f; chmod 4751 d/e/f; touch -d @86400 d/e/f; ln -s e/f d/link; echo old > g");
        let pair = |source, destination| json!({ "source": source, "destination": destination });
        let deep =
            |source, destination| json!({ "source": source, "destination": destination, "recurse": true });
        world.value("copyFile", pair("d/link", "g"));
        world.value("copyFile", deep("d", "into"));
        assert_eq!(
            world.host("cat g; readlink into/d/link; stat -c '%a %Y' into/d/e/f"),
            "one\ne/f\n751 86400"
        );
        world.value("moveFile", pair("g", "into/"));
        world.value("moveFile", pair("into", "moved"));
        let before = tree(world);
        assert_eq!(before, "d d/e d/e/f d/link moved moved/d moved/d/e moved/d/e/f moved/d/link moved/g");

        world.fails("copyFile", pair("d", "x"), "invalidRequest", "set `recurse`");
        world.fails("copyFile", deep("d", "d/e"), "invalidRequest", "lies in it");
        world.fails("copyFile", deep("d", "moved"), "actionFailed", "exists already");
        world.fails("copyFile", pair("d/e/f", "d/link"), "invalidRequest", "itself");
        world.fails("moveFile", pair("d/e/f", "moved/g"), "actionFailed", "exists already");
        world.fails("moveFile", pair("moved/g", "absent/"), "actionFailed", "does not exist");
        world.host("chmod 0 d/e/f");
        world.fails("copyFile", deep("d", "x"), "actionFailed", "Permission denied");
        assert_eq!(tree(world), before);
    });
}

#[test]
fn a_move_to_another_file_system_loses_nothing() {
    once(|world| {
        let device = |path: &std::path::Path| path.metadata().unwrap().dev();
        let other = tempfile::tempdir_in("/dev/shm")
            .ok()
            .filter(|other| device(other.path()) != device(&world.path("@work")));
        let Some(other) = other else { return assert!(!available("a second file system", false)) };
        let there = other.path().to_str().unwrap();
        world.own(there);
        world.host("mkdir d; echo one > d/f; mkfifo d/pipe");
        let (line, parameters) =
            (format!("moveFile --write {there}"), json!({ "source": "d", "destination": there }));
        world.fails(&line, parameters.clone(), "actionFailed", "nothing was moved");
        assert_eq!((&*tree(world), other.path().read_dir().unwrap().count()), ("d d/f d/pipe", 0));
        world.host("rm d/pipe; chmod 775 d; chmod 640 d/f; touch -d @86400 d d/f");
        world.value(&line, parameters);
        assert_eq!(world.host(&format!("stat -c '%a %Y' {there}/d {there}/d/f")), "775 86400\n640 86400");
        assert_eq!((&*tree(world), &*world.read(&format!("{there}/d/f"))), ("", "one\n"));
    });
}

#[test]
fn find_text_gives_matches_in_order() {
    once(|world| {
        world.write("a.txt", "\u{feff}Needle one\r\nhay\r\n");
        world.write_bytes("b.log", utf16("hay\r\nneedle one\r\n"));
        world.write_bytes("c.bin", b"\0needle one\n");
        let hits = json!([{ "path": "a.txt", "line": 1, "text": "Needle one" }, { "path": "b.log", "line": 2, "text": "needle one" }]);
        assert_eq!(world.value("findText", json!({ "pattern": "^NEEDLE \\w+$" })), hits);
        assert_eq!(
            world.value("findText", json!({ "pattern": "needle", "include": "*.log" })),
            json!([hits[1]])
        );
        assert_eq!(
            world.value("findText", json!({ "pattern": "needle", "path": "a.txt" })),
            json!([hits[0]])
        );
        world.fails("findText", json!({ "pattern": "needle", "path": "c.bin" }), "actionFailed", "NUL bytes");
        world.fails("findText", json!({ "pattern": "(" }), "invalidRequest", "pattern");

        let paths: Vec<String> = (0..400).map(|number| format!("many/{}/{number:03}", number / 70)).collect();
        paths.iter().for_each(|path| world.write(path, "pin\n"));
        assert_eq!(column(&world.value("findText", json!({ "pattern": "pin" })), "path"), json!(paths));
        let cut = world.answer("findText --max-output 4401", json!({ "pattern": "pin" }));
        assert_eq!((column(&cut["value"], "path"), &cut["truncated"]), (json!(paths[..100]), &json!(true)));
    });
}
