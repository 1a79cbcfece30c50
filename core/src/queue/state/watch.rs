//! In a cluster, a topic's new value can reach a subscriber's queue before it reaches the retained messages. So a queue
//! that waits for those watches what else arrives, and never takes an old value after a new one.

use super::State;
use crate::catalog::Id;
use crate::clock::{Millis, NEVER};
use crate::queue::entry::Entry;
use foldhash::HashMap;

/// A subscription may be given up, or its node may go, without a word.
const PATIENCE: Millis = 30_000;

/// For one subscription's retained messages.
#[derive(Debug)]
pub(super) struct Watch {
    id: Id,
    lapses_at: Millis,
    latest: HashMap<Box<[u8]>, Entry>,
}

impl State {
    pub fn start_watch(&mut self, id: Id, now: Millis) {
        self.rare().watches.push(Watch { id, lapses_at: now + PATIENCE, latest: HashMap::default() });
    }

    pub(super) fn first_lapse(&self) -> Millis {
        self.rare.iter().flat_map(|rare| &rare.watches).map(|watch| watch.lapses_at).min().unwrap_or(NEVER)
    }

    pub(super) fn drop_lapsed_watches(&mut self, now: Millis) {
        self.rare.iter_mut().for_each(|rare| rare.watches.retain(|watch| watch.lapses_at > now));
    }

    #[inline]
    pub fn note_new_values(&mut self, arrivals: &[Entry]) {
        for watch in self.rare.iter_mut().flat_map(|rare| &mut rare.watches) {
            for entry in arrivals {
                if let Some(message) = entry.message.as_ref().filter(|message| message.label().retain) {
                    watch.latest.insert(message.key().into(), Entry { retained: true, ..entry.clone() });
                }
            }
        }
    }

    /// Replaces the retained messages that are out of date, and drops those that were deleted. If the watch is gone, as
    /// it is at a new leader, this drops all and returns false.
    pub fn freshen(&mut self, id: Id, portion: &mut Vec<Entry>, is_last: bool, now: Millis) -> bool {
        let watches = &mut self.rare().watches;
        let Some(watch) = watches.iter_mut().find(|watch| watch.id == id) else {
            portion.clear();
            return false;
        };
        portion.retain_mut(|entry| {
            if let Some(latest) = entry.message.as_ref().and_then(|message| watch.latest.get(message.key())) {
                *entry = Entry { qos: latest.qos.min(entry.qos), ..latest.clone() };
            }
            entry.body_size > 0
        });
        watch.lapses_at = now + PATIENCE;
        watches.retain(|watch| watch.id != id || !is_last);
        true
    }
}
