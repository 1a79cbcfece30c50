//! The ways in which a protocol's bytes travel over a socket.

mod filtered;
mod meter;
pub mod origin;
mod plain;
pub mod websocket;

pub use filtered::{Filter, Filtered};
pub use meter::Meter;
pub use plain::Plain;

use std::io;
use std::pin::pin;
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncWrite};
use trivium_core::session::Output;

/// A stream of bytes in both directions.
pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Socket for S {}

pub trait Transport: Send + 'static {
    /// Whether it must be given an [`Output::framed`].
    fn is_framed(&self) -> bool;

    /// Takes up to `most` bytes from the socket, and appends what they carry to `input`, which has room for them.
    /// Returns how many it took: none when the peer has finished.
    fn poll_read(&mut self, cx: &mut Context<'_>, input: &mut Vec<u8>, most: usize) -> Poll<io::Result<usize>>;

    /// Writes as much of `output` as the socket takes and one turn may. Ready when nothing is left.
    fn poll_write(&mut self, cx: &mut Context<'_>, output: &mut Output) -> Poll<io::Result<()>>;

    /// Ends the connection, in such a way that the peer can still read all that was written.
    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send;
}

/// Unlike a plain wake, this lets all other tasks run and the sockets be looked at first.
pub fn let_others_go_first(cx: &mut Context<'_>) -> Poll<()> {
    pin!(tokio::task::yield_now()).poll(cx)
}
