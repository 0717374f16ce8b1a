//! How a tree ends.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use stockade_policy::{Isolation, Policy};

use super::{Site, eventually, is_gone, isolated};
use crate::macos::Stopper;
use crate::macos::sys::kill;
use crate::{End, Error, Limit};

/// Leaves a process that has another session and no parent, and its id in the file `daemon`.
const DAEMON: &str = r#"(perl -MPOSIX -e 'setsid; print "$$\n"; close STDOUT; sleep 300' >daemon &)
    until [ -s daemon ]; do :; done"#;

#[test]
fn a_daemon_ends_with_the_command_and_is_counted() {
    isolated(|site| {
        let ending = site.run(Policy::default(), &format!("{DAEMON}; sleep 300 &"));
        assert_eq!((ending.end, ending.leftovers), (End::Exited(0), 2));
        assert!(is_gone(site.pid("daemon")));
        assert_eq!(site.run(Policy::default(), "true | true").leftovers, 0);
    });
}

#[test]
fn a_timeout_ends_the_tree_and_spares_another_run() {
    isolated(|site| {
        let other = Site::new();
        let mut spared = other.start(Policy::default(), &format!("{DAEMON}; sleep 300"));
        let policy = Policy { timeout: "2".parse().ok(), ..Policy::default() };
        assert_eq!(site.run(policy, &format!("{DAEMON}; sleep 300 | cat")).end, End::TimedOut);
        assert!(is_gone(site.pid("daemon")) && !is_gone(other.pid("daemon")));
        assert_eq!((spared.try_wait().unwrap(), spared.isolation()), (None, Isolation::Seatbelt));
        spared.set_idle(true);
        let id = spared.id().unwrap().unwrap();
        assert!(!is_gone(id as i32));
        drop(spared);
        assert!(is_gone(other.pid("daemon")));
    });
}

#[test]
fn a_process_that_forks_to_stay_ahead_is_caught() {
    isolated(|site| {
        let hopper = r#"perl -MPOSIX -e 'open F, ">>hops"; for (1..20000) { fork and _exit 0; setsid; syswrite F, "." }'
            until [ -s hops ]; do :; done"#;
        assert_eq!(site.run(Policy::default(), hopper).end, End::Exited(0));
        let hops = site.read("project/hops").len();
        thread::sleep(std::time::Duration::from_millis(200));
        assert!(hops < 20000 && site.read("project/hops").len() == hops, "{hops}");
    });
}

#[test]
fn another_thread_can_signal_and_cancel() {
    isolated(|site| {
        let script = format!("trap 'echo $$ >trapped' USR1; {DAEMON}; while :; do sleep 0.01; done");
        // The thread that starts a run need not outlive it.
        let mut tree =
            thread::scope(|scope| scope.spawn(|| site.start(Policy::default(), &script)).join().unwrap());
        let (stopper, daemon): (Stopper, _) = (tree.stopper(), site.pid("daemon"));
        thread::scope(|scope| {
            scope.spawn(|| {
                stopper.signal(libc::SIGUSR1);
                site.pid("trapped");
                stopper.stop(End::Cancelled);
            });
            assert_eq!(tree.wait().unwrap().end, End::Cancelled);
        });
        stopper.stop(End::TimedOut);
        assert!(is_gone(daemon) && tree.try_wait().unwrap().unwrap().end == End::Cancelled);
    });
}

#[test]
fn killing_the_caller_ends_the_tree_and_removes_ephemeral_folders() {
    isolated(|site| {
        let mut caller =
            site.stand_in(&format!("{DAEMON}; sleep 300")).stdout(Stdio::null()).spawn().unwrap();
        let daemon = site.pid("daemon");
        let folders = || fs::read_dir(site.path("home/.local/state/stockade/once")).unwrap().count();
        assert_eq!(folders(), 1);
        caller.kill().and_then(|()| caller.wait()).unwrap();
        eventually("the tree's end", || is_gone(daemon) && folders() == 0);
    });
}

#[test]
fn killing_the_warden_ends_the_tree() {
    isolated(|site| {
        let mut tree = site.start(Policy::default(), &format!("{DAEMON}; echo $PPID >warden; sleep 300"));
        assert!(kill(site.pid("warden"), libc::SIGKILL));
        assert!(matches!(tree.wait(), Err(Error::SupervisorDied)));
        assert!(is_gone(site.pid("daemon")));
    });
}

#[test]
fn limits_count_the_whole_tree_at_one_moment() {
    isolated(|site| {
        let processes = Policy { max_processes: "5".parse().ok(), ..Policy::default() };
        let memory = Policy { memory: "60M".parse().ok(), ..Policy::default() };
        let one = Policy { max_processes: "1".parse().ok(), ..Policy::default() };
        let hog = r#"perl -e '$x .= "x" x 1000 for 1..25000; sleep shift'"#;
        for (policy, script, end) in [
            (&one, "exec sleep 0.1".into(), End::Exited(0)),
            (&processes, "for n in $(seq 100); do /usr/bin/true; done".into(), End::Exited(0)),
            (
                &processes,
                "for n in $(seq 5); do (sleep 30 &); done; sleep 30".into(),
                End::LimitExceeded(Limit::Processes),
            ),
            (&memory, format!("{hog} 1"), End::Exited(0)),
            (&memory, format!("{hog} 30 | {hog} 30 | {hog} 30"), End::LimitExceeded(Limit::Memory)),
        ] {
            assert_eq!(site.run(policy.clone(), &script).end, end, "{script}");
        }
    });
}

#[test]
fn many_threads_start_runs_while_others_hold_locks() {
    isolated(|_| {
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    let _held =
                        (std::io::stdout().lock(), std::io::stderr().lock(), std::env::vars_os().count());
                }
            });
            let run = |status| {
                (0..10).all(|_| {
                    Site::new().run(Policy::default(), &format!("exit {status}")).end == End::Exited(status)
                })
            };
            let runs: Vec<_> = (1..5).map(|status| scope.spawn(move || run(status))).collect();
            let results: Vec<_> = runs.into_iter().map(|run| run.join().ok()).collect();
            done.store(true, Ordering::Relaxed);
            assert_eq!(results, [Some(true); 4]);
        });
    });
}

#[test]
fn a_stand_in_passes_a_signal_on() {
    isolated(|site| {
        let script = "trap 'exit 42' TERM; echo $$ >ready; while :; do sleep 0.01; done";
        let mut caller = site.stand_in(script).stdout(Stdio::null()).spawn().unwrap();
        site.pid("ready");
        kill(caller.id() as i32, libc::SIGTERM);
        assert_eq!(caller.wait().unwrap().code(), Some(42));
    });
}
