//! In a cluster, a topic's new value can reach a subscriber's queue before it reaches the retained messages. So a queue
//! that waits for those watches what else arrives, and never takes an old value after a new one.

use super::State;
use crate::clock::Millis;
use crate::queue::entry::Entry;
use foldhash::HashMap;

/// A subscription's node may go without a word.
const PATIENCE: Millis = 30_000;

#[derive(Debug, Default)]
pub(super) struct Watch {
    /// The subscriptions whose retained messages are still to come.
    awaited: u32,
    lapses_at: Millis,
    latest: HashMap<Box<[u8]>, Entry>,
}

impl State {
    /// Starts to watch, until the last portion of one subscription's retained messages.
    pub fn expect_retained(&mut self, now: Millis) {
        let watch = &mut self.rare().watch;
        (watch.awaited, watch.lapses_at) = (watch.awaited + 1, now + PATIENCE);
    }

    fn watch(&mut self, now: Millis) -> Option<&mut Watch> {
        let watch = &mut self.rare.as_mut().filter(|rare| rare.watch.awaited > 0)?.watch;
        if watch.lapses_at <= now {
            *watch = Watch::default();
        }
        Some(watch).filter(|watch| watch.awaited > 0)
    }

    #[inline]
    pub fn note_new_values(&mut self, arrivals: &[Entry], now: Millis) {
        let Some(watch) = self.watch(now) else { return };
        for entry in arrivals {
            if let Some(message) = entry.message.as_ref().filter(|message| message.label().retain) {
                watch.latest.insert(message.key().into(), Entry { retained: true, ..entry.clone() });
            }
        }
    }

    /// Replaces the retained messages that are out of date, and drops those that were deleted.
    pub fn freshen(&mut self, portion: &mut Vec<Entry>, is_last: bool, now: Millis) {
        let Some(watch) = self.watch(now) else { return };
        portion.retain_mut(|entry| {
            if let Some(latest) = entry.message.as_ref().and_then(|message| watch.latest.get(message.key())) {
                *entry = Entry { qos: latest.qos.min(entry.qos), ..latest.clone() };
            }
            entry.body_size > 0
        });
        (watch.awaited, watch.lapses_at) = (watch.awaited - u32::from(is_last), now + PATIENCE);
        if watch.awaited == 0 {
            *watch = Watch::default();
        }
    }
}
