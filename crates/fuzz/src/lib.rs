//! Runs the fuzz targets, which are test code in each crate's `fuzz.rs`.
//!
//! A target is a function that takes any bytes and panics if a property fails. `cargo test` gives it its seeds
//! and a few fixed variations of them. `crates/fuzz/run` builds the same test executables around libFuzzer.

#[cfg(feature = "libfuzzer")]
mod guided;

#[cfg(feature = "libfuzzer")]
#[doc(hidden)]
pub use {
    guided::{check, choose},
    libfuzzer_sys::{Corpus, fuzz_target},
};

/// Whether libFuzzer is choosing the inputs.
pub const IS_GUIDED: bool = cfg!(feature = "libfuzzer");
/// How many variations `cargo test` tries.
const VARIATIONS: usize = 200;

/// A property, and the inputs from which to start.
pub struct Target {
    /// Panics if the property does not hold for these bytes.
    pub check: fn(&[u8]),
    /// Inputs that reach deep into the parser, and each that once broke it.
    pub seeds: &'static [&'static [u8]],
}

impl Target {
    /// Tries the seeds, and the start of one joined to the end of another.
    pub fn try_briefly(&self) {
        let mut state = 1u64;
        let mut below = |limit: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as usize % limit
        };
        let variations = (0..VARIATIONS).map(|_| {
            let [start, end] = [(); 2].map(|()| self.seeds[below(self.seeds.len())]);
            [&start[..below(start.len() + 1)], &end[below(end.len() + 1)..]].concat()
        });
        for input in self.seeds.iter().map(|seed| seed.to_vec()).chain(variations) {
            let result = std::panic::catch_unwind(|| (self.check)(&input));
            assert!(result.is_ok(), "the input was b\"{}\"", input.escape_ascii());
        }
    }
}

/// The bytes as `N` texts, which NULs divide. Those that are missing are empty.
pub fn texts<const N: usize>(bytes: &[u8]) -> [String; N] {
    let mut parts = bytes.splitn(N, |&byte| byte == 0);
    [(); N].map(|()| String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned())
}

/// Names all of a crate's targets, at its root: `targets! { name: TARGET, ... }`.
#[cfg(not(feature = "libfuzzer"))]
#[macro_export]
macro_rules! targets {
    ($($(#[$condition:meta])* $name:ident: $target:expr),* $(,)?) => {
        mod fuzz_targets {
            use super::*;
            $($(#[$condition])* #[test] fn $name() { $target.try_briefly() })*
        }
    };
}

/// Names all of a crate's targets, at its root: `targets! { name: TARGET, ... }`.
#[cfg(feature = "libfuzzer")]
#[macro_export]
macro_rules! targets {
    ($($(#[$condition:meta])* $name:ident: $target:expr),* $(,)?) => {
        // `fuzz_target!` looks for `Corpus` in a crate of this name.
        extern crate stockade_fuzz as libfuzzer_sys;
        $crate::fuzz_target!(
            init: $crate::choose(&[$($(#[$condition])* (stringify!($name), $target)),*]),
            |bytes: &[u8]| $crate::check(bytes)
        );
    };
}
