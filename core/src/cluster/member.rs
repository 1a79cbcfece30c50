//! What the core offers to the crate that links nodes and runs Raft.

use super::steward::Event;
use super::{Cluster, NodeId};
use crate::catalog::{Definition, Edit};
use crate::node::Node;
use crate::pressure::Level;
use crate::queue::Browser;
use crate::replica::{Group, GroupId, Incoming, LogEntry, Outgoing, Proposal, Stamp};
use crate::{Broker, Result, Shortage};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

/// Past either of these, a member that is away will need a snapshot.
const MAX_KEPT_BYTES: u64 = 1 << 30;
const MAX_KEPT_ENTRIES: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub cluster: u64,
    pub node: NodeId,
}

/// A node's place in the list of members.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub address: String,
    /// It was removed or replaced, and can't come back.
    pub is_former: bool,
}

/// What a data directory is, before it is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Empty,
    SingleNode,
    Member(Identity),
}

/// How a data directory is opened in a cluster.
pub struct Joining<'a> {
    pub identity: Identity,
    /// For the founder, whose data becomes the cluster's: the members, and each group's first entry.
    pub founding: Option<(BTreeMap<NodeId, String>, FirstEntry<'a>)>,
    /// Runs something that blocks, on a thread that may be serving connections.
    pub block: fn(&mut dyn FnMut()),
}

/// Gives the stamp and the encoded membership.
pub type FirstEntry<'a> = &'a dyn Fn(GroupId) -> (Stamp, Vec<u8>);

/// Takes frames for one node, in order, and never blocks. Once the link has broken, they are dropped.
#[derive(Clone)]
pub struct Link(pub Arc<dyn Fn(Vec<u8>) + Send + Sync>);

impl Link {
    pub(super) fn send(&self, frame: Vec<u8>) {
        self.0(frame);
    }
}

/// This node's part in its cluster. Clones share it.
#[derive(Clone)]
pub struct Member(Arc<Node>);

impl Broker {
    /// `None` on a single node.
    pub fn member(&self) -> Option<Member> {
        let node = &self.shared().node;
        node.cluster.as_ref().map(|_| Member(node.clone()))
    }
}

/// The node as a whole.
impl Member {
    fn cluster(&self) -> &Cluster {
        self.0.clustered()
    }

    pub fn identity(&self) -> Identity {
        self.cluster().identity
    }

    /// Tells this start of the node from others, and from a copy of it.
    pub fn run(&self) -> u64 {
        self.cluster().run
    }

    pub fn roster(&self) -> BTreeMap<NodeId, Seat> {
        self.cluster().roster.read().clone()
    }

    /// Changes the list of members. Blocks.
    pub fn seat(&self, seats: Vec<(NodeId, Seat)>) -> Result<()> {
        let edits = seats.into_iter().map(|(node, seat)| Edit::define(node, &Definition::Member(seat)));
        self.cluster().define(edits.collect(), &self.0)
    }

    /// Whether it has caught up since it started, or has found that it can't.
    pub fn is_ready(&self) -> bool {
        self.cluster().is_ready.load(Relaxed)
    }

    pub fn is_cut_off(&self) -> bool {
        self.cluster().is_cut_off()
    }

    /// Why its copy of the data can't be trusted any more.
    pub fn failure(&self) -> Option<&str> {
        self.cluster().failure.get().map(String::as_str)
    }

    pub fn link_up(&self, node: NodeId, link: Link) {
        self.cluster().tell(Event::LinkUp(node, link));
    }

    pub fn link_down(&self, node: NodeId) {
        self.cluster().tell(Event::LinkDown(node));
    }

    pub fn receive(&self, from: NodeId, frame: Vec<u8>) {
        self.cluster().tell(Event::Frame(from, self.0.clock.now(), frame));
    }
}

/// Leading a group, and applying its entries.
impl Member {
    /// Starts a reign, which ends when `propose` is dropped.
    pub fn lead(&self, group: GroupId, propose: impl Fn(Proposal) + Send + 'static) {
        self.cluster().tell(Event::Lead(group, Box::new(propose)));
    }

    /// Ends the reign once all that it did is committed.
    pub fn hand_over(&self, group: GroupId) {
        self.cluster().tell(Event::HandOver(group));
    }

    /// Ends the reign at once.
    pub fn follow(&self, group: GroupId) {
        self.cluster().tell(Event::Follow(group));
    }

    pub fn apply(&self, group: GroupId, entries: Vec<LogEntry>, then: impl FnOnce(io::Result<()>) + Send + 'static) {
        self.cluster().tell(Event::Apply(group, entries, Box::new(then)));
    }

    /// The last entry that was applied, and the last membership.
    pub fn applied(&self, group: GroupId) -> (Option<Stamp>, Option<(Stamp, Vec<u8>)>) {
        let head = &self.group(group).machine.lock().head;
        (head.applied, head.membership.clone())
    }

    pub fn send_snapshot(&self, group: GroupId) -> Outgoing {
        Outgoing::capture(self.0.clone(), group)
    }

    pub fn receive_snapshot(&self, group: GroupId) -> Incoming {
        Incoming::begin(self.0.clone(), group)
    }

    /// `then` gets the position for [`Member::is_synced`].
    pub fn install(&self, snapshot: Incoming, then: impl FnOnce(u64) + Send + 'static) {
        self.cluster().tell(Event::Install(Box::new(snapshot), Box::new(then)));
    }

    /// Forgets a group that this node is no longer in.
    pub fn clear(&self, group: GroupId) {
        self.group(group).clear(&self.0);
    }
}

/// A group's log. What returns a position is safe once that is synced.
impl Member {
    fn group(&self, group: GroupId) -> &Group {
        self.cluster().group(group)
    }

    /// If not, `waker` is woken when it is.
    pub fn is_synced(&self, position: u64, waker: &Waker) -> bool {
        self.0.log.sync_to(position, waker)
    }

    pub fn log_end(&self) -> u64 {
        self.0.log.end()
    }

    pub fn vote(&self, group: GroupId) -> Option<Vec<u8>> {
        self.group(group).entries.lock().vote.clone()
    }

    pub fn save_vote(&self, group: GroupId, vote: Vec<u8>) -> u64 {
        self.group(group).save_vote(vote, &self.0)
    }

    pub fn committed(&self, group: GroupId) -> Option<Stamp> {
        self.group(group).entries.lock().committed
    }

    pub fn save_committed(&self, group: GroupId, stamp: Option<Stamp>) {
        self.group(group).save_committed(stamp, &self.0);
    }

    /// The last entry that was purged, and the last of all.
    pub fn extent(&self, group: GroupId) -> (Option<Stamp>, Option<Stamp>) {
        let entries = self.group(group).entries.lock();
        (entries.purged, entries.last())
    }

    pub fn append(&self, group: GroupId, entries: impl Iterator<Item = LogEntry>) -> u64 {
        self.group(group).append(entries, &self.0)
    }

    pub fn cut_from(&self, group: GroupId, index: u64) {
        self.group(group).cut_from(index, &self.0);
    }

    pub fn purge(&self, group: GroupId, up_to: Stamp) {
        self.group(group).purge(up_to, &self.0);
    }

    /// The entries in a range, within `max_bytes` but always the first, unless one would have to be read from disk.
    pub fn cached(&self, group: GroupId, indexes: Range<u64>, max_bytes: u64) -> Option<Vec<LogEntry>> {
        let slots = self.group(group).slots(indexes, max_bytes).into_iter();
        slots.map(|slot| Some(LogEntry { stamp: slot.stamp, payload: slot.cached? })).collect()
    }

    /// The same from wherever they are. Blocks.
    pub fn read(&self, group: GroupId, indexes: Range<u64>, max_bytes: u64) -> io::Result<Vec<LogEntry>> {
        let mut browser = Browser::new(&self.0);
        let mut entries = Vec::new();
        for slot in self.group(group).slots(indexes, max_bytes) {
            let index = slot.stamp.index;
            match slot.load(&mut browser)? {
                Some(entry) => entries.push(entry),
                None if self.group(group).slots(index..index + 1, 0).is_empty() => entries.clear(),
                None => {
                    let error = io::Error::other("an entry of a group's log is damaged");
                    self.cluster().fail(&error);
                    return Err(error);
                }
            }
        }
        Ok(entries)
    }

    /// The last entry that is not worth keeping for a member that is away. `None` for all of them, if the disk is short.
    pub fn last_too_old(&self, group: GroupId) -> Option<u64> {
        if self.0.pressure.is_at(Level::Short, Shortage::Disk) {
            return None;
        }
        let limit = self.0.log.end().saturating_sub(MAX_KEPT_BYTES);
        let slots = &self.group(group).entries.lock().slots;
        let count = slots.partition_point(|slot| slot.record.position < limit);
        let count = count.max(slots.len().saturating_sub(MAX_KEPT_ENTRIES));
        Some(count.checked_sub(1).map_or(0, |last| slots[last].stamp.index))
    }
}
