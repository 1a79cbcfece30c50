//! The packets that a client sends once it is connected.

use super::primitives::{binary, end, name, packet_id, require};
use super::properties::{self as property, Ids};
use super::{Fault, Properties, Reason, Version, topic};
use nom::number::complete::be_u8;
use trivium_core::{Filter, Qos};

/// A packet is handled in one turn, while other clients wait.
const MAX_FILTERS: usize = 65_535;

#[derive(Debug, PartialEq)]
pub enum Packet<'a> {
    Publish(Publish<'a>),
    Ack(Ack),
    Subscribe(Subscribe<'a>),
    Unsubscribe(Unsubscribe<'a>),
    Ping,
    Disconnect { reason: Reason, session_expiry: Option<u32> },
}

#[derive(Debug, PartialEq)]
pub struct Publish<'a> {
    /// Not checked yet: [`topic::name_to_key`] does that in the pass that makes the key.
    pub topic: &'a [u8],
    pub qos: Qos,
    pub retain: bool,
    /// Zero at QoS 0.
    pub id: u16,
    pub properties: Properties<'a>,
    pub payload: &'a [u8],
}

/// The packets that answer a PUBLISH, by their first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckKind {
    Puback = 0x40,
    Pubrec = 0x50,
    Pubrel = 0x62,
    Pubcomp = 0x70,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack {
    pub kind: AckKind,
    pub id: u16,
    pub reason: Reason,
}

impl AckKind {
    pub fn success(self, id: u16) -> Ack {
        Ack { kind: self, id, reason: Reason::SUCCESS }
    }
}

#[derive(Debug, PartialEq)]
pub struct Subscribe<'a> {
    pub id: u16,
    pub requests: Vec<Request<'a>>,
}

#[derive(Debug, PartialEq)]
pub struct Request<'a> {
    pub filter: &'a str,
    pub options: Filter,
    pub retain_handling: RetainHandling,
}

/// When a subscription starts with the retained messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetainHandling {
    Always,
    IfNew,
    Never,
}

#[derive(Debug, PartialEq)]
pub struct Unsubscribe<'a> {
    pub id: u16,
    pub filters: Vec<&'a str>,
}

/// A whole packet whose body is not parsed yet.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub first_byte: u8,
    pub body: &'a [u8],
    /// With the fixed header.
    pub size: usize,
}

impl Frame<'_> {
    pub fn is_ping_with_body(&self) -> bool {
        matches!(self.first_byte >> 4, 12 | 13) && !self.body.is_empty()
    }
}

/// The packet at the start of `input`, once all of it is there. One over `limit` is refused on its header alone.
#[inline]
pub fn split_frame(input: &[u8], limit: usize) -> Result<Option<Frame<'_>>, Fault> {
    let too_large = |size| {
        Reason::PACKET_TOO_LARGE.because(format!("a packet of {size} bytes or more is over the limit of {limit}"))
    };
    match mqttbytes::check(input.iter(), limit).map(|header| header.frame_length()) {
        Ok(size) if size <= limit => {
            let header_size = 2 + input[1..].iter().take_while(|byte| **byte >= 0x80).count();
            Ok(Some(Frame { first_byte: input[0], body: &input[header_size..size], size }))
        }
        Ok(size) | Err(mqttbytes::Error::PayloadSizeLimitExceeded(size)) => Err(too_large(size)),
        Err(mqttbytes::Error::InsufficientBytes(_)) => Ok(None),
        Err(_) => Err(Fault::malformed("the remaining length has more than four bytes")),
    }
}

type Decoded<T> = Result<T, nom::Err<Fault>>;

#[inline(always)]
pub fn decode(frame: Frame<'_>, version: Version) -> Result<Packet<'_>, Fault> {
    let (kind, flags) = (frame.first_byte >> 4, frame.first_byte & 0x0F);
    if kind == 3 {
        return Ok(Packet::Publish(publish(flags, frame.body, version)?));
    }
    // Version 3.1 reserves none of the flags, and sets DUP on whatever it sends again.
    if version != Version::V31 && matches!(kind, 4..=12 | 14) && flags != if matches!(kind, 6 | 8 | 10) { 2 } else { 0 }
    {
        return Err(Fault::malformed("the reserved flags of the fixed header are wrong"));
    }
    Ok(match kind {
        4 => Packet::Ack(ack(AckKind::Puback, frame.body, version)?),
        5 => Packet::Ack(ack(AckKind::Pubrec, frame.body, version)?),
        6 => Packet::Ack(ack(AckKind::Pubrel, frame.body, version)?),
        7 => Packet::Ack(ack(AckKind::Pubcomp, frame.body, version)?),
        8 => Packet::Subscribe(subscribe(frame.body, version)?),
        10 => Packet::Unsubscribe(unsubscribe(frame.body, version)?),
        12 => end(frame.body).map(|()| Packet::Ping)?,
        14 => disconnect(frame.body, version)?,
        1 => return Err(Fault::protocol("a second CONNECT")),
        15 => return Err(Fault::protocol("AUTH without an authentication method")),
        _ => return Err(Fault::protocol("a type of packet that no client may send")),
    })
}

#[inline]
pub(super) fn properties(
    input: &[u8],
    version: Version,
    allowed: Ids,
    misplaced: Reason,
) -> Decoded<(&[u8], Properties<'_>)> {
    if version == Version::V5 {
        Properties::parse(input, allowed, misplaced)
    } else {
        Ok((input, Properties::default()))
    }
}

#[inline]
pub(super) fn qos(number: u8) -> Decoded<Qos> {
    Qos::from_number(number).ok_or_else(|| nom::Err::Failure(Fault::malformed("there is no QoS 3")))
}

#[inline(always)]
fn publish(flags: u8, body: &[u8], version: Version) -> Decoded<Publish<'_>> {
    // A client must not send a subscription identifier, but relays that copy all properties do. It is dropped.
    const ALLOWED: Ids = Ids::MESSAGE.and(&[property::TOPIC_ALIAS, property::SUBSCRIPTION_ID]);
    let qos = qos(flags >> 1 & 3)?;
    require(qos != Qos::AtMostOnce || flags & 8 == 0, || Fault::malformed("DUP is set at QoS 0"))?;
    let (rest, topic) = binary(body)?;
    let (rest, id) = if qos == Qos::AtMostOnce { (rest, 0) } else { packet_id(rest)? };
    let (payload, properties) = properties(rest, version, ALLOWED, Reason::PROTOCOL_ERROR)?;
    Ok(Publish { topic, qos, retain: flags & 1 != 0, id, properties, payload })
}

/// The end of an ack or a DISCONNECT, from which version 5 may leave out the properties, or the reason too.
#[inline]
fn reason_and_properties(input: &[u8], version: Version, allowed: Ids) -> Decoded<(Reason, Properties<'_>)> {
    match input {
        [reason] if version == Version::V5 => Ok((Reason(*reason), Properties::default())),
        [reason, rest @ ..] if version == Version::V5 => {
            let (rest, properties) = Properties::parse(rest, allowed, Reason::PROTOCOL_ERROR)?;
            end(rest).map(|()| (Reason(*reason), properties))
        }
        rest => end(rest).map(|()| (Reason::SUCCESS, Properties::default())),
    }
}

const REMARKS: Ids = Ids::of(&[property::REASON_STRING, property::USER_PROPERTY]);

#[inline]
fn ack(kind: AckKind, body: &[u8], version: Version) -> Decoded<Ack> {
    let (rest, id) = packet_id(body)?;
    let (reason, _) = reason_and_properties(rest, version, REMARKS)?;
    let is_known = match kind {
        AckKind::Puback | AckKind::Pubrec => {
            matches!(reason.0, 0 | 0x10 | 0x80 | 0x83 | 0x87 | 0x90 | 0x91 | 0x97 | 0x99)
        }
        AckKind::Pubrel | AckKind::Pubcomp => matches!(reason.0, 0 | 0x92),
    };
    require(is_known, || Fault::protocol("the reason code does not belong in this packet"))?;
    Ok(Ack { kind, id, reason })
}

fn disconnect(body: &[u8], version: Version) -> Decoded<Packet<'_>> {
    const ALLOWED: Ids = REMARKS.and(&[property::SESSION_EXPIRY, property::SERVER_REFERENCE]);
    let (reason, properties) = reason_and_properties(body, version, ALLOWED)?;
    Ok(Packet::Disconnect { reason, session_expiry: properties.number(property::SESSION_EXPIRY) })
}

/// Parses the rest of a packet as at least one topic filter, each followed by what `item` reads.
fn filters<'a, T>(mut input: &'a [u8], item: impl Fn(&'a str, &'a [u8]) -> Decoded<(&'a [u8], T)>) -> Decoded<Vec<T>> {
    require(!input.is_empty(), || Fault::malformed("the packet has no topic filter"))?;
    let mut items = Vec::new();
    while !input.is_empty() {
        require(items.len() < MAX_FILTERS, || {
            Reason::PACKET_TOO_LARGE.because(format!("a packet may have at most {MAX_FILTERS} topic filters"))
        })?;
        let (rest, filter) = name(input)?;
        topic::check_filter(filter).map_err(nom::Err::Failure)?;
        let (rest, found) = item(filter, rest)?;
        items.push(found);
        input = rest;
    }
    Ok(items)
}

fn subscribe(body: &[u8], version: Version) -> Decoded<Subscribe<'_>> {
    const ALLOWED: Ids = Ids::of(&[property::SUBSCRIPTION_ID, property::USER_PROPERTY]);
    let (rest, id) = packet_id(body)?;
    let (rest, properties) = properties(rest, version, ALLOWED, Reason::MALFORMED)?;
    let identifier = properties.number(property::SUBSCRIPTION_ID).unwrap_or(0);
    let requests = filters(rest, |filter, rest| {
        let (rest, bits) = be_u8(rest)?;
        let is_defined = bits < if version == Version::V5 { 0x30 } else { 4 };
        require(is_defined, || Fault::malformed("reserved subscription options are set"))?;
        let (no_local, retain_as_published) = (bits & 4 != 0, bits & 8 != 0);
        let is_shared = topic::shared_filter(filter).is_some();
        require(!(no_local && is_shared), || Fault::protocol("a shared subscription can't be no-local"))?;
        let options = Filter { qos: qos(bits & 3)?, no_local, retain_as_published, id: identifier };
        let retain_handling = [RetainHandling::Always, RetainHandling::IfNew, RetainHandling::Never];
        Ok((rest, Request { filter, options, retain_handling: retain_handling[usize::from(bits >> 4)] }))
    })?;
    Ok(Subscribe { id, requests })
}

fn unsubscribe(body: &[u8], version: Version) -> Decoded<Unsubscribe<'_>> {
    let (rest, id) = packet_id(body)?;
    let (rest, _) = properties(rest, version, Ids::of(&[property::USER_PROPERTY]), Reason::MALFORMED)?;
    Ok(Unsubscribe { id, filters: filters(rest, |filter, rest| Ok((rest, filter)))? })
}
