//! Configuration, listeners, signals and the handling of sockets.

mod config;
mod health;
mod listeners;
mod signals;
mod slow_clients;
pub mod websocket;

use crate::harness::soon;
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Sends `request`, and returns all that comes back before the broker closes the connection.
pub async fn answer_to(address: SocketAddr, request: impl AsRef<[u8]>) -> String {
    let mut socket = TcpStream::connect(address).await.unwrap();
    soon(socket.write_all(request.as_ref())).await.unwrap();
    let mut answer = Vec::new();
    soon(socket.read_to_end(&mut answer)).await.unwrap();
    String::from_utf8_lossy(&answer).into()
}
