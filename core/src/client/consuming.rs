//! A channel's subscriptions, and their deliveries.

use super::Channel;
use super::settling::Outstanding;
use crate::arguments::{Arguments, Invalid};
use crate::clock::Millis;
use crate::cluster::{Parcels, Relay, Request};
use crate::pressure::Level;
use crate::queue::{ConsumerKey, Origin, Queue, Refusal, State, Taken, Terms};
use crate::session::TrafficCounts;
use crate::{
    AckMode, Action, Delivery, Error, Event, Fetched, QueueRole, Result, Settlement, Shortage, SubscribeOptions,
    SubscriptionId, Tags,
};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

/// Each unsettled delivery takes memory, so a channel gets no more than this even with no prefetch.
const MAX_UNSETTLED: usize = 1_000_000;
/// The same while the broker is short of memory. No prefetch is larger.
const MAX_UNSETTLED_WHEN_SHORT: usize = u16::MAX as usize;

pub(super) struct Subscription {
    pub queue: Arc<Queue>,
    /// `None` once it has ended. It is kept until its deliveries are settled.
    consumer: Option<u32>,
    /// Stands between it and a queue that has a home.
    pub relay: Option<Arc<Relay>>,
    ack: AckMode,
    prefetch: u32,
    /// Deliveries whose settlement the queue has not been given yet.
    pub unsettled: u32,
    /// None of its unsettled deliveries has a lower tag.
    pub oldest_tag: u64,
}

impl Subscription {
    pub fn is_finished(&self) -> bool {
        self.consumer.is_none() && self.unsettled == 0
    }
}

/// The stricter of two limits, where zero is none.
fn stricter(a: u32, b: u32) -> u32 {
    if a == 0 || b == 0 { a.max(b) } else { a.min(b) }
}

impl Channel {
    pub fn subscribe(&mut self, queue: &str, options: SubscribeOptions) -> Result<SubscriptionId> {
        let invalid = |invalid: Invalid| invalid.of(self.connection.vhost.resource("queue", queue));
        let arguments = Arguments(&options.arguments);
        let priority = arguments.integer("x-priority").map_err(invalid)?.unwrap_or(0);
        let timeout = arguments.number("x-consumer-timeout", 1..=u64::MAX).map_err(invalid)?.unwrap_or(0);
        let SubscribeOptions { ack, prefetch, exclusive, .. } = options;
        let priority = priority.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        self.open(queue, Terms { ack, prefetch, priority, exclusive, timeout, ..Terms::default() }, &options.name)
            .map(SubscriptionId)
    }

    fn open(&mut self, name: &str, terms: Terms, known_as: &str) -> Result<u32> {
        self.connection.permit_queue(Action::Read, name)?;
        let (vhost, client) = self.vhost();
        let queue = vhost.queue_for(name, client)?;
        if queue.spec.role == QueueRole::Delay {
            return Err(Error::InExclusiveUse(queue.resource()));
        }
        self.connection.vhost.check_sources(&queue, self.connection.principal())?;
        if !terms.is_getter || self.unsettled.len() >= MAX_UNSETTLED_WHEN_SHORT {
            self.connection.vhost.node.admit_growth()?;
        }
        let id = self.subscriptions.vacant_key() as u32;
        let (waker, now) = (self.inbox.waker_for(id), self.now());
        let is_owner = queue.spec.role == QueueRole::Session && self.connection.principal().client_id.get().is_some();
        let limited = Terms { prefetch: stricter(terms.prefetch, self.shared_prefetch), is_owner, ..terms };
        let origin = Origin {
            connection: self.connection.presence.id,
            channel: self.inbox.facts.lock().number,
            name: known_as.into(),
        };
        let subscribed = match queue.home() {
            Some(home) => {
                let presence = self.connection.presence.clone();
                Relay::open(queue.clone(), home, limited, origin, presence, waker)?.map(|relay| (0, Some(relay)))
            }
            None => queue
                .run(|state, effects| state.subscribe(limited, origin, waker, now, effects))
                .0
                .map(|key| (key, None)),
        };
        let (consumer, relay) = match subscribed {
            Ok((consumer, relay)) => (Some(consumer as u32), relay),
            Err(Refusal::Deleted) => return Err(Error::NotFound(queue.resource())),
            Err(Refusal::InExclusiveUse) => return Err(Error::InExclusiveUse(queue.resource())),
        };
        if self.subscriptions.capacity() == 0 {
            self.subscriptions.reserve_exact(1);
        }
        let Terms { ack, prefetch, .. } = terms;
        self.subscriptions.insert(Subscription {
            queue,
            consumer,
            relay,
            ack,
            prefetch,
            unsettled: 0,
            oldest_tag: self.last_tag,
        });
        Ok(id)
    }

    /// No event follows for it. Its unsettled deliveries can still be settled.
    pub fn cancel(&mut self, subscription: SubscriptionId) {
        self.flush_first();
        self.end_subscriptions(&[subscription]);
    }

    pub(super) fn pause_subscriptions(&mut self, is_stopping: bool) {
        self.starved.clear();
        let mut requests = Parcels::default();
        for (_, Subscription { queue, consumer, relay, .. }) in &self.subscriptions {
            match (consumer, relay) {
                (Some(_), Some(relay)) => {
                    requests.add(relay.home, relay.stop(false));
                    if is_stopping && queue.nature.auto_deletes_but_outlasts_a_stop() {
                        requests.add(relay.home, Request::Excuse { relay: relay.id, queue: queue.id });
                    }
                }
                (Some(consumer), None) => drop(queue.run(|state, _| state.pause(*consumer as ConsumerKey))),
                (None, _) => {}
            }
        }
        self.dispatch(Parcels::default(), requests);
    }

    pub(super) fn end_subscriptions(&mut self, ids: &[SubscriptionId]) {
        let (now, mut requests, mut may_be_gone) = (self.now(), Parcels::default(), Vec::new());
        for &SubscriptionId(id) in ids {
            let Some(subscription) = self.subscriptions.get_mut(id as usize) else { continue };
            let Some(consumer) = subscription.consumer.take() else { continue };
            if let Some(relay) = &subscription.relay {
                requests.add(relay.home, relay.stop(true));
                let ends_with_consumers = relay.queue.spec.auto_delete || relay.queue.expires() == Some(0);
                may_be_gone.extend(ends_with_consumers.then(|| relay.queue.clone()));
            } else {
                subscription.queue.run(|state, effects| state.unsubscribe(consumer as ConsumerKey, now, effects));
                self.connection.vhost.reap(&subscription.queue);
            }
            if subscription.is_finished() {
                self.subscriptions.remove(id as usize);
            }
        }
        self.dispatch(Parcels::default(), requests);
        // The client's next publish must not be taken for a queue that went with its last consumer.
        for queue in may_be_gone {
            self.catch_up();
            queue.vhost.describe_or_retire(&queue).ok();
        }
    }

    pub fn set_prefetch(&mut self, SubscriptionId(id): SubscriptionId, prefetch: u32) {
        self.flush_first();
        if let Some(subscription) = self.subscriptions.get_mut(id as usize) {
            subscription.prefetch = prefetch;
            self.grant_credit(id, self.now());
        }
    }

    /// Limits the unsettled deliveries of all subscriptions together. Zero lifts the limit.
    pub fn set_shared_prefetch(&mut self, prefetch: u32) {
        self.flush_first();
        self.shared_prefetch = prefetch;
        self.starved.clear();
        self.subscriptions.iter().for_each(|(id, _)| self.grant_credit(id as u32, self.now()));
    }

    pub(super) fn grant_credit(&self, id: u32, now: Millis) {
        if let Some(Subscription { queue, consumer: Some(consumer), relay, prefetch, .. }) =
            self.subscriptions.get(id as usize)
        {
            let prefetch = stricter(*prefetch, self.shared_prefetch);
            match relay {
                Some(relay) => relay.grant_credit(prefetch),
                None => drop(
                    queue.run(|state, effects| state.grant_credit(*consumer as ConsumerKey, prefetch, now, effects)),
                ),
            }
        }
    }

    /// Hands over what waits for one subscription, at most about 256 KiB. Returns false when none has anything.
    /// Use: `while !output.is_full() && channel.deliver(|event| ..) {}`.
    pub fn deliver(&mut self, on: impl FnMut(Event)) -> bool {
        let Some(id) = self.inbox.next() else { return false };
        if self.getting == Some(id) {
            return true;
        }
        let most = match self.shared_prefetch {
            0 if self.connection.vhost.node.pressure.is_at(Level::Short, Shortage::Memory) => MAX_UNSETTLED_WHEN_SHORT,
            0 => MAX_UNSETTLED,
            prefetch => prefetch as usize,
        };
        let credit = most.saturating_sub(self.unsettled.len());
        let now = self.now();
        let taken = self.take(id, credit, now);
        if taken.is_paused {
            self.starved.push(id);
        }
        let is_cancelled = taken.cancelled.is_some();
        self.hand_out(id, taken, now, on);
        if is_cancelled {
            self.end_subscriptions(&[SubscriptionId(id)]);
        }
        true
    }

    fn take(&self, id: u32, credit: usize, now: Millis) -> Taken {
        match self.subscriptions.get(id as usize) {
            Some(Subscription { consumer: Some(_), relay: Some(relay), .. }) => relay.take(credit),
            Some(Subscription { queue, consumer: Some(consumer), .. }) => {
                queue.run(|state, effects| state.take(*consumer as ConsumerKey, credit, now, effects)).0
            }
            _ => Taken::default(),
        }
    }

    #[inline]
    fn hand_out(&mut self, id: u32, taken: Taken, now: Millis, mut on: impl FnMut(Event)) {
        let Some(subscription) = self.subscriptions.get_mut(id as usize) else { return };
        let had_unsettled = !self.unsettled.is_empty();
        let (mut receipt, delivered) = (taken.first_receipt, taken.entries.len() as u64);
        // An exclusive queue has only what its own bindings let through, and those have checked.
        let spec = &subscription.queue.spec;
        let checks_keys =
            spec.role.is_subscriber() && !spec.exclusive && self.connection.principal().account.limits_keys();
        let mut last_permitted = None;
        let mut barred = Vec::new();
        if taken.entries.first().is_some_and(|entry| subscription.ack.applies_to(entry)) {
            self.unsettled.reserve(taken.entries.len());
        }
        let (mut entries, mut cancelled) = (taken.entries.into_iter(), taken.cancelled);
        // `on` is called in one place, so that it is inlined and no event is copied.
        loop {
            let event = if let Some(entry) = entries.next() {
                self.last_tag += 1;
                let needs_ack = subscription.ack.applies_to(&entry);
                if needs_ack {
                    self.unsettled.push(self.last_tag, Outstanding { subscription: id, receipt, is_reserved: false });
                    subscription.unsettled += 1;
                    receipt += 1;
                }
                let Some(message) = entry
                    .message
                    .filter(|message| !checks_keys || !self.connection.bars_delivery(message, &mut last_permitted))
                else {
                    barred.extend(needs_ack.then_some(self.last_tag));
                    continue;
                };
                Event::Delivery(Delivery {
                    subscription: SubscriptionId(id),
                    tag: self.last_tag,
                    sequence: entry.sequence,
                    message,
                    needs_ack,
                    redelivered: entry.redelivered,
                    delivery_count: (taken.reports_delivery_count && entry.returns > 0).then_some(entry.returns),
                    qos: entry.qos,
                    retained: entry.retained,
                    now,
                })
            } else if let Some(reason) = cancelled.take() {
                Event::Cancelled(SubscriptionId(id), reason)
            } else {
                break;
            };
            on(event);
        }
        if !had_unsettled && !self.unsettled.is_empty() {
            self.connection.channels_with_unsettled.fetch_add(1, Relaxed);
        }
        self.note_traffic(TrafficCounts { delivered, ..TrafficCounts::default() });
        if !barred.is_empty() {
            barred.into_iter().for_each(|tag| _ = self.settle(Tags::One(tag), Settlement::Ack));
            self.flush_first();
        }
    }

    /// Takes one message. While that is pending, call it again with the same arguments on each wake.
    pub fn get(&mut self, queue: &str, ack: AckMode) -> Poll<Result<Option<Fetched>>> {
        let id = match self.getting.take() {
            Some(id) => id,
            None => self.open(queue, Terms { ack, is_getter: true, ..Terms::default() }, "")?,
        };
        let now = self.now();
        let Subscription { queue, consumer, relay, .. } = &self.subscriptions[id as usize];
        let consumer = consumer.unwrap_or_default() as ConsumerKey;
        let take = |state: &mut State, effects: &mut _| {
            let taken = state.take(consumer, usize::MAX, now, effects);
            let must_wait = taken.entries.is_empty() && taken.cancelled.is_none() && state.is_loading_for(consumer);
            (!must_wait).then(|| (taken, state.ready_count()))
        };
        let got = match relay {
            Some(relay) => relay.remaining().map(|remaining| (relay.take(usize::MAX), remaining)),
            None => queue.run(take).0,
        };
        let Some((taken, remaining)) = got else {
            self.getting = Some(id);
            return Poll::Pending;
        };
        let mut fetched = None;
        self.hand_out(id, taken, now, |event| {
            if let Event::Delivery(delivery) = event {
                fetched = Some(Fetched { delivery, remaining });
            }
        });
        self.end_subscriptions(&[SubscriptionId(id)]);
        self.inbox.forget(id);
        Poll::Ready(Ok(fetched))
    }
}
