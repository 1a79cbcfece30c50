//! Reads pages and messages for queues, so that no connection ever waits in a system call for the disk.

use crate::bell::Bell;
use crate::node::Node;
use crate::queue::{Load, Queue};
use crate::store::{Position, Reader};
use parking_lot::Mutex;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::Duration;

/// How long it keeps its buffer without work, and waits after a failed read.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct LoadQueue {
    jobs: Mutex<Vec<(Arc<Queue>, Load)>>,
    pub bell: Arc<Bell>,
}

impl LoadQueue {
    pub fn request(&self, queue: Arc<Queue>, load: Load) {
        self.jobs.lock().push((queue, load));
        self.bell.ring();
    }

    pub fn clear(&self) {
        self.jobs.lock().clear();
    }
}

pub(crate) struct Loader<'a> {
    node: &'a Node,
    reader: Reader<'a>,
    /// The position for which the log will ring the bell.
    awaited: Position,
    is_failing: bool,
}

impl<'a> Loader<'a> {
    pub fn new(node: &'a Node) -> Self {
        Loader { node, reader: Reader::new(&node.segments), awaited: 0, is_failing: false }
    }

    pub fn run(node: &Node, stop: &AtomicBool) {
        while !stop.load(Ordering::Relaxed) {
            let mut loader = Loader::new(node);
            while !stop.load(Ordering::Relaxed) && loader.step() {
                node.loads.bell.wait(Some(PAUSE));
            }
            drop(loader);
            node.loads.bell.wait(stop.load(Ordering::Relaxed).then_some(Duration::ZERO));
        }
    }

    /// Tries each job once, and returns whether there was any.
    pub fn step(&mut self) -> bool {
        let mut jobs = std::mem::take(&mut *self.node.loads.jobs.lock());
        let had_jobs = !jobs.is_empty();
        jobs.retain(|(queue, load)| {
            let outcome = self.load(queue, *load);
            if let Err(error) = &outcome
                && !self.is_failing
            {
                tracing::error!(queue = queue.name(), %error, "the log can't be read; trying again");
            }
            self.is_failing |= outcome.is_err();
            !outcome.unwrap_or(false)
        });
        self.node.loads.jobs.lock().append(&mut jobs);
        had_jobs
    }

    /// If not, the bell rings when it is time to ask again.
    fn is_on_disk(&mut self, end: Position) -> bool {
        let synced = self.node.log.synced();
        // One request at a time, or they would pile up for as long as the disk fails.
        if end <= synced || (synced + 1..=end).contains(&self.awaited) {
            return end <= synced;
        }
        self.awaited = end;
        self.node.log.sync_to(end, &Waker::from(self.node.loads.bell.clone()))
    }

    /// Returns whether the job is done.
    fn load(&mut self, queue: &Arc<Queue>, load: Load) -> io::Result<bool> {
        let clock = self.node.clock;
        match load {
            Load::Page(wanted) if self.is_on_disk(wanted.run.location.end()) => {
                let page = self.reader.page(wanted.run.location)?;
                queue.run(|state, effects| state.page_loaded(&wanted, page, clock.now(), effects));
            }
            Load::Page(_) => return Ok(false),
            Load::Messages(taker) => {
                let locations = queue.read(|state| state.missing_messages(taker));
                if !self.is_on_disk(locations.iter().map(|location| location.end()).max().unwrap_or(0)) {
                    return Ok(false);
                }
                let messages = self.reader.messages(&locations)?;
                let read = locations.into_iter().zip(messages);
                queue.run(|state, effects| state.messages_loaded(taker, read, clock.now(), effects));
            }
        }
        Ok(true)
    }
}
