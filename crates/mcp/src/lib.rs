//! The Model Context Protocol door, over standard streams or streamable HTTP.
//!
//! All work starts through the server [`Core`]. What is particular to this door is the shape of its tools,
//! the output that it keeps for polling, and the questions that it puts to a person.

#![forbid(unsafe_code)]

mod commands;
mod consent;
mod handler;
mod http;
mod reply;
mod stdio;
mod tools;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use stockade_command::{Error, Refusal};
use stockade_policy::Variable;
use stockade_sandbox::lock;
use stockade_server::{Core, Options};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use commands::Commands;
pub use consent::Mode;
pub use http::Http;
use http::Token;
use reply::Stop;

/// Calls that are being answered, and the threads that work for them.
const MAX_TASKS: u32 = 256;
/// How long commands have after SIGTERM, and then how long their end is waited for.
const GRACE: Duration = Duration::from_secs(1);
/// For the last answers to be written.
const FAREWELL: Duration = Duration::from_millis(50);

/// What all connections share.
struct Door {
    core: Core,
    mode: Mode,
    workspace: PathBuf,
    /// Where commands and actions start.
    folder: PathBuf,
    is_http: bool,
    commands: Commands,
    tasks: Arc<Semaphore>,
}

/// Serves until input ends or a signal comes, ends all that still runs, and returns the exit status.
pub fn serve(mut options: Options, mode: Mode, http: Option<Http>) -> Result<i32, Refusal> {
    let token = http.as_ref().map(|http| Token::obtain(http.token_file.as_deref(), &mut options.policy));
    let token = token.transpose()?;
    // Nobody sits at an editor, so git would wait for one until its time ran out. A later `--env` wins.
    options.policy.env.insert(0, Variable { name: "EDITOR".into(), value: Some("true".into()) });
    let core = Core::new(options)?;
    let plan = core.plan()?;
    let door = Arc::new(Door {
        folder: plan.cwd,
        workspace: plan.workspace,
        core,
        mode,
        is_http: http.is_some(),
        commands: Commands::default(),
        tasks: Semaphore::new(MAX_TASKS as usize).into(),
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::io("start the server"))?;
    let status = runtime.block_on(async {
        let signal = stop_signal().map_err(Error::io("listen for signals"))?;
        let serving = async {
            match http.zip(token.as_ref()) {
                Some((http, token)) => http::serve(door.clone(), http, token).await,
                None => stdio::serve(door.clone()).await,
            }
        };
        let status = tokio::select! {
            served = serving => served.map(|()| 0),
            status = signal => Ok(status),
        };
        door.stop().await;
        status
    });
    // A read of standard input may never return.
    runtime.shutdown_background();
    status
}

impl Door {
    fn task(&self) -> Result<OwnedSemaphorePermit, Stop> {
        self.tasks.clone().try_acquire_owned().map_err(|_| {
            let message =
                format!("the server is busy with {MAX_TASKS} tasks; try again when some have ended");
            Refusal { code: "busy", message, retryable: true }.into()
        })
    }

    /// Starts work that blocks, on a thread that the server's end waits for.
    fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<JoinHandle<T>, Stop> {
        let task = self.task()?;
        Ok(tokio::task::spawn_blocking(move || (work(), task).0))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Stop> + Send + 'static,
    ) -> Result<T, Stop> {
        self.spawn(work)?.await.map_err(Stop::internal)?
    }

    async fn stop(&self) {
        let _ = timeout(GRACE, self.commands.terminate_all()).await;
        self.core.close();
        let _ = timeout(GRACE, self.tasks.acquire_many(MAX_TASKS)).await;
        sleep(FAREWELL).await;
    }
}

/// Takes the signals over at once. The future gives the exit status that stands for the first.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = i32>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = i32>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.map_or(0, |()| 130) })
}

/// 24 characters that nobody can guess.
fn random_id() -> Result<String, Refusal> {
    let mut bytes = [0; 18];
    getrandom::fill(&mut bytes).map_err(io::Error::other).map_err(Error::io("get random bytes"))?;
    Ok(base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes))
}
