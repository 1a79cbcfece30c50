//! Turns stored definitions into live ones, or makes those of a new data directory.

use super::Shared;
use crate::access::{Account, GUEST, Rights};
use crate::catalog::{Definition, Edit, Id};
use crate::queue::State;
use crate::vhost::{ActivePolicy, Retained, Vhost};
use crate::{DEFAULT_VHOST, PasswordHash, Permission, UserSpec, VhostSpec};
use foldhash::HashMap;
use std::io;

pub(super) fn restore(
    shared: &Shared,
    mut definitions: Vec<(Id, Definition)>,
    mut retained_of: impl FnMut(Id) -> Retained,
    mut state_of: impl FnMut(Id) -> io::Result<Option<State>>,
) -> io::Result<()> {
    let node = &shared.node;
    // Queues and bindings name users, and a user may have been made anew since.
    definitions.sort_by_key(|(_, definition)| !matches!(definition, Definition::User(_)));
    let mut vhosts = HashMap::default();
    for (id, definition) in definitions {
        let restored = match definition {
            Definition::Secret(_) => continue,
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
                let creator = creator.map(|name| {
                    node.accounts.find(&name).unwrap_or_else(|| Account::unlisted(&name, Rights::default()))
                });
                let state = state_of(id)?;
                vhosts.get(&vhost).map(|vhost| vhost.restore_queue(id, spec, creator, state))
            }
        };
        if !matches!(restored, Some(Ok(()))) {
            tracing::error!(id, error = ?restored, "a stored definition refers to one that is lost, and is left out");
        }
    }
    vhosts.values().for_each(|vhost| vhost.govern());
    Ok(())
}

/// All of it reaches the disk in the log's first batch.
pub(super) fn furnish(shared: &Shared) -> io::Result<()> {
    let node = &shared.node;
    node.define(vec![Edit::define(node.new_id(), &Definition::Secret(node.secret))]);
    let spec =
        VhostSpec { name: DEFAULT_VHOST.into(), description: "Default virtual host".into(), ..VhostSpec::default() };
    let _unawaited = shared.put_vhost(spec);
    let (name, password) = match &node.settings.first_user {
        Some(user) => (user.name.clone(), PasswordHash::slow(user.password.as_bytes())),
        // Everybody knows this password, so a slow hash would protect nothing.
        None => (GUEST.into(), PasswordHash::fast(GUEST.as_bytes())),
    };
    let (tags, permissions) = (vec!["administrator".into()], [(DEFAULT_VHOST.into(), Permission::everything())].into());
    let user = UserSpec { name, password: Some(password), tags, permissions, ..UserSpec::default() };
    let rights = Rights::of_user(&user).map_err(io::Error::other)?;
    let _unawaited = shared.put_users(vec![(user, rights)]);
    Ok(())
}
