//! Guesses from a command's last words whether the sandbox made it fail. They are advice, and never look at
//! the host: a model is not told what exists outside.

use std::path::Path;

use serde::Serialize;
use stockade_command::{DenialKind, Outcome, as_planned, is_closed, words_in};
use stockade_policy::{Access, Network, Plan, covers};

/// How the C library, curl, Node and Go say that there is no network, in small letters.
const NO_NETWORK: [&str; 6] = [
    "could not resolve host",
    "failure in name resolution",
    "network is unreachable",
    "eai_again",
    "enetunreach",
    "dial tcp: lookup",
];

#[derive(Clone, Serialize)]
pub struct Diagnostic {
    code: &'static str,
    severity: &'static str,
    pub suggested_fix: String,
}

impl Diagnostic {
    fn error(code: &'static str, fix: impl Into<String>) -> Diagnostic {
        Diagnostic { code, severity: "error", suggested_fix: fix.into() }
    }

    pub fn timed_out() -> Diagnostic {
        Diagnostic::error("COMMAND_TIMED_OUT", "Its time ran out. Raise timeout_ms if it needs longer.")
    }

    pub fn truncated() -> Diagnostic {
        let fix = "Only the end is shown. Page through it with read_output.";
        Diagnostic { severity: "warning", ..Diagnostic::error("OUTPUT_TRUNCATED", fix) }
    }
}

/// For a command that has failed. `lacks_network` is what its text suggests.
pub fn of_failure(plan: &Plan, outcome: &Outcome, output: &str, lacks_network: bool) -> Vec<Diagnostic> {
    let is_missing = outcome.exit_code == Some(127);
    let missing = is_missing.then(|| {
        Diagnostic::error("EXECUTABLE_NOT_FOUND", "A program is not installed, or not on the sandbox's PATH.")
    });
    let in_small_letters = output.to_ascii_lowercase();
    let wanted_network = lacks_network
        || outcome.denials.iter().any(|denial| denial.kind == DenialKind::Network)
        || plan.network == Network::None && NO_NETWORK.iter().any(|words| in_small_letters.contains(words));
    let network = wanted_network.then(|| {
        let fix = "It may have failed for lack of network. Ask for the hosts that it needs with request_permissions.";
        Diagnostic::error("NETWORK_PERMISSION_REQUIRED", fix)
    });
    let path = output.lines().rev().find_map(|line| about_path(plan, outcome, line));
    let path = path.map(|fix| Diagnostic::error("PATH_OUT_OF_REACH", fix));
    [missing, network, path].into_iter().flatten().collect()
}

fn about_path(plan: &Plan, outcome: &Outcome, line: &str) -> Option<String> {
    let says = |words| line.to_ascii_lowercase().contains(words);
    let (is_missing, is_read_only) = (says("no such file"), says("read-only file system"));
    (is_missing || is_read_only || says("permission denied")).then_some(())?;
    // The first word may be the program's own name.
    let path = as_planned(plan, words_in(line).filter(|word| word.contains('/')).last()?.as_ref());
    if outcome.denials.iter().any(|denial| path == Path::new(&denial.target)) {
        return None;
    }
    let shown = path.display();
    if covers(&plan.private.home, &path) {
        is_missing
            .then(|| "~ is the sandbox's own home, not the user's. Give the user's paths in full.".into())
    } else if path.starts_with("/tmp") && is_closed(plan, &path) {
        (!is_missing).then(|| "The host's /tmp is closed. Use $TMPDIR.".into())
    } else if is_closed(plan, &path) {
        Some(format!(
            "{shown} is outside the sandbox, whether or not it exists. Ask for it with request_permissions."
        ))
    } else {
        (is_read_only && plan.access(&path) == Access::Read)
            .then(|| format!("{shown} is read-only in the sandbox."))
    }
}
