//! Direct reply-to: a requester consumes from a pseudo-queue, and gets replies without declaring anything.

use super::Channel;
use crate::session::exception::{Code, Result};
use trivium_core::{AckMode, DIRECT_REPLY_PREFIX, QueueSpec, SubscribeOptions, SubscriptionId};

pub const PSEUDO_QUEUE: &str = "amq.rabbitmq.reply-to";

/// The queue that stands behind the pseudo-queue for one channel, and goes with its consumer.
pub struct DirectReply {
    address: String,
    pub subscription: SubscriptionId,
}

impl Channel {
    pub(super) fn subscribe_to_replies(&mut self, ack: AckMode, name: String) -> Result<SubscriptionId> {
        if ack != AckMode::Auto {
            return Err(Code::PreconditionFailed.because("reply consumer cannot acknowledge"));
        }
        if self.direct_reply.is_some() {
            return Err(Code::PreconditionFailed.because("reply consumer already set"));
        }
        // The consumer is exclusive and the queue is not, so that a replier can check on it but not take from it.
        let spec = QueueSpec { name: DIRECT_REPLY_PREFIX.into(), auto_delete: true, ..QueueSpec::default() };
        let address = self.core.generate_queue(spec)?.name;
        let options = SubscribeOptions { exclusive: true, name, ..SubscribeOptions::default() };
        let subscription = self.core.subscribe(&address, options)?;
        self.direct_reply = Some(DirectReply { address, subscription });
        Ok(subscription)
    }

    /// What repliers see in place of the pseudo-queue's name.
    pub(super) fn reply_address(&self) -> Result<&str> {
        let reply = self.direct_reply.as_ref();
        Ok(&reply.ok_or_else(|| Code::PreconditionFailed.because("fast reply consumer does not exist"))?.address)
    }
}
