//! What an action runs under.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use stockade_command::Cancel;
use stockade_policy::Plan;
use stockade_sandbox::lock;

use crate::Lane;
use crate::answer::Rows;
use crate::disk::Place;
use crate::error::{Error, Result, Step};

/// The size of a result, as JSON, when the policy sets no output limit.
const DEFAULT_OUTPUT: u64 = 1 << 20;
/// How many skipped paths an answer names.
const MAX_SKIPPED: usize = 100;

pub(crate) struct Context<'a> {
    pub lane: &'a Lane,
    pub plan: &'a Plan,
    cancel: &'a Cancel,
    deadline: Option<Instant>,
    skipped: Mutex<BTreeSet<String>>,
    /// The folders that were made on the way to something, in order.
    pub ways: Mutex<Vec<Place>>,
}

impl<'a> Context<'a> {
    pub fn new(lane: &'a Lane, plan: &'a Plan, cancel: &'a Cancel) -> Self {
        let deadline = plan.limits.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Context { lane, plan, cancel, deadline, skipped: Mutex::default(), ways: Mutex::default() }
    }

    /// Every loop whose length the caller or a command decides asks this.
    pub fn go_on(&self) -> Result<()> {
        if self.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        match self.deadline {
            Some(deadline) if Instant::now() >= deadline => Err(Error::TimedOut),
            _ => Ok(()),
        }
    }

    /// Asks `is_done` until it says yes, or `patience` is over. Says which.
    pub fn until(&self, patience: Duration, mut is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
        let start = Instant::now();
        while !is_done()? {
            self.go_on()?;
            if start.elapsed() >= patience {
                return Ok(false);
            }
            thread::sleep((start.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(50)));
        }
        Ok(true)
    }

    /// Does `work`, which nothing can interrupt but which ends by itself, on a thread that can be left behind.
    pub fn aside<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let worker = thread::Builder::new().spawn(work).step("start", "a thread")?;
        self.until(Duration::MAX, || Ok(worker.is_finished()))?;
        Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    /// `source`, failing once the action is to end.
    pub fn watch<R: Read>(&self, source: R) -> Watched<'_, R> {
        Watched(self, source)
    }

    /// Notes for the answer that a path was passed over.
    pub fn skip(&self, place: &Place) {
        self.note_skipped(self.shown(place));
    }

    pub fn note_skipped(&self, path: String) {
        let mut skipped = lock(&self.skipped);
        skipped.insert(path);
        if skipped.len() > MAX_SKIPPED {
            skipped.pop_last();
        }
    }

    pub fn into_skipped(self) -> Vec<String> {
        Vec::from_iter(std::mem::take(&mut *lock(&self.skipped)))
    }

    /// The most bytes that a result may have.
    pub fn room(&self) -> usize {
        self.plan.limits.max_output.unwrap_or(DEFAULT_OUTPUT).try_into().unwrap_or(usize::MAX)
    }

    pub fn rows(&self) -> Rows {
        Rows::new(self.room())
    }
}

pub(crate) struct Watched<'a, R>(&'a Context<'a>, R);

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.go_on()?;
        self.1.read(buffer)
    }
}
