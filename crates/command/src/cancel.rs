//! Ends a script or an action from another thread.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use stockade_sandbox::lock;

use crate::Switch;

/// Cancels the call that it or a clone is given to, before or while that runs. A script's outcome is then
/// `cancelled`. An action undoes what it can, and fails with that code.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<(AtomicBool, Mutex<Option<Switch>>)>);

impl Cancel {
    /// It does not wait for the call to end.
    pub fn cancel(&self) {
        self.0.0.store(true, SeqCst);
        lock(&self.0.1).iter().for_each(Switch::kill);
    }

    /// Whether it has been cancelled. This is cheap enough for every turn of a loop.
    pub fn is_cancelled(&self) -> bool {
        self.0.0.load(SeqCst)
    }

    /// Makes a cancel, past or future, end this tree in place of any earlier one.
    pub fn arm(&self, switch: Switch) {
        let mut armed = lock(&self.0.1);
        if self.is_cancelled() {
            switch.kill();
        }
        *armed = Some(switch);
    }
}
