//! One group on a running node: what Raft stores and reads, and the group's part of a checkpoint.

use super::entries::{Entries, Slot};
use super::machine::{Image, Machine};
use super::stored::Contents;
use super::{DEFINITIONS, GroupId, GroupRecord, Laden, LogEntry, Op, Payload, Proposal, Stamp};
use crate::catalog::{Id, Record};
use crate::encoding;
use crate::node::Node;
use crate::queue::{Browser, LogPager, Roots};
use crate::store::{Location, Position};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The machine is locked before the entries.
pub(crate) struct Group {
    pub id: GroupId,
    pub machine: Mutex<Machine>,
    pub(crate) entries: Mutex<Entries>,
    /// What its queues have done here, as their leader, and is not proposed yet.
    pub journal: Mutex<Vec<Op>>,
    /// Queues that have more to forward after the next commit.
    pub waiting_outboxes: Mutex<BTreeSet<Id>>,
    /// Snapshots on their way in or out. No checkpoint knows what those refer to, so nothing is collected meanwhile.
    pub(super) transfers: AtomicUsize,
}

impl Group {
    pub(super) fn new(id: GroupId, entries: Entries, machine: Machine) -> Group {
        let (journal, waiting_outboxes, transfers) = Default::default();
        Group { id, machine: machine.into(), entries: entries.into(), journal, waiting_outboxes, transfers }
    }

    /// Returns where the first copy of the record lies. The entries must be locked.
    pub(super) fn write(&self, record: GroupRecord<'_>, node: &Node) -> Location {
        let record = encoding::to_bytes(&Record::Group(self.id, record));
        node.untidiness.note_write();
        let mut appender = node.log.append();
        let location = Location { position: appender.end(), size: Location::size_for(record.len()) };
        appender.change(&record);
        location
    }

    /// Returns the position up to which the log must be synced for them, as does the next one.
    pub fn append(&self, new: impl Iterator<Item = LogEntry>, node: &Node) -> Position {
        let mut entries = self.entries.lock();
        for LogEntry { stamp, payload } in new {
            let (contents, messages) = match &payload {
                Payload::Blank => (Contents::Blank, Vec::new()),
                Payload::Membership(encoded) => (Contents::Membership(encoded.into()), Vec::new()),
                Payload::Proposal(Proposal(laden)) => {
                    (Contents::Batch(std::borrow::Cow::Borrowed(&laden.value)), node.log.store(&laden.messages))
                }
            };
            let record = self.write(GroupRecord::Appended(stamp, contents, messages.clone()), node);
            entries.push(Slot::new(stamp, record, &messages, Some(payload)));
        }
        entries.slots.back().map_or(0, |slot| slot.record.twin().end())
    }

    pub fn save_vote(&self, vote: Vec<u8>, node: &Node) -> Position {
        let mut entries = self.entries.lock();
        entries.vote = Some(vote.clone());
        self.write(GroupRecord::Vote(vote), node).twin().end()
    }

    /// Only definitions are of use before a leader says what is committed, so only theirs is worth a write.
    pub fn save_committed(&self, stamp: Option<Stamp>, node: &Node) {
        let mut entries = self.entries.lock();
        entries.committed = stamp;
        if self.id == DEFINITIONS {
            self.write(GroupRecord::Committed(stamp), node);
        }
    }

    pub fn cut_from(&self, index: u64, node: &Node) {
        let mut entries = self.entries.lock();
        entries.cut_from(index);
        self.write(GroupRecord::Cut(index), node);
    }

    /// Only a checkpoint records it, since only that has the state which takes the entries' place.
    pub fn purge(&self, up_to: Stamp, node: &Node) {
        self.entries.lock().purge(up_to);
        node.untidiness.note_garbage();
    }

    /// Forgets all but the vote, on a node that is no longer in the group.
    pub fn clear(&self, node: &Node) {
        let (mut machine, mut entries) = (self.machine.lock(), self.entries.lock());
        (*machine, *entries) = (Machine::default(), Entries { vote: entries.vote.take(), ..Entries::default() });
        let records = [GroupRecord::Indexed(entries.clone()), GroupRecord::Installed(Image::default())];
        records.into_iter().for_each(|record| _ = self.write(record, node));
        node.untidiness.note_garbage();
    }

    /// The entries in a range, as far as they stay within `max_bytes`, and always the first.
    pub(crate) fn slots(&self, indexes: Range<u64>, max_bytes: u64) -> Vec<Slot> {
        let mut bytes = 0;
        let fits = |slot: &&Slot| {
            bytes += slot.size;
            bytes == slot.size || bytes <= max_bytes
        };
        self.entries.lock().range(indexes).take_while(fits).cloned().collect()
    }

    /// Applies a committed entry, and returns whether it has a batch that counts.
    pub fn apply(machine: &mut Machine, LogEntry { stamp, payload }: &LogEntry, node: &Node) -> io::Result<bool> {
        machine.head.applied = Some(*stamp);
        match payload {
            Payload::Membership(encoded) => machine.head.membership = Some((*stamp, encoded.clone())),
            Payload::Proposal(Proposal(laden)) if machine.admit(&laden.value) => {
                Group::apply_ops(machine, laden.stored().ops, node)?;
                return Ok(true);
            }
            Payload::Proposal(_) | Payload::Blank => {}
        }
        Ok(false)
    }

    pub(super) fn apply_ops(machine: &mut Machine, ops: Vec<Op>, node: &Node) -> io::Result<()> {
        let mut browser = Browser::new(node);
        let mut read = |page| browser.intact_page(page).map(Some);
        ops.into_iter().try_for_each(|op| machine.apply(op, &mut read, Some(&mut LogPager::new(&node.log))))
    }

    pub(super) fn image(&self, machine: &Machine, node: &Node, roots: &mut Roots) -> Image {
        let mut image = machine.image(node.clock.now(), roots);
        if self.id == DEFINITIONS {
            image.ops.extend(node.catalog.snapshot(&node.log).1.into_iter().map(Op::Edit));
        }
        image
    }

    /// Shows `write` the group's records, with the position from which the log is not in them. Returns the position
    /// from which nothing may be collected.
    pub fn checkpoint(&self, node: &Node, roots: &mut Roots, mut write: impl FnMut(Position, Record<'_>)) -> Position {
        let machine = self.machine.lock();
        let (as_of, entries) = {
            let entries = self.entries.lock();
            (node.log.end(), entries.clone())
        };
        let oldest = entries.slots.iter().map(|slot| slot.oldest).min().unwrap_or(Position::MAX);
        write(as_of, Record::Group(self.id, GroupRecord::Installed(self.image(&machine, node, roots))));
        write(as_of, Record::Group(self.id, GroupRecord::Indexed(entries)));
        if self.transfers.load(SeqCst) > 0 { 0 } else { oldest }
    }
}

impl Slot {
    /// Blocks on the disk unless it is cached. `None` if it can't be read: it is damaged, or has been purged.
    pub fn load(&self, browser: &mut Browser<'_>) -> io::Result<Option<LogEntry>> {
        let entry = |payload| Ok(Some(LogEntry { stamp: self.stamp, payload }));
        if let Some(payload) = &self.cached {
            return entry(payload.clone());
        }
        let record = browser.change(self.record)?.unwrap_or_default();
        let Ok(Record::Group(_, GroupRecord::Appended(_, contents, locations))) = postcard::from_bytes(&record) else {
            return Ok(None);
        };
        match contents {
            Contents::Blank => entry(Payload::Blank),
            Contents::Membership(encoded) => entry(Payload::Membership(encoded.into())),
            Contents::Batch(batch) => match browser.messages(&locations)?.into_iter().collect() {
                Some(messages) => {
                    entry(Payload::Proposal(Proposal(Arc::new(Laden { messages, value: batch.into_owned() }))))
                }
                None => Ok(None),
            },
        }
    }
}
