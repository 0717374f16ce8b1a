//! Plain HTTP. Each request is judged and written anew; the answers pass through.

use std::io;

use tokio::net::TcpStream;
use tokio::sync::oneshot;

use crate::dial::{Route, authorization};
use crate::head::Head;
use crate::judge::{Blocked, Failure};
use crate::ticket::Guest;
use crate::wire::{self, Inbound, malformed, send};
use crate::worker::Unsent;
use crate::{answer, body, refusal, tunnel};

/// Serves a client of the proxy, from its first request on.
pub(crate) async fn serve(
    client: &mut Inbound<'_>,
    guest: &Guest<'_>,
    first: Head,
    unsent: &Unsent,
) -> Result<(), Failure> {
    let mut next = Some(first);
    while let Some(head) = next {
        if head.method == "CONNECT" {
            let (route, server) = tunnel::open(guest, &head.target, unsent).await?;
            send(client.stream, b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
            tunnel::serve(client, guest, &route, server, unsent).await;
            break;
        }
        let (host, _) = head
            .url()
            .ok_or_else(|| malformed("this is a proxy; ask it for an http:// URL, or to CONNECT"))?;
        let (site, port) = guest.target(host, Some(80))?;
        let route = guest.route(site, port, true).await?;
        let hop = Hop { guest, route: &route, unsent, is_tunnel: false };
        hop.check(&head)?;
        let server = route.connect().await?;
        if route.sends_login() {
            hop.exchange_once(client, server, head).await;
            break;
        }
        next = hop.exchange(client, server, head).await?;
    }
    Ok(())
}

/// Serves a client that speaks plain HTTP in a tunnel, as Node does.
pub(crate) async fn serve_in_tunnel(
    client: &mut Inbound<'_>,
    guest: &Guest<'_>,
    route: &Route,
    server: TcpStream,
    unsent: &Unsent,
) -> Result<(), Failure> {
    let (hop, mut server) = (Hop { guest, route, unsent, is_tunnel: true }, Some(server));
    let mut next = Head::read(client).await.map_err(|_| guest.refuse_unchecked(route))?;
    while let Some(head) = next {
        hop.check(&head)?;
        let server = match server.take() {
            Some(server) => server,
            None => route.connect().await?,
        };
        next = hop.exchange(client, server, head).await?;
    }
    Ok(())
}

/// The requests for one host.
struct Hop<'a> {
    guest: &'a Guest<'a>,
    route: &'a Route,
    unsent: &'a Unsent,
    is_tunnel: bool,
}

impl Hop<'_> {
    fn check(&self, head: &Head) -> Result<(), Failure> {
        head.body()?;
        let is = |method: &str| head.method.eq_ignore_ascii_case(method);
        // The next hop could take this for a tunnel, and pass what follows on unread, with our login in it.
        if is("CONNECT") {
            return Err(self.guest.refuse_unchecked(self.route));
        }
        if self.route.sends_login() && (is("TRACE") || is("TRACK")) {
            return Err(self.guest.note(Blocked::reflected(&self.route.site, self.route.port).into()));
        }
        let named = match head.url() {
            Some((host, _)) => Some(host),
            None if head.target.starts_with('/') || head.target == "*" => None,
            None => return Err(self.guest.refuse_unchecked(self.route)),
        };
        let mut names = named.map(str::as_bytes).into_iter().chain(head.values("host"));
        names.try_for_each(|name| self.guest.check_claim(self.route, name))
    }

    /// Whether a request can follow the last on the same connection.
    fn follows(&self, head: &Head) -> bool {
        let is_here = |(host, _): (&str, &str)| {
            let target = self.guest.target(host, Some(80));
            target.is_ok_and(|(site, port)| site == self.route.site && port == self.route.port)
        };
        (self.is_tunnel || head.url().is_some_and(is_here)) && !head.is_upgrade() && self.check(head).is_ok()
    }

    /// Passes on `head` and those that follow it, and returns the first that does not. A client sends a
    /// request for another host only once it has all its answers, so none is cut off.
    async fn exchange(
        &self,
        client: &mut Inbound<'_>,
        server: TcpStream,
        head: Head,
    ) -> Result<Option<Head>, Failure> {
        let (stream, mut answers) = (client.stream, Inbound::new(&server));
        let is_upgrade = head.is_upgrade();
        if is_upgrade {
            self.pass_on(client, &server, &head).await?;
            while answers.held.len() < "HTTP/1.1 101".len() && answers.fill().await? {}
            if answers.held.get(8..12) == Some(b" 101") {
                let up = self.unsent.until(client.pass_all(&server));
                wire::both_ways((stream, &server), up, answers.pass_all(stream)).await;
                return Ok(None);
            }
        }
        let requests = async {
            if !is_upgrade {
                self.pass_on(client, &server, &head).await?;
            }
            loop {
                match Head::read(client).await? {
                    Some(head) if self.follows(&head) => self.pass_on(client, &server, &head).await?,
                    other => return io::Result::Ok(other),
                }
            }
        };
        // Not `pass_all`: the client's connection goes on if this is dropped for another host's answers.
        let answers = async { answers.pass_on(stream, u64::MAX).await.and_then(|_| wire::end(stream)) };
        tokio::pin!(requests, answers);
        let (up, down) = (self.unsent.until(async { wire::end(&server) }), async { Ok(()) });
        tokio::select! {
            next = &mut requests => match next {
                Ok(Some(head)) => return Ok(Some(head)),
                // A server may answer, and close, before it has read all of a request.
                _ => wire::both_ways((stream, &server), up, answers).await,
            },
            result = &mut answers => if result.is_ok() {
                wire::both_ways((stream, &server), async { requests.await.map(drop) }, down).await;
            },
        }
        Ok(None)
    }

    /// Passes on `head` alone. Some proxies read only a connection's first request and relay the rest, which
    /// would show the server their login.
    async fn exchange_once(&self, client: &mut Inbound<'_>, server: TcpStream, mut head: Head) {
        head.make_last();
        let (stream, mut answers, (tell, told)) = (client.stream, Inbound::new(&server), oneshot::channel());
        let up = self.unsent.until(async {
            self.pass_on(client, &server, &head).await?;
            if head.is_upgrade() && told.await == Ok(answer::SWITCHING) {
                return client.pass_all(&server).await;
            }
            client.discard_all().await;
            wire::end(&server)
        });
        let down = async {
            match answer::pass_heads(&mut answers, stream).await {
                Ok(status) => _ = tell.send(status),
                Err(error) => return refusal::tell(stream, &self.route.blame(error).into()).await,
            }
            answers.pass_all(stream).await
        };
        wire::both_ways((stream, &server), up, down).await;
    }

    async fn pass_on(&self, client: &mut Inbound<'_>, server: &TcpStream, head: &Head) -> io::Result<()> {
        let Route { site, port, .. } = self.route;
        let host = if *port == 80 { site.to_string() } else { format!("{site}:{port}") };
        let path = match head.url() {
            Some((_, path)) if !path.starts_with('/') => format!("/{path}"),
            url => url.map_or(&*head.target, |(_, path)| path).into(),
        };
        let mut more =
            if head.values("host").next().is_none() { format!("Host: {host}\r\n") } else { String::new() };
        let target = match self.route.http_proxy() {
            Some(upstream) => {
                more += &authorization(upstream);
                format!("http://{host}{path}")
            }
            None => path,
        };
        send(server, &head.written(&target, &more)).await?;
        body::pass_on(client, server, head.body()?).await
    }
}
