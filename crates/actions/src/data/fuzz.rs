//! Fuzz targets.

use std::collections::BTreeMap;
use std::fs;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use stockade_command::Cancel;
use stockade_fuzz::Target;
use stockade_policy::{Host, Plan, Policy};

use super::{csv_out, json, xml};
use crate::Lane;

/// Each layout means what the library reads, and no text becomes a formula or markup.
pub const JSON: Target = Target {
    check: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let Ok(raw) = json::parse(&text) else { return };
        let read = |text: &str| serde_json::from_str::<Value>(text).ok();
        assert_eq!(read(&json::indented(raw).unwrap()), read(&text));
        for room in [4, bytes.len() / 2 + 4, usize::MAX] {
            match json::bounded(raw, room) {
                Ok((cut, is_cut)) => {
                    assert!(cut.get().len() <= room && (is_cut || read(cut.get()) == read(&text)))
                }
                Err(_) => assert_eq!(read(&text), None),
            }
        }
        if let Some(part) = read(&text).as_ref().and_then(|whole| whole.get("a")) {
            assert_eq!(read(json::select(raw, Some("a")).unwrap().get()).as_ref(), Some(part));
        }
        let _ = json::select(raw, Some("a.0.b"));
        let table = csv_out::render(raw).unwrap_or_default();
        for row in csv::ReaderBuilder::new().has_headers(false).from_reader(table.as_bytes()).records() {
            assert!(!row.unwrap().iter().any(|cell| cell.trim_start().starts_with(['=', '+', '@'])));
        }
        for tag in xml::render(raw).unwrap_or_default().split('<').skip(2) {
            assert!(["Object", "Property"].iter().any(|name| tag.trim_start_matches('/').starts_with(name)));
        }
    },
    seeds: &[
        br#" {"a": [{"b": "=\"\\<"}, -1.5e3, null], "A.0": {}} "#,
        br#"[{"x": "\u00e9,", "y": true}, [], 1e999]"#,
    ],
};

thread_local! {
    /// A workspace, and the lane and plan by which its files are read.
    static SITE: (tempfile::TempDir, Lane, Plan) = {
        let top = tempfile::tempdir().unwrap();
        let home = Host::real_path(top.path()).unwrap();
        fs::create_dir(home.join("work")).unwrap();
        let env = ["HOME", "USERPROFILE"].map(|name| (name.into(), home.clone().into())).into();
        let host = Host { cwd: home.join("work"), env };
        let plan = Policy::default().plan(&host).unwrap();
        (top, Lane::new(host), plan)
    };
}

/// The rows of a file, if it is read whole. An empty delimiter is found from the file.
fn read_csv(bytes: &[u8], delimiter: &str) -> Option<Box<RawValue>> {
    let call = json!({ "name": "readCsv", "parameters": { "path": "a.csv", "delimiter": delimiter } });
    SITE.with(|(_, lane, plan)| {
        fs::write(plan.cwd.join("a.csv"), bytes).unwrap();
        let answer = lane.run(&serde_json::from_value(call).unwrap(), plan, &Cancel::default());
        answer.ok().filter(|answer| !answer.truncated).map(|answer| answer.value)
    })
}

/// The cells that are not blank, by their columns' names.
fn filled(rows: &RawValue) -> Vec<BTreeMap<String, Option<String>>> {
    let mut rows: Vec<BTreeMap<String, Option<String>>> = serde_json::from_str(rows.get()).unwrap();
    for row in &mut rows {
        row.retain(|_, cell| cell.as_ref().is_some_and(|text| !text.trim().is_empty()));
    }
    rows.into_iter().filter(|row| !row.is_empty()).collect()
}

/// A table that is read, written and read again has the same rows, also with a byte order mark.
pub const CSV: Target = Target {
    check: |bytes| {
        let Some(rows) = read_csv(bytes, "") else { return };
        // No cell is lost to another of the same name.
        assert_eq!(serde_json::from_str::<Value>(rows.get()).unwrap().to_string(), rows.get());
        let written = csv_out::render(&rows).unwrap();
        // An apostrophe may have been added, to keep a formula from running.
        if !written.contains('\'') {
            assert_eq!(
                filled(&read_csv(format!("\u{feff}{written}").as_bytes(), ",").unwrap()),
                filled(&rows)
            );
        }
    },
    seeds: &[
        b"#TYPE a\r\nsep=;\r\na;b;\r\n1;\"x\"\"\n;\";3\r\n\r\n4\r\n",
        b"a, b\n1, 2\n",
        b"H1,,c\n1,2,3\n",
        b"\xff\xfea\0\t\0b\0\n\x001\0\t\x002\0",
    ],
};
