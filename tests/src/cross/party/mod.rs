//! A client of any protocol, so that one test covers every direction.
//!
//! All that a message has besides its body is a list of fields, named as in docs/across-protocols.md.

mod amqp;
mod mqtt;
mod stomp;

use crate::harness::Broker;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Amqp,
    Mqtt,
    Stomp,
}

pub const PROTOCOLS: [Protocol; 3] = [Protocol::Amqp, Protocol::Mqtt, Protocol::Stomp];

pub type Field = (String, String);

pub fn field(name: impl ToString, value: impl ToString) -> Field {
    (name.to_string(), value.to_string())
}

impl Protocol {
    /// The field that addresses a message to a key of simple words on the topic exchange.
    pub fn topic(self, key: &str) -> Field {
        match self {
            Protocol::Amqp => field("routing_key", key),
            Protocol::Mqtt => field("topic", key.replace('.', "/")),
            Protocol::Stomp => field("destination", format!("/topic/{key}")),
        }
    }

    /// The name of the field for an application's header.
    pub fn header(self, name: &str) -> String {
        match self {
            Protocol::Amqp => format!("headers.{name}"),
            Protocol::Mqtt => format!("user.{name}"),
            Protocol::Stomp => name.into(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Letter {
    pub fields: Vec<Field>,
    pub body: Vec<u8>,
}

impl Letter {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

/// Bytes as a field's value: text as it is, anything else as `0x` and hex digits.
pub fn show(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => text.into(),
        _ => bytes.iter().fold("0x".into(), |text, byte| format!("{text}{byte:02X}")),
    }
}

fn bytes_of(value: &str) -> Vec<u8> {
    let byte = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let binary = value.strip_prefix("0x").and_then(|digits| digits.as_bytes().chunks(2).map(byte).collect());
    binary.unwrap_or_else(|| value.into())
}

pub enum Party {
    Amqp(Box<amqp::Service>),
    Mqtt(Box<mqtt::Device>),
    Stomp(stomp::Page),
}

macro_rules! each {
    ($party:expr, $client:ident => $call:expr) => {
        match $party {
            Party::Amqp($client) => $call,
            Party::Mqtt($client) => $call,
            Party::Stomp($client) => $call,
        }
    };
}

impl Party {
    pub async fn connect(broker: &Broker, protocol: Protocol) -> Party {
        match protocol {
            Protocol::Amqp => Party::Amqp(Box::new(amqp::Service::connect(broker).await)),
            Protocol::Mqtt => Party::Mqtt(Box::new(mqtt::Device::connect(broker).await)),
            Protocol::Stomp => Party::Stomp(stomp::Page::connect(broker).await),
        }
    }

    /// A subscriber to a pattern in its own protocol's notation, less STOMP's `/topic/`.
    pub async fn listening(broker: &Broker, protocol: Protocol, pattern: &str) -> Party {
        let mut party = Party::connect(broker, protocol).await;
        party.subscribe(pattern, false).await;
        party
    }

    /// A subscriber to `pattern` in each protocol, in the order of [`PROTOCOLS`].
    pub async fn all_listening(broker: &Broker, pattern: &str) -> Vec<(Protocol, Party)> {
        let mut parties = Vec::new();
        for protocol in PROTOCOLS {
            parties.push((protocol, Party::listening(broker, protocol, pattern).await));
        }
        parties
    }

    pub async fn subscribe(&mut self, pattern: &str, wants_retained: bool) {
        each!(self, client => client.subscribe(pattern, wants_retained).await)
    }

    /// Returns once the broker has taken the message.
    pub async fn publish(&mut self, fields: &[Field], body: impl AsRef<[u8]>) {
        each!(self, client => client.publish(fields, body.as_ref()).await)
    }

    pub async fn receive(&mut self) -> Letter {
        each!(self, client => client.receive().await)
    }

    /// The field by which a request has its reply sent to this client.
    pub async fn return_address(&mut self) -> Field {
        each!(self, client => client.return_address().await)
    }
}
