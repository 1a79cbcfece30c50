//! rustls asks its socket for 4 KiB at a time. This makes one system call for many of those.

use crate::transport::{Filter, Socket};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::ReadBuf;

const CHUNK: usize = 64 * 1024;

/// Unlike a `BufReader`, it has a buffer only while a burst lasts.
#[derive(Default)]
pub struct ReadAhead {
    ahead: Vec<u8>,
    taken: usize,
    /// Whether the last read got all that it had room for.
    is_in_burst: bool,
}

impl ReadAhead {
    fn poll_refill(&mut self, socket: Pin<&mut impl Socket>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.taken = 0;
        self.ahead.clear();
        self.ahead.reserve_exact(CHUNK);
        let read = tokio_util::io::poll_read_buf(socket, cx, &mut self.ahead);
        self.is_in_burst = self.ahead.len() >= CHUNK;
        read.map_ok(drop)
    }
}

impl Filter for ReadAhead {
    fn poll_read(
        &mut self,
        socket: Pin<&mut impl Socket>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let is_drained = self.taken == self.ahead.len();
        if is_drained && !self.is_in_burst {
            ready!(socket.poll_read(cx, into))?;
            self.is_in_burst = into.remaining() == 0;
            return Poll::Ready(Ok(()));
        }
        let refilled = if is_drained { self.poll_refill(socket, cx) } else { Poll::Ready(Ok(())) };
        let count = into.remaining().min(self.ahead.len() - self.taken);
        into.put_slice(&self.ahead[self.taken..][..count]);
        self.taken += count;
        if self.taken == self.ahead.len() && !self.is_in_burst {
            (self.ahead, self.taken) = (Vec::new(), 0);
        }
        refilled
    }
}
