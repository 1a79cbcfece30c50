//! Method ids, and the methods that come with every message.

use super::Malformed;
use super::primitives::{bits, long_long, short, short_string, whole};
use nom::Parser;
use std::fmt;
use trivium_core::{Settlement, Tags};

/// A class, and a method in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MethodId(pub u16, pub u16);

pub(super) const CONNECTION: u16 = 10;
pub(super) const CHANNEL: u16 = 20;
pub(super) const ACCESS: u16 = 30;
pub(super) const EXCHANGE: u16 = 40;
pub(super) const QUEUE: u16 = 50;
pub(super) const BASIC: u16 = 60;
pub(super) const CONFIRM: u16 = 85;
pub(super) const TX: u16 = 90;

impl MethodId {
    pub const PUBLISH: MethodId = MethodId(BASIC, 40);
    pub const GET: MethodId = MethodId(BASIC, 70);
    pub const ACK: MethodId = MethodId(BASIC, 80);
    pub const REJECT: MethodId = MethodId(BASIC, 90);
    pub const NACK: MethodId = MethodId(BASIC, 120);

    /// Splits a method frame's payload into its id and its arguments.
    #[inline]
    pub fn split(payload: &[u8]) -> Result<(MethodId, &[u8]), Malformed> {
        let (&[a, b, c, d], arguments) = payload.split_first_chunk().ok_or(Malformed::Truncated)?;
        Ok((MethodId(u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d])), arguments))
    }

    #[inline]
    pub(super) fn to_bytes(self) -> [u8; 4] {
        (u32::from(self.0) << 16 | u32::from(self.1)).to_be_bytes()
    }
}

impl fmt::Display for MethodId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.0, self.1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Publish<'a> {
    pub exchange: &'a [u8],
    pub key: &'a [u8],
    pub mandatory: bool,
    pub immediate: bool,
}

impl<'a> Publish<'a> {
    #[inline]
    pub fn parse(arguments: &'a [u8]) -> Result<Publish<'a>, Malformed> {
        let (_, exchange, key, [mandatory, immediate]) =
            whole((short, short_string, short_string, bits).parse(arguments))?;
        Ok(Publish { exchange, key, mandatory, immediate })
    }
}

/// An ack, a nack or a reject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settle {
    pub tags: Tags,
    pub settlement: Settlement,
}

impl Settle {
    #[inline]
    pub fn parse(id: MethodId, arguments: &[u8]) -> Result<Settle, Malformed> {
        let (tag, [first, second]) = whole((long_long, bits).parse(arguments))?;
        let (multiple, settlement) = match id {
            MethodId::ACK => (first, Settlement::Ack),
            MethodId::REJECT => (false, if first { Settlement::Fail } else { Settlement::Reject }),
            _ => (first, if second { Settlement::Requeue } else { Settlement::Reject }),
        };
        let tags = match (multiple, tag) {
            (false, _) => Tags::One(tag),
            (true, 0) => Tags::All,
            (true, _) => Tags::UpTo(tag),
        };
        Ok(Settle { tags, settlement })
    }
}
