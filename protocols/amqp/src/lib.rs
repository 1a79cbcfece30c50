//! AMQP 0-9-1 as RabbitMQ speaks it.
//!
//! `codec` turns bytes into frames and back, `session` turns frames into the core's operations, and `translate`
//! carries properties to and from the form that all protocols share.

pub mod codec;
mod session;
mod translate;

pub use session::AmqpSession;

use std::task::Waker;
use std::time::Instant;
use trivium_core::session::{Peer, Protocol};
use trivium_core::{Broker, Format, FormatId};

/// A content header's property flags and list, as they are on the wire.
const FORMAT_ID: FormatId = FormatId(1);

pub struct Amqp {
    broker: Broker,
}

impl Protocol for Amqp {
    type Session = AmqpSession;

    const FORMAT: Format = Format { id: FORMAT_ID, read: translate::to_neutral };

    fn new(broker: Broker) -> Amqp {
        Amqp { broker }
    }

    fn accept(&self, peer: Peer, waker: Waker, now: Instant) -> AmqpSession {
        AmqpSession::new(self.broker.clone(), peer, waker, now)
    }
}
