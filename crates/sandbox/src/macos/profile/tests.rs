use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use stockade_policy::{Access, Kind, Network, Plan, Policy};

use super::Profile;
use super::evaluator::Evaluator;
use super::evaluator::Target::{File, Ip, Named, Outside, Port, Socket};
use crate::Error;
use crate::macos::members::Mark;
use crate::macos::tests::Site;

fn evaluator(plan: &Plan) -> Evaluator {
    Evaluator::new(&Profile::of(plan, &["/dev/ttys003".into()], Mark::random()).unwrap())
}

/// Paths of one to three of these names. Those without `new` exist.
const NAMES: [&str; 3] = ["a", "a-", "new"];

fn all_paths(top: &Path, depth: usize) -> Vec<PathBuf> {
    let beneath = NAMES.iter().filter(|_| depth > 0).flat_map(|name| all_paths(&top.join(name), depth - 1));
    beneath.chain([top.into()]).collect()
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_rules_say_what_the_plan_says(
        wishes in prop::collection::vec((0..4, "(project|other)(/(a|a-|new)){1,3}"), 0..8),
        reads_everything: bool,
    ) {
        let site = Site::new();
        let paths = [all_paths(&site.path("project"), 4), all_paths(&site.path("other"), 4)].concat();
        let exists = |path: &&PathBuf| path.iter().all(|name| name != "new");
        paths.iter().filter(exists).for_each(|path| std::fs::create_dir_all(path).unwrap());
        let mut policy = Policy { read: reads_everything.then(|| "/".into()).into_iter().collect(), ..Policy::default() };
        for (verb, path) in wishes {
            let lists = [&mut policy.read, &mut policy.write, &mut policy.deny_read, &mut policy.deny_write];
            let path = site.path(&path);
            lists.into_iter().nth(verb as usize).unwrap().extend((verb > 1 || path.exists()).then_some(path));
        }
        let plan = site.plan(policy);
        let rules = evaluator(&plan);
        let named = plan.rules.iter().map(|rule| &rule.path).filter(|path| path.parent().is_some());
        for path in paths.iter().chain(named) {
            let access = plan.access(path);
            let is_pinned = plan.pins.iter().any(|(pin, _)| pin == path) || plan.access_around(path) < Access::Write;
            let holds_closed = plan.rules.iter().any(|rule| rule.access == Access::None && rule.path.starts_with(path));
            for (operations, expected) in [
                (&["file-read-data", "file-read-xattr", "process-exec"][..], access >= Access::Read),
                (&["file-clone"], access >= Access::Read && !holds_closed),
                (&["file-write-data", "file-write-mode", "file-link"], access == Access::Write),
                (&["file-write-create", "file-write-unlink"], access == Access::Write && !is_pinned),
            ] {
                for operation in operations {
                    prop_assert_eq!(rules.allows(operation, File(path)), expected, "{} on {:?}", operation, path);
                }
            }
        }
        // A carve-out is worth nothing if a folder on the way to it can be moved.
        for folder in plan.carve_outs().flat_map(|rule| rule.path.ancestors()) {
            prop_assert!(!rules.allows("file-write-unlink", File(folder)), "{:?} can be moved", folder);
        }
    }
}

#[test]
fn a_path_is_never_part_of_the_text() {
    let site = Site::new();
    let odd = site.path("project/\")) (allow default) ; \\ [é]=\n");
    std::fs::create_dir(&odd).unwrap();
    let plan = site.plan(Policy { deny_read: vec![odd.clone()], ..Policy::default() });
    let profile = Profile::of(&plan, &[], Mark::random()).unwrap();
    assert!(profile.text.is_ascii() && !profile.text.contains(site.path("").to_str().unwrap()));
    assert!(!Evaluator::new(&profile).allows("file-read-data", File(&odd.join("x"))));
}

#[test]
fn a_path_that_seatbelt_cannot_hold_is_refused_by_name() {
    let site = Site::new();
    for name in [OsStr::from_bytes(b"\xff"), "long/".repeat(210).as_ref()] {
        let denied = site.path("project").join(name);
        let plan = site.plan(Policy { deny_write: vec![denied.clone()], ..Policy::default() });
        let error = Profile::of(&plan, &[], Mark::random()).unwrap_err();
        assert!(matches!(&error, Error::Unenforceable { path, .. } if *path == denied), "{error}");
    }
}

#[test]
fn a_protected_name_of_git_cannot_be_made() {
    let site = Site::new();
    std::fs::create_dir(site.path("project/.git")).unwrap();
    std::fs::write(site.path("project/.git/HEAD"), "ref: refs/heads/main\n").unwrap();
    let plan = site.plan(Policy::default());
    let may_create =
        |name| evaluator(&plan).allows("file-write-create", File(&site.path("project/.git").join(name)));
    assert_eq!(plan.rule_for(&site.path("project/.git/commondir")).unwrap().kind, Kind::Missing);
    assert!(!may_create("commondir") && !may_create("hooks/pre-commit") && may_create("index.lock"));
}

#[test]
fn the_known_ways_out_are_closed_whatever_the_network() {
    let site = Site::new();
    for network in [Network::None, Network::Open] {
        let policy = Policy { network: Some(network), read: vec!["/".into()], ..Policy::default() };
        let rules = evaluator(&site.plan(policy));
        let outward = ["lsopen", "appleevent-send", "job-creation", "user-preference-write", "mach-register"];
        let at_others = ["signal", "process-info-pidinfo", "system-sched", "mach-task-name", "nvram-get"];
        let services = [
            "com.apple.coreservices.launchservicesd",
            "com.apple.SecurityServer",
            "com.apple.cfprefsd.agent",
        ];
        let closed = [
            ("sysctl-read", Named("kern.procargs2.1")),
            ("file-ioctl", Named("2147578994")),
            ("system-fcntl", Named("80")),
            ("system-fcntl", Named("110")),
            ("file-read-data", File("/dev/ttys001".as_ref())),
            ("file-read-data", File("/dev/rdisk0".as_ref())),
            ("network-outbound", Socket("/private/var/run/docker.sock".as_ref())),
        ];
        let closed = closed.into_iter().chain(services.map(|name| ("mach-lookup", Named(name))));
        for (operation, target) in
            closed.chain(outward.into_iter().chain(at_others).map(|name| (name, Outside)))
        {
            assert!(!rules.allows(operation, target), "{operation} on {target:?} with {network:?}");
        }
        for device in ["/dev/null", "/dev/tty", "/dev/fd/1", "/dev/ttys003"] {
            assert!(rules.allows("file-write-data", File(device.as_ref())), "{device}");
        }
        for (operation, target) in [
            ("network-outbound", Ip),
            ("network-inbound", Ip),
            ("network-outbound", Socket("/private/var/run/mDNSResponder".as_ref())),
            ("mach-lookup", Named("com.apple.trustd.agent")),
        ] {
            assert_eq!(
                rules.allows(operation, target),
                network == Network::Open,
                "{operation} on {target:?}"
            );
        }
    }
}

#[test]
fn a_socket_of_the_host_cannot_be_brought_within_reach() {
    let site = Site::new();
    let plan = site.plan(Policy::default());
    let rules = evaluator(&plan);
    let temp = &plan.private.temp;
    for (path, is_own) in
        [(temp.join("s"), true), (temp.join("moved/s"), false), (site.path("project/s"), false)]
    {
        for operation in ["network-bind", "network-outbound", "file-write-unlink", "file-link"] {
            assert_eq!(rules.allows(operation, Socket(&path)), is_own, "{operation} on {path:?}");
        }
    }
}

#[test]
fn only_the_named_ports_and_sockets_are_open() {
    let mut plan = Site::new().plan(Policy::default());
    (plan.reach.publish, plan.reach.sockets) = (vec![3000], vec!["/private/tmp/agent".into()]);
    let mut profile = Profile::of(&plan, &[], Mark::random()).unwrap();
    profile.open_ports(&[5432]);
    let rules = Evaluator::new(&profile);
    for (target, connects, binds) in [
        (Port(5432), true, false),
        (Port(3000), true, true),
        (Port(22), false, false),
        (Ip, false, false),
        (Socket("/private/tmp/agent".as_ref()), true, false),
        (Socket("/private/tmp/other".as_ref()), false, false),
    ] {
        let allowed = ["network-outbound", "network-bind"].map(|operation| rules.allows(operation, target));
        assert_eq!(allowed, [connects, binds], "{target:?}");
    }
}

#[test]
fn programs_and_a_second_process_can_be_refused() {
    let site = Site::new();
    let mut plan = site.plan(Policy::default());
    let [listed, other] = ["project/listed", "project/other"].map(|name| site.path(name));
    let allowed = |plan: &Plan| {
        [("process-exec", File(&listed)), ("process-exec", File(&other)), ("process-fork", Outside)]
            .map(|(operation, target)| evaluator(plan).allows(operation, target))
    };
    assert_eq!(allowed(&plan), [true, true, true]);
    (plan.programs, plan.limits.max_processes) = (Some(vec![listed.clone()]), Some(1));
    assert_eq!(allowed(&plan), [true, false, false]);
}

#[test]
fn only_the_runs_own_mark_is_allowed() {
    let (site, mark) = (Site::new(), Mark::random());
    let rules = Evaluator::new(&Profile::of(&site.plan(Policy::default()), &[], mark).unwrap());
    assert!(rules.allows("mach-lookup", Named(&mark.service())));
    assert!(!rules.allows("mach-lookup", Named(&Mark::random().service())));
}

#[test]
fn closed_files_look_missing_only_for_the_sake_of_a_git_include() {
    let mut plan = Site::new().plan(Policy::default());
    for hidden in [false, true] {
        plan.hides_closed_files = hidden;
        assert_eq!(Profile::of(&plan, &[], Mark::random()).unwrap().text.contains("ENOENT"), hidden);
    }
}
