//! A broker with one channel, and no sockets.

use divan::Bencher;
use divan::counter::ItemsCount;
use std::task::{Poll, Waker};
use tempfile::TempDir;
use trivium_core::session::Peer;
use trivium_core::*;

/// About what one read from a socket brings.
pub const BATCH: usize = 500;

pub struct Bench {
    pub channel: Channel,
    _directory: TempDir,
}

impl Bench {
    pub fn new() -> Bench {
        // Under the build folder, since /tmp may be in memory, where a sync costs nothing.
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let broker = Broker::open(directory.path(), Settings::default(), Vec::new()).unwrap();
        let peer = Peer::new(([127, 0, 0, 1], 0).into(), Default::default());
        let Poll::Ready(Ok(user)) = broker.login(None, &peer).poll(Waker::noop()) else { panic!("guest is refused") };
        let client = broker.connect(user, DEFAULT_VHOST, Waker::noop().clone()).unwrap();
        Bench { channel: client.open_channel(Waker::noop().clone()), _directory: directory }
    }

    pub fn consume(&mut self, queue: QueueSpec, ack: AckMode) {
        let name = self.channel.declare_queue(queue).unwrap().name;
        self.channel.subscribe(&name, SubscribeOptions { ack, ..Default::default() }).unwrap();
    }

    pub fn bind(&mut self, queue: &str, pattern: &str) {
        let (source, destination) = (TOPIC_EXCHANGE.into(), Destination::Queue(queue.into()));
        let binding = Binding { source, destination, key: pattern.into(), arguments: Table::default(), filter: None };
        assert!(self.channel.bind(binding).unwrap().is_new);
    }

    /// Times a batch from its publishes to its confirms, deliveries and acks.
    pub fn time<'a>(&mut self, bencher: Bencher<'_, '_>, copies: usize, draft: impl Fn(usize) -> Draft<'a>) {
        bencher.counter(ItemsCount::new(BATCH * copies)).bench_local(|| {
            (0..BATCH).for_each(|index| assert!(self.channel.publish(&draft(index), None).unwrap()));
            let stored = self.channel.flush();
            let mut delivered = 0;
            while delivered < BATCH * copies || !self.channel.is_complete(stored) {
                if !self.channel.deliver(|_| delivered += 1) {
                    std::thread::yield_now();
                }
            }
            self.channel.settle(Tags::All, Settlement::Ack).unwrap();
        });
    }
}

pub fn queue(name: &str) -> QueueSpec {
    QueueSpec { name: name.into(), ..QueueSpec::default() }
}

pub fn draft<'a>(exchange: &'a str, key: &'a str, body: &'a [u8]) -> Draft<'a> {
    Draft {
        label: Label { exchange: exchange.as_bytes(), key: key.as_bytes(), ..Label::default() },
        body,
        ..Draft::default()
    }
}
