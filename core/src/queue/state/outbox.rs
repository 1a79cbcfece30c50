//! Dead letters and due messages stay with their queue, on disk if need be, until another queue has them.

use super::State;
use crate::Message;
use crate::clock::{Millis, NEVER};
use crate::queue::effects::{Effects, Load, Taker};
use crate::queue::entry::{Entry, Fate, OUTBOX};
use crate::queue::hand::Needs;

impl State {
    pub(super) fn post(&mut self, entry: Entry, fate: Fate, effects: &mut Effects) {
        let entry = Entry { sequence: self.next_sequence, lane: OUTBOX, deadline: NEVER, fate: Some(fate), ..entry };
        self.next_sequence += 1;
        effects.added(&entry);
        self.rare().outbox.push(entry);
    }

    pub(super) fn feed_outbox(&mut self, effects: &mut Effects) {
        let rare = self.rare();
        let expected = rare.outbox.tally().count as usize;
        while rare.outgoing.has_room() {
            match rare.outbox.pop() {
                Ok(Some(entry)) => signal(rare.outgoing.push(entry, expected), effects),
                Ok(None) => break,
                Err(wanted) => return self.request_page(Err(wanted), effects),
            }
        }
    }

    pub fn has_outgoing(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| !rare.outbox.is_empty() || !rare.outgoing.entries().is_empty())
    }

    /// Lends out the front of the outbox, below a sequence. Unless that is nothing, [`State::forwarded`] must follow.
    pub fn begin_forwarding(&mut self, below: u64) -> Vec<(Message, Fate)> {
        let Some(rare) = self.rare.as_mut().filter(|rare| !rare.is_forwarding) else { return Vec::new() };
        let entries = rare.outgoing.entries().iter().take_while(|entry| entry.sequence < below);
        let front: Vec<_> = entries.map_while(|entry| entry.message.clone().zip(entry.fate)).collect();
        rare.is_forwarding = !front.is_empty();
        front
    }

    /// The first `count` of those messages have arrived elsewhere. Returns whether more are ready.
    pub fn forwarded(&mut self, count: usize, now: Millis, effects: &mut Effects) -> bool {
        let rare = self.rare();
        rare.is_forwarding = false;
        rare.outgoing.take(count).iter().for_each(|entry| effects.removed(entry));
        self.advance(now, effects);
        effects.has_outgoing = false;
        self.rare().outgoing.loaded() > 0
    }

    /// Makes all that a delay queue holds in memory due now.
    pub fn release_all(&mut self, effects: &mut Effects) {
        while let Ok(Some(entry)) = self.ready.pop() {
            self.bury(entry, Fate::Expired, effects);
        }
        self.feed_outbox(effects);
    }
}

pub(super) fn signal(needs: Needs, effects: &mut Effects) {
    effects.has_outgoing |= needs.wake;
    if needs.fetch {
        effects.loads.push(Load::Messages(Taker::Outbox));
    }
}
