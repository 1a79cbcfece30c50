//! A group's Raft log: an index in memory of records in the node's log, the newest of them cached.

use super::Proposal;
use crate::cluster::NodeId;
use crate::store::{Location, Position};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;

/// Names an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub term: u64,
    pub leader: NodeId,
    pub index: u64,
}

#[derive(Clone, Debug)]
pub struct LogEntry {
    pub stamp: Stamp,
    pub payload: Payload,
}

#[derive(Clone, Debug)]
pub enum Payload {
    Blank,
    /// As Raft encodes it.
    Membership(Vec<u8>),
    Proposal(Proposal),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Entries {
    /// As Raft encodes it.
    pub vote: Option<Vec<u8>>,
    pub committed: Option<Stamp>,
    pub purged: Option<Stamp>,
    pub slots: VecDeque<Slot>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub stamp: Stamp,
    pub record: Location,
    /// Neither the record nor any of its messages lies before this.
    pub oldest: Position,
    /// The bytes of the record and its messages.
    pub size: u64,
    #[serde(skip)]
    pub cached: Option<Payload>,
}

impl Slot {
    pub fn new(stamp: Stamp, record: Location, messages: &[Location], cached: Option<Payload>) -> Slot {
        let parts = || messages.iter().chain([&record]);
        let oldest = parts().map(|part| part.position).min().unwrap_or(record.position);
        Slot { stamp, record, oldest, size: parts().map(|part| u64::from(part.size)).sum(), cached }
    }
}

impl Entries {
    pub fn last(&self) -> Option<Stamp> {
        self.slots.back().map(|slot| slot.stamp).or(self.purged)
    }

    fn count_below(&self, index: u64) -> usize {
        self.slots.partition_point(|slot| slot.stamp.index < index)
    }

    pub fn range(&self, indexes: Range<u64>) -> impl Iterator<Item = &Slot> {
        self.slots.range(self.count_below(indexes.start)..).take_while(move |slot| slot.stamp.index < indexes.end)
    }

    pub fn push(&mut self, slot: Slot) {
        self.cut_from(slot.stamp.index);
        self.slots.push_back(slot);
    }

    pub fn cut_from(&mut self, index: u64) {
        self.slots.truncate(self.count_below(index));
    }

    pub fn purge(&mut self, up_to: Stamp) {
        self.slots.drain(..self.count_below(up_to.index + 1));
        self.purged = Some(up_to);
    }

    /// Forgets the payloads that can be read back, but for the last few from `index` on.
    pub fn uncache(&mut self, index: u64, synced: Position) {
        const KEPT: usize = 8;
        let end = self.count_below(index).max(self.slots.len().saturating_sub(KEPT));
        let cached = self.slots.range_mut(..end).rev().take_while(|slot| slot.cached.is_some());
        cached.filter(|slot| slot.record.twin().end() <= synced).for_each(|slot| slot.cached = None);
    }
}
