//! Listing and finding queues, and who may use them.

use super::{Actor, ByName, Vhost};
use crate::access::{Account, Action, Counted, Principal, Rights, Usage};
use crate::catalog::Id;
use crate::cluster::Home;
use crate::queue::{Origins, Queue, Rules, State};
use crate::{Error, QueueRole, QueueSpec, Result};
use std::sync::Arc;

impl Vhost {
    #[inline]
    pub fn find_queue(&self, name: &str) -> Option<Arc<Queue>> {
        self.queues.get(name).filter(|found| !found.0.is_deleted()).map(|found| found.0.clone())
    }

    /// Even one that has deleted itself, and is yet to be removed.
    pub(super) fn listed_queue(&self, name: &str) -> Option<Arc<Queue>> {
        self.queues.get(name).map(|found| found.0.clone())
    }

    /// A queue that `client` may use.
    pub fn queue_for(&self, name: &str, client: Option<Actor<'_>>) -> Result<Arc<Queue>> {
        let queue = self.find_queue(name).ok_or_else(|| Error::NotFound(self.resource("queue", name)))?;
        queue.check_user(client)?;
        Ok(queue)
    }

    /// What it takes to go on reading from a queue. A subscriber's stands for a subscription to its exchanges.
    pub fn check_sources(&self, queue: &Queue, principal: &Principal) -> Result<()> {
        let routes = if queue.spec.role.is_subscriber() { self.routes_to(queue.id) } else { Vec::new() };
        routes.iter().try_for_each(|route| principal.check_exchange(Action::Read, route.source.name()))
    }

    pub fn queues(&self) -> Vec<Arc<Queue>> {
        self.queues.iter().map(|found| found.0.clone()).collect()
    }

    /// Every queue that may refer to something in the log.
    pub fn queues_with_departed(&self) -> Vec<Arc<Queue>> {
        let mut topology = self.topology.lock();
        topology.departed.retain(|queue| queue.read(State::has_outgoing));
        [self.queues(), topology.departed.clone()].concat()
    }

    /// Also those on other nodes that share their name with a listed one.
    pub(super) fn queues_with_unlisted(&self) -> Vec<Arc<Queue>> {
        let Some(cluster) = self.cluster() else { return self.queues() };
        cluster.queues.iter().filter(|queue| queue.vhost.id == self.id).map(|queue| queue.clone()).collect()
    }

    pub fn account_of(&self, creator: Option<String>) -> Option<Arc<Account>> {
        creator
            .map(|name| self.node.accounts.find(&name).unwrap_or_else(|| Account::unlisted(&name, Rights::default())))
    }

    pub(super) fn rules_of(&self, spec: &QueueSpec) -> Result<Rules> {
        Rules::read(spec, &spec.arguments).map_err(|invalid| invalid.of(self.resource("queue", &spec.name)))
    }

    /// Adds a queue whose definition needs no storing.
    pub fn restore_queue(
        self: &Arc<Self>,
        id: Id,
        spec: QueueSpec,
        creator: Option<Arc<Account>>,
        state: Option<State>,
    ) -> Result<()> {
        let rules = self.rules_of(&spec)?;
        self.list_queue(Arc::new(Queue::new(
            id,
            spec,
            rules,
            Origins { creator, ..Origins::default() },
            self.clone(),
            state,
        )));
        Ok(())
    }

    pub(super) fn list_queue(&self, queue: Arc<Queue>) {
        queue.usages().for_each(|usage| usage.add(Counted::Queues));
        self.cluster().inspect(|cluster| drop(cluster.queues.insert(queue.id, queue.clone())));
        // Two nodes that had no link can each have a queue of one name. Bindings reach both, and the name this node's.
        match self.listed_queue(queue.name()) {
            Some(namesake) if !matches!(namesake.home(), Some(Home::Node(_))) => return,
            Some(_) => drop(self.queues.remove(queue.name())),
            None => {}
        }
        self.queues.insert(ByName(queue));
    }
}

impl Queue {
    pub(super) fn check_user(&self, client: Option<Actor<'_>>) -> Result<()> {
        let Some(Actor { connection, principal, is_operator: false }) = client else { return Ok(()) };
        if self.owner().is_some_and(|owner| owner != connection) {
            return Err(Error::Locked(self.resource()));
        }
        if matches!(self.spec.role, QueueRole::Session | QueueRole::Delay) {
            self.check_creator(principal)
        } else {
            Ok(())
        }
    }

    /// A session is closed to other users, whatever their permissions. An administrator can reach it as a queue, but
    /// not by taking its client id.
    pub(super) fn check_creator(&self, principal: &Principal) -> Result<()> {
        let is_own = self.creator.as_ref().is_none_or(|creator| creator.name == principal.account.name);
        if is_own || principal.client_id.get().is_none() && principal.account.rights().has_tag("administrator") {
            return Ok(());
        }
        Err(Error::AccessRefused(format!("{} belongs to another user's session", self.resource()).into()))
    }

    /// The counts that it is in.
    pub(super) fn usages(&self) -> impl Iterator<Item = &Usage> {
        let usages = std::iter::once(&self.vhost.usage).chain(self.creator.iter().map(|account| &account.usage));
        usages.filter(|_| self.spec.role != QueueRole::Delay)
    }
}
