//! MQTT 3.1, 3.1.1 and 5 for Trivium.
//!
//! `codec` turns bytes into packets and back, `session` turns packets into the core's operations, `translate` maps
//! properties to and from the other protocols, and `sys` keeps the figures under `$SYS`.

pub mod address;
pub mod codec;
mod session;
mod sys;
mod translate;

pub use session::MqttSession;

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;
use trivium_core::session::{Peer, Protocol};
use trivium_core::{Broker, Format};

/// The MQTT protocol.
pub struct Mqtt(Arc<Common>);

/// What all connections share.
struct Common {
    broker: Broker,
    /// The largest packet that a client may send, in bytes.
    max_packet_size: usize,
    statistics: sys::Statistics,
}

/// Room for a topic and properties beside the largest body.
const HEADER_ROOM: usize = 128 * 1024;

impl Protocol for Mqtt {
    type Session = MqttSession;

    const FORMAT: Format = Format { id: translate::FORMAT_ID, read: translate::read };

    fn new(broker: Broker) -> Mqtt {
        let max_packet_size = broker.settings().max_message_size.saturating_add(HEADER_ROOM).min(codec::MAX_LENGTH);
        Mqtt(Arc::new(Common { broker, max_packet_size, statistics: sys::Statistics::new() }))
    }

    fn accept(&self, peer: Peer, waker: Waker, now: Instant) -> MqttSession {
        MqttSession::new(self.0.clone(), peer, waker, now)
    }
}
