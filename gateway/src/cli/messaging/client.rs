//! One connection. It writes in batches, and parses what it reads in place.

use super::{Dialogue, Event};
use crate::cli::network::Socket;
use anyhow::{Context as _, Result, ensure};
use std::future::poll_fn;
use std::io;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::AsyncWrite;

/// The most that is gathered for one write, and that one call reads.
const BATCH: usize = 256 * 1024;
const LEAST_READ: usize = 16 * 1024;
const GOODBYE: Duration = Duration::from_secs(5);

pub struct Client {
    socket: Box<dyn Socket>,
    dialogue: Box<dyn Dialogue>,
    input: Vec<u8>,
    output: Vec<u8>,
    written: usize,
    has_ended: bool,
    is_confirmed: bool,
    /// Zero until the broker is ready.
    window: u64,
    pub unconfirmed: u64,
    pub unroutable: u64,
}

impl Client {
    pub(super) async fn open(
        socket: Box<dyn Socket>,
        dialogue: Box<dyn Dialogue>,
        is_confirmed: bool,
    ) -> Result<Client> {
        let (input, output, written, has_ended, window, unconfirmed, unroutable) = Default::default();
        let mut client = Client {
            socket,
            dialogue,
            input,
            output,
            written,
            has_ended,
            is_confirmed,
            window,
            unconfirmed,
            unroutable,
        };
        client.dialogue.open(&mut client.output)?;
        while client.window == 0 {
            client.exchange().await.context("check the protocol, the port and the login")?;
            client.receive(|_, _| ControlFlow::Continue(()))?;
        }
        Ok(client)
    }

    /// Whether the window and the batch have room for another message.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.unconfirmed < self.window && self.output.len() < BATCH
    }

    pub fn is_settled(&self) -> bool {
        self.unconfirmed == 0 && self.output.is_empty()
    }

    #[inline]
    pub fn publish(&mut self, key: &[u8], body: &[u8]) -> Result<()> {
        self.unconfirmed += u64::from(self.is_confirmed);
        self.dialogue.publish(key, body, &mut self.output)
    }

    /// Returns when something has been read, or when all that waited has been written. It may be cancelled.
    pub async fn exchange(&mut self) -> Result<()> {
        ensure!(!self.has_ended, "the broker closed the connection");
        poll_fn(|cx| {
            let written = if self.output.is_empty() { Poll::Pending } else { self.poll_write(cx) };
            // What a broker said before it hung up tells more than the failed write.
            match self.poll_read(cx) {
                Poll::Pending => written,
                read => read,
            }
        })
        .await
        .context("the connection broke")
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.output.len() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.output[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
        self.output.clear();
        self.written = 0;
        Poll::Ready(Ok(()))
    }

    /// Reads all that is there, since TLS and WebSocket give it in small pieces.
    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let start = self.input.len();
        while self.input.len() - start < BATCH && !self.has_ended {
            self.input.reserve(LEAST_READ);
            match tokio_util::io::poll_read_buf(Pin::new(&mut self.socket), cx, &mut self.input) {
                Poll::Ready(Ok(count)) => self.has_ended = count == 0,
                nothing if self.input.len() == start => return nothing.map_ok(drop),
                Poll::Ready(Err(_)) => self.has_ended = true,
                Poll::Pending => break,
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Handles what has been read, and shows each message's topic and body to `on_message` until that breaks off.
    /// Their acks go out with the next [`Client::exchange`].
    #[inline]
    pub fn receive(&mut self, mut on_message: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>) -> Result<()> {
        let mut used = 0;
        while let Some((size, event)) = self.dialogue.step(&self.input[used..], &mut self.output)? {
            used += size;
            match event {
                Event::Message { topic, body } if on_message(topic, body).is_break() => break,
                Event::Message { .. } | Event::Nothing => {}
                Event::Confirmed(count) => self.unconfirmed = self.unconfirmed.saturating_sub(count),
                Event::Unroutable { confirmed } => {
                    self.unconfirmed = self.unconfirmed.saturating_sub(confirmed);
                    self.unroutable += 1;
                }
                Event::Ready { window } => {
                    self.window = window.into();
                    // Messages may follow at once, and are for the next caller.
                    break;
                }
                Event::Closed => self.has_ended = true,
            }
        }
        self.input.drain(..used);
        self.dialogue.acknowledge(&mut self.output);
        Ok(())
    }

    /// Sends the last acks and says goodbye. Messages that still come are left to the broker.
    pub async fn close(mut self) {
        self.dialogue.close(&mut self.output);
        let parting = async {
            while self.exchange().await.is_ok() {
                let mut used = 0;
                while let Ok(Some((size, event))) = self.dialogue.step(&self.input[used..], &mut Vec::new()) {
                    self.has_ended |= matches!(event, Event::Closed);
                    used += size;
                }
                self.input.drain(..used);
            }
        };
        _ = tokio::time::timeout(GOODBYE, parting).await;
    }
}
