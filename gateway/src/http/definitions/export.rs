//! Definitions in a form that RabbitMQ imports too.

use super::password::HashText;
use super::{BindingItem, ExchangeItem, Grant, LimitValues, PolicyItem, QueueItem, TopicGrant, UserItem, VhostItem};
use serde::Serialize;
use trivium_core::{Definitions, PRODUCT, PasswordHash, UserSpec, VERSION, VhostDefinitions, VhostSpec};

#[derive(Default, Serialize)]
pub struct Export {
    rabbit_version: &'static str,
    rabbitmq_version: &'static str,
    product_name: &'static str,
    product_version: &'static str,
    /// What RabbitMQ will leave out.
    warnings: Vec<String>,
    #[serde(flatten)]
    access: Option<Access>,
    parameters: Vec<Parameter>,
    policies: Vec<PolicyItem>,
    queues: Vec<QueueItem>,
    exchanges: Vec<ExchangeItem>,
    bindings: Vec<BindingItem>,
}

#[derive(Serialize)]
struct Access {
    users: Vec<UserItem>,
    vhosts: Vec<VhostItem>,
    permissions: Vec<Grant>,
    topic_permissions: Vec<TopicGrant>,
    global_parameters: [(); 0],
}

#[derive(Serialize)]
struct Parameter {
    vhost: String,
    component: &'static str,
    name: &'static str,
    value: LimitValues,
}

pub fn export(Definitions { users, vhosts }: Definitions) -> Export {
    let mut file = Export::new();
    file.access = Some(Access {
        users: users.iter().map(|user| file.user(user)).collect(),
        vhosts: vhosts.into_iter().map(|vhost| file.vhost(vhost)).collect(),
        permissions: users.iter().flat_map(Grant::all_of).collect(),
        topic_permissions: users.iter().flat_map(TopicGrant::all_of).collect(),
        global_parameters: [],
    });
    file
}

/// What is in one vhost, without its name, so that it can be imported into any other.
pub fn export_vhost(vhost: VhostDefinitions) -> serde_json::Value {
    let mut file = Export::new();
    file.vhost(vhost);
    let mut json = serde_json::json!(file);
    let sections = json.as_object_mut().into_iter().flatten().filter_map(|(_, section)| section.as_array_mut());
    sections.flatten().filter_map(|item| item.as_object_mut()).for_each(|item| drop(item.remove("vhost")));
    json
}

impl Export {
    fn new() -> Export {
        Export {
            rabbit_version: super::RABBITMQ_VERSION,
            rabbitmq_version: super::RABBITMQ_VERSION,
            product_name: PRODUCT,
            product_version: VERSION,
            ..Export::default()
        }
    }

    fn user(&mut self, user: &UserSpec) -> UserItem {
        let (mut item, name) = (UserItem::of(user), &user.name);
        if !matches!(user.password, None | Some(PasswordHash::Salted(..))) {
            let hash = item.trivium_password.insert(std::mem::replace(&mut item.hash, HashText::of(None)));
            let algorithm = hash.hashing_algorithm.as_deref().unwrap_or_default();
            self.warnings
                .push(format!("in RabbitMQ, user '{name}' will have no password: it lacks {algorithm} hashes"));
        }
        item.trivium_limits = item.limits.split_off("max-queues");
        if !item.trivium_limits.is_empty() {
            self.warnings.push(format!("in RabbitMQ, user '{name}' will have no limit on queues"));
        }
        item
    }

    fn vhost(
        &mut self,
        VhostDefinitions { spec, policies, exchanges, queues, bindings }: VhostDefinitions,
    ) -> VhostItem {
        let VhostSpec { name, limits, .. } = &spec;
        self.policies.extend(policies.into_iter().map(|policy| PolicyItem::of(name, policy)));
        self.exchanges.extend(exchanges.into_iter().map(|exchange| ExchangeItem::of(name, exchange)));
        self.queues.extend(queues.into_iter().map(|queue| QueueItem::of(name, queue).with_type_argument()));
        self.bindings.extend(bindings.into_iter().map(|binding| BindingItem::of(name, binding)));

        let (mut item, mut value) = (VhostItem::of(&spec), LimitValues::of(*limits));
        item.trivium_limits = value.split_off("max-channels");
        if !item.trivium_limits.is_empty() {
            self.warnings.push(format!("in RabbitMQ, vhost '{name}' will have no limit on channels"));
        }
        if !value.is_empty() {
            self.parameters.push(Parameter { vhost: name.clone(), component: "vhost-limits", name: "limits", value });
        }
        item
    }
}
