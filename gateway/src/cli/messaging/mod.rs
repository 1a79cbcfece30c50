//! A small client for each protocol, and `publish` and `subscribe`, which use them as `perf` does.
//!
//! A `Dialogue` is one protocol's side of a connection, without I/O. A `Client` joins it to a socket.

mod amqp;
mod client;
mod mqtt;
mod place;
mod publish;
mod stomp;
mod subscribe;
mod via;

pub use client::Client;
pub use publish::Publish;
pub use subscribe::Subscribe;
pub use via::{Protocol, Remote, Via};

use anyhow::Result;
use trivium_core::Qos;
use trivium_mqtt::codec::Version;

/// What one connection is for.
#[derive(Clone)]
pub struct Plan {
    /// The client id, or the name of the connection.
    pub name: String,
    /// In AMQP and STOMP, any level above 0 means confirms and acks.
    pub qos: Qos,
    /// Whether its messages, or its queue, are kept on disk.
    pub durable: bool,
    /// The most messages that may wait for a confirm or an ack.
    pub window: u16,
    pub mqtt_version: Version,
    pub role: Role,
}

impl Plan {
    /// For `publish` and `subscribe`.
    fn reliable(role: Role, client_id: Option<&str>) -> Plan {
        let name = client_id.map_or_else(|| format!("trivium-{}", unique_word()), Into::into);
        let durable = matches!(role, Role::Publisher(_));
        Plan { name, qos: Qos::AtLeastOnce, durable, window: 1000, mqtt_version: Version::V5, role }
    }

    fn is_reliable(&self) -> bool {
        self.qos != Qos::AtMostOnce
    }
}

/// Short enough for a client id of MQTT 3.1.
pub fn unique_word() -> String {
    trivium_core::random_token()[..8].into()
}

#[derive(Clone)]
pub enum Role {
    Publisher(Publishing),
    Subscriber(Subscription),
}

#[derive(Clone, Default)]
pub struct Publishing {
    pub exchange: String,
    /// Whether a message that reaches no queue must not go unnoticed.
    pub mandatory: bool,
    pub retain: bool,
    pub content_type: Option<String>,
    pub headers: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Subscription {
    pub queue: String,
    pub tenure: Tenure,
    /// An exchange, and a pattern of keys.
    pub binding: Option<(String, Vec<u8>)>,
}

/// Whose a subscriber's queue is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tenure {
    /// It exists already, and stays.
    Existing,
    /// It is made for this subscriber, and goes with it.
    Private,
    /// It is made for all who name it, and goes with the last of them.
    Shared,
}

enum Event<'a> {
    Nothing,
    /// It may publish, with this many messages unconfirmed, or it is subscribed.
    Ready {
        window: u16,
    },
    Confirmed(u64),
    /// A message reached no queue. It is confirmed all the same.
    Unroutable {
        confirmed: u64,
    },
    /// The topic is in the protocol's own notation.
    Message {
        topic: &'a [u8],
        body: &'a [u8],
    },
    Closed,
}

trait Dialogue {
    fn open(&mut self, out: &mut Vec<u8>) -> Result<()>;

    /// Takes the first frame of `input`, if it is whole, and returns its size. A refusal by the broker is an error.
    fn step<'a>(&'a mut self, input: &'a [u8], out: &mut Vec<u8>) -> Result<Option<(usize, Event<'a>)>>;

    fn publish(&mut self, key: &[u8], body: &[u8], out: &mut Vec<u8>) -> Result<()>;

    /// Acknowledges the messages that `step` has given, if it has not done so itself.
    fn acknowledge(&mut self, _out: &mut Vec<u8>) {}

    fn close(&mut self, out: &mut Vec<u8>);
}
