//! Black-box tests of `--allow-host`, `--allow-socket` and `--publish` on Linux.
//!
//! Each test that connects to anything runs in a network of its own, which [`island`] describes.
#![cfg(target_os = "linux")]

mod explain;
mod island;
mod load;
mod local;
mod names;
mod notes;
mod tools;
mod upstream;
