//! In a cluster, a topic's new value can reach a subscriber's queue before it reaches the retained messages. So a queue
//! that waits for those watches what else arrives, and never takes an old value after a new one.

use super::{Entry, Queue, Trace};
use crate::clock::Millis;
use crate::cluster::PATIENCE;
use foldhash::HashMap;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Watch {
    /// The subscriptions whose retained messages are still to come.
    awaited: u32,
    /// When one was last heard of. Its node may go without a word.
    renewed_at: Millis,
    latest: HashMap<Box<[u8]>, Entry>,
}

impl Watch {
    /// Returns whether it goes on.
    #[cold]
    pub fn note(&mut self, arrivals: &[Entry], now: Millis) -> bool {
        for entry in arrivals {
            if let Some(message) = entry.message.as_ref().filter(|message| message.label().retain) {
                self.latest.insert(message.key().into(), Entry { retained: true, ..entry.clone() });
            }
        }
        now < self.renewed_at + PATIENCE.as_millis() as Millis
    }

    /// Returns whether it goes on.
    fn freshen(&mut self, retained: &mut Vec<Entry>, is_last: bool, now: Millis) -> bool {
        retained.retain_mut(|entry| {
            if let Some(latest) = entry.message.as_ref().and_then(|message| self.latest.get(message.key())) {
                *entry = Entry { qos: latest.qos.min(entry.qos), ..latest.clone() };
            }
            entry.body_size > 0
        });
        (self.awaited, self.renewed_at) = (self.awaited - u32::from(is_last), now);
        self.awaited > 0
    }
}

impl Queue {
    /// Starts to watch, until the last portion of one subscription's retained messages.
    pub fn expect_retained(&self, now: Millis) {
        let mut locked = self.locked.lock();
        let watch = locked.watch.get_or_insert_default();
        (watch.awaited, watch.renewed_at) = (watch.awaited + 1, now);
    }

    /// Empties a portion of retained messages into the queue.
    pub fn enqueue_retained(self: &Arc<Self>, portion: &mut Vec<Entry>, is_last: bool, now: Millis) -> Trace {
        let mut locked = self.locked.lock();
        locked.watch.take_if(|watch| !watch.freshen(portion, is_last, now));
        self.take_in(locked, portion, Some(&mut Vec::new()), now)
    }
}
