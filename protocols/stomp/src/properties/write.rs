//! Properties as the headers of a MESSAGE.

use super::names::{APPLICATION_PREFIX, Name, PAYLOAD_FORMAT, REPLY_TOPIC};
use super::{STORED_VERSION, stored_headers};
use crate::codec::destination::{REPLY_QUEUE, TOPIC};
use crate::codec::{Destination, HeaderWriter};
use trivium_core::{Properties, Value};

/// Writes headers that arrived over STOMP.
#[inline]
pub fn write_stored(stored: &[u8], headers: &mut HeaderWriter<'_>) {
    if headers.version == STORED_VERSION || !stored.contains(&b'\\') {
        headers.out.extend_from_slice(stored);
    } else {
        stored_headers(stored).for_each(|(name, value)| headers.any(&name, &value));
    }
}

pub fn write_neutral(properties: &Properties<'_>, headers: &mut HeaderWriter<'_>) {
    let texts = [
        ("content-type", &properties.content_type),
        ("content-encoding", &properties.content_encoding),
        ("correlation-id", &properties.correlation_id),
        ("amqp-message-id", &properties.message_id),
        ("type", &properties.kind),
        ("user-id", &properties.user_id),
        ("app-id", &properties.app_id),
        ("amqp-cluster-id", &properties.cluster_id),
    ];
    for (name, text) in texts {
        if let Some(text) = text {
            headers.text(name, text);
        }
    }
    let numbers = [
        ("expiration", properties.expiration),
        ("priority", properties.priority.map(u64::from)),
        ("timestamp", properties.timestamp),
    ];
    for (name, number) in numbers {
        if let Some(number) = number {
            headers.number(name, number);
        }
    }
    if properties.body_is_text == Some(true) && properties.headers.get(PAYLOAD_FORMAT).is_none() {
        headers.raw(PAYLOAD_FORMAT, b"1");
    }
    write_reply_to(properties, headers);
    for (name, value) in properties.headers.iter() {
        let mut write = |text: &[u8]| write_application(Name::of(name), name, text, headers);
        match value {
            Value::Text(bytes) | Value::Binary(bytes) => write(bytes),
            _ if let Some(integer) = value.as_integer() => write(itoa::Buffer::new().format(integer).as_bytes()),
            _ => write(value.to_string().as_bytes()),
        }
    }
}

fn write_reply_to(properties: &Properties<'_>, headers: &mut HeaderWriter<'_>) {
    let is_destination = |text: &[u8]| text.starts_with(b"/") && Destination::parse(text).is_ok();
    match (&properties.reply_to, &properties.reply_topic) {
        (Some(address), _) if is_destination(address) => headers.text("reply-to", address),
        (Some(address), _) if !address.is_empty() => headers.destination("reply-to", REPLY_QUEUE, &[address]),
        (_, Some(topic)) => {
            headers.destination("reply-to", TOPIC, &[topic]);
            if properties.headers.get(REPLY_TOPIC).is_none() {
                headers.text(REPLY_TOPIC, topic);
            }
        }
        _ => {}
    }
}

#[inline]
pub(super) fn write_application(meaning: Name, name: &[u8], value: &[u8], headers: &mut HeaderWriter<'_>) {
    if meaning.needs_prefix() {
        headers.out.extend_from_slice(APPLICATION_PREFIX);
    }
    headers.any(name, value);
}
