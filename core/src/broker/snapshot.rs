//! The contents of a checkpoint: the same records as the log has, as few as rebuild the present state.
//!
//! It is taken while the broker runs, one queue at a time. Each record says from which position on the log is not
//! in it, and recovery skips what lies before that.

use super::Shared;
use crate::catalog::{Id, Record};
use crate::encoding;
use crate::queue::Roots;
use crate::store::{FIRST_POSITION, Position, checkpoint};
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::atomic::Ordering;

#[derive(Serialize, Deserialize)]
pub(super) enum Item<'a> {
    Record(Position, #[serde(borrow)] Record<'a>),
    /// The last item.
    Summary(Summary),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Summary {
    pub replay_from: Position,
    /// The log was synced this far when the checkpoint was written.
    pub synced: Position,
    pub next_id: Id,
    /// Written at a stop, with every client gone.
    pub is_final: bool,
}

impl Summary {
    pub const EMPTY: Summary =
        Summary { replay_from: FIRST_POSITION, synced: FIRST_POSITION, next_id: 1, is_final: false };
}

pub(crate) struct Snapshot {
    items: Vec<u8>,
    roots: Roots,
    replay_from: Position,
    /// A group's entries, which no root leads to, can lie before that.
    keep_from: Position,
    /// It may be saved once the log is synced this far.
    pub end: Position,
}

impl Snapshot {
    pub fn take(broker: &Shared) -> Snapshot {
        let node = &broker.node;
        let replay_from = node.log.begin_checkpoint();
        let (mut items, mut roots) = (Vec::new(), Roots::default());
        let mut write = |as_of, record: Record<'_>| encoding::append(&Item::Record(as_of, record), &mut items);
        let mut keep_from = replay_from;
        if let Some(cluster) = &node.cluster {
            write(replay_from, Record::Identity(cluster.identity));
            for group in cluster.groups() {
                keep_from = keep_from.min(group.checkpoint(node, &mut roots, &mut write));
            }
        } else {
            let (as_of, edits) = node.catalog.snapshot(&node.log);
            write(as_of, Record::Catalog(edits.into()));
        }
        for vhost in broker.vhosts() {
            if node.cluster.is_none() {
                vhost.retained.snapshot(
                    node.clock.now(),
                    &mut roots,
                    || node.log.end(),
                    |as_of, key, entry| {
                        write(as_of, Record::Retained { vhost: vhost.id, key, entry: Some(entry) });
                    },
                );
            }
            for queue in vhost.queues_with_departed() {
                let (as_of, changes) = queue.snapshot(&mut roots);
                // A queue that has a home runs ahead of its group, which alone says what it holds.
                if !changes.is_empty() && queue.home().is_none() {
                    write(as_of, Record::Queue(queue.id, changes));
                }
            }
        }
        Snapshot { items, roots, replay_from, keep_from, end: node.log.end() }
    }

    pub fn size(&self) -> usize {
        self.items.len()
    }

    /// Returns the position before which only `roots`, and what they lead to, is needed from now on.
    pub fn save(mut self, broker: &Shared, is_final: bool) -> io::Result<(Position, Roots)> {
        let node = &broker.node;
        let next_id = node.next_id.load(Ordering::Relaxed);
        let summary = Summary { replay_from: self.replay_from, synced: node.log.synced(), next_id, is_final };
        encoding::append(&Item::Summary(summary), &mut self.items);
        checkpoint::write(&*broker.disk, &self.items)?;
        Ok((self.keep_from, self.roots))
    }
}
