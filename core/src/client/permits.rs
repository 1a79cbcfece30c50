//! Which permissions each of a channel's operations takes. They are RabbitMQ's, and topic permissions also hold for
//! the indirect ways to an exchange.

use super::Connection;
use crate::access::Action::{Configure, Read, Write};
use crate::access::DEFAULT_EXCHANGE;
use crate::queue::Queue;
use crate::routing::Exchange;
use crate::{
    Binding, DIRECT_REPLY_PREFIX, Destination, Draft, ExchangeSpec, Message, QueueSpec, Result, TOPIC_EXCHANGE, Value,
};
use std::sync::Arc;

impl Connection {
    pub(super) fn permit_queue(&self, action: crate::Action, name: &str) -> Result<()> {
        let is_own = |queue: Arc<Queue>| {
            queue.creator.as_ref().is_some_and(|creator| Arc::ptr_eq(creator, &self.principal().account))
        };
        if name.starts_with(DIRECT_REPLY_PREFIX) && action != Write && self.vhost.find_queue(name).is_none_or(is_own) {
            return Ok(());
        }
        self.principal().check_queue(action, name)
    }

    /// For messages that the broker will pass to `exchange`, under `key` if that is known.
    fn permit_onward(&self, exchange: &str, key: Option<&[u8]>) -> Result<()> {
        self.principal().check_exchange(Write, exchange)?;
        self.vhost.find_exchange(exchange).map_or(Ok(()), |exchange| self.principal().check_key(Write, &exchange, key))
    }

    /// The broker's own queues hold everybody's messages, so only an operator may empty them.
    pub(super) fn permit_emptying(&self, action: crate::Action, name: &str) -> Result<()> {
        self.permit_queue(action, name)?;
        match self.vhost.find_queue(name) {
            Some(queue)
                if queue.spec.role == crate::QueueRole::Delay
                    && queue.creator.is_none()
                    && !self.actor().is_operator =>
            {
                Err(crate::Error::ReservedName(queue.resource()))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn permit_declaring_queue(&self, spec: &QueueSpec) -> Result<()> {
        self.permit_queue(Configure, &spec.name)?;
        let Some(exchange) = spec.arguments.get("x-dead-letter-exchange").and_then(Value::as_str) else {
            return Ok(());
        };
        self.principal().check_queue(Read, &spec.name)?;
        self.permit_onward(exchange, spec.arguments.get("x-dead-letter-routing-key").and_then(Value::as_bytes))
    }

    pub(super) fn permit_declaring_exchange(&self, spec: &ExchangeSpec) -> Result<()> {
        self.principal().check_exchange(Configure, &spec.name)?;
        let Some(alternate) = spec.arguments.get("alternate-exchange").and_then(Value::as_str) else { return Ok(()) };
        self.principal().check_exchange(Read, &spec.name)?;
        self.permit_onward(alternate, None)
    }

    pub(super) fn permit_unbinding(&self, binding: &Binding) -> Result<()> {
        match &binding.destination {
            Destination::Queue(queue) => self.permit_queue(Write, queue)?,
            Destination::Exchange(exchange) => self.principal().check_exchange(Write, exchange)?,
        }
        self.principal().check_exchange(Read, &binding.source)
    }

    /// The key is checked as text, as in RabbitMQ. Routing then checks each key that the binding matches.
    pub(super) fn permit_binding(&self, binding: &Binding) -> Result<()> {
        self.permit_unbinding(binding)?;
        if let Destination::Exchange(exchange) = &binding.destination {
            self.permit_onward(exchange, None)?;
        }
        // A session remembers a shared filter this way. The group's own binding is the one that is checked.
        if binding.filter.is_some() && binding.key.starts_with(b"$share.") {
            return Ok(());
        }
        if binding.filter.is_some() && self.principal().grants_any_filter(&binding.source) {
            return Ok(());
        }
        let star = |byte: &u8| if *byte == b'+' && binding.filter.is_some() { b'*' } else { *byte };
        let key: Vec<_> = binding.key.iter().map(star).collect();
        self.vhost
            .find_exchange(&binding.source)
            .map_or(Ok(()), |source| self.principal().check_key(Read, &source, Some(&key)))
    }

    /// What a batch of publishes to this exchange must still check for each message.
    pub(super) fn permit_publishing(&self, exchange: &Exchange) -> Result<Clearance> {
        let principal = self.principal();
        principal.check_exchange(Write, exchange.name())?;
        self.presence.note_exchange(exchange.id);
        let reads_all_topics =
            principal.may(Read, TOPIC_EXCHANGE) && !principal.has_limited_keys(Read, &self.vhost.topic_exchange);
        Ok(Clearance {
            checks_keys: principal.has_limited_keys(Write, exchange),
            checks_reply_topic: !reads_all_topics || !principal.may(Write, DEFAULT_EXCHANGE),
        })
    }

    /// Checks a message's key, unless it is `known` to be allowed, and its CC and BCC.
    pub(super) fn permit_keys(
        &self,
        exchange: &Exchange,
        message: &Message,
        known: &mut Option<KnownKeys>,
    ) -> Result<()> {
        let KnownKeys { allowed, last } =
            known.get_or_insert_with(|| KnownKeys { allowed: self.principal().keys(Write, exchange), last: None });
        if !allowed.include_all_from(message.key()) && last.as_deref() != Some(message.key()) {
            self.principal().check_key(Write, exchange, Some(message.key()))?;
            message.key().clone_into(last.get_or_insert_default());
        }
        message.copies().iter().try_for_each(|key| self.principal().check_key(Write, exchange, Some(key)))
    }

    /// Whether a subscriber's queue holds something that it may not read: one that it shares, or filled before its
    /// permissions changed.
    pub(super) fn bars_delivery(&self, message: &Message, last_permitted: &mut Option<Vec<u8>>) -> bool {
        if message.exchange() != TOPIC_EXCHANGE.as_bytes() || last_permitted.as_deref() == Some(message.key()) {
            return false;
        }
        let is_permitted = self.principal().may_use_key(Read, &self.vhost.topic_exchange, Some(message.key()));
        if is_permitted {
            message.key().clone_into(last_permitted.get_or_insert_default());
        }
        !is_permitted
    }

    /// Whether a message asks for replies at a place that is not this client's. A generated address for that place
    /// would let anybody write there, the client included.
    pub(super) fn bars_reply(&self, draft: &Draft<'_>) -> bool {
        if draft.properties.is_empty() || draft.lacks_reply_field && !draft.has_directives {
            return false;
        }
        let (principal, properties) = (self.principal(), draft.read_properties(&self.vhost.node.formats));
        let has_topic = |topic: &[u8]| {
            principal.may(Read, TOPIC_EXCHANGE) && principal.may_use_key(Read, &self.vhost.topic_exchange, Some(topic))
        };
        let has_queue = |name: &[u8]| {
            principal.may(Write, DEFAULT_EXCHANGE) || self.permit_queue(Read, &String::from_utf8_lossy(name)).is_ok()
        };
        !properties.reply_topic.as_deref().is_none_or(has_topic)
            || !properties.reply_to.as_deref().is_none_or(has_queue)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Clearance {
    pub checks_keys: bool,
    pub checks_reply_topic: bool,
}

/// What a batch knows about the keys that its publisher may use on one exchange.
pub(super) struct KnownKeys {
    allowed: crate::access::Keys,
    /// The last one that took an expression to allow.
    last: Option<Vec<u8>>,
}
