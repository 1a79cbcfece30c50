//! Users and their permissions. A change acts on live connections.

use crate::access::{Account, Action, Counted, Rights};
use crate::broker::Shared;
use crate::catalog::{Definition, Edit};
use crate::client::Presence;
use crate::{
    Broker, Completion, DIRECT_REPLY_PREFIX, Error, Eviction, PasswordHash, Pending, Result, TokenVerifier, UserSpec,
};
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::sync::Arc;

impl Broker {
    pub fn has_user(&self, name: &str) -> bool {
        self.shared().node.accounts.find(name).is_some()
    }

    pub fn user(&self, name: &str) -> Option<UserSpec> {
        self.shared().node.accounts.find(name).map(|account| account.spec.read().clone())
    }

    pub fn users(&self) -> Vec<UserSpec> {
        let mut users: Vec<_> =
            self.shared().node.accounts.all().iter().map(|account| account.spec.read().clone()).collect();
        users.sort_by(|a, b| a.name.cmp(&b.name));
        users
    }

    /// Hashes a password that a person chose, away from the threads that carry traffic.
    pub fn hash_password(&self, password: &[u8]) -> Result<Pending<PasswordHash>> {
        self.shared().node.accounts.hash_password(password)
    }

    /// Makes or changes a user, from what it is now. If `change` fails, or its result is invalid, nothing happens.
    pub fn put_user(
        &self,
        name: &str,
        change: impl FnOnce(Option<UserSpec>) -> Result<UserSpec>,
    ) -> Result<Completion> {
        let shared = self.shared();
        let _alone = shared.administer()?;
        let spec = UserSpec { name: name.into(), ..change(self.user(name))? };
        check_user(&spec, |vhost| self.has_vhost(vhost))?;
        shared.amend(vec![shared.user_edit(spec)])
    }

    /// Returns how many of them existed. Their connections are closed.
    pub fn delete_users(&self, names: &[String]) -> Result<(usize, Completion)> {
        let shared = self.shared();
        let _alone = shared.administer()?;
        let ids: BTreeSet<_> = names.iter().filter_map(|name| shared.node.accounts.find(name)?.id).collect();
        let _together = shared.node.atomically();
        Ok((ids.len(), shared.amend(ids.into_iter().map(Edit::remove).collect())?))
    }

    /// From now on, passwords that this recognises are checked as tokens.
    pub fn set_token_verifier(&self, verifier: Option<Arc<dyn TokenVerifier>>) {
        *self.shared().node.accounts.verifier.write() = verifier;
    }
}

pub(super) fn check_user(spec: &UserSpec, has_vhost: impl Fn(&str) -> bool) -> Result<()> {
    super::vhosts::check_name("user", &spec.name)?;
    spec.password.iter().try_for_each(|hash| hash.check(&spec.name))?;
    let mut vhosts = spec.permissions.keys().chain(spec.topic_permissions.keys().map(|(vhost, _)| vhost));
    match vhosts.find(|vhost| !has_vhost(vhost)) {
        Some(missing) => Err(Error::UnknownVhost(missing.clone())),
        None => Rights::of_user(spec).map(drop),
    }
}

impl Shared {
    pub(crate) fn user_edit(&self, spec: UserSpec) -> Edit {
        let id = self.node.accounts.find(&spec.name).and_then(|account| account.id);
        Edit::define(id.unwrap_or_else(|| self.node.new_id()), &Definition::User(spec))
    }

    pub(crate) fn connections_of(&self, account: &Account) -> Vec<Arc<Presence>> {
        match account.usage.of(Counted::Connections) {
            0 => Vec::new(),
            _ => self.node.connections_where(|presence| presence.principal.account.id == account.id),
        }
    }

    /// Closes those of these connections that have lost their vhost, or something that they subscribe to. All else is
    /// checked as it is used.
    pub(crate) fn enforce_permissions(&self, connections: Vec<Arc<Presence>>) {
        let connections: HashMap<_, _> = connections.into_iter().map(|presence| (presence.id, presence)).collect();
        for vhost in
            self.vhosts().iter().filter(|vhost| connections.values().any(|presence| presence.vhost == vhost.id))
        {
            for presence in connections.values().filter(|presence| presence.vhost == vhost.id) {
                if let Err(refusal) = vhost.admit(&presence.principal.account) {
                    presence.evict(Eviction::ByOperator(refusal.to_string().into()));
                }
            }
            let mut consumers = vhost.cluster().map(|cluster| cluster.relayed_consumers()).unwrap_or_default();
            for queue in vhost.queues() {
                queue.read(|state| {
                    consumers.extend(state.subscribers().map(|(origin, ..)| (origin.connection, queue.clone())))
                });
            }
            for (connection, queue) in
                consumers.iter().filter(|(_, queue)| !queue.name().starts_with(DIRECT_REPLY_PREFIX))
            {
                let Some(presence) = connections.get(connection) else { continue };
                let readable = presence.principal.check_queue(Action::Read, queue.name());
                if let Err(refusal) = readable.and_then(|()| queue.vhost.check_sources(queue, &presence.principal)) {
                    presence.evict(Eviction::ByOperator(refusal.to_string().into()));
                }
            }
        }
    }
}
