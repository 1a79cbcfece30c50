//! How entries enter a queue.

use super::State;
use crate::clock::Millis;
use crate::queue::effects::Effects;
use crate::queue::entry::{Entry, Fate, OUTBOX, deadline_after};
use crate::queue::rules::Overflow;
use crate::{CancelReason, Qos, QueueRole};

/// QoS 0 is shed for a subscriber while this many bytes of it wait.
pub(super) const SHED_FROM: u64 = 16 << 20;

impl State {
    /// Whether a limit would turn away a message with a body of this size.
    pub fn would_refuse(&self, body_size: u32) -> bool {
        self.rules.overflow != Overflow::DropHead
            && self.rules.is_exceeded_by(self.ready.tally().count + 1, self.ready_bytes() + u64::from(body_size))
    }

    /// Takes entries in order. Those that it keeps through a restart must be in the log already.
    ///
    /// The tickets of those that a limit turns away go to `refused`. Without that list, none is turned away.
    pub fn enqueue(
        &mut self,
        arrivals: &mut Vec<Entry>,
        mut refused: Option<&mut Vec<u64>>,
        now: Millis,
        effects: &mut Effects,
    ) {
        if self.is_deleted {
            return arrivals.clear();
        }
        let tickets: Vec<_> = match self.rules.overflow {
            Overflow::DropHead => Vec::new(),
            _ => arrivals.iter().map(|entry| entry.sequence).collect(),
        };
        let first = self.next_sequence;
        self.admit(arrivals, now);

        let mut arrivals = arrivals.drain(..);
        while self.ready.is_empty() && self.can_deal() && arrivals.len() > 0 {
            self.consumers.deal_arrivals(&mut arrivals, effects);
        }
        for entry in arrivals {
            if self.must_shed(&entry) {
                self.counters.shed += 1;
            } else if let Some(refused) = refused.as_mut().filter(|_| self.would_refuse(entry.body_size)) {
                refused.push(tickets[(entry.sequence - first) as usize]);
                if self.rules.overflow == Overflow::RejectPublishAndDeadLetter {
                    self.send_away(entry, Fate::TooMany, effects);
                }
            } else {
                effects.added(&entry);
                self.ready.push(entry);
            }
        }
        self.advance(now, effects);
    }

    /// Gives arrivals their place in this queue.
    fn admit(&mut self, arrivals: &mut [Entry], now: Millis) {
        let queue_deadline = self.rules.message_ttl.map_or(Millis::MAX, |ttl| deadline_after(now, ttl));
        let (nature, max_priority) = (self.nature, self.rules.max_priority.into());
        for (entry, sequence) in arrivals.iter_mut().zip(self.next_sequence..) {
            entry.sequence = sequence;
            entry.durable = nature.keeps(entry.durable);
            entry.deadline = entry.deadline.min(queue_deadline);
            entry.lane = match nature.role {
                QueueRole::Delay => lane_of_due_time(entry.deadline, now),
                _ => 255 - entry.lane.min(max_priority),
            };
        }
        self.next_sequence += arrivals.len() as u64;
        self.counters.received += arrivals.len() as u64;
    }

    #[inline]
    fn must_shed(&self, entry: &Entry) -> bool {
        entry.qos == Qos::AtMostOnce
            && self.nature.role.is_subscriber()
            && !entry.retained
            && self.ready.tally().sheddable >= SHED_FROM
    }

    /// Cuts off a subscriber whose queue ends with its connection, once it is `limit` bytes behind.
    pub fn limit_backlog(&mut self, limit: u64, effects: &mut Effects) {
        /// So that empty messages count too.
        const OVERHEAD: u64 = 64;
        let outlives_connection = self.nature.is_stored && !self.nature.auto_delete;
        let tally = self.ready.tally();
        if !self.nature.role.is_subscriber() || outlives_connection || tally.count == 0 {
            return;
        }
        if tally.bytes + tally.count * OVERHEAD > limit {
            for key in self.consumers.subscribed() {
                self.cancel(key, CancelReason::Backlog(limit), effects);
            }
        }
        // A client that reads nothing does not hear of it either, so its queue may stay for long.
        if self.consumers.are_cut_off() {
            self.purge(effects);
        }
    }
}

/// Groups delayed messages by when they are due, the more coarsely the further off that is. There are few lanes,
/// and only the pages of the earliest ones are ever searched.
fn lane_of_due_time(due: Millis, now: Millis) -> u32 {
    let shift = (due.saturating_sub(now) | 1).ilog2().saturating_sub(6);
    u32::try_from(due >> shift << shift >> 10).unwrap_or(u32::MAX).min(OUTBOX - 1)
}
