//! A protocol's bytes, as they are.

use super::{Socket, Transport, let_others_go_first};
use bytes::BufMut;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::AsyncWriteExt;
use trivium_core::session::Output;

/// Enough for a full output of the smallest bodies that are shared.
const MAX_SLICES: usize = 80;
/// A fast reader would take a huge message in one go, while all other clients waited. A MiB and its framing fit.
const MAX_WRITE: usize = 1024 * 1024 + 64 * 1024;

pub struct Plain<S>(pub S);

impl<S: Socket> Plain<S> {
    fn poll_write_once(&mut self, cx: &mut Context<'_>, output: &Output, mut most: usize) -> Poll<io::Result<usize>> {
        let socket = Pin::new(&mut self.0);
        if let Some(only) = output.slices().next().filter(|first| first.len() >= output.len().min(most)) {
            return socket.poll_write(cx, &only[..only.len().min(most)]);
        }
        let allowed = output.slices().map_while(|slice| {
            let length = slice.len().min(most);
            most -= length;
            (length > 0).then(|| IoSlice::new(&slice[..length]))
        });
        let mut slices = [IoSlice::new(&[]); MAX_SLICES];
        let count = slices.iter_mut().zip(allowed).map(|(slot, slice)| *slot = slice).count();
        socket.poll_write_vectored(cx, &slices[..count])
    }
}

impl<S: Socket> Transport for Plain<S> {
    fn is_framed(&self) -> bool {
        false
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, input: &mut Vec<u8>, most: usize) -> Poll<io::Result<usize>> {
        tokio_util::io::poll_read_buf(Pin::new(&mut self.0), cx, &mut input.limit(most))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, output: &mut Output) -> Poll<io::Result<()>> {
        let mut bytes_left = MAX_WRITE;
        while !output.is_empty() {
            if bytes_left == 0 {
                return let_others_go_first(cx).map(Ok);
            }
            let written = ready!(self.poll_write_once(cx, output, bytes_left))?;
            if written == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            output.advance(written);
            bytes_left -= written;
        }
        Pin::new(&mut self.0).poll_flush(cx)
    }

    async fn close(&mut self) -> io::Result<()> {
        self.0.shutdown().await?;
        // A socket that is closed with unread input sends a reset, which can destroy our last words at the peer.
        tokio::io::copy(&mut self.0, &mut tokio::io::sink()).await.map(drop)
    }
}
