//! Declaring queues, and changing their expiry.

use super::{Actor, Alteration, Vhost};
use crate::access::{Account, Counted};
use crate::arguments::Comparison;
use crate::catalog::{Definition, Edit, Id};
use crate::clock::NEVER;
use crate::cluster::Request;
use crate::queue::{DEFINING_ARGUMENTS, Origins, Queue, Rules};
use crate::{Completion, Error, QueueInfo, QueueRole, QueueSpec, Result, Value};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// What a declaration does about a queue of the same name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfPresent {
    Compare,
    Accept,
}

impl Vhost {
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
        queue.run(|state, effects| state.touch(vhost.node.clock.now(), effects));
        queue
    }

    pub(super) fn set_expiry(&mut self, queue: &Arc<Queue>, expires: Option<u64>) {
        queue.expires.store(expires.unwrap_or(NEVER), Ordering::Relaxed);
        self.vhost.govern_queue(queue);
        self.edits.extend(queue.nature.is_stored.then(|| queue.definition(expires)));
    }
}
