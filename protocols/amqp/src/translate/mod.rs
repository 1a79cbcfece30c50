//! Properties on their way between AMQP and the neutral form.

mod foreign;
mod outgoing;

pub use outgoing::{Encoder, Remarks};

use crate::codec::{BasicProperties, table};
use trivium_core::{Properties, Text, Value};

const CORRELATION_ID: &str = "x-correlation-id";
const REPLY_TO_TOPIC: &str = trivium_core::REPLY_TOPIC_HEADER;
const PAYLOAD_FORMAT: &str = "x-payload-format-indicator";
const DELIVERY_COUNT: &str = "x-delivery-count";
const FULL_ROUTING_KEY: &str = "x-full-routing-key";
const RETAINED: &str = "x-retained";
const DROPPED_HEADERS: &str = "x-dropped-headers";

/// Whether only the broker may set a header of this name.
#[inline]
pub fn is_reserved(name: &[u8]) -> bool {
    [FULL_ROUTING_KEY, RETAINED, DROPPED_HEADERS].iter().any(|reserved| reserved.as_bytes() == name)
}

/// Reads properties that were checked when they were published.
pub fn to_neutral(encoded: &[u8]) -> Properties<'_> {
    let basic = BasicProperties::parse(encoded).unwrap_or_default();
    let headers = table::parse(basic.encoded_headers()).unwrap_or_default();
    let text_of = |name| match headers.get(name) {
        Some(Value::Text(text) | Value::Binary(text)) => Some(text.clone()),
        _ => None,
    };
    let stomp_topic = basic.reply_to.and_then(|address| address.strip_prefix(b"/topic/"));
    Properties {
        reply_is_barred: false,
        content_type: basic.content_type.map(Text::from),
        content_encoding: basic.content_encoding.map(Text::from),
        body_is_text: headers.get(PAYLOAD_FORMAT).and_then(Value::as_integer).map(|format| format == 1),
        persistent: basic.delivery_mode.map(|mode| mode == BasicProperties::PERSISTENT),
        priority: basic.priority,
        correlation_id: basic.correlation_id.map(Text::from).or_else(|| text_of(CORRELATION_ID)),
        reply_to: basic.reply_to.map(Text::from),
        reply_topic: text_of(REPLY_TO_TOPIC).or(stomp_topic.map(Text::from)),
        expiration: basic.expiration.and_then(|text| parse_expiration(text).ok()),
        message_id: basic.message_id.map(Text::from),
        timestamp: basic.timestamp,
        kind: basic.kind.map(Text::from),
        user_id: basic.user_id.map(Text::from),
        app_id: basic.app_id.map(Text::from),
        cluster_id: basic.cluster_id.map(Text::from),
        headers,
    }
}

/// Milliseconds, or RabbitMQ's word for what is wrong with them.
pub fn parse_expiration(text: &[u8]) -> Result<u64, String> {
    let number: i64 = str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or("no_integer")?;
    number.try_into().map_err(|_| format!("{{value_negative,{number}}}"))
}
