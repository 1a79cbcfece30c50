//! The writing half of a turn.

use crate::transport::Transport;
use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use trivium_core::session::Output;

/// A client is read until this many bytes of answers wait behind a full output. One that writes a batch before it
/// reads then gets through, and one that never reads costs no more.
const MAX_OVERDRAFT: usize = 4 * 1024 * 1024;
/// The same once all connections together have [`MAX_OVERDRAFTS`].
const SMALL_OVERDRAFT: usize = 64 * 1024;
const MAX_OVERDRAFTS: usize = 32 * 1024 * 1024;
/// A buffer that has been stretched past this is freed.
const MAX_SPARE: usize = 1024 * 1024;

static OVERDRAFTS: AtomicUsize = AtomicUsize::new(0);

// A plain output and a framed one.
thread_local!(static SPARES: [Cell<Option<Box<Output>>>; 2] = const { [Cell::new(None), Cell::new(None)] });

#[derive(Default)]
pub struct Outbox {
    /// Between turns, only what the socket has not taken.
    output: Option<Box<Output>>,
    /// What was added since the output became full. Its length can't tell: one large delivery may be most of that.
    overdraft: Overdraft,
}

/// Bytes that count in [`OVERDRAFTS`].
#[derive(Default)]
struct Overdraft(usize);

impl Drop for Overdraft {
    fn drop(&mut self) {
        if self.0 > 0 {
            OVERDRAFTS.fetch_sub(self.0, Relaxed);
        }
    }
}

impl Outbox {
    pub fn is_overdrawn(&self) -> bool {
        let Overdraft(own) = self.overdraft;
        own >= MAX_OVERDRAFT || own >= SMALL_OVERDRAFT && OVERDRAFTS.load(Relaxed) >= MAX_OVERDRAFTS
    }

    pub fn len(&self) -> usize {
        self.output.as_ref().map_or(0, |output| output.len())
    }

    pub fn fill<R>(&mut self, is_framed: bool, fill: impl FnOnce(&mut Output) -> R) -> R {
        let output = self.output.get_or_insert_with(|| {
            let spare = SPARES.with(|spares| spares[usize::from(is_framed)].take());
            spare.unwrap_or_else(|| Box::new(if is_framed { Output::framed() } else { Output::default() }))
        });
        let (was_full, before) = (output.is_full(), output.len());
        let result = fill(output);
        if was_full && let added @ 1.. = output.len() - before {
            self.overdraft.0 += added;
            OVERDRAFTS.fetch_add(added, Relaxed);
        }
        result
    }

    /// Returns whether an output that was full has room again.
    pub fn write(&mut self, cx: &mut Context<'_>, transport: &mut impl Transport) -> io::Result<bool> {
        let Some(output) = &mut self.output else { return Ok(false) };
        let was_full = output.is_full();
        if let Poll::Ready(Err(error)) = transport.poll_write(cx, output) {
            return Err(error);
        }
        if output.is_full() {
            return Ok(false);
        }
        self.overdraft = Overdraft::default();
        if let Some(mut output) = self.output.take_if(|output| output.is_empty())
            && output.buffer().capacity() <= MAX_SPARE
        {
            SPARES.with(|spares| spares[usize::from(transport.is_framed())].set(Some(output)));
        }
        Ok(was_full)
    }

    pub async fn flush(self, transport: &mut impl Transport) -> io::Result<()> {
        let mut output = self.output.unwrap_or_default();
        poll_fn(|cx| transport.poll_write(cx, &mut output)).await
    }
}
