//! Passes on a request's body, and nothing beyond its end.

use std::io;

use httparse::Status;
use tokio::net::TcpStream;

use crate::head::Body;
use crate::wire::{Inbound, malformed, send};

pub(crate) async fn pass_on(client: &mut Inbound<'_>, server: &TcpStream, body: Body) -> io::Result<()> {
    match body {
        Body::Length(length) => pass_exactly(client, server, length).await,
        Body::Chunked => pass_chunks(client, server).await,
    }
}

async fn pass_exactly(client: &mut Inbound<'_>, server: &TcpStream, length: u64) -> io::Result<()> {
    client.pass_on(server, length).await?.then_some(()).ok_or(io::ErrorKind::UnexpectedEof.into())
}

/// The sizes are written anew, without their extensions.
async fn pass_chunks(client: &mut Inbound<'_>, server: &TcpStream) -> io::Result<()> {
    loop {
        let Ok(Status::Complete((_, size))) = httparse::parse_chunk_size(&line(client).await?) else {
            return Err(malformed("a chunk has no size"));
        };
        send(server, format!("{size:x}\r\n").as_bytes()).await?;
        pass_exactly(client, server, size).await?;
        let mut rest = line(client).await?;
        while size == 0 && rest != b"\r\n" {
            let trailer = [&rest[..], b"\r\n"].concat();
            match httparse::parse_headers(&trailer, &mut [httparse::EMPTY_HEADER]) {
                Ok(Status::Complete((_, [field]))) => {
                    send(server, &[field.name.as_bytes(), b": ", field.value, b"\r\n"].concat()).await?
                }
                _ => return Err(malformed("a trailer is malformed")),
            }
            rest = line(client).await?;
        }
        if rest != b"\r\n" {
            return Err(malformed("a chunk is longer than its size"));
        }
        send(server, &rest).await?;
        if size == 0 {
            return Ok(());
        }
    }
}

async fn line(client: &mut Inbound<'_>) -> io::Result<Vec<u8>> {
    let found = client.take(|bytes| {
        Ok(bytes.iter().position(|&byte| byte == b'\n').map(|end| (bytes[..=end].into(), end + 1)))
    });
    found.await?.ok_or(io::ErrorKind::UnexpectedEof.into())
}
