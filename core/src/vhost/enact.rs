//! A vhost's part in carrying out what was decided elsewhere. See `broker/enact.rs`.

use super::{ActivePolicy, Vhost};
use crate::catalog::{Definition, Id};
use crate::cluster::{Home, NodeId, Notice, Request};
use crate::queue::{Origins, Queue};
use crate::routing::{Route, Target};
use crate::{Completion, Destination, Result};
use std::sync::Arc;

const NOTICES_PER_PARCEL: usize = 4096;

impl Vhost {
    pub fn enact(self: &Arc<Self>, id: Id, definition: Definition, removes: bool) -> Completion {
        let enacted = self.alter_always(|alteration| -> Result<()> {
            match definition {
                Definition::Policy { policy, .. } => {
                    alteration.remove_policy(&policy.name);
                    if !removes {
                        alteration.add_policy(ActivePolicy::new(id, policy, &self.name)?);
                    }
                    self.govern();
                }
                Definition::Exchange { spec, .. } => match self.find_exchange(&spec.name) {
                    Some(current) if removes => alteration.remove_exchanges(vec![current]),
                    None if !removes => alteration.add_exchange(self.new_exchange(id, spec)?),
                    _ => {}
                },
                Definition::Queue { spec, creator, .. } => match self.listed_queue(&spec.name) {
                    Some(current) if current.id == id && removes => alteration.delete_queue(&current),
                    Some(current) if current.id == id => alteration.set_expiry(&current, self.rules_of(&spec)?.expires),
                    Some(current) if current.nature.is_stored => {}
                    current => {
                        // One that is not durable is known to too few nodes to have a say.
                        current.iter().for_each(|current| alteration.delete_queue(current));
                        let origins = Origins { creator: self.account_of(creator), ..Origins::default() };
                        alteration.add_queue(id, self.rules_of(&spec)?, spec, origins);
                    }
                },
                Definition::Binding { binding, binder, .. } => {
                    // Only its home knows of a queue's deletion before the definitions do, and that may yet be undone.
                    let queue = if let Destination::Queue(name) = &binding.destination {
                        self.listed_queue(name)
                    } else {
                        None
                    };
                    let route = self.route_as_stored(id, binding, binder, queue.map(Target::Queue))?;
                    if removes {
                        alteration.unbind(&route);
                    } else if route.is_stored() {
                        alteration.put_route(route);
                    }
                }
                Definition::Secret(_) | Definition::Vhost(_) | Definition::User(_) | Definition::Member(_) => {}
            }
            Ok(())
        });
        enacted.1
    }

    /// Lists a queue that is on another node.
    pub fn note_queue(self: &Arc<Self>, from: NodeId, notice: Notice) {
        let Notice::Declared { queue: id, spec, owner, creator, .. } = notice else { return };
        let _unstored = self.alter_always(|alteration| {
            if let Some(rules) = self.rules_of(&spec).ok().filter(|_| !self.node.clustered().queues.contains_key(&id)) {
                alteration.add_queue(
                    id,
                    rules,
                    spec,
                    Origins { owner, creator: self.account_of(creator), node: Some(from) },
                );
            }
        });
    }

    pub fn note_change(self: &Arc<Self>, queue: &Arc<Queue>, notice: Notice) {
        let target = Some(Target::Queue(queue.clone()));
        let _unstored = self.alter_always(|alteration| match notice {
            _ if queue.is_deleted() => {}
            Notice::Gone(_) => alteration.delete_queue(queue),
            Notice::Bound { route, binding, binder, .. } => {
                self.route_as_stored(route, binding, binder, target)
                    .into_iter()
                    .for_each(|route| alteration.put_route(route));
            }
            Notice::Unbound { binding, .. } => {
                self.route_as_stored(0, binding, None, target).iter().for_each(|like| alteration.unbind(like));
            }
            Notice::Declared { .. } => {}
        });
    }

    /// Forgets a queue whose node has gone.
    pub fn drop_queue(self: &Arc<Self>, queue: &Arc<Queue>) {
        let _unstored = self.alter_always(|alteration| alteration.delete_queue(queue));
    }

    /// Describes the queues that are here, with their bindings. No change to them is announced meanwhile.
    pub fn introduce(&self, mut send: impl FnMut(Vec<Request>)) {
        let topology = self.topology.lock();
        let own = self.queues().into_iter().filter(|queue| queue.home().is_none());
        let notices = own.flat_map(|queue| {
            std::iter::once(queue.notice()).chain(topology.routes_to(queue.id).map(|route| route.notice()))
        });
        let mut requests = notices.map(Request::Notice).peekable();
        while requests.peek().is_some() {
            send(requests.by_ref().take(NOTICES_PER_PARCEL).collect());
        }
    }
}

impl Queue {
    pub(super) fn notice(&self) -> Notice {
        let creator = self.creator.as_ref().map(|account| account.name.to_string());
        Notice::Declared { queue: self.id, vhost: self.vhost.id, spec: self.spec.clone(), owner: self.owner(), creator }
    }
}

impl Route {
    pub(super) fn notice(&self) -> Notice {
        Notice::Bound {
            queue: self.target.id(),
            route: self.id,
            binding: self.to_binding(),
            binder: self.stored_binder(),
        }
    }

    /// The other node that its queue is on, and that decides on its bindings.
    pub(super) fn foreign_home(&self) -> Option<Home> {
        let Target::Queue(queue) = &self.target else { return None };
        queue.home().filter(|home| matches!(home, Home::Node(_)))
    }
}
