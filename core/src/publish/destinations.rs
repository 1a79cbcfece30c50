//! The queues that a batch has entries for, and which of them the current message reaches.

use super::Routed;
use crate::catalog::Id;
use crate::clock::Millis;
use crate::queue::{Entry, Queue};
use crate::routing::Route;
use crate::{Filter, Message, Qos};
use foldhash::HashMap;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// With this many entries a batch should be flushed, however little input they came from.
const FULL: usize = 16 * 1024;
/// Finding a queue costs far more than an entry does, so this many messages with one key may share a walk past [`FULL`].
const MESSAGES_PER_WALK: usize = 4;
const MOST_SPARE: usize = MESSAGES_PER_WALK * FULL;
/// How many queues get their entries between two looks at the time.
const QUEUES_AT_ONCE: usize = 64;

thread_local!(static HANDED_OVER: Cell<usize> = const { Cell::new(0) });

/// The bytes that this thread's publishes have brought to queues, counted once for each queue. It wraps around.
pub fn bytes_handed_over() -> usize {
    HANDED_OVER.get()
}

#[derive(Default)]
pub(super) struct Destinations {
    slots: Vec<Slot>,
    by_queue: HashMap<Id, usize>,
    hits: Vec<Hit>,
    staged: usize,
    /// How far `staged` may pass [`FULL`].
    leeway: usize,
    staged_bytes: usize,
    /// Emptied buffers, and the entries that they have room for together.
    spare: Vec<Vec<Entry>>,
    spare_room: usize,
}

struct Slot {
    queue: Arc<Queue>,
    arrivals: Vec<Entry>,
    /// Its place in `hits`, if that has it.
    hit: usize,
    /// The binding by which the last entries came, and how many did.
    route: Option<Arc<Route>>,
    carried: u64,
}

/// The merged options of all the bindings by which a message reaches one queue.
#[derive(Clone, Copy)]
struct Hit {
    slot: usize,
    qos: Qos,
    retain_as_published: bool,
}

impl Slot {
    fn change_route(&mut self, route: Option<&Arc<Route>>) {
        let carried = std::mem::take(&mut self.carried);
        if let Some(last) = std::mem::replace(&mut self.route, route.cloned()) {
            last.carried.fetch_add(carried, Relaxed);
        }
    }
}

impl Destinations {
    #[inline]
    fn slot_of(&mut self, queue: &Arc<Queue>) -> usize {
        // Many keys often lead to one queue.
        match self.slots.last() {
            Some(last) if Arc::ptr_eq(&last.queue, queue) => self.slots.len() - 1,
            _ => self.find_slot(queue),
        }
    }

    fn find_slot(&mut self, queue: &Arc<Queue>) -> usize {
        *self.by_queue.entry(queue.id).or_insert_with(|| {
            let arrivals = self.spare.pop().unwrap_or_default();
            self.spare_room -= arrivals.capacity();
            self.slots.push(Slot { queue: queue.clone(), arrivals, hit: 0, route: None, carried: 0 });
            self.slots.len() - 1
        })
    }

    #[inline]
    pub fn is_full_among(&self, batches: usize) -> bool {
        self.staged * batches >= FULL + self.leeway
    }

    pub fn forget_hits(&mut self) {
        self.hits.clear();
        self.leeway = 0;
    }

    /// Leaves room for a few more messages with the current hits, if those are the first.
    pub fn allow_for_repeats(&mut self) {
        if self.staged == 0 {
            self.leeway = (self.hits.len().min(FULL) * MESSAGES_PER_WALK).saturating_sub(FULL);
        }
    }

    /// The current message reaches this queue, perhaps once more.
    #[inline]
    pub fn hit(&mut self, queue: &Arc<Queue>, by: Option<&Arc<Route>>) {
        let unfiltered = Filter { qos: Qos::ExactlyOnce, ..Filter::default() };
        let Filter { qos, retain_as_published, .. } = by.and_then(|route| route.filter).unwrap_or(unfiltered);
        let index = self.slot_of(queue);
        let slot = &mut self.slots[index];
        if let Some(hit) = self.hits.get_mut(slot.hit).filter(|hit| hit.slot == index) {
            hit.qos = hit.qos.max(qos);
            hit.retain_as_published |= retain_as_published;
            return;
        }
        slot.hit = self.hits.len();
        self.hits.push(Hit { slot: index, qos, retain_as_published });
        if slot.route.as_ref().map(Arc::as_ptr) != by.map(Arc::as_ptr) {
            slot.change_route(by);
        }
    }

    pub fn divert(&mut self, from: &Arc<Queue>, to: &Arc<Queue>) {
        let (from, to) = (self.slot_of(from), self.slot_of(to));
        self.hits.iter_mut().filter(|hit| hit.slot == from).for_each(|hit| hit.slot = to);
    }

    pub fn hits(&self) -> impl Iterator<Item = &Arc<Queue>> + Clone {
        self.hits.iter().map(|hit| &self.slots[hit.slot].queue)
    }

    /// Stages an entry for each hit.
    // Inlined, each entry is written straight into its buffer. Built first and then copied, it stalls the processor.
    #[inline(always)]
    pub fn spread(&mut self, message: Message, ticket: u64, now: Millis) -> Routed {
        let retain = message.label().retain;
        self.staged_bytes += message.stored_size() * self.hits.len();
        let (mut message, mut is_stored) = (Some(message), false);
        for (index, hit) in self.hits.iter().enumerate() {
            let copy = if index + 1 == self.hits.len() { message.take() } else { message.clone() };
            let Some(copy) = copy else { break };
            let slot = &mut self.slots[hit.slot];
            let entry = Entry::new(copy, now);
            is_stored |= slot.queue.nature.keeps(entry.durable) | slot.queue.home().is_some();
            let (qos, retained) = (entry.qos.min(hit.qos), retain && hit.retain_as_published);
            slot.arrivals.push(Entry { sequence: ticket, qos, retained, ..entry });
            slot.carried += 1;
        }
        self.staged += self.hits.len();
        Routed { is_taken: !self.hits.is_empty(), is_stored }
    }

    /// Stages an entry for a queue that is no hit.
    pub fn place(&mut self, queue: &Arc<Queue>, entry: Entry) {
        let slot = self.slot_of(queue);
        self.slots[slot].arrivals.push(entry);
        self.staged += 1;
    }

    /// `take` must drain the entries that it is shown.
    pub fn empty(&mut self, mut take: impl FnMut(&Arc<Queue>, &mut Vec<Entry>)) {
        for slot in self.slots.iter_mut().filter(|slot| !slot.arrivals.is_empty()) {
            take(&slot.queue, &mut slot.arrivals);
        }
        self.count_as_handed_over();
    }

    fn count_as_handed_over(&mut self) {
        self.staged = 0;
        HANDED_OVER.set(HANDED_OVER.get().wrapping_add(std::mem::take(&mut self.staged_bytes)));
    }

    pub fn are_many(&self) -> bool {
        self.slots.len() > QUEUES_AT_ONCE
    }

    /// Like [`Destinations::empty`] for some of the queues, which it forgets, and the hits with them.
    pub fn empty_some(&mut self, mut take: impl FnMut(&Arc<Queue>, &mut Vec<Entry>)) {
        self.forget_hits();
        for _ in 0..QUEUES_AT_ONCE {
            let Some(mut slot) = self.slots.pop() else { break };
            if !slot.arrivals.is_empty() {
                take(&slot.queue, &mut slot.arrivals);
            }
            self.recycle(slot);
        }
        if self.is_unused() {
            self.count_as_handed_over();
        }
    }

    pub fn is_unused(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn arrivals_for(&mut self, queue: &Queue) -> Option<&mut Vec<Entry>> {
        Some(&mut self.slots[*self.by_queue.get(&queue.id)?].arrivals).filter(|arrivals| !arrivals.is_empty())
    }

    pub fn reset(&mut self) {
        while let Some(slot) = self.slots.pop() {
            self.recycle(slot);
        }
        self.forget_hits();
    }

    fn recycle(&mut self, mut slot: Slot) {
        slot.change_route(None);
        // One by one, since clearing costs as much as the largest batch that there ever was.
        self.by_queue.remove(&slot.queue.id);
        if slot.arrivals.capacity() > 0 && self.spare_room + slot.arrivals.capacity() <= MOST_SPARE {
            self.spare_room += slot.arrivals.capacity();
            self.spare.push(slot.arrivals);
        }
    }
}
