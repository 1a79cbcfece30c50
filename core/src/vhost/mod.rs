//! A virtual host: its exchanges, queues, bindings and retained messages.

mod bindings;
mod claims;
mod declaring;
mod delays;
mod deleting;
mod enact;
mod exchanges;
mod policies;
mod queues;
mod replies;
mod retained;
mod taps;

pub(crate) use declaring::IfPresent;
pub use delays::DELAY_QUEUE;
pub(crate) use policies::ActivePolicy;
pub use policies::{ApplyTo, Policy};
pub(crate) use retained::Retained;
pub(crate) use taps::Interest;
pub use taps::{Tap, Tapped};

use crate::access::{Account, Counted, Principal, Usage};
use crate::catalog::{Edit, Id};
use crate::cluster::{Cluster, Home, Notice, Request};
use crate::node::Node;
use crate::queue::Queue;
use crate::routing::{Exchange, Route};
use crate::store::Position;
use crate::{Completion, Error, Limits, Resource, Result, TOPIC_EXCHANGE};
use claims::Claims;
use dashmap::{DashMap, DashSet};
use foldhash::fast::RandomState;
use parking_lot::{Mutex, MutexGuard, RwLock};
use serde::{Deserialize, Serialize};
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use taps::Taps;

const RESERVED_PREFIX: &str = "amq.";
/// The id of a copy on which an import is tried. Nothing of it is stored or replicated.
const SCRATCH: Id = 0;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VhostSpec {
    pub name: String,
    pub description: String,
    pub tags: Vec<String>,
    /// Makes a durable queue that names no type a quorum queue.
    pub defaults_to_quorum: bool,
    pub limits: Limits,
}

/// The client for which something is done. Without one, it is the broker's own doing.
#[derive(Clone, Copy)]
pub(crate) struct Actor<'a> {
    pub connection: Id,
    pub principal: &'a Arc<Principal>,
    /// An administrator's request, to which no queue is closed.
    pub is_operator: bool,
}

pub(crate) struct Vhost {
    pub id: Id,
    pub name: Arc<str>,
    pub spec: RwLock<VhostSpec>,
    pub usage: Usage,
    pub topic_exchange: Arc<Exchange>,
    /// The highest priority first.
    policies: RwLock<Vec<Arc<ActivePolicy>>>,
    pub taps: Taps,
    pub node: Arc<Node>,
    exchanges: DashMap<String, Arc<Exchange>, RandomState>,
    queues: DashSet<ByName, RandomState>,
    /// Held for every change to the above. Publishing never takes it.
    topology: Mutex<Topology>,
    pub retained: Arc<Retained>,
    pub claims: Claims,
}

#[derive(Default)]
struct Topology {
    /// By the target's id, a hash of what makes bindings differ, and their own id.
    routes: BTreeMap<(Id, u64, Id), Arc<Route>>,
    /// By owner, and their own id.
    exclusive_queues: BTreeMap<(Id, Id), Arc<Queue>>,
    /// Deleted queues with dead letters still to pass on.
    departed: Vec<Arc<Queue>>,
    /// Whoever finds a definition already there must wait for this too, since that may not be synced yet.
    last_defined: Position,
    hasher: RandomState,
    is_deleted: bool,
}

/// One change to the topology, with all that follows from it. It reaches the log as one record.
struct Alteration<'a> {
    vhost: &'a Arc<Vhost>,
    topology: MutexGuard<'a, Topology>,
    edits: Vec<Edit>,
    /// Whether the answer speaks of something durable.
    is_durable: bool,
    /// In a cluster, what is for another to decide. It is asked once the topology is unlocked.
    referral: Option<(Home, Request)>,
}

impl Vhost {
    pub fn new(id: Id, spec: VhostSpec, node: Arc<Node>, retained: Arc<Retained>) -> Arc<Vhost> {
        let exchanges: DashMap<_, _, _> =
            exchanges::built_in(&node).map(|exchange| (exchange.name().to_owned(), exchange)).collect();
        let topic_exchange = exchanges.get(TOPIC_EXCHANGE).expect("it is built in").clone();
        let (name, spec) = (spec.name.as_str().into(), spec.into());
        let (usage, policies, taps, queues, topology, claims) = Default::default();
        Arc::new(Vhost {
            id,
            name,
            spec,
            usage,
            topic_exchange,
            policies,
            taps,
            node,
            exchanges,
            queues,
            topology,
            retained,
            claims,
        })
    }

    /// An empty vhost, or one with the exchanges and queues of `real` but no messages, to try an import on.
    pub fn scratch(spec: VhostSpec, node: Arc<Node>, real: Option<&Vhost>) -> Arc<Vhost> {
        let scratch = Vhost::new(SCRATCH, spec, node, Arc::default());

        // These were valid when they were declared.
        for exchange in real.map(Vhost::exchanges).unwrap_or_default() {
            scratch.restore_exchange(exchange.id, exchange.spec.clone()).ok();
        }
        for queue in real.map(Vhost::queues).unwrap_or_default() {
            scratch.restore_queue(scratch.node.new_id(), queue.spec.clone(), None, None).ok();
        }
        scratch
    }

    pub fn resource(&self, kind: &'static str, name: &str) -> Box<Resource> {
        Resource::new(kind, name, &self.name)
    }

    /// The cluster that it is part of.
    #[inline]
    pub fn cluster(&self) -> Option<&Cluster> {
        self.node.cluster.as_deref().filter(|_| self.id != SCRATCH)
    }

    /// It never waits for another node, and so can refer nothing.
    fn alter_always<R>(self: &Arc<Self>, change: impl FnOnce(&mut Alteration<'_>) -> R) -> (R, Completion) {
        let topology = self.topology.lock();
        let mut alteration = Alteration { vhost: self, topology, edits: Vec::new(), is_durable: false, referral: None };
        let result = change(&mut alteration);
        alteration.log();
        (result, if alteration.is_durable { Completion(alteration.topology.last_defined) } else { Completion::DONE })
    }

    /// In a cluster, every live node has the change when this returns.
    fn alter<R>(self: &Arc<Self>, change: impl FnOnce(&mut Alteration<'_>) -> Result<R>) -> Result<(R, Completion)> {
        let (result, completion) = self.alter_always(|alteration| match alteration.topology.is_deleted {
            true => Err(Error::UnknownVhost(self.name.to_string())),
            false => Ok((change(alteration)?, alteration.referral.take())),
        });
        let (result, referral) = result?;
        if let Some(cluster) = self.cluster() {
            match referral {
                Some((Home::Group(_), request)) => cluster.agree(request, &self.node)?,
                Some((home, request)) => drop(cluster.call(home, request, &self.node)?),
                None => {}
            }
            cluster.spread(&self.node);
        }
        Ok((result, completion))
    }

    fn check_unreserved(&self, kind: &'static str, name: &str) -> Result<()> {
        if name.starts_with(RESERVED_PREFIX) { Err(Error::ReservedName(self.resource(kind, name))) } else { Ok(()) }
    }

    pub fn binding_count(&self) -> usize {
        self.topology.lock().routes.len()
    }

    pub fn admit(&self, account: &Account) -> Result<()> {
        match account.rights().admit_to(&self.name) {
            true => Ok(()),
            false => Err(Error::VhostRefused { vhost: self.name.to_string(), user: account.name.to_string() }),
        }
    }

    /// Refuses one more, if the vhost or the user has its limit of them, or the broker has no room.
    pub fn check_limit(&self, what: Counted, account: Option<&Account>) -> Result<()> {
        self.node.admit_growth()?;
        self.usage.check(what, self.spec.read().limits, "vhost", &self.name)?;
        account.map_or(Ok(()), |account| account.check_limit(what))
    }

    pub fn delete(self: &Arc<Self>) -> Completion {
        let deleted = self.alter_always(|alteration| {
            alteration.topology.is_deleted = true;
            self.queues_with_unlisted().iter().for_each(|queue| alteration.delete_queue(queue));
            alteration.remove_exchanges(self.exchanges());
            for policy in self.policies() {
                alteration.remove_policy(&policy.name);
            }
            alteration.edits.push(Edit::remove(self.id));
        });
        self.dissolve();
        deleted.1
    }

    /// Lets go of everything, since queues and routes point back here.
    pub fn dissolve(&self) {
        let topology =
            std::mem::replace(&mut *self.topology.lock(), Topology { is_deleted: true, ..Topology::default() });
        topology.routes.values().for_each(|route| route.source.replace_route(Some(route), None));
        self.queues.clear();
    }
}

impl Alteration<'_> {
    /// In a cluster, leaves a change to stored definitions to their group. Returns whether it does.
    fn refer(&mut self, is_stored: bool, request: impl FnOnce() -> Request) -> bool {
        let is_referred = is_stored && self.vhost.cluster().is_some();
        self.referral = is_referred.then(|| (Home::Group(crate::replica::DEFINITIONS), request()));
        is_referred
    }

    /// Tells the other nodes of a change to a queue, if that is here.
    fn announce(&self, queue: &Queue, notice: impl FnOnce() -> Notice) {
        if let Some(cluster) = self.vhost.cluster().filter(|_| queue.home().is_none()) {
            cluster.announce(notice(), &self.vhost.node);
        }
    }

    fn log(&mut self) {
        if !self.edits.is_empty() && self.vhost.id != SCRATCH {
            self.is_durable = true;
            self.topology.last_defined = self.vhost.node.define(std::mem::take(&mut self.edits));
        }
    }
}

/// A queue that a set finds by its name, which is then stored once.
struct ByName(Arc<Queue>);

impl Borrow<str> for ByName {
    fn borrow(&self) -> &str {
        self.0.name()
    }
}

impl Hash for ByName {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.name().hash(hasher);
    }
}

impl PartialEq for ByName {
    fn eq(&self, other: &ByName) -> bool {
        self.0.name() == other.0.name()
    }
}

impl Eq for ByName {}
