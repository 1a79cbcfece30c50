//! What a queue keeps in memory, what it moves to disk, and how that comes back.

use super::enqueue::SHED_FROM;
use super::{State, outbox};
use crate::clock::Millis;
use crate::queue::backlog::Backlog;
use crate::queue::effects::{Effects, Taker};
use crate::queue::entry::{Entry, OUTBOX};
use crate::queue::lane::{PAGE_ENTRIES, Paging, Wanted};
use crate::queue::page::{self, Page, Pager};
use crate::store::Location;
use crate::{Message, QueueRole};

/// The messages that a queue keeps while its consumers keep up, and likewise those that they have yet to settle.
const FLOWING_BYTES: usize = 8 << 20;
/// So few messages are no backlog, however large they are.
const FEW: usize = 16;
const FLOWING_ENTRIES: usize = 64 * PAGE_ENTRIES;
/// The messages that it keeps when nobody will want them soon.
const WAITING_BYTES: usize = 256 << 10;

/// How much memory all queues hold together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Squeeze {
    None,
    /// Messages that nobody will want soon go to disk at once.
    Waiting,
    /// So does a subscriber's QoS 0, past what any consumer keeps.
    Sheddable,
    /// All messages that have to wait do.
    All,
    /// So does the whole index, since this queue is not in use.
    Idle,
}

impl State {
    /// The bytes that could be moved to disk.
    pub fn resident(&self) -> usize {
        let of = |backlog: &Backlog| backlog.resident() + backlog.hot_entries() * size_of::<Entry>();
        of(&self.ready) + self.rare.as_ref().map_or(0, |rare| of(&rare.outbox)) + self.aside_resident
    }

    pub fn is_paged(&self) -> bool {
        self.ready.is_paged()
    }

    pub fn spill(&mut self, squeeze: Squeeze, pager: &mut dyn Pager) {
        // Time is what takes from a delay queue.
        let has_takers = self.consumers.count() > 0 || self.nature.role == QueueRole::Delay;
        if !(has_takers && squeeze < Squeeze::Sheddable && self.sheds_before_it_grows()) {
            spill_backlog(&mut self.ready, has_takers, squeeze, pager);
        }
        if let Some(rare) = &mut self.rare {
            spill_backlog(&mut rare.outbox, true, squeeze, pager);
        }
        if self.aside_resident
            > if squeeze >= Squeeze::All { 0 } else { flowing_bytes(self.unsettled.len() + self.held_count()) }
        {
            let unsettled = self.unsettled.values_mut().rev().map(|unsettled| &mut unsettled.entry);
            let held = self.rare.iter_mut().flat_map(|rare| rare.held.values_mut().rev());
            page::evict(unsettled.chain(held), &mut self.aside_resident, pager);
        }
    }

    /// Such a backlog is better kept. In a flood, a subscriber that had to be served from disk would never catch up.
    /// The message that fills it may overshoot; retained messages, which are never shed, may go far past it.
    fn sheds_before_it_grows(&self) -> bool {
        let sheddable = self.ready.tally().sheddable as usize;
        self.nature.role.is_subscriber()
            && (1..SHED_FROM as usize + FLOWING_BYTES).contains(&sheddable)
            && self.ready.resident() <= sheddable + WAITING_BYTES
    }

    pub(super) fn backlog_of(&mut self, lane: u32) -> &mut Backlog {
        if lane == OUTBOX { &mut self.rare().outbox } else { &mut self.ready }
    }

    pub fn insert_page(&mut self, wanted: &Wanted, mut page: Option<Page>) {
        page.iter_mut().for_each(|page| page.keep_survivors(self.restarted_at));
        self.backlog_of(wanted.lane).load(wanted, page);
    }

    pub fn page_loaded(&mut self, wanted: &Wanted, page: Option<Page>, now: Millis, effects: &mut Effects) {
        self.is_loading_page = false;
        let (is_lost, count) = (page.is_none(), self.backlog_of(wanted.lane).tally().count);
        self.insert_page(wanted, page);
        effects.found_damage = is_lost && self.backlog_of(wanted.lane).tally().count < count;
        self.advance(now, effects);
        self.consumers.wake_getters(effects);
    }

    pub fn missing_messages(&self, taker: Taker) -> Vec<Location> {
        let hand = match taker {
            Taker::Consumer(key) => self.consumers.all.get(key).map(|consumer| &consumer.hand),
            Taker::Outbox => self.rare.as_ref().map(|rare| &rare.outgoing),
        };
        hand.map(|hand| hand.missing()).unwrap_or_default()
    }

    pub fn messages_loaded(
        &mut self,
        taker: Taker,
        read: impl Iterator<Item = (Location, Option<Message>)>,
        now: Millis,
        effects: &mut Effects,
    ) {
        let mut lost = Vec::new();
        match taker {
            Taker::Consumer(key) => {
                let Some(consumer) = self.consumers.all.get_mut(key) else { return };
                let needs = consumer.hand.fill(read, &mut lost);
                consumer.signal(key, needs, effects);
                consumer.owed -= lost.iter().filter(|entry| consumer.terms.ack.applies_to(entry)).count() as u32;
                self.consumers.review(key);
            }
            Taker::Outbox => outbox::signal(self.rare().outgoing.fill(read, &mut lost), effects),
        }
        effects.found_damage = !lost.is_empty();
        for entry in lost {
            tracing::error!(position = entry.position, "a message can't be read, and is skipped");
            effects.removed(&entry);
        }
        self.advance(now, effects);
    }
}

fn flowing_bytes(messages: usize) -> usize {
    if messages <= FEW { usize::MAX } else { FLOWING_BYTES }
}

pub(super) fn spill_backlog(backlog: &mut Backlog, has_takers: bool, squeeze: Squeeze, pager: &mut dyn Pager) {
    let is_flowing = has_takers && !backlog.is_paged();
    let (bytes, entries, least_entries) = match squeeze {
        Squeeze::None | Squeeze::Waiting | Squeeze::Sheddable if is_flowing => {
            (flowing_bytes(backlog.tally().count as usize), FLOWING_ENTRIES, PAGE_ENTRIES)
        }
        Squeeze::None => (WAITING_BYTES, 2 * PAGE_ENTRIES, PAGE_ENTRIES),
        Squeeze::Waiting | Squeeze::Sheddable | Squeeze::All => (0, 0, 16),
        Squeeze::Idle => (0, 0, 4),
    };
    if backlog.resident() > bytes || backlog.hot_entries() > entries {
        backlog.spill(Paging { least_entries, even_in_use: squeeze == Squeeze::Idle }, pager);
    }
}
