//! What each request does.

use super::Steward;
use super::parcels::Owed;
use crate::QueueRole;
use crate::admin::survey;
use crate::catalog::{Edit, Id};
use crate::clock::NEVER;

use crate::cluster::wire::{Answer, Request};
use crate::publish::is_full;
use crate::queue::{Entry, Queue, State};
use crate::replica::{DEFINITIONS, Op};
use std::sync::Arc;

impl Steward<'_> {
    /// The queue, if it runs here.
    pub(super) fn queue(&self, id: Id) -> Option<Arc<Queue>> {
        self.cluster.queues.get(&id).map(|queue| queue.clone()).filter(|queue| queue.runs_here())
    }

    fn with_queue(&self, id: Id, work: impl FnOnce(&Arc<Queue>) -> Answer) -> Answer {
        self.queue(id).map_or(Answer::Gone, |queue| work(&queue))
    }

    /// Serves a request to a queue or a group.
    pub(super) fn serve(&mut self, request: Request, owed: &mut Owed) {
        let (cluster, from) = (self.cluster, owed.from);
        let group = owed.envelope.group.map(|(group, _)| group);
        let journal = |op| group.into_iter().zip(Some(op)).for_each(|(group, op)| cluster.journal(group, op));
        self.node.desk.meters.stir();
        match request {
            Request::Deposit { queue, mut entries, may_refuse } => {
                if let Some(queue) = self.queue(queue) {
                    self.localise(&queue, &mut entries, owed);
                    queue.enqueue(&mut entries, may_refuse.then_some(&mut owed.reply.refused), self.node.clock.now());
                    self.node.agenda.note_traffic();
                }
            }
            Request::Offer(queue, mut entries) => {
                owed.reply.answer = self.with_queue(queue, |queue| {
                    self.localise(queue, &mut entries, owed);
                    let mut count = 0;
                    for entry in entries.into_iter().take_while(|entry| !is_full(queue, entry.body_size)) {
                        queue.enqueue(&mut vec![entry], None, self.node.clock.now());
                        count += 1;
                    }
                    Answer::Count(count)
                });
            }
            Request::Watch { queue, watch } => {
                owed.reply.answer = self.with_queue(queue, |queue| queue.watch_here(watch))
            }
            Request::RetainedFor { queue, watch, mut entries, is_last } => {
                owed.reply.answer = self.with_queue(queue, |queue| {
                    self.localise(queue, &mut entries, owed);
                    self.node.agenda.note_traffic();
                    let taken = queue.enqueue_watched(watch, &mut entries, is_last, self.node.clock.now());
                    taken.map_or(Answer::Unwatched, |_| Answer::Done)
                });
            }
            Request::Touch(queue) => owed.reply.answer = self.with_queue(queue, Queue::touch_here),
            Request::Purge(queue) => {
                owed.reply.answer = self.with_queue(queue, |queue| Answer::Count(queue.run(State::purge).0))
            }
            Request::Delete(queue, only) => {
                owed.reply.answer = self.with_queue(queue, |queue| {
                    let answer = queue.delete_here(only);
                    queue.vhost.reap(queue);
                    answer
                });
            }
            Request::Release(queue) => drop(self.queue(queue).map(|queue| queue.run(State::release_all))),
            Request::SetState { queue, key, value } if self.queue(queue).is_some() => {
                journal(Op::State { queue, key, value })
            }
            Request::State(queue) => owed.state_of = Some(queue),

            Request::Attach(attach) => owed.reply.answer = self.attach(from, *attach, true),
            Request::Credit { relay, prefetch } => self.grant_credit((from, relay), prefetch),
            Request::Settle { queue, settlements } => self.settle(from, queue, settlements),
            Request::Sent { relay, below } => self.ack_below((from, relay), below),
            Request::Excuse { relay, queue } => self.excuse((from, relay), queue),
            Request::Stop { relay, attachment, unsent_from, unsubscribes } => {
                self.stop((from, relay), attachment, unsent_from, unsubscribes)
            }

            Request::Retain(vhost, entry) => {
                let key = entry.message.as_ref().map(|message| message.key().to_vec()).unwrap_or_default();
                let entry = (entry.body_size > 0).then_some(Entry { retained: true, ..entry });
                journal(Op::Retain { vhost, key, entry });
            }
            Request::Define(edits) => edits.into_iter().map(Op::Edit).for_each(journal),
            Request::Revise(edit) => journal(Op::Revise(edit)),
            Request::DropUnused(vhost, name) => {
                let exchange = self.broker.vhost_by_id(vhost).and_then(|vhost| vhost.find_exchange(&name));
                let unused = exchange.filter(|exchange| exchange.spec.auto_delete && exchange.route_count() == 0);
                unused
                    .into_iter()
                    .for_each(|exchange| cluster.journal(DEFINITIONS, Op::Edit(Edit::remove(exchange.id))));
            }
            _ => {}
        }
    }

    /// All that a group holds is durable, persistent or not. A time to live starts on arrival, by this node's clock,
    /// but due times stay as they are, since they are also an order.
    fn localise(&self, queue: &Queue, entries: &mut [Entry], owed: &Owed) {
        let (shift, is_replicated) =
            (self.node.clock.now().wrapping_sub(owed.envelope.sent_at), owed.envelope.group.is_some());
        for entry in entries {
            entry.durable |= is_replicated;
            if entry.deadline != NEVER && queue.spec.role != QueueRole::Delay {
                entry.deadline = entry.deadline.saturating_add_signed(shift as i64);
            }
        }
    }

    /// Serves a request to the node itself, and gives the reply back unless that has to wait for something.
    pub(super) fn serve_node(&mut self, request: Request, mut owed: Owed) -> Option<Owed> {
        let (cluster, from) = (self.cluster, owed.from);
        match request {
            Request::Notice(notice) => {
                if self.broker.heed(from, notice) {
                    cluster.spread_before(owed, &[], self.node);
                    return None;
                }
            }
            Request::Delete(..) => {
                self.serve(request, &mut owed);
                cluster.spread_before(owed, &[], self.node);
                return None;
            }
            Request::Spread(asked) => {
                cluster.spread_before(owed, &asked, self.node);
                return None;
            }
            Request::Introduced => self.peers.get_mut(&from).into_iter().for_each(|peer| peer.is_introduced = true),
            Request::IsHeld(vhost, name) if self.node.holds.is_contested(vhost, name.clone()) => {
                owed.reply.answer = Answer::InUse
            }
            Request::Claim { vhost, client_id, user } => {
                let Some(vhost) = self.broker.vhost_by_id(vhost) else { return Some(owed) };
                vhost.claims.yield_to(&client_id, &user, from < self.me(), move |answer| {
                    let mut owed = owed;
                    owed.reply.answer = answer;
                });
                return None;
            }
            Request::Claims(vhost, claims) => {
                self.broker.vhost_by_id(vhost).iter().for_each(|vhost| vhost.claims.yield_older(&claims))
            }
            Request::Query(question) => {
                survey::answer_apart(question, self.node, move |answer| {
                    let mut owed = owed;
                    owed.reply.answer = answer;
                });
                return None;
            }
            Request::LastRetained => {
                cluster.find_last_retained(self.node, move |index| {
                    let mut owed = owed;
                    owed.reply.index = index;
                });
                return None;
            }
            _ => self.serve(request, &mut owed),
        }
        Some(owed)
    }
}
