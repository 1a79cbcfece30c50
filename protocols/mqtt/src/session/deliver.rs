//! Deliveries on their way to the client.
//!
//! Nearly all go straight from the channel to the output. One that needs a record, or finds the client's window full,
//! waits in the outbox, and those after it wait behind it.

use super::Turn;
use super::connection::Connection;
use super::courier::Courier;
use super::flights::{Flight, Flights, Stage, natural_id};
use super::record::{Record, Step};
use crate::codec::{Fault, Reason};
use std::collections::VecDeque;
use std::mem;
use trivium_core::{CancelReason, Completion, Delivery, Event, Qos, Settlement, SubscriptionId, Tags};

#[derive(Default)]
pub struct Outbox {
    pub flights: Flights,
    /// Deliveries that have no packet id yet.
    waiting: VecDeque<Delivery>,
    /// Deliveries with their packet ids, which go out once `recorded` is complete.
    numbered: Vec<(Delivery, u16)>,
    recorded: Completion,
}

impl Outbox {
    #[inline]
    fn holds_deliveries(&self) -> bool {
        !self.waiting.is_empty() || !self.numbered.is_empty()
    }
}

/// A delivery that the client will not acknowledge: it went at QoS 0, or was too large to go at all.
struct Unanswered {
    tag: Option<u64>,
    id: u16,
    was_sent: bool,
}

impl Unanswered {
    #[inline]
    fn of(delivery: &Delivery, id: u16, was_sent: bool) -> Option<Unanswered> {
        let tag = delivery.needs_ack.then_some(delivery.tag);
        (!was_sent || (id == 0 && tag.is_some())).then_some(Unanswered { tag, id, was_sent })
    }
}

impl Connection {
    pub fn send_deliveries(&mut self, turn: &mut Turn<'_>) -> Result<(), Fault> {
        if self.queue.is_none() {
            return Ok(());
        }
        while self.empty_outbox(turn)? && !turn.output.is_full() && self.take_batch(turn)? {}
        self.outbox.take_if(|outbox| outbox.flights.is_empty() && !outbox.holds_deliveries());
        Ok(())
    }

    /// Takes deliveries from the channel, and returns whether there were any.
    fn take_batch(&mut self, turn: &mut Turn<'_>) -> Result<bool, Fault> {
        let (is_persistent, is_stored, queue, window) = (self.is_persistent(), self.is_stored, self.queue, self.window);
        let Connection { channel, client, encoder, interests, outbox, last_id, .. } = self;
        let courier = Courier { client, encoder: *encoder, interests: interests.as_deref() };
        let (mut unanswered, mut cancelled) = (Vec::new(), None);
        let has_more = channel.deliver(|event| {
            let mut delivery = match event {
                Event::Delivery(delivery) => delivery,
                Event::Cancelled(_, reason) => return cancelled = Some(reason),
            };
            let is_own = Some(delivery.subscription) == queue;
            if !is_own {
                courier.apply_share_options(&mut delivery);
            }
            let mut id = 0;
            if delivery.qos != Qos::AtMostOnce || outbox.as_ref().is_some_and(|outbox| outbox.holds_deliveries()) {
                let outbox = outbox.get_or_insert_default();
                let needs_record = is_persistent && (delivery.qos == Qos::ExactlyOnce || !is_own);
                id = natural_id(if is_stored && is_own { delivery.sequence } else { u64::from(*last_id) });
                let (stage, flights) = (Stage::after_sending(delivery.qos), &outbox.flights);
                let flight = Flight { stage, tag: delivery.tag, sequence: delivery.sequence, is_recorded: false };
                let must_wait =
                    needs_record || outbox.holds_deliveries() || flights.expects_any() || !flights.has_room(window);
                if must_wait || !outbox.flights.try_start(id, flight) {
                    return outbox.waiting.push_back(delivery);
                }
                *last_id = id;
            }
            let was_sent = courier.send(&delivery, id, turn);
            unanswered.extend(Unanswered::of(&delivery, id, was_sent));
        });
        self.settle_unanswered(unanswered)?;
        match cancelled {
            None => Ok(has_more),
            Some(reason @ CancelReason::QueueDeleted) => Err(Reason::ADMINISTRATIVE_ACTION.because(reason.to_string())),
            Some(reason @ CancelReason::Displaced) => Err(Reason::TAKEN_OVER.because(reason.to_string())),
            Some(reason) => Err(Reason::QUOTA_EXCEEDED.because(reason.to_string())),
        }
    }

    /// Sends what the outbox holds, as far as the disk and the client's window allow. Returns whether that was all.
    fn empty_outbox(&mut self, turn: &mut Turn<'_>) -> Result<bool, Fault> {
        while let Some(outbox) = self.outbox.as_mut().filter(|outbox| outbox.holds_deliveries()) {
            if outbox.numbered.is_empty() {
                if !self.number_waiting() {
                    return Ok(false);
                }
            } else if self.channel.is_complete(outbox.recorded) {
                self.send_numbered(turn)?;
            } else {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn outbox(&mut self) -> &mut Outbox {
        self.outbox.get_or_insert_default()
    }

    /// Gives packet ids to the waiting deliveries that the window has room for. Returns whether there were any.
    fn number_waiting(&mut self) -> bool {
        let (window, mut needs_sync) = (self.window, false);
        loop {
            let Outbox { waiting, flights, .. } = self.outbox();
            let may_go = |delivery: &mut Delivery| delivery.qos == Qos::AtMostOnce || flights.has_room(window);
            let Some(mut delivery) = waiting.pop_front_if(may_go) else { break };
            let id = if delivery.qos == Qos::AtMostOnce { 0 } else { self.reserve_id(&mut delivery) };
            needs_sync |= delivery.qos == Qos::ExactlyOnce && self.is_persistent();
            self.outbox().numbered.push((delivery, id));
        }
        let flushed = self.channel.flush();
        let outbox = self.outbox();
        outbox.recorded = if needs_sync { flushed } else { Completion::DONE };
        !outbox.numbered.is_empty()
    }

    fn reserve_id(&mut self, delivery: &mut Delivery) -> u16 {
        let Delivery { subscription, tag, sequence, qos, .. } = *delivery;
        let (is_persistent, is_own) = (self.is_persistent(), Some(subscription) == self.queue);
        // Messages come in order, so one that is passed over has expired or gone to another member.
        self.give_up_expected(subscription, sequence);
        let expected = self.outbox().flights.take_expected(subscription, sequence);
        let natural = natural_id(if self.is_stored && is_own { sequence } else { self.last_id.into() });
        let id = expected.unwrap_or_else(|| self.outbox().flights.free_id(natural));
        let is_recorded = is_persistent && (qos == Qos::ExactlyOnce || !is_own || id != natural || expected.is_some());
        if is_recorded || expected.is_some() {
            delivery.redelivered = expected.is_some();
        }
        if is_recorded {
            let step = if qos == Qos::ExactlyOnce { Step::SentExactlyOnce } else { Step::SentAtLeastOnce };
            let share = self.shares().iter().find(|share| share.subscription == subscription);
            let share = share.map(|share| share.filter.clone()).unwrap_or_default();
            self.record(id, Record::Outgoing { step, sequence, share: share.as_bytes() });
        }
        self.outbox().flights.set(id, Flight { stage: Stage::Reserved, tag, sequence, is_recorded });
        self.last_id = id;
        id
    }

    fn send_numbered(&mut self, turn: &mut Turn<'_>) -> Result<(), Fault> {
        let mut unanswered = Vec::new();
        for (delivery, id) in mem::take(&mut self.outbox().numbered) {
            if let Some(flight) = self.outbox().flights.get_mut(id) {
                flight.stage = Stage::after_sending(delivery.qos);
            }
            let was_sent = self.courier().send(&delivery, id, turn);
            unanswered.extend(Unanswered::of(&delivery, id, was_sent));
        }
        self.settle_unanswered(unanswered)
    }

    fn settle_unanswered(&mut self, unanswered: Vec<Unanswered>) -> Result<(), Fault> {
        if unanswered.is_empty() {
            return Ok(());
        }
        let count = unanswered.iter().filter(|delivery| !delivery.was_sent).count();
        if count > 0 {
            tracing::warn!(client_id = ?self.client_id, count, "dropped messages over an MQTT client's packet size");
        }
        for Unanswered { tag, id, was_sent } in unanswered {
            self.land(id);
            if let Some(tag) = tag {
                self.channel.settle(Tags::One(tag), if was_sent { Settlement::Ack } else { Settlement::Reject })?;
            }
        }
        let _ = self.channel.flush();
        Ok(())
    }

    /// Gives back what came from a shared subscription that the session leaves, unless it has an id already.
    pub fn abandon_source(&mut self, source: SubscriptionId) -> Result<(), Fault> {
        self.give_up_expected(source, u64::MAX);
        let waiting = mem::take(&mut self.outbox().waiting);
        for delivery in waiting {
            if delivery.subscription == source && delivery.needs_ack {
                self.channel.settle(Tags::One(delivery.tag), Settlement::Requeue)?;
            } else {
                self.outbox().waiting.push_back(delivery);
            }
        }
        Ok(())
    }
}
