//! What each node tells the others of itself, and the picture that operators get from it.

use crate::leading::{has_caught_up, leads, matched};
use crate::mesh::Mesh;
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering::Relaxed;
use trivium_core::cluster::NodeId;
use trivium_core::replica::{DEFINITIONS, GROUPS, GroupId, RETAINED};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub links: usize,
    pub is_stalled: bool,
    /// It has caught up since its start, and is fit to lead.
    pub takes_groups: bool,
    /// Those that it leads.
    groups: Vec<GroupReport>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupReport {
    group: GroupId,
    term: u64,
    last_index: u64,
    pub matched_by_all: u64,
    voters: Vec<NodeId>,
    learners: Vec<NodeId>,
    behind: Vec<NodeId>,
    /// Whether the last change to its members is committed.
    is_settled: bool,
}

impl GroupReport {
    pub fn is_rid_of(&self, node: NodeId) -> bool {
        self.is_settled && !self.voters.contains(&node) && !self.learners.contains(&node)
    }
}

/// The cluster as one node sees it. Nodes are named by their ids.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub cluster: String,
    pub node: String,
    /// Whether this node can reach a majority.
    pub has_majority: bool,
    /// The members, by address, and the former ones that a group still counts on.
    pub nodes: Vec<NodeStatus>,
    pub groups: Vec<GroupStatus>,
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeStatus {
    pub id: String,
    pub address: String,
    /// `running`, `catching up`, `leaving` or `down`.
    pub state: &'static str,
    /// How many groups it leads.
    pub leads: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct GroupStatus {
    pub id: GroupId,
    /// `definitions`, `retained` or `queues`.
    pub holds: &'static str,
    /// The nodes that are meant to hold it.
    pub members: Vec<String>,
    /// While there is none, nothing else is known.
    pub leader: Option<String>,
    pub term: u64,
    pub last_index: u64,
    pub voters: Vec<String>,
    pub learners: Vec<String>,
}

pub fn name_of(id: u64) -> String {
    format!("{id:016x}")
}

impl Mesh {
    pub fn report(&self) -> Report {
        let takes_groups = self.member.is_ready() && self.is_fit();
        let groups = (0..GROUPS).filter_map(|group| self.own_report(group)).collect();
        Report { links: self.connections.lock().len(), is_stalled: self.is_stalled.load(Relaxed), takes_groups, groups }
    }

    fn own_report(&self, group: GroupId) -> Option<GroupReport> {
        let metrics = self.raft(group).is_leader().then(|| self.metrics(group)).filter(leads)?;
        let membership = metrics.membership_config.membership();
        let nodes = || membership.nodes().map(|(node, _)| *node);
        Some(GroupReport {
            group,
            term: metrics.current_term,
            last_index: metrics.last_log_index.unwrap_or(0),
            matched_by_all: nodes().map(|node| matched(&metrics, node)).min().unwrap_or(0),
            voters: membership.voter_ids().collect(),
            learners: membership.non_write_voter_ids().collect(),
            behind: nodes().filter(|node| !has_caught_up(&metrics, *node)).collect(),
            is_settled: metrics.membership_config == metrics.committed_membership_config,
        })
    }

    /// A group's leader, and what it last said.
    pub fn leader_report(&self, group: GroupId) -> Option<(NodeId, GroupReport)> {
        let own = self.own_report(group).map(|report| (self.me, report));
        let connections = self.connections.lock();
        let others = connections.iter().filter_map(|(node, connection)| {
            Some((*node, connection.report.groups.iter().find(|report| report.group == group)?.clone()))
        });
        others.chain(own).max_by_key(|(node, report)| (report.term, *node))
    }

    pub fn status(&self) -> Status {
        let reports: Vec<_> = (0..GROUPS).map(|group| self.leader_report(group)).collect();
        let known = || reports.iter().flatten();
        let is_behind = |node: NodeId| {
            let lags = |(_, report): &(NodeId, GroupReport)| {
                report.behind.contains(&node)
                    || !report.voters.contains(&node) && self.members_of(report.group).contains(&node)
            };
            known().any(lags)
        };
        let roster = self.member.roster();
        let listed = roster
            .iter()
            .filter(|(node, seat)| !seat.is_former || known().any(|(_, report)| !report.is_rid_of(**node)));
        let mut nodes: Vec<_> = listed
            .map(|(&node, seat)| NodeStatus {
                id: name_of(node),
                address: seat.address.clone(),
                state: match () {
                    () if seat.is_former => "leaving",
                    () if !self.is_linked(node) => "down",
                    () if is_behind(node) => "catching up",
                    () => "running",
                },
                leads: known().filter(|(leader, _)| *leader == node).count(),
            })
            .collect();
        nodes.sort_by(|a, b| a.address.cmp(&b.address));
        let members = || roster.iter().filter(|(_, seat)| !seat.is_former);
        Status {
            cluster: name_of(self.member.identity().cluster),
            node: name_of(self.me),
            has_majority: members().filter(|(node, _)| self.is_linked(**node)).count() * 2 > members().count(),
            nodes,
            groups: (0..)
                .zip(&reports)
                .map(|(group, report)| GroupStatus::of(group, self.members_of(group), report.as_ref()))
                .collect(),
        }
    }
}

impl GroupStatus {
    fn of(id: GroupId, members: impl IntoIterator<Item = NodeId>, led: Option<&(NodeId, GroupReport)>) -> GroupStatus {
        let report = led.map(|(_, report)| report);
        let names = |nodes: Option<&Vec<NodeId>>| nodes.into_iter().flatten().copied().map(name_of).collect();
        GroupStatus {
            id,
            holds: match id {
                DEFINITIONS => "definitions",
                RETAINED => "retained",
                _ => "queues",
            },
            members: members.into_iter().map(name_of).collect(),
            leader: led.map(|(leader, _)| name_of(*leader)),
            term: report.map_or(0, |report| report.term),
            last_index: report.map_or(0, |report| report.last_index),
            voters: names(report.map(|report| &report.voters)),
            learners: names(report.map(|report| &report.learners)),
        }
    }
}
