//! RabbitMQ's destinations, and the percent-encoding of the names in them.

use super::Version;
use super::escape::{Part, escape};
use super::scan::ByteSet;
use trivium_core::{TOPIC_EXCHANGE, Text};

pub const QUEUE: &str = "/queue/";
pub const EXISTING_QUEUE: &str = "/amq/queue/";
pub const REPLY_QUEUE: &str = "/reply-queue/";
pub const TEMP_QUEUE: &str = "/temp-queue/";
pub const TOPIC: &str = "/topic/";
pub const EXCHANGE: &str = "/exchange/";

static PERCENT_ENCODED: ByteSet = ByteSet::non_ascii_and(b"/%").and_controls();
static ENCODED_OR_ESCAPED: ByteSet = ByteSet::non_ascii_and(b"/%:\\").and_controls();

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination<'a> {
    /// A queue that is made if it is missing.
    Queue(Text<'a>),
    /// A key on the default exchange: a queue that must exist, or a reply address.
    Address(Text<'a>),
    Exchange {
        name: Text<'a>,
        key: Text<'a>,
    },
    /// A connection's own name for a queue that takes its replies.
    TempQueue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadDestination {
    #[error("it must start with one of {QUEUE} {EXISTING_QUEUE} {TOPIC} {EXCHANGE} {REPLY_QUEUE} {TEMP_QUEUE}")]
    UnknownForm,
    #[error("the name is empty")]
    Empty,
    #[error("a slash in a name is written %2F, and the levels of a topic are separated by dots")]
    Slash,
    #[error("the name is not UTF-8")]
    NotText,
    #[error("a temporary queue can only be named in reply-to")]
    TempQueue,
}

impl<'a> Destination<'a> {
    #[inline(always)]
    pub fn parse(text: &'a [u8]) -> Result<Destination<'a>, BadDestination> {
        let after = |prefix: &str| text.strip_prefix(prefix.as_bytes());
        Ok(if let Some(queue) = after(QUEUE) {
            Destination::Queue(name(queue)?)
        } else if let Some(key) = after(TOPIC) {
            Destination::Exchange { name: TOPIC_EXCHANGE.as_bytes().into(), key: name(key)? }
        } else if let Some(path) = after(EXCHANGE) {
            let mut parts = path.splitn(2, |byte| *byte == b'/');
            let (exchange, key) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            match key {
                [] => Destination::Exchange { name: name(exchange)?, key: key.into() },
                _ => Destination::Exchange { name: decode_name(exchange), key: name(key)? },
            }
        } else if let Some(queue) = after(EXISTING_QUEUE) {
            Destination::Address(name(queue)?)
        } else if let Some(address) = after(REPLY_QUEUE) {
            Destination::Address(decode_name(not_empty(address)?))
        } else if let Some(name) = after(TEMP_QUEUE) {
            not_empty(name).map(|_| Destination::TempQueue)?
        } else if text.starts_with(b"/") {
            return Err(BadDestination::UnknownForm);
        } else {
            Destination::Queue(decode_name(not_empty(text)?))
        })
    }
}

fn not_empty(text: &[u8]) -> Result<&[u8], BadDestination> {
    if text.is_empty() { Err(BadDestination::Empty) } else { Ok(text) }
}

#[inline(always)]
fn name(text: &[u8]) -> Result<Text<'_>, BadDestination> {
    match PERCENT_ENCODED.occurs_in(not_empty(text)?) {
        false => Ok(text.into()),
        true if text.contains(&b'/') => Err(BadDestination::Slash),
        true => Ok(decode_name(text)),
    }
}

/// Undoes what [`encode_name`] does and no more, so that `%20` stays as it is, as in RabbitMQ.
fn decode_name(mut text: &[u8]) -> Text<'_> {
    if !text.contains(&b'%') {
        return text.into();
    }
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    let mut name = Vec::with_capacity(text.len());
    while let [first, rest @ ..] = text {
        let encoded = match text {
            [b'%', high, low, ..] => digit(high).zip(digit(low)).map(|(high, low)| high << 4 | low),
            _ => None,
        };
        let (byte, skip) = encoded.filter(|byte| PERCENT_ENCODED.has(*byte)).map_or((*first, 0), |byte| (byte, 2));
        name.push(byte);
        text = &rest[skip..];
    }
    name.into()
}

/// Appends a name or a key of any bytes as part of a destination header.
#[inline]
pub fn encode_name(name: &[u8], version: Version, out: &mut Vec<u8>) {
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    if !ENCODED_OR_ESCAPED.occurs_in(name) {
        return out.extend_from_slice(name);
    }
    for &byte in name {
        if PERCENT_ENCODED.has(byte) {
            out.extend_from_slice(&[b'%', HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]);
        } else {
            escape(&[byte], Part::Value, version, out);
        }
    }
}
