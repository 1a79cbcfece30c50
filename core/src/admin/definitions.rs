//! All definitions at once: their export, and an import that takes everything or nothing.

use super::users::check_user;
use super::vhosts::check_name;

use crate::vhost::{ActivePolicy, IfPresent, Vhost};
use crate::{
    Binding, Broker, Completion, Destination, Error, ExchangeSpec, Policy, QueueRole, QueueSpec, UserSpec, VhostSpec,
};
use foldhash::HashSet;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definitions {
    /// On import, each replaces the user of its name, permissions included.
    pub users: Vec<UserSpec>,
    pub vhosts: Vec<VhostDefinitions>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct VhostDefinitions {
    pub spec: VhostSpec,
    pub policies: Vec<Policy>,
    pub exchanges: Vec<ExchangeSpec>,
    pub queues: Vec<QueueSpec>,
    pub bindings: Vec<Binding>,
}

impl Broker {
    /// Leaves out the built-in exchanges, and the queues that belong to one connection, subscriber or delay.
    pub fn export(&self) -> Definitions {
        let vhosts = self.vhosts().into_iter().filter_map(|spec| self.shared().vhost(&spec.name).ok());
        Definitions { users: self.users(), vhosts: vhosts.map(|vhost| export_vhost(&vhost)).collect() }
    }

    /// Adds to what is there. It is tried on a scratch copy first, so a refusal lists every fault and changes nothing.
    pub fn import(&self, definitions: Definitions) -> Result<Completion, Vec<Error>> {
        let shared = self.shared();
        let _alone = shared.administer().map_err(|error| vec![error])?;
        let faults = self.faults_of(&definitions);
        if !faults.is_empty() {
            return Err(faults);
        }
        let _together = shared.node.atomically();
        // Only a client's conflicting declaration since the rehearsal, or the loss of a majority, can cause these.
        let mut errors = Vec::new();
        for wanted in &definitions.vhosts {
            let vhost = shared
                .amend(vec![shared.vhost_edit(wanted.spec.clone())])
                .and_then(|_| shared.vhost(&wanted.spec.name));
            let vhost = vhost.map_err(|error| vec![error])?;
            let policies = wanted.policies.iter().map(|policy| vhost.policy_edit(policy.clone()));
            errors.extend(policies.collect::<Result<_, _>>().and_then(|edits| shared.amend(edits)).err());
            errors.extend(declare(wanted, &vhost));
        }
        errors.extend(shared.amend(definitions.users.into_iter().map(|user| shared.user_edit(user)).collect()).err());
        let end = if shared.node.cluster.is_some() { 0 } else { shared.node.log.end() };
        if errors.is_empty() { Ok(Completion(end)) } else { Err(errors) }
    }

    /// What [`Broker::import`] would refuse.
    pub fn faults_of(&self, definitions: &Definitions) -> Vec<Error> {
        let named: HashSet<_> = definitions.vhosts.iter().map(|wanted| &*wanted.spec.name).collect();
        let has_vhost = |vhost: &str| named.contains(vhost) || self.has_vhost(vhost);
        let of_users = definitions.users.iter().filter_map(|user| check_user(user, has_vhost).err());
        definitions.vhosts.iter().flat_map(|wanted| self.rehearse(wanted)).chain(of_users).collect()
    }

    fn rehearse(&self, wanted: &VhostDefinitions) -> Vec<Error> {
        let (shared, name) = (self.shared(), &wanted.spec.name);
        let scratch = Vhost::scratch(wanted.spec.clone(), shared.node.clone(), shared.vhost(name).ok().as_deref());
        let mut errors = Vec::from_iter(check_name("vhost", name).err());
        errors.extend(wanted.policies.iter().filter_map(|policy| ActivePolicy::new(0, policy.clone(), name).err()));
        errors.extend(wanted.policies.iter().filter_map(|policy| check_name("policy", &policy.name).err()));
        errors.extend(wanted.queues.iter().filter_map(|queue| check_name("queue", &queue.name).err()));
        errors.extend(declare(wanted, &scratch));
        let _nothing_is_stored = scratch.delete();
        errors
    }
}

fn declare(wanted: &VhostDefinitions, vhost: &Arc<Vhost>) -> Vec<Error> {
    // RabbitMQ exports durable queues that it named itself.
    let is_generated = |spec: &QueueSpec| spec.name.starts_with("amq.gen-");
    let declare_queue =
        |spec: &QueueSpec| vhost.declare_queue(spec.clone(), IfPresent::Compare, is_generated(spec), None);
    let exchanges = errors_of(&wanted.exchanges, vhost, |spec| vhost.declare_exchange(spec.clone()).err());
    let queues = errors_of(&wanted.queues, vhost, |spec| declare_queue(spec).err());
    let bindings = errors_of(&wanted.bindings, vhost, |binding| vhost.bind(binding.clone(), None).err());
    [exchanges, queues, bindings].concat()
}

/// In a cluster each declaration waits for a commit, so many are made at once, and share one.
fn errors_of<T: Sync>(items: &[T], vhost: &Vhost, declare: impl Fn(&T) -> Option<Error> + Sync) -> Vec<Error> {
    const AT_ONCE: usize = 32;
    let declare_all = |items: &[T]| items.iter().filter_map(&declare).collect::<Vec<_>>();
    if vhost.cluster().is_none() {
        return declare_all(items);
    }
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(AT_ONCE).max(1));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| declare_all(share))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("declaring does not panic")).collect()
    })
}

fn export_vhost(vhost: &Vhost) -> VhostDefinitions {
    let mut queues: Vec<_> = vhost.queues().iter().map(|queue| queue.spec.clone()).collect();
    queues.retain(|spec| {
        spec.role == QueueRole::Plain && !spec.exclusive && !spec.name.starts_with(crate::DIRECT_REPLY_PREFIX)
    });
    queues.sort_by(|a, b| a.name.cmp(&b.name));
    let mut exchanges: Vec<_> = vhost.exchanges().iter().map(|exchange| exchange.spec.clone()).collect();
    exchanges.retain(|spec| !spec.name.is_empty() && !spec.name.starts_with("amq."));
    exchanges.sort_by(|a, b| a.name.cmp(&b.name));
    let is_exported = |binding: &Binding| match &binding.destination {
        Destination::Queue(name) => {
            binding.filter.is_none() && queues.binary_search_by(|spec| spec.name.cmp(name)).is_ok()
        }
        Destination::Exchange(_) => true,
    };
    let bindings = vhost.routes().iter().map(|route| route.to_binding()).filter(is_exported).collect();
    VhostDefinitions { spec: vhost.spec.read().clone(), policies: vhost.policies(), exchanges, queues, bindings }
}
