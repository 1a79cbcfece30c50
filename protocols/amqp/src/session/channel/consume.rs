//! Messages on their way out, and their settlement.

use super::modes::Mode;
use super::{Channel, Owed, direct_reply};
use crate::codec::{Consume, Envelope, Reply, Settle};
use crate::session::connection::Link;
use crate::session::exception::{Code, Result};
use crate::translate::Remarks;
use std::task::Poll;
use trivium_core::session::Output;
use trivium_core::{
    AckMode, CancelReason, Delivery, Event, Fetched, Settlement, SubscribeOptions, SubscriptionId, Tags, random_token,
};

pub fn ack_mode(no_ack: bool) -> AckMode {
    if no_ack { AckMode::Auto } else { AckMode::Manual }
}

impl Channel {
    pub(super) fn consume(&mut self, consume: Consume<'_>, output: &mut Output) -> Result {
        let Consume { queue, tag, no_ack, exclusive, no_wait, arguments } = consume;
        let tag = if tag.is_empty() { &format!("amq.ctag-{}", random_token()).into_bytes() } else { tag };
        if self.consumers.find(tag).is_some() {
            let tag = String::from_utf8_lossy(tag);
            return Err(Code::NotAllowed.because(format_args!("attempt to reuse consumer tag '{tag}'")));
        }
        let ack = ack_mode(no_ack);
        let name = String::from_utf8_lossy(tag).into_owned();
        let subscription = if queue == direct_reply::PSEUDO_QUEUE {
            self.subscribe_to_replies(ack, name)?
        } else {
            let prefetch = self.consumers.claim_prefetch(&mut self.core).into();
            let options = SubscribeOptions { ack, prefetch, exclusive, arguments: arguments.into_owned(), name };
            self.core.subscribe(&self.queue_name(queue)?, options)?
        };
        self.consumers.add(tag, subscription);
        self.answer(Reply::ConsumeOk { tag }, no_wait, output)
    }

    pub(super) fn cancel(&mut self, tag: &[u8], no_wait: bool, output: &mut Output) -> Result {
        if let Some(subscription) = self.consumers.find(tag) {
            self.core.cancel(subscription);
            self.forget(subscription);
        }
        self.answer(Reply::CancelOk { tag }, no_wait, output)
    }

    fn forget(&mut self, subscription: SubscriptionId) {
        self.consumers.remove(subscription);
        self.direct_reply.take_if(|reply| reply.subscription == subscription);
    }

    pub(super) fn set_prefetch(&mut self, count: u16, global: bool, output: &mut Output) -> Result {
        if global {
            self.core.set_shared_prefetch(count.into());
            self.core.describe(|facts| facts.shared_prefetch = count);
        } else {
            self.consumers.set_prefetch(count, &mut self.core);
            self.core.describe(|facts| facts.prefetch = count);
        }
        self.answer(Reply::QosOk, false, output)
    }

    /// Writes one consumer's share, and returns whether there was any.
    pub fn deliver(&mut self, link: &Link, output: &mut Output) -> Result<bool> {
        let encoder = link.encoder(self.number);
        let mut cancelled = Vec::new();
        let delivered = self.core.deliver(|event| match event {
            Event::Delivery(ref delivery @ Delivery { subscription, tag, redelivered, .. }) => {
                let envelope = Envelope::Deliver { consumer: self.consumers.tag(subscription), tag, redelivered };
                encoder.write(&envelope, &delivery.message, Remarks::of(delivery), output);
            }
            Event::Cancelled(subscription, reason) => cancelled.push((subscription, reason)),
        });
        for (subscription, reason) in cancelled {
            if let CancelReason::AckTimeout(millis) = reason {
                return Err(Code::PreconditionFailed.because(format_args!(
                    "delivery acknowledgement on channel {} timed out. Timeout value used: {millis} ms",
                    self.number
                )));
            }
            if link.capabilities.cancel {
                Reply::Cancel { tag: self.consumers.tag(subscription) }.write(output.buffer(), self.number);
            }
            self.forget(subscription);
        }
        Ok(delivered)
    }

    pub(super) fn get(&mut self, queue: String, ack: AckMode, link: &Link, output: &mut Output) -> Result {
        match self.core.get(&queue, ack)? {
            Poll::Pending => self.owed = Some(Owed::Get { queue, ack }),
            Poll::Ready(None) => Reply::GetEmpty.write(output.buffer(), self.number),
            Poll::Ready(Some(Fetched { delivery, remaining })) => {
                let envelope = Envelope::GetOk { tag: delivery.tag, redelivered: delivery.redelivered, remaining };
                link.encoder(self.number).write(&envelope, &delivery.message, Remarks::of(&delivery), output);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn settle(&mut self, Settle { tags, settlement }: Settle) -> Result {
        Ok(match &mut self.mode {
            Mode::Transactional(open) => self.core.settle_in(&mut open.transaction, tags, settlement),
            _ => self.core.settle(tags, settlement),
        }?)
    }

    pub(super) fn recover(&mut self, no_wait: bool, output: &mut Output) -> Result {
        self.core.settle(Tags::All, Settlement::Requeue)?;
        self.answer(Reply::RecoverOk, no_wait, output)
    }
}
