//! JSON and CSV.

use serde_json::json;

use crate::{Act, Prepare, column, once, utf16};

#[test]
fn json_keeps_its_order_and_its_digits() {
    once(|world| {
        let data = r#"{"z": 12345678901234567890123, "a": [{"n": 1.10}, {"n": {}}], "x.y": "\u00e9"}"#;
        world.value("writeJson", json!({ "path": "a.json", "data": data }));
        let written = world.read("a.json");
        assert!(
            written
                .starts_with("{\n  \"z\": 12345678901234567890123,\n  \"a\": [\n    {\n      \"n\": 1.10\n"),
            "{written}"
        );
        world.write_bytes("a.json", utf16(&written));
        let select = |path| json!({ "path": "a.json", "propertyPath": path });
        world.act("readJson", select("z")).prints(r#"{"value":12345678901234567890123,"truncated":false}"#);
        for (path, part) in [("A.1.n", json!({})), ("a.n", json!([1.1, {}])), ("x.y", json!("\u{e9}"))] {
            assert_eq!(world.value("readJson", select(path)), part);
        }
        let cut = world.answer("readJson --max-output 15", select("a"));
        assert_eq!(cut, json!({ "value": [{ "n": 1.1 }], "truncated": true }));
        world.fails("readJson", select("a.7"), "actionFailed", "no part \"7\"");

        world.value("writeJson", json!({ "path": "c.json", "data": [2.638344616030823e-256] }));
        assert_eq!(world.read("c.json"), "[\n  2.638344616030823e-256\n]\n");
        for text in ["[1e999]", r#"["\ud800"]"#] {
            world.write("c.json", text);
            world.fails("readJson", json!({ "path": "c.json" }), "actionFailed", "cannot read");
        }

        for (text, cause) in
            [("{\n\"a\": }".into(), "line 2"), ("[".repeat(5000) + &"]".repeat(5000), "nested")]
        {
            world.write("b.json", &text);
            world.fails("readJson", json!({ "path": "b.json" }), "actionFailed", cause);
            world.fails("writeJson", json!({ "path": "b.json", "data": text }), "invalidRequest", cause);
            assert_eq!(world.read("b.json"), text);
        }
    });
}

#[test]
fn csv_reads_alike_however_it_was_saved() {
    once(|world| {
        let rows = json!([{ "name": "Zo\u{eb}", "note": "a, \"b\"; c" }, { "name": "Al", "note": "1,5" }]);
        let plain = "name,note\nZo\u{eb},\"a, \"\"b\"\"; c\"\nAl,\"1,5\"\n";
        let semicolons = "name;note\r\nZo\u{eb};\"a, \"\"b\"\"; c\"\r\nAl;1,5";
        let saved = [
            plain.into(),
            plain.replace('\n', "\r").into(),
            format!("\u{feff}\n{plain},\n\n").into(),
            utf16(&format!("#TYPE System.Management.Automation.PSCustomObject\r\n{plain}")),
            semicolons.into(),
            format!("sep=;\r\n{semicolons}").into(),
            "name\tnote\t\nZo\u{eb}\ta, \"b\"; c\t\nAl\t1,5\t\n".into(),
        ];
        for bytes in saved {
            world.write_bytes("a.csv", bytes);
            assert_eq!(world.value("readCsv", json!({ "path": "a.csv" })), rows);
            assert_eq!(
                world
                    .value("filterCsv", json!({ "path": "a.csv", "column": "Name", "pattern": "^zo\u{cb}" })),
                json!([rows[0]])
            );
        }
        world.write("a.csv", "a, b\n1, 2\n");
        assert_eq!(world.value("readCsv", json!({ "path": "a.csv" })), json!([{ "a": "1", "b": "2" }]));
        world.write("a.csv", "H2,,,c\n1,2,3,4\n");
        let unnamed = world.value("filterCsv", json!({ "path": "a.csv", "column": "H3", "pattern": "3" }));
        assert_eq!(unnamed, json!([{ "H2": "1", "H2_": "2", "H3": "3", "c": "4" }]));
        world.write("a.csv", "a:b\n1\n");
        assert_eq!(
            world.value("readCsv", json!({ "path": "a.csv", "delimiter": ":" })),
            json!([{ "a": "1", "b": null }])
        );
    });
}

#[test]
fn csv_that_cannot_be_read_rightly_names_the_cause() {
    once(|world| {
        let endless = format!("a,b\n1,\"{}", "x\n".repeat(3 << 20));
        for (bytes, cause) in [
            (&b"a,b\n1,2\n1,2,3\n"[..], "row 3"),
            (b"Report\na;b\n1;2\n", "title"),
            (b"Report,\na,b\n1,2\n", "title"),
            (b"a,b\n1,\"2\n3,4\n", "never closed"),
            (endless.as_bytes(), "longer than 4 MiB"),
            (b"a, b, c\n1, \"x, y\"\n", "a space stands"),
            (b"\"a\", \"b\"\n", "a space stands"),
            (b"a,a\n1,2\n", "two columns"),
            (b"a,b;c\n1,2;3\n", "give `delimiter`"),
            (b"a,b\ncaf\xe9,2\n", "not UTF-8"),
            (&utf16("a,b\n")[2..], "NUL bytes"),
        ] {
            world.write_bytes("a.csv", bytes);
            world.fails("readCsv", json!({ "path": "a.csv" }), "actionFailed", cause);
        }
        world.write("a.csv", "a,b\n1,2\n");
        world.fails("readCsv", json!({ "path": "a.csv", "delimiter": ";;" }), "invalidRequest", "delimiter");
        world.fails(
            "filterCsv",
            json!({ "path": "a.csv", "column": "c", "pattern": "" }),
            "invalidRequest",
            "it has: a, b",
        );
        world.fails(
            "filterCsv",
            json!({ "path": "a.csv", "column": "a", "pattern": "[" }),
            "invalidRequest",
            "pattern",
        );
    });
}

#[test]
fn a_written_cell_stays_text() {
    once(|world| {
        let cells = ["=1+1", " +1", "-1+1", "@A1", "\t=1", "-1.5", "a;=1;-2", "x\n\"y\""];
        let data = json!(cells.map(|cell| json!({ "=h": cell })));
        world.value("writeCsv", json!({ "path": "a.csv", "data": data.to_string() }));
        let read = world.value("readCsv", json!({ "path": "a.csv" }));
        assert_eq!(
            column(&read, "'=h"),
            json!(["'=1+1", "' +1", "'-1+1", "'@A1", "'\t'=1", "-1.5", "a;'=1;-2", "x\n\"y\""])
        );
        world.value(
            "writeCsv",
            json!({ "path": "a.csv", "data": [{ "a": -1, "b": null }, { "c": [true], "a": "" }] }),
        );
        world.fails(
            "writeCsv",
            json!({ "path": "a.csv", "data": "[{" }),
            "invalidRequest",
            "data: it is not valid JSON",
        );
        assert_eq!(world.read("a.csv"), "\"a\",\"b\",\"c\"\n\"-1\",\"\",\"\"\n\"\",\"\",\"[true]\"\n");
    });
}

#[test]
fn convert_format() {
    once(|world| {
        world.write("a.CSV", "k&\n<v>\n");
        world.write("b.json", r#"[{"k": 1}]"#);
        world.write("c.txt", "a\u{7}");
        let call = |input, format| json!({ "input": input, "format": format });
        assert_eq!(
            world.value("convertFormat", call("a.CSV", "json")),
            "[\n  {\n    \"k&\": \"<v>\"\n  }\n]"
        );
        assert_eq!(world.value("convertFormat", call("b.json", "csv")), "\"k\"\n\"1\"");
        assert_eq!(world.value("convertFormat", call("c.txt", "json")), r#""a\u0007""#);
        world.write("a.xml", world.value("convertFormat", call("a.CSV", "xml")).as_str().unwrap());
        let parse = "import xml.etree.ElementTree as E; p = E.parse('a.xml').find('Object/Property'); print(p.get('Name'), p.text)";
        assert_eq!(world.host(&format!("python3 -c \"{parse}\"")), "k& <v>");
        world.fails("convertFormat", call("c.txt", "xml"), "actionFailed", "XML cannot hold");
        world.fails("convertFormat", call("b.json", "yaml"), "invalidRequest", "format");
    });
}
