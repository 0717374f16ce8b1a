//! The command lane: [`Command`] is its one entry point, and every door calls that.

#![forbid(unsafe_code)]

mod cancel;
mod child;
mod command;
mod commons;
mod error;
mod explain;
mod hints;
mod network;
mod notes;
mod outcome;
mod private;
mod report;
mod shell;
mod streams;
mod suggestion;
mod terminal;
mod veto;

pub use cancel::Cancel;
pub use child::{Child, Switch};
pub use command::{Command, current_host};
pub use commons::Commons;
pub use error::{Error, Refusal};
pub use explain::{Answers, Explanation};
pub use hints::{as_planned, is_closed, words_in};
pub use network::connect_streams;
pub use notes::printable;
pub use outcome::{Outcome, Status};
pub use private::{Cleaned, PrivateFolders, clean, create_private};
pub use report::Report;
pub use stockade_sandbox::{Denial, DenialKind, Limit};
pub use streams::Stdio;
pub use suggestion::Suggestion;
pub use terminal::{Terminal, WindowSize};
