//! The answer to a plain request that went to the operator's own proxy with its login. No other answer is read.

use std::io;

use httparse::{ParserConfig, Status};
use tokio::net::TcpStream;

use crate::head::{MAX_HEADERS, keeps_alive};
use crate::wire::{Inbound, Parsed, send};

pub(crate) const SWITCHING: u16 = 101;

/// Passes on the heads up to the final one, and gives its status.
pub(crate) async fn pass_heads(answers: &mut Inbound<'_>, client: &TcpStream) -> io::Result<u16> {
    loop {
        let head = answers.take(parse).await?;
        let (status, head) = head.ok_or_else(|| io::Error::other("it closed the connection"))?;
        send(client, &head).await?;
        if status == SWITCHING || status >= 200 {
            return Ok(status);
        }
    }
}

/// A head's status, and the head written anew so that the client sends no more requests.
/// The proxy's own error pages are refused, because some quote the request with the login in it.
pub(crate) fn parse(bytes: &[u8]) -> Parsed<(u16, Vec<u8>)> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut answer = httparse::Response::new(&mut headers);
    let parsed = ParserConfig::default()
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .parse_response(&mut answer, bytes);
    let Status::Complete(length) = parsed.map_err(io::Error::other)? else { return Ok(None) };
    let (status, reason) = (answer.code.unwrap_or_default(), answer.reason.unwrap_or_default());
    let is_own = |header: &httparse::Header| match header.name.to_ascii_lowercase().as_str() {
        "proxy-status" => header.value.windows(6).any(|part| part == b"error="),
        name => name == "x-squid-error",
    };
    if status == 407 || answer.headers.iter().any(is_own) {
        return Err(io::Error::other(format!("it answered {status} {reason:.200}")));
    }
    let mut head =
        format!("HTTP/1.{} {status:03} {reason}\r\n", answer.version.unwrap_or_default()).into_bytes();
    let is_last = status >= 200;
    for header in answer.headers.iter().filter(|header| !(is_last && keeps_alive(header.name))) {
        head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
    }
    head.extend(if is_last { "Connection: close\r\n\r\n" } else { "\r\n" }.bytes());
    Ok(Some(((status, head), length)))
}
