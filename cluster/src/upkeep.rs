//! What each group needs now and then: its members brought in line with the cluster's, and its log trimmed.

use crate::leading::{has_caught_up, leads, matched};
use crate::mesh::Mesh;
use crate::raft::{self, Metrics};
use crate::{TICK, placement};
use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, EmptyNode};
use std::collections::BTreeSet;
use std::sync::Arc;
use tokio::time::sleep;
use trivium_core::cluster::NodeId;
use trivium_core::replica::{GroupId, RETAINED};

impl Mesh {
    /// Those that should be in a group.
    pub fn members_of(&self, group: GroupId) -> BTreeSet<NodeId> {
        placement::members_of(
            group,
            self.member.roster().into_iter().filter(|(_, seat)| !seat.is_former).map(|(node, _)| node),
        )
    }

    pub async fn look_after(self: Arc<Self>, group: GroupId) {
        loop {
            sleep(5 * TICK).await;
            let (raft, metrics) = (self.raft(group), self.metrics(group));
            if let Some(change) = self.next_change(group, &metrics).filter(|_| leads(&metrics)) {
                // Whoever leads next takes it up from there.
                _ = raft.change_membership(change, false).await;
            }
            let unneeded = self.last_unneeded(group, &metrics);
            if unneeded > metrics.purged.map_or(0, |entry| entry.index) {
                // Raft purges only what a snapshot covers. Making one costs nothing: the state is always on disk.
                _ = raft.trigger().snapshot().await;
                _ = raft.trigger().purge_log(unneeded).await;
            }
            if self.holds_a_spare_copy(group, &metrics) && raft.shutdown().await.is_ok() {
                self.member.clear(group);
                if let Ok(empty) = raft::start(&self, group).await {
                    self.rafts.write()[usize::from(group)] = empty;
                }
            }
        }
    }

    /// A newcomer is a learner until it has caught up, and only then do the voters change.
    fn next_change(&self, group: GroupId, metrics: &Metrics) -> Option<ChangeMembers<NodeId, EmptyNode>> {
        let (wanted, membership) = (self.members_of(group), metrics.membership_config.membership());
        let (voters, learners): (BTreeSet<_>, BTreeSet<_>) =
            (membership.voter_ids().collect(), membership.non_write_voter_ids().collect());
        let strangers: Vec<_> = wanted.iter().filter(|node| membership.get_node(node).is_none()).collect();
        let is_ready = |node: &NodeId| self.is_linked(*node) && has_caught_up(metrics, *node);
        match membership.get_joint_config().as_slice() {
            _ if wanted.is_empty() => None,
            [_, next] => Some(ChangeMembers::ReplaceAllVoters(next.clone())),
            _ if !strangers.is_empty() => {
                Some(ChangeMembers::AddNodes(strangers.into_iter().map(|node| (*node, EmptyNode {})).collect()))
            }
            _ if !learners.is_subset(&wanted) => Some(ChangeMembers::RemoveNodes(&learners - &wanted)),
            _ if voters != wanted && wanted.difference(&voters).all(is_ready) => {
                Some(ChangeMembers::ReplaceAllVoters(wanted))
            }
            _ => None,
        }
    }

    /// The last entry that no member is going to ask for, short of one that has been away for too long.
    fn last_unneeded(&self, group: GroupId, metrics: &Metrics) -> u64 {
        let applied = metrics.last_applied.map_or(0, |entry| entry.index);
        let Some(mut too_old) = self.member.last_too_old(group) else { return applied };
        if metrics.state.is_leader() {
            let connections = self.connections.lock();
            let is_present =
                |node| node == self.me || connections.get(&node).is_some_and(|link| !link.report.is_stalled);
            let present = metrics.membership_config.nodes().filter(|(node, _)| is_present(**node));
            too_old = present.map(|(node, _)| matched(metrics, *node)).fold(too_old, u64::min);
        }
        self.leader_report(group).map_or(0, |(_, report)| report.matched_by_all).max(too_old).min(applied)
    }

    fn holds_a_spare_copy(&self, group: GroupId, metrics: &Metrics) -> bool {
        let has_seat = || self.member.roster().get(&self.me).is_some_and(|seat| !seat.is_former);
        group > RETAINED
            && metrics.last_applied.is_some()
            && self.leader_report(group).is_some_and(|(leader, report)| leader != self.me && report.is_rid_of(self.me))
            && has_seat()
            && !self.members_of(group).contains(&self.me)
    }

    /// Why a group's Raft has stopped for good.
    pub fn raft_failure(&self) -> Option<String> {
        let rafts = self.rafts.read();
        let failures = rafts.iter().filter_map(|raft| raft.metrics().borrow_watched().running_state.clone().err());
        failures.filter(|fatal| *fatal != openraft::errors::Fatal::Stopped).map(|fatal| fatal.to_string()).next()
    }
}
