//! What a host is asked to do: to set itself up, and then to run a script.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value};
use stockade_command::Refusal;

use super::blueprint::Likeness;
use super::message::Message;
use crate::COMMANDS;
use crate::admit::{Terms, USUAL_MODULES, names};

/// The host stops a script whose time is over, and then has this long to hand over what it had written.
const GRACE: Duration = Duration::from_secs(5);

/// A script as the host gets it.
pub(crate) struct Job {
    pub(super) message: Vec<u8>,
    pub(super) time: Duration,
    pub(super) max_output: u64,
}

impl Job {
    pub fn new(
        script: &str,
        parameters: &Map<String, Value>,
        terms: Terms,
        quiet: bool,
    ) -> Result<Job, Refusal> {
        // The broker's answer to a timeout has no output, so its host is simply ended.
        let own_time = i32::try_from(terms.time.as_millis()).ok().filter(|_| !quiet);
        let message = Message::default()
            .text(script)
            .lines(&terms.commands)
            .flag(quiet)
            .number(own_time.unwrap_or(-1))
            .members(parameters)?
            .finish()?;
        Ok(Job {
            message,
            time: terms.time + own_time.map_or(Duration::ZERO, |_| GRACE),
            max_output: terms.max_output,
        })
    }
}

/// The first message. A host without a grant names the cmdlets that it takes from their module.
pub(super) fn setup(marker: &str, granted: &[PathBuf], likeness: &Likeness) -> Result<Vec<u8>, Refusal> {
    let [core, management, utility] = USUAL_MODULES;
    let (mut cmdlets, mut modules) = (Vec::new(), vec![utility.into()]);
    if likeness.has_grant() {
        modules.push(management.into());
        modules.extend(
            granted
                .iter()
                .map(|module| module.to_string_lossy())
                .filter(|name| !name.eq_ignore_ascii_case(core)),
        );
    } else {
        cmdlets
            .extend(COMMANDS.into_iter().filter(|name| !matches!(*name, "ForEach-Object" | "Where-Object")));
    }
    let folder = likeness.folder().unwrap_or("".as_ref()).to_string_lossy();
    let grant = &likeness.grant;
    let mut pinned: Vec<&str> = grant
        .commands
        .iter()
        .map(String::as_str)
        .chain(grant.programs.iter().flat_map(|it| names(it)))
        .collect();
    // A path is not looked up, and no command has a wildcard in its name.
    pinned.retain(|name| {
        likeness.is_restricted() && !name.is_empty() && !name.contains(['/', '\\', ':', '*', '?', '['])
    });
    Message::default()
        .text(marker)
        .flag(likeness.is_restricted())
        .lines(&cmdlets)
        .lines(&modules)
        .text(&folder)
        .lines(&pinned)
        .finish()
}
