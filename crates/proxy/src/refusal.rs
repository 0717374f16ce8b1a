//! The proxy's own answers in HTTP, each of which ends the connection.

use std::io;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::judge::Failure;
use crate::wire::{self, Inbound};

/// Tells the client why it gets nothing.
pub(crate) async fn refuse(client: &mut Inbound<'_>, failure: &Failure) {
    let _ = tell(client.stream, failure).await;
    hear_out(client).await;
}

pub(crate) async fn ask_for_password(client: &mut Inbound<'_>) {
    let status = "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"stockade\"";
    let _ = answer(client.stream, status, "this proxy needs the user name and password in HTTPS_PROXY").await;
    hear_out(client).await;
}

/// [`refuse`], where something else reads from the client.
pub(crate) async fn tell(client: &TcpStream, failure: &Failure) -> io::Result<()> {
    let status = match failure {
        Failure::Blocked(_) => "403 Blocked by stockade",
        Failure::Io(error) if error.kind() == io::ErrorKind::InvalidData => "400 Bad Request",
        Failure::Io(error) if error.kind() == io::ErrorKind::TimedOut => "504 Gateway Timeout",
        Failure::Io(_) => "502 Bad Gateway",
    };
    answer(client, status, &failure.to_string()).await
}

async fn answer(client: &TcpStream, status: &str, message: &str) -> io::Result<()> {
    let body = format!("stockade: {message}\n");
    let length = body.len();
    let answer = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    );
    wire::send(client, answer.as_bytes()).await.and_then(|()| wire::end(client))
}

/// Closing while a body still arrives would reset the connection, and the client would miss the answer.
async fn hear_out(client: &mut Inbound<'_>) {
    let _ = timeout(Duration::from_secs(5), client.discard_all()).await;
}
