//! The start of a reign. Before anything is dealt, every node says which consumers it has and what they hold.
//!
//! So a message stays with the consumer that is working on it, and a single active or exclusive consumer keeps its place.
//! Those parcels also wait for the definitions that their senders know, so no queue wakes up under outdated rules.

use super::Steward;
use super::agent::Agent;
use crate::CancelReason;
use crate::clock::Millis;
use crate::cluster::NodeId;
use crate::cluster::wire::{Answer, Attach, Deliveries, Frame, Precedence};
use crate::replica::{GroupId, Laden};

/// A node that has been silent for this long is not waited for.
const SILENT_AFTER: Millis = 1000;
const PATIENCE: Millis = 1500;

pub(super) struct Gathering {
    awaited: Vec<NodeId>,
    until: Millis,
    consumers: Vec<(Precedence, NodeId, Attach)>,
}

impl Gathering {
    pub fn forget(&mut self, node: NodeId) {
        self.awaited.retain(|other| *other != node);
        self.consumers.retain(|(_, from, _)| *from != node);
    }
}

impl Steward<'_> {
    pub(super) fn begin_gathering(&self) -> Gathering {
        let now = self.node.clock.now();
        let awaited =
            self.peers.iter().filter(|(node, peer)| **node == self.me() || peer.heard_at + SILENT_AFTER > now);
        Gathering { awaited: awaited.map(|(node, _)| *node).collect(), until: now + PATIENCE, consumers: Vec::new() }
    }

    /// Takes over the consumers that a node had at the group's last home.
    pub(super) fn resume(&mut self, group: GroupId, from: NodeId, consumers: Vec<(Precedence, Attach)>) {
        let consumers = consumers.into_iter().map(|(precedence, attach)| (precedence, from, attach));
        match self.reign(group).and_then(|reign| reign.gathering.as_mut()) {
            Some(gathering) => gathering.consumers.extend(consumers),
            None => self.take_over(consumers.collect(), |_| {}),
        }
    }

    /// A node is awaited until its parcels are here too, since they may have acks.
    pub(super) fn note_resumed(&mut self, group: GroupId, since: u64, from: NodeId) {
        let reign = self.reign(group).filter(|reign| reign.announced() == Some(since));
        if let Some(gathering) = reign.and_then(|reign| reign.gathering.as_mut()) {
            gathering.awaited.retain(|node| *node != from);
        }
    }

    pub(super) fn end_gathering(&mut self, group: GroupId) {
        let Some(Gathering { awaited, until, .. }) =
            self.reigns[usize::from(group)].as_ref().and_then(|reign| reign.gathering.as_ref())
        else {
            return;
        };
        let (cluster, now) = (self.cluster, self.node.clock.now());
        let machine = cluster.group(group).machine.lock();
        if now < *until && !awaited.is_empty()
            || machine.head.definitions > cluster.definitions.get()
            || self.has_early_resumption(group)
        {
            return;
        }
        let Some(Gathering { consumers, .. }) = self.reign(group).and_then(|reign| reign.gathering.take()) else {
            return;
        };
        if let Err(error) = self.take_office(group, &machine) {
            cluster.fail(&error);
            return self.abdicate(group);
        }
        drop(machine);
        // The parcels that waited have acks for what would otherwise be dealt again.
        self.take_over(consumers, Steward::take_early_parcels);
    }

    /// Deals them nothing until all are back and `meanwhile` has run.
    fn take_over(&mut self, mut consumers: Vec<(Precedence, NodeId, Attach)>, meanwhile: impl FnOnce(&mut Self)) {
        consumers.sort_by_key(|(precedence, ..)| *precedence);
        let outer = self.postponed.replace(Vec::new());
        for (_, from, attach) in consumers {
            let (relay, attachment) = (attach.relay, attach.attachment);
            let cancelled = match self.attach(from, attach, false) {
                Answer::Done => continue,
                Answer::InUse => Some(CancelReason::Displaced),
                _ => Some(CancelReason::QueueDeleted),
            };
            let (entries, reports_delivery_count, remaining) = (Laden::pack(Vec::new()), false, 0);
            let refusal = Deliveries { relay, attachment, entries, reports_delivery_count, remaining, cancelled };
            self.send(from, &Frame::Deliveries(refusal));
        }
        meanwhile(self);
        let agents = std::mem::replace(&mut self.postponed, outer).unwrap_or_default();
        if self.postponed.is_none() {
            // All of them first, or the first would get what is due to one of higher priority.
            agents.iter().filter_map(|key| self.agents.get(key)).for_each(Agent::line_up);
        }
        agents.into_iter().for_each(|key| self.start_dealing(key));
    }
}
