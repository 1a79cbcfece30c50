//! Stored headers in the neutral form.

use super::names::{APPLICATION_PREFIX, Name, PAYLOAD_FORMAT, REPLY_TOPIC};
use super::stored_headers;
use crate::codec::escape::binary;
use crate::codec::{Destination, number};
use foldhash::HashSet;
use trivium_core::{Properties, TOPIC_EXCHANGE, Table, Text, Value};

pub fn read(stored: &[u8]) -> Properties<'_> {
    let mut properties = Properties::default();
    for (name, value) in stored_headers(stored) {
        match Name::of(&name) {
            Name::ContentType => properties.content_type = Some(value),
            Name::ContentEncoding => properties.content_encoding = Some(value),
            // A replier echoes the id that it was shown, and the requester expects its own bytes back.
            Name::CorrelationId => properties.correlation_id = Some(binary(&value).map_or(value, Text::Owned)),
            Name::ReplyTo => read_reply_to(value, &mut properties),
            Name::Expiration => properties.expiration = number(&value),
            Name::Priority if let Some(priority) = number(&value) => properties.priority = Some(priority),
            Name::Timestamp if let Some(seconds) = number(&value) => properties.timestamp = Some(seconds),
            Name::Type => properties.kind = Some(value),
            Name::UserId => properties.user_id = Some(value),
            Name::AppId => properties.app_id = Some(value),
            Name::MessageId => properties.message_id = Some(value),
            Name::ClusterId => properties.cluster_id = Some(value),
            _ if *name == *PAYLOAD_FORMAT.as_bytes() => properties.body_is_text = Some(*value == *b"1"),
            _ => {
                if *name == *REPLY_TOPIC.as_bytes() {
                    properties.reply_topic.get_or_insert_with(|| value.clone());
                }
                properties.headers.0.push((without_prefix(name), Value::Text(value)));
            }
        }
    }
    keep_first_values(&mut properties.headers);
    properties
}

/// In STOMP a name that repeats has its first value.
fn keep_first_values(Table(fields): &mut Table<'_>) {
    const FEW: usize = 16;
    let repeats = |at: usize| fields[..at].iter().any(|(name, _)| *name == fields[at].0);
    if fields.len() > FEW || (1..fields.len()).any(repeats) {
        let mut seen = HashSet::default();
        fields.retain(|(name, _)| seen.insert(name.clone()));
    }
}

fn read_reply_to<'a>(value: Text<'a>, properties: &mut Properties<'a>) {
    match Destination::parse(&value) {
        Ok(Destination::Queue(queue) | Destination::Address(queue)) => {
            properties.reply_to = Some(queue.into_owned().into());
        }
        Ok(Destination::Exchange { name, key }) if *name == *TOPIC_EXCHANGE.as_bytes() => {
            properties.reply_topic = Some(key.into_owned().into());
        }
        _ => properties.reply_to = Some(value),
    }
}

/// Other protocols keep an application's headers apart from their own, so there the name can be what it was.
fn without_prefix(name: Text<'_>) -> Text<'_> {
    match name.strip_prefix(APPLICATION_PREFIX) {
        Some(bare) if Name::of(bare).needs_prefix() => bare.to_vec().into(),
        _ => name,
    }
}
