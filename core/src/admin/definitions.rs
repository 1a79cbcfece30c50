//! All definitions at once: their export, and an import that takes everything or nothing.

use super::users::check_user;
use super::vhosts::check_name;
use crate::access::Rights;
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
        let _alone = shared.administration.lock();
        let rights = self.vet(&definitions)?;
        let mut errors = Vec::new();
        let _together = shared.node.log.atomically();
        for wanted in &definitions.vhosts {
            let (vhost, _) = shared.put_vhost(wanted.spec.clone());
            errors.extend(wanted.policies.iter().filter_map(|policy| vhost.put_policy(policy.clone()).err()));
            errors.extend(declare(wanted, &vhost));
        }
        let _covered_below = shared.put_users(definitions.users.into_iter().zip(rights).collect());
        // Only a client's conflicting declaration between the rehearsal and now can have caused these.
        if errors.is_empty() { Ok(Completion(shared.node.log.end())) } else { Err(errors) }
    }

    /// What [`Broker::import`] would refuse.
    pub fn faults_of(&self, definitions: &Definitions) -> Vec<Error> {
        self.vet(definitions).err().unwrap_or_default()
    }

    /// Returns each user's rights.
    fn vet(&self, definitions: &Definitions) -> Result<Vec<Rights>, Vec<Error>> {
        let mut errors: Vec<_> = definitions.vhosts.iter().flat_map(|wanted| self.rehearse(wanted)).collect();
        let named: HashSet<_> = definitions.vhosts.iter().map(|wanted| &*wanted.spec.name).collect();
        let mut rights = Vec::new();
        for user in &definitions.users {
            match check_user(user, |vhost| named.contains(vhost) || self.has_vhost(vhost)) {
                Ok(checked) => rights.push(checked),
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() { Ok(rights) } else { Err(errors) }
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
    let exchanges = wanted.exchanges.iter().map(|spec| vhost.declare_exchange(spec.clone()).err());
    // RabbitMQ exports durable queues that it named itself.
    let is_generated = |spec: &QueueSpec| spec.name.starts_with("amq.gen-");
    let queues = wanted
        .queues
        .iter()
        .map(|spec| vhost.declare_queue(spec.clone(), IfPresent::Compare, is_generated(spec), None).err());
    let bindings = wanted.bindings.iter().map(|binding| vhost.bind(binding.clone(), None).err());
    exchanges.chain(queues).chain(bindings).flatten().collect()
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
