//! What makes several nodes one broker. docs/cluster.md describes it; sockets and Raft itself are in `trivium-cluster`.
//!
//! Every node knows every exchange, queue and binding, and routes its own publishers' messages. A queue runs in one
//! place, its [`Home`]. Work for it goes there in parcels, through an `outlet`. The home's `steward` carries them out,
//! and sends deliveries back to the consumer's `relay`.

mod calls;
mod dispatcher;
mod member;
mod outlet;
mod relay;
mod retaining;
mod steward;
mod wire;

pub(crate) use calls::PATIENCE;
pub(crate) use dispatcher::Dispatcher;
pub use member::{FirstEntry, Identity, Joining, Link, Member, Seat, Standing};
pub(crate) use relay::Relay;
pub(crate) use retaining::Epoch;
pub(crate) use steward::Steward;
pub(crate) use wire::{Answer, Notice, Parcels, Reply, Request};

use crate::catalog::Id;
use crate::clock::Millis;
use crate::node::Node;
use crate::queue::Queue;
use crate::replica::{DEFINITIONS, Group, GroupId, Op, RETAINED};
use crate::{Shortage, random_id};
use calls::Progress;
use dashmap::DashMap;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use outlet::Outlet;
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;
use steward::Event;

/// Chosen at random for a data directory, so a node that has lost its disk is a new node.
pub type NodeId = u64;

/// A node that has been silent for this long counts as gone.
pub const SILENCE: Duration = Duration::from_secs(2);

/// Where a queue runs, unless that is simply here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Home {
    /// On whichever node leads this group, which may be this one.
    Group(GroupId),
    /// On another node, with which it ends.
    Node(NodeId),
}

pub(crate) struct Cluster {
    pub identity: Identity,
    run: u64,
    groups: Vec<Group>,
    /// One for each group, and one for each node to which there is a link.
    group_outlets: Vec<Arc<Outlet>>,
    node_outlets: RwLock<HashMap<NodeId, Arc<Outlet>>>,
    congested_outlets: AtomicUsize,
    pub queues: DashMap<Id, Arc<Queue>, RandomState>,
    relays: DashMap<Id, Arc<Relay>, RandomState>,
    pub roster: RwLock<BTreeMap<NodeId, Seat>>,
    /// How far this node has applied those two groups.
    definitions: Progress,
    retained: Progress,
    /// The last definitions of which anything may show here. This moves before they are enacted, and the above after.
    definitions_seen: AtomicU64,
    /// The last entry with a retained message from this node.
    last_retained: AtomicU64,
    epoch: Mutex<Arc<Epoch>>,
    /// Counts the changes that every live node must hear of, and those that they are known to have.
    changes: AtomicU64,
    changes_spread: AtomicU64,
    /// Whether an auto-delete exchange has been reported as unused since the last change to the definitions.
    has_follow_up: AtomicBool,
    /// Until then, no change to the routes can have passed this node by.
    in_touch_until: AtomicU64,
    is_cut_off: AtomicBool,
    is_ready: AtomicBool,
    shortage_elsewhere: Mutex<Option<Shortage>>,
    failure: OnceLock<String>,
    events: mpsc::Sender<Event>,
    /// The other end of that, until the steward takes it.
    inbox: Mutex<Option<mpsc::Receiver<Event>>>,
    block: fn(&mut dyn FnMut()),
}

impl Cluster {
    pub fn new(identity: Identity, groups: Vec<Group>, block: fn(&mut dyn FnMut())) -> Cluster {
        let (events, inbox) = mpsc::channel();
        let applied = |group: GroupId| groups[usize::from(group)].machine.lock().head.index();
        Cluster {
            identity,
            run: random_id(),
            group_outlets: groups.iter().map(|group| Outlet::new(Home::Group(group.id))).collect(),
            definitions: Progress::new(applied(DEFINITIONS)),
            retained: Progress::new(applied(RETAINED)),
            definitions_seen: applied(DEFINITIONS).into(),
            groups,
            node_outlets: RwLock::default(),
            congested_outlets: 0.into(),
            queues: DashMap::default(),
            relays: DashMap::default(),
            roster: RwLock::default(),
            last_retained: 0.into(),
            epoch: Mutex::default(),
            changes: 0.into(),
            changes_spread: 0.into(),
            has_follow_up: false.into(),
            in_touch_until: 0.into(),
            is_cut_off: false.into(),
            is_ready: false.into(),
            shortage_elsewhere: Mutex::default(),
            failure: OnceLock::new(),
            events,
            inbox: Some(inbox).into(),
            block,
        }
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    pub fn group(&self, id: GroupId) -> &Group {
        &self.groups[usize::from(id)]
    }

    fn tell(&self, event: Event) {
        // The steward is gone only once the broker has stopped.
        _ = self.events.send(event);
    }

    /// Has a group replicate something that its leader, which is this node, has done.
    pub fn journal(&self, group: GroupId, op: Op) {
        let mut journal = self.group(group).journal.lock();
        if journal.is_empty() {
            self.tell(Event::Journal);
        }
        journal.push(op);
    }

    /// Takes this node out of the cluster, so that its damage can't spread to the others.
    pub fn fail(&self, why: &dyn std::fmt::Display) {
        self.failure.get_or_init(|| why.to_string());
    }

    /// Whether it has had no majority for some seconds.
    #[inline]
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Relaxed)
    }

    /// Whether it may have missed a binding, and has yet to catch up or to find itself cut off.
    pub fn is_in_doubt(&self, now: Millis) -> bool {
        self.in_touch_until.load(Relaxed) < now && !self.is_cut_off()
    }

    pub fn is_congested(&self) -> bool {
        self.congested_outlets.load(Relaxed) > 0
    }

    pub fn shortage_elsewhere(&self) -> Option<Shortage> {
        *self.shortage_elsewhere.lock()
    }

    /// The connections that consume through a relay, each with its queue.
    pub fn relayed_consumers(&self) -> Vec<(Id, Arc<Queue>)> {
        self.relays.iter().map(|relay| (relay.presence.id, relay.queue.clone())).collect()
    }

    pub fn stop(&self) {
        self.tell(Event::Stop);
    }

    /// Lets go of everything, since queues point back here.
    pub fn dissolve(&self, node: &Node) {
        self.outlets().iter().for_each(|outlet| self.shut(outlet, node));
        self.queues.clear();
        self.relays.clear();
    }
}
