//! From a channel's delivery tags to the receipts of their queues.

use super::Channel;
use super::channel::Staging;
use crate::cluster::Request;
use crate::store::Position;
use crate::{Error, Result, Settlement, SubscriptionId, Tags};
use std::sync::atomic::Ordering::Relaxed;

pub(super) struct Outstanding {
    pub subscription: u32,
    pub receipt: u64,
    /// An open transaction has settled it.
    pub is_reserved: bool,
}

impl Channel {
    /// Stages a settlement. Fails if a tag that it names is not unsettled.
    #[inline]
    pub fn settle(&mut self, tags: Tags, settlement: Settlement) -> Result<()> {
        match tags {
            Tags::One(tag) => self.subscription_of(tag).map(|_| self.stage_settlement(tag, settlement)),
            _ => self.resolve(tags).map(|tags| tags.into_iter().for_each(|tag| self.stage_settlement(tag, settlement))),
        }
    }

    #[inline]
    fn subscription_of(&mut self, tag: u64) -> Result<u32> {
        match self.unsettled.get_mut(tag) {
            Some(Outstanding { subscription, is_reserved: false, .. }) => Ok(*subscription),
            _ => Err(Error::UnknownDelivery(tag)),
        }
    }

    pub(super) fn resolve(&mut self, tags: Tags) -> Result<Vec<u64>> {
        let (last, only) = match tags {
            Tags::One(tag) => return self.subscription_of(tag).map(|_| vec![tag]),
            Tags::UpTo(tag) => self.subscription_of(tag).map(|_| (tag, None))?,
            Tags::UpToInSubscription(tag) => (tag, Some(self.subscription_of(tag)?)),
            Tags::Of(SubscriptionId(id)) => (u64::MAX, Some(id)),
            Tags::All => (u64::MAX, None),
        };
        // Starting at its oldest tag, a subscription never passes another's old deliveries twice.
        let subscription = only.and_then(|id| self.subscriptions.get_mut(id as usize));
        let first = subscription.as_ref().map_or(0, |subscription| subscription.oldest_tag);
        let covered = self.unsettled.iter_from(first).take_while(|(tag, _)| *tag <= last);
        let mut covered = covered.filter(|(_, found)| only.is_none_or(|id| id == found.subscription)).peekable();
        if let Some((subscription, (oldest, _))) = subscription.zip(covered.peek()) {
            subscription.oldest_tag = *oldest;
        }
        Ok(covered.filter(|(_, found)| !found.is_reserved).map(|(tag, _)| tag).collect())
    }

    #[inline]
    pub(super) fn stage_settlement(&mut self, tag: u64, settlement: Settlement) {
        let Some(Outstanding { subscription, receipt, .. }) = self.unsettled.remove(tag) else { return };
        if self.unsettled.is_empty() {
            self.connection.channels_with_unsettled.fetch_sub(1, Relaxed);
        }
        let staging = Staging::of(&mut self.staging, &self.connection);
        staging.has_requeues |= matches!(settlement, Settlement::Requeue | Settlement::Fail);
        staging.counts.acked += u64::from(settlement == Settlement::Ack);
        staging.settlements.push((subscription, receipt, settlement));
    }

    /// Returns the end of what it logged.
    pub(super) fn apply_settlements(&mut self, staging: &mut Staging) -> Position {
        if staging.settlements.is_empty() {
            return 0;
        }
        let now = staging.batch.now;
        // Those that waited for credit are dealt to first, each in its turn at the front.
        if !self.starved.is_empty() {
            let mut starved = std::mem::take(&mut self.starved);
            starved.rotate_left(1);
            starved.into_iter().for_each(|id| self.grant_credit(id, now));
        }
        // All that goes back to one queue does so at once, or a consumer could get it out of its old order.
        let queue_of = |(id, ..): &(u32, u64, Settlement)| self.subscriptions[*id as usize].queue.id;
        let first = staging.settlements[0].0;
        let is_mixed = staging.settlements.iter().any(|(id, ..)| *id != first);
        if is_mixed {
            staging.settlements.sort_by_key(queue_of);
        }
        let mut logged = 0;
        for group in staging.settlements.chunk_by(|a, b| !is_mixed || queue_of(a) == queue_of(b)) {
            let queue = &self.subscriptions[group[0].0 as usize].queue;
            if let Some(home) = queue.home() {
                let relayed = group.iter().filter_map(|&(id, number, settlement)| {
                    let relay = self.subscriptions[id as usize].relay.as_ref()?;
                    Some((relay.id, number, relay.settle(number)?, settlement))
                });
                staging.followers.add(home, Request::Settle { queue: queue.id, settlements: relayed.collect() });
                continue;
            }
            let settlements = group.iter().map(|(_, receipt, settlement)| (*receipt, *settlement));
            let ((), trace) = queue.run(|state, effects| state.settle(settlements, now, effects));
            staging.outgoing.extend(trace.has_outgoing.then(|| queue.clone()));
            logged = logged.max(trace.logged);
        }
        for group in staging.settlements.chunk_by(|a, b| a.0 == b.0) {
            let id = group[0].0 as usize;
            self.subscriptions[id].unsettled -= group.len() as u32;
            if self.subscriptions[id].is_finished() {
                self.subscriptions.remove(id);
            }
        }
        staging.settlements.clear();
        staging.has_requeues = false;
        logged
    }
}
