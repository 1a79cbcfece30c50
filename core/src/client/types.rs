//! What adapters pass to a [`Channel`](super::Channel), and what they get back.

use crate::clock::Millis;
use crate::{Message, Qos, Table};
use serde::{Deserialize, Serialize};

/// Work that may not be safe on disk yet. The answer to it waits for [`Channel::is_complete`](super::Channel).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub struct Completion(pub(crate) u64);

impl Completion {
    pub const DONE: Completion = Completion(0);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExchangeSpec {
    pub name: String,
    /// `direct`, `fanout`, `topic`, `headers`, `x-consistent-hash` or `x-delayed-message`.
    pub kind: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: Table<'static>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueSpec {
    pub name: String,
    pub durable: bool,
    /// Only this client may use it, and it goes when the client does.
    pub exclusive: bool,
    /// It goes with its last consumer.
    pub auto_delete: bool,
    pub arguments: Table<'static>,
    pub role: QueueRole,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueRole {
    #[default]
    Plain,
    /// Stands for a subscriber. It sheds QoS 0 when far behind, and unless it outlives its connection, its
    /// consumer is cancelled at the backlog limit.
    Subscription,
    /// A subscription that belongs to a client id. No other user's client id can use it.
    Session,
    /// Holds delayed messages, and publishes each when it is due. Only the core makes these.
    Delay,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueInfo {
    pub name: String,
    /// Whether this declaration made the queue.
    pub is_new: bool,
    pub ready: u64,
    pub consumers: u32,
    pub completion: Completion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound {
    pub is_new: bool,
    pub completion: Completion,
}

/// Conditions for deleting a queue.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct DeleteIf {
    pub unused: bool,
    pub empty: bool,
}

/// What became of a publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Accepted,
    /// No queue matched.
    Unroutable,
    /// A full queue turned it away.
    Refused,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AckMode {
    /// A delivery is settled as it is sent.
    #[default]
    Auto,
    Manual,
    /// Manual, except for deliveries at QoS 0.
    ByQos,
}

#[derive(Clone, Debug, Default)]
pub struct SubscribeOptions {
    pub ack: AckMode,
    /// The most unsettled deliveries, or zero for any number.
    pub prefetch: u32,
    pub exclusive: bool,
    /// `x-priority` and `x-consumer-timeout`.
    pub arguments: Table<'static>,
    /// What operators see it as.
    pub name: String,
}

/// What operators are told about a channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelFacts {
    /// Zero in protocols that have no channels.
    pub number: u16,
    pub confirms: bool,
    pub transactional: bool,
    pub prefetch: u16,
    pub shared_prefetch: u16,
}

/// Names a subscription on its channel. The numbers are small, and are used again after a subscription has ended
/// and its deliveries are settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SubscriptionId(pub u32);

#[derive(Debug)]
pub enum Event {
    Delivery(Delivery),
    /// The broker ended the subscription. Its unsettled deliveries can still be settled.
    Cancelled(SubscriptionId, CancelReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum CancelReason {
    #[error("its queue was deleted")]
    QueueDeleted,
    #[error("the subscriber fell more than {0} bytes behind")]
    Backlog(u64),
    #[error("delivery acknowledgement timed out after {0} ms")]
    AckTimeout(u64),
    #[error("another consumer took its place while their nodes were out of touch")]
    Displaced,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub subscription: SubscriptionId,
    /// Counts the channel's deliveries from 1.
    pub tag: u64,
    /// The message's number in its queue. It stays the same through requeues and restarts.
    pub sequence: u64,
    pub message: Message,
    pub needs_ack: bool,
    /// Whether it may have been sent before.
    pub redelivered: bool,
    /// How often it came back, on queues that report that as `x-delivery-count`, and when it did.
    pub delivery_count: Option<u32>,
    /// The lower of the publisher's and the matching filters'.
    pub qos: Qos,
    /// It comes from the retained store, or was published to be retained and a filter asked to be told.
    pub retained: bool,
    /// The broker's time, to count an expiry down from [`Message::published_at`].
    pub now: Millis,
}

/// A message taken without a subscription.
#[derive(Debug)]
pub struct Fetched {
    pub delivery: Delivery,
    pub remaining: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Settlement {
    Ack,
    /// Back to its old place, marked redelivered.
    Requeue,
    /// A requeue that counts as a failure, as when a consumer is lost. Only a delayed retry tells the two apart.
    Fail,
    /// To the dead-letter exchange, if there is one.
    Reject,
}

/// Which unsettled deliveries a settlement covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tags {
    One(u64),
    /// This one and all before it on the channel.
    UpTo(u64),
    /// This one and all before it on its subscription.
    UpToInSubscription(u64),
    /// All of one subscription, cancelled or not.
    Of(SubscriptionId),
    All,
}

/// Why the broker wants a connection closed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Eviction {
    #[error("another connection took over the client id")]
    TakenOver,
    #[error("{0}")]
    ByOperator(Box<str>),
    #[error("{}", crate::Error::NoMajority)]
    NoMajority,
}

/// Figures for the whole broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub queues: u64,
    pub bindings: u64,
    /// Ready and unsettled.
    pub messages: u64,
    pub message_bytes: u64,
    pub delayed: u64,
    pub retained: u64,
    /// Durable subscriptions that have no consumer.
    pub absent_subscribers: u64,
    /// QoS 0 messages dropped for subscribers that were far behind.
    pub shed: u64,
    pub resident_bytes: u64,
}

impl QueueRole {
    pub fn is_subscriber(self) -> bool {
        matches!(self, QueueRole::Subscription | QueueRole::Session)
    }
}
