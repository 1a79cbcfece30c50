//! rustls asks its socket for 4 KiB at a time. This makes one system call for many of those.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

const CHUNK: usize = 64 * 1024;

/// Unlike a `BufReader`, it has a buffer only while a burst lasts.
pub struct ReadAhead {
    socket: TcpStream,
    ahead: Vec<u8>,
    taken: usize,
    /// Whether the last read got all that it had room for.
    is_in_burst: bool,
}

impl ReadAhead {
    pub fn new(socket: TcpStream) -> ReadAhead {
        ReadAhead { socket, ahead: Vec::new(), taken: 0, is_in_burst: false }
    }

    fn poll_refill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.taken = 0;
        self.ahead.clear();
        self.ahead.reserve_exact(CHUNK);
        let read = tokio_util::io::poll_read_buf(Pin::new(&mut self.socket), cx, &mut self.ahead);
        self.is_in_burst = self.ahead.len() >= CHUNK;
        read.map_ok(drop)
    }
}

impl AsyncRead for ReadAhead {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let is_drained = this.taken == this.ahead.len();
        if is_drained && !this.is_in_burst {
            ready!(Pin::new(&mut this.socket).poll_read(cx, into))?;
            this.is_in_burst = into.remaining() == 0;
            return Poll::Ready(Ok(()));
        }
        let refilled = if is_drained { this.poll_refill(cx) } else { Poll::Ready(Ok(())) };
        let count = into.remaining().min(this.ahead.len() - this.taken);
        into.put_slice(&this.ahead[this.taken..][..count]);
        this.taken += count;
        if this.taken == this.ahead.len() && !this.is_in_burst {
            (this.ahead, this.taken) = (Vec::new(), 0);
        }
        refilled
    }
}

impl AsyncWrite for ReadAhead {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
