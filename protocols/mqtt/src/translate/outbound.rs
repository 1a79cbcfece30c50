//! To an MQTT 5 subscriber, from any protocol.

use super::{DELIVERY_COUNT, FORMAT_ID, FULL_KEY, USER_ID, is_reserved};
use crate::codec::properties::{self as property, Value};
use crate::codec::{MAX_FIELD, topic};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use std::borrow::Cow;
use trivium_core::{self as core, Client, Delivery, FormatId};

const CORRELATION_HEADER: &[u8] = b"x-correlation-id";
const RETAIN_HEADER: &[u8] = b"x-retain";
const REPLY_HEADER: &[u8] = trivium_core::REPLY_TOPIC_HEADER.as_bytes();

/// The stored block, if it can go out as it is.
#[inline]
pub fn unchanged_properties(delivery: &Delivery) -> Option<&[u8]> {
    own_block(delivery).filter(|_| delivery.message.ttl().is_none() && delivery.delivery_count.is_none())
}

#[inline]
fn own_block(delivery: &Delivery) -> Option<&[u8]> {
    let (format, block) = delivery.message.untouched_properties()?;
    (format == FORMAT_ID || format == FormatId::NONE).then_some(block)
}

pub fn put_properties(out: &mut Vec<u8>, delivery: &Delivery, client: &Client) {
    let message = &delivery.message;
    let waited = delivery.now.saturating_sub(message.published_at());
    let remaining = message.ttl().map(|ttl| ttl.saturating_sub(waited).div_ceil(1000).clamp(1, u32::MAX.into()) as u32);
    if let Some(block) = own_block(delivery) {
        let start = out.len();
        out.extend_from_slice(block);
        if let Some(seconds) = remaining {
            property::set_message_expiry(&mut out[start..], seconds);
        }
    } else {
        if let Some(seconds) = remaining {
            property::put(out, property::MESSAGE_EXPIRY, Value::Number(seconds));
        }
        let neutral = client.properties(message);
        let reply_to = neutral.reply_to.as_deref().filter(|_| !neutral.reply_is_barred);
        let reply_key = || Some(client.reply_topic_of_address(reply_to?).into());
        put_neutral(out, &neutral, neutral.reply_topic.clone().or_else(reply_key).as_deref());
    }
    if let Some(count) = delivery.delivery_count {
        put_user_property(out, DELIVERY_COUNT, itoa::Buffer::new().format(count).as_bytes());
    }
}

/// For a message whose key had to be altered to make a topic name.
pub fn put_full_key(out: &mut Vec<u8>, key: &[u8]) {
    put_user_property(out, FULL_KEY, key);
}

fn put_neutral(out: &mut Vec<u8>, neutral: &core::Properties<'_>, reply_key: Option<&[u8]>) {
    if let Some(is_text) = neutral.body_is_text {
        property::put(out, property::PAYLOAD_FORMAT, Value::Number(is_text.into()));
    }
    if let Some(content_type) = &neutral.content_type {
        property::put(out, property::CONTENT_TYPE, Value::Bytes(&as_name(content_type)));
    }
    match reply_key {
        Some(key) if topic::is_name(key) => {
            property::put(out, property::RESPONSE_TOPIC, Value::Bytes(&topic::swapped(key)))
        }
        // An altered response topic would send the reply astray.
        Some(key) => put_user_property(out, REPLY_HEADER, key),
        None => {}
    }
    let correlation_header = neutral.headers.get(CORRELATION_HEADER).and_then(core::Value::as_bytes);
    match neutral.correlation_id.as_deref().or(correlation_header) {
        Some(data) if data.len() <= MAX_FIELD => property::put(out, property::CORRELATION_DATA, Value::Bytes(data)),
        Some(data) => put_user_property(out, CORRELATION_HEADER, data),
        None => {}
    }

    let (mut priority, mut timestamp) = (itoa::Buffer::new(), itoa::Buffer::new());
    let fields: [(&[u8], _); _] = [
        (b"amqp-message-id", neutral.message_id.as_deref()),
        (b"amqp-type", neutral.kind.as_deref()),
        (b"amqp-content-encoding", neutral.content_encoding.as_deref()),
        (b"amqp-priority", neutral.priority.map(|number| priority.format(number).as_bytes())),
        (b"amqp-timestamp", neutral.timestamp.map(|number| timestamp.format(number).as_bytes())),
        (b"amqp-app-id", neutral.app_id.as_deref()),
        (b"amqp-cluster-id", neutral.cluster_id.as_deref()),
        (USER_ID, neutral.user_id.as_deref()),
    ];
    for (name, value) in fields.iter().filter_map(|(name, value)| Some((name, (*value)?))) {
        put_user_property(out, name, value);
    }
    let is_shown = |name: &[u8]| match name {
        // MQTT has a flag for that, and rules for when a subscriber sees it.
        RETAIN_HEADER => true,
        REPLY_HEADER => reply_key.is_some(),
        CORRELATION_HEADER => neutral.correlation_id.is_none() && correlation_header.is_some(),
        _ => false,
    };
    for (name, value) in neutral.headers.iter().filter(|(name, _)| !is_reserved(name) && !is_shown(name)) {
        match value.as_bytes() {
            Some(bytes) => put_user_property(out, &as_name(name), bytes),
            None => put_user_property(out, &as_name(name), value.to_string().as_bytes()),
        }
    }
}

fn as_name(bytes: &[u8]) -> Cow<'_, [u8]> {
    if bytes.len() <= MAX_FIELD && topic::printable(bytes).is_some() {
        bytes.into()
    } else {
        topic::escape_unprintable(bytes).into_bytes().into()
    }
}

/// A value that is not printable goes as base64, and one that is too long as several properties of the same name.
fn put_user_property(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    let text: Cow<'_, str> =
        topic::printable(value).map_or_else(|| format!("base64:{}", STANDARD.encode(value)).into(), Cow::from);
    let mut rest = &*text;
    loop {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(MAX_FIELD));
        property::put(out, property::USER_PROPERTY, Value::Pair(name, piece.as_bytes()));
        if rest.is_empty() {
            return;
        }
    }
}
