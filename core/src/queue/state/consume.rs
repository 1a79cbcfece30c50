//! Consumers come, take what they were dealt, and go.

use super::{State, Unsettled};
use crate::clock::{Millis, NEVER};
use crate::queue::consumers::{ConsumerKey, Origin, Standing, Terms};
use crate::queue::effects::Effects;
use crate::queue::entry::{Entry, Fate, deadline_after};
use crate::queue::hand::Needs;
use crate::{CancelReason, Settlement};
use std::collections::BTreeSet;
use std::task::Waker;

/// A message that was dealt in time is still delivered this much later, so that a TTL of zero can work.
const PICK_UP_GRACE: u64 = 250;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Deleted,
    InExclusiveUse,
}

#[derive(Debug, Default)]
pub(crate) struct Taken {
    /// Each has its message.
    pub entries: Vec<Entry>,
    /// Those that need an ack have receipts from this one on.
    pub first_receipt: u64,
    pub reports_delivery_count: bool,
    /// There was more than the credit allowed. The consumer gets nothing until it is resumed.
    pub is_paused: bool,
    pub cancelled: Option<CancelReason>,
}

impl State {
    pub fn subscribe(
        &mut self,
        terms: Terms,
        origin: Origin,
        waker: Waker,
        now: Millis,
        effects: &mut Effects,
    ) -> Result<ConsumerKey, Refusal> {
        let key = self.enrol(terms, origin, waker)?;
        self.touch(now, effects);
        Ok(key)
    }

    /// Adds a consumer, and deals it nothing yet.
    pub fn enrol(&mut self, mut terms: Terms, origin: Origin, waker: Waker) -> Result<ConsumerKey, Refusal> {
        if self.is_deleted {
            return Err(Refusal::Deleted);
        }
        if !terms.is_getter && (self.consumers.has_exclusive || terms.exclusive && self.consumers.count() > 0) {
            return Err(Refusal::InExclusiveUse);
        }
        if terms.timeout == 0 && !terms.is_getter && !terms.is_acked_by_relay {
            terms.timeout = self.rules.consumer_timeout.unwrap_or(0);
        }
        Ok(self.consumers.add(terms, origin, waker, self.rules.single_active_consumer))
    }

    /// Ends a subscription. What it owes stays unsettled. An auto-delete queue goes with its last consumer, and so does
    /// one with an expiry of zero: left to its timer, it could be used again first.
    pub fn unsubscribe(&mut self, key: ConsumerKey, now: Millis, effects: &mut Effects) {
        let is_getter = self.consumers.all[key].terms.is_getter;
        let hand = self.consumers.end(key, Standing::Left);
        self.put_back(hand);
        if (self.nature.auto_delete || self.rules.expires == Some(0)) && !is_getter && self.consumers.count() == 0 {
            self.delete(effects);
        } else {
            self.touch(now, effects);
        }
    }

    pub(super) fn cancel(&mut self, key: ConsumerKey, reason: CancelReason, effects: &mut Effects) {
        let hand = self.consumers.end(key, Standing::Cancelled(reason));
        self.put_back(hand);
        self.consumers.all[key].signal(key, Needs { wake: true, fetch: false }, effects);
    }

    /// For entries that were dealt but never sent.
    fn put_back(&mut self, hand: Vec<Entry>) {
        hand.into_iter().for_each(|entry| self.ready.restore(entry));
    }

    /// Sets a consumer's prefetch, and lets it go on if it was paused.
    pub fn grant_credit(&mut self, key: ConsumerKey, prefetch: u32, now: Millis, effects: &mut Effects) {
        let consumer = &mut self.consumers.all[key];
        (consumer.terms.prefetch, consumer.is_paused) = (prefetch, false);
        if prefetch > 0 && consumer.owed > prefetch {
            let hand = self.consumers.empty_hand(key);
            self.put_back(hand);
        }
        self.consumers.review(key);
        self.advance(now, effects);
    }

    /// Deals no more to a consumer that is about to go. A single active one stays the active one.
    pub fn pause(&mut self, key: ConsumerKey) {
        self.consumers.all[key].is_paused = true;
        let hand = self.consumers.empty_hand(key);
        self.put_back(hand);
        self.consumers.review(key);
    }

    /// Whether a getter that has nothing to take should wait for the disk.
    pub fn is_loading_for(&self, key: ConsumerKey) -> bool {
        !self.consumers.all[key].hand.entries().is_empty() || self.is_loading_page && !self.ready.is_empty()
    }

    /// Hands over a consumer's entries, of which at most `credit` may need an ack.
    pub fn take(&mut self, key: ConsumerKey, credit: usize, now: Millis, effects: &mut Effects) -> Taken {
        let consumer = &mut self.consumers.all[key];
        if let Standing::Cancelled(reason) = consumer.standing {
            return Taken { cancelled: Some(reason), ..Taken::default() };
        }
        let Terms { ack, timeout, .. } = consumer.terms;
        let loaded = &consumer.hand.entries()[..consumer.hand.loaded()];
        let mut needing_ack = loaded.iter().enumerate().filter(|(_, entry)| ack.applies_to(entry));
        let past_credit = (credit < loaded.len()).then(|| needing_ack.nth(credit)).flatten().map(|(index, _)| index);
        let mut entries = consumer.hand.take(past_credit.unwrap_or(loaded.len()));
        consumer.is_paused |= past_credit.is_some();

        let is_stale = |entry: &Entry| entry.deadline.saturating_add(PICK_UP_GRACE) <= now;
        if entries.iter().any(is_stale) {
            for entry in entries.extract_if(.., |entry| is_stale(entry)) {
                self.consumers.all[key].owed -= u32::from(ack.applies_to(&entry));
                self.bury(entry, Fate::Expired, effects);
            }
        }
        let first_receipt = self.next_receipt;
        let times_out_at = if timeout == 0 { NEVER } else { deadline_after(now, timeout) };
        if entries.first().is_some_and(|entry| ack.applies_to(entry)) {
            self.unsettled.reserve(entries.len());
        }
        for entry in &mut entries {
            entry.redelivered |= entry.sequence < self.redelivered_below;
            self.counters.redelivered += u64::from(entry.redelivered);
            if ack.applies_to(entry) {
                self.aside_resident += entry.resident();
                self.unsettled.push(
                    self.next_receipt,
                    Unsettled { entry: Entry { redelivered: true, ..entry.clone() }, consumer: key, times_out_at },
                );
                self.next_receipt += 1;
                self.timeout_due = self.timeout_due.min(times_out_at);
            } else {
                effects.removed(entry);
            }
        }
        self.counters.delivered += entries.len() as u64;

        if past_credit.is_some() {
            let hand = self.consumers.empty_hand(key);
            self.put_back(hand);
        }
        // A getter that has its message wants no second one.
        self.consumers.all[key].is_paused |= self.consumers.all[key].terms.is_getter && !entries.is_empty();
        self.consumers.review(key);
        self.advance(now, effects);
        let reports_delivery_count = self.rules.reports_delivery_count();
        Taken { entries, first_receipt, reports_delivery_count, is_paused: past_credit.is_some(), cancelled: None }
    }

    /// Takes back all that they hold, without waiting for them to hear of it: they may not be reading.
    pub(super) fn cancel_late_consumers(&mut self, now: Millis, effects: &mut Effects) {
        let overdue = self.unsettled.values().filter(|unsettled| unsettled.times_out_at <= now);
        let late: BTreeSet<_> = overdue.map(|unsettled| unsettled.consumer).collect();
        for &key in &late {
            let consumer = &self.consumers.all[key];
            if consumer.standing == Standing::Subscribed {
                self.cancel(key, CancelReason::AckTimeout(consumer.terms.timeout), effects);
            }
        }
        let held = self.unsettled.iter_from(0).filter(|(_, unsettled)| late.contains(&unsettled.consumer));
        let failed: Vec<_> = held.map(|(receipt, _)| (receipt, Settlement::Fail)).collect();
        self.settle(failed.into_iter(), now, effects);
        self.timeout_due = self.unsettled.values().map(|unsettled| unsettled.times_out_at).min().unwrap_or(NEVER);
    }
}
