//! Where a connection comes from.

use parking_lot::RwLock;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The other end of a connection.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    /// On loopback, and neither forwarded by a proxy nor sent by a web page from elsewhere.
    pub is_local: bool,
    pub entrance: Arc<Entrance>,
    /// The user that its verified TLS certificate names. A client that gives no credentials logs in as that.
    pub certificate_name: Option<Arc<str>>,
}

/// A listener, as the core knows it.
#[derive(Debug, Default)]
pub struct Entrance {
    /// As in the start-up lines: `amqp`, `web-mqtt` and so on.
    pub name: &'static str,
    /// `amqp`, `mqtt`, `stomp` or `http`.
    pub protocol: &'static str,
    pub address: Option<SocketAddr>,
    pub is_tls: bool,
    /// Who a client is that gives no login, from wherever it comes.
    pub anonymous_user: RwLock<Option<String>>,
    /// Its clients are operators' requests: they are not listed or limited as connections, and to an
    /// administrator exclusive queues and other users' sessions are open, as far as its permissions go.
    pub is_for_operators: bool,
    pub traffic: Traffic,
}

/// Counts since the broker started, or since a connection or channel was opened.
#[derive(Debug, Default)]
pub struct Traffic([AtomicU64; 4]);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct TrafficCounts {
    pub published: u64,
    pub unroutable: u64,
    pub delivered: u64,
    pub acked: u64,
}

impl Traffic {
    #[inline]
    pub(crate) fn add(&self, TrafficCounts { published, unroutable, delivered, acked }: TrafficCounts) {
        for (counter, count) in self.0.iter().zip([published, unroutable, delivered, acked]) {
            if count > 0 {
                counter.fetch_add(count, Relaxed);
            }
        }
    }

    pub fn counts(&self) -> TrafficCounts {
        let [published, unroutable, delivered, acked] = self.0.each_ref().map(|counter| counter.load(Relaxed));
        TrafficCounts { published, unroutable, delivered, acked }
    }
}

impl Peer {
    pub fn new(address: SocketAddr, entrance: Arc<Entrance>) -> Peer {
        Peer { address, is_local: address.ip().is_loopback(), entrance, certificate_name: None }
    }
}
