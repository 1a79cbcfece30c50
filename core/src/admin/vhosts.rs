//! Virtual hosts and their policies.

use crate::access::Rights;
use crate::broker::Shared;
use crate::catalog::{Definition, Edit};
use crate::vhost::{Retained, Vhost};
use crate::{Broker, Completion, Error, Eviction, Policy, Result, VhostSpec};
use std::sync::Arc;

/// The longest name that every protocol can carry.
const MAX_NAME: usize = 255;

pub(super) fn check_name(kind: &str, name: &str) -> Result<()> {
    match name.len() {
        1..=MAX_NAME => Ok(()),
        _ => Err(Error::Invalid(format!("the name of a {kind} must have 1 to {MAX_NAME} bytes"))),
    }
}

impl Broker {
    pub fn has_vhost(&self, name: &str) -> bool {
        self.shared().vhost(name).is_ok()
    }

    pub fn vhost(&self, name: &str) -> Result<VhostSpec> {
        Ok(self.shared().vhost(name)?.spec.read().clone())
    }

    pub fn vhosts(&self) -> Vec<VhostSpec> {
        let mut specs: Vec<_> = self.shared().vhosts().iter().map(|vhost| vhost.spec.read().clone()).collect();
        specs.sort_by(|a, b| a.name.cmp(&b.name));
        specs
    }

    /// Makes or changes a vhost, from what it is now.
    pub fn put_vhost(
        &self,
        name: &str,
        change: impl FnOnce(Option<VhostSpec>) -> Result<VhostSpec>,
    ) -> Result<Completion> {
        check_name("vhost", name)?;
        let shared = self.shared();
        let _alone = shared.administration.lock();
        Ok(shared.put_vhost(VhostSpec { name: name.into(), ..change(self.vhost(name).ok())? }).1)
    }

    /// Deletes a vhost with all that is in it, and the permissions for it.
    pub fn delete_vhost(&self, name: &str) -> Result<Completion> {
        let shared = self.shared();
        let _alone = shared.administration.lock();
        let _together = shared.node.log.atomically();
        let (_, vhost) = shared.vhosts.remove(name).ok_or_else(|| Error::UnknownVhost(name.into()))?;
        for presence in shared.node.connections_where(|presence| presence.vhost == vhost.id) {
            presence.evict(Eviction::ByOperator(format!("vhost '{name}' is deleted").into()));
        }
        let changed = self.users().into_iter().filter_map(|before| {
            let mut user = before.clone();
            user.permissions.remove(name);
            user.topic_permissions.retain(|(vhost, _), _| vhost != name);
            (user != before).then(|| Rights::of_user(&user).map(|rights| (user, rights)))
        });
        Ok(shared.put_users(changed.collect::<Result<_>>()?).max(vhost.delete()))
    }

    /// The highest priority first.
    pub fn policies(&self, vhost: &str) -> Result<Vec<Policy>> {
        Ok(self.shared().vhost(vhost)?.policies())
    }

    /// Applies it to live queues and exchanges, and returns whether it is new.
    pub fn put_policy(&self, vhost: &str, policy: Policy) -> Result<(bool, Completion)> {
        check_name("policy", &policy.name)?;
        self.shared().vhost(vhost)?.put_policy(policy)
    }

    /// Returns whether it existed.
    pub fn delete_policy(&self, vhost: &str, name: &str) -> Result<(bool, Completion)> {
        Ok(self.shared().vhost(vhost)?.delete_policy(name))
    }
}

impl Shared {
    pub(crate) fn put_vhost(&self, spec: VhostSpec) -> (Arc<Vhost>, Completion) {
        let vhost = self
            .vhost(&spec.name)
            .unwrap_or_else(|_| Vhost::new(self.node.new_id(), spec.clone(), self.node.clone(), Retained::default()));
        let defined = self.node.define(vec![Edit::define(vhost.id, &Definition::Vhost(spec.clone()))]);
        self.vhosts.insert(spec.name.clone(), vhost.clone());
        *vhost.spec.write() = spec;
        (vhost, Completion(defined))
    }
}
