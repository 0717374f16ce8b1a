//! Carries a container's connections to the proxy, which the firewall keeps it from reaching by TCP.
//!
//! ```text
//! command ── TCP ── relay, in the container ── two named pipes ── stockade ── TCP ── proxy
//! ```
//!
//! A connection has a pipe for each direction, since one pipe cannot be half closed. The relay's standard
//! streams keep the two sides in step: it first says its port, and then for each connection stockade says
//! that the pipes exist, and the relay that it has opened them. Neither side waits for anything else, so
//! each ends when the other does.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

/// The command can take the relay over, so stockade's side counts them.
const MAX_CONNECTIONS: usize = 1024;

/// Counts the connections on which bytes of the command's may still be on their way to the proxy.
#[derive(Default)]
pub(super) struct Unsent(Arc<()>);

impl Unsent {
    /// For [`outside`].
    pub fn counter(&self) -> Weak<()> {
        Arc::downgrade(&self.0)
    }

    /// Waits until there are none, as happens soon after the command has ended.
    pub fn wait(&self, patience: Duration) {
        let start = Instant::now();
        while Arc::strong_count(&self.0) > 1 && start.elapsed() < patience {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// The relay's side. `open` gives the ends of the pipes with a number.
pub(super) fn inside<R: Read + Send + 'static, W: Write + Send + 'static>(
    (mut hear, mut tell): (impl Read, impl Write),
    mut open: impl FnMut(u64) -> io::Result<(R, W)>,
) -> io::Result<()> {
    // The ports are the host's, so the proxy's own number is taken.
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    tell.write_all(&listener.local_addr()?.port().to_le_bytes()).and_then(|()| tell.flush())?;
    (0..).try_for_each(|number| {
        hear.read_exact(&mut [0])?;
        let stream = loop {
            match listener.accept() {
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
                accepted => break accepted?.0,
            }
        };
        let pipes = open(number)?;
        tell.write_all(&[0]).and_then(|()| tell.flush())?;
        join(stream, pipes, Arc::default(), None);
        Ok(())
    })
}

/// Waits until the relay listens.
pub(super) fn port(hear: &mut impl Read) -> io::Result<u16> {
    let mut port = [0; 2];
    hear.read_exact(&mut port).map(|()| u16::from_le_bytes(port))
}

/// stockade's side. `create` makes the pipes with a number.
pub(super) fn outside<R: Read + Send + 'static, W: Write + Send + 'static>(
    (mut hear, mut tell): (impl Read, impl Write),
    mut create: impl FnMut(u64) -> io::Result<(R, W)>,
    proxy: u16,
    unsent: &Weak<()>,
) -> io::Result<()> {
    let count = Arc::new(());
    (0..).try_for_each(|number| {
        let pipes = create(number)?;
        tell.write_all(&[0])?;
        hear.read_exact(&mut [0])?;
        let unsent = unsent.upgrade();
        if Arc::strong_count(&count) <= MAX_CONNECTIONS
            && let Ok(stream) = TcpStream::connect((Ipv4Addr::LOCALHOST, proxy))
        {
            join(stream, pipes, count.clone(), unsent);
        }
        Ok(())
    })
}

/// Copies both ways. It holds `unsent` until the pipe has ended, and `counted` until the stream has too.
/// Without threads the connection is closed.
fn join(
    stream: TcpStream,
    (mut from, mut to): (impl Read + Send + 'static, impl Write + Send + 'static),
    counted: Arc<()>,
    unsent: Option<Arc<()>>,
) {
    let _ = stream.set_nodelay(true);
    let sending = Arc::new((stream, counted));
    let receiving = sending.clone();
    let _ = thread::Builder::new().spawn(move || io::copy(&mut &receiving.0, &mut to));
    let _ = thread::Builder::new().spawn(move || {
        let _unsent = unsent;
        let _ = io::copy(&mut from, &mut &sending.0);
        sending.0.shutdown(Shutdown::Write)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_pass_side_by_side_and_half_closed() {
        let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy_port = proxy.local_addr().unwrap().port();
        let ((mut hear, its_tell), (its_hear, tell)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let (made, opened) = std::sync::mpsc::channel();
        thread::spawn(move || inside((its_hear, its_tell), |_| Ok(opened.recv().unwrap())));
        let relay_port = port(&mut hear).unwrap();
        let create = move |_| {
            let ((up, its_up), (its_down, down)) = (io::pipe()?, io::pipe()?);
            made.send((its_down, its_up)).map(|()| (up, down)).map_err(io::Error::other)
        };
        let unsent = Unsent::default();
        let counter = unsent.counter();
        thread::spawn(move || outside((hear, tell), create, proxy_port, &counter));

        let clients = ["one", "two"].map(|word| {
            let mut client = TcpStream::connect((Ipv4Addr::LOCALHOST, relay_port)).unwrap();
            client.write_all(word.as_bytes()).and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
            client
        });
        for mut server in [proxy.accept().unwrap().0, proxy.accept().unwrap().0] {
            let word = io::read_to_string(&server).unwrap();
            server.write_all(word.to_uppercase().as_bytes()).unwrap();
        }
        assert_eq!(clients.map(|client| io::read_to_string(client).unwrap()), ["ONE", "TWO"]);
        unsent.wait(Duration::from_secs(30));
        assert_eq!(Arc::strong_count(&unsent.0), 1);
    }
}
