//! Declaring, finding and deleting queues.

use super::{Actor, Alteration, ByName, Vhost};
use crate::access::{Account, Action, Counted, Principal, Rights, Usage};
use crate::arguments::Comparison;
use crate::catalog::{Definition, Edit, Id};
use crate::clock::NEVER;
use crate::cluster::{Answer, Home, Notice, Request};
use crate::queue::{DEFINING_ARGUMENTS, Origins, Queue, Rules, State};
use crate::{Completion, DeleteIf, Error, QueueInfo, QueueRole, QueueSpec, Result, Value};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// What a declaration does about a queue of the same name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfPresent {
    Compare,
    Accept,
}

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

    fn list_queue(&self, queue: Arc<Queue>) {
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

    /// `may_be_reserved` is for names that the broker chose.
    pub fn declare_queue(
        self: &Arc<Self>,
        mut spec: QueueSpec,
        if_present: IfPresent,
        may_be_reserved: bool,
        client: Option<Actor<'_>>,
    ) -> Result<(Arc<Queue>, QueueInfo)> {
        let can_be_quorum = spec.durable && !spec.exclusive && !spec.auto_delete && spec.role == QueueRole::Plain;
        if can_be_quorum
            && spec.arguments.get("x-queue-type").is_none()
            && self.spec.read().defaults_to_quorum
            && self.find_queue(&spec.name).is_none_or(|current| current.nature.stores_all)
        {
            spec.arguments.set("x-queue-type", Value::text("quorum"));
        }
        let rules = self.rules_of(&spec)?;
        let is_stored = spec.durable && !spec.exclusive;
        let mut hold = None;
        loop {
            if let Some(current) = self.listed_queue(&spec.name) {
                let Some(mut info) = self.describe_or_retire(&current)? else { continue };
                current.check_user(client)?;
                // Or another user could lie in wait with a plain queue of the session's name.
                if let Some(client) = client.filter(|_| spec.role == QueueRole::Session) {
                    current.check_creator(client.principal)?;
                }
                if if_present == IfPresent::Compare {
                    self.check_equivalent_queue(&spec, &rules, &current)?;
                }
                ((), info.completion) = self.alter(|alteration| {
                    alteration.is_durable = current.nature.is_stored;
                    Ok(())
                })?;
                return Ok((current, info));
            }
            if !may_be_reserved {
                self.check_unreserved("queue", &spec.name)?;
                // No two nodes make the same generated name, or the queue of the same client id.
                if hold.is_none() && self.cluster().is_some() && !is_stored && spec.role != QueueRole::Session {
                    hold = Some(self.node.hold(self.id, &spec.name)?);
                }
            }
            let id = self.node.new_id();
            let (added, completion) = self.alter(|alteration| alteration.declare_queue(id, &rules, &spec, client))?;
            if let Some(queue) = added.or_else(|| self.listed_queue(&spec.name).filter(|queue| queue.id == id)) {
                return Ok((queue, QueueInfo { name: spec.name, is_new: true, ready: 0, consumers: 0, completion }));
            }
        }
    }

    fn check_equivalent_queue(&self, received: &QueueSpec, rules: &Rules, current: &Queue) -> Result<()> {
        if received.exclusive != current.spec.exclusive {
            return Err(Error::Locked(current.resource()));
        }
        let compare = Comparison { resource: &|| current.resource() };
        let kind = |is_quorum| if is_quorum { "quorum" } else { "classic" };
        compare.field("durable", received.durable, current.spec.durable)?;
        compare.field("auto_delete", received.auto_delete, current.spec.auto_delete)?;
        compare.field("x-queue-type", kind(rules.is_quorum), kind(current.nature.stores_all))?;
        compare.arguments(&DEFINING_ARGUMENTS, &received.arguments, &current.arguments())
    }

    pub fn set_queue_expiry(
        self: &Arc<Self>,
        name: &str,
        expires: Option<u64>,
        client: Option<Actor<'_>>,
    ) -> Result<Completion> {
        let changed = self.alter(|alteration| {
            let queue = self.queue_for(name, client)?;
            alteration.is_durable = queue.nature.is_stored;
            let revised = || Request::Revise(queue.definition(expires));
            if queue.expires() != expires && !alteration.refer(queue.nature.is_stored, revised) {
                alteration.set_expiry(&queue, expires);
            }
            Ok(())
        });
        Ok(changed?.1)
    }

    pub fn delete_queue(
        self: &Arc<Self>,
        name: &str,
        only: DeleteIf,
        client: Option<Actor<'_>>,
    ) -> Result<(u64, Completion)> {
        let queue = match self.queue_for(name, client) {
            Err(Error::NotFound(_)) => return Ok((0, Completion::DONE)),
            found => found?,
        };
        let count = match queue.ask(Request::Delete(queue.id, only), |queue| queue.delete_here(only))? {
            Answer::InUse => return Err(Error::InUse(queue.resource())),
            Answer::NotEmpty => return Err(Error::NotEmpty(queue.resource())),
            answer => answer.count(),
        };
        Ok((count, self.retire(&queue)?))
    }

    /// Counts as a use of the queue. If it turns out to be deleted, it is removed here too.
    pub fn describe_or_retire(self: &Arc<Self>, queue: &Arc<Queue>) -> Result<Option<QueueInfo>> {
        let Answer::Counts { ready, consumers } = queue.ask(Request::Touch(queue.id), Queue::touch_here)? else {
            return self.retire(queue).map(|_unawaited| None);
        };
        Ok(Some(QueueInfo { name: queue.name().into(), is_new: false, ready, consumers, completion: Completion::DONE }))
    }

    /// Removes what is left of a queue that is deleted at its home.
    fn retire(self: &Arc<Self>, queue: &Arc<Queue>) -> Result<Completion> {
        let retired = self.alter(|alteration| {
            alteration.is_durable = queue.nature.is_stored;
            if !alteration.refer(queue.nature.is_stored, || Request::Define(vec![Edit::remove(queue.id)])) {
                alteration.delete_queue(queue);
            }
            Ok(())
        });
        Ok(retired?.1)
    }

    /// The same if it has deleted itself, with no wait for other nodes.
    pub fn reap(self: &Arc<Self>, queue: &Arc<Queue>) {
        match queue.home() {
            _ if !queue.is_deleted() => {}
            Some(Home::Group(_)) => self.node.clustered().undefine_soon(queue.id, &self.node),
            _ => drop(self.alter_always(|alteration| alteration.remove_queue(queue))),
        }
    }

    pub fn delete_queues_of(self: &Arc<Self>, owner: Id) {
        let _unawaited = self.alter_always(|alteration| {
            let owned = alteration.topology.exclusive_queues.range((owner, 0)..(owner + 1, 0));
            for queue in owned.map(|(_, queue)| queue.clone()).collect::<Vec<_>>() {
                alteration.delete_queue(&queue);
            }
        });
    }
}

fn definition(id: Id, vhost: &Vhost, spec: QueueSpec, creator: Option<&Arc<Account>>) -> Edit {
    let creator = creator.map(|account| account.name.to_string());
    Edit::define(id, &Definition::Queue { vhost: vhost.id, spec, creator })
}

impl Queue {
    fn definition(&self, expires: Option<u64>) -> Edit {
        let spec = QueueSpec { arguments: self.arguments_with(expires), ..self.spec.clone() };
        definition(self.id, &self.vhost, spec, self.creator.as_ref())
    }

    fn check_user(&self, client: Option<Actor<'_>>) -> Result<()> {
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
    fn check_creator(&self, principal: &Principal) -> Result<()> {
        let is_own = self.creator.as_ref().is_none_or(|creator| creator.name == principal.account.name);
        if is_own || principal.client_id.get().is_none() && principal.account.rights().has_tag("administrator") {
            return Ok(());
        }
        Err(Error::AccessRefused(format!("{} belongs to another user's session", self.resource()).into()))
    }

    /// The counts that it is in.
    fn usages(&self) -> impl Iterator<Item = &Usage> {
        let usages = std::iter::once(&self.vhost.usage).chain(self.creator.iter().map(|account| &account.usage));
        usages.filter(|_| self.spec.role != QueueRole::Delay)
    }
}

impl Alteration<'_> {
    /// Returns the queue, unless it is referred, or another has taken the name.
    fn declare_queue(
        &mut self,
        id: Id,
        rules: &Rules,
        spec: &QueueSpec,
        client: Option<Actor<'_>>,
    ) -> Result<Option<Arc<Queue>>> {
        let (vhost, creator) = (self.vhost, client.map(|client| &client.principal.account));
        if vhost.listed_queue(&spec.name).is_some() {
            return Ok(None);
        }
        if spec.role != QueueRole::Delay {
            vhost.check_limit(Counted::Queues, creator.map(|account| &**account))?;
        }
        if self.refer(spec.durable && !spec.exclusive, || {
            Request::Define(vec![definition(id, vhost, spec.clone(), creator)])
        }) {
            return Ok(None);
        }
        let owner = client.filter(|_| spec.exclusive).map(|client| client.connection);
        Ok(Some(self.add_queue(
            id,
            rules.clone(),
            spec.clone(),
            Origins { owner, creator: creator.cloned(), node: None },
        )))
    }

    pub(super) fn add_queue(&mut self, id: Id, rules: Rules, spec: QueueSpec, origins: Origins) -> Arc<Queue> {
        let vhost = self.vhost;
        let queue = Arc::new(Queue::new(id, spec, rules, origins, vhost.clone(), None));
        if queue.nature.is_stored {
            self.edits.push(queue.definition(queue.expires()));
            // Before anyone can find it, so that a message that is safe is in a queue that is.
            self.log();
        }
        self.topology.exclusive_queues.extend(queue.owner().map(|owner| ((owner, queue.id), queue.clone())));
        if vhost.policy_of_queue(&queue).is_some() {
            vhost.govern_queue(&queue);
        }
        vhost.list_queue(queue.clone());
        self.announce(&queue, || queue.notice());
        queue.touch_here();
        queue
    }

    pub(super) fn set_expiry(&mut self, queue: &Arc<Queue>, expires: Option<u64>) {
        queue.expires.store(expires.unwrap_or(NEVER), Ordering::Relaxed);
        self.vhost.govern_queue(queue);
        self.edits.extend(queue.nature.is_stored.then(|| queue.definition(expires)));
    }

    pub(super) fn delete_queue(&mut self, queue: &Arc<Queue>) {
        queue.run(State::delete);
        self.remove_queue(queue);
    }

    fn remove_queue(&mut self, queue: &Arc<Queue>) {
        let was_listed = self.vhost.queues.remove_if(queue.name(), |found| Arc::ptr_eq(&found.0, queue)).is_some();
        if !self.vhost.cluster().map_or(was_listed, |cluster| cluster.queues.remove(&queue.id).is_some()) {
            return;
        }
        self.announce(queue, || Notice::Gone(queue.id));
        self.edits.extend(queue.nature.is_stored.then(|| Edit::remove(queue.id)));
        queue.usages().for_each(|usage| usage.remove(Counted::Queues));
        self.topology.exclusive_queues.remove(&(queue.owner().unwrap_or(0), queue.id));
        let (has_outgoing, shed) = queue.read(|state| (state.has_outgoing(), state.counters.shed));
        self.vhost.node.shed_earlier.fetch_add(shed, Ordering::Relaxed);
        if has_outgoing {
            self.topology.departed.retain(|queue| queue.read(State::has_outgoing));
            self.topology.departed.push(queue.clone());
        }
        let routes: Vec<_> = self.topology.routes_to(queue.id).collect();
        let unused = routes.iter().filter_map(|route| self.remove_route(route)).collect();
        self.remove_exchanges(unused);
    }
}
