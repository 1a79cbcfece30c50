//! What all vhosts, queues and clients of one broker share.

use crate::catalog::{Catalog, Edit, Id};
use crate::clock::Clock;
use crate::pressure::Pressure;
use crate::store::{Log, Position, Segments};
use crate::workers::{Agenda, LoadQueue, Untidiness};
use crate::{Format, Settings};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) struct Node {
    pub settings: Settings,
    pub formats: Vec<Format>,
    pub clock: Clock,
    pub log: Arc<Log>,
    pub segments: Arc<Segments>,
    pub catalog: Catalog,
    pub pressure: Pressure,
    pub agenda: Agenda,
    pub loads: LoadQueue,
    pub untidiness: Untidiness,
    pub secret: [u8; 16],
    pub next_id: AtomicU64,
    /// By queues that are gone.
    pub shed_earlier: AtomicU64,
}

impl Node {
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
