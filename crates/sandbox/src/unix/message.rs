//! What the caller and the warden say to each other.

use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{End, Ending};

/// The pause between two measurements of a tree that its caller has called idle.
pub(crate) const IDLE_INTERVAL: Duration = Duration::from_secs(1);

/// From the caller. Closing the channel ends the run too.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Stop(End),
    Signal {
        number: i32,
        whole_group: bool,
    },
    /// Give the terminal to the command's process group.
    Foreground,
    /// Answer with [`Event::Command`].
    Identify,
    /// Whether to measure the tree only every [`IDLE_INTERVAL`].
    Idle(bool),
}

/// From the warden.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Event {
    Started,
    Failed(Failure),
    Stopped(i32),
    Continued,
    /// The command's id as the warden sees it. From a PID namespace, a pidfd comes along.
    Command(i32),
    Ended(Ending),
}

/// Why a warden ran nothing.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// This isolation does not work on this host. Another may.
    Unusable(String),
    /// Anything else.
    Setup(String),
}

/// Names the step that failed.
pub(crate) trait Step<T> {
    fn step(self, what: impl Display) -> Result<T, Failure>;
    /// For a step that only fails where the host does not allow this isolation.
    fn essential(self, what: impl Display) -> Result<T, Failure>;
}

impl<T, E: Into<std::io::Error>> Step<T> for Result<T, E> {
    fn step(self, what: impl Display) -> Result<T, Failure> {
        self.map_err(|error| Failure::Setup(format!("cannot {what}: {}", error.into())))
    }

    fn essential(self, what: impl Display) -> Result<T, Failure> {
        self.map_err(|error| Failure::Unusable(format!("cannot {what}: {}", error.into())))
    }
}
