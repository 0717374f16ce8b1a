//! The part that libFuzzer calls.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs, process};

use rustix::time::{ClockId, clock_gettime};

use crate::Target;

/// For one input. libFuzzer's own limit is on the wall clock, which a busy machine passes for no fault.
const MAX_CPU_TIME: Duration = Duration::from_secs(1);

static CHOSEN: OnceLock<fn(&[u8])> = OnceLock::new();

/// Takes the target after which the folder `CORPUS` is named, and puts its seeds there. Without one, lists them.
pub fn choose(targets: &[(&str, Target)]) {
    let corpus = PathBuf::from(env::var_os("CORPUS").unwrap_or_default());
    let Some((_, target)) = targets.iter().find(|(name, _)| corpus.ends_with(name)) else {
        targets.iter().for_each(|(name, _)| println!("{name}"));
        process::exit(0);
    };
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in target.seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
    CHOSEN.get_or_init(|| target.check);
}

/// Gives one input to the chosen target.
pub fn check(bytes: &[u8]) {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let start = now();
    CHOSEN.get().unwrap()(bytes);
    let taken = now() - start;
    assert!(taken < MAX_CPU_TIME, "it took {taken:?}");
}
