//! Policies: arguments that an operator gives to every queue or exchange whose name matches.

use super::{Alteration, Vhost};
use crate::access::Matcher;
use crate::catalog::{Definition, Edit, Id};
use crate::queue::{DEFINING_ARGUMENTS, Queue, Rules};
use crate::routing::Exchange;
use crate::{Error, QueueRole, QueueSpec, Result, Table, Value};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const ALTERNATE: &str = "alternate-exchange";
/// Of an argument and a policy for one of these, the lower counts. Otherwise the argument does.
const LIMITS: [&str; 6] =
    ["x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes", "x-delivery-limit", "x-consumer-timeout"];
/// A queue is built around these, so only its declaration can set them.
const FIXED: [&str; 2] = ["x-max-priority", "x-single-active-consumer"];
/// Keys, or starts of keys, that are kept and shown but have nothing to change here.
const HINTS: [&str; 9] = [
    "queue-mode",
    "queue-version",
    "queue-leader-locator",
    "queue-master-locator",
    "dead-letter-strategy",
    "initial-cluster-size",
    "target-group-size",
    "quorum-",
    "ha-",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub name: String,
    /// A regular expression for names.
    pub pattern: String,
    pub apply_to: ApplyTo,
    /// Of the policies that match, only the highest applies.
    pub priority: i32,
    /// Queue arguments without their `x-`, and `alternate-exchange`.
    pub definition: Table<'static>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApplyTo {
    #[default]
    All,
    Exchanges,
    Queues,
    ClassicQueues,
    QuorumQueues,
}

pub(crate) struct ActivePolicy {
    id: Id,
    pub policy: Policy,
    matcher: Matcher,
    arguments: Table<'static>,
}

impl ActivePolicy {
    pub fn new(id: Id, policy: Policy, vhost: &str) -> Result<ActivePolicy> {
        let invalid = |why: String| Error::Invalid(format!("policy '{}' in vhost '{vhost}': {why}", policy.name));
        let mut arguments = Table::default();
        for (key, value) in policy.definition.iter() {
            let key = String::from_utf8_lossy(key);
            let argument = format!("x-{key}");
            if DEFINING_ARGUMENTS.iter().chain(&LIMITS).any(|known| *known == argument && !FIXED.contains(known)) {
                arguments.0.push((argument.into_bytes().into(), value.clone()));
            } else if key == ALTERNATE && value.as_str().is_none() {
                return Err(invalid(format!("{ALTERNATE} must be a name")));
            } else if key != ALTERNATE
                && !HINTS.iter().any(|hint| key == *hint || hint.ends_with('-') && key.starts_with(hint))
            {
                return Err(invalid(format!("'{key}' is not a recognised policy setting")));
            }
        }
        Rules::read(&QueueSpec::default(), &arguments).map_err(|why| invalid(why.to_string()))?;
        Ok(ActivePolicy { id, matcher: Matcher::new(&policy.pattern)?, policy, arguments })
    }

    fn merged_with(&self, mut own: Table<'static>) -> Table<'static> {
        for (name, value) in &self.arguments.0 {
            let is_limit = LIMITS.iter().any(|limit| limit.as_bytes() == &**name);
            // A negative delivery limit is none.
            let size = |value: &Value<'_>| value.as_integer().map(|number| number as u128);
            if own.get(name).is_none_or(|current| is_limit && size(value) < size(current)) {
                own.remove(name);
                own.0.push((name.clone(), value.clone()));
            }
        }
        own
    }
}

impl Vhost {
    pub fn policies(&self) -> Vec<Policy> {
        self.policies.read().iter().map(|active| active.policy.clone()).collect()
    }

    fn policy_for(&self, name: &str, kinds: &[ApplyTo]) -> Option<Arc<ActivePolicy>> {
        let applies = |active: &&Arc<ActivePolicy>| {
            kinds.contains(&active.policy.apply_to) && active.matcher.matches(name.as_bytes())
        };
        self.policies.read().iter().find(applies).cloned()
    }

    pub fn policy_of_queue(&self, queue: &Queue) -> Option<Arc<ActivePolicy>> {
        let kind = if queue.nature.stores_all { ApplyTo::QuorumQueues } else { ApplyTo::ClassicQueues };
        self.policy_for(queue.name(), &[ApplyTo::All, ApplyTo::Queues, kind])
            .filter(|_| queue.spec.role != QueueRole::Delay)
    }

    pub fn policy_of_exchange(&self, exchange: &Exchange) -> Option<Arc<ActivePolicy>> {
        self.policy_for(exchange.name(), &[ApplyTo::All, ApplyTo::Exchanges]).filter(|_| !exchange.is_default())
    }

    /// Brings a queue's rules in line with its arguments and its policy.
    pub(super) fn govern_queue(&self, queue: &Arc<Queue>) {
        let own = queue.arguments();
        let with_policy =
            self.policy_of_queue(queue).map(|active| Rules::read(&queue.spec, &active.merged_with(own.clone())));
        if let Some(Err(why)) = &with_policy {
            tracing::warn!(queue = queue.name(), %why, "a policy conflicts with a queue's arguments, and is not applied to it");
        }
        if let Some(rules) = with_policy.and_then(Result::ok).or_else(|| Rules::read(&queue.spec, &own).ok())
            && queue.read(|state| **state.rules() != rules)
        {
            queue.run(|state, effects| state.set_rules(rules.shared(), self.node.clock.now(), effects));
        }
    }

    pub(super) fn govern_exchange(&self, exchange: &Exchange) {
        let active = self.policy_of_exchange(exchange);
        let alternate =
            exchange.spec.arguments.get(ALTERNATE).or_else(|| active.as_ref()?.policy.definition.get(ALTERNATE));
        *exchange.alternate.write() = alternate.and_then(Value::as_str).map(Into::into);
    }

    /// Applies the policies to everything.
    pub fn govern(&self) {
        self.queues().iter().for_each(|queue| self.govern_queue(queue));
        self.exchanges().iter().for_each(|exchange| self.govern_exchange(exchange));
    }

    /// Adds a policy whose definition needs no storing. [`Vhost::govern`] must follow.
    pub fn restore_policy(&self, active: ActivePolicy) {
        let mut policies = self.policies.write();
        policies.push(Arc::new(active));
        policies.sort_by(|a, b| (b.policy.priority, &a.policy.name).cmp(&(a.policy.priority, &b.policy.name)));
    }

    pub fn policy_id(&self, name: &str) -> Option<Id> {
        self.policies.read().iter().find(|active| active.policy.name == name).map(|active| active.id)
    }

    /// The edit that makes or replaces a policy, if that is valid.
    pub fn policy_edit(&self, policy: Policy) -> Result<Edit> {
        Ok(ActivePolicy::new(self.node.new_id(), policy, &self.name)?.definition(self))
    }
}

impl ActivePolicy {
    fn definition(&self, vhost: &Vhost) -> Edit {
        Edit::define(self.id, &Definition::Policy { vhost: vhost.id, policy: self.policy.clone() })
    }
}

impl Alteration<'_> {
    pub(super) fn add_policy(&mut self, active: ActivePolicy) {
        self.edits.push(active.definition(self.vhost));
        self.vhost.restore_policy(active);
    }

    pub(super) fn remove_policy(&mut self, name: &str) {
        let removed = self.vhost.policies.write().extract_if(.., |active| active.policy.name == name).next();
        self.edits.extend(removed.iter().map(|active| Edit::remove(active.id)));
    }
}
