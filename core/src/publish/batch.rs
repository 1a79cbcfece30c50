//! Messages that are routed and wait to be handed to their queues together, so that each is locked once.
//!
//! A batch lives for one read from a socket. All in it was sent before it began, so what it has looked up stays
//! good for its whole life, and its caches need no invalidation.

use super::Prepared;
use super::walk::{Visitor, walk};
use crate::catalog::Id;
use crate::clock::Millis;
use crate::message::Annotations;
use crate::queue::{Entry, Queue, Trace, deadline_after};
use crate::routing::{Exchange, Query};
use crate::vhost::{DELAY_QUEUE, Vhost};
use crate::{Error, Filter, Message, Qos, Result, Value};
use foldhash::HashMap;
use std::sync::Arc;

/// With this many entries a batch should be flushed, however little input they came from.
const FULL: usize = 16 * 1024;

#[derive(Default)]
pub(crate) struct Batch {
    pub now: Millis,
    destinations: Destinations,
    /// The last exchange, and the key for which `destinations.hits` is the answer.
    exchange: Option<Arc<Exchange>>,
    key: Vec<u8>,
    hits_are_reusable: bool,
    staged: usize,
    trace: Trace,
}

#[derive(Default)]
struct Destinations {
    slots: Vec<Slot>,
    by_queue: HashMap<Id, usize>,
    /// The queues of the message being routed.
    hits: Vec<Hit>,
    /// Emptied buffers, and the entries that they have room for together.
    spare: Vec<Vec<Entry>>,
    spare_room: usize,
}

struct Slot {
    queue: Arc<Queue>,
    arrivals: Vec<Entry>,
    /// Its place in `hits`, if that has it.
    hit: usize,
}

/// The merged options of all the bindings by which a message reaches one queue.
#[derive(Clone, Copy)]
struct Hit {
    slot: usize,
    qos: Qos,
    retain_as_published: bool,
}

/// Who publishes.
pub(crate) struct Sender<'a> {
    /// Reported back if a queue refuses the message.
    pub ticket: u64,
    /// Whether the message must pass a queue by; it is told if the binding has `no_local`.
    pub avoids: &'a dyn Fn(&Queue, bool) -> bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Routed {
    pub is_taken: bool,
    /// Whether its confirm waits for the log.
    pub is_stored: bool,
}

impl Destinations {
    #[inline]
    fn slot_of(&mut self, queue: &Arc<Queue>) -> usize {
        *self.by_queue.entry(queue.id).or_insert_with(|| {
            let arrivals = self.spare.pop().unwrap_or_default();
            self.spare_room -= arrivals.capacity();
            self.slots.push(Slot { queue: queue.clone(), arrivals, hit: 0 });
            self.slots.len() - 1
        })
    }
}

struct Collector<'a> {
    destinations: &'a mut Destinations,
    sender: &'a Sender<'a>,
    delays: Vec<(String, u64)>,
}

impl Visitor for Collector<'_> {
    #[inline]
    fn queue(&mut self, queue: &Arc<Queue>, filter: Option<Filter>) {
        let Filter { qos, no_local, retain_as_published, .. } =
            filter.unwrap_or(Filter { qos: Qos::ExactlyOnce, ..Filter::default() });
        if (self.sender.avoids)(queue, no_local) {
            return;
        }
        let slot = self.destinations.slot_of(queue);
        let Destinations { slots, hits, .. } = self.destinations;
        match hits.get_mut(slots[slot].hit).filter(|hit| hit.slot == slot) {
            Some(hit) => {
                (hit.qos, hit.retain_as_published) = (hit.qos.max(qos), hit.retain_as_published | retain_as_published)
            }
            None => {
                slots[slot].hit = hits.len();
                hits.push(Hit { slot, qos, retain_as_published });
            }
        }
    }

    fn delay(&mut self, exchange: &Exchange, delay: u64) {
        self.delays.push((exchange.name().into(), delay));
    }
}

impl Batch {
    #[inline]
    pub fn is_full(&self) -> bool {
        self.staged >= FULL
    }

    /// Makes this the exchange for [`Batch::route`].
    #[inline]
    pub fn select(&mut self, vhost: &Vhost, name: &[u8]) -> Result<&Exchange> {
        if self.exchange.take_if(|exchange| exchange.name().as_bytes() != name).is_some() {
            self.hits_are_reusable = false;
        }
        match &mut self.exchange {
            Some(exchange) => Ok(exchange),
            none => Ok(none.insert(vhost.exchange(&String::from_utf8_lossy(name))?)),
        }
    }

    /// Like [`Batch::select`], for a client.
    #[inline]
    pub fn select_public(&mut self, vhost: &Vhost, name: &[u8]) -> Result<()> {
        match self.select(vhost, name)? {
            exchange if exchange.spec.internal => {
                Err(Error::InternalExchange(vhost.resource("exchange", exchange.name())))
            }
            _ => Ok(()),
        }
    }

    /// Stages a client's message.
    #[inline]
    pub fn publish(
        &mut self,
        vhost: &Arc<Vhost>,
        Prepared { message, due }: Prepared,
        sender: &Sender<'_>,
    ) -> Result<Routed> {
        self.select_public(vhost, message.exchange())?;
        if let Some(due) = due {
            return Ok(self.hold(&vhost.delay_queue(DELAY_QUEUE)?, message, due));
        }
        let retained = self.retain(vhost, &message);
        let held = self.route(vhost, &message, sender)?;
        let routed = self.stage(message, sender.ticket);
        Ok(Routed {
            is_taken: routed.is_taken | held.is_taken,
            is_stored: routed.is_stored | held.is_stored | retained,
        })
    }

    /// Returns whether a confirm must wait for it.
    #[inline]
    pub fn retain(&mut self, vhost: &Vhost, message: &Message) -> bool {
        let label = message.label();
        if label.retain {
            self.trace.add(Trace { logged: vhost.retain(message, self.now), used_disk: true, has_outgoing: false });
        }
        label.retain && label.persistent
    }

    /// Stages a message for a delay queue.
    pub fn hold(&mut self, queue: &Arc<Queue>, message: Message, due: Millis) -> Routed {
        let entry = Entry { deadline: due, ..Entry::new(message, self.now) };
        let routed = Routed { is_taken: true, is_stored: entry.durable };
        let slot = self.destinations.slot_of(queue);
        self.destinations.slots[slot].arrivals.push(entry);
        self.staged += 1;
        routed
    }

    /// Finds the queues for [`Batch::stage`], from the selected exchange. It stages only what an exchange delays.
    #[inline]
    pub fn route(&mut self, vhost: &Arc<Vhost>, message: &Message, sender: &Sender<'_>) -> Result<Routed> {
        if self.hits_are_reusable && self.key == message.key() && message.untouched_properties().is_some() {
            return Ok(Routed::default());
        }
        self.route_afresh(vhost, message, sender)
    }

    fn route_afresh(&mut self, vhost: &Arc<Vhost>, message: &Message, sender: &Sender<'_>) -> Result<Routed> {
        self.destinations.hits.clear();
        let Some(exchange) = &self.exchange else { return Ok(Routed::default()) };
        let query = Query::new(message, &vhost.node.formats);
        let copies = message.annotations().map(|annotations| annotations.copies);
        let mut collector = Collector { destinations: &mut self.destinations, sender, delays: Vec::new() };
        walk(vhost, exchange, &query, copies.as_deref().unwrap_or_default(), &mut collector);
        let delays = collector.delays;
        self.hits_are_reusable = query.used_only_the_key() && copies.is_none();
        message.key().clone_into(&mut self.key);

        let mut held = Routed::default();
        for (exchange, delay) in delays {
            // Negated, the header still tells the consumer the delay, and holds the message back no second time.
            let mut annotations =
                Annotations { resumes_at: Some(exchange), ..message.annotations().unwrap_or_default() };
            annotations.headers.set("x-delay", Value::I64(0i64.saturating_sub_unsigned(delay)));
            let due = deadline_after(self.now, delay);
            held = self.hold(
                &vhost.delay_queue(DELAY_QUEUE)?,
                Message::annotated(&message.as_draft(), &annotations, due),
                due,
            );
        }
        Ok(held)
    }

    /// The queues that the last [`Batch::route`] found.
    pub fn hits(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.destinations.hits.iter().map(|hit| &self.destinations.slots[hit.slot].queue)
    }

    /// Gives each of those queues an entry for the message.
    #[inline]
    pub fn stage(&mut self, message: Message, ticket: u64) -> Routed {
        let Destinations { slots, hits, .. } = &mut self.destinations;
        let Some((last, others)) = hits.split_last() else { return Routed::default() };
        let retain = message.label().retain;
        let entry = Entry { sequence: ticket, ..Entry::new(message, self.now) };
        let mut is_stored = false;
        let mut place = |hit: &Hit, entry: Entry| {
            let slot = &mut slots[hit.slot];
            is_stored |= slot.queue.nature.keeps(entry.durable);
            slot.arrivals.push(Entry {
                qos: entry.qos.min(hit.qos),
                retained: retain && hit.retain_as_published,
                ..entry
            });
        };
        others.iter().for_each(|hit| place(hit, entry.clone()));
        place(last, entry);
        self.staged += hits.len();
        Routed { is_taken: true, is_stored }
    }

    /// Hands the staged entries to their queues, and keeps what it has looked up. `refused` gets the tickets of
    /// those that are turned away, and without it none is. `outgoing` gets the queues that have dead letters now.
    pub fn hand_over(&mut self, mut refused: Option<&mut Vec<u64>>, outgoing: &mut Vec<Arc<Queue>>) {
        for Slot { queue, arrivals, .. } in self.destinations.slots.iter_mut().filter(|slot| !slot.arrivals.is_empty())
        {
            let trace = queue.enqueue(arrivals, refused.as_deref_mut(), self.now);
            outgoing.extend(trace.has_outgoing.then(|| queue.clone()));
            self.trace.add(trace);
        }
        self.staged = 0;
    }

    /// Forgets all that it has looked up, and returns what it left behind. Nothing may be staged.
    pub fn finish(&mut self) -> Trace {
        let Destinations { slots, by_queue, hits, spare, spare_room } = &mut self.destinations;
        for Slot { queue, arrivals, .. } in slots.drain(..) {
            // One by one, since clearing costs as much as the largest batch that there ever was.
            by_queue.remove(&queue.id);
            if arrivals.capacity() > 0 && *spare_room + arrivals.capacity() <= 2 * FULL {
                *spare_room += arrivals.capacity();
                spare.push(arrivals);
            }
        }
        hits.clear();
        (self.exchange, self.hits_are_reusable) = (None, false);
        std::mem::take(&mut self.trace)
    }
}
