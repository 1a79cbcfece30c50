//! How the rest of the broker sees and reaches a client.

use super::inbox::Inbox;
use crate::access::Principal;
use crate::catalog::Id;
use crate::clock::Millis;
use crate::session::{Entrance, Traffic, TrafficCounts};
use crate::{Eviction, Table};
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

/// The exchanges that are remembered as a client's targets.
const MAX_EXCHANGES: usize = 16;

pub(crate) struct Presence {
    pub id: Id,
    pub vhost: Id,
    pub principal: Arc<Principal>,
    pub address: SocketAddr,
    pub entrance: Arc<Entrance>,
    pub connected_at: Millis,
    pub waker: Waker,
    /// It has published into a shortage, or into a log that is behind.
    pub is_held: AtomicBool,
    /// Whether it is on the list of those who wait for pressure to change.
    pub is_waiting: AtomicBool,
    /// Of its protocol: the major and minor numbers and the revision.
    pub version: [AtomicU8; 3],
    pub eviction: OnceLock<Box<Eviction>>,
    pub details: Mutex<Details>,
}

#[derive(Default)]
pub(crate) struct Details {
    pub channels: SmallVec<[Arc<Inbox>; 1]>,
    pub rare: Option<Box<RareDetails>>,
}

/// What an idle subscriber has none of.
#[derive(Default)]
pub(crate) struct RareDetails {
    pub client_properties: Table<'static>,
    /// Of its closed channels.
    pub traffic: Traffic,
    /// Those that it has published to.
    pub exchanges: SmallVec<[Id; 2]>,
    pub token_expires_at: Option<Millis>,
}

impl Details {
    /// Of all the channels that it has had.
    pub fn traffic(&self) -> TrafficCounts {
        let sum = Traffic::default();
        let parts = self.channels.iter().map(|inbox| &inbox.traffic).chain(self.rare.iter().map(|rare| &rare.traffic));
        parts.for_each(|part| sum.add(part.counts()));
        sum.counts()
    }
}

impl Presence {
    pub fn evict(&self, reason: Eviction) {
        if self.eviction.set(Box::new(reason)).is_ok() {
            self.waker.wake_by_ref();
        }
    }

    #[inline]
    pub fn eviction(&self) -> Option<Eviction> {
        self.eviction.get().map(|reason| Eviction::clone(reason))
    }

    pub fn with_rare<R>(&self, change: impl FnOnce(&mut RareDetails) -> R) -> R {
        change(self.details.lock().rare.get_or_insert_default())
    }

    pub fn note_exchange(&self, exchange: Id) {
        self.with_rare(|rare| {
            if !rare.exchanges.contains(&exchange) {
                rare.exchanges.truncate(MAX_EXCHANGES - 1);
                rare.exchanges.insert(0, exchange);
            }
        });
    }
}
