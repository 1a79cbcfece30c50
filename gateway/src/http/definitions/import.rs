//! Adds a file's definitions to the broker's: all of them, or none and a list of every problem.

use super::{BindingItem, ExchangeItem, Grant, LimitValues, PolicyItem, QueueItem, TopicGrant, UserItem, VhostItem};
use crate::http::json;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use trivium_core::{Broker, Completion, Definitions, PasswordHash, UserSpec, VhostDefinitions, VhostSpec};

/// Global parameters that only describe the cluster from which a file comes.
const HARMLESS_PARAMETERS: [&str; 4] =
    ["cluster_name", "cluster_tags", "internal_cluster_id", "imported_definition_hash_value"];
/// Lists that a file may have beside its sections.
const OTHER_LISTS: [&str; 3] = ["warnings", "tags", "limits"];

type Verdict = Result<(), String>;

/// Does nothing if the file is as it was, since that would undo what operators have changed since. Blocks.
pub fn import_file(broker: &Broker, path: &Path, last_imported: &mut Vec<u8>) -> Result<(), String> {
    let name = path.display();
    let bytes = std::fs::read(path).map_err(|why| format!("cannot read {name}: {why}"))?;
    let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
    if digest.as_ref() == last_imported {
        return Ok(());
    }
    let file = json::parse_object(&bytes).map_err(|why| format!("{name}: {why}"))?;
    // Nobody waits for the disk: after a crash, the next start imports the file again.
    let _unawaited = import(broker, file, None)
        .map_err(|problems| format!("nothing was imported from {name}:\n  {}", problems.join("\n  ")))?;
    tracing::info!(file = ?path, "imported definitions");
    *last_imported = digest.as_ref().into();
    Ok(())
}

/// With `into`, the file is one vhost's: all its items go there.
pub fn import(broker: &Broker, file: Map<String, Value>, into: Option<&str>) -> Result<Completion, Vec<String>> {
    let mut plan = Plan { broker, into, file, users: BTreeMap::new(), vhosts: BTreeMap::new(), problems: Vec::new() };
    for section in ["vhosts", "users", "permissions", "topic_permissions"].into_iter().filter(|_| into.is_some()) {
        if plan.file.remove(section).is_some_and(|items| items.as_array().is_some_and(|items| !items.is_empty())) {
            plan.problems.push(format!("the file has {section}, so it is a whole broker's: import it without a vhost"));
        }
    }
    plan.read_sections();
    let Plan { users, vhosts, mut problems, .. } = plan;
    let definitions = Definitions { users: users.into_values().collect(), vhosts: vhosts.into_values().collect() };
    let faults = match problems.is_empty() {
        true => match broker.import(definitions) {
            Ok(completion) => return Ok(completion),
            Err(faults) => faults,
        },
        false => broker.faults_of(&definitions),
    };
    problems.extend(faults.iter().map(ToString::to_string));
    Err(problems)
}

/// The users and vhosts that the file touches, as they will be.
struct Plan<'a> {
    broker: &'a Broker,
    into: Option<&'a str>,
    /// What is still to be read.
    file: Map<String, Value>,
    users: BTreeMap<String, UserSpec>,
    vhosts: BTreeMap<String, VhostDefinitions>,
    problems: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameter {
    vhost: String,
    component: String,
    name: String,
    value: Value,
}

impl Plan<'_> {
    fn read_sections(&mut self) {
        self.each("vhosts", |plan, item: VhostItem| {
            let fresh = || VhostSpec { name: item.name.clone(), ..VhostSpec::default() };
            let spec = plan.broker.vhost(&item.name).unwrap_or_else(|_| fresh());
            let vhost = plan.vhosts.entry(item.name.clone()).or_insert(VhostDefinitions { spec, ..Default::default() });
            item.apply(&mut vhost.spec)
        });
        self.each("users", |plan, item: UserItem| {
            let fresh = || UserSpec { name: item.name.clone(), ..UserSpec::default() };
            let user =
                plan.users.entry(item.name.clone()).or_insert(plan.broker.user(&item.name).unwrap_or_else(fresh));
            item.apply(item.clear_password().map(PasswordHash::slow), user)
        });
        self.each("permissions", |plan, Grant { user, vhost, patterns }| {
            plan.vhost(&vhost)?;
            plan.user(&user).map(|user| drop(user.permissions.insert(vhost, patterns)))
        });
        self.each("topic_permissions", |plan, TopicGrant { user, vhost, exchange, patterns }| {
            plan.vhost(&vhost)?;
            plan.user(&user).map(|user| drop(user.topic_permissions.insert((vhost, exchange), patterns)))
        });
        self.each("global_parameters", |_, Parameter { name, .. }| match HARMLESS_PARAMETERS.contains(&&*name) {
            true => Ok(()),
            false => Err("this parameter is not supported".into()),
        });
        self.each("parameters", |plan, Parameter { vhost, component, value, .. }| match component.as_str() {
            "vhost-limits" => {
                let limits = LimitValues::deserialize(value).map_err(|why| why.to_string())?;
                limits.apply(&mut plan.vhost(&vhost)?.spec.limits)
            }
            _ => Err(format!("'{component}' is not supported")),
        });
        self.each("policies", |plan, item: PolicyItem| {
            let policies = &mut plan.vhost(&item.vhost)?.policies;
            item.into_policy().map(|policy| policies.push(policy))
        });
        // The default exchange and its bindings are there by themselves.
        self.each("exchanges", |plan, item: ExchangeItem| {
            let exchanges = &mut plan.vhost(&item.vhost)?.exchanges;
            item.into_spec().map(|spec| exchanges.extend((!spec.name.is_empty()).then_some(spec)))
        });
        self.each("queues", |plan, item: QueueItem| {
            let queues = &mut plan.vhost(&item.vhost)?.queues;
            item.into_spec().map(|spec| queues.push(spec))
        });
        self.each("bindings", |plan, item: BindingItem| {
            let is_implied = item.source.is_empty() && item.routing_key == item.destination;
            let bindings = &mut plan.vhost(&item.vhost)?.bindings;
            item.into_binding().map(|binding| bindings.extend((!is_implied).then_some(binding)))
        });
        for (section, items) in &self.file {
            if items.as_array().is_some_and(|items| !items.is_empty()) && !OTHER_LISTS.contains(&&**section) {
                self.problems.push(format!("the section '{section}' is not supported"));
            }
        }
    }

    fn each<T: DeserializeOwned>(&mut self, section: &str, add: impl Fn(&mut Self, T) -> Verdict) {
        let items = match self.file.remove(section) {
            None | Some(Value::Null) => return,
            Some(Value::Array(items)) => items,
            Some(_) => return self.problems.push(format!("'{section}' must be a list")),
        };
        for (index, item) in items.into_iter().enumerate() {
            let name = ["name", "user", "source"].iter().find_map(|field| item.get(field)?.as_str());
            let name = name.map(|name| format!(" ('{name}')")).unwrap_or_default();
            if let Err(why) = json::read(item).and_then(|item| add(self, item)) {
                self.problems.push(format!("{section}[{index}]{name}: {why}"));
            }
        }
    }

    fn user(&mut self, name: &str) -> Result<&mut UserSpec, String> {
        Ok(match self.users.entry(name.into()) {
            Entry::Occupied(planned) => planned.into_mut(),
            Entry::Vacant(place) => place.insert(self.broker.user(name).ok_or(format!("there is no user '{name}'"))?),
        })
    }

    fn vhost(&mut self, named: &str) -> Result<&mut VhostDefinitions, String> {
        Ok(match self.vhosts.entry(self.into.unwrap_or(named).into()) {
            Entry::Occupied(planned) => planned.into_mut(),
            Entry::Vacant(place) if place.key().is_empty() => {
                return Err("it names no vhost; import the file of one vhost into a vhost".into());
            }
            Entry::Vacant(place) => {
                let spec = self.broker.vhost(place.key()).map_err(|why| why.to_string())?;
                place.insert(VhostDefinitions { spec, ..VhostDefinitions::default() })
            }
        })
    }
}
