//! What all vhosts, queues and clients of one broker share.

use crate::access::Accounts;
use crate::catalog::{Catalog, Edit, Id};
use crate::ceiling::Gauge;
use crate::client::Presence;
use crate::clock::Clock;
use crate::pressure::Pressure;
use crate::store::{Log, Position, Segments};
use crate::workers::{Agenda, LoadQueue, Untidiness};
use crate::{Format, Settings};
use dashmap::DashMap;
use foldhash::fast::RandomState;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(crate) struct Node {
    pub settings: Settings,
    pub formats: Vec<Format>,
    pub clock: Clock,
    pub log: Arc<Log>,
    pub segments: Arc<Segments>,
    pub catalog: Catalog,
    pub accounts: Accounts,
    /// All clients but operators' requests.
    pub connections: DashMap<Id, Arc<Presence>, RandomState>,
    pub pressure: Pressure,
    pub gauge: Gauge,
    pub agenda: Agenda,
    pub loads: LoadQueue,
    pub untidiness: Untidiness,
    pub secret: [u8; 16],
    pub next_id: AtomicU64,
    /// Clients that go from now on do so because the broker does.
    pub is_stopping: AtomicBool,
    /// By queues that are gone.
    pub shed_earlier: AtomicU64,
}

impl Node {
    pub fn connections_where(&self, wanted: impl Fn(&Presence) -> bool) -> Vec<Arc<Presence>> {
        self.connections.iter().filter(|presence| wanted(presence)).map(|presence| presence.clone()).collect()
    }

    pub fn new_id(&self) -> Id {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Returns the position up to which the log must be synced for the edits, or zero if there are none.
    pub fn define(&self, edits: Vec<Edit>) -> Position {
        if edits.is_empty() {
            return 0;
        }
        self.untidiness.note_write();
        self.catalog.write(edits, &self.log)
    }
}
