//! Carries out changes to definitions that were decided elsewhere: by an operator's request, by the cluster's group of
//! definitions, or by the node on which a queue is.
//!
//! Every node must make the same of one edit, so nothing here looks at limits, and what no longer fits is passed over.

use super::Shared;
use crate::access::Rights;
use crate::catalog::{Definition, Edit, Id};
use crate::cluster::{NodeId, Notice};
use crate::store::Position;
use crate::vhost::Vhost;
use crate::{Completion, Eviction, Result, UserSpec, VhostSpec};
use std::sync::Arc;

impl Shared {
    /// Changes users, vhosts or policies.
    pub fn amend(&self, edits: Vec<Edit>) -> Result<Completion> {
        match &self.node.cluster {
            Some(cluster) => cluster.define(edits, &self.node).map(|()| Completion::DONE),
            None => Ok(Completion(edits.into_iter().map(|edit| self.enact(edit)).fold(0, Position::max))),
        }
    }

    /// Returns the position up to which the log must be synced for it.
    pub fn enact(&self, edit: Edit) -> Position {
        let (id, removes) = (edit.id(), edit.is_removal());
        let Some(definition) = (if removes { self.node.catalog.definition(id) } else { edit.definition() }) else {
            return 0;
        };
        match definition {
            Definition::Vhost(spec) if removes => self.remove_vhost(&spec.name),
            Definition::Vhost(spec) => self.put_vhost(id, spec),
            Definition::User(spec) if removes => self.remove_user(&spec.name),
            Definition::User(spec) => self.put_user(id, spec),
            Definition::Secret(_) | Definition::Member(_) => {
                if self.node.adopt(id, definition) {
                    self.node.define(vec![edit])
                } else {
                    0
                }
            }
            Definition::Policy { vhost, .. }
            | Definition::Exchange { vhost, .. }
            | Definition::Queue { vhost, .. }
            | Definition::Binding { vhost, .. } => {
                self.vhost_by_id(vhost).map_or(0, |vhost| vhost.enact(id, definition, removes).0)
            }
        }
    }

    fn put_vhost(&self, id: Id, spec: VhostSpec) -> Position {
        let new = || Vhost::new(id, spec.clone(), self.node.clone(), self.node.retained_of(id));
        let vhost = self.vhost(&spec.name).unwrap_or_else(|_| new());
        let defined = self.node.define(vec![Edit::define(vhost.id, &Definition::Vhost(spec.clone()))]);
        self.vhosts.insert(spec.name.clone(), vhost.clone());
        *vhost.spec.write() = spec;
        defined
    }

    fn remove_vhost(&self, name: &str) -> Position {
        let Some((_, vhost)) = self.vhosts.remove(name) else { return 0 };
        for presence in self.node.connections_where(|presence| presence.vhost == vhost.id) {
            presence.evict(Eviction::ByOperator(format!("vhost '{name}' is deleted").into()));
        }
        vhost.delete().0
    }

    fn put_user(&self, id: Id, spec: UserSpec) -> Position {
        let Ok(rights) = Rights::of_user(&spec) else { return 0 };
        let account = self.node.accounts.put(id, spec.clone(), rights);
        self.enforce_permissions(self.connections_of(&account));
        self.node.define(vec![Edit::define(account.id.unwrap_or(id), &Definition::User(spec))])
    }

    fn remove_user(&self, name: &str) -> Position {
        let Some(account) = self.node.accounts.remove(name) else { return 0 };
        for presence in self.connections_of(&account) {
            presence.evict(Eviction::ByOperator(format!("user '{name}' is deleted").into()));
        }
        self.node.define(account.id.into_iter().map(Edit::remove).collect())
    }

    /// Returns whether it is about a queue that is here, so that the other nodes have yet to hear of it.
    pub fn heed(&self, from: NodeId, notice: Notice) -> bool {
        let queue = match &notice {
            Notice::Declared { vhost, .. } => {
                self.vhost_by_id(*vhost).iter().for_each(|vhost: &Arc<Vhost>| vhost.note_queue(from, notice.clone()));
                return false;
            }
            Notice::Gone(queue) | Notice::Bound { queue, .. } | Notice::Unbound { queue, .. } => queue,
        };
        let Some(queue) = self.node.clustered().queues.get(queue).map(|queue| queue.clone()) else { return false };
        queue.vhost.note_change(&queue, notice);
        queue.home().is_none()
    }
}
