//! Declaring, finding and deleting queues.

use super::{Alteration, ByName, Vhost};
use crate::arguments::Comparison;
use crate::catalog::{Definition, Edit, Id};
use crate::queue::{DEFINING_ARGUMENTS, Queue, Rules, State};
use crate::{Completion, DeleteIf, Error, QueueInfo, QueueRole, QueueSpec, Result, Value};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// Where a vhost's delayed messages wait.
pub(crate) const DELAY_QUEUE: &str = "amq.delayed";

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
    pub fn queue_for(&self, name: &str, client: Option<Id>) -> Result<Arc<Queue>> {
        let queue = self.find_queue(name).ok_or_else(|| Error::NotFound(self.resource("queue", name)))?;
        if queue.owner.zip(client).is_some_and(|(owner, client)| owner != client) {
            return Err(Error::Locked(queue.resource()));
        }
        Ok(queue)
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
    pub fn restore_queue(self: &Arc<Self>, id: Id, spec: QueueSpec, state: Option<State>) -> Result<()> {
        let rules = self.rules_of(&spec)?;
        self.queues.insert(ByName(Arc::new(Queue::new(id, spec, rules, None, self.clone(), state))));
        Ok(())
    }

    /// `may_be_reserved` is for names that the broker chose.
    pub fn declare_queue(
        self: &Arc<Self>,
        spec: QueueSpec,
        if_present: IfPresent,
        may_be_reserved: bool,
        client: Option<Id>,
    ) -> Result<(Arc<Queue>, QueueInfo)> {
        let rules = self.rules_of(&spec)?;
        let ((queue, mut info), completion) = self.alter(|alteration| {
            let current = self.queues.get(spec.name.as_str()).map(|found| found.0.clone());
            if let Some(current) = current {
                if let Some(info) = current.touch() {
                    self.queue_for(&spec.name, client)?;
                    if if_present == IfPresent::Compare {
                        self.check_equivalent_queue(&spec, &rules, &current, client)?;
                    }
                    alteration.is_durable = current.nature.is_stored;
                    return Ok((current, info));
                }
                alteration.remove_queue(&current);
            }
            if !may_be_reserved {
                self.check_unreserved("queue", &spec.name)?;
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

    fn check_equivalent_queue(
        &self,
        received: &QueueSpec,
        rules: &Rules,
        current: &Queue,
        client: Option<Id>,
    ) -> Result<()> {
        if received.exclusive != current.spec.exclusive || current.owner.is_some() && client.is_none() {
            return Err(Error::Locked(current.resource()));
        }
        let compare = Comparison { resource: &|| current.resource() };
        let kind = |is_quorum| if is_quorum { "quorum" } else { "classic" };
        compare.field("durable", received.durable, current.spec.durable)?;
        compare.field("auto_delete", received.auto_delete, current.spec.auto_delete)?;
        compare.field("x-queue-type", kind(rules.is_quorum), kind(current.nature.stores_all))?;
        compare.arguments(&DEFINING_ARGUMENTS, &received.arguments, &current.spec.arguments)
    }

    /// A queue whose messages are published when they are due. Any but [`DELAY_QUEUE`] goes once it is empty.
    pub fn delay_queue(self: &Arc<Self>, name: &str) -> Result<Arc<Queue>> {
        /// Long enough for its maker to put a message in.
        const LINGER: u32 = 1000;
        let is_temporary = name != DELAY_QUEUE;
        if let Some(queue) = self.find_queue(name).filter(|_| !is_temporary) {
            return Ok(queue);
        }
        let arguments = is_temporary.then_some(("x-expires", Value::U32(LINGER))).into_iter().collect();
        let spec =
            QueueSpec { name: name.into(), durable: true, role: QueueRole::Delay, arguments, ..Default::default() };
        let (queue, _) = self.declare_queue(spec, IfPresent::Accept, true, None)?;
        if queue.spec.role == QueueRole::Delay { Ok(queue) } else { Err(Error::InUse(queue.resource())) }
    }

    pub fn set_queue_expiry(
        self: &Arc<Self>,
        name: &str,
        expires: Option<u64>,
        client: Option<Id>,
    ) -> Result<Completion> {
        let changed = self.alter(|alteration| {
            let queue = self.queue_for(name, client)?;
            alteration.is_durable = queue.nature.is_stored;
            let rules = queue.read(|state| state.rules().clone());
            if rules.expires == expires {
                return Ok(());
            }
            let mut spec = queue.spec.clone();
            spec.arguments.remove("x-expires");
            expires.into_iter().for_each(|expires| spec.arguments.set("x-expires", Value::U64(expires)));
            self.rules_of(&spec)?;
            let rules = Rules { expires, ..Rules::clone(&rules) }.shared();
            queue.run(|state, effects| state.set_rules(rules, self.node.clock.now(), effects));
            alteration.edits.extend(
                queue.nature.is_stored.then(|| Edit::define(queue.id, &Definition::Queue { vhost: self.id, spec })),
            );
            Ok(())
        });
        Ok(changed?.1)
    }

    pub fn delete_queue(self: &Arc<Self>, name: &str, only: DeleteIf, client: Option<Id>) -> Result<(u64, Completion)> {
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
                queue.run(State::delete);
                alteration.remove_queue(&queue);
            }
        });
    }
}

impl Queue {
    /// Counts as a use, and describes the queue unless it is deleted.
    pub fn touch(self: &Arc<Self>) -> Option<QueueInfo> {
        let (counts, _) = self.run(|state, effects| {
            state.touch(self.vhost.node.clock.now(), effects);
            (!state.is_deleted()).then(|| (state.ready_count(), state.consumer_count()))
        });
        let (ready, consumers) = counts?;
        Some(QueueInfo { name: self.name().into(), is_new: false, ready, consumers, completion: Completion::DONE })
    }
}

impl Alteration<'_> {
    fn add_queue(&mut self, spec: QueueSpec, rules: Rules, client: Option<Id>) -> Arc<Queue> {
        let vhost = self.vhost;
        let owner = client.filter(|_| spec.exclusive);
        let queue = Arc::new(Queue::new(vhost.node.new_id(), spec, rules, owner, vhost.clone(), None));
        if queue.nature.is_stored {
            self.edits.push(Edit::define(queue.id, &Definition::Queue { vhost: vhost.id, spec: queue.spec.clone() }));
            // Before anyone can find it, so that a message that is safe is in a queue that is.
            self.log();
        }
        self.topology.exclusive_queues.extend(owner.map(|owner| ((owner, queue.id), queue.clone())));
        vhost.queues.insert(ByName(queue.clone()));
        queue.touch();
        queue
    }

    fn remove_queue(&mut self, queue: &Arc<Queue>) {
        if self.vhost.queues.remove_if(queue.name(), |found| Arc::ptr_eq(&found.0, queue)).is_none() {
            return;
        }
        self.edits.extend(queue.nature.is_stored.then(|| Edit::remove(queue.id)));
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
