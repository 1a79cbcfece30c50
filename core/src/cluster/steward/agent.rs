//! An agent is the consumer, at a queue's home, that stands in for a relay.

use super::reign::MOVING_TIME;
use super::{Event, Steward};
use crate::catalog::Id;
use crate::cluster::relay::WINDOW;
use crate::cluster::wire::{Answer, Attach, Deliveries, Frame};
use crate::cluster::{Home, NodeId};
use crate::ledger::Ledger;
use crate::queue::{Browser, ConsumerKey, Queue, Refusal, Terms};
use crate::replica::{GroupId, Laden, Machine};
use crate::{MessageId, Settlement};
use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::task::Wake;

/// The node and the id of the relay.
type Key = (NodeId, Id);

pub(super) struct Agent {
    pub queue: Arc<Queue>,
    /// `None` once it has unsubscribed. It is kept until its deliveries are settled.
    consumer: Option<ConsumerKey>,
    terms: Terms,
    attachment: u32,
    takes_more: bool,
    /// By number.
    unsettled: Ledger<Passed>,
    next_number: u64,
    /// The bytes that the relay has been sent and has not passed on.
    ahead: u64,
    /// Taken from the queue, each with the sequence that must be committed before it is sent.
    unsent: VecDeque<(u64, Deliveries)>,
}

/// A delivery that was passed to the relay.
#[derive(Clone, Copy)]
struct Passed {
    receipt: u64,
    id: MessageId,
    redelivered: bool,
}

struct Doorbell(Key, mpsc::Sender<Event>);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        _ = self.1.send(Event::Wake(self.0.0, self.0.1));
    }
}

impl Agent {
    pub fn line_up(&self) {
        self.consumer.filter(|_| self.takes_more).inspect(|key| _ = self.queue.run(|state, _| state.line_up(*key)));
    }

    /// Its queue is about to move. Only what it has taken already is still sent.
    pub fn retire(&mut self) {
        (self.consumer, self.takes_more) = (None, false);
    }

    /// Puts the deliveries from a number on back in their places. If they were `sent`, they are marked so.
    fn give_back(&mut self, first: u64, sent: bool) {
        let numbers: Vec<_> = self.unsettled.iter_from(first).map(|(number, _)| number).collect();
        let receipts = numbers.into_iter().filter_map(|number| self.unsettled.remove(number));
        let receipts = receipts.map(|passed| (passed.receipt, passed.redelivered || sent));
        let now = self.queue.vhost.node.clock.now();
        self.queue.run(|state, effects| state.give_back(receipts, now, effects));
        self.unsent.clear();
    }

    /// Forgets a delivery. After a move, its number may have been given again, to a message that the relay passed over.
    fn recall(&mut self, number: u64, id: MessageId) -> Option<Passed> {
        let passed = self.unsettled.remove(number)?;
        if passed.id != id {
            let (unseen, now) = ([(passed.receipt, passed.redelivered)], self.queue.vhost.node.clock.now());
            self.queue.run(|state, effects| state.give_back(unseen.into_iter(), now, effects));
        }
        (passed.id == id).then_some(passed)
    }

    fn pause(&mut self) {
        self.takes_more = false;
        self.consumer.inspect(|consumer| _ = self.queue.run(|state, _| state.pause(*consumer)));
    }

    fn unsubscribe(&mut self) {
        if let Some(consumer) = self.consumer.take() {
            let now = self.queue.vhost.node.clock.now();
            self.queue.run(|state, effects| state.unsubscribe(consumer, now, effects));
            self.queue.vhost.reap(&self.queue);
        }
    }
}

impl Steward<'_> {
    pub(super) fn agents_at(&mut self, group: GroupId) -> impl Iterator<Item = (&Key, &mut Agent)> {
        self.agents.iter_mut().filter(move |(_, agent)| agent.queue.home() == Some(Home::Group(group)))
    }

    /// Of two connections to one session, one that `is_new` goes before one that only comes back.
    pub(super) fn attach(&mut self, from: NodeId, attach: Attach, is_new: bool) -> Answer {
        let Attach { relay, attachment, queue, terms, origin, held, next_number } = attach;
        let (key, now) = ((from, relay), self.node.clock.now());
        let Some(queue) = self.queue(queue) else { return Answer::Gone };
        if self.agents.get(&key).is_some_and(|agent| agent.attachment > attachment) {
            return Answer::Done;
        }
        // The relay passes over what an earlier agent has sent since.
        let earlier = self.agents.remove(&key).and_then(|mut earlier| {
            earlier.pause();
            earlier.give_back(0, false);
            earlier.consumer
        });
        let mut browser = Browser::new(self.node);
        if let Err(error) = held.iter().try_for_each(|(_, id)| browser.with_pages(&queue, || queue.peek(*id)).map(drop))
        {
            self.cluster.fail(&error);
        }
        let waker = Arc::new(Doorbell(key, self.cluster.events.clone())).into();
        let (adopted, _) = queue.run(|state, effects| {
            match state.owner().filter(|_| terms.is_owner && earlier.is_none()) {
                Some(rival) if is_new => state.displace(rival, now, effects),
                Some(_) => return Err(Refusal::InExclusiveUse),
                None => {}
            }
            let consumer = earlier.map_or_else(|| state.enrol(terms, origin, waker), Ok)?;
            let receipts = state.reclaim(consumer, held.iter().map(|(_, id)| *id), now);
            state.pause(consumer);
            if !terms.is_getter {
                state.note_consumed(now, effects);
            }
            state.touch(now, effects);
            Ok((consumer, receipts))
        });
        let (consumer, receipts) = match adopted {
            Ok((consumer, receipts)) => (Some(consumer), receipts),
            Err(Refusal::Deleted) => return Answer::Gone,
            Err(Refusal::InExclusiveUse) => return Answer::InUse,
        };
        let mut unsettled = Ledger::default();
        for ((number, id), receipt) in held.into_iter().zip(receipts) {
            receipt.inspect(|&receipt| unsettled.push(number, Passed { receipt, id, redelivered: true }));
        }
        let (takes_more, ahead, unsent) = (true, 0, VecDeque::new());
        self.agents.insert(
            key,
            Agent { queue, consumer, terms, attachment, takes_more, unsettled, next_number, ahead, unsent },
        );
        self.start_dealing(key);
        Answer::Done
    }

    /// Sends what an agent has been dealt, as far as its relay has room.
    pub(super) fn pump(&mut self, key: Key) {
        let Some(agent) = self.agents.get_mut(&key) else { return };
        let Some(consumer) = agent.consumer.filter(|_| agent.takes_more && agent.ahead < WINDOW) else { return };
        let now = self.node.clock.now();
        let ((taken, remaining, is_loading), _) = agent.queue.run(|state, effects| {
            (state.take(consumer, usize::MAX, now, effects), state.ready_count(), state.is_loading_for(consumer))
        });
        // A getter is told even that there is nothing.
        if taken.entries.is_empty() && taken.cancelled.is_none() && (!agent.terms.is_getter || is_loading) {
            return;
        }
        agent.takes_more = taken.cancelled.is_none() && !agent.terms.is_getter;
        let numbered = taken.entries.iter().filter(|entry| agent.terms.ack.applies_to(entry));
        for (entry, receipt) in numbered.zip(taken.first_receipt..) {
            agent.unsettled.push(agent.next_number, Passed { receipt, id: entry.id(), redelivered: entry.redelivered });
            agent.next_number += 1;
        }
        agent.ahead += taken.entries.iter().map(|entry| u64::from(entry.size)).sum::<u64>();
        let needed = taken.entries.iter().map(|entry| entry.sequence + 1).max().unwrap_or(0);
        let deliveries = Deliveries {
            relay: key.1,
            attachment: agent.attachment,
            entries: Laden::pack(taken.entries),
            reports_delivery_count: taken.reports_delivery_count,
            remaining,
            cancelled: taken.cancelled,
        };
        agent.unsent.push_back((needed, deliveries));
        self.node.agenda.note_traffic();
        match agent.queue.home() {
            _ if agent.unsent.len() > 1 => {}
            Some(Home::Group(group)) => self.send_committed(key, Some(&self.cluster.group(group).machine.lock())),
            _ => self.send_committed(key, None),
        }
    }

    /// `machine` is that of the queue's group, if it has one.
    pub(super) fn send_committed(&mut self, key: Key, machine: Option<&Machine>) {
        let Some(agent) = self.agents.get_mut(&key) else { return };
        let committed = machine.map_or(u64::MAX, |machine| machine.next_sequence(agent.queue.id));
        let ready: Vec<_> =
            std::iter::from_fn(|| agent.unsent.pop_front_if(|(needed, _)| *needed <= committed)).collect();
        if let Some(Home::Group(group)) = agent.queue.home().filter(|_| !agent.unsent.is_empty()) {
            self.reign(group).into_iter().for_each(|reign| reign.awaiting.push(key));
        }
        ready.into_iter().for_each(|(_, deliveries)| self.send(key.0, &Frame::Deliveries(deliveries)));
    }

    pub(super) fn make_room(&mut self, key: Key, attachment: u32, bytes: u64) {
        if let Some(agent) = self.agents.get_mut(&key).filter(|agent| agent.attachment == attachment) {
            agent.ahead = agent.ahead.saturating_sub(bytes);
            self.pump(key);
        }
    }

    pub(super) fn grant_credit(&mut self, key: Key, prefetch: u32) {
        if let Some(agent) = self.agents.get_mut(&key) {
            (agent.takes_more, agent.terms.prefetch) = (true, prefetch);
            self.start_dealing(key);
        }
    }

    pub(super) fn start_dealing(&mut self, key: Key) {
        if let Some(postponed) = &mut self.postponed {
            postponed.push(key);
        } else if let Some(Agent { queue, consumer: Some(consumer), terms, takes_more: true, .. }) =
            self.agents.get(&key)
        {
            queue.run(|state, effects| state.grant_credit(*consumer, terms.prefetch, self.node.clock.now(), effects));
            self.pump(key);
        }
    }

    pub(super) fn settle(&mut self, from: NodeId, queue: Id, settlements: Vec<(Id, u64, MessageId, Settlement)>) {
        let (queue, mut receipts) = (self.queue(queue), Vec::with_capacity(settlements.len()));
        for of_relay in settlements.chunk_by(|a, b| a.0 == b.0) {
            let key = (from, of_relay[0].0);
            let mut agent = self.agents.get_mut(&key);
            for &(_, number, id, settlement) in of_relay {
                match (agent.as_mut().and_then(|agent| agent.recall(number, id)), &queue) {
                    (Some(passed), _) => receipts.push((passed.receipt, settlement)),
                    // It was delivered by an earlier home. Unless it has been dealt again, the ack still counts.
                    (None, Some(queue)) if settlement == Settlement::Ack => {
                        Browser::new(self.node).with_pages(queue, || queue.withdraw(id)).ok();
                    }
                    (None, _) => {}
                }
            }
            self.forget_if_finished(key);
        }
        queue.inspect(|queue| {
            _ = queue.run(|state, effects| state.settle(receipts.into_iter(), self.node.clock.now(), effects))
        });
    }

    pub(super) fn ack_below(&mut self, key: Key, below: u64) {
        let Some(Agent { queue, unsettled, .. }) = self.agents.get_mut(&key) else { return };
        let acks = std::iter::from_fn(|| unsettled.pop_below(below)).map(|passed| (passed.receipt, Settlement::Ack));
        queue.run(|state, effects| state.settle(acks, self.node.clock.now(), effects));
    }

    pub(super) fn stop(&mut self, key: Key, attachment: u32, unsent_from: u64, unsubscribes: bool) {
        let Some(agent) = self.agents.get_mut(&key).filter(|agent| agent.attachment <= attachment) else { return };
        agent.pause();
        agent.give_back(unsent_from, false);
        (agent.attachment, agent.next_number, agent.ahead) = (attachment, unsent_from, 0);
        if unsubscribes {
            agent.unsubscribe();
        }
        self.forget_if_finished(key);
    }

    /// A node that has just started trusts no earlier note that a queue is consumed.
    pub(super) fn note_consumers_anew(&self) {
        let is_consuming =
            |agent: &&Agent| agent.queue.spec.auto_delete && agent.consumer.is_some() && !agent.terms.is_getter;
        for agent in self.agents.values().filter(is_consuming) {
            agent.queue.run(|state, effects| state.note_consumed(self.node.clock.now(), effects));
        }
    }

    /// Its node is stopping, which ends no auto-delete queue.
    pub(super) fn excuse(&mut self, key: Key, queue: Id) {
        let (Some(queue), now) = (self.queue(queue), self.node.clock.now()) else { return };
        let consumer = self.agents.remove(&key).and_then(|mut agent| {
            agent.give_back(0, true);
            agent.consumer
        });
        queue.run(|state, effects| {
            consumer.into_iter().for_each(|consumer| state.lose(consumer, now, now + MOVING_TIME, effects));
            if state.consumer_count() == 0 {
                state.note_consumed(0, effects);
            }
        });
    }

    fn forget_if_finished(&mut self, key: Key) {
        if self.agents.get(&key).is_some_and(|agent| agent.consumer.is_none() && agent.unsettled.is_empty()) {
            self.agents.remove(&key);
        }
    }

    /// Their consumers did nothing wrong, so this counts against no message's delivery limit.
    pub(super) fn dismiss_agents_of(&mut self, node: NodeId) {
        let mut agents: Vec<_> = self.agents.extract_if(|(of, _), _| *of == node).map(|(_, agent)| agent).collect();
        agents.iter_mut().for_each(Agent::pause);
        agents.iter_mut().for_each(|agent| agent.give_back(0, true));
        let now = self.node.clock.now();
        for mut agent in agents {
            match (agent.queue.home(), agent.consumer) {
                // Its node may only have lost the link, and be back in a moment.
                (Some(Home::Group(group)), Some(consumer)) if !agent.terms.is_getter => {
                    agent.queue.run(|state, effects| state.lose(consumer, now, now + MOVING_TIME, effects));
                    self.reign(group).into_iter().for_each(|reign| reign.note_deserted(&agent.queue, now));
                }
                _ => agent.unsubscribe(),
            }
        }
    }
}
