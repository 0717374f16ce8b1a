//! What the command line says to a wrong call.

use std::process::Command;

#[test]
fn a_program_without_dashes_gets_a_tip() {
    for (args, has_tip) in [
        (&["run", "ls"][..], true),
        (&["run", "--read-only", "ls", "-l"], true),
        (&["run", "-c", "ls", "src"], true),
        (&["run", "--no-such-flag"], false),
        (&["explain", "ls"], false),
    ] {
        let output = Command::new(env!("CARGO_BIN_EXE_stockade")).args(args).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            (output.status.code(), message.contains("put -- before")),
            (Some(125), has_tip),
            "{message}"
        );
    }
}
