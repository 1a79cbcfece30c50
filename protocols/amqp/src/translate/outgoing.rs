//! A message as frames for one client.

use super::foreign::{self, is_short_text};
use super::{DELIVERY_COUNT, DROPPED_HEADERS, FULL_ROUTING_KEY, RETAINED};
use crate::FORMAT_ID;
use crate::codec::{BasicProperties, ContentHeader, Envelope, Headers, table, write_body};
use std::cmp::Reverse;
use trivium_core::session::Output;
use trivium_core::{Client, Delivery, FormatId, Message, Qos, Table, Value};

/// What the broker says, in headers, about one delivery of a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remarks {
    delivery_count: Option<u32>,
    retained: bool,
}

impl Remarks {
    #[inline]
    pub fn of(delivery: &Delivery) -> Remarks {
        Remarks { delivery_count: delivery.delivery_count, retained: delivery.retained }
    }
}

#[derive(Clone, Copy)]
pub struct Encoder<'a> {
    pub client: &'a Client,
    pub channel: u16,
    pub frame_max: u32,
}

impl Encoder<'_> {
    #[inline(always)]
    pub fn write(&self, envelope: &Envelope<'_>, message: &Message, remarks: Remarks, output: &mut Output) {
        let out = output.buffer();
        match self.ready_made(message) {
            Some(properties) if remarks == Remarks::default() && is_short_text(message.key()) => {
                envelope.write(out, self.channel, message.exchange(), message.key());
                ContentHeader::write(out, self.channel, message.body().len(), |out| out.extend_from_slice(properties));
            }
            _ => self.write_translated(envelope, message, remarks, out),
        }
        write_body(output, self.channel, message, self.frame_max);
    }

    /// Properties that can go out as they are.
    #[inline(always)]
    fn ready_made<'m>(&self, message: &'m Message) -> Option<&'m [u8]> {
        match message.untouched_properties()? {
            (FORMAT_ID, encoded) if encoded.len() <= ContentHeader::room(self.frame_max) => Some(encoded),
            (FormatId::NONE, _) => Some(match implied_persistence(message) {
                Some(true) => &[0x10, 0, BasicProperties::PERSISTENT],
                Some(false) => &[0x10, 0, BasicProperties::TRANSIENT],
                None => BasicProperties::NONE,
            }),
            _ => None,
        }
    }

    #[inline(never)]
    fn write_translated(&self, envelope: &Envelope<'_>, message: &Message, remarks: Remarks, out: &mut Vec<u8>) {
        let mut neutral = self.client.properties(message);
        let original = match message.original_properties() {
            (FORMAT_ID, encoded) => BasicProperties::parse(encoded).ok(),
            _ => {
                neutral.persistent = neutral.persistent.or(implied_persistence(message));
                foreign::adapt(&mut neutral, self.client);
                None
            }
        };
        let mut headers = std::mem::take(&mut neutral.headers);
        let mut properties = original.unwrap_or_else(|| foreign::to_basic(&neutral, &mut headers));
        let mut digits = itoa::Buffer::new();
        properties.expiration = neutral.expiration.map(|millis| digits.format(millis).as_bytes());

        if let Some(count) = remarks.delivery_count {
            headers.set(DELIVERY_COUNT, Value::I64(count.into()));
        }
        if remarks.retained {
            headers.set(RETAINED, Value::Bool(true));
        }
        if is_short_text(message.key()) {
            envelope.write(out, self.channel, message.exchange(), message.key());
        } else {
            envelope.write(out, self.channel, message.exchange(), &foreign::shorten(message.key()));
            headers.set(FULL_ROUTING_KEY, Value::Text(message.key().into()));
        }
        ContentHeader::write(out, self.channel, message.body().len(), |out| {
            write_within(ContentHeader::room(self.frame_max), properties, headers, out);
        });
    }
}

/// What the label says about a message whose properties have no delivery mode.
#[inline]
fn implied_persistence(message: &Message) -> Option<bool> {
    let label = message.label();
    (label.persistent || label.qos == Qos::AtMostOnce).then_some(label.persistent)
}

/// Without headers, properties fit in the smallest frame. So the largest headers go until the rest fits in `room`.
fn write_within(room: usize, properties: BasicProperties<'_>, mut headers: Table<'_>, out: &mut Vec<u8>) {
    let write = |headers: &Table<'_>, out: &mut Vec<u8>| {
        BasicProperties { headers: (!headers.is_empty()).then_some(Headers::Decoded(headers)), ..properties }.write(out)
    };
    let start = out.len();
    write(&headers, out);
    if out.len() - start > room {
        drop_largest(&mut headers, out.len() - start - room);
        out.truncate(start);
        write(&headers, out);
    }
}

/// Makes the table at least `excess` bytes smaller, and says in it how many headers that took.
fn drop_largest(headers: &mut Table<'_>, excess: usize) {
    let mut sizes: Vec<_> = headers.iter().map(|(name, value)| table::field_size(name, value)).enumerate().collect();
    sizes.sort_by_key(|&(position, size)| Reverse((size, position)));
    let mut excess = excess + table::field_size(DROPPED_HEADERS.as_bytes(), &Value::I64(0));
    let mut keep = vec![true; sizes.len()];
    let mut dropped = 0;
    for (position, size) in sizes {
        if excess == 0 {
            break;
        }
        excess = excess.saturating_sub(size);
        keep[position] = false;
        dropped += 1;
    }
    let mut keep = keep.into_iter();
    headers.0.retain(|_| keep.next() == Some(true));
    headers.set(DROPPED_HEADERS, Value::I64(dropped));
}
