//! The other end of the wire: the packets that only a client sends, and those that only a client reads.

use super::decode::{Frame, properties};
use super::primitives::{put_binary, put_variable_integer};
use super::properties::{self as property, Ids, Value};
use super::{Ack, Fault, Packet, Properties, Publish, Reason, Version, decode};
use nom::Parser;
use nom::number::complete::{be_u8, be_u16};
use trivium_core::Qos;

pub const DISCONNECT: [u8; 2] = [0xE0, 0];

/// A CONNECT without a will or a keep-alive. Each text must fit a field.
pub struct Hello<'a> {
    pub version: Version,
    pub client_id: &'a str,
    pub login: Option<(&'a str, &'a str)>,
    /// Seconds. With none, the session is clean.
    pub session_expiry: Option<u32>,
}

impl Hello<'_> {
    pub fn write(&self, out: &mut Vec<u8>) {
        let (name, level): (&[u8], _) = match self.version {
            Version::V31 => (b"MQIsdp", 3),
            Version::V311 => (b"MQTT", 4),
            Version::V5 => (b"MQTT", 5),
        };
        let flags = if self.login.is_some() { 0xC0 } else { 0 } | u8::from(self.session_expiry.is_none()) << 1;
        let mut body = Vec::new();
        put_binary(&mut body, name);
        body.extend_from_slice(&[level, flags, 0, 0]);
        if self.version == Version::V5 {
            let mut block = Vec::new();
            property::put(&mut block, property::SESSION_EXPIRY, Value::Number(self.session_expiry.unwrap_or(0)));
            // The default, but without it Mosquitto sends only 20 at a time.
            property::put(&mut block, property::RECEIVE_MAXIMUM, Value::Number(u16::MAX.into()));
            put_sized(&mut body, &block);
        }
        let login = self.login.into_iter().flat_map(<[&str; 2]>::from);
        [self.client_id].into_iter().chain(login).for_each(|text| put_binary(&mut body, text.as_bytes()));
        out.push(0x10);
        put_sized(out, &body);
    }
}

/// A SUBSCRIBE with one filter, under the packet identifier 1.
pub fn subscribe(out: &mut Vec<u8>, version: Version, filter: &[u8], qos: Qos) {
    let mut body = vec![0, 1];
    if version == Version::V5 {
        put_sized(&mut body, &[]);
    }
    put_binary(&mut body, filter);
    body.push(qos as u8);
    out.push(0x82);
    put_sized(out, &body);
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_variable_integer(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// A packet that the broker sends.
#[derive(Debug, PartialEq)]
pub enum Answer<'a> {
    /// Its code is mapped to that of version 5.
    Connack(Reason, Properties<'a>),
    /// For one filter.
    Suback(Reason, Properties<'a>),
    Disconnect(Reason, Properties<'a>),
    Publish(Publish<'a>),
    Ack(Ack),
}

impl<'a> Answer<'a> {
    #[inline]
    pub fn decode(frame: Frame<'a>, version: Version) -> Result<Answer<'a>, Fault> {
        let block = |input: &'a [u8]| match input {
            [] => Ok((input, Properties::default())),
            _ => properties(input, version, Ids::ANY, Reason::PROTOCOL_ERROR),
        };
        Ok(match frame.first_byte >> 4 {
            2 => {
                let (rest, (_flags, code)) = (be_u8::<_, Fault>, be_u8).parse_complete(frame.body)?;
                Answer::Connack(connack_reason(code), block(rest)?.1)
            }
            9 => {
                let (codes, properties) = block(be_u16::<_, Fault>(frame.body)?.0)?;
                Answer::Suback(Reason(be_u8::<_, Fault>(codes)?.1), properties)
            }
            14 => {
                let (code, rest) = frame.body.split_first().unwrap_or((&0, &[]));
                Answer::Disconnect(Reason(*code), block(rest)?.1)
            }
            _ => match decode(frame, version)? {
                Packet::Publish(publish) => Answer::Publish(publish),
                Packet::Ack(ack) => Answer::Ack(ack),
                _ => return Err(Fault::protocol("a type of packet that no broker may send")),
            },
        })
    }
}

fn connack_reason(code: u8) -> Reason {
    match code {
        1 => Reason::UNSUPPORTED_VERSION,
        2 => Reason::CLIENT_ID_INVALID,
        3 => Reason::SERVER_UNAVAILABLE,
        4 => Reason::BAD_LOGIN,
        5 => Reason::NOT_AUTHORIZED,
        _ => Reason(code),
    }
}

/// A refusal in words: the broker's own if it gave any, and the code.
pub fn explain(reason: Reason, properties: Properties<'_>) -> String {
    let meaning = match reason {
        Reason::UNSUPPORTED_VERSION => "unsupported version",
        Reason::CLIENT_ID_INVALID => "invalid client id",
        Reason::BAD_LOGIN => "wrong user name or password, or no such virtual host",
        Reason::NOT_AUTHORIZED => "not authorised",
        Reason::SERVER_UNAVAILABLE => "unavailable",
        Reason::SHUTTING_DOWN => "shutting down",
        Reason::PACKET_TOO_LARGE => "packet too large",
        Reason::QUOTA_EXCEEDED => "quota exceeded",
        _ => "no cause given",
    };
    let given = property::read(properties.block).find_map(|found| match found {
        (property::REASON_STRING, Value::Bytes(text)) => Some(String::from_utf8_lossy(text)),
        _ => None,
    });
    format!("{} ({:#04x})", given.as_deref().unwrap_or(meaning), reason.0)
}
