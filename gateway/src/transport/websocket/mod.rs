//! A protocol's bytes inside WebSocket messages (RFC 6455).
//!
//! The libraries gather each message in a buffer of the length that it claims, and keep that buffer. The adapters find
//! their own frames, so here payloads are unmasked where they were read and passed on as a stream.

mod frames;
mod handshake;

pub use handshake::accept;

use super::{Plain, Socket, Transport};
use frames::{Decoder, Ending, Opcode};
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll, ready};
use trivium_core::session::Output;

/// How one protocol uses WebSocket.
pub struct Dialect {
    /// The best first.
    pub subprotocols: &'static [&'static str],
    pub framing: Framing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// Binary messages, cut anywhere.
    Stream,
    /// A message for each of the protocol's frames: text if it is UTF-8, or else binary.
    Frames,
}

pub struct WebSocket<S> {
    socket: Plain<S>,
    peer: SocketAddr,
    framing: Framing,
    decoder: Decoder,
    /// Why no more is read.
    ending: Option<Ending>,
    /// Encoded messages that the socket has not taken yet.
    unsent: Output,
}

impl<S: Socket> WebSocket<S> {
    fn new(socket: Plain<S>, peer: SocketAddr, framing: Framing) -> WebSocket<S> {
        WebSocket { socket, peer, framing, decoder: Decoder::default(), ending: None, unsent: Output::default() }
    }

    fn encode(&mut self, output: &mut Output) {
        if let Some(ping) = self.decoder.take_ping() {
            frames::write(self.unsent.buffer(), Opcode::Pong, &ping);
        }
        output.move_frames(&mut self.unsent, |unsent, length, is_text| {
            frames::write_header(unsent, if is_text { Opcode::Text } else { Opcode::Binary }, length);
        });
    }
}

impl<S: Socket> Transport for WebSocket<S> {
    fn is_framed(&self) -> bool {
        self.framing == Framing::Frames
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, input: &mut Vec<u8>, most: usize) -> Poll<io::Result<usize>> {
        if self.ending.is_some() {
            return Poll::Ready(Ok(0));
        }
        let start = input.len();
        let taken = ready!(self.socket.poll_read(cx, input, most))?;
        self.ending = self.decoder.decode(input, start).err();
        if let Some(Ending::Violation(why)) = self.ending {
            tracing::warn!(peer = %self.peer, why, "closing a WebSocket that broke the protocol");
        }
        Poll::Ready(Ok(taken))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, output: &mut Output) -> Poll<io::Result<()>> {
        // While the last batch waits, the next stays in `output`, where the session sees that it is full.
        ready!(self.socket.poll_write(cx, &mut self.unsent))?;
        self.encode(output);
        ready!(self.socket.poll_write(cx, &mut self.unsent))?;
        self.unsent = Output::default();
        Poll::Ready(Ok(()))
    }

    async fn close(&mut self) -> io::Result<()> {
        frames::write_close(self.unsent.buffer(), self.ending.unwrap_or(Ending::Normal));
        poll_fn(|cx| self.socket.poll_write(cx, &mut self.unsent)).await?;
        self.socket.close().await
    }
}
