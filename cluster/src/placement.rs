//! Which members hold a group, and which of them should lead it. Every node works it out alike from the members' ids.

use siphasher::sip::SipHasher;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use trivium_core::cluster::NodeId;
use trivium_core::replica::{GroupId, RETAINED};

/// The most copies of a queue. More would cost every write, and guard only against three failures at once.
const COPIES: usize = 5;

/// Every node routes, and so needs the definitions and the retained messages. A group of queues is on the nodes that
/// score highest for it, so a node that comes or goes moves no other node's copies.
pub fn members_of(group: GroupId, members: impl Iterator<Item = NodeId>) -> BTreeSet<NodeId> {
    let mut members: Vec<_> = members.collect();
    if group > RETAINED {
        members.sort_by_key(|node| Reverse(score(group, *node)));
        members.truncate(COPIES);
    }
    members.into_iter().collect()
}

pub fn score(group: GroupId, node: NodeId) -> u64 {
    SipHasher::new_with_keys(node, 0).hash(&[group])
}

/// The members take the groups in turn.
pub fn leader_of(group: GroupId, members: &BTreeSet<NodeId>) -> Option<NodeId> {
    members.iter().nth(usize::from(group).checked_rem(members.len())?).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use trivium_core::replica::GROUPS;

    #[test]
    fn a_new_node_displaces_at_most_one_copy_of_a_group() {
        for (count, group) in (1..20).flat_map(|count| (0..GROUPS).map(move |group| (count, group))) {
            let (before, after) = (members_of(group, 0..count), members_of(group, 0..=count));
            assert!(after.difference(&before).all(|node| *node == count));
            assert!(before.difference(&after).count() <= 1);
        }
    }

    #[test]
    fn three_nodes_lead_four_groups_of_queues_each() {
        let leaders: Vec<_> = (RETAINED + 1..GROUPS).map(|group| leader_of(group, &members_of(group, 7..10))).collect();
        assert!((7..10).all(|node| leaders.iter().filter(|leader| **leader == Some(node)).count() == 4));
    }
}
