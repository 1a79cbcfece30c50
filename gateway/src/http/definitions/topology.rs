//! Exchanges, queues, bindings and policies as JSON. In a request's body, the path gives their names.

use crate::http::json::{self, Fields, MAX_NAME};
use serde::{Deserialize, Serialize};
use trivium_core::{ApplyTo, Binding, Destination, ExchangeSpec, Policy, QueueSpec, Value};

const QUEUE_TYPE: &str = "x-queue-type";

pub fn queue_type(is_quorum: bool) -> &'static str {
    if is_quorum { "quorum" } else { "classic" }
}

fn short(field: &str, text: String) -> Result<String, String> {
    if text.len() <= MAX_NAME { Ok(text) } else { Err(format!("{field} may have at most {MAX_NAME} bytes")) }
}

#[derive(Deserialize, Serialize)]
pub struct ExchangeItem {
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub vhost: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(default, deserialize_with = "json::loose")]
    durable: bool,
    #[serde(default, deserialize_with = "json::loose")]
    auto_delete: bool,
    #[serde(default, deserialize_with = "json::loose")]
    internal: bool,
    #[serde(default)]
    arguments: Fields,
}

impl ExchangeItem {
    pub fn of(vhost: &str, spec: ExchangeSpec) -> ExchangeItem {
        let ExchangeSpec { name, kind, durable, auto_delete, internal, arguments } = spec;
        ExchangeItem { name, vhost: vhost.into(), kind, durable, auto_delete, internal, arguments: Fields(arguments) }
    }

    pub fn into_spec(self) -> Result<ExchangeSpec, String> {
        let ExchangeItem { name, kind, durable, auto_delete, internal, arguments: Fields(arguments), .. } = self;
        Ok(ExchangeSpec { name: short("name", name)?, kind, durable, auto_delete, internal, arguments })
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct QueueItem {
    pub name: String,
    pub vhost: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(deserialize_with = "json::loose")]
    durable: bool,
    #[serde(deserialize_with = "json::loose")]
    auto_delete: bool,
    #[serde(deserialize_with = "json::loose", skip_serializing)]
    exclusive: bool,
    arguments: Fields,
}

impl QueueItem {
    pub fn of(vhost: &str, spec: QueueSpec) -> QueueItem {
        let QueueSpec { name, durable, auto_delete, exclusive, arguments, .. } = spec;
        let kind = arguments.get(QUEUE_TYPE).and_then(Value::as_str).unwrap_or(queue_type(false)).into();
        QueueItem { name, vhost: vhost.into(), kind, durable, auto_delete, exclusive, arguments: Fields(arguments) }
    }

    /// Names its type among the arguments, so that no vhost's default can change it.
    pub fn with_type_argument(mut self) -> QueueItem {
        if !self.kind.is_empty() && self.arguments.0.get(QUEUE_TYPE).is_none() {
            self.arguments.0.set(QUEUE_TYPE, Value::text(&self.kind));
        }
        self
    }

    pub fn into_spec(self) -> Result<QueueSpec, String> {
        let QueueItem { name, durable, auto_delete, exclusive, arguments, .. } = self.with_type_argument();
        if exclusive {
            return Err("only a connection can declare an exclusive queue".into());
        }
        Ok(QueueSpec { name: short("name", name)?, durable, auto_delete, arguments: arguments.0, ..Default::default() })
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct BindingItem {
    pub source: String,
    pub vhost: String,
    pub destination: String,
    pub destination_type: String,
    pub routing_key: String,
    pub arguments: Fields,
}

impl BindingItem {
    pub fn of(vhost: &str, Binding { source, destination, key, arguments, .. }: Binding) -> BindingItem {
        let (destination_type, destination) = match destination {
            Destination::Queue(name) => ("queue".into(), name),
            Destination::Exchange(name) => ("exchange".into(), name),
        };
        let (routing_key, arguments) = (json::text(&key), Fields(arguments));
        BindingItem { source, vhost: vhost.into(), destination, destination_type, routing_key, arguments }
    }

    pub fn into_binding(self) -> Result<Binding, String> {
        let destination = match self.destination_type.as_str() {
            "queue" => Destination::Queue(self.destination.clone()),
            "exchange" => Destination::Exchange(self.destination.clone()),
            _ => return Err("destination_type must be queue or exchange".into()),
        };
        let source = self.source.clone();
        self.between(source, destination)
    }

    pub fn between(self, source: String, destination: Destination) -> Result<Binding, String> {
        let key = short("routing_key", self.routing_key)?.into_bytes();
        Ok(Binding { source, destination, key, arguments: self.arguments.0, filter: None })
    }
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "ApplyTo", rename_all = "snake_case")]
enum ApplyToName {
    All,
    Exchanges,
    Queues,
    ClassicQueues,
    QuorumQueues,
}

#[derive(Deserialize, Serialize)]
pub struct PolicyItem {
    #[serde(default)]
    pub vhost: String,
    #[serde(default)]
    pub name: String,
    pattern: String,
    #[serde(default, rename = "apply-to", with = "ApplyToName")]
    apply_to: ApplyTo,
    definition: Fields,
    #[serde(default, deserialize_with = "json::loose")]
    priority: i32,
}

impl PolicyItem {
    pub fn of(vhost: &str, Policy { name, pattern, apply_to, priority, definition }: Policy) -> PolicyItem {
        PolicyItem { vhost: vhost.into(), name, pattern, apply_to, definition: Fields(definition), priority }
    }

    pub fn into_policy(self) -> Result<Policy, String> {
        let PolicyItem { name, pattern, apply_to, definition: Fields(definition), priority, .. } = self;
        if definition.is_empty() {
            return Err("the definition is empty".into());
        }
        Ok(Policy { name, pattern, apply_to, priority, definition })
    }
}
