//! The HTTP request that opens a WebSocket. Any path will do.

use super::{Dialect, WebSocket};
use crate::transport::{Plain, Socket, Transport, origin};
use base64::prelude::{BASE64_STANDARD, Engine};
use httparse::{EMPTY_HEADER, Header, Request, Status};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use trivium_core::Broker;
use trivium_core::session::Peer;

const MAX_REQUEST: usize = 32 * 1024;
const MAX_HEADERS: usize = 128;
const KEY_SUFFIX: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("this port speaks WebSocket, and the request is not HTTP: {0}")]
    NotHttp(#[from] httparse::Error),
    #[error("the request is longer than {MAX_REQUEST} bytes")]
    TooLong,
    #[error("this port speaks WebSocket, and the request asks for no upgrade to it")]
    NoUpgrade,
    #[error("the only WebSocket version is 13")]
    Version,
    #[error("the request has no Sec-WebSocket-Key")]
    NoKey,
    #[error("the subprotocols on this port are {}", .0.join(", "))]
    Subprotocol(&'static [&'static str]),
    #[error("data came before the answer to the handshake")]
    EarlyData,
    #[error(transparent)]
    NoRoom(trivium_core::Error),
}

struct Upgrade {
    response: String,
    is_from_elsewhere: bool,
    is_cross_site: bool,
}

/// Returns nothing if the client left or was refused.
pub async fn accept<S: Socket>(
    mut socket: S,
    peer: Peer,
    dialect: &Dialect,
    broker: &Broker,
) -> Option<(WebSocket<S>, Peer)> {
    let address = peer.address;
    let mut request = Vec::new();
    let answer = loop {
        request.reserve(1024);
        socket.read_buf(&mut request).await.ok().filter(|count| *count > 0)?;
        if let Some(answer) = answer(&request, dialect).transpose() {
            break answer;
        }
        if let Err(why) = broker.admit_unfinished_login(request.len()) {
            break Err(Refusal::NoRoom(why));
        }
    };
    drop(request);
    match answer {
        Ok(upgrade) => {
            socket.write_all(upgrade.response.as_bytes()).await.ok()?;
            socket.flush().await.ok()?;
            // A browser shows its certificate for any site's page.
            let certificate_name = peer.certificate_name.filter(|_| !upgrade.is_cross_site);
            let is_local = peer.is_local && !upgrade.is_from_elsewhere;
            Some((WebSocket::new(Plain(socket), address, dialect.framing), Peer { is_local, certificate_name, ..peer }))
        }
        Err(why) => {
            tracing::warn!(peer = %address, %why, "refused a WebSocket handshake");
            let response = format!(
                "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\n\
                 Sec-WebSocket-Version: 13\r\n\r\n{why}\n"
            );
            socket.write_all(response.as_bytes()).await.ok()?;
            _ = Plain(socket).close().await;
            None
        }
    }
}

/// Returns nothing while the request is unfinished.
fn answer(bytes: &[u8], dialect: &Dialect) -> Result<Option<Upgrade>, Refusal> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut request = Request::new(&mut headers);
    match request.parse(bytes)? {
        _ if bytes.len() > MAX_REQUEST => Err(Refusal::TooLong),
        Status::Partial => Ok(None),
        _ if request.method != Some("GET") => Err(Refusal::NoUpgrade),
        Status::Complete(length) if length < bytes.len() => Err(Refusal::EarlyData),
        Status::Complete(_) => upgrade(request.headers, dialect).map(Some),
    }
}

fn upgrade(headers: &[Header<'_>], dialect: &Dialect) -> Result<Upgrade, Refusal> {
    let has = |name, wanted: &str| items(headers, name).any(|item| item.eq_ignore_ascii_case(wanted.as_bytes()));
    if !has("upgrade", "websocket") || !has("connection", "upgrade") {
        return Err(Refusal::NoUpgrade);
    }
    if !has("sec-websocket-version", "13") {
        return Err(Refusal::Version);
    }
    let key = items(headers, "sec-websocket-key").next().ok_or(Refusal::NoKey)?;
    let proof = BASE64_STANDARD.encode(sha1_smol::Sha1::from([key, KEY_SUFFIX].concat()).digest().bytes());
    let subprotocol = match dialect.subprotocols.iter().find(|ours| has("sec-websocket-protocol", ours)) {
        Some(name) => format!("Sec-WebSocket-Protocol: {name}\r\n"),
        None if items(headers, "sec-websocket-protocol").next().is_none() => String::new(),
        None => return Err(Refusal::Subprotocol(dialect.subprotocols)),
    };
    Ok(Upgrade {
        response: format!(
            "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
             Sec-WebSocket-Accept: {proof}\r\n{subprotocol}\r\n"
        ),
        is_from_elsewhere: headers.iter().any(|header| origin::is_from_elsewhere(header.name, header.value)),
        is_cross_site: origin::is_cross_site(items(headers, "origin").next(), items(headers, "host").next()),
    })
}

/// The comma-separated items of all the headers with this name.
fn items<'a>(headers: &'a [Header<'_>], name: &'static str) -> impl Iterator<Item = &'a [u8]> {
    let values = headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
    let items = values.flat_map(|header| header.value.split(|byte| *byte == b','));
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}
