//! From an MQTT publisher.

use super::{FORMAT_ID, is_reserved};
use crate::codec::properties::{self as property, Ids, Value};
use crate::codec::{Properties, topic};
use trivium_core::{self as core, Draft, FormatId, Label, Qos, TOPIC_EXCHANGE, is_directive};

/// The part of a publisher's properties that stays with the message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stored<'a> {
    pub block: &'a [u8],
    pub ttl: Option<u64>,
    pub has_directives: bool,
    pub has_response_topic: bool,
}

impl<'a> Stored<'a> {
    /// Borrows the block, unless something must be left out: then the rest is copied to `spare`.
    #[inline(always)]
    pub fn select(properties: Properties<'a>, spare: &'a mut Vec<u8>) -> Stored<'a> {
        if properties.block.is_empty() { Stored::default() } else { Stored::sift(properties, spare) }
    }

    fn sift(properties: Properties<'a>, spare: &'a mut Vec<u8>) -> Stored<'a> {
        let mut stored = Stored { block: properties.block, ..Stored::default() };
        let mut keeps_all = true;
        for (id, value) in property::read(properties.block) {
            keeps_all &= is_kept(id, value);
            match (id, value) {
                (property::MESSAGE_EXPIRY, Value::Number(seconds)) => stored.ttl = lifetime(seconds),
                (property::RESPONSE_TOPIC, _) => stored.has_response_topic = true,
                (_, Value::Pair(name, _)) => stored.has_directives |= is_directive(name),
                _ => {}
            }
        }
        if !keeps_all {
            spare.clear();
            for (id, value) in property::read(properties.block).filter(|(id, value)| is_kept(*id, *value)) {
                property::put(spare, id, value);
            }
            stored.block = spare;
        }
        stored
    }

    #[inline]
    pub fn draft(self, key: &'a [u8], qos: Qos, retain: bool, body: &'a [u8]) -> Draft<'a> {
        let (exchange, persistent) = (TOPIC_EXCHANGE.as_bytes(), qos != Qos::AtMostOnce);
        Draft {
            label: Label { exchange, key, persistent, qos, retain, priority: 0, ttl: self.ttl },
            format: if self.block.is_empty() { FormatId::NONE } else { FORMAT_ID },
            properties: self.block,
            body,
            own_body: None,
            has_directives: self.has_directives,
            lacks_reply_field: !self.has_response_topic,
            delay: None,
        }
    }
}

#[inline]
fn is_kept(id: u8, value: Value<'_>) -> bool {
    Ids::MESSAGE.contains(id) && !matches!(value, Value::Pair(name, _) if is_reserved(name))
}

/// Clients written for Mosquitto send zero for a message that does not expire.
fn lifetime(seconds: u32) -> Option<u64> {
    (seconds > 0).then_some(u64::from(seconds) * 1000)
}

/// A stored block in the neutral form.
pub fn read(block: &[u8]) -> core::Properties<'_> {
    let mut neutral = core::Properties::default();
    for found in property::read(block) {
        match found {
            (property::PAYLOAD_FORMAT, Value::Number(format)) => neutral.body_is_text = Some(format == 1),
            (property::MESSAGE_EXPIRY, Value::Number(seconds)) => neutral.expiration = lifetime(seconds),
            (property::CONTENT_TYPE, Value::Bytes(text)) => neutral.content_type = Some(text.into()),
            (property::RESPONSE_TOPIC, Value::Bytes(name)) => neutral.reply_topic = Some(topic::swapped(name).into()),
            (property::CORRELATION_DATA, Value::Bytes(data)) => neutral.correlation_id = Some(data.into()),
            (_, Value::Pair(name, text)) => neutral.headers.0.push((name.into(), core::Value::Text(text.into()))),
            _ => {}
        }
    }
    neutral
}
