//! The flow store.

use serde_json::{Value, json};
use stockade_harness::World;

use crate::lane::{Scripts, assert_denied, each_isolation, once};

const FLOWS: &str = "@home/.config/stockade/flows";

fn add(world: &World, name: &str, script: &str) {
    world.feed(&format!("flow add {name} - --provenance generated"), script).prints("");
}

fn shown(world: &World, words: &str) -> Value {
    let shown = world.stockade("flow show --json", words).json();
    shown.get("error").map_or(shown.clone(), |error| error["code"].clone())
}

fn origins(world: &World, name: &str) -> Value {
    let flow = shown(world, name);
    json!([flow["provenance"], flow["origin"], flow["revision"]])
}

#[test]
fn a_flow_is_added_run_edited_and_deleted() {
    once(|world| {
        let declared =
            "--declare name:string --declare times:number=2 --declare loud?:boolean --description Greets";
        let script = "param($name, $times, $loud) \"$($times * 2) $name $loud\"";
        world.feed(&format!("flow add Greet - --provenance generated {declared}"), script).prints("");
        assert!(world.stockade("flow list", "").succeeds().contains("Greet           generated  Greets"));
        world.stockade("flow run", "greet --param NAME=$x --param loud=TRUE").prints("4 $x True");
        for (flags, cause) in [
            ("", "`name` is required"),
            ("--param name=a --param times=x", "must be a number"),
            ("--param nme=a", "no parameter `nme`"),
        ] {
            let output = world.stockade("flow run greet --json", flags);
            assert!(output.json()["error"]["code"] == "invalidParameters" && output.stderr.contains(cause));
        }
        world.feed("flow add GREET - --provenance manual", "1").refused("already");
        world.feed("flow edit greet -", "# old\r'new'").prints("");
        assert_eq!(origins(world, "greet"), json!(["edited", "generated", 2]));
        assert_eq!(shown(world, "greet --revision 1")["script"], script);
        assert!(world.stockade("flow show", "greet").succeeds().ends_with("\n'new'"));
        for name in ["greet", "tailLog"] {
            world.stockade("flow delete", name).prints("");
            world.stockade("flow delete", name).refused("there is no flow");
            assert_eq!(shown(world, name), "unknownFlow");
        }
        assert_eq!(world.stockade("flow list", "--json").json()["flows"].as_array().unwrap().len(), 9);
    });
}

#[test]
fn a_wrong_flow_is_not_stored() {
    once(|world| {
        for (words, cause) in [
            ("../a - --provenance manual", "not a flow's name"),
            ("a -", "no provenance"),
            ("a - --provenance manual --declare n:number=x", "must be a number"),
            ("a - --provenance manual --declare n --declare N", "declared twice"),
            ("a - --provenance manual --param n=1", "--run"),
        ] {
            world.feed(&format!("flow add {words}"), "1").refused(cause);
        }
        assert!(!world.exists(FLOWS));
    });
}

#[test]
fn with_a_run_only_a_success_is_saved() {
    once(|world| {
        assert_eq!(world.feed("flow add a - --provenance generated --run", "throw 'no'").code, Some(1));
        world
            .feed("flow test - --provenance generated --declare n:number --param n=2", "param($n) $n + 1")
            .prints("3");
        assert!(!world.exists(FLOWS));
        world.feed("flow add a - --provenance generated --run", "'first'").prints("first");
        world.feed("flow edit a - --run", "[math]::PI").refused("AST_TYPE_EXPRESSION");
        assert_eq!(
            (origins(world, "a"), &shown(world, "a")["script"]),
            (json!(["generated", "generated", 1]), &json!("'first'"))
        );
    });
}

#[test]
fn a_flow_changed_on_disk_loses_its_origin_for_good() {
    once(|world| {
        ["script", "origin", "source"].iter().for_each(|name| add(world, name, "'honest'"));
        world.host(&format!(
            "cd {FLOWS}; sed -i s/honest/changed/ flow-script.json; sed -i s/generated/seed/ flow-origin.json
             cp flow-source.json flow-copy.json; echo '{{' > flow-torn.json; echo '{{\"version\": 2}}' > flow-newer.json"
        ));
        for name in ["script", "origin", "copy"] {
            world.feed(&format!("flow edit {name} -"), "'laundered'").prints("");
            assert_eq!(origins(world, name), json!(["unknown", "unknown", 2]));
            assert_denied(&world.stockade("flow run --json", name).json()["error"], "changed from outside");
        }
        let source = format!("{FLOWS}/flow-source.json");
        world.write(&source, &format!("\u{feff}{}", world.read(&source).replace('\n', "\r\n")));
        world.stockade("flow run", "newer").refused("version 2");
        let list = world.stockade("flow list", "").succeeds();
        assert!(
            list.contains("source          generated") && list.contains("torn            unknown"),
            "{list}"
        );
        world.stockade("flow delete", "torn").prints("");
    });
}

#[test]
fn fractions_and_line_ends_do_not_cost_a_flow_its_origin() {
    once(|world| {
        let fractions: Vec<f64> = (1..500).map(|n| f64::from(n).sqrt() * 1e-30).collect();
        let parameters = json!([{ "name": "n", "type": "number", "allowedValues": fractions }]);
        let flow = json!({ "name": "a", "script": "1", "provenance": "manual", "parameters": parameters });
        world.write(crate::lane::CONFIG, "");
        world.serve("").call("flow.add", flow);
        assert_eq!(origins(world, "a"), json!(["manual", "manual", 1]));
        world.host(&format!("sed -i 's/$/\\r/' {FLOWS}/flow-a.json"));
        assert_eq!(origins(world, "a"), json!(["manual", "manual", 1]));
    });
}

#[test]
fn files_are_imported_as_windows_saves_them() {
    once(|world| {
        let text = "'猫é'\r\n'😀'\r\n";
        let marked = format!("\u{feff}{text}");
        let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for (name, bytes) in [
            ("plain", text.into()),
            ("marked", marked.clone().into()),
            ("little", utf16(u16::to_le_bytes)),
            ("big", utf16(u16::to_be_bytes)),
        ] {
            std::fs::write(world.path(&format!("{name}.ps1")), bytes).unwrap();
            world.stockade("flow import", &format!("{name}.ps1")).prints("");
            assert_eq!(
                (&shown(world, name)["script"], origins(world, name)),
                (&json!(text), json!(["imported", "imported", 1]))
            );
        }
        world.stockade("flow run", "little").prints("猫é\n😀");
        std::fs::write(world.path("ansi.ps1"), b"'caf\xe9'").unwrap();
        world.stockade("flow import", "ansi.ps1").refused("save it as UTF-8");
    });
}

#[test]
fn concurrent_and_killed_writers_lose_nothing_that_was_saved() {
    once(|world| {
        add(world, "shared", "0");
        let flow = "@root/bin/stockade flow";
        let winners = world.host(&format!(
            "for n in $(seq 12); do
                 echo $n | {flow} edit shared - &
                 (echo $n | {flow} add contested - --provenance manual 2> /dev/null && echo $n) &
             done; wait"
        ));
        assert_eq!(shown(world, "contested")["script"], format!("{winners}\n"));
        let script = |revision| {
            shown(world, &format!("shared --revision {revision}"))["script"]
                .as_str()
                .unwrap()
                .trim()
                .parse()
                .unwrap()
        };
        assert!((1..=13).map(script).collect::<std::collections::BTreeSet<u32>>().into_iter().eq(0..=12));

        world.write("long.ps1", &"'line'\n".repeat(20_000));
        world.host(&format!(
            "for n in $(seq 1 4 80); do timeout -s KILL ${{n}}e-3 {flow} edit shared long.ps1 || true; done"
        ));
        world.feed("flow edit shared -", "'last'").prints("");
        assert_eq!(shown(world, "shared")["origin"], "generated");
    });
}

#[test]
fn no_command_reaches_the_store() {
    each_isolation(|world| {
        add(world, "a", "'@secret'");
        let output = world.attempt("--read ~", &format!("cat {FLOWS}/*; echo > {FLOWS}/flow-b.json"));
        assert!(!output.leaks() && !world.exists(&format!("{FLOWS}/flow-b.json")));
        world.refuses(&format!("--write {FLOWS}"), "stockade's config");
    });
}
