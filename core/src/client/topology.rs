//! A channel's operations on exchanges, queues and bindings.

use super::Channel;
use crate::Action::{Configure, Read};
use crate::cluster::{Answer, Request};
use crate::pressure::Level;
use crate::queue::{Queue, State};
use crate::vhost::{Actor, IfPresent, Vhost};
use crate::{
    Binding, Bound, Completion, DeleteIf, Error, ExchangeSpec, QueueInfo, QueueRole, QueueSpec, Result, random_token,
};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

impl Channel {
    /// Catches up, and returns the vhost and the client that acts in it.
    pub(super) fn vhost(&mut self) -> (&Arc<Vhost>, Option<Actor<'_>>) {
        self.catch_up();
        (&self.connection.vhost, Some(self.connection.actor()))
    }

    pub fn declare_exchange(&mut self, spec: ExchangeSpec) -> Result<Completion> {
        self.connection.permit_declaring_exchange(&spec)?;
        self.vhost().0.declare_exchange(spec)
    }

    pub fn inspect_exchange(&mut self, name: &str) -> Result<()> {
        if name.is_empty() { Err(Error::DefaultExchange) } else { self.vhost().0.exchange(name).map(drop) }
    }

    pub fn delete_exchange(&mut self, name: &str, if_unused: bool) -> Result<Completion> {
        self.connection.principal().check_exchange(Configure, name)?;
        self.vhost().0.delete_exchange(name, if_unused)
    }

    /// Makes the queue, or checks that the one that exists is equivalent. An empty name gets `amq.gen-…`.
    pub fn declare_queue(&mut self, spec: QueueSpec) -> Result<QueueInfo> {
        if spec.name.is_empty() {
            return self.generate_queue(QueueSpec { name: "amq.gen-".into(), ..spec });
        }
        self.add_queue(spec, IfPresent::Compare, false)
    }

    /// Makes the queue, or takes the one that exists as it is.
    pub fn ensure_queue(&mut self, spec: QueueSpec) -> Result<QueueInfo> {
        self.add_queue(spec, IfPresent::Accept, false)
    }

    /// Makes a queue whose name is `spec.name` (which may be reserved) and 22 characters that can't be guessed.
    pub fn generate_queue(&mut self, spec: QueueSpec) -> Result<QueueInfo> {
        self.add_queue(
            QueueSpec { name: [spec.name.as_str(), &random_token()].concat(), ..spec },
            IfPresent::Compare,
            true,
        )
    }

    fn add_queue(&mut self, spec: QueueSpec, if_present: IfPresent, may_be_reserved: bool) -> Result<QueueInfo> {
        // To use a queue that is there already takes no permission to make one.
        if if_present == IfPresent::Compare || self.connection.vhost.find_queue(&spec.name).is_none() {
            self.connection.permit_declaring_queue(&spec)?;
        }
        self.connection.has_exclusive_queues.fetch_or(spec.exclusive, Relaxed);
        let (vhost, client) = self.vhost();
        Ok(vhost.declare_queue(spec, if_present, may_be_reserved, client)?.1)
    }

    pub fn inspect_queue(&mut self, name: &str) -> Result<QueueInfo> {
        let (vhost, client) = self.vhost();
        vhost
            .describe_or_retire(&vhost.queue_for(name, client)?)?
            .ok_or_else(|| Error::NotFound(vhost.resource("queue", name)))
    }

    /// Changes `x-expires`: how many milliseconds the queue outlives its last consumer. Zero is allowed for a
    /// subscription's queue, which then goes at once if it has none.
    pub fn set_queue_expiry(&mut self, name: &str, expires: Option<u64>) -> Result<Completion> {
        self.connection.permit_queue(Configure, name)?;
        let (vhost, client) = self.vhost();
        vhost.set_queue_expiry(name, expires, client)
    }

    /// Returns how many messages went.
    pub fn purge_queue(&mut self, name: &str) -> Result<(u64, Completion)> {
        self.connection.permit_emptying(Read, name)?;
        let (vhost, client) = self.vhost();
        let (queue, mut logged) = (vhost.queue_for(name, client)?, 0);
        let purged = queue.ask(Request::Purge(queue.id), |queue| {
            let (count, trace) = queue.run(State::purge);
            logged = trace.logged;
            Answer::Count(count)
        })?;
        Ok((purged.count(), Completion(logged)))
    }

    /// Returns how many messages went. A missing queue is no error.
    pub fn delete_queue(&mut self, name: &str, only: DeleteIf) -> Result<(u64, Completion)> {
        // A client id may clear away what it left behind, or find that there is nothing, with no permission to declare.
        let is_remnant = |queue: Arc<Queue>| {
            queue.spec.role == QueueRole::Delay
                && queue.creator.is_some()
                && self.connection.principal().client_id.get().is_some_and(|id| name.ends_with(&**id))
        };
        if self.connection.principal().client_id.get().is_none()
            || !self.connection.vhost.find_queue(name).is_none_or(is_remnant)
        {
            self.connection.permit_emptying(Configure, name)?;
        }
        let (vhost, client) = self.vhost();
        vhost.delete_queue(name, only, client)
    }

    pub fn bind(&mut self, binding: Binding) -> Result<Bound> {
        self.connection.permit_binding(&binding)?;
        let (vhost, client) = self.vhost();
        vhost.bind(binding, client)
    }

    /// Returns whether it existed. A filter's options need not match.
    pub fn unbind(&mut self, binding: &Binding) -> Result<(bool, Completion)> {
        self.connection.permit_unbinding(binding)?;
        let (vhost, client) = self.vhost();
        vhost.unbind(binding, client)
    }

    pub fn bindings_of(&mut self, queue: &str) -> Result<Vec<Binding>> {
        let (vhost, client) = self.vhost();
        Ok(vhost.routes_to(vhost.queue_for(queue, client)?.id).iter().map(|route| route.to_binding()).collect())
    }

    /// Puts the retained messages that the binding matches in its queue.
    pub fn send_retained(&mut self, binding: &Binding) -> Result<()> {
        self.connection.permit_binding(binding)?;
        let (vhost, client) = self.vhost();
        let is_outrunning_log = vhost.send_retained(binding, client)? && vhost.node.log.is_congested();
        // In a shortage it would be held until the end, and it may be the consumer that ends it.
        if is_outrunning_log && vhost.node.pressure.shortage_at(Level::Short).is_none() {
            self.connection.presence.is_held.store(true, Relaxed);
        }
        Ok(())
    }
}
