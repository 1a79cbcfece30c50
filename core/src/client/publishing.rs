//! A channel's publishes, and the answers to them.

use super::channel::Staging;
use super::confirms::NEXT_FLUSH;
use super::{Channel, Connection};
use crate::cluster::{Answer, Request};
use crate::pressure::Level;
use crate::publish::{Prepared, Routed, Sender, forward, needs_disk, prepare};
use crate::queue::{Queue, State, deadline_after};
use crate::{Action, Completion, Draft, Error, Outcome, QueueRole, Result, Shortage};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

/// For a publish that nobody waits for.
const NO_TICKET: u64 = u64::MAX;
const MAX_PENDING_CONFIRMS: usize = 1 << 17;

impl Channel {
    /// Routes and stages a message, and returns whether anything takes it. With a `token`, `next_confirm` reports
    /// its outcome. On an error nothing is staged and the token is never reported.
    #[inline]
    pub fn publish(&mut self, draft: &Draft<'_>, token: Option<u64>) -> Result<bool> {
        // What was requeued before this publish must be dealt before it.
        if self.has_staged_enough() || self.staging.as_ref().is_some_and(|staging| staging.has_requeues) {
            self.flush_first();
        }
        let prepared = self.prepare(draft)?;
        let routed = self.stage(prepared, token.map_or(NO_TICKET, |_| self.confirms.next_ticket()))?;
        if let Some(token) = token {
            let outcome = if routed.is_taken { Outcome::Accepted } else { Outcome::Unroutable };
            self.confirms.push(token, outcome, if routed.is_stored { NEXT_FLUSH } else { 0 });
        }
        Ok(routed.is_taken)
    }

    /// Whether its publishes have found so many queues that it should flush, and let other connections go first.
    #[inline]
    pub fn has_staged_enough(&self) -> bool {
        self.has_staged_its_share(1)
    }

    /// The same for one of so many channels that are flushed together.
    #[inline]
    pub fn has_staged_its_share(&self, channels: usize) -> bool {
        self.staging.as_ref().is_some_and(|staging| staging.batch.is_full_among(channels))
    }

    #[inline(always)]
    pub(super) fn prepare(&mut self, draft: &Draft<'_>) -> Result<Prepared> {
        let connection = &*self.connection;
        connection.check_size(draft.body.len() as u64)?;
        let Staging { batch, cleared, cleared_keys, .. } = Staging::of(&mut self.staging, connection);
        let now = batch.now;
        let exchange = batch.select_public(&connection.vhost, draft.label.exchange).map_err(|error| {
            connection
                .principal()
                .check_exchange(Action::Write, &String::from_utf8_lossy(draft.label.exchange))
                .err()
                .unwrap_or(error)
        })?;
        let clearance = match *cleared {
            Some((id, clearance)) if id == exchange.id => clearance,
            _ => {
                *cleared_keys = None;
                cleared.insert((exchange.id, connection.permit_publishing(exchange)?)).1
            }
        };
        let bars_reply = clearance.checks_reply_topic && connection.bars_reply(draft);
        let prepared = prepare(draft, bars_reply, &connection.vhost, now)?;
        // A generated reply address leads to another exchange, and needs no topic permission.
        if clearance.checks_keys && prepared.message.exchange() == draft.label.exchange {
            connection.permit_keys(exchange, &prepared.message, cleared_keys)?;
        }
        if connection.vhost.node.pressure.shortage_at(Level::Short).is_some() {
            connection.ration(&prepared)?;
        }
        // Even if no queue takes it here, a binding that this node has not heard of may.
        if draft.label.persistent && connection.vhost.cluster().is_some_and(|cluster| cluster.is_cut_off()) {
            return Err(Error::NoMajority);
        }
        Ok(prepared)
    }

    #[inline(always)]
    pub(super) fn stage(&mut self, prepared: Prepared, ticket: u64) -> Result<Routed> {
        let subscriptions = &self.subscriptions;
        let matches_itself = Cell::new(false);
        let avoids = |queue: &Queue, no_local| {
            let is_avoided = no_local && subscriptions.iter().any(|(_, own)| own.queue.id == queue.id);
            matches_itself.set(matches_itself.get() | is_avoided);
            is_avoided
        };
        let staging = Staging::of(&mut self.staging, &self.connection);
        let mut routed =
            staging.batch.publish(&self.connection.vhost, prepared, &Sender { ticket, avoids: &avoids })?;
        // A filter that skips its owner's messages has still matched.
        routed.is_taken |= matches_itself.get();
        staging.counts.published += 1;
        staging.counts.unroutable += u64::from(!routed.is_taken);
        Ok(routed)
    }

    /// Refuses a message that `publish` would refuse, and stages nothing.
    pub fn check_publish(&mut self, draft: &Draft<'_>) -> Result<()> {
        let checked = self.prepare(draft).map(drop);
        self.flush_first();
        checked
    }

    /// Holds a message for `delay` milliseconds in a queue called `name`, which is gone afterwards. Deleting the
    /// queue cancels it.
    pub fn publish_later(&mut self, name: &str, draft: &Draft<'_>, delay: u64) -> Result<()> {
        let Prepared { message, due } = self.prepare(draft)?;
        let (vhost, client) = self.vhost();
        let queue = vhost.delay_queue(name, client)?;
        let batch = &mut Staging::of(&mut self.staging, &self.connection).batch;
        batch.hold(&queue, message, deadline_after(due.unwrap_or(batch.now), delay));
        self.flush_first();
        Ok(())
    }

    /// Publishes now what `publish_later` holds under `name`, if anything.
    pub fn publish_early(&mut self, name: &str) -> Result<()> {
        let (vhost, client) = self.vhost();
        if let Some(queue) = vhost.queue_for(name, client).ok().filter(|queue| queue.spec.role == QueueRole::Delay) {
            queue.ask(Request::Release(queue.id), |queue| {
                queue.run(State::release_all);
                forward(queue, &mut Default::default());
                Answer::Done
            })?;
        }
        Ok(())
    }

    /// Has `next_confirm` report `token` in its turn, and not before `completion`.
    pub fn confirm_after(&mut self, token: u64, Completion(position): Completion) {
        Staging::of(&mut self.staging, &self.connection);
        self.confirms.push(token, Outcome::Accepted, position);
    }

    /// Has `next_confirm` report `token` in its turn, once all that the next flush writes is on disk.
    pub fn confirm_when_stored(&mut self, token: u64) {
        self.confirm_after(token, Completion(NEXT_FLUSH));
    }

    /// Whether any token is still to be reported.
    pub fn has_pending_confirms(&self) -> bool {
        !self.confirms.is_empty()
    }

    /// Whether so many wait, as they do behind one that needs a failing disk, that the client should not be read.
    #[inline]
    pub fn owes_too_many_confirms(&self) -> bool {
        self.confirms.len() > MAX_PENDING_CONFIRMS
    }
}

impl Connection {
    /// Decides on a publish during a shortage. Most clients are soon not read any more, but a worker, which has
    /// deliveries to settle, is, and has a reserve to itself.
    #[cold]
    fn ration(&self, prepared: &Prepared) -> Result<()> {
        let pressure = &self.vhost.node.pressure;
        let is_worker = self.channels_with_unsettled.load(Relaxed) > 0;
        let is_past_reserve =
            |of| is_worker && self.presence.is_held.load(Relaxed) && pressure.is_at(Level::Exhausted, of);
        if is_past_reserve(Shortage::Memory) {
            return Err(Error::Exhausted(Shortage::Memory));
        }
        if pressure.is_at(if is_worker { Level::Exhausted } else { Level::Short }, Shortage::Disk)
            && needs_disk(&self.vhost, prepared)
            && (is_past_reserve(Shortage::Disk) || !pressure.claim_disk(prepared.message.stored_size()))
        {
            self.presence.is_held.store(true, Relaxed);
            return Err(Error::Exhausted(Shortage::Disk));
        }
        Ok(())
    }
}
