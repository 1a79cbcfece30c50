//! What becomes of a delivery: it is acked, it comes back, or it dies.

use super::{State, Unsettled};
use crate::clock::Millis;
use crate::queue::effects::{Change, Effects};
use crate::queue::entry::{Entry, Fate, deadline_after};
use crate::{QueueRole, Settlement};

impl State {
    /// Settles deliveries by their receipts. Unknown ones are ignored: the queue may have been deleted.
    pub fn settle(&mut self, settlements: impl Iterator<Item = (u64, Settlement)>, now: Millis, effects: &mut Effects) {
        let mut last_consumer = None;
        for (receipt, settlement) in settlements {
            let Some(Unsettled { entry, consumer, .. }) = self.unsettled.remove(receipt) else { continue };
            self.aside_resident -= entry.resident();
            if let Some(earlier) = last_consumer.replace(consumer).filter(|earlier| *earlier != consumer) {
                self.consumers.review(earlier);
            }
            self.consumers.all[consumer].owed -= 1;
            match settlement {
                Settlement::Ack => {
                    self.counters.acked += 1;
                    effects.removed(&entry);
                }
                Settlement::Reject => self.bury(entry, Fate::Rejected, effects),
                Settlement::Requeue => self.take_back(entry, false, now, effects),
                Settlement::Fail => self.take_back(entry, true, now, effects),
            }
        }
        last_consumer.into_iter().for_each(|consumer| self.consumers.review(consumer));
        self.advance(now, effects);
    }

    fn take_back(&mut self, mut entry: Entry, has_failed: bool, now: Millis, effects: &mut Effects) {
        entry.returns = entry.returns.saturating_add(1);

        if self.rules.delivery_limit.is_some_and(|limit| entry.returns > limit) {
            return self.bury(entry, Fate::DeliveryLimit, effects);
        }
        let retry = self.rules.retry.filter(|retry| if has_failed { retry.after_failure } else { retry.after_return });
        let held_until = retry.map_or(0, |retry| deadline_after(now, retry.delay(entry.returns)).min(entry.deadline));
        if entry.durable {
            let Entry { lane, sequence, returns, .. } = entry;
            effects.changes.push(Change::Returned { lane, sequence, returns, held_until });
        }
        if held_until > now { self.hold(entry, held_until) } else { self.ready.restore(entry) }
    }

    pub(super) fn hold(&mut self, entry: Entry, until: Millis) {
        self.aside_resident += entry.resident();
        self.rare().held.insert((until, entry.sequence), entry);
    }

    /// Ends an entry that no consumer acked.
    pub(super) fn bury(&mut self, entry: Entry, fate: Fate, effects: &mut Effects) {
        effects.removed(&entry);
        self.send_away(entry, fate, effects);
    }

    /// Puts an entry in the outbox, if it has anywhere to go.
    pub(super) fn send_away(&mut self, entry: Entry, fate: Fate, effects: &mut Effects) {
        if self.rules.dead_letter.is_some() || self.nature.role == QueueRole::Delay {
            self.post(entry, fate, effects);
        }
    }
}
