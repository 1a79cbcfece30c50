//! What a queue's state machine asks its surroundings to do.

use super::consumers::ConsumerKey;
use super::entry::Entry;
use super::lane::Wanted;
use super::page::Run;
use crate::clock::Millis;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::task::Waker;

#[derive(Debug, Default)]
pub(crate) struct Effects {
    /// For the log, in order.
    pub changes: Vec<Change>,
    pub wake: SmallVec<[Waker; 2]>,
    pub loads: Vec<Load>,
    /// The outbox has messages that are ready to be published.
    pub has_outgoing: bool,
    /// Something on disk is no longer needed.
    pub freed_disk: bool,
    /// Messages are lost, since they or their index can't be read.
    pub found_damage: bool,
}

/// Something to read from the log and hand back.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Load {
    Page(Wanted),
    Messages(Taker),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Taker {
    Consumer(ConsumerKey),
    Outbox,
}

/// A change to the durable part of a queue. A snapshot is the changes that would build it from nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Change {
    /// Its message comes along, if that is in memory, but is not stored with it.
    Added(Entry),
    Removed {
        lane: u32,
        first: u64,
        count: u32,
    },
    /// A consumer gave it back. It is held until `held_until`, unless that is zero.
    Returned {
        lane: u32,
        sequence: u64,
        returns: u32,
        held_until: Millis,
    },
    /// All but the outbox is gone.
    Purged,
    /// Since when it has had no consumer, on a queue that expires.
    UnusedSince(Option<Millis>),
    /// In snapshots only.
    Paged {
        lane: u32,
        run: Run,
    },
    /// In snapshots only.
    Counters {
        next_sequence: u64,
        redelivered_below: u64,
    },
    /// When a consumer last came to an auto-delete queue of a group. Zero once the last has left for a stop.
    Consumed(Millis),
}

impl Effects {
    #[inline]
    pub(super) fn added(&mut self, entry: &Entry) {
        if entry.durable {
            self.changes.push(Change::Added(entry.clone()));
        }
    }

    #[inline]
    pub(super) fn removed(&mut self, entry: &Entry) {
        self.freed_disk |= entry.position != 0;
        if !entry.durable {
            return;
        }
        match self.changes.last_mut() {
            Some(Change::Removed { lane, first, count })
                if *lane == entry.lane && *first + u64::from(*count) == entry.sequence =>
            {
                *count += 1;
            }
            _ => self.changes.push(Change::Removed { lane: entry.lane, first: entry.sequence, count: 1 }),
        }
    }
}
