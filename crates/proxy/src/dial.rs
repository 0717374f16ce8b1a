//! Makes the connection to a host: directly, or through the operator's own proxy.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use stockade_policy::reach::{Site, Upstream};
use stockade_sandbox::lock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

use crate::wire::MAX_HEAD;
use crate::{judge, socks};

/// How long an address has to itself before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long the operator's own proxy has to make a connection.
const PATIENCE: Duration = Duration::from_secs(30);
/// Behind a proxy, this machine's resolver may know no outside name, and may never say so.
const LOOK_UP_BEHIND_PROXY: Duration = Duration::from_secs(2);
/// Those look-ups leave half of the worker's threads to the others.
const MAX_LOOK_UPS_BEHIND_PROXY: usize = 32;
const MAX_UNANSWERED: usize = 1000;

/// The operator's own proxies.
pub(crate) struct Upstreams {
    pub matcher: Matcher,
    look_ups: Arc<Semaphore>,
    /// The names on which this machine's resolver was silent. They are not waited for again.
    unanswered: Mutex<HashSet<Site>>,
}

/// The way to one host.
pub(crate) struct Route {
    pub site: Site,
    pub port: u16,
    /// There may be none if the way leads through a proxy.
    pub addresses: Vec<SocketAddr>,
    upstream: Option<Intercept>,
    is_plain: bool,
}

impl Upstreams {
    pub fn new(Upstream { http, https, all, except }: &Upstream) -> io::Result<Upstreams> {
        let unusable = || {
            io::Error::other(
                "http_proxy, https_proxy and all_proxy must each be unset, or an http:// or socks5:// URL",
            )
        };
        let is_spoken = |url: &String| {
            let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
            scheme.is_none_or(|scheme| matches!(&*scheme, "http" | "socks5" | "socks5h"))
        };
        let all = if http.is_empty() || https.is_empty() { all } else { &String::new() };
        let [http, https, all] = [http, https, all].map(|url| with_escaped_login(url));
        if ![&http, &https, &all].into_iter().all(is_spoken) {
            return Err(unusable());
        }
        let matcher = Matcher::builder().http(http).https(https).all(all).no(except).build_strict();
        Ok(Upstreams {
            matcher: matcher.map_err(|_| unusable())?,
            look_ups: Arc::new(Semaphore::new(MAX_LOOK_UPS_BEHIND_PROXY)),
            unanswered: Mutex::default(),
        })
    }

    /// Looks the site up, once.
    pub async fn route(&self, site: Site, port: u16, is_plain: bool) -> io::Result<Route> {
        let url = format!("{}://{site}:{port}", if is_plain || port == 80 { "http" } else { "https" });
        let upstream = url
            .parse::<Uri>()
            .ok()
            .filter(|_| !site.is_this_machine())
            .and_then(|url| self.matcher.intercept(&url));
        let addresses = match upstream {
            None => look_up(site.clone(), port).await?,
            Some(_) => self.known_addresses(&site, port).await?,
        };
        Ok(Route { site, port, addresses, upstream, is_plain })
    }

    /// What this machine knows of a site that a proxy will look up. The wait for a thread is not timed, or a
    /// command could get a private name through by keeping them all busy.
    async fn known_addresses(&self, site: &Site, port: u16) -> io::Result<Vec<SocketAddr>> {
        if let Site::Address(_) = site {
            return judge::look_up(site, port);
        }
        let is_unanswered = || lock(&self.unanswered).contains(site);
        if is_unanswered() {
            return Ok(Vec::new());
        }
        let permit = self.look_ups.clone().acquire_owned().await.map_err(io::Error::other)?;
        if is_unanswered() {
            return Ok(Vec::new());
        }
        let (name, (begin, begun)) = (site.clone(), oneshot::channel());
        let found = spawn_blocking(move || {
            let _held = (permit, begin.send(()));
            judge::look_up(&name, port).unwrap_or_default()
        });
        begun.await.map_err(io::Error::other)?;
        let Ok(found) = timeout(LOOK_UP_BEHIND_PROXY, found).await else {
            let mut unanswered = lock(&self.unanswered);
            if unanswered.len() < MAX_UNANSWERED {
                unanswered.insert(site.clone());
            }
            return Ok(Vec::new());
        };
        Ok(found?)
    }
}

/// A bare `@` or `/` in a password would make part of it the proxy's name, which errors show to the command.
fn with_escaped_login(url: &str) -> String {
    let (start, rest) = url.split_at(url.find("://").map_or(0, |end| end + "://".len()));
    let Some((login, host)) = rest.rsplit_once('@') else { return url.into() };
    let escaped = login.bytes().map(|byte| match byte {
        b':' | b'%' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    format!("{start}{}@{host}", escaped.collect::<String>())
}

impl Route {
    /// The proxy that takes this route's requests themselves, and not a tunnel.
    pub fn http_proxy(&self) -> Option<&Intercept> {
        self.upstream.as_ref().filter(|upstream| self.is_plain && is_http(upstream))
    }

    /// Whether each request goes out with that proxy's login.
    pub fn sends_login(&self) -> bool {
        self.http_proxy().is_some_and(|upstream| upstream.basic_auth().is_some())
    }

    /// Whether a proxy chooses among the site's addresses.
    pub fn is_indirect(&self) -> bool {
        self.upstream.is_some()
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        self.connect_within(PATIENCE).await
    }

    async fn connect_within(&self, patience: Duration) -> io::Result<TcpStream> {
        let Some(upstream) = &self.upstream else { return first_to_answer(&self.addresses).await };
        let silence =
            |_| Err(io::Error::new(io::ErrorKind::TimedOut, format!("it was silent for {patience:?}")));
        let connected = timeout(patience, self.connect_through(upstream)).await;
        connected.unwrap_or_else(silence).map_err(|error| self.blame(error))
    }

    /// Names the proxy in its fault, which must not look like one of the client's.
    pub fn blame(&self, error: io::Error) -> io::Error {
        let proxy = self.upstream.as_ref().and_then(|upstream| upstream.uri().authority());
        let kind = Some(error.kind()).filter(|kind| *kind != io::ErrorKind::InvalidData);
        let message = format!("the proxy at {}: {error}", proxy.map_or("", |authority| authority.as_str()));
        io::Error::new(kind.unwrap_or(io::ErrorKind::Other), message)
    }

    async fn connect_through(&self, upstream: &Intercept) -> io::Result<TcpStream> {
        let site = upstream.uri().host().unwrap_or_default().parse().map_err(io::Error::other)?;
        let port = upstream.uri().port_u16().unwrap_or(if is_http(upstream) { 80 } else { 1080 });
        let mut stream = first_to_answer(&look_up(site, port).await?).await?;
        if !is_http(upstream) {
            socks::ask(&mut stream, upstream.raw_auth(), &self.site, self.port).await?;
        } else if !self.is_plain {
            ask_for_tunnel(&mut stream, upstream, &format!("{}:{}", self.site, self.port)).await?;
        }
        Ok(stream)
    }
}

fn is_http(upstream: &Intercept) -> bool {
    upstream.uri().scheme_str() == Some("http")
}

/// The header line with which to show a proxy its password, if it has one.
pub(crate) fn authorization(upstream: &Intercept) -> String {
    let value = upstream.basic_auth().and_then(|value| value.to_str().ok());
    value.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default()
}

async fn ask_for_tunnel(stream: &mut TcpStream, upstream: &Intercept, target: &str) -> io::Result<()> {
    let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", authorization(upstream));
    stream.write_all(request.as_bytes()).await?;
    // A byte at a time, because what follows the answer is the server's.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\n\r\n") && !answer.ends_with(b"\n\n") && answer.len() < MAX_HEAD {
        answer.push(stream.read_u8().await?);
    }
    let answer = String::from_utf8_lossy(&answer);
    match answer.lines().next().and_then(|line| line.split_once(' ')).unwrap_or_default() {
        (_, status) if status.starts_with('2') => Ok(()),
        (_, status) => Err(io::Error::other(format!("it answered {status:.200}"))),
    }
}

async fn look_up(site: Site, port: u16) -> io::Result<Vec<SocketAddr>> {
    match site {
        Site::Name(_) => spawn_blocking(move || judge::look_up(&site, port)).await?,
        Site::Address(_) => judge::look_up(&site, port),
    }
}

/// An address that swallows packets, as a broken IPv6 route does, must not hold up the others.
pub(crate) async fn first_to_answer(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let (mut waiting, mut attempts, mut failure) = (addresses.iter(), JoinSet::new(), None);
    loop {
        if let Some(&address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(None) => return Err(failure.unwrap_or(io::ErrorKind::AddrNotAvailable.into())),
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
                Err(error) => failure = failure.or(Some(error)),
            },
            Err(_) => {}
        }
    }
}

/// Connects to a host as the proxy variables say, and judges nothing. This is for a command's own side.
pub fn connect_as_client(variables: &Upstream, site: Site, port: u16) -> io::Result<std::net::TcpStream> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    let url = format!("https://{site}:{port}").parse().map_err(io::Error::other)?;
    let upstream = Upstreams::new(variables)?.matcher.intercept(&url);
    let addresses = if upstream.is_some() { Vec::new() } else { judge::look_up(&site, port)? };
    let route = Route { site, port, addresses, upstream, is_plain: false };
    let stream = runtime.block_on(route.connect())?.into_std()?;
    stream.set_nonblocking(false).map(|()| stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_silent_proxy_is_not_awaited_for_ever() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = silent.local_addr().unwrap();
        for scheme in ["http", "socks5"] {
            let upstreams =
                Upstreams::new(&Upstream { all: format!("{scheme}://{address}"), ..Upstream::default() });
            let route = upstreams.unwrap().route("203.0.113.1".parse().unwrap(), 443, false).await.unwrap();
            assert!(route.is_indirect());
            let error = route.connect_within(Duration::from_millis(20)).await.unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::TimedOut);
            assert_eq!(error.to_string(), format!("the proxy at {address}: it was silent for 20ms"));
        }
    }
}
