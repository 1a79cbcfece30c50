//! A queue as a deterministic state machine: commands and the time go in, [`Effects`] come out. It does no I/O and
//! takes no lock.

mod consume;
mod enqueue;
mod inspect;
mod memory;
mod moving;
mod outbox;
mod replay;
mod settle;
mod snapshot;
mod watch;

#[cfg(test)]
mod tests;

pub(crate) use consume::{Refusal, Taken};
pub(crate) use memory::Squeeze;
pub(crate) use replay::{ReadPage, Replay};
pub(crate) use snapshot::Roots;

use super::backlog::Backlog;
use super::consumers::{ConsumerKey, Consumers};
use super::effects::{Change, Effects, Load};
use super::entry::{Entry, Fate, deadline_after};
use super::hand::Hand;
use super::lane::Wanted;
use super::rules::{Overflow, Rules};
use crate::clock::{Millis, NEVER};
use crate::ledger::Ledger;
use crate::{CancelReason, QueueRole};
use std::collections::BTreeMap;
use std::collections::vec_deque::Drain;
use std::sync::Arc;

/// Entries that are held for a retry are indexed in memory. At this many, no new ones are dealt.
const MAX_HELD: usize = 200_000;

/// What a queue is from its declaration on.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Nature {
    pub is_stored: bool,
    /// Treats every message as persistent.
    pub stores_all: bool,
    pub auto_delete: bool,
    pub role: QueueRole,
}

impl Nature {
    /// Whether it is an auto-delete queue that a stop of the broker does not end.
    pub fn auto_deletes_but_outlasts_a_stop(self) -> bool {
        self.auto_delete && self.is_stored && !self.role.is_subscriber()
    }

    /// Whether a message outlives a restart here.
    #[inline]
    pub fn keeps(self, is_persistent: bool) -> bool {
        self.is_stored && (is_persistent || self.stores_all)
    }
}

#[derive(Debug)]
pub(crate) struct State {
    nature: Nature,
    rules: Arc<Rules>,
    ready: Backlog,
    consumers: Consumers,
    /// By receipt, which counts the deliveries that need an ack.
    unsettled: Ledger<Unsettled>,
    /// The bytes of the messages in `unsettled` and held that are in memory.
    aside_resident: usize,
    rare: Option<Box<Rare>>,
    next_sequence: u64,
    next_receipt: u64,
    /// Of the entries below this, only durable ones exist: it was `next_sequence` at the last start.
    restarted_at: u64,
    /// Entries below this may have been sent before a crash.
    redelivered_below: u64,
    /// [`NEVER`] while it has consumers.
    unused_since: Millis,
    /// No consumer's time to settle runs out before this.
    timeout_due: Millis,
    is_loading_page: bool,
    is_deleted: bool,
    pub counters: Counters,
}

#[derive(Debug)]
struct Unsettled {
    entry: Entry,
    consumer: ConsumerKey,
    times_out_at: Millis,
}

/// What most queues never need.
#[derive(Debug, Default)]
struct Rare {
    /// Waiting for a retry, by due time and sequence.
    held: BTreeMap<(Millis, u64), Entry>,
    outbox: Backlog,
    outgoing: Hand,
    /// Somebody is publishing the front of `outgoing`.
    is_forwarding: bool,
    watches: Vec<watch::Watch>,
    /// See [`Change::Consumed`].
    consumed_at: Millis,
}

/// Since the broker started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Counters {
    pub received: u64,
    pub delivered: u64,
    pub redelivered: u64,
    pub acked: u64,
    pub shed: u64,
}

impl State {
    pub fn new(nature: Nature, rules: Arc<Rules>, now: Millis) -> State {
        State {
            nature,
            rules,
            ready: Backlog::default(),
            consumers: Consumers::default(),
            unsettled: Ledger::default(),
            aside_resident: 0,
            rare: None,
            next_sequence: 0,
            next_receipt: 0,
            restarted_at: 0,
            redelivered_below: 0,
            unused_since: now,
            timeout_due: NEVER,

            is_loading_page: false,
            is_deleted: false,
            counters: Counters::default(),
        }
    }

    /// Gives a state that was replayed what only its declaration knows.
    pub fn declared(self, nature: Nature, rules: Arc<Rules>) -> State {
        State { nature, rules, ..self }
    }

    pub fn rules(&self) -> &Arc<Rules> {
        &self.rules
    }

    pub fn is_deleted(&self) -> bool {
        self.is_deleted
    }

    pub fn consumer_count(&self) -> u32 {
        self.consumers.count()
    }

    /// Messages that no consumer has, those held for a retry included.
    pub fn ready_count(&self) -> u64 {
        self.ready.tally().count + self.held_count() as u64
    }

    pub fn ready_bytes(&self) -> u64 {
        self.ready.tally().bytes
    }

    /// Messages that are on their way to a consumer, or that it has yet to settle.
    pub fn unsettled_count(&self) -> u64 {
        (self.unsettled.len() + self.dealt().count()) as u64
    }

    fn dealt(&self) -> impl Iterator<Item = &Entry> {
        self.consumers.all.iter().flat_map(|(_, consumer)| consumer.hand.entries())
    }

    fn held_count(&self) -> usize {
        self.rare.as_ref().map_or(0, |rare| rare.held.len())
    }

    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub fn set_rules(&mut self, rules: Arc<Rules>, now: Millis, effects: &mut Effects) {
        self.rules = rules;
        self.touch(now, effects);
    }

    /// Counts as a use of the queue, and brings it up to date.
    pub fn touch(&mut self, now: Millis, effects: &mut Effects) {
        self.note_use(now, effects);
        self.advance(now, effects);
    }

    /// Like [`State::touch`], unless it is overdue: however late its timer is, asking for it won't bring it back.
    pub fn revisit(&mut self, now: Millis, effects: &mut Effects) {
        if self.abandoned_at() <= now { self.delete(effects) } else { self.touch(now, effects) }
    }

    fn note_use(&mut self, now: Millis, effects: &mut Effects) {
        self.unused_since = if self.consumers.count() == 0 { now } else { NEVER };
        if self.nature.is_stored && self.rules.expires.is_some() {
            effects.changes.push(Change::UnusedSince(Some(self.unused_since).filter(|since| *since != NEVER)));
        }
    }

    /// When [`State::tick`] is next due.
    pub fn deadline(&self) -> Millis {
        let expiry = if self.is_loading_page { NEVER } else { self.ready.due() };
        let retry = self.rare.as_ref().and_then(|rare| rare.held.first_key_value()).map_or(NEVER, |(key, _)| key.0);
        expiry.min(retry).min(self.timeout_due).min(self.abandoned_at()).min(self.first_lapse())
    }

    fn abandoned_at(&self) -> Millis {
        let holds_delayed = self.nature.role == QueueRole::Delay && (!self.ready.is_empty() || self.has_outgoing());
        match self.rules.expires {
            Some(expires) if !holds_delayed && !self.is_deleted => deadline_after(self.unused_since, expires),
            _ => NEVER,
        }
    }

    pub fn tick(&mut self, now: Millis, effects: &mut Effects) {
        if self.abandoned_at() <= now {
            return self.delete(effects);
        }
        self.drop_lapsed_watches(now);
        if self.timeout_due <= now {
            self.cancel_late_consumers(now, effects);
        }
        while let Some(first) = self.rare.as_mut().and_then(|rare| rare.held.first_entry())
            && first.key().0 <= now
        {
            let entry = first.remove();
            self.aside_resident -= entry.resident();
            self.ready.restore(entry);
        }
        self.advance(now, effects);
    }

    /// Does all that can be done after a command: expires, deals, trims, and feeds the outbox.
    fn advance(&mut self, now: Millis, effects: &mut Effects) {
        if !self.ready.is_empty() {
            // Dealing comes first in asking for a page, so that a long search for expired entries can't starve it.
            let dealing = self.deal(now, effects);
            let expiring = if self.ready.due() <= now { self.expire(now, effects) } else { Ok(()) };
            // Trimming comes last, so that no live message makes room for an expired one.
            let trimming = self.trim(effects);
            self.request_page(dealing.and(trimming).and(expiring), effects);
        }
        if self.rare.is_some() {
            self.feed_outbox(effects);
        }
    }

    fn request_page(&mut self, outcome: Result<(), Wanted>, effects: &mut Effects) {
        if let Err(wanted) = outcome
            && !std::mem::replace(&mut self.is_loading_page, true)
        {
            effects.loads.push(Load::Page(wanted));
        }
    }

    fn can_deal(&self) -> bool {
        self.consumers.anyone_can_take() && self.held_count() < MAX_HELD
    }

    fn deal(&mut self, now: Millis, effects: &mut Effects) -> Result<(), Wanted> {
        let expected = self.ready.tally().count as usize;
        while self.can_deal()
            && let Some(lane) = self.ready.lanes().first()
        {
            let stretch = self.consumers.measure(lane.front(), |entry| entry.deadline > now);
            if stretch.count > 0 {
                let deal = |entries: Drain<'_, Entry>| self.consumers.deal_stretch(stretch, entries, effects);
                self.ready.in_lane(lane.key, |lane| lane.take_front(stretch.count, deal));
                continue;
            }
            let Some(entry) = self.ready.pop()? else { break };
            if entry.deadline <= now {
                self.bury(entry, Fate::Expired, effects);
            } else {
                self.consumers.deal(entry, expected, effects);
            }
        }
        Ok(())
    }

    fn trim(&mut self, effects: &mut Effects) -> Result<(), Wanted> {
        while self.rules.has_length_limit()
            && self.rules.overflow == Overflow::DropHead
            && self.rules.is_exceeded_by(self.ready.tally().count, self.ready_bytes())
            && let Some(entry) = self.ready.pop()?
        {
            self.bury(entry, Fate::TooMany, effects);
        }
        Ok(())
    }

    fn expire(&mut self, now: Millis, effects: &mut Effects) -> Result<(), Wanted> {
        let mut expired = Vec::new();
        let outcome = self.ready.expire(now, &mut expired);
        expired.sort_by_key(|entry| (entry.deadline, entry.sequence));
        expired.into_iter().for_each(|entry| self.bury(entry, Fate::Expired, effects));
        outcome
    }

    /// Drops what no consumer has, and returns how many messages that was.
    pub fn purge(&mut self, effects: &mut Effects) -> u64 {
        let count = self.ready_count();
        self.ready = Backlog::default();
        if let Some(rare) = &mut self.rare {
            self.aside_resident -= std::mem::take(&mut rare.held).values().map(Entry::resident).sum::<usize>();
        }
        effects.freed_disk = true;
        if self.nature.is_stored {
            effects.changes.push(Change::Purged);
            let mut spared: Vec<_> =
                self.unsettled.values().map(|unsettled| &unsettled.entry).chain(self.dealt()).collect();
            spared.sort_by_key(|entry| entry.sequence);
            spared.into_iter().for_each(|entry| effects.added(entry));
        }
        count
    }

    /// Drops everything but the outbox, whose messages have already left.
    pub fn delete(&mut self, effects: &mut Effects) {
        for key in self.consumers.subscribed() {
            self.cancel(key, CancelReason::QueueDeleted, effects);
        }
        self.nature.is_stored = false;
        self.purge(effects);
        (self.unsettled, self.aside_resident, self.timeout_due) = (Ledger::default(), 0, NEVER);
        self.is_deleted = true;
    }
}
