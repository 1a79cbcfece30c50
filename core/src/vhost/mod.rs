//! A virtual host: its exchanges, queues, bindings and retained messages.

mod bindings;
mod claims;
mod exchanges;
mod queues;
mod replies;
mod retained;

pub(crate) use queues::{DELAY_QUEUE, IfPresent};
pub(crate) use retained::Retained;

use crate::catalog::{Edit, Id};
use crate::node::Node;
use crate::queue::Queue;
use crate::routing::{Exchange, Route};
use crate::store::Position;
use crate::{Completion, Error, Resource, Result};
use claims::Claims;
use dashmap::{DashMap, DashSet};
use foldhash::fast::RandomState;
use parking_lot::{Mutex, MutexGuard};
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

const RESERVED_PREFIX: &str = "amq.";

pub(crate) struct Vhost {
    pub id: Id,
    pub name: String,
    pub node: Arc<Node>,
    exchanges: DashMap<String, Arc<Exchange>, RandomState>,
    queues: DashSet<ByName, RandomState>,
    /// Held for every change to the above. Publishing never takes it.
    topology: Mutex<Topology>,
    pub retained: Retained,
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
}

/// One change to the topology, with all that follows from it. It reaches the log as one record.
struct Alteration<'a> {
    vhost: &'a Arc<Vhost>,
    topology: MutexGuard<'a, Topology>,
    edits: Vec<Edit>,
    /// Whether the answer speaks of something durable.
    is_durable: bool,
}

impl Vhost {
    pub fn new(id: Id, name: String, node: Arc<Node>, retained: Retained) -> Arc<Vhost> {
        let (exchanges, queues, topology, claims) = Default::default();
        let vhost = Arc::new(Vhost { id, name, node, exchanges, queues, topology, retained, claims });
        vhost.add_built_in_exchanges();
        vhost
    }

    pub fn resource(&self, kind: &'static str, name: &str) -> Box<Resource> {
        Box::new(Resource { kind, name: name.into(), vhost: self.name.clone() })
    }

    fn alter_always<R>(self: &Arc<Self>, change: impl FnOnce(&mut Alteration<'_>) -> R) -> (R, Completion) {
        let mut alteration =
            Alteration { vhost: self, topology: self.topology.lock(), edits: Vec::new(), is_durable: false };
        let result = change(&mut alteration);
        alteration.log();
        (result, if alteration.is_durable { Completion(alteration.topology.last_defined) } else { Completion::DONE })
    }

    fn alter<R>(self: &Arc<Self>, change: impl FnOnce(&mut Alteration<'_>) -> Result<R>) -> Result<(R, Completion)> {
        let (result, completion) = self.alter_always(change);
        result.map(|result| (result, completion))
    }

    fn check_unreserved(&self, kind: &'static str, name: &str) -> Result<()> {
        if name.starts_with(RESERVED_PREFIX) { Err(Error::ReservedName(self.resource(kind, name))) } else { Ok(()) }
    }

    pub fn binding_count(&self) -> usize {
        self.topology.lock().routes.len()
    }

    /// Lets go of everything, since queues and routes point back here.
    pub fn dissolve(&self) {
        let topology = std::mem::take(&mut *self.topology.lock());
        topology.routes.values().for_each(|route| route.source.replace_route(Some(route), None));
        self.queues.clear();
    }
}

impl Alteration<'_> {
    fn log(&mut self) {
        if !self.edits.is_empty() {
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
