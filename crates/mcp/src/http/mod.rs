//! The streamable HTTP transport, and the checks that stand before it.

mod lobby;
mod token;

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stockade_command::{Error, Refusal};
use tokio::net::TcpListener;

use crate::Door;
use crate::handler::Connection;
use lobby::{Guest, Lobby, MAX_CONNECTIONS};
pub use token::Token;

pub const ENDPOINT: &str = "/mcp";
const HEALTH: &str = "/healthz";
const MAX_BODY: usize = 16 << 20;
/// Also what a stranger can make the server hold.
const MAX_HEAD: usize = 64 << 10;
/// A session without a request or an open stream is forgotten after this.
const SESSION_IDLE: Duration = Duration::from_secs(12 * 3600);

type Response = hyper::Response<BoxBody<Bytes, Infallible>>;
type Service = StreamableHttpService<Connection, LocalSessionManager>;

/// How to serve over HTTP.
#[derive(Clone, Debug)]
pub struct Http {
    /// Where to listen. Port 0 is any free one.
    pub address: SocketAddr,
    /// Holds the token, or is made to. Without one the token lasts as long as the server.
    pub token_file: Option<PathBuf>,
    /// The names, besides `localhost` and its address, by which clients know the server.
    pub names: Vec<String>,
}

struct Gate {
    names: Vec<String>,
    /// Digests are compared, so that the time taken tells nothing of the token.
    token: Vec<u8>,
    /// For clients that can be asked a question in the course of a call.
    with_sessions: Service,
    plain: Service,
}

pub async fn serve(door: Arc<Door>, http: Http, token: &Token) -> Result<(), Refusal> {
    let listener = TcpListener::bind(http.address).await;
    let bound = listener.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = bound.map_err(Error::io(format_args!("listen on {}", http.address)))?;
    let shared = Connection { is_shared: true, ..Connection::new(door.clone()) };
    let gate = Arc::new(Gate {
        names: http.names,
        token: Sha256::digest(&token.secret).to_vec(),
        with_sessions: service(true, move || Connection::new(door.clone())),
        plain: service(false, move || shared.clone()),
    });
    // Never the token itself: this stream may be a log in the workspace.
    let notice =
        format!("stockade: serving http://{address}{ENDPOINT} with the token in {}\n", token.path.display());
    let _ = io::stderr().write_all(notice.as_bytes());
    let mut lobby = Lobby::new();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let (gate, own) = (gate.clone(), stream.local_addr().unwrap_or(address).ip());
        let guest = lobby.enter(peer.ip());
        tokio::spawn(async move {
            let answer = |request| async { Ok::<_, Infallible>(gate.answer(request, own, &guest).await) };
            // With a timer, a client that sends no request is dropped.
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .max_buf_size(MAX_HEAD)
                .serve_connection(TokioIo::new(stream), service_fn(answer));
            tokio::select! {
                biased;
                () = guest.dismissed() => {}
                _ = connection => {}
            }
        });
        // A request that has arrived is read before further connections can displace its own.
        tokio::task::yield_now().await;
    }
}

fn service(has_sessions: bool, connect: impl Fn() -> Connection + Send + Sync + 'static) -> Service {
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(SESSION_IDLE);
    // The gate has checked `Host` and `Origin`.
    let mut config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    (config.legacy_session_mode, config.json_response) = (has_sessions, true);
    config.max_request_body_bytes = MAX_BODY;
    Service::new(move || Ok(connect()), sessions.into(), config)
}

impl Gate {
    async fn answer(&self, request: Request<Incoming>, own: IpAddr, guest: &Guest) -> Response {
        if request.uri().path() == HEALTH {
            return respond(StatusCode::OK, json!({ "ok": true }));
        }
        if let Some(response) = self.stop_short(&request, own) {
            return response;
        }
        if !guest.sit() {
            let message = format!("The server has {MAX_CONNECTIONS} connections; close some");
            return refuse(StatusCode::SERVICE_UNAVAILABLE, -32000, &message);
        }
        let (mut head, body) = request.into_parts();
        let Ok(body) = Limited::new(body, MAX_BODY).collect().await.map(|body| body.to_bytes()) else {
            return refuse(
                StatusCode::PAYLOAD_TOO_LARGE,
                -32600,
                "The body is cut short, or larger than 16 MiB",
            );
        };
        let mut has_session = head.headers.contains_key("mcp-session-id");
        if !has_session && head.method == hyper::Method::POST {
            let Ok(message) = serde_json::from_slice::<Value>(&body) else {
                return refuse(StatusCode::BAD_REQUEST, -32700, "The body is not JSON");
            };
            has_session = message["method"] == "initialize"
                && message["params"]["capabilities"]["elicitation"].is_object();
        }
        if !has_session {
            // The answer is plain JSON, so a client need not accept a stream.
            head.headers
                .insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        }
        let service = if has_session { &self.with_sessions } else { &self.plain };
        let is_delete = head.method == hyper::Method::DELETE;
        let mut response = service.handle(Request::from_parts(head, Full::new(body))).await;
        // The Python SDK takes 202 for a failure to end the session.
        if is_delete && response.status() == StatusCode::ACCEPTED {
            *response.status_mut() = StatusCode::NO_CONTENT;
        }
        response
    }

    /// The answer to a request that is not to reach MCP.
    fn stop_short(&self, request: &Request<Incoming>, own: IpAddr) -> Option<Response> {
        let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let is_ours = |host: &str| match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) if address.is_loopback() || address == own.to_canonical() => true,
            _ => self
                .names
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|name| name.eq_ignore_ascii_case(host)),
        };
        let host = text(header::HOST).and_then(|host| host.parse::<Authority>().ok());
        let is_our_origin = |origin: &str| {
            origin.parse::<Uri>().is_ok_and(|uri| uri.scheme().is_some() && uri.host().is_some_and(is_ours))
        };
        let credentials = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let is_token = |(scheme, token): (&str, &str)| {
            scheme.eq_ignore_ascii_case("bearer") && Sha256::digest(token.trim())[..] == self.token
        };
        if !host.is_some_and(|host| is_ours(host.host())) {
            Some(refuse(
                StatusCode::FORBIDDEN,
                -32600,
                "Host denied; the operator adds a name with --server-name",
            ))
        } else if !text(header::ORIGIN).is_none_or(is_our_origin) {
            Some(refuse(StatusCode::FORBIDDEN, -32600, "Origin denied"))
        } else if request.uri().path() != ENDPOINT {
            Some(refuse(StatusCode::NOT_FOUND, -32601, "The endpoint is /mcp"))
        } else if request.method() == hyper::Method::OPTIONS {
            let mut response = Response::default();
            *response.status_mut() = StatusCode::NO_CONTENT;
            response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST, OPTIONS"));
            Some(response)
        } else if !credentials.is_some_and(is_token) {
            let mut response = refuse(StatusCode::UNAUTHORIZED, -32000, "Unauthorized");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            Some(response)
        } else {
            None
        }
    }
}

fn refuse(status: StatusCode, code: i32, message: &str) -> Response {
    respond(status, json!({ "jsonrpc": "2.0", "id": null, "error": { "code": code, "message": message } }))
}

fn respond(status: StatusCode, body: Value) -> Response {
    let mut response = Response::new(Full::from(body.to_string()).boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
