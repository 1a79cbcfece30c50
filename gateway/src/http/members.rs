//! The nodes, under the names that the API gives them. A single node is a cluster of one that has no groups.

use super::Api;
use std::collections::HashMap;
use trivium_cluster::{GroupStatus, NodeStatus, Status};
use trivium_core::cluster::NodeId;

pub struct Members {
    /// `None` on a single node.
    pub status: Option<Status>,
    names: HashMap<NodeId, String>,
    own: NodeId,
}

impl Api {
    pub fn members(&self) -> Members {
        let Some((cluster, member)) = self.cluster.as_ref().zip(self.broker.member()) else {
            return Members { status: None, names: [(0, format!("trivium@{}", self.host))].into(), own: 0 };
        };
        let names = member.roster().into_iter().map(|(node, seat)| (node, name_at(&seat.address))).collect();
        Members { status: Some(cluster.status()), names, own: member.identity().node }
    }
}

/// As in RabbitMQ, `name@host`. The port tells the nodes of one host apart.
pub fn name_at(address: &str) -> String {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    format!("trivium-{port}@{host}")
}

/// Statuses spell ids in hex, since JavaScript's numbers can't hold them.
pub fn id_of(node: &NodeStatus) -> Option<NodeId> {
    NodeId::from_str_radix(&node.id, 16).ok()
}

impl Members {
    pub fn name(&self, node: NodeId) -> &str {
        self.names.get(&node).map_or("", String::as_str)
    }

    pub fn own_id(&self) -> NodeId {
        self.own
    }

    pub fn own_name(&self) -> &str {
        self.name(self.own)
    }

    /// The same on every node.
    pub fn cluster_name(&self) -> String {
        self.status.as_ref().map_or_else(|| self.own_name().into(), |status| format!("trivium-{}", status.cluster))
    }

    pub fn has_majority(&self) -> bool {
        self.status.as_ref().is_none_or(|status| status.has_majority)
    }

    /// Without one that is leaving an address to its successor, so no two share a name. A single node has none.
    pub fn nodes(&self) -> impl Iterator<Item = &NodeStatus> {
        let all = || self.status.iter().flat_map(|status| &status.nodes);
        let is_staying = |node: &NodeStatus| node.state != "leaving";
        all().filter(move |node| is_staying(node) || !all().any(|it| it.address == node.address && it.id != node.id))
    }

    pub fn groups(&self) -> &[GroupStatus] {
        self.status.as_ref().map_or(&[], |status| &status.groups)
    }

    /// The nodes that hold a group, or are fetching it.
    pub fn holders<'a>(&'a self, group: &'a GroupStatus) -> impl Iterator<Item = &'a NodeStatus> {
        self.nodes().filter(|node| group.members.contains(&node.id) || group.voters.contains(&node.id))
    }
}
