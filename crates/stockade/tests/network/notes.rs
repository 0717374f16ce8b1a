//! What a run that fails for lack of network is told.

use serde_json::json;
use stockade_harness::each;

use crate::island::island;

#[test]
fn a_failed_lookup_is_named_and_only_a_program_that_ignores_the_proxy_is_told_to_open_all() {
    let lookup = "python3 -ISc 'import socket; socket.gethostbyname(\"far.test\")'";
    let note = "reach the network; --allow-host allows a host, and --trace names those that it wants\n";
    island(|| {
        for resolver in ["127.0.0.1", "203.0.113.9"] {
            std::fs::write("/run/resolv.conf", format!("nameserver {resolver}\n")).unwrap();
            each(|world| {
                let errors = world.sh("", lookup).stderr;
                assert!(errors.ends_with(note), "{resolver}: {errors}");
                let (_, outcome) = world.outcome("--allow-host far.test", lookup);
                assert_eq!(outcome["denials"][0]["grant"], "--network open");
                assert_eq!(world.outcome("", "true < /dev/tcp/127.0.0.1/0").1["denials"], json!([]));
            });
        }
    });
}
