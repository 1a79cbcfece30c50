//! What all vhosts, queues and clients of one broker share.

use crate::access::Accounts;
use crate::admin::survey::Desk;
use crate::catalog::{Catalog, Definition, Edit, Id};
use crate::ceiling::Gauge;
use crate::client::Presence;
use crate::clock::Clock;
use crate::cluster::Cluster;
use crate::holds::Holds;
use crate::pressure::{Level, Pressure};
use crate::publish::Remainder;
use crate::replica::RETAINED;
use crate::store::{Log, Position, Segments};
use crate::vhost::Retained;
use crate::workers::{Agenda, LoadQueue, Untidiness};
use crate::{Format, Settings, Shortage};
use dashmap::DashMap;
use foldhash::fast::RandomState;
use parking_lot::{RwLock, RwLockReadGuard};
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
    pub remainder: Remainder,
    pub loads: LoadQueue,
    pub untidiness: Untidiness,
    pub holds: Holds,
    pub desk: Desk,
    pub cluster: Option<Box<Cluster>>,
    /// Signs reply addresses.
    pub secret: RwLock<[u8; 16]>,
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
        if self.cluster.is_some() {
            // Their group's log has them already.
            edits.into_iter().for_each(|edit| self.catalog.replay(edit));
            return 0;
        }
        self.untidiness.note_write();
        self.catalog.write(edits, &self.log)
    }

    /// Takes a definition that is about the node as a whole, and returns whether it counts.
    pub fn adopt(&self, id: Id, definition: Definition) -> bool {
        match (definition, &self.cluster) {
            (Definition::Secret(secret), _) => *self.secret.write() = secret,
            (Definition::Member(seat), Some(cluster)) => {
                let mut roster = cluster.roster.write();
                if roster.get(&id).is_some_and(|current| current.is_former) {
                    return false;
                }
                roster.insert(id, seat);
            }
            _ => return false,
        }
        true
    }

    /// What it, or another node of its cluster, is short of.
    pub fn shortage(&self) -> Option<Shortage> {
        self.pressure.shortage_at(Level::Short).or_else(|| self.cluster.as_ref()?.shortage_elsewhere())
    }

    /// For code that runs only in a cluster.
    #[inline]
    pub fn clustered(&self) -> &Cluster {
        self.cluster.as_ref().expect("a single node has no homes, parcels or groups")
    }

    /// See [`Log::atomically`]. In a cluster, it is a parcel that survives whole.
    pub fn atomically(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.cluster.is_none().then(|| self.log.atomically())
    }

    /// The store for a vhost that is being set up.
    pub fn retained_of(&self, vhost: Id) -> Arc<Retained> {
        let replicated =
            |cluster: &Cluster| cluster.group(RETAINED).machine.lock().retained.entry(vhost).or_default().clone();
        self.cluster.as_deref().map(replicated).unwrap_or_default()
    }
}
