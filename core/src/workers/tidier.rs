//! Writes checkpoints, and gives back the disk space that they show to be unused.

use crate::Shortage;
use crate::bell::Bell;
use crate::broker::{Shared, Snapshot};
use crate::pressure::Level;
use crate::queue::{Page, Roots};
use crate::store::{Location, Position, Reader, Segments, Usage, compact};
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;
use std::time::{Duration, Instant};

/// A checkpoint is due once a replay would read this much, or apply this much of changes.
const MAX_TAIL: u64 = 256 << 20;
const MAX_CHANGES: u64 = 8 << 20;
const LEAST_PAUSE: Duration = Duration::from_secs(2);
/// The pause after a round, in multiples of the time that it took to find what is in use.
const RESTRAINT: u32 = 30;
const TICK: Duration = Duration::from_millis(100);
/// The segment being written is closed early, to be collected, from this size on.
const WORTH_CLOSING: u64 = 256 << 10;

/// Whether a round would find anything to do.
#[derive(Default)]
pub(crate) struct Untidiness {
    has_writes: AtomicBool,
    has_garbage: AtomicBool,
    pub bell: Arc<Bell>,
}

impl Untidiness {
    #[inline]
    pub fn note_write(&self) {
        if !self.has_writes.load(Relaxed) {
            self.has_writes.store(true, Relaxed);
            self.bell.ring();
        }
    }

    #[inline]
    pub fn note_garbage(&self) {
        if !self.has_garbage.load(Relaxed) {
            self.has_garbage.store(true, Relaxed);
        }
        self.note_write();
    }
}

pub(crate) struct Tidier<'a> {
    broker: &'a Shared,
    /// The log's end, and its count of changes, past which a checkpoint can't wait.
    tail_limits: (Position, u64),
    /// The log's count of changes at the last collection.
    collected_changes: u64,
    last_round: Instant,
    pause: Duration,
}

impl<'a> Tidier<'a> {
    pub fn new(broker: &'a Shared) -> Self {
        let tail_limits = (broker.node.log.end() + MAX_TAIL, MAX_CHANGES);
        Tidier { broker, tail_limits, collected_changes: 0, last_round: Instant::now(), pause: LEAST_PAUSE }
    }

    pub fn run(&mut self, stop: &AtomicBool) {
        let node = &self.broker.node;
        while !stop.load(Relaxed) {
            let has_writes = node.untidiness.has_writes.load(Relaxed);
            let is_short = node.pressure.is_at(Level::Short, Shortage::Disk);
            let is_rested = self.last_round.elapsed() >= if is_short { self.pause / 10 } else { self.pause };
            let tail_is_long = node.log.end() > self.tail_limits.0 || node.log.change_bytes() > self.tail_limits.1;
            if !has_writes || !is_rested && !tail_is_long {
                node.untidiness.bell.wait(has_writes.then_some(TICK));
            } else if let Err(error) = self.round(is_rested || self.pause == LEAST_PAUSE, stop) {
                tracing::error!(%error, "a checkpoint or compaction failed, and will be tried again");
                node.untidiness.note_garbage();
                let failed = Instant::now();
                while failed.elapsed() < LEAST_PAUSE && !stop.load(Relaxed) {
                    node.untidiness.bell.wait(Some(TICK));
                }
            }
        }
    }

    fn round(&mut self, may_collect: bool, stop: &AtomicBool) -> io::Result<()> {
        let node = &self.broker.node;
        node.untidiness.has_writes.store(false, Relaxed);
        // A checkpoint makes garbage of the changes before it, even if no message has left.
        let changes = node.log.change_bytes();
        let has_garbage =
            node.untidiness.has_garbage.swap(false, Relaxed) || changes - self.collected_changes > MAX_CHANGES;
        let collects = has_garbage && may_collect;
        if collects {
            self.collected_changes = changes;
        } else if has_garbage {
            node.untidiness.note_garbage();
        }
        let written = node.log.synced();
        if collects && node.segments.last_start().is_some_and(|start| written.saturating_sub(start) > WORTH_CLOSING) {
            node.segments.request_roll();
            while node.segments.wants_roll() && self.await_sync(node.log.synced() + 1, stop) {}
        }
        let started = Instant::now();
        let snapshot = Snapshot::take(self.broker);
        let mut effort = started.elapsed();
        let size = snapshot.size() as u64;
        self.tail_limits = (snapshot.end + MAX_TAIL.max(4 * size), node.log.change_bytes() + MAX_CHANGES.max(size / 2));
        if !self.await_sync(snapshot.end, stop) {
            return Ok(());
        }
        let (keep_from, roots) = snapshot.save(self.broker, false)?;
        if collects {
            effort += self.collect(keep_from, &roots)?;
        }
        if may_collect {
            (self.last_round, self.pause) = (Instant::now(), LEAST_PAUSE.max(effort * RESTRAINT));
        }
        Ok(())
    }

    /// Returns false if the broker stops first.
    fn await_sync(&self, position: Position, stop: &AtomicBool) -> bool {
        let node = &self.broker.node;
        node.log.sync_to(position, &Waker::from(node.untidiness.bell.clone()));
        while node.log.synced() < position && !stop.load(Relaxed) {
            node.untidiness.bell.wait(None);
        }
        !stop.load(Relaxed)
    }

    /// Frees what lies before `limit` and is not reached from `roots`. Returns how long it took to find that.
    pub fn collect(&self, limit: Position, roots: &Roots) -> io::Result<Duration> {
        let node = &self.broker.node;
        let mut usage = Usage::before(limit, &node.segments);
        if usage.is_empty() {
            return Ok(Duration::ZERO);
        }
        let started = Instant::now();
        visit_live(roots, &node.segments, |location| usage.mark(location))?;
        let effort = started.elapsed();
        if usage.sweep(&node.segments)? {
            node.untidiness.note_garbage();
        }
        if !usage.is_empty() {
            let mut live = BTreeSet::new();
            visit_live(roots, &node.segments, |location| live.extend(usage.covers(location).then_some(location)))?;
            compact(&usage, &live, &node.segments)?;
        }
        Ok(effort)
    }
}

fn visit_live(roots: &Roots, segments: &Segments, mut visit: impl FnMut(Location)) -> io::Result<()> {
    roots.messages.iter().copied().for_each(&mut visit);
    let mut reader = Reader::new(segments);
    let mut pages = roots.pages.clone();
    while let Some(location) = pages.pop() {
        [location, location.twin()].into_iter().for_each(&mut visit);
        match reader.page(location)? {
            Some(Page::Entries(entries)) => entries.iter().filter_map(|entry| entry.location()).for_each(&mut visit),
            Some(Page::Runs(runs)) => pages.extend(runs.iter().map(|run| run.location)),
            None => {}
        }
    }
    Ok(())
}
