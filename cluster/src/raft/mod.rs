//! openraft, with the core's log as its storage and the mesh as its network.

mod log;
mod machine;
mod network;

#[cfg(test)]
mod tests;

pub use network::{Answer, Call, Transfers, serve};

use crate::Error;
use crate::mesh::Mesh;
use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf};
use openraft::{Config, EmptyNode, EntryPayload, Membership, SnapshotPolicy};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use trivium_core::cluster::{Member, NodeId};
use trivium_core::replica::{GroupId, LogEntry, Payload, Proposal, Stamp};

openraft::declare_raft_types!(pub Types: D = Proposal, R = (), Node = EmptyNode);

pub type Raft = openraft::Raft<Types, Store>;
pub type Metrics = openraft::RaftMetrics<Types>;
type LogId = LogIdOf<Types>;
type Entry = EntryOf<Types>;

/// One group's log and state machine.
#[derive(Clone)]
pub struct Store {
    member: Member,
    group: GroupId,
}

pub async fn start(mesh: &Arc<Mesh>, group: GroupId) -> Result<Raft, Error> {
    // A follower waits out its leader's lease, which is the longest timeout, and then one of its own: 1.5 to 2 s in all.
    let config = Config {
        heartbeat_interval: 200,
        heartbeat_min_interval: Some(100),
        election_timeout_min: 500,
        election_timeout_max: 1000,
        enable_pre_vote: Some(true),
        backoff: Some("50ms".into()),
        // `upkeep` decides what is purged.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        // A node that gave up its copy of a group may be asked back into it.
        allow_log_reversion: Some(true),
        ..Config::default()
    };
    let store = Store { member: mesh.member.clone(), group };
    let network = network::Network::new(mesh, group);
    Raft::new(mesh.me, config.into(), network, store.clone(), store)
        .await
        .map_err(|error| Error::Raft(error.to_string()))
}

/// The entry that a founder's data counts as.
pub fn first_entry(founder: NodeId, voters: BTreeSet<NodeId>) -> (Stamp, Vec<u8>) {
    let membership = Membership::<NodeId, EmptyNode>::new_with_defaults(vec![voters], []);
    (Stamp { term: 0, leader: founder, index: 1 }, encode(&membership))
}

pub async fn synced(member: &Member, position: u64) {
    poll_fn(|cx| if member.is_synced(position, cx.waker()) { Poll::Ready(()) } else { Poll::Pending }).await;
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("votes and memberships have known lengths")
}

fn decode<T: DeserializeOwned>(encoded: &[u8]) -> io::Result<T> {
    postcard::from_bytes(encoded).map_err(io::Error::other)
}

fn to_stamp(id: LogId) -> Stamp {
    Stamp { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
}

fn to_log_id(Stamp { term, leader, index }: Stamp) -> LogId {
    LogId::new(LeaderId { term, node_id: leader }, index)
}

fn to_stored(entry: Entry) -> LogEntry {
    let payload = match entry.payload {
        EntryPayload::Blank => Payload::Blank,
        EntryPayload::Normal(proposal) => Payload::Proposal(proposal),
        EntryPayload::Membership(membership) => Payload::Membership(encode(&membership)),
    };
    LogEntry { stamp: to_stamp(entry.log_id), payload }
}

fn to_entry(LogEntry { stamp, payload }: LogEntry) -> io::Result<Entry> {
    let payload = match payload {
        Payload::Blank => EntryPayload::Blank,
        Payload::Proposal(proposal) => EntryPayload::Normal(proposal),
        Payload::Membership(encoded) => EntryPayload::Membership(decode(&encoded)?),
    };
    Ok(Entry { log_id: to_log_id(stamp), payload })
}

fn to_meta((applied, membership): (Option<Stamp>, Option<(Stamp, Vec<u8>)>)) -> io::Result<SnapshotMetaOf<Types>> {
    let last_membership = match membership {
        Some((stamp, encoded)) => StoredMembershipOf::<Types>::new(Some(to_log_id(stamp)), decode(&encoded)?),
        None => Default::default(),
    };
    Ok(SnapshotMetaOf::<Types> { last_log_id: applied.map(to_log_id), last_membership })
}
