//! Virtual hosts and their policies.

use crate::broker::Shared;
use crate::catalog::{Definition, Edit};

use crate::{Broker, Completion, Error, Policy, Result, VhostSpec};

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
        let _alone = shared.administer()?;
        shared.amend(vec![shared.vhost_edit(VhostSpec { name: name.into(), ..change(self.vhost(name).ok())? })])
    }

    /// Deletes a vhost with all that is in it, and the permissions for it.
    pub fn delete_vhost(&self, name: &str) -> Result<Completion> {
        let shared = self.shared();
        let _alone = shared.administer()?;
        let changed = self.users().into_iter().filter_map(|before| {
            let mut user = before.clone();
            user.permissions.remove(name);
            user.topic_permissions.retain(|(vhost, _), _| vhost != name);
            (user != before).then(|| shared.user_edit(user))
        });
        let edits = std::iter::once(Edit::remove(shared.vhost(name)?.id)).chain(changed).collect();
        let _together = shared.node.atomically();
        shared.amend(edits)
    }

    /// The highest priority first.
    pub fn policies(&self, vhost: &str) -> Result<Vec<Policy>> {
        Ok(self.shared().vhost(vhost)?.policies())
    }

    /// Applies it to live queues and exchanges, and returns whether it is new.
    pub fn put_policy(&self, vhost: &str, policy: Policy) -> Result<(bool, Completion)> {
        check_name("policy", &policy.name)?;
        let vhost = self.shared().vhost(vhost)?;
        Ok((vhost.policy_id(&policy.name).is_none(), self.shared().amend(vec![vhost.policy_edit(policy)?])?))
    }

    /// Returns whether it existed.
    pub fn delete_policy(&self, vhost: &str, name: &str) -> Result<(bool, Completion)> {
        let id = self.shared().vhost(vhost)?.policy_id(name);
        Ok((id.is_some(), self.shared().amend(id.into_iter().map(Edit::remove).collect())?))
    }
}

impl Shared {
    pub(super) fn vhost_edit(&self, spec: VhostSpec) -> Edit {
        let id = self.vhost(&spec.name).map_or_else(|_| self.node.new_id(), |vhost| vhost.id);
        Edit::define(id, &Definition::Vhost(spec))
    }
}
