//! Trivium's adapter for STOMP 1.0, 1.1 and 1.2, with RabbitMQ's destinations and headers.

pub mod address;
pub mod codec;
mod properties;
mod session;

pub use session::StompSession;

use std::task::Waker;
use std::time::Instant;
use trivium_core::session::{Peer, Protocol};
use trivium_core::{Broker, Format};

pub struct Stomp {
    broker: Broker,
}

impl Protocol for Stomp {
    type Session = StompSession;

    const FORMAT: Format = Format { id: properties::FORMAT_ID, read: properties::read };

    fn new(broker: Broker) -> Stomp {
        Stomp { broker }
    }

    fn accept(&self, peer: Peer, waker: Waker, now: Instant) -> StompSession {
        StompSession::new(self.broker.clone(), peer, waker, now)
    }
}
