//! Times stockade beside the other sandboxes that are installed, and prints a table.
//!
//! `stockade-bench [WORD]` runs the jobs whose name holds `WORD`, on the `stockade` that lies beside it.
//! `stockade-bench chart` turns the table on its input into an image.

use std::io::{self, Write};

mod chart;
#[cfg(target_os = "linux")]
mod linux;

fn main() -> io::Result<()> {
    if std::env::args().nth(1).is_some_and(|word| word == "chart") {
        let image = chart::draw(&io::read_to_string(io::stdin())?);
        let image =
            image.ok_or_else(|| io::Error::other("the input is not the table of `stockade-bench start`"))?;
        return io::stdout().write_all(image.as_bytes());
    }
    #[cfg(target_os = "linux")]
    return linux::main();
    #[cfg(not(target_os = "linux"))]
    Err(io::Error::other("the benchmark runs on Linux only"))
}
