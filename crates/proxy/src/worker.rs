//! The thread that accepts and serves connections.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, net};

use socket2::{SockRef, TcpKeepalive};
use stockade_sandbox::lock;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::head::Head;
use crate::wire::{self, Inbound};
use crate::{Proxy, dial, judge, refusal, requests, socks, tunnel};

/// For each listener. More wait until one has ended.
const MAX_CONNECTIONS: usize = 2048;
/// With this many, the usual limit of 1,024 descriptors is in sight.
const MANY_CONNECTIONS: usize = 64;
/// How long a client has to show its ticket.
const GREETING: Duration = Duration::from_secs(30);
/// How long what a command wrote before it ended has to reach its peer.
const LINGER: Duration = Duration::from_secs(2);

/// What a listener's connections are given.
#[derive(Clone)]
pub enum Service {
    /// The proxy.
    Proxy(Arc<Proxy>),
    /// The server at this port of the host's loopback.
    Host(u16),
    /// A command's server, to which this connects. It may block.
    Command(Arc<dyn Fn() -> io::Result<net::TcpStream> + Send + Sync>),
}

/// Serves listeners until it is dropped.
pub struct Worker {
    stop: watch::Sender<bool>,
    /// A byte in it wakes a thread that has had no connection yet. Closing it would not, if a fork held a copy.
    alarm: Arc<(io::PipeReader, io::PipeWriter)>,
    thread: Option<JoinHandle<()>>,
}

/// One connection's claim that bytes of a command's may be on their way. The worker waits while any is held.
pub(crate) struct Unsent {
    source: mpsc::WeakSender<()>,
    held: Mutex<Option<mpsc::Sender<()>>>,
}

impl Unsent {
    pub fn hold(&self) {
        *lock(&self.held) = self.source.upgrade();
    }

    pub fn release(&self) {
        lock(&self.held).take();
    }

    /// Lets go once the last of the command's bytes has been passed on.
    pub async fn until<T>(&self, passed: impl Future<Output = T>) -> T {
        let result = passed.await;
        self.release();
        result
    }
}

impl Worker {
    /// The listeners may have connections waiting already.
    pub fn start(listeners: Vec<(TcpListener, Service)>) -> io::Result<Worker> {
        let (stop, stopped) = watch::channel(false);
        let alarm = Arc::new(io::pipe()?);
        let heard = alarm.clone();
        for (listener, _) in &listeners {
            SockRef::from(listener).listen(MAX_CONNECTIONS as i32)?;
            // Loopback has no congestion, and a system's choice such as BBR would spend time on pacing it.
            #[cfg(target_os = "linux")]
            let _ = SockRef::from(listener).set_tcp_congestion(b"reno");
        }
        let work = move || {
            if !is_called(&listeners, &heard.0) {
                return;
            }
            // Without a runtime the listeners close, and so every connection is refused.
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let Ok(runtime) = builder.enable_io().enable_time().max_blocking_threads(64).build() else {
                return;
            };
            runtime.block_on(run(listeners, stopped));
            // A look-up cannot be cancelled, and is not waited for.
            runtime.shutdown_background();
        };
        Ok(Worker { stop, alarm, thread: Some(thread::Builder::new().name("network".into()).spawn(work)?) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        let _ = io::Write::write(&mut &self.alarm.1, &[0]);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Waits for the first connection, so that a command which makes none does not pay for a runtime.
#[cfg(unix)]
fn is_called(listeners: &[(TcpListener, Service)], alarm: &io::PipeReader) -> bool {
    use rustix::event::{PollFd, PollFlags, poll};
    let sockets = listeners.iter().map(|(listener, _)| PollFd::new(listener, PollFlags::IN));
    // The pipe is first, so a connection that was made before the alarm is seen.
    let mut sources: Vec<_> = [PollFd::new(alarm, PollFlags::IN)].into_iter().chain(sockets).collect();
    poll(&mut sources, None).is_err() || sources[1..].iter().any(|socket| !socket.revents().is_empty())
}

/// Windows cannot wait for a pipe and a socket at once.
#[cfg(windows)]
fn is_called(_: &[(TcpListener, Service)], _: &io::PipeReader) -> bool {
    true
}

async fn run(listeners: Vec<(TcpListener, Service)>, mut stopped: watch::Receiver<bool>) {
    let (hold, mut released) = mpsc::channel(1);
    for (listener, service) in listeners {
        tokio::spawn(accept(listener, service, stopped.clone(), hold.clone()));
    }
    drop(hold);
    let _ = stopped.wait_for(|&stopped| stopped).await;
    let _ = timeout(LINGER, released.recv()).await;
}

async fn accept(
    listener: TcpListener,
    service: Service,
    mut stopped: watch::Receiver<bool>,
    hold: mpsc::Sender<()>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, room) =
        (tokio::net::TcpListener::from_std(listener)?, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let start = |stream: TcpStream, permit| {
        let (service, unsent) =
            (service.clone(), Unsent { source: hold.downgrade(), held: Some(hold.clone()).into() });
        tokio::spawn(async move {
            let _permit = permit;
            serve(stream, service, &unsent).await
        });
    };
    loop {
        let next = async { (room.clone().acquire_owned().await.ok(), listener.accept().await) };
        tokio::select! {
            (permit, accepted) = next => match accepted {
                Ok((stream, _)) => start(stream, permit),
                // Out of descriptors, most likely, until a connection ends.
                Err(_) => sleep(Duration::from_millis(10)).await,
            },
            () = async { drop(stopped.wait_for(|&stopped| stopped).await) } => break,
        }
        if room.available_permits() == MAX_CONNECTIONS - MANY_CONNECTIONS {
            raise_descriptor_limit();
        }
    }
    // A command can connect, write and end before this thread has had a turn.
    let listener = listener.into_std()?;
    while let (Service::Host(_) | Service::Proxy(_), Ok((stream, _))) = (&service, listener.accept()) {
        stream.set_nonblocking(true)?;
        start(
            TcpStream::from_std(stream)?,
            Some(room.clone().try_acquire_owned().map_err(io::Error::other)?),
        );
    }
    Ok(())
}

/// Only when it is needed, because later commands inherit it.
fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        let mut limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(4 * MAX_CONNECTIONS as u64);
        limit.current = limit.current.map(|current| current.max(wanted));
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

async fn serve(client: TcpStream, service: Service, unsent: &Unsent) -> io::Result<()> {
    client.set_nodelay(true)?;
    // A client that has closed looks like one that has only half closed, until it is probed.
    SockRef::from(&client).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
    let (server, is_from_command) = match service {
        Service::Proxy(proxy) => return serve_proxy(client, &proxy, unsent).await,
        Service::Host(port) => (dial::first_to_answer(&judge::localhost(port)).await, true),
        Service::Command(connect) => {
            let connected = spawn_blocking(move || connect()).await?.and_then(|stream| {
                stream.set_nonblocking(true).and(stream.set_nodelay(true))?;
                TcpStream::from_std(stream)
            });
            (connected, false)
        }
    };
    let server = server.inspect_err(|_| wire::reset(&client))?;
    let (command, other) = if is_from_command { (&client, &server) } else { (&server, &client) };
    let pass = async |from, to| Inbound::new(from).pass_all(to).await;
    wire::both_ways((command, other), unsent.until(pass(command, other)), pass(other, command)).await;
    Ok(())
}

async fn serve_proxy(mut stream: TcpStream, proxy: &Proxy, unsent: &Unsent) -> io::Result<()> {
    let mut first = [0];
    timeout(GREETING, stream.peek(&mut first)).await??;
    if first == [socks::VERSION] {
        let Some((guest, target)) = timeout(GREETING, socks::hear(&mut stream, proxy)).await?? else {
            return Ok(());
        };
        let connected = tunnel::open(&guest, &target, unsent).await;
        wire::send(&stream, &socks::answer(connected.as_ref().err())).await?;
        if let Ok((route, server)) = connected {
            tunnel::serve(&mut Inbound::new(&stream), &guest, &route, server, unsent).await;
        }
        return Ok(());
    }
    let client = &mut Inbound::new(&stream);
    let served = match timeout(GREETING, Head::read(client)).await? {
        Ok(Some(head)) => match head.password().and_then(|password| proxy.guest(&password)) {
            Some(guest) => requests::serve(client, &guest, head, unsent).await,
            None => {
                refusal::ask_for_password(client).await;
                Ok(())
            }
        },
        other => other.map(drop).map_err(Into::into),
    };
    if let Err(failure) = served {
        refusal::refuse(client, &failure).await;
    }
    Ok(())
}
