//! Which nodes are in reach, which of them serves each group, and whether this node is still part of a majority.

use super::{Steward, TICK};
use crate::clock::Millis;
use crate::cluster::outlet::{Outlet, Target};
use crate::cluster::wire::{Frame, Pulse, Request};
use crate::cluster::{Home, Link, NodeId, Relay, SILENCE};
use crate::pressure::Level;
use crate::replica::{GROUPS, GroupId, RETAINED};
use crate::{CancelReason, Eviction};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// How long work waits for a majority before its clients are told. It is counted in ticks, so that a node which was
/// itself paused has that long to find the others again.
const GRACE_TICKS: u64 = 5000 / TICK;
/// The same while a majority is in reach, and is only slow to elect a leader.
const ELECTION_TICKS: u64 = 20_000 / TICK;
/// How long a starting node waits for the members beyond a majority, whose subscribers it would otherwise pass by.
const GATHERING_TICKS: u64 = 2000 / TICK;
const CLAIMS_PER_PARCEL: usize = 4096;

pub(super) struct Peer {
    pub link: Link,
    pulse: Pulse,
    pub heard_at: Millis,
    /// This node has its queues, and the definitions that it had when the link came up.
    pub is_introduced: bool,
}

impl Peer {
    pub fn new(link: Link) -> Peer {
        Peer { link, pulse: Pulse::default(), heard_at: 0, is_introduced: false }
    }
}

/// Ticks.
#[derive(Default)]
pub(super) struct Contact {
    since_start: u64,
    without_majority: u64,
    without_leader: [u64; GROUPS as usize],
}

impl Steward<'_> {
    pub(super) fn link_up(&mut self, other: NodeId, link: Link) {
        self.link_down(other);
        let (home, cluster, node) = (Home::Node(other), self.cluster, self.node);
        let outlet = Outlet::new(home);
        outlet.aim(Some(Target { node: other, reign: 0, link: link.clone() }));
        self.peers.insert(other, Peer::new(link));
        cluster.node_outlets.write().insert(other, outlet);
        for vhost in self.broker.vhosts() {
            vhost.introduce(|notices| _ = cluster.post(home, notices, None, node));
            for claims in vhost.claims.all().chunks(CLAIMS_PER_PARCEL) {
                cluster.post(home, vec![Request::Claims(vhost.id, claims.to_vec())], None, node);
            }
        }
        cluster.post(home, vec![Request::Introduced], None, node);
        self.note_consumers_anew();
        self.pulse();
    }

    /// All that was on that node is gone, as far as this one can tell.
    pub(super) fn link_down(&mut self, other: NodeId) {
        if self.peers.remove(&other).is_none() {
            return;
        }
        self.cluster.adopt_retained(self.node);
        let home = Home::Node(other);
        self.early.retain(|(from, _), _| *from != other);
        self.reigns
            .iter_mut()
            .flatten()
            .flat_map(|reign| &mut reign.gathering)
            .for_each(|gathering| gathering.forget(other));
        self.dismiss_agents_of(other);
        self.queues_at(home).iter().for_each(|queue| queue.vhost.drop_queue(queue));
        self.relays_to(home).iter().for_each(|relay| relay.cancel(CancelReason::QueueDeleted));
        let outlet = self.cluster.node_outlets.write().remove(&other);
        outlet.iter().for_each(|outlet| self.cluster.shut(outlet, self.node));
        self.aim_outlets();
    }

    fn relays_to(&self, home: Home) -> Vec<Arc<Relay>> {
        let mut relays: Vec<_> =
            self.cluster.relays.iter().filter(|relay| relay.home == home).map(|relay| relay.clone()).collect();
        relays.sort_by_key(|relay| relay.id);
        relays
    }

    /// Tells every node, this one too, what it serves.
    pub(super) fn pulse(&mut self) {
        let reigns = (0..).zip(&self.reigns).filter_map(|(group, reign)| Some((group, reign.as_ref()?.announced()?)));
        let pulse = Pulse { reigns: reigns.collect(), shortage: self.node.pressure.shortage_at(Level::Short) };
        let frame = Frame::Pulse(pulse.clone());
        self.peers.keys().filter(|other| **other != self.me()).for_each(|other| self.send(*other, &frame));
        self.hear(self.me(), self.node.clock.now(), pulse);
    }

    pub(super) fn hear(&mut self, from: NodeId, at: Millis, pulse: Pulse) {
        let Some(peer) = self.peers.get_mut(&from) else { return };
        peer.heard_at = at;
        if peer.pulse != pulse {
            peer.pulse = pulse;
            self.aim_outlets();
        }
    }

    fn aim_outlets(&mut self) {
        for (group, outlet) in (0..).zip(&self.cluster.group_outlets) {
            let target = self.server_of(group);
            let name = |target: &Option<Target>| target.as_ref().map(|target| (target.node, target.reign));
            if name(&target) != name(&outlet.target()) {
                if let Some(target) = &target {
                    let consumers = self.relays_to(outlet.home).iter().filter_map(|relay| relay.move_house()).collect();
                    self.cluster.send_ahead(outlet, Request::Resume(consumers), target, self.node);
                }
                outlet.aim(target.clone());
                target.iter().for_each(|target| self.send(target.node, &Frame::Resumed { group, reign: target.reign }));
                if group == RETAINED {
                    self.cluster.adopt_retained(self.node);
                }
            }
        }
        let others = self.peers.iter().filter(|(other, _)| **other != self.me());
        *self.cluster.shortage_elsewhere.lock() = others.filter_map(|(_, peer)| peer.pulse.shortage).next();
        self.node.pressure.wake_waiting();
    }

    /// Of two that claim a group, one has yet to find that it is deposed.
    fn server_of(&self, group: GroupId) -> Option<Target> {
        let claims = self.peers.iter().filter_map(|(node, peer)| {
            let (_, reign) = peer.pulse.reigns.iter().find(|(served, _)| *served == group)?;
            Some(Target { node: *node, reign: *reign, link: peer.link.clone() })
        });
        claims.max_by_key(|target| target.reign)
    }

    pub(super) fn keep_in_touch(&mut self) {
        self.pulse();
        let (cluster, now) = (self.cluster, self.node.clock.now());
        let heard_at = |member: &NodeId| {
            let peer = self.peers.get(member).filter(|peer| peer.is_introduced || *member == self.me());
            peer.map_or(0, |peer| peer.heard_at)
        };
        let mut heard: Vec<_> = cluster
            .roster
            .read()
            .iter()
            .filter(|(_, seat)| !seat.is_former)
            .map(|(member, _)| heard_at(member))
            .collect();
        heard.sort_unstable_by(|a, b| b.cmp(a));
        // A node that hears the others, but gets no definitions from their leader, is no better off.
        let current_at = heard.get(heard.len() / 2).map(|at| self.behind_since().map_or(*at, |since| since.min(*at)));
        let in_touch_until = current_at.map_or(0, |at| at + SILENCE.as_millis() as Millis);
        let was_in_doubt = cluster.in_touch_until.swap(in_touch_until, Relaxed) < now;

        let has_majority = in_touch_until >= now;
        self.contact.since_start += 1;
        self.contact.without_majority = if has_majority { 0 } else { self.contact.without_majority + 1 };
        // A node that has yet to get the list of members has nothing to offer, and goes on waiting.
        let is_cut_off = self.contact.without_majority >= GRACE_TICKS && !heard.is_empty();
        match (cluster.is_cut_off.swap(is_cut_off, Relaxed), is_cut_off) {
            (false, true) => {
                tracing::warn!("this node can't reach a majority of the cluster, and refuses durable work")
            }
            (true, false) => tracing::info!("this node is in touch with the cluster again"),
            _ => {}
        }
        if was_in_doubt {
            self.node.pressure.wake_waiting();
        }

        let is_served = self.give_up_on_groups(if is_cut_off { GRACE_TICKS } else { ELECTION_TICKS });
        let has_gathered = heard.last() > Some(&0) || self.contact.since_start >= GATHERING_TICKS;
        if is_cut_off || has_majority && has_gathered && is_served {
            cluster.is_ready.store(true, Relaxed);
        }
    }

    /// Returns whether each group is served, or given up.
    fn give_up_on_groups(&mut self, patience: u64) -> bool {
        let mut is_settled = true;
        for (group, outlet) in self.cluster.group_outlets.iter().enumerate() {
            let ticks = if outlet.target().is_some() { 0 } else { self.contact.without_leader[group] + 1 };
            self.contact.without_leader[group] = ticks;
            is_settled &= ticks == 0 || ticks >= patience;
            if ticks >= patience && !outlet.is_shut() {
                if !self.cluster.is_cut_off() {
                    tracing::warn!(group, "a group has no leader, so work for it is refused");
                }
                self.cluster.shut(outlet, self.node);
                self.relays_to(outlet.home).iter().for_each(|relay| relay.presence.evict(Eviction::NoMajority));
            }
        }
        is_settled
    }
}
