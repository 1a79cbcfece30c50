//! The queues that frames ask for, as their headers describe them.

use super::refusal::{Refusal, Result, flag};
use crate::codec::{BadDestination, Frame};
use trivium_core::{QueueRole, QueueSpec, Table, Value, random_token};

const SUBSCRIPTION_PREFIX: &str = "stomp-subscription-";

/// Turns the text of a header into an argument. What does not convert stays text, for the core to refuse by name.
type Conversion = fn(&str) -> Option<Value<'static>>;

const TEXT: Conversion = |_| None;
const BOOLEAN: Conversion = |text| text.to_ascii_lowercase().parse().map(Value::Bool).ok();
const NUMBER: Conversion = |text| text.parse().map(Value::I64).or_else(|_| text.parse().map(Value::F64)).ok();

const QUEUE_ARGUMENTS: [(&str, Conversion); 16] = [
    ("x-message-ttl", NUMBER),
    ("x-expires", NUMBER),
    ("x-max-length", NUMBER),
    ("x-max-length-bytes", NUMBER),
    ("x-overflow", TEXT),
    ("x-max-priority", NUMBER),
    ("x-dead-letter-exchange", TEXT),
    ("x-dead-letter-routing-key", TEXT),
    ("x-dead-letter-strategy", TEXT),
    ("x-delivery-limit", NUMBER),
    ("x-delayed-retry-type", TEXT),
    ("x-delayed-retry-min", NUMBER),
    ("x-delayed-retry-max", NUMBER),
    ("x-delayed-retry-multiplier", NUMBER),
    ("x-single-active-consumer", BOOLEAN),
    ("x-queue-type", TEXT),
];
const CONSUMER_ARGUMENTS: [(&str, Conversion); 2] = [("x-priority", NUMBER), ("x-consumer-timeout", NUMBER)];

fn arguments(frame: &Frame<'_>, known: &[(&'static str, Conversion)]) -> Table<'static> {
    let argument = |&(name, convert): &(&'static str, Conversion)| {
        let text = frame.get(name)?;
        Some((name, str::from_utf8(&text).ok().and_then(convert).unwrap_or_else(|| Value::text(text))))
    };
    known.iter().filter_map(argument).collect()
}

pub fn consumer_arguments(frame: &Frame<'_>) -> Table<'static> {
    arguments(frame, &CONSUMER_ARGUMENTS)
}

pub fn text_name(name: &[u8]) -> Result<String> {
    String::from_utf8(name.to_vec()).map_err(|_| Refusal::bad_destination(name, BadDestination::NotText))
}

fn option(frame: &Frame<'_>, name: &str) -> Result<Option<bool>> {
    flag(name, frame.raw(name))
}

/// Whether a SUBSCRIBE or an UNSUBSCRIBE is about a durable subscription. `persistent` is the older word.
pub fn is_durable(frame: &Frame<'_>) -> Result<bool> {
    Ok(option(frame, "durable")?.or(option(frame, "persistent")?) == Some(true))
}

/// The queue of `/queue/name`.
pub fn shared(frame: &Frame<'_>, name: &[u8]) -> Result<QueueSpec> {
    Ok(QueueSpec {
        name: text_name(name)?,
        durable: option(frame, "durable")?.unwrap_or(true),
        exclusive: option(frame, "exclusive")?.unwrap_or(false),
        auto_delete: option(frame, "auto-delete")?.unwrap_or(false),
        arguments: arguments(frame, &QUEUE_ARGUMENTS),
        role: QueueRole::Plain,
    })
}

/// The queue that collects what a binding to an exchange matches.
pub fn subscription(frame: &Frame<'_>, exchange: &[u8], key: &[u8]) -> Result<QueueSpec> {
    let durable = is_durable(frame)?;
    let known_name = match frame.get("x-queue-name").filter(|name| !name.is_empty()) {
        Some(name) => Some(text_name(&name)?),
        None if durable => {
            let id = frame.get("id").ok_or_else(|| Refusal::missing_header("Missing Header", "id"))?;
            Some(durable_name(&id, exchange, key))
        }
        None => None,
    };
    // Nobody could find a queue with a random name again, so it must not outlive its connection.
    let exclusive = known_name.is_none() || option(frame, "exclusive")?.unwrap_or(false);
    Ok(QueueSpec {
        name: known_name.unwrap_or_else(|| format!("{SUBSCRIPTION_PREFIX}{}", random_token())),
        durable,
        exclusive,
        auto_delete: option(frame, "auto-delete")?.unwrap_or(true),
        arguments: arguments(frame, &QUEUE_ARGUMENTS),
        role: QueueRole::Subscription,
    })
}

/// The same subscription must find its queue in every later release.
fn durable_name(id: &[u8], exchange: &[u8], key: &[u8]) -> String {
    format!("{SUBSCRIPTION_PREFIX}{:032x}", xxhash_rust::xxh3::xxh3_128(&[id, exchange, key].join(&0)))
}

/// The queue of `/temp-queue/…`, whose name the core completes.
pub fn temporary() -> QueueSpec {
    let (name, role) = ("amq.gen-".to_owned(), QueueRole::Subscription);
    QueueSpec { name, exclusive: true, auto_delete: true, role, ..QueueSpec::default() }
}
