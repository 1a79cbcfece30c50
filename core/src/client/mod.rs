//! What an adapter holds for one connection: a [`Client`], and its [`Channel`]s.

mod channel;
mod confirms;
mod consuming;
mod inbox;
mod publishing;
mod settling;
mod topology;
mod transaction;
mod types;

pub use channel::Channel;
pub use transaction::Transaction;
pub use types::*;

use crate::catalog::Id;
use crate::pressure::Level;
use crate::vhost::Vhost;
use crate::{Broker, Error, Message, Properties, Result, Shortage, User};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

/// One connection. Its exclusive queues and its claim go when it and all its channels are dropped.
pub struct Client(Arc<Connection>);

struct Connection {
    id: Id,
    broker: Broker,
    user: User,
    vhost: Arc<Vhost>,
    presence: Arc<Presence>,
    claim: OnceLock<Arc<str>>,
    has_exclusive_queues: AtomicBool,
    /// It has published into a shortage, or into a log that is behind.
    is_held: AtomicBool,
    channels_with_unsettled: AtomicU32,
}

/// How the rest of the broker reaches a client.
pub(crate) struct Presence {
    pub waker: Waker,
    /// Whether it is on the list of those who wait for pressure to change.
    pub is_waiting: AtomicBool,
    eviction: OnceLock<Eviction>,
}

impl Presence {
    pub fn evict(&self, reason: Eviction) {
        if self.eviction.set(reason).is_ok() {
            self.waker.wake_by_ref();
        }
    }

    #[inline]
    pub fn eviction(&self) -> Option<Eviction> {
        self.eviction.get().cloned()
    }
}

impl Client {
    pub(crate) fn new(broker: Broker, user: User, vhost: Arc<Vhost>, waker: Waker) -> Client {
        broker.shared().clients.fetch_add(1, Relaxed);
        Client(Arc::new(Connection {
            id: vhost.node.new_id(),
            broker,
            user,
            vhost,
            presence: Arc::new(Presence { waker, is_waiting: false.into(), eviction: OnceLock::new() }),
            claim: OnceLock::new(),
            has_exclusive_queues: false.into(),
            is_held: false.into(),
            channels_with_unsettled: 0.into(),
        }))
    }

    pub fn broker(&self) -> &Broker {
        &self.0.broker
    }

    pub fn user(&self) -> &User {
        &self.0.user
    }

    pub fn vhost(&self) -> &str {
        &self.0.vhost.name
    }

    /// `waker` is woken when the channel has deliveries, confirms or completions.
    pub fn open_channel(&self, waker: Waker) -> Channel {
        Channel::new(self.0.clone(), waker)
    }

    /// Takes a client id that is unique in the vhost. Its holder is evicted, and this is pending until that
    /// client is gone; call it again on a wake. Of several that wait the last wins, and the others are evicted.
    pub fn claim(&self, id: &str) -> Poll<Result<()>> {
        let id = self.0.claim.get_or_init(|| id.into());
        if self.0.vhost.claims.claim(id, &self.0.presence) { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Cheap; check on every poll.
    #[inline]
    pub fn eviction(&self) -> Option<Eviction> {
        self.0.presence.eviction()
    }

    /// Whether the connection should be read. Not while its publishes wait for the disk or for a shortage to end,
    /// unless it has deliveries to settle, which may be what ends the shortage. Cheap.
    #[inline]
    pub fn may_read(&self) -> bool {
        !self.0.is_held.load(Relaxed) || self.may_read_while_held()
    }

    fn may_read_while_held(&self) -> bool {
        let node = &self.0.vhost.node;
        node.pressure.wait(&self.0.presence);
        if node.pressure.shortage_at(Level::Short).is_some() {
            return self.0.channels_with_unsettled.load(Relaxed) > 0;
        }
        let is_congested = node.log.is_congested();
        self.0.is_held.store(is_congested, Relaxed);
        !is_congested
    }

    /// The shortage that holds this client's publishes back, to tell it about. Cheap.
    #[inline]
    pub fn blocked_by(&self) -> Option<Shortage> {
        self.0.is_held.load(Relaxed).then(|| self.0.vhost.node.pressure.shortage_at(Level::Short))?
    }

    /// A message's properties in the neutral form, with the broker's annotations.
    pub fn properties<'m>(&self, message: &'m Message) -> Properties<'m> {
        message.properties(&self.0.vhost.node.formats)
    }

    /// Refuses a `user_id` that is not this client's user.
    pub fn check_user_id(&self, claimed: &[u8]) -> Result<()> {
        let user = self.user().name();
        if claimed == user.as_bytes() {
            return Ok(());
        }
        Err(Error::WrongUserId { claimed: String::from_utf8_lossy(claimed).into(), user: user.into() })
    }

    /// Refuses a body of this size, before it has arrived.
    #[inline]
    pub fn check_size(&self, size: u64) -> Result<()> {
        self.0.check_size(size)
    }

    /// A key on the default exchange that leads to `topic` on the topic exchange. It can be longer than 255 bytes.
    pub fn reply_address_of_topic(&self, topic: &[u8]) -> Vec<u8> {
        self.0.vhost.reply_address_of_topic(topic)
    }

    /// A key on the topic exchange, made of `$reply` and URL-safe levels, that leads to `address` on the default one.
    pub fn reply_topic_of_address(&self, address: &[u8]) -> Vec<u8> {
        self.0.vhost.reply_topic_of_address(address)
    }
}

impl Connection {
    #[inline]
    fn check_size(&self, size: u64) -> Result<()> {
        let limit = self.vhost.node.settings.max_message_size;
        if size > limit as u64 { Err(Error::MessageTooLarge { size, limit }) } else { Ok(()) }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if *self.has_exclusive_queues.get_mut() {
            self.vhost.delete_queues_of(self.id);
        }
        if let Some(id) = self.claim.get() {
            self.vhost.claims.release(id, &self.presence);
        }
        self.broker.shared().clients.fetch_sub(1, Relaxed);
    }
}
