//! The state that a group's committed entries build.

use super::{Batch, Op, Stamp};
use crate::catalog::Id;
use crate::cluster::NodeId;
use crate::queue::{Pager, ReadPage, Replay, Roots, Squeeze};
use crate::vhost::Retained;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

/// While a group's queues keep more entries than this in memory, each moves its index to disk as it grows.
const MAX_HOT_ENTRIES: usize = 32 * 1024;

#[derive(Default)]
pub(crate) struct Machine {
    pub head: Head,
    pub queues: HashMap<Id, Replica>,
    /// By vhost.
    pub retained: HashMap<Id, Arc<Retained>>,
    /// Edits that whoever applied them has yet to enact. The node's catalog is where they end up.
    pub edits: Vec<Op>,
    hot_entries: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    pub applied: Option<Stamp>,
    /// The last one that was applied, as Raft encodes it.
    pub membership: Option<(Stamp, Vec<u8>)>,
    reign: u64,
    next_batch: u64,
    /// Whether the last leader may have delivered messages and not recorded it.
    pub may_have_delivered: bool,
    /// Every queue here was defined by this index of the definitions.
    pub definitions: u64,
    pub taken: BTreeMap<NodeId, Taken>,
}

/// How far a group has taken the parcels of one node.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Taken {
    /// A node numbers its parcels anew each time that it starts.
    pub run: u64,
    pub last: u64,
    /// The last one of which a full queue refused anything.
    pub last_refused: u64,
}

#[derive(Default)]
pub(crate) struct Replica {
    pub replay: Replay,
    pub state: BTreeMap<Vec<u8>, Vec<u8>>,
    pub is_deleted: bool,
}

/// The least that rebuilds a machine. A backlog on disk appears in it as a few references to pages.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Image {
    pub head: Head,
    pub ops: Vec<Op>,
}

impl Head {
    pub fn index(&self) -> u64 {
        self.applied.map_or(0, |stamp| stamp.index)
    }
}

impl Machine {
    pub fn from_image(Image { head, ops }: Image, read: ReadPage<'_>) -> io::Result<Machine> {
        let mut machine = Machine { head, ..Machine::default() };
        ops.into_iter().try_for_each(|op| machine.apply(op, read, None))?;
        Ok(machine)
    }

    /// A queue's entries below this are committed.
    pub fn next_sequence(&self, queue: Id) -> u64 {
        self.queues.get(&queue).map_or(0, |replica| replica.replay.next_sequence())
    }

    /// Returns whether the batch counts.
    pub fn admit(&mut self, batch: &Batch) -> bool {
        let head = &mut self.head;
        if batch.number == 0 {
            if std::mem::replace(&mut head.may_have_delivered, true) {
                self.queues.values_mut().for_each(|replica| replica.replay.assume_delivered());
            }
        } else if (batch.reign, batch.number) != (head.reign, head.next_batch) {
            return false;
        }
        (head.reign, head.next_batch) = (batch.reign, batch.number + 1);
        head.definitions = head.definitions.max(batch.definitions);
        true
    }

    /// Its entries must say where their messages are. Without a `pager`, no index moves to disk.
    pub fn apply(&mut self, op: Op, read: ReadPage<'_>, pager: Option<&mut dyn Pager>) -> io::Result<()> {
        match op {
            Op::Queue(id, changes) => {
                let replay = &mut self.queues.entry(id).or_default().replay;
                let others = self.hot_entries.saturating_sub(replay.hot_entries());
                changes.into_iter().try_for_each(|change| replay.apply(change, read))?;
                if let Some(pager) = pager {
                    let is_crowded = others + replay.hot_entries() > MAX_HOT_ENTRIES;
                    replay.spill(if is_crowded { Squeeze::All } else { Squeeze::None }, pager);
                }
                self.hot_entries = others + replay.hot_entries();
            }
            Op::State { queue, key, value } => {
                let state = &mut self.queues.entry(queue).or_default().state;
                match value {
                    Some(value) => state.insert(key, value),
                    None => state.remove(&key),
                };
            }
            Op::Deleted(id) => self.queues.entry(id).or_default().is_deleted = true,
            Op::Forget(id) => {
                let freed = self.queues.remove(&id).map_or(0, |replica| replica.replay.hot_entries());
                self.hot_entries = self.hot_entries.saturating_sub(freed);
                self.retained.remove(&id);
            }
            Op::Retain { vhost, key, entry } => self.retained.entry(vhost).or_default().set(&key, entry),
            Op::Edit(_) | Op::Revise(_) => self.edits.push(op),
            Op::Took(node, taken) => drop(self.head.taken.insert(node, taken)),
            Op::HandOver => self.head.may_have_delivered = false,
        }
        Ok(())
    }

    /// Adds what the image refers to in the log to `roots`.
    pub fn image(&self, now: crate::Millis, roots: &mut Roots) -> Image {
        let mut ops = self.edits.clone();
        for (&queue, replica) in &self.queues {
            ops.push(Op::Queue(queue, replica.replay.snapshot(roots)));
            let pieces = replica.state.iter();
            ops.extend(pieces.map(|(key, value)| Op::State { queue, key: key.clone(), value: Some(value.clone()) }));
            ops.extend(replica.is_deleted.then_some(Op::Deleted(queue)));
        }
        for (&vhost, retained) in &self.retained {
            retained.snapshot(
                now,
                roots,
                || (),
                |(), key, entry| {
                    ops.push(Op::Retain { vhost, key: key.into(), entry: Some(entry) });
                },
            );
        }
        Image { head: self.head.clone(), ops }
    }
}
