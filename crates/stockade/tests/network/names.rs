//! What the proxy lets through, and what it reports.

use std::net::{TcpListener, UdpSocket};
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use stockade_harness::{each, eventually};

use crate::island::{Trap, denials, each_isolation, has_ipv6, island, run};

/// The ways in which curl can use the proxy.
const WAYS: &str = r#"for way in "" -p "-x ${ALL_PROXY/http/socks5h}"; do"#;

#[test]
fn only_the_allowed_host_is_reached_and_the_suggested_flag_allows_the_other() {
    island(|| {
        let other = Trap::at("other.test:80");
        each(|world| {
            let script = format!(
                "{WAYS} curl -sS $way http://good.test https://good.test; curl -s $way other.test > /dev/null || true; done"
            );
            let expected = vec!["other.test:80 --allow-host other.test:80".into()];
            assert_eq!(denials(world, "--allow-host good.test", &script), ("hello".repeat(6), expected));
            assert!(!other.sprung());
            assert!(
                denials(world, "--allow-host good.test --allow-host other.test:80", &script).1.is_empty()
            );
            assert!(other.sprung());
        });
    });
}

#[test]
fn a_program_that_ignores_the_variables_gets_nothing() {
    island(|| {
        let other = Trap::at("other.test:80");
        each(|world| {
            let script = "curl -s --noproxy '*' 203.0.113.2 other.test";
            world.attempt("--allow-host other.test --allow-host 203.0.113.2", script);
            assert!(!other.sprung());
            world.try_host(script);
            assert!(other.sprung());
        });
    });
}

#[test]
fn no_spelling_gains_anything() {
    island(|| {
        let other = Trap::at("other.test:80");
        each_isolation(|world| {
            let ask = |flags: &str, hosts: &str| {
                let lines = hosts.split(' ').map(|host| format!("'GET http://{host}/' 'CONNECT {host}:80' "));
                let script = format!("python3 -IS client.py statuses {}", lines.collect::<String>());
                let mut statuses =
                    Vec::from_iter(denials(world, flags, &script).0.split(' ').map(String::from));
                statuses.dedup();
                statuses
            };
            assert_eq!(
                ask(
                    "--allow-host GOOD.test. --allow-host *.good.test:80",
                    "good.TEST good.test. A.good.test"
                ),
                ["200"]
            );
            let others = "OTHER.test other.test. notgood.test good.test.other.test good.test@other.test good.test:80@other.test \
                          other.test#.good.test other.test?.good.test other.test%00.good.test 203.0.113.2 203.0.113.1 3405803778 \
                          0xcb007102 0313.0.0161.2 203.0.28930 [::ffff:203.0.113.2] 0 localhost";
            assert_eq!(ask("--allow-host good.test --allow-host *.good.test", others), ["403"]);
            assert_eq!(ask("--allow-host *.good.test --allow-host good.test:443", "good.test"), ["403"]);
            denials(
                world,
                "--allow-host good.test --allow-host *.good.test",
                "python3 -IS client.py odd_socks",
            );
            assert!(!other.sprung());
        });
    });
}

#[test]
fn a_name_that_leads_to_a_private_or_own_address_needs_that_address_too() {
    island(|| {
        let mut rows =
            vec![("inner", "127.0.0.1", true), ("lan", "10.0.0.1", true), ("link", "169.254.7.7", false)];
        rows.push(("own", "203.0.113.99", true));
        rows.extend(has_ipv6().then_some(("six", "[::1]", true)));
        for (name, address, is_suggested) in rows {
            let trap = Trap::at(&format!("{address}:80"));
            each_isolation(|world| {
                let script = format!("{WAYS} curl -s $way {name}.test > /dev/null || true; done");
                let flag = format!("--allow-host {}", stockade_sandbox::quoted(&format!("{address}:80")));
                let expected = format!("{name}.test:80 {}", if is_suggested { &flag } else { "none" });
                assert_eq!(
                    denials(world, &format!("--allow-host *.test --allow-host {address}:81"), &script).1,
                    [expected]
                );
                assert!(!trap.sprung());
                denials(world, &format!("--allow-host *.test --allow-host {address}:80"), &script);
                assert!(trap.sprung());
            });
        }
    });
}

#[test]
fn a_host_header_or_server_name_must_be_allowed_too() {
    island(|| {
        each_isolation(|world| {
            let claim = |flags| denials(world, flags, "python3 -IS client.py claims other.test");
            let refused = vec!["other.test:7 --allow-host other.test:7".into()];
            assert_eq!(claim("--allow-host good.test"), ("0 0 0 0 0 0".into(), refused));
            assert_eq!(
                claim("--allow-host good.test --allow-host other.test:7"),
                ("1 1 1 1 1 1".into(), vec![])
            );
            assert_eq!(
                denials(world, "--allow-host good.test", "python3 -IS client.py unchecked").1,
                ["good.test:7 none"]
            );
            let script = "curl -s -H 'Host: other.test' good.test/head; python3 -IS client.py upgrade";
            assert!(
                denials(world, "--allow-host good.test", script)
                    .0
                    .starts_with("stockade: other.test:80 is not")
            );
        });
    });
}

#[test]
fn plain_requests_arrive_whole_and_without_the_password() {
    island(|| {
        each_isolation(|world| {
            let script = "head -c 3000000 /dev/urandom > body
                for way in '' -p; do for header in 'X: y' 'Transfer-Encoding: chunked'; do
                    curl -sS $way -H \"$header\" --data-binary @body {good,good,a.good,good}.test/mirror | cmp - <(cat body{,,,})
                done; done
                curl -sS -A agent good.test/head
                curl -sL good.test/away";
            let expected = "GET /head HTTP/1.1\nHost: good.test\nUser-Agent: agent\nAccept: */*\n\n\
                            stockade: other.test:80 is not an allowed host; --allow-host other.test:80 allows it";
            assert_eq!(denials(world, "--allow-host good.test --allow-host a.good.test", script).0, expected);
        });
    });
}

#[test]
fn a_request_arrives_though_the_command_ends_without_its_answer() {
    island(|| {
        let (server, (heard, requests)) = (TcpListener::bind("other.test:80").unwrap(), mpsc::channel());
        thread::spawn(move || {
            server.incoming().try_for_each(|client| heard.send(io::read_to_string(client.unwrap())))
        });
        each_isolation(|world| {
            run(world, &[], "--allow-host other.test", "exec python3 -IS client.py farewell").prints("");
            for _ in 0..20 {
                let request = requests.recv_timeout(Duration::from_secs(30)).unwrap().unwrap();
                assert!(request.ends_with("\r\n\r\nbye"), "{request}");
            }
        });
    });
}

#[test]
fn an_ordinary_failure_is_no_denial_and_denials_are_bounded() {
    island(|| {
        each_isolation(|world| {
            let script = "python3 -IS client.py statuses 'GET http://good.test:81/' 'CONNECT absent.test:80' 'GET http://good.test/x' 'GET /'";
            assert_eq!(denials(world, "--allow-host *.test", script), ("502 502 404 400".into(), vec![]));
            let many = denials(world, "--allow-host good.test", "curl -s 'http://[1-300].other.test'").1;
            assert_eq!((many.len(), &*many[0]), (100, "1.other.test:80 --allow-host 1.other.test:80"));
        });
    });
}

#[test]
fn dns_is_no_way_out() {
    island(|| {
        let resolver = UdpSocket::bind("127.0.0.1:53").unwrap();
        let (asked, questions) = mpsc::channel();
        thread::spawn(move || {
            let mut packet = [0; 512];
            while let Ok((length, client)) = resolver.recv_from(&mut packet) {
                asked.send(()).unwrap();
                // The question again, as an answer that there is no such name.
                packet[2..4].copy_from_slice(&[0x81, 0x83]);
                resolver.send_to(&packet[..length], client).unwrap();
            }
        });
        each(|world| {
            let script =
                format!("getent hosts secret.other.test; {WAYS} curl -s $way secret.other.test; done");
            world.attempt("--allow-host good.test", &script);
            assert_eq!(questions.try_iter().count(), 0);
            world.attempt("--allow-host secret.other.test", "curl -s secret.other.test");
            assert!(questions.try_iter().count() > 0);
        });
    });
}

#[test]
fn the_proxy_serves_only_its_run() {
    island(|| {
        let other = Trap::at("other.test:80");
        each(|world| {
            run(world, &[], "", "env | grep -i proxy || true").prints("");
            let running =
                world.start("--allow-host other.test", "echo $HTTPS_PROXY > url; echo ready; read || true");
            let url = world.read("url");
            let (login, address) = url.trim().trim_start_matches("http://").split_once('@').unwrap();
            let without = format!(
                "for proxy in {{http,socks5h}}://{{,stockade:guess@,stockade:@}}{address}; do curl -s -x $proxy other.test; curl -sp -x $proxy other.test; done"
            );
            world.try_host(&format!("set +e; {without}"));
            assert!(!other.sprung());
            let shown = |pid: &rustix::process::Pid| {
                world.read(&format!("/proc/{}/cmdline", pid.as_raw_pid())).contains(login)
            };
            assert!(!world.processes().iter().any(shown));
            world.finish(running);
            assert!(eventually(|| std::net::TcpStream::connect(address).is_err()));
        });
    });
}

#[test]
fn a_request_as_the_first_act_always_works() {
    island(|| {
        each_isolation(|world| {
            let script = r#"printf 'hi' | @root/bin/stockade connect good.test 7"#;
            (0..100).for_each(|_| world.sh("--read @root/bin --allow-host good.test", script).prints("hi"));
        });
    });
}
