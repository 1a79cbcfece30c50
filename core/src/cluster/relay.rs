//! A consumer of a queue whose home is elsewhere, or may move. Its agent at the home deals with the queue.
//!
//! Both number the deliveries that need an ack. The relay outlasts any agent: it tells a new one what it still holds.

use super::wire::{Answer, Attach, Deliveries, Frame, Precedence, Request};
use super::{Cluster, Home};
use crate::catalog::Id;
use crate::client::Presence;
use crate::clock::{Millis, NEVER};
use crate::encoding;
use crate::ledger::Ledger;
use crate::node::Node;
use crate::queue::{Entry, Origin, Queue, Refusal, Taken, Terms};
use crate::{AckMode, CancelReason, MessageId, Result, Settlement};
use parking_lot::Mutex;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

/// The bytes that an agent sends ahead of what the consumer has taken.
pub(super) const WINDOW: u64 = 512 << 10;
/// About one write to a socket.
const HANDFUL: u64 = 256 << 10;

pub(crate) struct Relay {
    pub id: Id,
    pub queue: Arc<Queue>,
    pub home: Home,
    pub(super) presence: Arc<Presence>,
    origin: Origin,
    waker: Waker,
    feed: Mutex<Feed>,
}

#[derive(Default)]
struct Feed {
    /// As the home knows them.
    terms: Terms,
    attachment: u32,
    arrived: VecDeque<Entry>,
    /// The number of the next delivery that is taken.
    next_number: u64,
    unsettled: Ledger<MessageId>,
    /// The bytes that were taken since the agent was last told.
    room: u64,
    reports_delivery_count: bool,
    /// What waited in the queue when the home last spoke. `None` until it has.
    remaining: Option<u64>,
    cancelled: Option<CancelReason>,
    /// When its first home accepted it.
    subscribed_at: Option<Millis>,
    served_at: Millis,
    /// Its channel had no credit, so it has given back what had arrived.
    is_paused: bool,
    is_stopped: bool,
}

impl Relay {
    /// Blocks until the home has answered.
    pub fn open(
        queue: Arc<Queue>,
        home: Home,
        terms: Terms,
        origin: Origin,
        presence: Arc<Presence>,
        waker: Waker,
    ) -> Result<Result<Arc<Relay>, Refusal>> {
        let node = queue.vhost.node.clone();
        // What is on its way to a consumer that does not ack must not be lost with it, so the relay acks in its stead.
        let terms = match terms.ack {
            AckMode::Auto => Terms { ack: AckMode::Manual, prefetch: 0, is_acked_by_relay: true, ..terms },
            _ => terms,
        };
        let feed = Mutex::new(Feed { terms, ..Feed::default() });
        let relay = Arc::new(Relay { id: node.new_id(), queue, home, presence, origin, waker, feed });
        let request = Request::Attach(Box::new(relay.attach(&relay.feed.lock())));
        node.clustered().relays.insert(relay.id, relay.clone());
        let answer = node.clustered().call(home, request, &node);
        if answer != Ok(Answer::Done) {
            node.clustered().post(home, vec![relay.stop(true)], None, &node);
        }
        Ok(match answer? {
            Answer::Done => {
                relay.feed.lock().subscribed_at = Some(node.clock.now());
                Ok(relay)
            }
            Answer::InUse => Err(Refusal::InExclusiveUse),
            _ => Err(Refusal::Deleted),
        })
    }

    fn node(&self) -> &Node {
        &self.queue.vhost.node
    }

    fn cluster(&self) -> &Cluster {
        self.node().clustered()
    }

    fn attach(&self, feed: &Feed) -> Attach {
        let Feed { terms, attachment, next_number, .. } = *feed;
        let arrived = feed.arrived.iter().filter(|entry| terms.ack.applies_to(entry)).map(Entry::id);
        let mut held: Vec<_> = feed.unsettled.iter_from(0).map(|(number, id)| (number, *id)).collect();
        held.extend((next_number..).zip(arrived));
        let next_number = next_number + (held.len() - feed.unsettled.len()) as u64;
        let (relay, queue, origin) = (self.id, self.queue.id, self.origin.clone());
        Attach { relay, attachment, queue, terms, origin, held, next_number }
    }

    /// Stops listening to its last home. Returns what the next needs to take the consumer over, unless it is finished.
    pub(super) fn move_house(&self) -> Option<(Precedence, Attach)> {
        let mut feed = self.feed.lock();
        (feed.attachment, feed.room) = (feed.attachment + 1, 0);
        let is_finished =
            feed.is_stopped || feed.cancelled.is_some() || feed.terms.is_getter && feed.remaining.is_some();
        (!is_finished).then(|| ((Reverse(feed.served_at), feed.subscribed_at.unwrap_or(NEVER)), self.attach(&feed)))
    }

    pub(super) fn cancel(&self, reason: CancelReason) {
        self.feed.lock().cancelled.get_or_insert(reason);
        self.waker.wake_by_ref();
    }

    pub(super) fn receive(&self, deliveries: Deliveries) {
        let mut feed = self.feed.lock();
        feed.cancelled = feed.cancelled.or(deliveries.cancelled);
        if deliveries.attachment == feed.attachment {
            feed.arrived.extend(deliveries.entries.unpack());
            (feed.reports_delivery_count, feed.remaining) =
                (deliveries.reports_delivery_count, Some(deliveries.remaining));
            feed.served_at = self.node().clock.now();
        }
        drop(feed);
        self.waker.wake_by_ref();
    }

    /// What waited in the queue after a getter had its turn, or `None` while it has not.
    pub fn remaining(&self) -> Option<u64> {
        let feed = self.feed.lock();
        feed.remaining.or(feed.cancelled.map(|_| 0))
    }

    /// Hands over entries, of which at most `credit` may need an ack. Their receipts are their numbers.
    pub fn take(&self, mut credit: usize) -> Taken {
        let feed = &mut *self.feed.lock();
        if feed.cancelled.is_some() {
            return Taken { cancelled: feed.cancelled, ..Taken::default() };
        }
        let Feed { terms, next_number: first_receipt, reports_delivery_count, .. } = *feed;
        let (mut count, mut bytes, mut is_paused) = (0, 0, false);
        for entry in &feed.arrived {
            let is_numbered = terms.ack.applies_to(entry);
            let needs_ack = is_numbered && !terms.is_acked_by_relay;
            is_paused = needs_ack && credit == 0;
            if is_paused || bytes >= HANDFUL {
                break;
            }
            if needs_ack {
                feed.unsettled.push(feed.next_number, entry.id());
                credit -= 1;
            }
            feed.next_number += u64::from(is_numbered);
            (count, bytes) = (count + 1, bytes + u64::from(entry.size));
        }
        let entries: Vec<_> = feed.arrived.drain(..count).collect();
        self.report(feed, bytes);
        if terms.is_acked_by_relay && count > 0 {
            self.ack(&entries, first_receipt);
        }
        if is_paused {
            feed.is_paused = true;
            self.cluster().post(self.home, vec![self.give_back(feed, false)], None, self.node());
        } else if feed.arrived.is_empty() {
            feed.arrived = VecDeque::new();
        } else {
            self.waker.wake_by_ref();
        }
        Taken { entries, first_receipt, reports_delivery_count, is_paused, cancelled: None }
    }

    fn report(&self, feed: &mut Feed, taken_bytes: u64) {
        feed.room += taken_bytes;
        if feed.room >= WINDOW / 4
            && let Some(target) = self.cluster().outlet(self.home).and_then(|outlet| outlet.target())
        {
            let room =
                Frame::Room { relay: self.id, attachment: feed.attachment, bytes: std::mem::take(&mut feed.room) };
            target.link.send(encoding::to_bytes(&room));
        }
    }

    /// Acks for a consumer that does not. A group's next leader would not know the numbers, so it is told the messages.
    fn ack(&self, entries: &[Entry], first_number: u64) {
        let request = match self.home {
            Home::Node(_) => Request::Sent { relay: self.id, below: first_number + entries.len() as u64 },
            Home::Group(_) => {
                let acks = entries.iter().zip(first_number..);
                let settlements = acks.map(|(entry, number)| (self.id, number, entry.id(), Settlement::Ack)).collect();
                Request::Settle { queue: self.queue.id, settlements }
            }
        };
        self.cluster().post(self.home, vec![request], None, self.node());
    }

    /// Sets its prefetch, and lets it go on if it was paused.
    pub fn grant_credit(&self, prefetch: u32) {
        let mut feed = self.feed.lock();
        if feed.is_stopped || feed.terms.is_acked_by_relay {
            return;
        }
        if std::mem::take(&mut feed.is_paused) | (std::mem::replace(&mut feed.terms.prefetch, prefetch) != prefetch) {
            self.cluster().post(self.home, vec![Request::Credit { relay: self.id, prefetch }], None, self.node());
        }
    }

    /// Forgets a delivery, and returns which message it was.
    pub fn settle(&self, number: u64) -> Option<MessageId> {
        self.feed.lock().unsettled.remove(number)
    }

    /// Returns what the home must be told.
    pub fn stop(&self, unsubscribes: bool) -> Request {
        self.cluster().relays.remove(&self.id);
        let mut feed = self.feed.lock();
        feed.is_stopped = true;
        self.give_back(&mut feed, unsubscribes)
    }

    fn give_back(&self, feed: &mut Feed, unsubscribes: bool) -> Request {
        (feed.attachment, feed.arrived, feed.room) = (feed.attachment + 1, VecDeque::new(), 0);
        Request::Stop { relay: self.id, attachment: feed.attachment, unsent_from: feed.next_number, unsubscribes }
    }
}
