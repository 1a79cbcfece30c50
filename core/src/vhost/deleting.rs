//! Deleting queues. A queue's state is deleted first, at its home, and then its name and bindings are removed.

use super::{Actor, Alteration, Vhost};
use crate::access::Counted;
use crate::catalog::{Edit, Id};
use crate::cluster::{Answer, Home, Notice, Request};
use crate::queue::{Queue, State};
use crate::{Completion, DeleteIf, Error, QueueInfo, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering;

impl Vhost {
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
        queue.await_departure()?;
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
            _ if !queue.is_deleted() || queue.is_departing() => {}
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

impl Alteration<'_> {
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
