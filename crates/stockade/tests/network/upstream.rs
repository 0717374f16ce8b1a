//! The operator's own proxy.

use std::net::UdpSocket;

use crate::island::{Trap, each_isolation, island, run};

const HTTP: &str = "http://me:p%40ss@203.0.113.9:3128";
const SOCKS: &str = "socks5h://me:p%40ss@203.0.113.9";

#[test]
fn hosts_are_reached_through_it_and_its_password_stays_outside() {
    island(|| {
        each_isolation(|world| {
            for proxies in [&[("http_proxy", HTTP), ("HTTPS_PROXY", HTTP)][..], &[("ALL_PROXY", SOCKS)]] {
                let variables = [proxies, &[("NO_PROXY", "good.test")]].concat();
                let script = "curl -sS http://far.test; curl -sS https://far.test https://good.test; env | grep 'ss@' || true";
                run(world, &variables, "--allow-host *.test", script).prints("hellohellohello");
            }
        });
    });
}

#[test]
fn it_is_not_asked_for_what_the_policy_refuses() {
    island(|| {
        let upstream = Trap::at("203.0.113.9:8080");
        each_isolation(|world| {
            let ask = |host| {
                let script = format!("curl -s http://{host} https://{host}");
                run(
                    world,
                    &[("all_proxy", "203.0.113.9:8080")],
                    "--allow-host far.test --allow-host lan.test --allow-host mixed.test",
                    &script,
                );
                upstream.sprung()
            };
            assert_eq!(
                ["other.test", "lan.test", "mixed.test", "far.test"].map(ask),
                [false, false, false, true]
            );
            // Directly, stockade itself chooses the public address.
            run(world, &[], "--allow-host mixed.test", "curl -sS mixed.test").prints("hello");
        });
    });
}

#[test]
fn no_answer_shows_its_password() {
    island(|| {
        each_isolation(|world| {
            let ask = |url, script| {
                let variables = [("http_proxy", url), ("https_proxy", url), ("all_proxy", "socks://unused")];
                run(world, &variables, "--allow-host far.test", script)
            };
            ask("http://me:p@ss@203.0.113.9:3128", "curl -sS far.test").prints("hello");
            for url in ["http://me:a@secret@203.0.113.9:1", "me:secret/a@203.0.113.9:1"] {
                let answer = ask(url, "curl -sS far.test");
                assert!(answer.succeeds().starts_with("stockade: the proxy at 203.0.113.9:1: "));
            }
            let script = "python3 -IS client.py statuses {TRACE,trace,connect,GET}' http://far.test/'";
            ask(HTTP, script).prints("403 403 403 200");
            ask(HTTP, "curl -sS far.test/fault")
                .prints("stockade: the proxy at 203.0.113.9:3128: it answered 503 Down");
            ask("http://me:wrong@203.0.113.9:3128", "python3 -IS client.py statuses 'GET http://far.test/'")
                .prints("502");
        });
    });
}

#[test]
fn one_that_relays_later_requests_unread_passes_no_password_on() {
    island(|| {
        each_isolation(|world| {
            let ask = |script| run(world, &[("http_proxy", HTTP)], "--allow-host far.test", script);
            let heads =
                ask("curl -sS far.test/head far.test/head; python3 -IS client.py pipelined").succeeds();
            assert_eq!(
                [" /head ", "200 OK", "Proxy-"].map(|part| heads.matches(part).count()),
                [2, 1, 0],
                "{heads}"
            );
            let script = "head -c 3000000 /dev/urandom > body
                curl -sS -H 'Expect: 100-continue' --data-binary @body far.test/mirror far.test/mirror | cmp - <(cat body body)
                python3 -IS client.py upgrade_far";
            ask(script).prints("");
        });
    });
}

#[test]
fn slow_look_ups_let_no_private_name_through() {
    island(|| {
        let _silent_resolver = UdpSocket::bind("127.0.0.1:53").unwrap();
        let variables = [("https_proxy", "203.0.113.9:1"), ("RES_OPTIONS", "timeout:3 attempts:1")];
        let script = "python3 -IS client.py behind_a_crowd";
        each_isolation(|world| run(world, &variables, "--allow-host *.test", script).prints("403"));
    });
}

#[test]
fn its_refusal_is_no_denial_and_one_that_cannot_be_used_is_not_bypassed() {
    island(|| {
        each_isolation(|world| {
            let (flags, script) = ("--json --allow-host good.test", "curl -sS https://good.test");
            let outcome = run(world, &[("https_proxy", "http://203.0.113.9:3128")], flags, script).json();
            assert!(
                outcome["stderr"].as_str().unwrap().contains("502")
                    && outcome["denials"] == serde_json::json!([])
            );
            for url in ["https://203.0.113.9", "http://a b"] {
                run(world, &[("https_proxy", url)], "--allow-host good.test", script).refused("https_proxy");
            }
        });
    });
}
