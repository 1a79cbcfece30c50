//! Declaring, finding and deleting queues.

use super::{Actor, Alteration, ByName, Vhost};
use crate::access::{Account, Action, Counted, Principal, Usage};
use crate::arguments::Comparison;
use crate::catalog::{Definition, Edit, Id};
use crate::clock::NEVER;
use crate::queue::{DEFINING_ARGUMENTS, Queue, Rules, State};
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

    /// A queue that `client` may use.
    pub fn queue_for(&self, name: &str, client: Option<Actor<'_>>) -> Result<Arc<Queue>> {
        let queue = self.find_queue(name).ok_or_else(|| Error::NotFound(self.resource("queue", name)))?;
        let Some(Actor { connection, principal, is_operator: false }) = client else { return Ok(queue) };
        if queue.owner.is_some_and(|owner| owner != connection) {
            return Err(Error::Locked(queue.resource()));
        }
        if matches!(queue.spec.role, QueueRole::Session | QueueRole::Delay) {
            queue.check_creator(principal)?;
        }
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

    fn rules_of(&self, spec: &QueueSpec) -> Result<Rules> {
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
        self.list_queue(Arc::new(Queue::new(id, spec, rules, None, creator, self.clone(), state)));
        Ok(())
    }

    fn list_queue(&self, queue: Arc<Queue>) {
        queue.usages().for_each(|usage| usage.add(Counted::Queues));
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
        let ((queue, mut info), completion) = self.alter(|alteration| {
            let current = self.queues.get(spec.name.as_str()).map(|found| found.0.clone());
            if let Some(current) = current {
                if let Some(info) = current.touch() {
                    self.queue_for(&spec.name, client)?;
                    // Or another user could lie in wait with a plain queue of the session's name.
                    if let Some(client) = client.filter(|_| spec.role == QueueRole::Session) {
                        current.check_creator(client.principal)?;
                    }
                    if if_present == IfPresent::Compare {
                        self.check_equivalent_queue(&spec, &rules, &current)?;
                    }
                    alteration.is_durable = current.nature.is_stored;
                    return Ok((current, info));
                }
                alteration.remove_queue(&current);
            }
            if !may_be_reserved {
                self.check_unreserved("queue", &spec.name)?;
            }
            if spec.role != QueueRole::Delay {
                self.check_limit(Counted::Queues, client.map(|client| &*client.principal.account))?;
            }
            let queue = alteration.add_queue(spec, rules, client);
            let info = QueueInfo {
                name: queue.name().into(),
                is_new: true,
                ready: 0,
                consumers: 0,
                completion: Completion::DONE,
            };
            Ok((queue, info))
        })?;
        info.completion = completion;
        Ok((queue, info))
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
            let expires = expires.unwrap_or(NEVER);
            if queue.expires.swap(expires, Ordering::Relaxed) != expires {
                self.govern_queue(&queue);
                alteration.edits.extend(queue.nature.is_stored.then(|| queue.definition()));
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
        self.alter(|alteration| {
            let queue = match self.queue_for(name, client) {
                Err(Error::NotFound(_)) => return Ok(0),
                found => found?,
            };
            let (count, _) = queue.run(|state, effects| match state.ready_count() {
                _ if only.unused && state.consumer_count() > 0 => Err(Error::InUse(queue.resource())),
                1.. if only.empty => Err(Error::NotEmpty(queue.resource())),
                count => {
                    state.delete(effects);
                    Ok(count)
                }
            });
            count.inspect(|_| alteration.remove_queue(&queue))
        })
    }

    /// Removes what is left of a queue, if it has deleted itself.
    pub fn reap(self: &Arc<Self>, queue: &Arc<Queue>) {
        if queue.is_deleted() {
            let _unawaited = self.alter_always(|alteration| alteration.remove_queue(queue));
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

impl Queue {
    fn definition(&self) -> Edit {
        let spec = QueueSpec { arguments: self.arguments(), ..self.spec.clone() };
        let creator = self.creator.as_ref().map(|account| account.name.to_string());
        Edit::define(self.id, &Definition::Queue { vhost: self.vhost.id, spec, creator })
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

    /// Counts as a use, and describes the queue unless it is deleted.
    pub fn touch(self: &Arc<Self>) -> Option<QueueInfo> {
        let (counts, _) = self.run(|state, effects| {
            state.touch(self.vhost.node.clock.now(), effects);
            (!state.is_deleted()).then(|| {
                (
                    state.ready_count() + if self.spec.role == QueueRole::Delay { state.outgoing_count() } else { 0 },
                    state.consumer_count(),
                )
            })
        });
        let (ready, consumers) = counts?;
        Some(QueueInfo { name: self.name().into(), is_new: false, ready, consumers, completion: Completion::DONE })
    }
}

impl Alteration<'_> {
    fn add_queue(&mut self, spec: QueueSpec, rules: Rules, client: Option<Actor<'_>>) -> Arc<Queue> {
        let vhost = self.vhost;
        let owner = client.filter(|_| spec.exclusive).map(|client| client.connection);
        let creator = client.map(|client| client.principal.account.clone());
        let queue = Arc::new(Queue::new(vhost.node.new_id(), spec, rules, owner, creator, vhost.clone(), None));
        if queue.nature.is_stored {
            self.edits.push(queue.definition());
            // Before anyone can find it, so that a message that is safe is in a queue that is.
            self.log();
        }
        self.topology.exclusive_queues.extend(owner.map(|owner| ((owner, queue.id), queue.clone())));
        if vhost.policy_of_queue(&queue).is_some() {
            vhost.govern_queue(&queue);
        }
        vhost.list_queue(queue.clone());
        queue.touch();
        queue
    }

    pub(super) fn delete_queue(&mut self, queue: &Arc<Queue>) {
        queue.run(State::delete);
        self.remove_queue(queue);
    }

    fn remove_queue(&mut self, queue: &Arc<Queue>) {
        if self.vhost.queues.remove_if(queue.name(), |found| Arc::ptr_eq(&found.0, queue)).is_none() {
            return;
        }
        self.edits.extend(queue.nature.is_stored.then(|| Edit::remove(queue.id)));
        queue.usages().for_each(|usage| usage.remove(Counted::Queues));
        self.topology.exclusive_queues.remove(&(queue.owner.unwrap_or(0), queue.id));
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
