//! CONNECT, the packet that says which version all the others are in.

use super::decode::{Frame, properties, qos};
use super::primitives::{Parsed, binary, end, name, require};
use super::properties::{self as property, Ids};
use super::{Fault, Properties, Reason, Version, topic};
use nom::Parser;
use nom::combinator::cond;
use nom::number::complete::{be_u8, be_u16};
use trivium_core::Qos;

/// Mosquitto's bridges set this bit in the protocol level.
const BRIDGE: u8 = 0x80;

const RESERVED: u8 = 0x01;
const CLEAN_START: u8 = 0x02;
const WILL: u8 = 0x04;
const WILL_QOS: u8 = 0x18;
const WILL_RETAIN: u8 = 0x20;
const PASSWORD: u8 = 0x40;
const USER: u8 = 0x80;

const ALLOWED: Ids = Ids::of(&[
    property::SESSION_EXPIRY,
    property::RECEIVE_MAXIMUM,
    property::MAXIMUM_PACKET_SIZE,
    property::TOPIC_ALIAS_MAXIMUM,
    property::REQUEST_RESPONSE_INFORMATION,
    property::REQUEST_PROBLEM_INFORMATION,
    property::USER_PROPERTY,
    property::AUTHENTICATION_METHOD,
    property::AUTHENTICATION_DATA,
]);

#[derive(Debug, PartialEq)]
pub struct Connect<'a> {
    pub version: Version,
    /// Another broker, which must not be sent its own messages.
    pub is_bridge: bool,
    pub clean_start: bool,
    /// Seconds, or zero for none.
    pub keep_alive: u16,
    pub properties: Properties<'a>,
    pub client_id: &'a str,
    pub will: Option<Will<'a>>,
    pub user: Option<&'a str>,
    pub password: Option<&'a [u8]>,
}

#[derive(Debug, PartialEq)]
pub struct Will<'a> {
    pub key: Vec<u8>,
    pub qos: Qos,
    pub retain: bool,
    pub properties: Properties<'a>,
    pub payload: &'a [u8],
}

pub fn decode_connect(frame: Frame<'_>) -> Result<Connect<'_>, Fault> {
    let (rest, (protocol, level)) = (binary, be_u8).parse_complete(frame.body)?;
    let version = match (protocol, level & !BRIDGE) {
        (b"MQIsdp", 3) => Version::V31,
        (b"MQTT", 4) => Version::V311,
        (b"MQTT", 5) => Version::V5,
        (b"MQIsdp" | b"MQTT", _) => return Err(Reason::UNSUPPORTED_VERSION.because("unknown protocol level")),
        _ => return Err(Fault::malformed("the protocol name is not MQTT")),
    };
    let (rest, (flags, keep_alive)) = (be_u8, be_u16).parse_complete(rest)?;
    let has = |flag| flags & flag != 0;
    let is_reserved_clear = frame.first_byte & 0x0F == 0 && !has(RESERVED);
    require(is_reserved_clear || version == Version::V31, || Fault::malformed("a reserved flag is set"))?;
    require(has(WILL) || !has(WILL_QOS | WILL_RETAIN), || Fault::malformed("will options without a will"))?;
    require(has(USER) || !has(PASSWORD) || version == Version::V5, || Fault::malformed("a password without a user"))?;

    let (rest, properties) = properties(rest, version, ALLOWED, Reason::PROTOCOL_ERROR)?;
    let is_given = |id| properties.present.contains(id);
    require(is_given(property::AUTHENTICATION_METHOD) || !is_given(property::AUTHENTICATION_DATA), || {
        Fault::protocol("authentication data without a method")
    })?;
    let (rest, client_id) = name(rest)?;
    let (rest, will) = cond(has(WILL), |input| will(input, flags, version)).parse_complete(rest)?;
    // Version 3.1 lets the packet end before a user name or a password that its flags announce.
    let follows = |flag, rest: &[u8]| has(flag) && !(version == Version::V31 && rest.is_empty());
    let (rest, user) = cond(follows(USER, rest), name).parse_complete(rest)?;
    let (rest, password) = cond(follows(PASSWORD, rest), binary).parse_complete(rest)?;
    end(rest)?;

    let (is_bridge, clean_start) = (level & BRIDGE != 0 && version != Version::V5, has(CLEAN_START));
    Ok(Connect { version, is_bridge, clean_start, keep_alive, properties, client_id, will, user, password })
}

fn will(input: &[u8], flags: u8, version: Version) -> Parsed<'_, Will<'_>> {
    let (rest, properties) =
        properties(input, version, Ids::MESSAGE.and(&[property::WILL_DELAY]), Reason::PROTOCOL_ERROR)?;
    let (rest, (name, payload)) = (binary, binary).parse_complete(rest)?;
    let mut key = Vec::new();
    topic::name_to_key(name, &mut key).map_err(nom::Err::Failure)?;
    // A bridge would hand it to Mosquitto as a command.
    require(!name.starts_with(b"$CONTROL/"), || Fault::protocol("a will can't be sent to $CONTROL"))?;
    Ok((rest, Will { key, qos: qos((flags & WILL_QOS) >> 3)?, retain: flags & WILL_RETAIN != 0, properties, payload }))
}
