//! A network and a name table of one test's own. No packet can leave it, and every port in it is free.
//!
//! | Name | Address | There |
//! |---|---|---|
//! | `good.test`, `a.good.test` | 203.0.113.1 | The servers of `programs/mocks.py` |
//! | `far.test` | None, but the upstream proxies at 203.0.113.9 know it | The same |
//! | `other.test`, `notgood.test` | 203.0.113.2 | Nothing, or a [`Trap`] |
//! | `inner.test`, `six.test`, `lan.test`, `link.test` | 127.0.0.1, ::1, 10.0.0.1, 169.254.7.7 | Likewise |
//! | `own.test` | 203.0.113.99, which is public and this machine's | Likewise |
//! | `mixed.test` | Those of `good.test` and `lan.test` | |

use std::collections::HashSet;
use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{env, thread};

use serde_json::Value;
use stockade_harness::{Output, Running, World, available, each, installed};

/// Set in the process that runs one test on its island.
const ASHORE: &str = "STOCKADE_TEST_ASHORE";

/// Runs the calling test's body in new network and mount namespaces, beside the mocks.
pub fn island(body: impl FnOnce()) {
    if env::var_os(ASHORE).is_some() {
        let mut mocks = Command::new("python3");
        let mut mocks = Running::on_pipes(mocks.args(["-IS", "-c", include_str!("programs/mocks.py")]), None);
        mocks.expect("ready");
        return body();
    }
    let is_root = rustix::process::geteuid().is_root();
    let unshare = || {
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--mount"]).args(if is_root {
            &[][..]
        } else {
            &["--map-current-user", "--keep-caps"]
        });
        unshare
    };
    let can_unshare = unshare().arg("true").output().is_ok_and(|output| output.status.success());
    if !(available("namespaces", can_unshare) && installed(&["ip", "curl", "openssl"])) {
        return;
    }
    let mut command = unshare();
    command.args(["sh", "-ec", include_str!("programs/island.sh"), "island"]);
    if !is_root {
        command.args(["setpriv", "--ambient-caps=-all", "--inh-caps=-all"]);
    }
    command.arg(env::current_exe().unwrap()).args(["--exact", thread::current().name().unwrap()]);
    let output = command.env(ASHORE, "1").stderr(std::process::Stdio::inherit()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

/// Runs `case` in the first setting of each isolation.
pub fn each_isolation(case: impl Fn(&World)) {
    let seen = Mutex::new(HashSet::new());
    each(|world| {
        if seen.lock().unwrap().insert(world.isolation()) {
            case(world);
        }
    });
}

/// A confined script, for an operator who has these variables and trusts the mocks' certificate.
pub fn run(world: &World, variables: &[(&str, &str)], flags: &str, script: &str) -> Output {
    world.write("client.py", include_str!("programs/client.py"));
    let trust = [
        "SSL_CERT_FILE",
        "CURL_CA_BUNDLE",
        "GIT_SSL_CAINFO",
        "PIP_CERT",
        "NODE_EXTRA_CA_CERTS",
        "CARGO_HTTP_CAINFO",
    ];
    let mut command = world.sh_command(flags, script);
    world.output(command.envs(trust.map(|name| (name, "/run/mocks/ca.pem"))).envs(variables.iter().copied()))
}

/// The output of a script that must succeed, and each of its denials as `TARGET GRANT`.
#[track_caller]
pub fn denials(world: &World, flags: &str, script: &str) -> (String, Vec<String>) {
    let outcome = run(world, &[], &format!("--json {flags}"), script).json();
    assert_eq!(outcome["exitCode"], 0, "{}", outcome["stderr"]);
    let text = |value: &Value| value.as_str().unwrap_or("none").to_owned();
    let denials = outcome["denials"].as_array().unwrap().iter().filter(|denial| denial["kind"] == "network");
    let denials = denials.map(|denial| format!("{} {}", text(&denial["target"]), text(&denial["grant"])));
    (text(&outcome["stdout"]).trim().into(), denials.collect())
}

/// A server that counts each connection, and only then closes it.
pub struct Trap(Arc<AtomicUsize>);

impl Trap {
    pub fn at(address: &str) -> Trap {
        let (listener, count) = (TcpListener::bind(address).unwrap(), Arc::<AtomicUsize>::default());
        let trap = Trap(count.clone());
        thread::spawn(move || listener.incoming().for_each(|_held| _ = count.fetch_add(1, Ordering::SeqCst)));
        trap
    }

    /// Whether it was reached since the last call.
    pub fn sprung(&self) -> bool {
        self.0.swap(0, Ordering::SeqCst) > 0
    }
}

pub fn has_ipv6() -> bool {
    available("ipv6", TcpListener::bind("[::1]:0").is_ok())
}
