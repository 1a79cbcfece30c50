//! This node's copy of each Raft group: its entries, and the state that they build. Both live in the node's one log.
//!
//! A group replicates outcomes, not commands. Its leader runs the queues, and what they would write to a single node's
//! log becomes the group's entries. Every member, the leader too, replays those once they are committed.

mod entries;
mod group;
mod laden;
mod machine;
mod op;
mod stored;
mod transfer;

pub use entries::{LogEntry, Payload, Stamp};
pub(crate) use group::Group;
pub(crate) use laden::{HasEntries, Laden};
pub(crate) use machine::{Machine, Taken};
pub use op::Proposal;
pub(crate) use op::{Batch, Op};
pub(crate) use stored::{GroupRecord, Groups};
pub use transfer::{Chunk, Incoming, Outgoing};

pub type GroupId = u8;

/// The group for users, vhosts, exchanges, durable queues, their bindings, and the list of members.
pub const DEFINITIONS: GroupId = 0;
pub const RETAINED: GroupId = 1;
/// The rest hold the durable queues. Their number divides by 2, 3, 4 and 6, and is part of the storage format.
pub const GROUPS: GroupId = RETAINED + 1 + 12;

/// The group that holds the durable queue of this name.
pub(crate) fn group_of(queue: &str) -> GroupId {
    RETAINED + 1 + (crc32fast::hash(queue.as_bytes()) % u32::from(GROUPS - RETAINED - 1)) as GroupId
}
