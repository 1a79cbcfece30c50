//! The properties of version 5. A block is checked once, and read in place after that.

use super::primitives::{Parsed, binary, put_binary, put_variable_integer, require, take, variable_integer};
use super::{Fault, Reason, topic};
use nom::Parser;
use nom::number::complete::{be_u8, be_u16, be_u32};
use std::iter;

pub const PAYLOAD_FORMAT: u8 = 0x01;
pub const MESSAGE_EXPIRY: u8 = 0x02;
pub const CONTENT_TYPE: u8 = 0x03;
pub const RESPONSE_TOPIC: u8 = 0x08;
pub const CORRELATION_DATA: u8 = 0x09;
pub const SUBSCRIPTION_ID: u8 = 0x0B;
pub const SESSION_EXPIRY: u8 = 0x11;
pub const ASSIGNED_CLIENT_ID: u8 = 0x12;
const SERVER_KEEP_ALIVE: u8 = 0x13;
pub const AUTHENTICATION_METHOD: u8 = 0x15;
pub const AUTHENTICATION_DATA: u8 = 0x16;
pub const REQUEST_PROBLEM_INFORMATION: u8 = 0x17;
pub const WILL_DELAY: u8 = 0x18;
pub const REQUEST_RESPONSE_INFORMATION: u8 = 0x19;
const RESPONSE_INFORMATION: u8 = 0x1A;
pub const SERVER_REFERENCE: u8 = 0x1C;
pub const REASON_STRING: u8 = 0x1F;
pub const RECEIVE_MAXIMUM: u8 = 0x21;
pub const TOPIC_ALIAS_MAXIMUM: u8 = 0x22;
pub const TOPIC_ALIAS: u8 = 0x23;
pub const MAXIMUM_QOS: u8 = 0x24;
const RETAIN_AVAILABLE: u8 = 0x25;
pub const USER_PROPERTY: u8 = 0x26;
pub const MAXIMUM_PACKET_SIZE: u8 = 0x27;
const WILDCARDS_AVAILABLE: u8 = 0x28;
const SUBSCRIPTION_IDS_AVAILABLE: u8 = 0x29;
const SHARING_AVAILABLE: u8 = 0x2A;

/// A set of property identifiers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ids(u64);

impl Ids {
    pub const ANY: Ids = Ids(u64::MAX);
    /// What belongs to the message itself, and so goes on to subscribers.
    pub const MESSAGE: Ids =
        Ids::of(&[PAYLOAD_FORMAT, MESSAGE_EXPIRY, CONTENT_TYPE, RESPONSE_TOPIC, CORRELATION_DATA, USER_PROPERTY]);

    pub const fn of(ids: &[u8]) -> Ids {
        Ids(0).and(ids)
    }

    pub const fn and(self, ids: &[u8]) -> Ids {
        match ids {
            [] => self,
            [id, rest @ ..] => Ids(self.0 | 1 << *id).and(rest),
        }
    }

    #[inline]
    pub fn contains(self, id: u8) -> bool {
        self.0 >> id & 1 != 0
    }

    #[inline]
    pub fn is_within(self, others: Ids) -> bool {
        self.0 & !others.0 == 0
    }
}

enum Kind {
    Byte,
    TwoBytes,
    FourBytes,
    Variable,
    Text,
    Binary,
    Pair,
}

#[inline]
fn kind_of(id: u8) -> Option<Kind> {
    Some(match id {
        PAYLOAD_FORMAT | REQUEST_PROBLEM_INFORMATION | REQUEST_RESPONSE_INFORMATION | MAXIMUM_QOS => Kind::Byte,
        RETAIN_AVAILABLE | WILDCARDS_AVAILABLE | SUBSCRIPTION_IDS_AVAILABLE | SHARING_AVAILABLE => Kind::Byte,
        SERVER_KEEP_ALIVE | RECEIVE_MAXIMUM | TOPIC_ALIAS_MAXIMUM | TOPIC_ALIAS => Kind::TwoBytes,
        MESSAGE_EXPIRY | SESSION_EXPIRY | WILL_DELAY | MAXIMUM_PACKET_SIZE => Kind::FourBytes,
        SUBSCRIPTION_ID => Kind::Variable,
        CONTENT_TYPE | RESPONSE_TOPIC | ASSIGNED_CLIENT_ID | AUTHENTICATION_METHOD => Kind::Text,
        RESPONSE_INFORMATION | SERVER_REFERENCE | REASON_STRING => Kind::Text,
        CORRELATION_DATA | AUTHENTICATION_DATA => Kind::Binary,
        USER_PROPERTY => Kind::Pair,
        _ => return None,
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Number(u32),
    Bytes(&'a [u8]),
    Pair(&'a [u8], &'a [u8]),
}

#[inline]
fn property(input: &[u8]) -> Parsed<'_, (u8, Value<'_>)> {
    let (input, id) = be_u8(input)?;
    let (input, value) = match kind_of(id) {
        Some(Kind::Byte) => be_u8.map(|number| Value::Number(number.into())).parse_complete(input),
        Some(Kind::TwoBytes) => be_u16.map(|number| Value::Number(number.into())).parse_complete(input),
        Some(Kind::FourBytes) => be_u32.map(Value::Number).parse_complete(input),
        Some(Kind::Variable) => variable_integer.map(Value::Number).parse_complete(input),
        Some(Kind::Text | Kind::Binary) => binary.map(Value::Bytes).parse_complete(input),
        Some(Kind::Pair) => (binary, binary).map(|(name, value)| Value::Pair(name, value)).parse_complete(input),
        None => Err(nom::Err::Failure(Fault::malformed("unknown property"))),
    }?;
    Ok((input, (id, value)))
}

/// The properties in a block that has been checked.
#[inline]
pub fn read(mut block: &[u8]) -> impl Iterator<Item = (u8, Value<'_>)> {
    iter::from_fn(move || {
        let found;
        (block, found) = (!block.is_empty()).then(|| property(block))?.ok()?;
        Some(found)
    })
}

/// Changes the message expiry interval of a checked block, if it has one.
pub fn set_message_expiry(block: &mut [u8], seconds: u32) {
    let mut at = 0;
    while let Ok((rest, (id, _))) = property(&block[at..]) {
        at = block.len() - rest.len();
        if id == MESSAGE_EXPIRY {
            return block[at - 4..at].copy_from_slice(&seconds.to_be_bytes());
        }
    }
}

/// Appends a property. The value must be of the identifier's kind, and fit.
#[inline]
pub fn put(out: &mut Vec<u8>, id: u8, value: Value<'_>) {
    out.push(id);
    match (value, kind_of(id)) {
        (Value::Number(number), Some(Kind::Byte)) => out.push(number as u8),
        (Value::Number(number), Some(Kind::TwoBytes)) => out.extend_from_slice(&(number as u16).to_be_bytes()),
        (Value::Number(number), Some(Kind::Variable)) => put_variable_integer(out, number as usize),
        (Value::Number(number), _) => out.extend_from_slice(&number.to_be_bytes()),
        (Value::Bytes(bytes), _) => put_binary(out, bytes),
        (Value::Pair(name, value), _) => {
            put_binary(out, name);
            put_binary(out, value);
        }
    }
}

/// A checked block, without the length before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties<'a> {
    pub block: &'a [u8],
    pub present: Ids,
}

impl<'a> Properties<'a> {
    /// Parses a block. A property outside `allowed` is refused with the reason `misplaced`.
    pub(super) fn parse(input: &'a [u8], allowed: Ids, misplaced: Reason) -> Parsed<'a, Properties<'a>> {
        let (input, length) = variable_integer(input)?;
        let (input, block) = take(input, length as usize)?;
        let (mut rest, mut present) = (block, Ids::default());
        while !rest.is_empty() {
            let (id, value);
            (rest, (id, value)) = property(rest)?;
            check_value(id, value)?;
            require(id == USER_PROPERTY || !present.contains(id), || Fault::protocol("a property is given twice"))?;
            present.0 |= 1 << id;
        }
        require(present.is_within(allowed), || misplaced.because("a property does not belong in this packet"))?;
        Ok((input, Properties { block, present }))
    }

    #[inline]
    pub fn number(&self, id: u8) -> Option<u32> {
        if !self.present.contains(id) {
            return None;
        }
        read(self.block).find_map(|found| match found {
            (found, Value::Number(number)) if found == id => Some(number),
            _ => None,
        })
    }
}

#[inline]
fn check_value(id: u8, value: Value<'_>) -> Result<(), nom::Err<Fault>> {
    let check_text = |text: &[u8]| {
        let is_plain = text.iter().fold(true, |all, byte| all & matches!(byte, 1..0x80));
        let is_text = is_plain || (!text.contains(&0) && str::from_utf8(text).is_ok());
        require(is_text, || Fault::malformed("a property is not UTF-8, or has a NUL"))
    };
    match (id, value) {
        (PAYLOAD_FORMAT | REQUEST_PROBLEM_INFORMATION | REQUEST_RESPONSE_INFORMATION, Value::Number(flag)) => {
            require(flag <= 1, || Fault::protocol("a property that is a flag is neither 0 nor 1"))
        }
        (RECEIVE_MAXIMUM | MAXIMUM_PACKET_SIZE, Value::Number(limit)) => {
            require(limit > 0, || Fault::protocol("the receive maximum or the maximum packet size is zero"))
        }
        (SUBSCRIPTION_ID, Value::Number(id)) => require(id > 0, || Fault::malformed("subscription identifier zero")),
        (RESPONSE_TOPIC, Value::Bytes(name)) => {
            require(topic::is_name(name), || Fault::protocol("the response topic is not a topic name"))
        }
        (CORRELATION_DATA | AUTHENTICATION_DATA, _) | (_, Value::Number(_)) => Ok(()),
        (_, Value::Bytes(text)) => check_text(text),
        (_, Value::Pair(name, value)) => check_text(name).and_then(|()| check_text(value)),
    }
}
