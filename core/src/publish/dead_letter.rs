//! Writes a message's death into its history.

use super::directives::copies;
use crate::clock::Millis;
use crate::message::Annotations;
use crate::queue::{DeadLetter, Fate, Queue};
use crate::{Draft, Format, Label, Message, Table, Value};

const FIRST_DEATH: [&str; 3] = ["x-first-death-reason", "x-first-death-queue", "x-first-death-exchange"];
const LAST_DEATH: [&str; 3] = ["x-last-death-reason", "x-last-death-queue", "x-last-death-exchange"];

impl Fate {
    fn reason(self) -> &'static str {
        match self {
            Fate::Rejected => "rejected",
            Fate::Expired => "expired",
            Fate::TooMany => "maxlen",
            Fate::DeliveryLimit => "delivery_limit",
        }
    }
}

/// Returns the dead letter, and the queues that it must not reach, since it would circle with no client involved.
pub(super) fn dead_letter(
    message: &Message,
    fate: Fate,
    from: &Queue,
    to: &DeadLetter,
    formats: &[Format],
    now: Millis,
) -> (Message, Vec<String>) {
    let queue = from.name();
    let mut annotations =
        Annotations { hides_expiration: true, resumes_at: None, ..message.annotations().unwrap_or_default() };
    let properties = message.properties(formats);
    let headers = &properties.headers;

    // The history is taken from the headers, so it goes on when a client publishes the message again.
    let mut deaths = match headers.get("x-death") {
        Some(Value::Array(deaths)) => deaths.clone(),
        _ => Vec::new(),
    };
    let text = |table: &Table<'_>, name, expected: &str| table.get(name).and_then(Value::as_str) == Some(expected);
    let is_repeated = |death: &mut Value<'_>| matches!(death, Value::Table(death) if text(death, "queue", queue) && text(death, "reason", fate.reason()));
    let earlier = deaths.extract_if(.., is_repeated).next();
    let mut death = match earlier {
        Some(Value::Table(death)) => death,
        _ => first_death(message, fate, queue, headers, now),
    };
    let count = death.get("count").and_then(Value::as_integer).and_then(|count| i64::try_from(count).ok()).unwrap_or(0);
    death.set("count", Value::I64(count.saturating_add(1)));
    deaths.insert(0, Value::Table(death));
    annotations.headers.set("x-death", Value::Array(deaths).into_owned());

    let facts = [fate.reason().as_bytes(), queue.as_bytes(), message.exchange()];
    for ((first, last), fact) in FIRST_DEATH.into_iter().zip(LAST_DEATH).zip(facts) {
        if headers.get(first).is_none() {
            annotations.headers.set(first, Value::text(fact));
        }
        annotations.headers.set(last, Value::text(fact));
    }
    match fate {
        Fate::Rejected | Fate::DeliveryLimit => annotations.trail.clear(),
        Fate::Expired | Fate::TooMany => annotations.trail.push(queue.into()),
    }
    if to.key.is_some() {
        (annotations.copies, annotations.hides_copies) = (Vec::new(), true);
    }
    let key = to.key.as_deref().unwrap_or(message.key());
    // What was safe in a quorum queue stays safe in a classic one.
    let persistent = message.label().persistent || from.nature.stores_all;
    let label = Label { exchange: &to.exchange, key, persistent, ttl: None, retain: false, ..message.label() };
    (Message::annotated(&Draft { label, ..message.as_draft() }, &annotations, now), annotations.trail)
}

fn first_death(message: &Message, fate: Fate, queue: &str, headers: &Table<'_>, now: Millis) -> Table<'static> {
    let keys =
        std::iter::once(Value::text(message.key())).chain(copies(headers, "CC").into_iter().flatten().map(Value::text));
    let fields = [
        ("reason", Value::text(fate.reason())),
        ("queue", Value::text(queue)),
        ("time", Value::Timestamp(now / 1000)),
        ("exchange", Value::text(message.exchange())),
        ("routing-keys", Value::Array(keys.collect())),
    ];
    fields.into_iter().chain(message.ttl().map(|ttl| ("original-expiration", Value::text(ttl.to_string())))).collect()
}
