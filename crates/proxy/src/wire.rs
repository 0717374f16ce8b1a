//! Moves bytes from one socket to another. No more is read than can be written, so memory is bounded.

use std::io;
use std::net::Shutdown;
use std::time::Duration;

use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::TcpStream;

/// The most that one direction holds in memory.
const CHUNK: usize = 32 << 10;
/// The most that is held of something that is judged whole.
pub(crate) const MAX_HEAD: usize = 64 << 10;

/// What a stream starts with, and how many bytes that takes. `None` means that more are needed.
pub(crate) type Parsed<T> = io::Result<Option<(T, usize)>>;

pub(crate) fn malformed(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// A socket, and what has been read from it but not used.
pub(crate) struct Inbound<'a> {
    pub stream: &'a TcpStream,
    pub held: Vec<u8>,
}

impl<'a> Inbound<'a> {
    pub fn new(stream: &'a TcpStream) -> Self {
        Inbound { stream, held: Vec::new() }
    }

    /// Adds to what is held, and says whether the stream goes on.
    pub async fn fill(&mut self) -> io::Result<bool> {
        loop {
            // An idle connection has no buffer.
            self.stream.readable().await?;
            tokio::task::coop::consume_budget().await;
            self.held.reserve_exact(CHUNK);
            match self.stream.try_read_buf(&mut self.held) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.held.shrink_to_fit(),
                read => return read.map(|count| count > 0),
            }
        }
    }

    /// Reads until `parse` finds something. `None` is the stream's end.
    pub async fn take<T>(&mut self, parse: fn(&[u8]) -> Parsed<T>) -> io::Result<Option<T>> {
        loop {
            if let Some((found, length)) = parse(&self.held)? {
                self.held.drain(..length);
                return Ok(Some(found));
            } else if self.held.len() > MAX_HEAD {
                return Err(malformed("a head or a line is larger than 64 KiB"));
            } else if !self.fill().await? {
                return Ok(None);
            }
        }
    }

    pub async fn discard_all(&mut self) {
        while let Ok(true) = self.fill().await {
            self.held.clear();
        }
    }

    /// Passes on `most` bytes, or all if there are fewer. Says whether there were that many.
    pub async fn pass_on(&mut self, to: &TcpStream, mut most: u64) -> io::Result<bool> {
        while most > 0 {
            if self.held.is_empty() && !self.fill().await.inspect_err(|_| reset(to))? {
                return Ok(false);
            }
            let count = self.held.len().min(most.try_into().unwrap_or(usize::MAX));
            send(to, &self.held[..count]).await?;
            self.held.drain(..count);
            most -= count as u64;
            #[cfg(target_os = "linux")]
            if count >= CHUNK && most > CHUNK as u64 {
                most -= splice::pass_on(self.stream, to, most).await?;
            }
        }
        Ok(true)
    }

    /// Passes on all the rest, and then its end. If it does not get that far, `to` is reset when it closes.
    pub async fn pass_all(&mut self, to: &TcpStream) -> io::Result<()> {
        /// The run can end, and this be dropped, before a slow reader has had everything.
        struct Unfinished<'a>(Option<&'a TcpStream>);
        impl Drop for Unfinished<'_> {
            fn drop(&mut self) {
                self.0.into_iter().for_each(reset);
            }
        }
        let mut unfinished = Unfinished(Some(to));
        self.pass_on(to, u64::MAX).await?;
        unfinished.0.take();
        self.held = Vec::new();
        end(to)
    }
}

pub(crate) async fn send(to: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        to.writable().await?;
        match to.try_write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

/// Closes the half that writes.
pub(crate) fn end(to: &TcpStream) -> io::Result<()> {
    SockRef::from(to).shutdown(Shutdown::Write)
}

/// Makes the close a reset, so that a stream which was cut does not look whole.
pub(crate) fn reset(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

/// Runs both directions of a connection until both have ended, or one has and its source is gone.
pub(crate) async fn both_ways(
    (client, server): (&TcpStream, &TcpStream),
    up: impl Future<Output = io::Result<()>>,
    down: impl Future<Output = io::Result<()>>,
) {
    /// What `source` sent is delivered or lost by now, and only the other direction is left.
    async fn finish(source: &TcpStream, result: io::Result<()>, other: impl Future) {
        let is_gone = async {
            if result.is_ok() || source.peer_addr().is_ok() {
                let _ = source.ready(Interest::ERROR).await;
            }
        };
        tokio::select! { _ = other => {}, () = is_gone => {} }
    }
    tokio::pin!(up, down);
    tokio::select! {
        result = &mut up => finish(client, result, down).await,
        result = &mut down => finish(server, result, up).await,
    }
}

/// Linux can move bytes between sockets through a pipe, without copying them.
#[cfg(target_os = "linux")]
mod splice {
    use std::io;
    use std::time::Duration;

    use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
    use tokio::io::Interest;
    use tokio::net::TcpStream;
    use tokio::sync::Semaphore;
    use tokio::time::timeout;

    const PIPE_SIZE: usize = 1 << 20;
    /// Each takes two descriptors, and counts against the user's memory for pipes.
    static PIPES: Semaphore = Semaphore::const_new(8);
    /// After this much silence the pipe is another connection's to use.
    const IDLE: Duration = Duration::from_millis(100);

    /// Passes on up to `most` bytes for as long as they keep coming, and counts them.
    pub async fn pass_on(from: &TcpStream, to: &TcpStream, most: u64) -> io::Result<u64> {
        let Ok(_permit) = PIPES.try_acquire() else { return Ok(0) };
        let Ok((outlet, inlet)) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK) else { return Ok(0) };
        let _ = fcntl_setpipe_size(&inlet, PIPE_SIZE);
        let (flags, mut passed) = (SpliceFlags::MOVE | SpliceFlags::NONBLOCK, 0);
        while passed < most {
            let room = (most - passed).min(PIPE_SIZE as u64) as usize;
            let fill =
                from.async_io(Interest::READABLE, || Ok(splice(from, None, &inlet, None, room, flags)?));
            let Ok(filled) = timeout(IDLE, fill).await else { break };
            let mut left = filled.inspect_err(|_| super::reset(to))?;
            if left == 0 {
                break;
            }
            passed += left as u64;
            while left > 0 {
                left -= to
                    .async_io(Interest::WRITABLE, || Ok(splice(&outlet, None, to, None, left, flags)?))
                    .await?;
            }
        }
        Ok(passed)
    }
}
