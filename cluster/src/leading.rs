//! While Raft has this node lead a group, the core runs the group's queues here. This file keeps the two in step, and
//! passes the group on when another node would serve it better.

use crate::mesh::Mesh;
use crate::raft::{self, Metrics, Raft};
use crate::{TICK, placement};
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use openraft::Instant;
use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use trivium_core::cluster::{NodeId, SILENCE};
use trivium_core::replica::GroupId;

/// The ticks for which another node must have been the better leader. Nodes see a link go at different moments.
const STEADY_TICKS: u32 = 10;
/// A member that is no more entries behind than this has caught up.
const NEAR: u64 = 32;
const STALL: Duration = Duration::from_secs(5);
const TRANSFER_TIME: Duration = Duration::from_secs(1);

/// Whether it leads, and a majority has lately said so. A sole voter has nobody to hear it from.
pub fn leads(metrics: &Metrics) -> bool {
    let is_confirmed = metrics.last_quorum_acked.is_some_and(|at| at.into_inner().elapsed() < SILENCE);
    metrics.state.is_leader() && (is_confirmed || metrics.membership_config.voter_ids().eq([metrics.id]))
}

/// The last entry that a member is known to have.
pub fn matched(metrics: &Metrics, node: NodeId) -> u64 {
    metrics.replication.as_ref().and_then(|members| *members.get(&node)?).map_or(0, |entry| entry.index)
}

pub fn has_caught_up(metrics: &Metrics, node: NodeId) -> bool {
    matched(metrics, node) >= metrics.last_log_index.unwrap_or(0).saturating_sub(NEAR).max(1)
}

impl Mesh {
    pub fn metrics(&self, group: GroupId) -> Metrics {
        self.raft(group).metrics().borrow_watched().clone()
    }

    pub fn is_fit(&self) -> bool {
        !self.is_stopping.load(Relaxed) && !self.is_stalled.load(Relaxed)
    }

    /// A leader commits through the others even when its own disk hangs, so Raft alone would never replace it.
    pub async fn watch_disk(self: Arc<Self>) {
        loop {
            let is_stalled = timeout(STALL, raft::synced(&self.member, self.member.log_end())).await.is_err();
            if is_stalled && !self.is_stalled.load(Relaxed) {
                tracing::warn!("the disk does not answer, so this node passes its groups on");
            }
            self.is_stalled.store(is_stalled, Relaxed);
            sleep(STALL / 5).await;
        }
    }

    pub async fn lead_when_elected(self: Arc<Self>, group: GroupId) {
        loop {
            let raft = self.raft(group);
            let mut changes = raft.server_metrics();
            while !raft.is_leader() && changes.changed().await.is_ok() {}
            if !leads(&self.metrics(group)) {
                sleep(TICK / 10).await;
                continue;
            }
            self.reigns.fetch_add(1, Relaxed);
            let mut successor = None;
            if !self.is_stopping.load(Relaxed) {
                tokio::select! {
                    () = self.reign(&raft, group) => {}
                    () = self.watch_reign(group, &mut successor) => {}
                }
                self.member.follow(group);
            }
            if let Some(successor) = successor
                .or_else(|| self.is_stopping.load(Relaxed).then(|| self.successor(group, &self.metrics(group)))?)
            {
                _ = raft.trigger().transfer_leader(successor).await;
                let has_moved = |metrics: &Metrics| metrics.current_leader == Some(successor);
                _ = raft.wait(Some(TRANSFER_TIME)).metrics(has_moved, "the transfer").await;
            }
            self.reigns.fetch_sub(1, Relaxed);
            sleep(TICK / 2).await;
        }
    }

    /// Proposes what the core's queues do, until the core stops or Raft refuses.
    async fn reign(&self, raft: &Raft, group: GroupId) {
        let (sender, mut proposals) = mpsc::unbounded_channel();
        self.member.lead(group, move |proposal| _ = sender.send(proposal));
        let mut outcomes = FuturesOrdered::new();
        loop {
            tokio::select! {
                proposal = proposals.recv() => {
                    let Some(proposal) = proposal else { return };
                    let (responder, outcome) = ProgressResponder::complete_only();
                    outcomes.push_back(outcome);
                    _ = raft.client_write_ff(proposal, Some(responder)).await;
                }
                Some(outcome) = outcomes.next() => {
                    if !matches!(outcome, Ok(Ok(_))) {
                        return;
                    }
                }
            }
        }
    }

    /// Returns when it no longer leads. Before that it may have the core hand over, to `successor`.
    async fn watch_reign(&self, group: GroupId, successor: &mut Option<NodeId>) {
        let (mut candidate, mut ticks) = (None, 0);
        while let Some(metrics) = Some(self.metrics(group)).filter(leads) {
            let best = self.successor(group, &metrics);
            ticks = if best.is_some() && std::mem::replace(&mut candidate, best) == best { ticks + 1 } else { 0 };
            if ticks >= STEADY_TICKS || self.is_stopping.load(Relaxed) {
                *successor = best;
                self.member.hand_over(group);
            }
            sleep(TICK).await;
        }
    }

    /// The node that should lead instead, if any: one that more nodes can reach, or whose turn the group is.
    fn successor(&self, group: GroupId, metrics: &Metrics) -> Option<NodeId> {
        let members = self.members_of(group);
        let turn = placement::leader_of(group, &members);
        let connections = self.connections.lock();
        let rank =
            |node: NodeId, links: usize| (links, turn == Some(node), node == self.me, placement::score(group, node));
        let others = metrics.membership_config.voter_ids().filter_map(|node| {
            let report = &connections.get(&node)?.report;
            (report.takes_groups && has_caught_up(metrics, node)).then_some((node, rank(node, report.links)))
        });
        let own = self.is_fit().then_some((self.me, rank(self.me, connections.len())));
        let best = others.chain(own).filter(|(node, _)| members.contains(node)).max_by_key(|(_, rank)| *rank);
        best.map(|(node, _)| node).filter(|node| *node != self.me)
    }
}
