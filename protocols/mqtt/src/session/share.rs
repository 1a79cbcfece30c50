//! Shared subscriptions. Each group and filter is one durable queue, and its members are that queue's consumers.
//!
//! The queue's state is a roster of the members whose sessions are persistent, with their expiry intervals. The
//! queue outlives its last consumer by the longest of those, so with an empty roster it goes at once.

use super::connection::Connection;
use super::lifetime::{queue_expiry, session_queue};
use super::subscribe::binding;
use crate::codec::{Fault, Reason, topic};
use trivium_core::{Action, Completion, ErrorKind, Filter, Qos, QueueRole, QueueSpec, SubscriptionId};

/// A session's groups are searched one by one.
const MAX_SHARES: usize = 4096;

pub struct Share {
    /// `$share/GROUP/FILTER`.
    pub filter: Box<str>,
    pub subscription: SubscriptionId,
    pub options: Filter,
}

/// The queue takes each message as it was published, and each member applies its own options.
const AS_PUBLISHED: Filter = Filter { qos: Qos::ExactlyOnce, no_local: false, retain_as_published: true, id: 0 };

fn shared_queue(filter: &str) -> String {
    filter.replacen("$share/", "mqtt-share-", 1)
}

impl Connection {
    pub fn shares(&self) -> &[Share] {
        self.interests.as_ref().map_or(&[], |interests| &interests.shares)
    }

    fn shares_mut(&mut self) -> &mut Vec<Share> {
        &mut self.interests.get_or_insert_default().shares
    }

    pub fn share_named(&self, filter: &[u8]) -> Option<SubscriptionId> {
        self.shares().iter().find(|share| share.filter.as_bytes() == filter).map(|share| share.subscription)
    }

    fn shared_filters(&self) -> Vec<(Box<str>, Filter)> {
        self.shares().iter().map(|share| (share.filter.clone(), share.options)).collect()
    }

    /// Joins a group, or changes this member's options in it.
    pub fn join_share(&mut self, filter: &str, options: Filter) -> Result<Completion, Fault> {
        let _roster = self.client.hold(filter)?;
        let known = self.share_named(filter.as_bytes());
        if known.is_none() && self.shares().len() >= MAX_SHARES {
            return Err(Reason::QUOTA_EXCEEDED.because(format!("a session may be in at most {MAX_SHARES} groups")));
        }
        let subscription = known.map_or_else(|| self.consume_share(filter), Ok)?;
        let inner = topic::shared_filter(filter).unwrap_or(filter);
        let bound = self.channel.bind(binding(shared_queue(filter), inner, AS_PUBLISHED));
        let enrolled =
            bound.and_then(|bound| Ok(bound.completion.max(self.enrol(filter, subscription, self.expiry)?)));
        if enrolled.is_err() && known.is_none() {
            let _ = self.enrol(filter, subscription, 0);
            self.channel.cancel(subscription);
        }
        let completion = enrolled?;
        self.shares_mut().retain(|share| share.subscription != subscription);
        self.shares_mut().push(Share { filter: filter.into(), subscription, options });
        Ok(if self.is_persistent() { completion } else { Completion::DONE })
    }

    /// Joins a group that the stored session is in. One that it may no longer join must not lock the client out.
    pub fn rejoin_share(&mut self, filter: &str, options: Filter) -> Result<Completion, Fault> {
        match self.join_share(filter, options) {
            Err(fault) if fault.reason() == Reason::NOT_AUTHORIZED => {
                tracing::warn!(client_id = ?self.client_id, cause = ?fault.cause(), "refused an MQTT subscription");
                Ok(Completion::DONE)
            }
            result => result,
        }
    }

    fn consume_share(&mut self, filter: &str) -> trivium_core::Result<SubscriptionId> {
        let spec = QueueSpec {
            name: shared_queue(filter),
            durable: true,
            role: QueueRole::Subscription,
            ..QueueSpec::default()
        };
        let mut attempt = || {
            // A queue that its maker may not consume from would be left behind.
            if self.client.may_use_queue(Action::Read, &spec.name) {
                self.channel.ensure_queue(spec.clone())?;
            }
            self.consume(&spec.name)
        };
        match attempt() {
            // The old queue expired between the two steps. A new one has no expiry yet.
            Err(error) if error.kind() == ErrorKind::NotFound => attempt(),
            result => result,
        }
    }

    /// Enters this member's session expiry in the roster, where zero takes it out, and fits the queue's expiry to it.
    fn enrol(&mut self, filter: &str, subscription: SubscriptionId, expiry: u32) -> trivium_core::Result<Completion> {
        let mut others = Vec::new();
        let mut listed = 0;
        for (client_id, interval) in self.channel.state(subscription)? {
            let interval = interval.try_into().map_or(0, u32::from_be_bytes);
            if client_id == self.client_id.as_bytes() {
                listed = interval;
            } else if interval > expiry {
                others.push((interval, client_id));
            }
        }
        if listed != expiry {
            let interval = expiry.to_be_bytes();
            self.channel.set_state(subscription, self.client_id.as_bytes(), (expiry > 0).then_some(&interval));
        }
        // Sessions expire and are deleted without a word to their groups, so the one that counts is checked.
        others.sort_unstable();
        let mut longest = expiry;
        while let Some((interval, client_id)) = others.pop() {
            if self.has_session(&client_id) {
                longest = interval;
                break;
            }
            self.channel.set_state(subscription, &client_id, None);
        }
        let stored = self.channel.flush();
        Ok(stored.max(self.channel.set_queue_expiry(&shared_queue(filter), queue_expiry(longest))?))
    }

    /// Asks in a way that does not count as a use of the queue, which would put off its expiry.
    fn has_session(&mut self, client_id: &[u8]) -> bool {
        let bindings = self.channel.bindings_of(&session_queue(&String::from_utf8_lossy(client_id)));
        !bindings.is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    /// Leaves a group, if the session is in it. What it has been sent can still be acknowledged.
    pub fn leave_share(&mut self, filter: &str) -> Result<Completion, Fault> {
        let Some(subscription) = self.share_named(filter.as_bytes()) else { return Ok(Completion::DONE) };
        self.shares_mut().retain(|share| share.subscription != subscription);
        self.abandon_source(subscription)?;
        let _roster = self.client.hold(filter)?;
        let completion = self.enrol(filter, subscription, 0);
        self.channel.cancel(subscription);
        Ok(if self.is_persistent() { completion? } else { Completion::DONE })
    }

    pub fn leave_shares(&mut self) -> Result<(), Fault> {
        self.shared_filters().iter().try_for_each(|(filter, _)| self.leave_share(filter).map(drop))
    }

    /// Takes the stored session out of its groups. Only a consumer can change a roster, so it joins them first.
    pub fn leave_stored_shares(&mut self) -> Result<(), Fault> {
        for (filter, options) in self.stored_filters()? {
            if topic::shared_filter(&filter).is_some() {
                let _ = self.rejoin_share(&filter, options)?;
            }
        }
        self.leave_shares()
    }

    /// Tells the groups that the session's expiry has changed.
    pub fn renew_memberships(&mut self) -> Result<(), Fault> {
        self.shared_filters().iter().try_for_each(|(filter, options)| self.join_share(filter, *options).map(drop))
    }
}
