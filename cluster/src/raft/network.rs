//! Raft's calls between nodes: how they are made, and how they are served.

use super::machine::Snapshot;
use super::{LogId, Types, blocking, to_meta};
use crate::mesh::Mesh;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use trivium_core::cluster::NodeId;
use trivium_core::random_id;
use trivium_core::replica::{Chunk, GroupId, Incoming};

/// A snapshot whose next chunk takes longer than this is dropped.
const CHUNK_TIME: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub enum Call {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    TransferLeader(TransferLeaderRequest<Types>),
    /// The transfer's id, and whether the chunk is its first.
    Chunk(u64, bool, Box<Chunk>),
    Install(u64, VoteOf<Types>, SnapshotMetaOf<Types>),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Appended(Option<LogId>),
    Conflict(LogId, Option<Vec<LogId>>),
    HigherVote(VoteOf<Types>),
    Vote(VoteResponse<Types>),
    TransferLeader(TransferLeaderResponse<Types>),
    Taken,
    Installed(SnapshotResponse<Types>),
    Failed,
}

/// The snapshots that are arriving, and when each last grew.
#[derive(Default)]
pub struct Transfers(Mutex<HashMap<u64, (Instant, Incoming)>>);

impl Transfers {
    pub fn expire(&self) {
        self.0.lock().retain(|_, (grew, _)| grew.elapsed() < CHUNK_TIME);
    }

    fn take(&self, id: u64) -> Option<Incoming> {
        self.0.lock().remove(&id).map(|(_, incoming)| incoming)
    }
}

pub async fn serve(mesh: &Mesh, group: GroupId, call: Call) -> Answer {
    try_serving(mesh, group, call).await.unwrap_or(Answer::Failed)
}

async fn try_serving(mesh: &Mesh, group: GroupId, call: Call) -> Option<Answer> {
    let raft = mesh.raft(group);
    Some(match call {
        Call::Append(request) => match raft.append_entries(request).await.ok()? {
            Ok(matched) => Answer::Appended(matched),
            Err(AppendError::Conflict { log_id, hint }) => Answer::Conflict(log_id, hint.map(|hint| hint.log_ids)),
            Err(AppendError::HigherVote(vote)) => Answer::HigherVote(vote),
        },
        Call::PreVote(request) => Answer::Vote(raft.pre_vote(request).await.ok()?),
        Call::Vote(request) => Answer::Vote(raft.vote(request).await.ok()?),
        Call::TransferLeader(request) => Answer::TransferLeader(raft.handle_transfer_leader(request).await.ok()?),
        Call::Chunk(id, is_first, chunk) => {
            let mut incoming = if is_first { mesh.member.receive_snapshot(group) } else { mesh.transfers.take(id)? };
            let incoming = blocking(move || incoming.take(*chunk).map(|_| incoming)).await.ok()?;
            mesh.transfers.0.lock().insert(id, (Instant::now(), incoming));
            Answer::Taken
        }
        Call::Install(id, vote, meta) => {
            let snapshot = Snapshot::Received(mesh.transfers.take(id)?.into());
            Answer::Installed(raft.install_full_snapshot(vote, openraft::Snapshot { meta, snapshot }).await.ok()?)
        }
    })
}

/// One group's way to one node.
#[derive(Clone)]
pub struct Network {
    mesh: Weak<Mesh>,
    group: GroupId,
    node: NodeId,
}

impl Network {
    pub fn new(mesh: &Arc<Mesh>, group: GroupId) -> Network {
        Network { mesh: Arc::downgrade(mesh), group, node: mesh.me }
    }

    async fn call(&self, call: Call) -> Answer {
        async { self.mesh.upgrade()?.call(self.node, self.group, call).await }.await.unwrap_or(Answer::Failed)
    }

    async fn poll_voter(&self, call: Call) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let Answer::Vote(response) = self.call(call).await else { return Err(unreachable().into()) };
        Ok(response)
    }

    async fn send_snapshot(&self, vote: VoteOf<Types>, snapshot: Snapshot) -> Option<SnapshotResponse<Types>> {
        let Snapshot::Of(store) = snapshot else { return None };
        self.mesh.upgrade().filter(|mesh| mesh.is_linked(self.node))?;
        let mut outgoing = blocking(move || Ok(store.member.send_snapshot(store.group))).await.ok()?;
        // The state may have moved on since Raft asked for it, even under a later leader.
        let meta = to_meta(outgoing.applied())
            .ok()
            .filter(|meta| meta.last_log_id.is_some_and(|last| last.leader_id <= vote.leader_id))?;
        let (id, mut is_first, mut is_last) = (random_id(), true, false);
        while !is_last {
            let chunk;
            (chunk, outgoing) = blocking(move || Ok((outgoing.next_chunk()?, outgoing))).await.ok()?;
            is_last = chunk.is_last();
            let Answer::Taken = self.call(Call::Chunk(id, std::mem::take(&mut is_first), chunk.into())).await else {
                return None;
            };
        }
        let Answer::Installed(response) = self.call(Call::Install(id, vote, meta)).await else { return None };
        Some(response)
    }
}

fn unreachable() -> Unreachable<Types> {
    Unreachable::from_string("the node does not answer")
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Network;

    async fn new_client(&mut self, node: NodeId, _: &EmptyNode) -> Network {
        Network { node, ..self.clone() }
    }
}

/// No call has a time limit of its own: it ends with its link, if that falls silent.
impl RaftNetworkV2<Types> for Network {
    type SnapshotData = Snapshot;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        match self.call(Call::Append(request)).await {
            Answer::Appended(matched) => Ok(Ok(matched)),
            Answer::Conflict(log_id, hint) => {
                Ok(Err(AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) }))
            }
            Answer::HigherVote(vote) => Ok(Err(AppendError::HigherVote(vote))),
            _ => Err(unreachable().into()),
        }
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.poll_voter(Call::PreVote(request)).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.poll_voter(Call::Vote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let Answer::TransferLeader(response) = self.call(Call::TransferLeader(request)).await else {
            return Err(unreachable().into());
        };
        Ok(response)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Snapshot>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            response = self.send_snapshot(vote, snapshot.snapshot) => response.ok_or_else(|| unreachable().into()),
            closed = cancel => Err(closed.into()),
        }
    }
}
