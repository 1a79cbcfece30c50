//! Makes another protocol's properties legal in AMQP. What does not fit in its place moves to a header.

use super::{CORRELATION_ID, DELIVERY_COUNT, PAYLOAD_FORMAT, REPLY_TO_TOPIC, is_reserved};
use crate::codec::{BasicProperties, MAX_SHORT_STRING};
use std::collections::HashMap;
use trivium_core::{Client, Properties, Table, Text, Value};

/// Whether every client can read this as a short string: UTF-8 without NUL, of at most 255 bytes.
#[inline]
pub fn is_short_text(text: &[u8]) -> bool {
    // One pass without branches: NUL, like all that is not ASCII, sets the top bit.
    let is_plain = || text.iter().fold(0, |bits, byte| bits | byte | byte.wrapping_sub(1)).is_ascii();
    text.len() <= MAX_SHORT_STRING && (is_plain() || str::from_utf8(text).is_ok_and(|text| !text.contains('\0')))
}

pub fn shorten(text: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(text).replace('\0', "\u{fffd}");
    text[..text.floor_char_boundary(MAX_SHORT_STRING)].into()
}

/// Brings the headers into AMQP's shape, and adds those that stand in for properties which AMQP lacks.
pub fn adapt(properties: &mut Properties<'_>, client: &Client) {
    let headers = &mut properties.headers;
    headers.0.retain(|(name, _)| !is_reserved(name) && **name != *DELIVERY_COUNT.as_bytes());
    for (name, _) in headers.0.iter_mut().filter(|(name, _)| !is_short_text(name)) {
        *name = shorten(name).into();
    }
    if may_repeat(headers) {
        *headers = gather_repeats(std::mem::take(headers));
    }
    if properties.body_is_text == Some(true) {
        headers.set(PAYLOAD_FORMAT, Value::I32(1));
    }
    if let Some(topic) = &properties.reply_topic {
        headers.set(REPLY_TO_TOPIC, Value::Text(topic.clone()));
        if properties.reply_to.is_none() && !properties.reply_is_barred {
            let address = client.reply_address_of_topic(topic);
            properties.reply_to = is_short_text(&address).then(|| address.into());
        }
    }
}

/// All the properties but the headers and the expiration. Those that don't fit are added to `headers`.
pub fn to_basic<'a>(properties: &'a Properties<'a>, headers: &mut Table<'a>) -> BasicProperties<'a> {
    let mut place = |text: &'a Option<Text<'a>>, header| {
        let text = text.as_deref()?;
        if is_short_text(text) {
            return Some(text);
        }
        headers.set(header, Value::Text(text.into()));
        None
    };
    BasicProperties {
        content_type: place(&properties.content_type, "x-content-type"),
        content_encoding: place(&properties.content_encoding, "x-content-encoding"),
        delivery_mode: properties.persistent.map(delivery_mode),
        priority: properties.priority,
        correlation_id: place(&properties.correlation_id, CORRELATION_ID),
        reply_to: place(&properties.reply_to, "x-reply-to"),
        message_id: place(&properties.message_id, "x-message-id"),
        timestamp: properties.timestamp,
        kind: place(&properties.kind, "x-type"),
        user_id: place(&properties.user_id, "x-user-id"),
        app_id: place(&properties.app_id, "x-app-id"),
        cluster_id: place(&properties.cluster_id, "x-cluster-id"),
        ..BasicProperties::default()
    }
}

#[inline]
pub fn delivery_mode(persistent: bool) -> u8 {
    if persistent { BasicProperties::PERSISTENT } else { BasicProperties::TRANSIENT }
}

/// Compares each name with each where they are few, which spares the usual message a hash map.
fn may_repeat(Table(fields): &Table<'_>) -> bool {
    const FEW: usize = 16;
    fields.len() > FEW || (1..fields.len()).any(|at| fields[..at].iter().any(|(name, _)| *name == fields[at].0))
}

/// Clients read a table into a map, which would keep one value of a repeated name. An array keeps them all.
fn gather_repeats(table: Table<'_>) -> Table<'_> {
    let mut positions = HashMap::new();
    let mut groups: Vec<(Text<'_>, Vec<Value<'_>>)> = Vec::new();
    for (name, value) in table.0 {
        let position = *positions.entry(name.clone()).or_insert_with(|| {
            groups.push((name, Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(value);
    }
    let merge = |values| <[_; 1]>::try_from(values).map_or_else(Value::Array, |[only]| only);
    Table(groups.into_iter().map(|(name, values)| (name, merge(values))).collect())
}
