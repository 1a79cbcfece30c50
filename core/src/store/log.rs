//! The end of the log that is still in memory. Appending is a copy under a short lock; the writer does the I/O.

use super::record::{self, Kind};
use super::{Location, Position};
use crate::Message;
use crate::bell::Bell;
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Waker;

/// A buffer of this size is written although nobody waits for it.
const WORTH_WRITING: usize = 1 << 20;
/// While this much waits for the writer, those who add to it are not read.
const CONGESTED: usize = 3 << 20;

pub(crate) struct Log {
    tail: Mutex<Tail>,
    /// The writer cuts a batch only while nobody holds this, and recovery takes a batch whole or not at all.
    gate: RwLock<()>,
    synced: AtomicU64,
    congested: AtomicBool,
    pub bell: Bell,
}

struct Tail {
    buffer: Vec<u8>,
    /// The position of the buffer's first byte.
    start: Position,
    /// Bodies before this may be collected unless a checkpoint saw them in use, so nothing new may refer to them.
    floor: Position,
    change_bytes: u64,
    waiters: Vec<(Position, Waker)>,
}

impl Tail {
    fn end(&self) -> Position {
        self.start + self.buffer.len() as u64
    }
}

/// How soon the writer should act.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    Nothing,
    Soon,
    Now,
}

impl Log {
    pub fn new(end: Position) -> Log {
        Log {
            tail: Mutex::new(Tail { buffer: Vec::new(), start: end, floor: end, change_bytes: 0, waiters: Vec::new() }),
            gate: RwLock::new(()),
            synced: AtomicU64::new(end),
            congested: AtomicBool::new(false),
            bell: Bell::default(),
        }
    }

    pub fn append(&self) -> Appender<'_> {
        let tail = self.tail.lock();
        Appender { log: self, length_before: tail.buffer.len(), tail }
    }

    /// Returns where each message is, writing those that are not in the log yet.
    pub fn store(&self, messages: &[Message]) -> Vec<Location> {
        let mut appender = self.append();
        let store = |message: &Message| Location {
            position: appender.body(message),
            size: Location::size_for(message.stored_size()),
        };
        messages.iter().map(store).collect()
    }

    /// All that is appended while the guard lives survives a crash together. Take it before any other lock, once.
    pub fn atomically(&self) -> RwLockReadGuard<'_, ()> {
        self.gate.read()
    }

    pub fn end(&self) -> Position {
        self.tail.lock().end()
    }

    /// The bytes of changes appended since the start: what a replay would have to apply.
    pub fn change_bytes(&self) -> u64 {
        self.tail.lock().change_bytes
    }

    /// Returns the position from which a checkpoint that starts now is replayed.
    pub fn begin_checkpoint(&self) -> Position {
        let mut tail = self.tail.lock();
        tail.floor = tail.end();
        tail.floor
    }

    #[inline]
    pub fn synced(&self) -> Position {
        self.synced.load(Ordering::Acquire)
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.congested.load(Ordering::Relaxed)
    }

    /// Returns whether the log is synced up to `position`. If not, it hurries, and wakes `waker` when it is.
    pub fn sync_to(&self, position: Position, waker: &Waker) -> bool {
        let mut tail = self.tail.lock();
        if self.synced() >= position {
            return true;
        }
        tail.waiters.push((position, waker.clone()));
        drop(tail);
        self.bell.ring();
        false
    }

    pub fn urgency(&self) -> Urgency {
        let tail = self.tail.lock();
        match tail.buffer.len() {
            _ if !tail.waiters.is_empty() => Urgency::Now,
            0 => Urgency::Nothing,
            1..WORTH_WRITING => Urgency::Soon,
            _ => Urgency::Now,
        }
    }

    /// Ends the batch with a commit record and swaps it with the empty `batch`. Returns its position.
    pub(super) fn cut(&self, batch: &mut Vec<u8>) -> Position {
        let _alone = self.gate.write();
        let mut tail = self.tail.lock();
        let start = tail.start;
        record::begin(Kind::Commit, size_of::<Position>(), &mut tail.buffer);
        tail.buffer.extend_from_slice(&start.to_le_bytes());
        tail.start = tail.end();
        std::mem::swap(&mut tail.buffer, batch);
        self.congested.store(false, Ordering::Relaxed);
        start
    }

    pub(super) fn mark_synced(&self, position: Position) {
        let mut tail = self.tail.lock();
        self.synced.store(position, Ordering::Release);
        let due: Vec<_> = tail.waiters.extract_if(.., |(awaited, _)| *awaited <= position).collect();
        drop(tail);
        due.into_iter().for_each(|(_, waker)| waker.wake());
    }

    pub(super) fn release_buffer(&self) {
        self.tail.lock().buffer.shrink_to_fit();
    }
}

/// The lock on the end of the log. No other lock is taken while it is held.
pub(crate) struct Appender<'a> {
    log: &'a Log,
    tail: MutexGuard<'a, Tail>,
    length_before: usize,
}

impl Appender<'_> {
    pub fn end(&self) -> Position {
        self.tail.end()
    }

    /// Returns where the message is, writing it unless another queue just did.
    #[inline]
    pub fn body(&mut self, message: &Message) -> Position {
        if message.stored_at() < self.tail.floor {
            message.set_stored_at(self.end());
            record::begin(Kind::Body, message.stored_size(), &mut self.tail.buffer);
            message.write_stored(&mut self.tail.buffer);
        }
        message.stored_at()
    }

    pub fn page(&mut self, page: &[u8]) -> Location {
        let location = Location { position: self.end(), size: Location::size_for(page.len()) };
        self.twice([Kind::Page, Kind::Page], page);
        location
    }

    pub fn change(&mut self, change: &[u8]) {
        self.tail.change_bytes += change.len() as u64;
        self.twice([Kind::Change, Kind::Copy], change);
    }

    fn twice(&mut self, kinds: [Kind; 2], payload: &[u8]) {
        for kind in kinds {
            record::begin(kind, payload.len(), &mut self.tail.buffer);
            self.tail.buffer.extend_from_slice(payload);
        }
    }
}

impl Drop for Appender<'_> {
    fn drop(&mut self) {
        let passed = |mark| self.length_before < mark && mark <= self.tail.buffer.len();
        if passed(CONGESTED) {
            self.log.congested.store(true, Ordering::Relaxed);
        }
        if passed(1) || passed(WORTH_WRITING) {
            self.log.bell.ring();
        }
    }
}
