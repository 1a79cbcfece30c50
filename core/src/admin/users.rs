//! Users and their permissions. A change acts on live connections.

use crate::access::{Account, Action, Rights};
use crate::broker::Shared;
use crate::catalog::{Definition, Edit};
use crate::client::Presence;
use crate::{
    Broker, Completion, DIRECT_REPLY_PREFIX, Error, Eviction, PasswordHash, Pending, Result, TokenVerifier, UserSpec,
};
use foldhash::HashMap;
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
        let _alone = shared.administration.lock();
        let spec = UserSpec { name: name.into(), ..change(self.user(name))? };
        let rights = check_user(&spec, |vhost| self.has_vhost(vhost))?;
        Ok(shared.put_users(vec![(spec, rights)]))
    }

    /// Returns how many of them existed. Their connections are closed.
    pub fn delete_users(&self, names: &[String]) -> (usize, Completion) {
        let shared = self.shared();
        let _alone = shared.administration.lock();
        let removed: Vec<_> = names.iter().filter_map(|name| shared.node.accounts.remove(name)).collect();
        for presence in shared.connections_of(&removed) {
            presence
                .evict(Eviction::ByOperator(format!("user '{}' is deleted", presence.principal.account.name).into()));
        }
        let edits = removed.iter().filter_map(|account| account.id).map(Edit::remove).collect();
        (removed.len(), Completion(shared.node.define(edits)))
    }

    /// From now on, passwords that this recognises are checked as tokens.
    pub fn set_token_verifier(&self, verifier: Option<Arc<dyn TokenVerifier>>) {
        *self.shared().node.accounts.verifier.write() = verifier;
    }
}

pub(super) fn check_user(spec: &UserSpec, has_vhost: impl Fn(&str) -> bool) -> Result<Rights> {
    super::vhosts::check_name("user", &spec.name)?;
    spec.password.iter().try_for_each(|hash| hash.check(&spec.name))?;
    let mut vhosts = spec.permissions.keys().chain(spec.topic_permissions.keys().map(|(vhost, _)| vhost));
    match vhosts.find(|vhost| !has_vhost(vhost)) {
        Some(missing) => Err(Error::UnknownVhost(missing.clone())),
        None => Rights::of_user(spec),
    }
}

impl Shared {
    pub(crate) fn put_users(&self, users: Vec<(UserSpec, Rights)>) -> Completion {
        let (mut edits, mut in_use) = (Vec::new(), Vec::new());
        for (spec, rights) in users {
            let account = self.node.accounts.put(self.node.new_id(), spec.clone(), rights);
            edits.extend(account.id.map(|id| Edit::define(id, &Definition::User(spec))));
            in_use.extend((account.usage.of(crate::access::Counted::Connections) > 0).then_some(account));
        }
        self.enforce_permissions(self.connections_of(&in_use));
        Completion(self.node.define(edits))
    }

    fn connections_of(&self, accounts: &[Arc<Account>]) -> Vec<Arc<Presence>> {
        let ids: foldhash::HashSet<_> = accounts.iter().map(|account| account.id).collect();
        if ids.is_empty() {
            Vec::new()
        } else {
            self.node.connections_where(|presence| ids.contains(&presence.principal.account.id))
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
            for queue in vhost.queues().iter().filter(|queue| !queue.name().starts_with(DIRECT_REPLY_PREFIX)) {
                let consumers: Vec<_> = queue.read(|state| {
                    state.subscribers().filter_map(|(origin, ..)| connections.get(&origin.connection)).collect()
                });
                for presence in consumers {
                    let readable = presence.principal.check_queue(Action::Read, queue.name());
                    if let Err(refusal) = readable.and_then(|()| vhost.check_sources(queue, &presence.principal)) {
                        presence.evict(Eviction::ByOperator(refusal.to_string().into()));
                    }
                }
            }
        }
    }
}
