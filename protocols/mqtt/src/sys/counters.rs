//! What all connections add to, once for each batch.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What one connection did in one batch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub bytes_received: u64,
    pub bytes_sent: u64,
    pub packets_received: u64,
    pub packets_sent: u64,
    pub publishes_received: u64,
    pub publishes_sent: u64,
    pub payload_received: u64,
    pub payload_sent: u64,
}

/// The topic of each total under `$SYS/broker`, and that of its rate under `$SYS/broker/load` if it has one.
pub const NAMES: [(&str, Option<&str>); 8] = [
    ("bytes/received", Some("bytes/received")),
    ("bytes/sent", Some("bytes/sent")),
    ("messages/received", Some("messages/received")),
    ("messages/sent", Some("messages/sent")),
    ("publish/messages/received", Some("publish/received")),
    ("publish/messages/sent", Some("publish/sent")),
    ("publish/bytes/received", None),
    ("publish/bytes/sent", None),
];

impl Traffic {
    #[inline]
    pub fn count_publish_sent(&mut self, payload_size: usize) {
        self.packets_sent += 1;
        self.publishes_sent += 1;
        self.payload_sent += payload_size as u64;
    }

    /// In the order of [`NAMES`].
    #[inline]
    fn counts(&self) -> [u64; NAMES.len()] {
        [
            self.bytes_received,
            self.bytes_sent,
            self.packets_received,
            self.packets_sent,
            self.publishes_received,
            self.publishes_sent,
            self.payload_received,
            self.payload_sent,
        ]
    }
}

#[derive(Default)]
pub struct Counters([AtomicU64; NAMES.len()]);

impl Counters {
    #[inline]
    pub fn add(&self, traffic: &Traffic) {
        for (counter, count) in self.0.iter().zip(traffic.counts()).filter(|(_, count)| *count > 0) {
            counter.fetch_add(count, Relaxed);
        }
    }

    pub fn read(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|counter| counter.load(Relaxed))
    }
}
