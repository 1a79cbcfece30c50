//! What a group's entries say. The order of variants and fields is part of the storage format.

use super::{HasEntries, Laden, Taken};
use crate::catalog::{Edit, Id};
use crate::cluster::NodeId;
use crate::queue::{Change, Entry};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Op {
    Queue(Id, Vec<Change>),
    /// A piece of the state that an adapter keeps with a queue.
    State {
        queue: Id,
        key: Vec<u8>,
        value: Option<Vec<u8>>,
    },
    /// The queue is gone, though its definition may not be yet.
    Deleted(Id),
    /// The definition of a queue, or of a vhost that has retained messages, is gone.
    Forget(Id),
    Retain {
        vhost: Id,
        key: Vec<u8>,
        entry: Option<Entry>,
    },
    Edit(Edit),
    /// An edit that counts only while what it changes exists.
    Revise(Edit),
    /// A node's parcel is in the group, and must not be taken again.
    Took(NodeId, Taken),
    /// The leader has recorded all that it delivered, and stops.
    HandOver,
}

/// What a leader's queues did since its last batch.
///
/// A leader runs ahead of what is committed, so a batch makes sense only right after the one before it. One that
/// follows any other is void.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    /// Names one unbroken spell of leading.
    pub reign: u64,
    /// Batch zero begins the reign.
    pub number: u64,
    /// How far the leader had applied the definitions.
    pub definitions: u64,
    pub ops: Vec<Op>,
}

/// The data of one Raft entry.
#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal(pub(crate) Arc<Laden<Batch>>);

impl fmt::Debug for Proposal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "batch {} of reign {:x}", self.0.value.number, self.0.value.reign)
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

impl HasEntries for Op {
    fn for_each_entry(&mut self, visit: &mut impl FnMut(&mut Entry)) {
        match self {
            Op::Queue(_, changes) => changes.for_each_entry(visit),
            Op::Retain { entry: Some(entry), .. } => visit(entry),
            _ => {}
        }
    }
}

impl HasEntries for Change {
    fn for_each_entry(&mut self, visit: &mut impl FnMut(&mut Entry)) {
        if let Change::Added(entry) = self {
            visit(entry);
        }
    }
}

impl HasEntries for Batch {
    fn for_each_entry(&mut self, visit: &mut impl FnMut(&mut Entry)) {
        self.ops.for_each_entry(visit);
    }
}
