//! The reading half of a turn.

use super::round::{Round, SLICE};
use crate::transport::Transport;
use std::cell::Cell;
use std::mem;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use trivium_core::session::{Flushed, Output, Session, Status};

const MAX_CHUNK: usize = 256 * 1024;
/// For a peer that runs out of things to send. It can start on the answers to one part while the next is handled.
const MAX_CHUNK_WHEN_DRAINED: usize = MAX_CHUNK / 2;
const FIRST_CHUNK: u32 = 8 * 1024;
/// One small message can be a slice's work, if it has thousands of subscribers, but a few cost little more.
const MIN_CHUNK: usize = 512;
/// A quick read of less says little about how long more would take.
const TELLING_READ: usize = 2 * 1024;

/// A paused session's socket is read this far, which shows whether the peer has gone.
const READ_AHEAD: usize = 8 * 1024;
/// A shorter tail is copied out of the buffer. With a longer one, the connection takes the buffer over.
const LONG_TAIL: usize = 16 * 1024;
/// How a buffer grows for a huge frame. Each step copies all that has come, into memory that the kernel must clear.
const GROWTH: usize = 4;
/// A buffer that has been stretched past this is freed.
const MAX_SPARE: usize = GROWTH * (LONG_TAIL + MAX_CHUNK);

thread_local!(static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

pub struct Inbox {
    /// Read, and not yet used by the session.
    tail: Vec<u8>,
    /// How much one turn reads.
    chunk: u32,
    /// By the session, in this turn.
    used: u32,
    /// The session used some input and left some, so it may only have done enough for one turn.
    may_hold_more: bool,
    /// The session has paused, so the tail may hold whole frames.
    is_held_up: bool,
    /// What the session has used reaches so many queues that it takes further turns.
    is_flushing: bool,
    has_ended: bool,
    is_exhausted: bool,
}

impl Default for Inbox {
    fn default() -> Inbox {
        Inbox {
            tail: Vec::new(),
            chunk: FIRST_CHUNK,
            used: 0,
            may_hold_more: false,
            is_held_up: false,
            is_flushing: false,
            has_ended: false,
            is_exhausted: false,
        }
    }
}

impl Inbox {
    pub fn used(&self) -> usize {
        self.used as usize
    }

    pub fn end_turn(&mut self) {
        self.used = 0;
    }

    pub fn is_held_up(&self) -> bool {
        self.is_held_up
    }

    pub fn is_flushing(&self) -> bool {
        self.is_flushing
    }

    pub fn flush(&mut self, session: &mut impl Session, until: Instant) {
        self.is_flushing = session.flush(until) == Flushed::Partly;
    }

    /// Whether the peer has sent its last byte.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether the session has also used all of them that it can.
    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }

    /// Reads a chunk and offers it to the session. Returns whether there may be more to do without a wake.
    pub fn feed(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut impl Transport,
        session: &mut impl Session,
        output: &mut Output,
        now: Instant,
        round: Round,
    ) -> bool {
        let is_paused = session.status() != Status::Reading;
        let was_held_up = is_paused || self.is_held_up;
        // However slow its last messages were, a large frame is little work for its size.
        let is_in_large_frame = self.tail.len() >= LONG_TAIL && !self.may_hold_more;
        let chunk = if is_in_large_frame { MAX_CHUNK } else { self.chunk as usize };
        let wanted = match self.tail.len() {
            tail if was_held_up => READ_AHEAD.saturating_sub(tail),
            tail if self.may_hold_more => chunk.saturating_sub(tail),
            _ => chunk,
        };

        let mut buffer = self.take_buffer();
        let wanted = make_room(&mut buffer, wanted);
        let taken = self.read(cx, transport, &mut buffer, wanted);
        let mut used = 0;
        if !is_paused && !buffer.is_empty() {
            used = session.receive(&buffer, now, output);
            // A read is sized to take about a slice, so this only cuts short one that has found a crowd.
            self.flush(session, now + 2 * SLICE);
        }
        self.keep_tail(buffer, used);

        self.is_held_up = is_paused || session.status() != Status::Reading;
        self.is_exhausted = self.has_ended && !was_held_up && !self.is_held_up && used == 0;
        (self.used, self.may_hold_more) = (used as u32, used > 0 && !self.tail.is_empty());
        if let handled @ 1.. = if used > 0 { used } else { taken } {
            let most = if taken == wanted { MAX_CHUNK } else { MAX_CHUNK_WHEN_DRAINED };
            self.fit_chunk(handled, now.elapsed(), most, round);
        }
        taken == wanted || self.may_hold_more || self.has_ended
    }

    fn take_buffer(&mut self) -> Vec<u8> {
        let tail = mem::take(&mut self.tail);
        if tail.len() >= LONG_TAIL {
            return tail;
        }
        let mut buffer = SPARE.take();
        buffer.reserve(LONG_TAIL + MAX_CHUNK);
        buffer.extend_from_slice(&tail);
        buffer
    }

    fn keep_tail(&mut self, mut buffer: Vec<u8>, used: usize) {
        if buffer.len() - used >= LONG_TAIL {
            buffer.drain(..used);
            if used > MAX_SPARE {
                buffer.shrink_to(MAX_SPARE);
            }
            self.tail = buffer;
            return;
        }
        self.tail = buffer[used..].to_vec();
        if buffer.capacity() <= MAX_SPARE {
            buffer.clear();
            SPARE.set(buffer);
        }
    }

    /// After a short read tokio knows that the socket is drained, so the next poll asks for a wake with no system call.
    fn read(&mut self, cx: &mut Context<'_>, from: &mut impl Transport, buffer: &mut Vec<u8>, wanted: usize) -> usize {
        let mut taken = 0;
        while taken < wanted && !self.has_ended {
            match from.poll_read(cx, buffer, wanted - taken) {
                Poll::Ready(Ok(0) | Err(_)) => self.has_ended = true,
                Poll::Ready(Ok(count)) => taken += count,
                Poll::Pending => break,
            }
        }
        taken
    }

    fn fit_chunk(&mut self, handled: usize, took: Duration, most: usize, round: Round) {
        let fitting = round.note_read(handled, took);
        if handled >= TELLING_READ.min(self.chunk as usize / 2) || fitting < handled {
            // In steps, since the thread may only have been descheduled, and other publishers may be speeding up too.
            let (least, most) = (MIN_CHUNK.max(self.chunk as usize / 2), most.min(self.chunk as usize * 3 / 2));
            self.chunk = fitting.clamp(least, most) as u32;
        }
    }
}

/// Returns how much of `wanted` there is room for. A buffer is filled before it grows.
fn make_room(buffer: &mut Vec<u8>, wanted: usize) -> usize {
    if wanted > 0 && buffer.len() == buffer.capacity() {
        buffer.reserve_exact((GROWTH - 1) * buffer.len());
    }
    wanted.min(buffer.capacity() - buffer.len())
}
