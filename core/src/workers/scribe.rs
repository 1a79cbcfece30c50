//! Runs the log's writer, and watches the disk's room.

use super::reserve::{Reserve, Room};
use crate::Shortage;
use crate::node::Node;
use crate::pressure::Level;
use crate::store::{Disk, Space, Writer};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const RETRY: Duration = Duration::from_millis(200);

pub(crate) struct Scribe {
    node: Arc<Node>,
    disk: Arc<dyn Disk>,
    writer: Writer,
    reserve: Reserve,
    /// The free space that no client's first publishes may touch in this shortage.
    kept_back: u64,
    is_failing: bool,
}

impl Scribe {
    pub fn start(node: Arc<Node>, disk: Arc<dyn Disk>, segment_size: u64) -> io::Result<Scribe> {
        let space = space_on(&*disk);
        let mut reserve = Reserve::find(&*disk, space);
        // Even starting takes a little room.
        reserve.tend(&*disk, space.free, node.settings.free_limit_on(space.total), false);
        let writer = Writer::start(node.log.clone(), node.segments.clone(), segment_size)?;
        let mut scribe = Scribe { node, disk, writer, reserve, kept_back: 0, is_failing: false };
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
        let Space { free, total } = space_on(&*self.disk);
        let Room { free, limit, workers_limit } =
            self.reserve.tend(&*self.disk, free, self.node.settings.free_limit_on(total), self.is_failing);
        let level = match self.is_failing {
            _ if free < workers_limit => Level::Exhausted,
            true if self.node.log.is_congested() => Level::Exhausted,
            true => Level::Short,
            false if free < limit => Level::Short,
            false => Level::Enough,
        };

        if level != Level::Enough {
            if !self.node.pressure.is_at(Level::Short, Shortage::Disk) {
                self.node.untidiness.note_garbage();
                // A quarter is for publishers on their way to being held back, which leaves workers their reserve.
                self.kept_back = (free.min(limit) / 4 * 3).max(self.reserve.least_free());
            }
            let unwritten = self.node.log.end() - self.node.log.synced();
            self.node.pressure.allow_disk(free.min(limit).saturating_sub(self.kept_back + unwritten));
        }
        self.node.pressure.set(Shortage::Disk, level);
    }
}

fn space_on(disk: &dyn Disk) -> Space {
    disk.space().unwrap_or(Space { free: u64::MAX, total: u64::MAX })
}
