//! What a queue does when it, or one of its consumers, moves between the nodes of a cluster.

use super::{State, Unsettled};
use crate::clock::{Millis, NEVER};
use crate::queue::consumers::{ConsumerKey, Standing};
use crate::queue::effects::{Change, Effects};
use crate::queue::entry::{Entry, deadline_after};
use crate::{CancelReason, MessageId};

impl State {
    /// Whether it should go unless a consumer comes back. One that only had consumers before `since`, when this node
    /// started, may have lost them to an outage of the whole broker, which ends only a subscriber's queue.
    pub fn is_deserted(&self, since: Millis) -> bool {
        let was_consumed = self.rare.as_ref().is_some_and(|rare| rare.consumed_at >= since);
        self.nature.auto_delete && self.consumers.count() == 0 && (was_consumed || self.nature.role.is_subscriber())
    }

    /// See [`Change::Consumed`].
    pub fn note_consumed(&mut self, time: Millis, effects: &mut Effects) {
        if self.nature.auto_deletes_but_outlasts_a_stop() {
            self.rare().consumed_at = time;
            effects.changes.push(Change::Consumed(time));
        }
    }

    /// Keeps it from expiring before `time`.
    pub fn spare_until(&mut self, time: Millis) {
        self.unused_since = self.unused_since.max(time.saturating_sub(self.rules.expires.unwrap_or(time)));
    }

    /// Ends the subscription of a paused consumer that may come back, so the queue stays at least until `spared_until`.
    pub fn lose(&mut self, key: ConsumerKey, now: Millis, spared_until: Millis, effects: &mut Effects) {
        self.consumers.end(key, Standing::Left);
        self.touch(now, effects);
        self.spare_until(spared_until);
    }

    /// Gives a paused consumer its turn back, and deals nothing yet.
    pub fn line_up(&mut self, key: ConsumerKey) {
        self.consumers.all[key].is_paused = false;
        self.consumers.review(key);
    }

    pub fn owner(&self) -> Option<ConsumerKey> {
        self.consumers.subscribed().into_iter().find(|key| self.consumers.all[*key].terms.is_owner)
    }

    /// Cancels a consumer, and takes back what it holds without waiting for it to hear of that.
    pub fn displace(&mut self, key: ConsumerKey, now: Millis, effects: &mut Effects) {
        self.cancel(key, CancelReason::Displaced, effects);
        let held = self.unsettled.iter_from(0).filter(|(_, unsettled)| unsettled.consumer == key);
        let receipts: Vec<_> = held.map(|(receipt, _)| (receipt, true)).collect();
        self.give_back(receipts.into_iter(), now, effects);
    }

    /// The changes that mark what is unsettled as delivered before.
    pub fn delivered(&self) -> Vec<Change> {
        let as_returned = |Entry { lane, sequence, returns, .. }: &Entry| Change::Returned {
            lane: *lane,
            sequence: *sequence,
            returns: *returns,
            held_until: 0,
        };
        self.unsettled.values().map(|unsettled| as_returned(&unsettled.entry)).collect()
    }

    /// Makes messages that a consumer got from an earlier home its own again. Returns a receipt for each that was
    /// still waiting, in memory, unless another consumer has become the single active one.
    pub fn reclaim(
        &mut self,
        key: ConsumerKey,
        held: impl Iterator<Item = MessageId>,
        now: Millis,
    ) -> Vec<Option<u64>> {
        let timeout = self.consumers.all[key].terms.timeout;
        let times_out_at = if timeout == 0 { NEVER } else { deadline_after(now, timeout) };
        let is_active = self.consumers.is_active(key);
        let reclaim = |id| {
            if !is_active {
                return None;
            }
            let entry = Entry { redelivered: true, ..self.find_waiting(id, true).ok()?? };
            self.aside_resident += entry.resident();
            self.consumers.all[key].owed += 1;
            self.timeout_due = self.timeout_due.min(times_out_at);
            self.unsettled.push(self.next_receipt, Unsettled { entry, consumer: key, times_out_at });
            self.next_receipt += 1;
            Some(self.next_receipt - 1)
        };
        held.map(reclaim).collect()
    }

    /// Puts deliveries back as if they had not been made. Each receipt comes with whether its message has been sent.
    pub fn give_back(&mut self, receipts: impl Iterator<Item = (u64, bool)>, now: Millis, effects: &mut Effects) {
        for (receipt, redelivered) in receipts {
            let Some(Unsettled { entry, consumer, .. }) = self.unsettled.remove(receipt) else { continue };
            self.aside_resident -= entry.resident();
            self.consumers.all[consumer].owed -= 1;
            self.consumers.review(consumer);
            if redelivered && entry.durable {
                let Entry { lane, sequence, returns, .. } = entry;
                effects.changes.push(Change::Returned { lane, sequence, returns, held_until: 0 });
            }
            self.ready.restore(Entry { redelivered, ..entry });
        }
        self.advance(now, effects);
    }
}
