//! The packets that the broker sends.

use super::primitives::{put_variable_integer, variable_integer_size};
use super::properties::{self as property, Value};
use super::{Ack, Fault, MAX_FIELD, MAX_LENGTH, Reason, Version, topic};
use trivium_core::Qos;

const CONNACK: u8 = 0x20;
const PUBLISH: u8 = 0x30;
const SUBACK: u8 = 0x90;
const UNSUBACK: u8 = 0xB0;
const PINGRESP: u8 = 0xD0;
const DISCONNECT: u8 = 0xE0;

/// Which refusals a client gets a reason string with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemInformation {
    /// All: it set Request Problem Information.
    Requested,
    /// Those that end the connection for a cause on the broker's side.
    Essential,
}

/// Writes packets as one client can take them.
#[derive(Clone, Copy, Debug)]
pub struct Encoder {
    pub version: Version,
    pub max_packet_size: u32,
    pub problem_information: ProblemInformation,
}

/// What a CONNACK that accepts a client says.
pub struct Welcome<'a> {
    pub session_present: bool,
    pub assigned_client_id: Option<&'a str>,
    /// Only if it is not what the client asked for.
    pub session_expiry: Option<u32>,
    pub topic_alias_maximum: u16,
    pub max_packet_size: u32,
}

/// A PUBLISH up to its payload.
#[derive(Clone, Copy, Debug, Default)]
pub struct PublishHead<'a> {
    pub key: &'a [u8],
    pub qos: Qos,
    pub id: u16,
    pub retain: bool,
    pub dup: bool,
    pub properties: &'a [u8],
    pub payload_size: usize,
}

impl Encoder {
    pub fn new(version: Version) -> Encoder {
        Encoder { version, max_packet_size: u32::MAX, problem_information: ProblemInformation::Essential }
    }

    #[inline]
    pub fn has_properties(&self) -> bool {
        self.version == Version::V5
    }

    #[inline]
    fn fits(&self, length: usize) -> bool {
        length <= MAX_LENGTH && 1 + variable_integer_size(length) + length <= self.max_packet_size as usize
    }

    /// Writes `head`, the properties if the version has them, and `tail`. Returns false, and writes nothing, if that
    /// is more than the client takes.
    fn packet(&self, out: &mut Vec<u8>, first_byte: u8, head: &[u8], properties: &[u8], tail: &[u8]) -> bool {
        let length = head.len() + self.block_size(properties) + tail.len();
        if !self.fits(length) {
            return false;
        }
        out.push(first_byte);
        put_variable_integer(out, length);
        out.extend_from_slice(head);
        self.put_block(out, properties);
        out.extend_from_slice(tail);
        true
    }

    #[inline]
    fn block_size(&self, properties: &[u8]) -> usize {
        if self.has_properties() { variable_integer_size(properties.len()) + properties.len() } else { 0 }
    }

    #[inline]
    fn put_block(&self, out: &mut Vec<u8>, properties: &[u8]) {
        if self.has_properties() {
            put_variable_integer(out, properties.len());
            out.extend_from_slice(properties);
        }
    }

    /// Writes a packet with the fault's cause as its reason string, if the client is to have that and it fits.
    fn explained(&self, out: &mut Vec<u8>, first_byte: u8, head: &[u8], fault: &Fault, tail: &[u8]) -> bool {
        // Mosquitto sends these codes bare, and its users' tools compare the bytes.
        const BARE: [Reason; 5] = [
            Reason::MALFORMED,
            Reason::PROTOCOL_ERROR,
            Reason::BAD_AUTHENTICATION_METHOD,
            Reason::TAKEN_OVER,
            Reason::TOPIC_ALIAS_INVALID,
        ];
        let is_essential = matches!(first_byte, CONNACK | DISCONNECT) && !BARE.contains(&fault.reason());
        if !is_essential && self.problem_information != ProblemInformation::Requested {
            return false;
        }
        let mut properties = Vec::new();
        let text = topic::escape_unprintable(fault.cause().as_bytes());
        property::put(&mut properties, property::REASON_STRING, Value::Bytes(text.as_bytes()));
        self.packet(out, first_byte, head, &properties, tail)
    }

    /// Returns false if even this is more than the client takes.
    pub fn welcome(&self, out: &mut Vec<u8>, welcome: &Welcome<'_>) -> bool {
        let mut properties = Vec::new();
        let given = [
            (property::TOPIC_ALIAS_MAXIMUM, Some(Value::Number(welcome.topic_alias_maximum.into()))),
            (property::MAXIMUM_PACKET_SIZE, Some(Value::Number(welcome.max_packet_size))),
            (property::SESSION_EXPIRY, welcome.session_expiry.map(Value::Number)),
            (property::ASSIGNED_CLIENT_ID, welcome.assigned_client_id.map(|id| Value::Bytes(id.as_bytes()))),
        ];
        for (id, value) in given.into_iter().filter_map(|(id, value)| Some((id, value?))) {
            property::put(&mut properties, id, value);
        }
        let flags = u8::from(welcome.session_present && self.version != Version::V31);
        self.packet(out, CONNACK, &[flags, Reason::SUCCESS.0], &properties, &[])
    }

    /// A CONNACK that turns the client away.
    pub fn refusal(&self, out: &mut Vec<u8>, fault: &Fault) {
        let code = match fault.reason() {
            reason if self.has_properties() => reason.0,
            Reason::UNSUPPORTED_VERSION => 1,
            Reason::CLIENT_ID_INVALID => 2,
            Reason::BAD_LOGIN => 4,
            Reason::NOT_AUTHORIZED => 5,
            _ => 3,
        };
        if !self.explained(out, CONNACK, &[0, code], fault, &[]) {
            self.packet(out, CONNACK, &[0, code], &[], &[]);
        }
    }

    /// Writes all but the payload, or nothing.
    #[inline(always)]
    pub fn publish(&self, out: &mut Vec<u8>, head: &PublishHead<'_>) -> Result<(), Unsendable> {
        let has_id = head.qos != Qos::AtMostOnce;
        if !(1..=MAX_FIELD).contains(&head.key.len()) {
            return Err(Unsendable::Key);
        }
        let length =
            2 + head.key.len() + 2 * usize::from(has_id) + self.block_size(head.properties) + head.payload_size;
        if !self.fits(length) {
            return Err(Unsendable::Size);
        }
        let start = out.len();
        out.push(PUBLISH | u8::from(head.dup && has_id) << 3 | (head.qos as u8) << 1 | u8::from(head.retain));
        put_variable_integer(out, length);
        out.extend_from_slice(&(head.key.len() as u16).to_be_bytes());
        if !topic::swap_into(out, head.key) && !topic::is_name(head.key) {
            out.truncate(start);
            return Err(Unsendable::Key);
        }
        if has_id {
            out.extend_from_slice(&head.id.to_be_bytes());
        }
        self.put_block(out, head.properties);
        Ok(())
    }

    #[inline]
    pub fn ack(&self, out: &mut Vec<u8>, ack: Ack) {
        let [high, low] = ack.id.to_be_bytes();
        if ack.reason == Reason::SUCCESS || !self.has_properties() {
            out.extend_from_slice(&[ack.kind as u8, 2, high, low]);
        } else {
            out.extend_from_slice(&[ack.kind as u8, 3, high, low, ack.reason.0]);
        }
    }

    /// An ack that refuses a PUBLISH. Only version 5 has one.
    pub fn failed_ack(&self, out: &mut Vec<u8>, ack: Ack, fault: &Fault) {
        let [high, low] = ack.id.to_be_bytes();
        if !self.explained(out, ack.kind as u8, &[high, low, fault.reason().0], fault, &[]) {
            self.ack(out, Ack { reason: fault.reason(), ..ack });
        }
    }

    /// A granted QoS is its own reason code.
    pub fn suback(&self, out: &mut Vec<u8>, id: u16, results: &[Result<Reason, Fault>]) {
        self.results(out, SUBACK, id, results);
    }

    pub fn unsuback(&self, out: &mut Vec<u8>, id: u16, results: &[Result<Reason, Fault>]) {
        self.results(out, UNSUBACK, id, if self.has_properties() { results } else { &[] });
    }

    fn results(&self, out: &mut Vec<u8>, first_byte: u8, id: u16, results: &[Result<Reason, Fault>]) {
        let code = |result: &Result<Reason, Fault>| match result {
            Ok(reason) => reason.0,
            Err(fault) if self.has_properties() => fault.reason().0,
            Err(_) => Reason::UNSPECIFIED.0,
        };
        let (id, codes) = (id.to_be_bytes(), results.iter().map(code).collect::<Vec<_>>());
        let fault = results.iter().find_map(|result| result.as_ref().err());
        if !fault.is_some_and(|fault| self.explained(out, first_byte, &id, fault, &codes)) {
            self.packet(out, first_byte, &id, &[], &codes);
        }
    }

    pub fn pingresp(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&[PINGRESP, 0]);
    }

    /// Before version 5 a broker can only close the socket.
    pub fn disconnect(&self, out: &mut Vec<u8>, fault: &Fault) {
        let code = fault.reason().0;
        if self.has_properties() && !self.explained(out, DISCONNECT, &[code], fault, &[]) {
            out.extend_from_slice(&[DISCONNECT, 1, code]);
        }
    }
}

/// Why a PUBLISH was not written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsendable {
    /// The key is no legal topic name.
    Key,
    /// The packet is more than the client takes.
    Size,
}
