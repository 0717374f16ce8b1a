//! The commands that are running or have just ended, kept for polling. All connections share them,
//! except for those that were granted more.

pub mod buffer;
mod diagnostics;
pub mod result;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use stockade_command::{Outcome, Refusal};
use stockade_server::{Control, Core, Request, Signal};
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use crate::consent::Grants;
use crate::handler::Connection;
use crate::reply::Stop;
use crate::{GRACE, lock, random_id};
use buffer::Buffer;
use diagnostics::Diagnostic;

const MAX_RUNNING: usize = 16;
const MAX_ENDED: usize = 32;
const MAX_RETAINED: usize = 16 << 20;
/// How much of the end of each stream is searched for the cause of a failure.
const LAST_WORDS: u64 = 8 << 10;
const RETENTION: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Commands(Mutex<Vec<Arc<Job>>>);

pub struct Job {
    pub id: String,
    pub control: Control,
    pub started: Instant,
    /// Whether its text suggests that it needs a network that it lacks.
    lacks_network: bool,
    has_terminal: bool,
    /// The grants that it runs with, if any. They stand for the one connection that can find it.
    owner: Option<Arc<Grants>>,
    state: Mutex<State>,
    /// Tells of its end, and of output where there was nothing new before.
    changed: Notify,
}

#[derive(Default)]
pub struct State {
    /// Standard output and error.
    pub streams: [Buffer; 2],
    pub end: Option<(Instant, Result<Outcome, Refusal>)>,
    pub is_timed_out: bool,
    diagnostics: Vec<Diagnostic>,
}

impl State {
    pub fn is_over(&self) -> bool {
        self.end.is_some()
    }

    pub fn has_news(&self) -> bool {
        self.is_over() || self.streams.iter().any(Buffer::has_news)
    }
}

impl Commands {
    /// The jobs, without those whose time or room is up.
    fn current(&self) -> MutexGuard<'_, Vec<Arc<Job>>> {
        let mut jobs = lock(&self.0);
        let ending = |job: &Arc<Job>| {
            let state = job.state();
            let size: usize = state.streams.iter().map(Buffer::retained).sum();
            state.end.as_ref().map(|(time, _)| (*time, size, job.clone()))
        };
        let mut ended = Vec::from_iter(jobs.iter().filter_map(ending));
        ended.sort_by_key(|(time, ..)| std::cmp::Reverse(*time));
        let (now, mut retained) = (Instant::now(), 0);
        for (newer, (time, size, job)) in ended.into_iter().enumerate() {
            retained += size;
            if newer >= MAX_ENDED || retained > MAX_RETAINED || now - time > RETENTION {
                jobs.retain(|other| !Arc::ptr_eq(other, &job));
            }
        }
        jobs
    }

    pub fn running(&self) -> Vec<Arc<Job>> {
        lock(&self.0).iter().filter(|job| !job.state().is_over()).cloned().collect()
    }

    pub fn find(&self, id: &str, grants: &Arc<Grants>) -> Result<Arc<Job>, Stop> {
        let is_open = |job: &Job| job.owner.as_ref().is_none_or(|owner| Arc::ptr_eq(owner, grants));
        self.current().iter().find(|job| job.id == id && is_open(job)).cloned().ok_or_else(|| {
            Stop::new(
                "COMMAND_NOT_FOUND",
                "not_found",
                format!("no command has the id {id:.40?}; it may have expired"),
            )
            .detail("retry_hint", "Start the command again with exec_command.")
        })
    }

    /// Only the runtime's one thread starts commands, so the room is still there when it next does.
    pub fn check_room(&self) -> Result<(), Stop> {
        let ids = Vec::from_iter(self.running().iter().map(|job| job.id.clone()));
        if ids.len() < MAX_RUNNING {
            return Ok(());
        }
        let message =
            format!("{MAX_RUNNING} commands are running; end one with kill_command: {}", ids.join(" "));
        Err(Stop::new("COMMAND_LIMIT_REACHED", "runtime", message).detail("max_active_commands", MAX_RUNNING))
    }

    pub async fn terminate_all(&self) {
        let jobs = self.running();
        jobs.iter().for_each(|job| job.control.signal(Signal::Term));
        for job in jobs {
            job.until(State::is_over).await;
        }
    }
}

impl Job {
    /// Starts a command on a thread. The receiver tells when it has begun, or has been refused.
    pub fn start(
        Connection { door, grants, .. }: &Connection,
        core: Core,
        mut request: Request,
        lacks_network: bool,
    ) -> Result<(Arc<Job>, oneshot::Receiver<()>), Stop> {
        door.commands.check_room()?;
        let (control, state, changed) = Default::default();
        let job = Arc::new(Job {
            id: random_id()?,
            control,
            started: Instant::now(),
            lacks_network,
            has_terminal: request.terminal.is_some(),
            owner: core.is_widened().then(|| grants.clone()),
            state,
            changed,
        });
        let (begin, begun) = oneshot::channel();
        // The sandbox keeps the hard limit. SIGTERM comes a moment before it, from here.
        let lifetime = request.timeout.unwrap_or(Duration::MAX);
        request.timeout = lifetime.checked_add(GRACE);
        let (worker, timer) = (job.clone(), job.clone());
        door.spawn(move || worker.work(&core, request, begin))?;
        door.commands.current().push(job.clone());
        tokio::spawn(async move {
            if !timer.within(lifetime, State::is_over).await {
                let mut state = timer.state();
                state.is_timed_out = !state.is_over();
                timer.control.signal(Signal::Term);
            }
        });
        Ok((job, begun))
    }

    fn work(&self, core: &Core, request: Request, begin: oneshot::Sender<()>) {
        let end = |result| {
            self.state().end = Some((Instant::now(), result));
            self.changed.notify_waiters();
        };
        match core.start(request, &self.control) {
            Err(refusal) => end(Err(refusal)),
            Ok(mut run) => {
                drop(begin);
                let result = run.wait(&|stream, bytes| {
                    let mut state = self.state();
                    let had_news = state.has_news();
                    state.streams[stream as usize].push(bytes);
                    drop(state);
                    if !had_news {
                        self.changed.notify_waiters();
                    }
                });
                if let Some(outcome) = result.as_ref().ok().filter(|outcome| !outcome.success()) {
                    let output =
                        self.state().streams.each_ref().map(|stream| stream.last(LAST_WORDS)).join("\n");
                    let found = diagnostics::of_failure(run.plan(), outcome, &output, self.lacks_network);
                    self.state().diagnostics = found;
                }
                end(result);
            }
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    async fn until(&self, condition: fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition(&self.state()) {
                return;
            }
            changed.await;
        }
    }

    /// Waits for a condition, and says whether it came in time.
    pub async fn within(&self, patience: Duration, condition: fn(&State) -> bool) -> bool {
        timeout(patience, self.until(condition)).await.is_ok()
    }
}
