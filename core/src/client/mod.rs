//! What an adapter holds for one connection: a [`Client`], and its [`Channel`]s.

mod channel;
mod confirms;
mod consuming;
mod ferrying;
mod holding_back;
mod inbox;
mod operating;
mod permits;
mod presence;
mod publishing;
mod settling;
mod topology;
mod transaction;
mod types;

pub use channel::Channel;
pub use operating::{Browsed, Explanation, MessageId, MoveTo, Moved, Selection};
pub(crate) use presence::Presence;
pub use transaction::Transaction;
pub use types::*;

use crate::access::{Counted, Principal};
use crate::clock::Millis;

use crate::session::Peer;
use crate::vhost::{Actor, Vhost};
use crate::{Broker, Error, Message, Properties, Result, Table, User};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, Waker};

/// One connection. Its exclusive queues and its claim go when it and all its channels are dropped.
pub struct Client(Arc<Connection>);

struct Connection {
    broker: Broker,
    vhost: Arc<Vhost>,
    presence: Arc<Presence>,
    has_exclusive_queues: AtomicBool,
    channels_with_unsettled: AtomicU32,
    /// The bytes that its open transactions hold.
    uncommitted: AtomicUsize,
}

impl Client {
    pub(crate) fn connect(broker: Broker, user: User, vhost: Arc<Vhost>, waker: Waker) -> Result<Client> {
        let (User { account, peer, expires_at }, node) = (user, vhost.node.clone());
        let is_listed = !peer.entrance.is_for_operators;
        let admission = is_listed.then(|| node.accounts.admission.lock());
        if is_listed {
            vhost.admit(&account)?;
            vhost.check_limit(Counted::Connections, Some(&account))?;
        }
        let presence = Arc::new(Presence {
            id: node.new_id(),
            vhost: vhost.id,
            principal: Arc::new(Principal::new(account.clone(), vhost.name.clone())),
            address: peer.address,
            entrance: peer.entrance,
            connected_at: node.clock.now(),
            waker,
            is_held: false.into(),
            is_waiting: false.into(),
            version: Default::default(),
            eviction: Default::default(),
            details: Default::default(),
        });
        let connection = Connection {
            broker,
            vhost,
            presence,
            has_exclusive_queues: false.into(),
            channels_with_unsettled: 0.into(),
            uncommitted: 0.into(),
        };
        if is_listed {
            node.connections.insert(connection.presence.id, connection.presence.clone());
            connection.count(Counted::Connections, true);
        }
        drop(admission);
        if expires_at.is_some() {
            connection.set_token_end(expires_at);
        }
        // Checked once it is listed, so that a change meanwhile finds either it or this check.
        connection.vhost.admit(&account)?;
        if account.id.is_some() && node.accounts.find(&account.name).is_none_or(|current| current.id != account.id) {
            return Err(Error::LoginRefused { user: account.name.to_string(), why: "the user is deleted".into() });
        }
        Ok(Client(Arc::new(connection)))
    }

    pub fn broker(&self) -> &Broker {
        &self.0.broker
    }

    pub fn user_name(&self) -> &str {
        &self.0.principal().account.name
    }

    pub fn vhost(&self) -> &str {
        &self.0.vhost.name
    }

    /// `waker` is woken when the channel has deliveries, confirms or completions.
    pub fn open_channel(&self, waker: Waker) -> Channel {
        Channel::new(self.0.clone(), waker, 0)
    }

    /// Opens a channel that the client itself knows by a number, and that counts against limits.
    pub fn open_numbered_channel(&self, number: u16, waker: Waker) -> Result<Channel> {
        let _admission = self.0.vhost.node.accounts.admission.lock();
        self.0.vhost.check_limit(Counted::Channels, Some(&self.0.principal().account))?;
        Ok(Channel::new(self.0.clone(), waker, number))
    }

    /// What the client says about itself, for operators.
    pub fn set_properties(&self, properties: Table<'static>) {
        self.0.presence.with_rare(|rare| rare.client_properties = properties);
    }

    /// Its protocol's major and minor numbers and revision, for operators. Unlike properties, this takes no memory.
    pub fn set_version(&self, version: [u8; 3]) {
        self.0.presence.version.iter().zip(version).for_each(|(slot, number)| slot.store(number, Relaxed));
    }

    /// Checks a new token for [`Client::renew`]. `None` if the client has no token, so that nothing can expire.
    pub fn login_again(&self, token: &[u8]) -> Option<crate::Login> {
        let presence = &self.0.presence;
        let credentials = crate::Credentials { user: self.user_name(), password: token };
        let peer = Peer { is_local: false, ..Peer::new(presence.address, presence.entrance.clone()) };
        presence.principal.account.id.is_none().then(|| self.broker().login(Some(credentials), &peer))
    }

    /// Goes on under a new token for the same user, with its permissions and its expiry.
    pub fn renew(&self, user: User) -> Result<()> {
        let account = &self.0.principal().account;
        if user.account.name != account.name || user.account.id.or(account.id).is_some() {
            return Err(Error::LoginRefused {
                user: self.user_name().into(),
                why: "the new secret is another user's".into(),
            });
        }
        account.take_rights_of(&user.account);
        self.0.set_token_end(user.expires_at);
        self.broker().shared().enforce_permissions(vec![self.0.presence.clone()]);
        Ok(())
    }

    /// Takes a client id that is unique in the vhost. Its holder is evicted, and this is pending until that
    /// client is gone; call it again on a wake. Of several that wait the last wins, and the others are evicted.
    /// An id that another user holds is refused. Returns whether a client on another node had it.
    pub fn claim(&self, id: &str) -> Poll<Result<bool>> {
        let Connection { vhost, presence, .. } = &*self.0;
        let id = presence.principal.client_id.get_or_init(|| id.into());
        if !vhost.claims.claim(id, presence)? {
            return Poll::Pending;
        }
        let Some(cluster) = vhost.cluster() else { return Poll::Ready(Ok(false)) };
        let took_over = vhost.claims.confirm(id, presence, |claim| {
            cluster.ask_all(|| Some(claim()), &vhost.node).into_iter().map(|(_, reply)| reply.answer).collect()
        })?;
        // An eviction has woken it.
        if presence.eviction().is_some() { Poll::Pending } else { Poll::Ready(Ok(took_over)) }
    }

    /// Keeps all other clients of the vhost from holding this name until the result is dropped. Blocks.
    pub fn hold(&self, name: &str) -> Result<crate::Hold> {
        self.0.vhost.node.hold(self.0.vhost.id, name)
    }

    /// Cheap; check on every poll.
    #[inline]
    pub fn eviction(&self) -> Option<Eviction> {
        self.0.presence.eviction()
    }

    /// A message's properties in the neutral form, with the broker's annotations.
    pub fn properties<'m>(&self, message: &'m Message) -> Properties<'m> {
        message.properties(&self.0.vhost.node.formats)
    }

    /// Refuses a `user_id` that is not this client's user.
    pub fn check_user_id(&self, claimed: &[u8]) -> Result<()> {
        let user = self.user_name();
        if claimed == user.as_bytes() || self.0.principal().account.rights().has_tag("impersonator") {
            return Ok(());
        }
        Err(Error::WrongUserId { claimed: String::from_utf8_lossy(claimed).into(), user: user.into() })
    }

    /// Whether its permissions let it do this to a queue of that name.
    pub fn may_use_queue(&self, action: crate::Action, name: &str) -> bool {
        self.0.permit_queue(action, name).is_ok()
    }

    /// Whether its topic permissions let it read this key of the topic exchange.
    pub fn may_read_topic(&self, key: &[u8]) -> bool {
        self.0.principal().may_use_key(crate::Action::Read, &self.0.vhost.topic_exchange, Some(key))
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
    fn principal(&self) -> &Arc<Principal> {
        &self.presence.principal
    }

    fn actor(&self) -> Actor<'_> {
        Actor {
            connection: self.presence.id,
            principal: self.principal(),
            is_operator: self.presence.entrance.is_for_operators
                && self.principal().account.rights().has_tag("administrator"),
        }
    }

    fn count(&self, what: Counted, is_added: bool) {
        for usage in [&self.vhost.usage, &self.principal().account.usage] {
            if is_added { usage.add(what) } else { usage.remove(what) }
        }
    }

    /// `end` is by the wall clock.
    fn set_token_end(&self, end: Option<Millis>) {
        let node = &self.vhost.node;
        let end = end.map(|end| node.clock.at_wall_time(end));
        let earlier = self.presence.with_rare(|rare| std::mem::replace(&mut rare.token_expires_at, end));
        node.agenda.move_token_end(self.presence.id, earlier, end);
    }

    #[inline]
    fn check_size(&self, size: u64) -> Result<()> {
        let limit = self.vhost.node.settings.max_message_size;
        if size > limit as u64 { Err(Error::MessageTooLarge { size, limit }) } else { Ok(()) }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if *self.has_exclusive_queues.get_mut() {
            self.vhost.delete_queues_of(self.presence.id);
        }
        if let Some(id) = self.principal().client_id.get() {
            self.vhost.claims.release(id, &self.presence);
        }
        if self.vhost.node.connections.remove(&self.presence.id).is_some() {
            self.count(Counted::Connections, false);
        }
        if self.principal().account.id.is_none() {
            self.set_token_end(None);
        }
    }
}
