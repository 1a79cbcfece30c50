//! The way from this node to one home: numbered parcels, in order, each kept until it is answered.
//!
//! When a group gets a new leader, all that is unanswered goes there again, and the group skips what it has already.

use super::wire::{Envelope, Frame, RESUMPTION, Reply, Request};
use super::{Cluster, Home, Link, NodeId};
use crate::encoding;
use crate::node::Node;
use crate::replica::{DEFINITIONS, Laden, RETAINED};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// While this much is unanswered, those who add to it are not read.
const WINDOW: usize = 4 << 20;
const PARCEL_OVERHEAD: usize = 256;

/// Gets a parcel's reply, or `None` if the parcel is given up. No lock is held meanwhile.
pub(crate) type Then = Box<dyn FnOnce(Option<Reply>) + Send>;

pub(super) struct Outlet {
    pub home: Home,
    way: Mutex<Way>,
}

#[derive(Default)]
struct Way {
    target: Option<Target>,
    pending: VecDeque<Pending>,
    last_number: u64,
    bytes: usize,
    /// Its group has been without a leader for too long, or its node is gone.
    is_shut: bool,
}

#[derive(Clone)]
pub(super) struct Target {
    pub node: NodeId,
    pub reign: u64,
    pub link: Link,
}

struct Pending {
    envelope: Envelope,
    /// Empty if it will not be sent again.
    requests: Vec<u8>,
    size: usize,
    then: Option<Then>,
}

impl Outlet {
    pub fn new(home: Home) -> Arc<Outlet> {
        Arc::new(Outlet { home, way: Mutex::default() })
    }

    pub fn target(&self) -> Option<Target> {
        self.way.lock().target.clone()
    }

    pub fn is_shut(&self) -> bool {
        self.way.lock().is_shut
    }

    pub fn is_idle(&self) -> bool {
        self.way.lock().pending.is_empty()
    }

    fn send(&self, pending: &Pending, Target { reign, link, .. }: &Target) {
        let group = if let Home::Group(group) = self.home { Some((group, *reign)) } else { None };
        let envelope = encoding::to_bytes(&Frame::Parcel(Envelope { group, ..pending.envelope }));
        link.send([envelope.as_slice(), &pending.requests].concat());
    }

    /// Sends all that is unanswered to a new target. Without one, parcels wait.
    pub fn aim(&self, target: Option<Target>) {
        let mut way = self.way.lock();
        if let Some(target) = &target {
            way.is_shut = false;
            way.pending.iter().for_each(|pending| self.send(pending, target));
        }
        way.target = target;
    }
}

impl Cluster {
    pub(super) fn outlet(&self, home: Home) -> Option<Arc<Outlet>> {
        match home {
            Home::Group(group) => self.group_outlets.get(usize::from(group)).cloned(),
            Home::Node(node) => self.node_outlets.read().get(&node).cloned(),
        }
    }

    pub(super) fn outlets(&self) -> Vec<Arc<Outlet>> {
        self.group_outlets.iter().chain(self.node_outlets.read().values()).cloned().collect()
    }

    /// The other nodes to which there is a link.
    pub fn live_nodes(&self) -> Vec<NodeId> {
        self.node_outlets.read().keys().copied().collect()
    }

    pub fn reaches_all_groups(&self) -> bool {
        self.group_outlets.iter().all(|outlet| !outlet.is_shut())
    }

    /// Returns false, and drops `then`, if the home is out of reach.
    pub fn post(&self, home: Home, requests: Vec<Request>, then: Option<Then>, node: &Node) -> bool {
        let Some(outlet) = self.outlet(home) else { return false };
        let laden = Laden::pack(requests);
        let mut requests = Vec::with_capacity(laden.messages.iter().map(|message| message.stored_size() + 32).sum());
        encoding::append(&laden, &mut requests);
        let envelope = self.envelope(home, node);

        let mut way = outlet.way.lock();
        if way.is_shut {
            return false;
        }
        way.last_number += 1;
        let envelope = Envelope { number: way.last_number, ..envelope };
        let mut pending = Pending { envelope, size: requests.len() + PARCEL_OVERHEAD, requests, then };
        way.target.iter().for_each(|target| outlet.send(&pending, target));
        if let Home::Node(_) = home {
            pending.requests = Vec::new();
        }
        let bytes = way.bytes + pending.size;
        self.weigh(&mut way, bytes);
        way.pending.push_back(pending);
        true
    }

    fn envelope(&self, home: Home, node: &Node) -> Envelope {
        let definitions = if home == Home::Group(DEFINITIONS) { 0 } else { self.definitions_seen.load(SeqCst) };
        Envelope { group: None, run: self.run, number: RESUMPTION, definitions, sent_at: node.clock.now() }
    }

    /// Call before the outlet is aimed at `target`.
    pub(super) fn send_ahead(&self, outlet: &Outlet, request: Request, target: &Target, node: &Node) {
        let (envelope, requests) = (self.envelope(outlet.home, node), encoding::to_bytes(&Laden::pack(vec![request])));
        outlet.send(&Pending { envelope, requests, size: 0, then: None }, target);
    }

    /// Returns whether that ends its congestion.
    fn weigh(&self, way: &mut Way, bytes: usize) -> bool {
        let (was_congested, is_congested) = (std::mem::replace(&mut way.bytes, bytes) > WINDOW, bytes > WINDOW);
        if was_congested != is_congested {
            self.congested_outlets.fetch_add(if is_congested { 1 } else { usize::MAX }, Relaxed);
        }
        was_congested && !is_congested
    }

    pub(super) fn take_reply(&self, home: Home, number: u64, reply: Reply, node: &Node) {
        let Some(outlet) = self.outlet(home) else { return };
        if home == Home::Group(RETAINED) {
            self.last_retained.fetch_max(reply.index, Relaxed);
        }
        let mut way = outlet.way.lock();
        let found = way.pending.binary_search_by_key(&number, |pending| pending.envelope.number);
        let Some(pending) = found.ok().and_then(|index| way.pending.remove(index)) else { return };
        let bytes = way.bytes - pending.size;
        let has_room_again = self.weigh(&mut way, bytes);
        drop(way);
        if let Some(then) = pending.then {
            then(Some(reply));
        }
        if has_room_again {
            node.pressure.wake_waiting();
        }
    }

    /// Gives up what is unanswered, and refuses more until the outlet is aimed again.
    pub(super) fn shut(&self, outlet: &Outlet, node: &Node) {
        let mut way = outlet.way.lock();
        (way.is_shut, way.target) = (true, None);
        self.weigh(&mut way, 0);
        let pending = std::mem::take(&mut way.pending);
        drop(way);
        pending.into_iter().filter_map(|pending| pending.then).for_each(|then| then(None));
        node.pressure.wake_waiting();
    }
}
