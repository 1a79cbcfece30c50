//! Messages that are routed and wait to be handed to their queues together, so that each is locked once.
//!
//! A batch lives for one read from a socket. All in it was sent before it began, so what it has looked up stays
//! good for its whole life, and its caches need no invalidation.

use super::Prepared;
use super::destinations::Destinations;
use super::walk::{Visitor, walk};
use crate::clock::Millis;
use crate::cluster::{Home, Parcels, Request};
use crate::message::Annotations;
use crate::node::Node;
use crate::queue::{Entry, Queue, Trace, deadline_after};
use crate::replica::RETAINED;
use crate::routing::{Exchange, Query, Route};
use crate::session::Flushed;
use crate::vhost::{DELAY_QUEUE, Vhost};
use crate::{Error, Message, Result, Value};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

#[derive(Default)]
pub(crate) struct Batch {
    pub now: Millis,
    destinations: Destinations,
    /// The last exchange, and the key for which `destinations.hits` is the answer.
    exchange: Option<Arc<Exchange>>,
    key: Vec<u8>,
    hits_are_reusable: bool,
    /// The messages published to that exchange, and those of them that something took.
    counts: (u64, u64),

    /// Set while that node's [`Remainder`](super::Remainder) has this batch's destinations.
    remainder_at: Option<Arc<Node>>,
    trace: Trace,
    /// What has been handed over to queues whose home is elsewhere. Whoever finishes the batch must send it.
    pub parcels: Parcels,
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
    /// Whether its confirm waits for the log, or for another home.
    pub is_stored: bool,
}

struct Collector<'a> {
    destinations: &'a mut Destinations,
    sender: &'a Sender<'a>,
    delays: Vec<(String, u64)>,
    /// Links count what they carry as they are walked, so such a walk is not reused.
    has_links: bool,
}

impl Visitor for Collector<'_> {
    #[inline]
    fn queue(&mut self, queue: &Arc<Queue>, by: Option<&Arc<Route>>) {
        let no_local = by.and_then(|route| route.filter).is_some_and(|filter| filter.no_local);
        if !(self.sender.avoids)(queue, no_local) {
            self.destinations.hit(queue, by);
        }
    }

    fn link(&mut self, route: &Arc<Route>) {
        route.carried.fetch_add(1, Relaxed);
        self.has_links = true;
    }

    fn delay(&mut self, exchange: &Exchange, delay: u64) {
        self.delays.push((exchange.name().into(), delay));
    }
}

impl Batch {
    /// Whether it has staged its share, if so many batches are flushed together.
    #[inline]
    pub fn is_full_among(&self, batches: usize) -> bool {
        self.destinations.is_full_among(batches)
    }

    /// Makes this the exchange for [`Batch::route`].
    #[inline(always)]
    pub fn select(&mut self, vhost: &Vhost, name: &[u8]) -> Result<&Exchange> {
        if self.exchange.as_ref().is_none_or(|exchange| !same(exchange.name().as_bytes(), name)) {
            self.look_up(vhost, name)?;
        }
        Ok(self.exchange.as_deref().expect("it was just looked up"))
    }

    #[cold]
    fn look_up(&mut self, vhost: &Vhost, name: &[u8]) -> Result<()> {
        self.deselect();
        self.exchange = Some(vhost.exchange(&String::from_utf8_lossy(name))?);
        Ok(())
    }

    fn deselect(&mut self) {
        let (received, routed) = std::mem::take(&mut self.counts);
        if let Some(exchange) = self.exchange.take().filter(|_| received > 0) {
            exchange.received.fetch_add(received, Relaxed);
            exchange.routed.fetch_add(routed, Relaxed);
        }
        self.hits_are_reusable = false;
    }

    /// Like [`Batch::select`], for a client.
    #[inline(always)]
    pub fn select_public(&mut self, vhost: &Vhost, name: &[u8]) -> Result<&Exchange> {
        match self.select(vhost, name)? {
            exchange if exchange.spec.internal => {
                Err(Error::InternalExchange(vhost.resource("exchange", exchange.name())))
            }
            exchange => Ok(exchange),
        }
    }

    /// Stages a client's message.
    #[inline(always)]
    pub fn publish(
        &mut self,
        vhost: &Arc<Vhost>,
        Prepared { message, due }: Prepared,
        sender: &Sender<'_>,
    ) -> Result<Routed> {
        self.select_public(vhost, message.exchange())?;
        if let Some(due) = due {
            self.counts.0 += 1;
            return Ok(self.hold(&vhost.delay_queue(DELAY_QUEUE, None)?, message, due));
        }
        let retained = self.retain(vhost, &message);
        let held = self.route(vhost, &message, sender)?;
        if vhost.taps.want(self.counts.0 == 0)
            && let Some(exchange) = &self.exchange
        {
            vhost.taps.offer(&message, exchange, self.hits());
        }
        let routed = self.stage(message, sender.ticket);
        Ok(Routed {
            is_taken: routed.is_taken | held.is_taken,
            is_stored: routed.is_stored | held.is_stored | retained,
        })
    }

    /// Returns whether a confirm must wait for it.
    #[inline(always)]
    pub fn retain(&mut self, vhost: &Vhost, message: &Message) -> bool {
        let label = message.label();
        if label.retain
            && let Some(cluster) = vhost.cluster()
        {
            self.parcels.epoch.get_or_insert_with(|| cluster.epoch());
            self.parcels.add(Home::Group(RETAINED), Request::Retain(vhost.id, Entry::new(message.clone(), self.now)));
            self.trace.used_disk = true;
        } else if label.retain {
            self.trace.add(Trace { logged: vhost.retain(message, self.now), used_disk: true, has_outgoing: false });
        }
        label.retain && label.persistent
    }

    /// Stages a message for a delay queue.
    pub fn hold(&mut self, queue: &Arc<Queue>, message: Message, due: Millis) -> Routed {
        let entry = Entry { deadline: due, ..Entry::new(message, self.now) };
        let routed = Routed { is_taken: true, is_stored: entry.durable || queue.home().is_some() };
        self.destinations.place(queue, entry);
        routed
    }

    /// Finds the queues for [`Batch::stage`], from the selected exchange. It stages only what an exchange delays.
    #[inline(always)]
    pub fn route(&mut self, vhost: &Arc<Vhost>, message: &Message, sender: &Sender<'_>) -> Result<Routed> {
        // A subscriber that has just come may have seen an earlier retained value of this batch, and needs the later.
        let is_plain = message.untouched_properties().is_some() && !message.label().retain;
        if self.hits_are_reusable && same(&self.key, message.key()) && is_plain {
            return Ok(Routed::default());
        }
        self.route_afresh(vhost, message, sender)
    }

    fn route_afresh(&mut self, vhost: &Arc<Vhost>, message: &Message, sender: &Sender<'_>) -> Result<Routed> {
        self.destinations.forget_hits();
        let Some(exchange) = &self.exchange else { return Ok(Routed::default()) };
        let query = Query::new(message, &vhost.node.formats);
        let copies = message.copies();
        let mut collector =
            Collector { destinations: &mut self.destinations, sender, delays: Vec::new(), has_links: false };
        walk(vhost, exchange, &query, &copies, &mut collector);
        let Collector { delays, has_links, .. } = collector;
        self.hits_are_reusable = query.used_only_the_key() && copies.is_empty() && !has_links;
        self.destinations.allow_for_repeats();
        message.key().clone_into(&mut self.key);

        let mut held = Routed::default();
        for (exchange, delay) in delays {
            // Negated, the header still tells the consumer the delay, and holds the message back no second time.
            let mut annotations =
                Annotations { resumes_at: Some(exchange), ..message.annotations().unwrap_or_default() };
            annotations.headers.set("x-delay", Value::I64(0i64.saturating_sub_unsigned(delay)));
            let due = deadline_after(self.now, delay);
            held = self.hold(
                &vhost.delay_queue(DELAY_QUEUE, None)?,
                Message::annotated(&message.as_draft(), &annotations, due),
                due,
            );
        }
        Ok(held)
    }

    /// Has [`Batch::stage`] give the entry for one of the queues that were found to another.
    pub fn divert(&mut self, from: &Arc<Queue>, to: &Arc<Queue>) {
        self.hits_are_reusable = false;
        self.destinations.divert(from, to);
    }

    /// Makes one queue the only one for [`Batch::stage`].
    pub fn aim_at(&mut self, queue: &Arc<Queue>) {
        self.deselect();
        self.destinations.forget_hits();
        self.destinations.hit(queue, None);
    }

    /// The queues that the last [`Batch::route`] found.
    pub fn hits(&self) -> impl Iterator<Item = &Arc<Queue>> + Clone {
        self.destinations.hits()
    }

    /// Gives each of those queues an entry for the message.
    #[inline(always)]
    pub fn stage(&mut self, message: Message, ticket: u64) -> Routed {
        let routed = self.destinations.spread(message, ticket, self.now);
        self.counts = (self.counts.0 + 1, self.counts.1 + u64::from(routed.is_taken));
        routed
    }

    /// Hands the staged entries to their queues, and keeps what it has looked up. `refused` gets the tickets of
    /// those that are turned away, and without it none is. `outgoing` gets the queues that have dead letters now.
    pub fn hand_over(&mut self, mut refused: Option<&mut Vec<u64>>, outgoing: &mut Vec<Arc<Queue>>) {
        while self.remainder_at.is_some() {
            self.work_off_remainder(refused.as_deref_mut(), outgoing);
        }
        let deposit = depositor(&mut self.trace, &mut self.parcels, self.now, refused, outgoing);
        self.destinations.empty(after_the_remainder(deposit));
    }

    /// Does the same until only a few queues are left, or the time is up and the node keeps the rest for the next call.
    #[inline]
    pub fn hand_over_most(
        &mut self,
        node: &Arc<Node>,
        until: Instant,
        refused: &mut Vec<u64>,
        outgoing: &mut Vec<Arc<Queue>>,
    ) -> Flushed {
        while self.remainder_at.is_some() {
            self.work_off_remainder(Some(refused), outgoing);
            if self.remainder_at.is_some() && Instant::now() >= until {
                return Flushed::Partly;
            }
        }
        while self.destinations.are_many() {
            self.hits_are_reusable = false;
            if Instant::now() >= until && node.remainder.keep(&mut self.destinations) {
                self.remainder_at = Some(node.clone());
                return Flushed::Partly;
            }
            let deposit = depositor(&mut self.trace, &mut self.parcels, self.now, Some(refused), outgoing);
            self.destinations.empty_some(after_the_remainder(deposit));
        }
        Flushed::Wholly
    }

    #[cold]
    fn work_off_remainder(&mut self, mut refused: Option<&mut Vec<u64>>, outgoing: &mut Vec<Arc<Queue>>) {
        let Some(node) = &self.remainder_at else { return };
        // A queue's time to live must not count the turns in between.
        self.now = node.clock.now();
        let deposit = depositor(&mut self.trace, &mut self.parcels, self.now, refused.as_deref_mut(), outgoing);
        let Some(mut rest) = node.remainder.work_off(deposit) else { return };
        self.remainder_at = None;
        self.trace.add(rest.trace);
        refused.into_iter().for_each(|refused| refused.append(&mut rest.refused));
        if self.destinations.is_unused() {
            // For its buffers.
            self.destinations = rest.destinations;
        }
    }

    /// Forgets all that it has looked up, and returns what it left behind. Nothing may be staged.
    pub fn finish(&mut self) -> Trace {
        self.destinations.reset();
        self.deselect();

        std::mem::take(&mut self.trace)
    }
}

/// Returns what gives a queue its entries, or wraps them up if its home is elsewhere.
fn depositor(
    trace: &mut Trace,
    parcels: &mut Parcels,
    now: Millis,
    mut refused: Option<&mut Vec<u64>>,
    outgoing: &mut Vec<Arc<Queue>>,
) -> impl FnMut(&Arc<Queue>, &mut Vec<Entry>) {
    move |queue, arrivals| {
        if let Some(home) = queue.home() {
            let (entries, may_refuse) = (arrivals.split_off(0), refused.is_some());
            trace.used_disk |= matches!(home, Home::Group(_));
            return parcels.add(home, Request::Deposit { queue: queue.id, entries, may_refuse });
        }
        let left = queue.enqueue(arrivals, refused.as_deref_mut(), now);
        outgoing.extend(left.has_outgoing.then(|| queue.clone()));
        trace.add(left);
    }
}

fn after_the_remainder(
    mut deposit: impl FnMut(&Arc<Queue>, &mut Vec<Entry>),
) -> impl FnMut(&Arc<Queue>, &mut Vec<Entry>) {
    move |queue, arrivals| {
        if queue.home().is_none() {
            queue.vhost.node.remainder.serve(queue);
        }
        deposit(queue, arrivals);
    }
}

/// Equality with no call for short names, which most are.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            0 => true,
            8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
            _ => a == b,
        }
}
