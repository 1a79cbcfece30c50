#![allow(unused)]
mod types;
use crate::session::Peer;
use crate::*;
use std::path::Path;
use std::task::{Poll, Waker};
pub use types::*;

/// The broker. Clones share it.
#[derive(Clone)]
pub struct Broker(());

#[derive(Debug, thiserror::Error)]
#[error("")]
pub struct OpenError(());

pub struct Credentials<'a> {
    pub user: &'a str,
    pub password: &'a [u8],
}
/// A login that may take time to check.
pub struct Login(());
#[derive(Clone, Debug)]
pub struct User(());
impl User {
    pub fn name(&self) -> &str {
        todo!()
    }
}
impl Login {
    /// Once this is ready, it must not be called again.
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<User>> {
        todo!()
    }
}

impl Broker {
    /// Recovers what `directory` holds (making it if need be) and starts the broker's own threads.
    pub fn open(directory: &Path, settings: Settings, formats: Vec<Format>) -> Result<Broker, OpenError> {
        todo!()
    }
    /// Syncs, writes a last checkpoint and stops the threads. Blocks. Call after all sessions are dropped.
    pub fn close(&self) -> std::io::Result<()> {
        todo!()
    }
    pub fn settings(&self) -> &Settings {
        todo!()
    }
    /// Walks every queue.
    pub fn totals(&self) -> Totals {
        todo!()
    }
    pub fn shortage(&self) -> Option<Shortage> {
        todo!()
    }
    pub fn has_user(&self, name: &str) -> bool {
        todo!()
    }
    pub fn has_vhost(&self, name: &str) -> bool {
        todo!()
    }
    /// A client that gives no credentials is guest.
    pub fn login(&self, credentials: Option<Credentials<'_>>, peer: &Peer) -> Login {
        todo!()
    }
    /// `waker` is woken for evictions, claims and changes of pressure.
    pub fn connect(&self, user: User, vhost: &str, waker: Waker) -> Result<Client> {
        todo!()
    }
}

/// One connection. Its exclusive queues and its claim go when it and all its channels are dropped.
pub struct Client(());

impl Client {
    pub fn broker(&self) -> &Broker {
        todo!()
    }
    pub fn user(&self) -> &User {
        todo!()
    }
    pub fn vhost(&self) -> &str {
        todo!()
    }
    /// `waker` is woken when the channel has deliveries, confirms or completions.
    pub fn open_channel(&self, waker: Waker) -> Channel {
        todo!()
    }
    /// Takes a client id that is unique in the vhost. Its holder is evicted, and this is pending until that
    /// client is gone; call it again on a wake. Of several that wait the last wins, and the others are evicted.
    pub fn claim(&self, id: &str) -> Poll<Result<()>> {
        todo!()
    }
    /// Cheap; check on every poll.
    pub fn eviction(&self) -> Option<Eviction> {
        todo!()
    }
    /// Whether the connection should be read. Not while its publishes wait for the disk or for a shortage to end,
    /// unless it has deliveries to settle, which may be what ends the shortage. Cheap.
    pub fn may_read(&self) -> bool {
        todo!()
    }
    /// The shortage that holds this client's publishes back, to tell it about. Cheap.
    pub fn blocked_by(&self) -> Option<Shortage> {
        todo!()
    }
    /// A message's properties in the neutral form, with the broker's annotations.
    pub fn properties<'m>(&self, message: &'m Message) -> Properties<'m> {
        todo!()
    }
    /// Refuses a `user_id` that is not this client's user.
    pub fn check_user_id(&self, claimed: &[u8]) -> Result<()> {
        todo!()
    }
    /// Refuses a body of this size, before it has arrived.
    pub fn check_size(&self, size: u64) -> Result<()> {
        todo!()
    }
    /// A key on the default exchange that leads to `topic` on the topic exchange. It can be longer than 255 bytes.
    pub fn reply_address_of_topic(&self, topic: &[u8]) -> Vec<u8> {
        todo!()
    }
    /// A key on the topic exchange, made of `$reply` and URL-safe levels, that leads to `address` on the default one.
    pub fn reply_topic_of_address(&self, address: &[u8]) -> Vec<u8> {
        todo!()
    }
}

/// An ordered stream of a client's operations. Dropping it flushes, ends its subscriptions and requeues what is
/// unsettled. Publishes, settlements and state changes are staged until `flush`; every other operation flushes first.
pub struct Channel(());

/// Publishes and settlements that take effect together, or not at all.
#[derive(Default)]
pub struct Transaction(());

impl Channel {
    pub fn declare_exchange(&mut self, spec: ExchangeSpec) -> Result<Completion> {
        todo!()
    }
    pub fn inspect_exchange(&mut self, name: &str) -> Result<()> {
        todo!()
    }
    pub fn delete_exchange(&mut self, name: &str, if_unused: bool) -> Result<Completion> {
        todo!()
    }
    /// Makes the queue, or checks that the one that exists is equivalent. An empty name gets `amq.gen-…`.
    pub fn declare_queue(&mut self, spec: QueueSpec) -> Result<QueueInfo> {
        todo!()
    }
    /// Makes the queue, or takes the one that exists as it is.
    pub fn ensure_queue(&mut self, spec: QueueSpec) -> Result<QueueInfo> {
        todo!()
    }
    /// Makes a queue whose name is `spec.name` (which may be reserved) and 22 characters that can't be guessed.
    pub fn generate_queue(&mut self, spec: QueueSpec) -> Result<QueueInfo> {
        todo!()
    }
    pub fn inspect_queue(&mut self, name: &str) -> Result<QueueInfo> {
        todo!()
    }
    /// Changes `x-expires`: how many milliseconds the queue outlives its last consumer. Zero is allowed here.
    pub fn set_queue_expiry(&mut self, name: &str, expires: Option<u64>) -> Result<Completion> {
        todo!()
    }
    /// Returns how many messages went.
    pub fn purge_queue(&mut self, name: &str) -> Result<(u64, Completion)> {
        todo!()
    }
    /// Returns how many messages went. A missing queue is no error.
    pub fn delete_queue(&mut self, name: &str, only: DeleteIf) -> Result<(u64, Completion)> {
        todo!()
    }
    pub fn bind(&mut self, binding: Binding) -> Result<Bound> {
        todo!()
    }
    /// Returns whether it existed. A filter's options need not match.
    pub fn unbind(&mut self, binding: &Binding) -> Result<(bool, Completion)> {
        todo!()
    }
    pub fn bindings_of(&mut self, queue: &str) -> Result<Vec<Binding>> {
        todo!()
    }
    /// Puts the retained messages that the binding matches in its queue.
    pub fn send_retained(&mut self, binding: &Binding) -> Result<()> {
        todo!()
    }

    /// Routes and stages a message, and returns whether anything takes it. With a `token`, `next_confirm` reports
    /// its outcome. On an error nothing is staged and the token is never reported.
    pub fn publish(&mut self, draft: &Draft<'_>, token: Option<u64>) -> Result<bool> {
        todo!()
    }
    /// Holds a message for `delay` milliseconds in a queue called `name`, which is gone afterwards. Deleting the
    /// queue cancels it.
    pub fn publish_later(&mut self, name: &str, draft: &Draft<'_>, delay: u64) -> Result<()> {
        todo!()
    }
    /// Publishes now what `publish_later` holds under `name`, if anything.
    pub fn publish_early(&mut self, name: &str) {
        todo!()
    }
    /// Has `next_confirm` report `token` in its turn, and not before `completion`.
    pub fn confirm_after(&mut self, token: u64, completion: Completion) {
        todo!()
    }
    /// Has `next_confirm` report `token` in its turn, once all that the next flush writes is on disk.
    pub fn confirm_when_stored(&mut self, token: u64) {
        todo!()
    }
    /// The next token whose work is flushed and safe, in the order given. Call until `None` on every poll.
    pub fn next_confirm(&mut self) -> Option<(u64, Outcome)> {
        todo!()
    }
    /// Whether any token is still to be reported.
    pub fn has_pending_confirms(&self) -> bool {
        todo!()
    }
    /// Applies what is staged, locking each queue once. Cheap when nothing is. The completion covers all it wrote.
    pub fn flush(&mut self) -> Completion {
        todo!()
    }
    /// If not, the channel is woken when it is.
    pub fn is_complete(&self, completion: Completion) -> bool {
        todo!()
    }

    /// Stages a change to the opaque state that is kept with the subscription's queue if that is durable. It is
    /// atomic on disk with the rest of its flush, whose confirms all wait for it.
    pub fn set_state(&mut self, subscription: SubscriptionId, key: &[u8], value: Option<&[u8]>) {
        todo!()
    }
    /// That state, sorted by key.
    pub fn state(&mut self, subscription: SubscriptionId) -> Vec<(Vec<u8>, Vec<u8>)> {
        todo!()
    }

    pub fn subscribe(&mut self, queue: &str, options: SubscribeOptions) -> Result<SubscriptionId> {
        todo!()
    }
    /// No event follows for it. Its unsettled deliveries can still be settled.
    pub fn cancel(&mut self, subscription: SubscriptionId) {
        todo!()
    }
    pub fn set_prefetch(&mut self, subscription: SubscriptionId, prefetch: u32) {
        todo!()
    }
    /// Limits the unsettled deliveries of all subscriptions together. Zero lifts the limit.
    pub fn set_shared_prefetch(&mut self, prefetch: u32) {
        todo!()
    }
    /// Hands over what waits for one subscription, at most about 256 KiB. Returns false when none has anything.
    /// Use: `while !output.is_full() && channel.deliver(|event| ..) {}`.
    pub fn deliver(&mut self, on: impl FnMut(Event)) -> bool {
        todo!()
    }
    /// Takes one message. While that is pending, call it again with the same arguments on each wake.
    pub fn get(&mut self, queue: &str, ack: AckMode) -> Poll<Result<Option<Fetched>>> {
        todo!()
    }
    /// Stages a settlement. Fails if a tag that it names is not unsettled.
    pub fn settle(&mut self, tags: Tags, settlement: Settlement) -> Result<()> {
        todo!()
    }

    /// Checks a message and keeps it for the commit.
    pub fn publish_in(&mut self, transaction: &mut Transaction, draft: &Draft<'_>) -> Result<()> {
        todo!()
    }
    pub fn settle_in(&mut self, transaction: &mut Transaction, tags: Tags, settlement: Settlement) -> Result<()> {
        todo!()
    }
    /// Applies it, atomically on disk. `unroutable` gets each message that nothing took, with its index among the
    /// transaction's publishes. The outcome is `Refused` if a full queue turned one away, else `Accepted`.
    pub fn commit(
        &mut self,
        transaction: Transaction,
        unroutable: impl FnMut(usize, &Message),
    ) -> (Outcome, Completion) {
        todo!()
    }
    /// Forgets its publishes, and makes its settled deliveries unsettled again.
    pub fn roll_back(&mut self, transaction: Transaction) {
        todo!()
    }
}

/// 22 URL-safe characters that can't be guessed, for generated names.
pub fn random_token() -> String {
    todo!()
}
