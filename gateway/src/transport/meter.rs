//! Counts a handshake against the memory ceiling, where a library keeps its bytes out of sight.

use super::{Filter, Socket};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use tokio::io::ReadBuf;
use trivium_core::Broker;

const STOPPED: usize = usize::MAX;

/// Fails a read once a handshake has brought more than the broker has room for.
pub struct Meter {
    broker: Broker,
    bytes: AtomicUsize,
}

impl Meter {
    pub fn start(broker: Broker) -> Arc<Meter> {
        Arc::new(Meter { broker, bytes: 0.into() })
    }

    pub fn stop(&self) {
        self.bytes.store(STOPPED, Relaxed);
    }

    pub fn restart(&self) {
        self.bytes.store(0, Relaxed);
    }
}

impl Filter for Arc<Meter> {
    fn poll_read(
        &mut self,
        socket: Pin<&mut impl Socket>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (kept, before) = (self.bytes.load(Relaxed), into.filled().len());
        if kept == STOPPED {
            return socket.poll_read(cx, into);
        }
        self.broker.admit_unfinished_login(kept).map_err(|why| io::Error::new(io::ErrorKind::OutOfMemory, why))?;
        ready!(socket.poll_read(cx, into))?;
        self.bytes.store(kept + into.filled().len() - before, Relaxed);
        Poll::Ready(Ok(()))
    }
}
