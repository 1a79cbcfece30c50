//! Reads pages and messages for queues, so that no connection ever waits in a system call for the disk.

use crate::Message;
use crate::bell::Bell;
use crate::node::Node;
use crate::queue::{Load, Queue};
use crate::store::{Location, Position, Reader};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::Duration;

/// How long it keeps its buffer without work, and waits after a failed read.
const PAUSE: Duration = Duration::from_millis(250);

const WORTH_SHARING: u32 = 128 << 10;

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
    /// Large messages that it has read and that are still in use, so that a thousand subscribers share one copy.
    shared: HashMap<Position, Message>,
    /// The position for which the log will ring the bell.
    awaited: Position,
    is_failing: bool,
}

impl<'a> Loader<'a> {
    pub fn new(node: &'a Node) -> Self {
        Loader { node, reader: Reader::new(&node.segments), shared: HashMap::default(), awaited: 0, is_failing: false }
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

    /// Tries each job once, and returns whether it had any, or still shares messages.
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
        self.shared.retain(|_, message| message.is_shared());
        had_jobs || !self.shared.is_empty()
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

    fn read_messages(&mut self, locations: &[Location]) -> io::Result<Vec<Option<Message>>> {
        let mut messages = Vec::with_capacity(locations.len());
        for group in locations.chunk_by(|a, b| a.size.max(b.size) < WORTH_SHARING) {
            let first = group[0];
            match self.shared.get(&first.position) {
                Some(message) => messages.push(Some(message.clone())),
                None => messages.append(&mut self.reader.messages(group)?),
            }
            if let Some(Some(message)) = messages.last().filter(|_| first.size >= WORTH_SHARING) {
                self.shared.insert(first.position, message.clone());
            }
        }
        Ok(messages)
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
                let messages = self.read_messages(&locations)?;
                let read = locations.into_iter().zip(messages);
                queue.run(|state, effects| state.messages_loaded(taker, read, clock.now(), effects));
            }
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use crate::session::Peer;
    use crate::*;
    use std::task::{Poll, Waker};

    #[test]
    fn subscribers_share_a_large_message_that_is_read_from_disk() {
        let directory = tempfile::tempdir().unwrap();
        let broker = Broker::open(directory.path(), Settings::default(), Vec::new()).unwrap();
        let peer = Peer::new(([127, 0, 0, 1], 0).into(), Default::default());
        let Poll::Ready(Ok(user)) = broker.login(None, &peer).poll(Waker::noop()) else { panic!("guest is refused") };
        let client = broker.connect(user, DEFAULT_VHOST, Waker::noop().clone()).unwrap();
        let mut channel = client.open_channel(Waker::noop().clone());
        let label = Label { exchange: b"amq.topic", key: b"firmware", retain: true, ..Label::default() };
        channel.publish(&Draft { label, body: &vec![7; 5 << 20], ..Draft::default() }, None).unwrap();

        let mut receive = || {
            let queue = channel.declare_queue(QueueSpec::default()).unwrap().name;
            let (source, destination) = (TOPIC_EXCHANGE.into(), Destination::Queue(queue.clone()));
            let binding = Binding { source, destination, key: b"#".into(), arguments: Table::default(), filter: None };
            channel.send_retained(&binding).unwrap();
            loop {
                match channel.get(&queue, AckMode::Auto) {
                    Poll::Ready(fetched) => return fetched.unwrap().unwrap().delivery.message,
                    Poll::Pending => std::thread::yield_now(),
                }
            }
        };
        let (first, second) = (receive(), receive());
        assert!(std::ptr::eq(first.body(), second.body()));
    }
}
