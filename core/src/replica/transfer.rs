//! Snapshots: a group's whole state as a stream, read from one node's disk and written to another's as it goes.
//!
//! These calls block on the disk.

use super::machine::{Head, Image, Machine};
use super::{Group, GroupId, GroupRecord, HasEntries, Laden, Op, Stamp};
use crate::node::Node;
use crate::queue::{Browser, Change, Page, Roots};
use crate::store::Position;
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

const CHUNK_BYTES: usize = 1 << 20;
/// What a change or another op counts for beside its message.
const OVERHEAD: usize = 64;

/// A piece of a snapshot.
#[derive(Serialize, Deserialize)]
pub struct Chunk {
    ops: Laden<Vec<Op>>,
    /// The last piece has it.
    head: Option<Head>,
}

impl Chunk {
    pub fn is_last(&self) -> bool {
        self.head.is_some()
    }
}

/// Keeps the node's log from being collected.
struct Transfer {
    node: Arc<Node>,
    group: GroupId,
}

impl Transfer {
    fn begin(node: Arc<Node>, group: GroupId) -> Transfer {
        let transfer = Transfer { node, group };
        transfer.group().transfers.fetch_add(1, SeqCst);
        transfer
    }

    fn group(&self) -> &Group {
        self.node.clustered().group(self.group)
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.group().transfers.fetch_sub(1, SeqCst);
        self.node.untidiness.note_garbage();
    }
}

/// The state as it was when this was made.
pub struct Outgoing {
    transfer: Transfer,
    head: Head,
    /// What is left, the next last. The changes of a queue are in that order too.
    rest: Vec<Op>,
}

impl Outgoing {
    pub(crate) fn capture(node: Arc<Node>, group: GroupId) -> Outgoing {
        let transfer = Transfer::begin(node, group);
        let Image { head, ops: mut rest } =
            transfer.group().image(&transfer.group().machine.lock(), &transfer.node, &mut Roots::default());
        rest.reverse();
        for op in &mut rest {
            if let Op::Queue(_, changes) = op {
                changes.reverse();
            }
        }
        Outgoing { transfer, head, rest }
    }

    /// The last entry that is in it, and the last membership.
    pub fn applied(&self) -> (Option<Stamp>, Option<(Stamp, Vec<u8>)>) {
        (self.head.applied, self.head.membership.clone())
    }

    pub fn next_chunk(&mut self) -> io::Result<Chunk> {
        let node = &self.transfer.node;
        let mut browser = Browser::new(node);
        let mut ops = read_chunk(&mut self.rest, &mut browser).inspect_err(|error| node.clustered().fail(error))?;
        browser.fill(&mut ops, |_| true).inspect_err(|error| node.clustered().fail(error))?;
        Ok(Chunk { ops: Laden::pack(ops), head: self.rest.is_empty().then(|| self.head.clone()) })
    }
}

fn read_chunk(rest: &mut Vec<Op>, browser: &mut Browser<'_>) -> io::Result<Vec<Op>> {
    let (mut ops, mut bytes) = (Vec::new(), 0);
    while bytes < CHUNK_BYTES
        && let Some(mut op) = rest.pop()
    {
        bytes += OVERHEAD;
        let Op::Queue(id, waiting) = &mut op else {
            op.for_each_entry(&mut |entry| bytes += entry.size as usize);
            ops.push(op);
            continue;
        };
        let mut changes = Vec::new();
        while bytes < CHUNK_BYTES
            && let Some(mut change) = waiting.pop()
        {
            if let Change::Paged { lane, run } = change {
                match browser.intact_page(run.location)? {
                    Page::Entries(entries) => {
                        waiting.extend(entries.into_iter().rev().filter(|entry| entry.durable).map(Change::Added));
                    }
                    Page::Runs(runs) => waiting.extend(runs.into_iter().rev().map(|run| Change::Paged { lane, run })),
                }
            } else {
                change.for_each_entry(&mut |entry| bytes += OVERHEAD + entry.size as usize);
                changes.push(change);
            }
        }
        ops.push(Op::Queue(*id, changes));
        if !waiting.is_empty() {
            rest.push(op);
        }
    }
    Ok(ops)
}

/// A state that is built beside the group's own, which it replaces only once it is whole.
pub struct Incoming {
    transfer: Transfer,
    machine: Machine,
}

impl Incoming {
    pub(crate) fn begin(node: Arc<Node>, group: GroupId) -> Incoming {
        Incoming { transfer: Transfer::begin(node, group), machine: Machine::default() }
    }

    /// Returns whether that was the last.
    pub fn take(&mut self, Chunk { ops, head }: Chunk) -> io::Result<bool> {
        let node = &self.transfer.node;
        Browser::new(node).await_room()?;
        node.log.store(&ops.messages);
        Group::apply_ops(&mut self.machine, ops.stored(), node)?;
        Ok(head.map(|head| self.machine.head = head).is_some())
    }

    pub(crate) fn group(&self) -> GroupId {
        self.transfer.group
    }

    /// Puts it in the place of `current`, and returns the position up to which the log must be synced for that.
    /// Its edits are then the whole of the definitions.
    pub(crate) fn install(self, current: &mut Machine) -> Position {
        let Incoming { transfer, mut machine } = self;
        let (group, node) = (transfer.group(), &transfer.node);
        let image = machine.image(node.clock.now(), &mut Roots::default());
        // Vhosts hold on to their retained messages, so those change in place.
        for (vhost, retained) in std::mem::take(&mut current.retained) {
            retained.take_over(&machine.retained.insert(vhost, retained.clone()).unwrap_or_default());
        }
        *current = machine;
        let mut entries = group.entries.lock();
        image.head.applied.into_iter().for_each(|applied| entries.purge(applied));
        group.write(GroupRecord::Installed(image), node).twin().end()
    }
}
