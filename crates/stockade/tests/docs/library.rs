//! The manual's Rust example, which must be compiled to be run.

use std::error::Error;
use std::{env, thread};

use rustix::process::geteuid;
use stockade_harness::{Isolation, Setting, World};

fn example() -> Result<(), Box<dyn Error>> {
    use stockade::{Command, Policy};

    let policy = Policy { read: vec!["~/data".into()], timeout: Some("600".parse()?), ..Policy::default() };
    let outcome = Command::new("cat").args(["../data/a.csv"]).policy(policy).output()?;
    assert!(outcome.success());
    Ok(())
}

/// The library takes its home from the environment, so the example runs in a copy of this test.
#[test]
fn the_rust_example_reads_its_grant() {
    const MARK: &str = "STOCKADE_TEST_INNER";
    if env::var_os(MARK).is_some() {
        return example().unwrap();
    }
    let world = World::new(Setting { isolation: Isolation::Unconfined, uid: geteuid().as_raw() });
    world.write("@home/data/a.csv", "a,b\n");
    let mut test = world.command(&[env::current_exe().unwrap()]);
    let output = world.output(test.args(["--exact", thread::current().name().unwrap()]).env(MARK, "1"));
    assert!(output.text().contains("1 passed"), "{output:?}");
}
