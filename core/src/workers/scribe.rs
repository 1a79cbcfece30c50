//! Runs the log's writer, and watches the disk's room.

use crate::Shortage;
use crate::node::Node;
use crate::pressure::Level;
use crate::store::{Disk, Writer};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Space that the broker holds, to give up when something else has filled the disk. Acks, a checkpoint and
/// compaction then still have room to free more.
const RESERVE: &str = "reserve";
const RESERVE_SIZE: u64 = 16 << 20;
const RETRY: Duration = Duration::from_millis(200);

pub(crate) struct Scribe {
    node: Arc<Node>,
    disk: Arc<dyn Disk>,
    writer: Writer,
    has_reserve: bool,
    /// The free space that no client's first publishes may touch in this shortage.
    kept_back: u64,
    is_failing: bool,
}

impl Scribe {
    pub fn start(node: Arc<Node>, disk: Arc<dyn Disk>, segment_size: u64) -> io::Result<Scribe> {
        release_reserve(&*disk);
        let writer = Writer::start(node.log.clone(), node.segments.clone(), segment_size)?;
        let mut scribe = Scribe { node, disk, writer, has_reserve: false, kept_back: 0, is_failing: false };
        scribe.watch_disk();
        Ok(scribe)
    }

    pub fn run(&mut self, stop: &AtomicBool) {
        while !stop.load(Ordering::Relaxed) {
            match self.writer.patience() {
                Some(Duration::ZERO) => {
                    if self.commit().is_err() {
                        std::thread::sleep(RETRY);
                    }
                }
                patience if self.node.pressure.is_at(Level::Short, Shortage::Disk) => {
                    self.node.log.bell.wait(patience.or(Some(RETRY)));
                    self.watch_disk();
                }
                patience => self.node.log.bell.wait(patience),
            }
        }
    }

    pub fn commit(&mut self) -> io::Result<()> {
        self.writer.take_batch();
        if !self.node.pressure.is_at(Level::Short, Shortage::Disk) {
            self.node.pressure.wake_waiting();
        }
        let outcome = self.writer.commit();
        if let Err(error) = &outcome
            && !self.is_failing
        {
            tracing::error!(%error, "the log can't be written; nothing that needs it is acknowledged until it can");
        }
        self.is_failing = outcome.is_err();
        self.watch_disk();
        outcome
    }

    fn watch_disk(&mut self) {
        let (free, total) = self.disk.space().map_or((u64::MAX, u64::MAX), |space| (space.free, space.total));
        let limit = self.node.settings.free_limit_on(total);
        let reserve = RESERVE_SIZE.min(total / 8);
        let level = match self.is_failing {
            _ if free < limit / 2 => Level::Exhausted,
            true if self.node.log.is_congested() => Level::Exhausted,
            true => Level::Short,
            false if free < limit => Level::Short,
            false => Level::Enough,
        };
        let free = self.tend_reserve(reserve, free, limit);
        if level != Level::Enough {
            if !self.node.pressure.is_at(Level::Short, Shortage::Disk) {
                self.node.untidiness.note_garbage();
                // A quarter is for publishers on their way to being held back, which leaves workers their reserve.
                self.kept_back = (free.min(limit) / 4 * 3).max(reserve / 2);
            }
            let unwritten = self.node.log.end() - self.node.log.synced();
            self.node.pressure.allow_disk(free.min(limit).saturating_sub(self.kept_back + unwritten));
        }
        self.node.pressure.set(Shortage::Disk, level);
    }

    /// Gives the reserve up or takes it, and returns what is free then.
    fn tend_reserve(&mut self, size: u64, free: u64, limit: u64) -> u64 {
        if self.has_reserve && (self.is_failing || free < size / 2) {
            release_reserve(&*self.disk);
            self.has_reserve = false;
            return free.saturating_add(size);
        }
        if !self.has_reserve && !self.is_failing && free.saturating_sub(limit) > 2 * size {
            self.has_reserve = true;
            if let Err(error) = self.disk.create(RESERVE).and_then(|file| file.allocate(size)) {
                tracing::debug!(%error, "no disk space is held in reserve");
            }
        }
        free
    }
}

impl Drop for Scribe {
    fn drop(&mut self) {
        release_reserve(&*self.disk);
    }
}

fn release_reserve(disk: &dyn Disk) {
    // It may not be there, and nothing depends on it.
    disk.remove(RESERVE).ok();
}
