//! What a queue's arguments ask of it.

use crate::Table;
use crate::arguments::{Arguments, Invalid};
use crate::{QueueRole, QueueSpec};
use std::sync::{Arc, LazyLock};

/// A quorum queue sorts by priority unasked.
const QUORUM_PRIORITIES: u8 = 31;
/// RabbitMQ's default for quorum queues. Here it holds only where the message has somewhere to go.
const QUORUM_DELIVERY_LIMIT: u32 = 20;

/// The arguments that a second declaration must repeat.
pub(crate) const DEFINING_ARGUMENTS: [&str; 14] = [
    "x-expires",
    "x-message-ttl",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-overflow",
    "x-single-active-consumer",
    "x-delivery-limit",
    "x-delayed-retry-type",
    "x-delayed-retry-min",
    "x-delayed-retry-max",
    "x-delayed-retry-multiplier",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rules {
    pub message_ttl: Option<u64>,
    pub expires: Option<u64>,
    pub max_length: Option<u64>,
    pub max_bytes: Option<u64>,
    pub overflow: Overflow,
    pub max_priority: u8,
    pub single_active_consumer: bool,
    pub dead_letter: Option<DeadLetter>,
    pub delivery_limit: Option<u32>,
    pub retry: Option<Retry>,
    pub consumer_timeout: Option<u64>,
    pub is_quorum: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Overflow {
    #[default]
    DropHead,
    RejectPublish,
    RejectPublishAndDeadLetter,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeadLetter {
    pub exchange: Vec<u8>,
    pub key: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Retry {
    pub after_failure: bool,
    pub after_return: bool,
    pub min: u64,
    pub max: u64,
    pub multiplier: Option<f64>,
}

impl Retry {
    /// How long to hold a message that has come back `returns` times.
    pub fn delay(&self, returns: u32) -> u64 {
        let factor = self.multiplier.map_or(f64::from(returns), |multiplier| multiplier.powf(f64::from(returns - 1)));
        ((self.min as f64 * factor) as u64).min(self.max)
    }

    fn read(arguments: Arguments<'_>) -> Result<Option<Retry>, Invalid> {
        const MIN: &str = "x-delayed-retry-min";
        let types = [
            ("disabled", (false, false)),
            ("all", (true, true)),
            ("failed", (true, false)),
            ("returned", (false, true)),
        ];
        let min = arguments.number(MIN, 1..=u64::MAX)?;
        let max = arguments.number("x-delayed-retry-max", min.unwrap_or(1)..=u64::MAX)?;
        let multiplier = arguments.factor("x-delayed-retry-multiplier")?;
        let is_asked_for = min.is_some() || max.is_some() || multiplier.is_some();
        let (after_failure, after_return) =
            arguments.choice("x-delayed-retry-type", &types)?.unwrap_or((is_asked_for, is_asked_for));
        if !after_failure && !after_return {
            return Ok(None);
        }
        let min = min.ok_or_else(|| Invalid::new(MIN, "it is required for a delayed retry"))?;
        Ok(Some(Retry { after_failure, after_return, min, max: max.unwrap_or(u64::MAX), multiplier }))
    }
}

impl Rules {
    pub fn read(spec: &QueueSpec, arguments: &Table<'_>) -> Result<Rules, Invalid> {
        let arguments = Arguments(arguments);
        let is_quorum = is_quorum(spec, arguments)?;
        let overflows = [
            ("drop-head", Overflow::DropHead),
            ("reject-publish", Overflow::RejectPublish),
            ("reject-publish-dlx", Overflow::RejectPublishAndDeadLetter),
        ];
        let key = arguments.bytes("x-dead-letter-routing-key")?.map(<[u8]>::to_vec);
        let dead_letter = match arguments.bytes("x-dead-letter-exchange")? {
            None if key.is_some() => {
                return Err(Invalid::new("x-dead-letter-routing-key", "routing_key_but_no_dlx_defined"));
            }
            exchange => exchange.map(|exchange| DeadLetter { exchange: exchange.to_vec(), key }),
        };
        let delivery_limit = match arguments.integer("x-delivery-limit")? {
            Some(limit) => u32::try_from(limit).ok(),
            None => (is_quorum && dead_letter.is_some()).then_some(QUORUM_DELIVERY_LIMIT),
        };
        let least_expiry = u64::from(spec.role == QueueRole::Plain);
        let max_priority = arguments.number("x-max-priority", 0..=255)?.map(|priority| priority as u8);
        Ok(Rules {
            message_ttl: arguments.number("x-message-ttl", 0..=u64::MAX)?,
            expires: arguments.number("x-expires", least_expiry..=u64::MAX)?,
            max_length: arguments.number("x-max-length", 0..=u64::MAX)?,
            max_bytes: arguments.number("x-max-length-bytes", 0..=u64::MAX)?,
            overflow: arguments.choice("x-overflow", &overflows)?.unwrap_or_default(),
            max_priority: max_priority.unwrap_or(if is_quorum { QUORUM_PRIORITIES } else { 0 }),
            single_active_consumer: arguments.flag("x-single-active-consumer")?,
            dead_letter,
            delivery_limit,
            retry: Retry::read(arguments)?,
            consumer_timeout: arguments.number("x-consumer-timeout", 1..=u64::MAX)?,
            is_quorum,
        })
    }

    /// Most queues have no rules, and share one copy of that.
    pub fn shared(self) -> Arc<Rules> {
        static NONE: LazyLock<Arc<Rules>> = LazyLock::new(Arc::default);
        if self == **NONE { NONE.clone() } else { Arc::new(self) }
    }

    pub fn has_length_limit(&self) -> bool {
        self.max_length.is_some() || self.max_bytes.is_some()
    }

    pub fn is_exceeded_by(&self, count: u64, bytes: u64) -> bool {
        self.max_length.is_some_and(|max| count > max) || self.max_bytes.is_some_and(|max| bytes > max)
    }

    pub fn reports_delivery_count(&self) -> bool {
        self.is_quorum || self.delivery_limit.is_some() || self.retry.is_some()
    }
}

fn is_quorum(spec: &QueueSpec, arguments: Arguments<'_>) -> Result<bool, Invalid> {
    const TYPE: &str = "x-queue-type";
    if arguments.bytes(TYPE)? == Some(b"stream") {
        return Err(Invalid::new(TYPE, "queues of type 'stream' are not supported"));
    }
    let is_quorum = arguments.choice(TYPE, &[("classic", false), ("quorum", true)])?.unwrap_or(false);
    if is_quorum && (!spec.durable || spec.exclusive || spec.auto_delete) {
        return Err(Invalid::new(TYPE, "a quorum queue must be durable, and neither exclusive nor auto-delete"));
    }
    Ok(is_quorum)
}
