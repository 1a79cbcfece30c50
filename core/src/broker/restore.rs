//! Turns stored definitions into live ones, or makes those of a new data directory.

use super::Shared;
use crate::access::{GUEST, Rights};
use crate::catalog::{Definition, Id};
use crate::queue::State;
use crate::vhost::{ActivePolicy, Retained, Vhost};
use crate::{DEFAULT_VHOST, PasswordHash, Permission, Settings, UserSpec, VhostSpec, random_bytes};
use foldhash::HashMap;
use std::io;
use std::sync::Arc;

pub(super) fn restore(
    shared: &Shared,
    mut definitions: Vec<(Id, Definition)>,
    mut retained_of: impl FnMut(Id) -> Arc<Retained>,
    mut state_of: impl FnMut(Id) -> io::Result<Option<State>>,
) -> io::Result<()> {
    let node = &shared.node;
    definitions.sort_by_key(|(_, definition)| definition.rank());
    let mut vhosts = HashMap::default();
    for (id, definition) in definitions {
        let restored = match definition {
            Definition::Secret(_) | Definition::Member(_) => node.adopt(id, definition).then_some(Ok(())),
            Definition::User(spec) => {
                Some(Rights::of_user(&spec).map(|rights| drop(node.accounts.put(id, spec, rights))))
            }
            Definition::Vhost(spec) => {
                let vhost = Vhost::new(id, spec, node.clone(), retained_of(id));
                shared.vhosts.insert(vhost.name.to_string(), vhost.clone());
                vhosts.insert(id, vhost);
                continue;
            }
            Definition::Policy { vhost, policy } => vhosts
                .get(&vhost)
                .map(|vhost| ActivePolicy::new(id, policy, &vhost.name).map(|active| vhost.restore_policy(active))),
            Definition::Exchange { vhost, spec } => vhosts.get(&vhost).map(|vhost| vhost.restore_exchange(id, spec)),
            Definition::Binding { vhost, binding, binder } => {
                vhosts.get(&vhost).map(|vhost| vhost.restore_binding(id, binding, binder))
            }
            Definition::Queue { vhost, spec, creator } => {
                let state = state_of(id)?;
                vhosts.get(&vhost).map(|vhost| vhost.restore_queue(id, spec, vhost.account_of(creator), state))
            }
        };
        if !matches!(restored, Some(Ok(()))) {
            tracing::error!(id, error = ?restored, "a stored definition refers to one that is lost, and is left out");
        }
    }
    vhosts.values().for_each(|vhost| vhost.govern());
    Ok(())
}

/// The definitions that a new broker starts with.
pub(super) fn furnishings(settings: &Settings) -> [Definition; 3] {
    let vhost =
        VhostSpec { name: DEFAULT_VHOST.into(), description: "Default virtual host".into(), ..VhostSpec::default() };
    let (name, password) = match &settings.first_user {
        Some(user) => (user.name.clone(), PasswordHash::slow(user.password.as_bytes())),
        // Everybody knows this password, so a slow hash would protect nothing.
        None => (GUEST.into(), PasswordHash::fast(GUEST.as_bytes())),
    };
    let (tags, permissions) = (vec!["administrator".into()], [(DEFAULT_VHOST.into(), Permission::everything())].into());
    let user = UserSpec { name, password: Some(password), tags, permissions, ..UserSpec::default() };
    [Definition::Secret(random_bytes()), Definition::Vhost(vhost), Definition::User(user)]
}
