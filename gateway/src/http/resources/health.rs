//! Health checks, at RabbitMQ's paths and in its shapes.

use super::at_each;
use crate::http::Api;
use crate::http::extract::{Path, Vhosts};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use trivium_core::session::Entrance;

type Verdict = (StatusCode, Json<Value>);

/// No listener accepts before recovery is done or after a stop has begun, so whoever gets an answer has passed these.
const PASSED_BY_ANSWERING: [&str; 8] = [
    "/health/checks/ready-to-serve-clients",
    "/health/checks/is-in-service",
    "/health/checks/virtual-hosts",
    "/health/checks/below-node-connection-limit",
    "/health/checks/node-is-quorum-critical",
    "/health/checks/node-is-mirror-sync-critical",
    "/health/checks/metadata-store/initialized",
    "/health/checks/metadata-store/initialized/with-data",
];

/// These tell nothing that a probe should not know, so they take no login.
pub fn open_routes() -> Router<Api> {
    at_each(&["/health/checks/alarms", "/health/checks/local-alarms"], get(alarms))
        .merge(at_each(&PASSED_BY_ANSWERING, get(async || healthy())))
}

pub fn routes() -> Router<Api> {
    at_each(&["/healthchecks/node", "/healthchecks/node/{node}"], get(alarms))
        .route("/aliveness-test/{vhost}", get(|api, _: Vhosts| alarms(api)))
        .route("/health/checks/port-listener/{port}", get(port))
        .route("/health/checks/protocol-listener/{protocols}", get(protocols))
}

/// RabbitMQ's name for what a listener speaks.
pub fn listener_protocol(entrance: &Entrance) -> String {
    match (entrance.name.starts_with("web-"), entrance.protocol, entrance.is_tls) {
        (true, protocol, is_tls) => format!("http{}/web-{protocol}", if is_tls { "s" } else { "" }),
        (_, "http", true) => "https".into(),
        (_, protocol, true) => format!("{protocol}/ssl"),
        (_, protocol, false) => protocol.into(),
    }
}

async fn alarms(State(api): State<Api>) -> Verdict {
    api.broker
        .shortage()
        .map_or_else(healthy, |shortage| failed(json!({"reason": format!("the broker is {shortage}")})))
}

async fn port(State(api): State<Api>, Path(port): Path<u16>) -> Verdict {
    let ports: Vec<_> = api.entrances.iter().filter_map(|entrance| Some(entrance.address?.port())).collect();
    match ports.contains(&port) {
        true => passed(json!({"port": port})),
        false => failed(json!({"reason": "No active listener", "missing": port, "ports": ports})),
    }
}

async fn protocols(State(api): State<Api>, Path(wanted): Path<String>) -> Verdict {
    let protocols: BTreeSet<_> = api.entrances.iter().map(|entrance| listener_protocol(entrance)).collect();
    let is_served = |name: &str| {
        let name = if matches!(name, "amqp091" | "amqp0-9-1") { "amqp" } else { name };
        protocols.contains(name) || api.entrances.iter().any(|entrance| entrance.name == name)
    };
    let wanted = wanted.to_lowercase();
    let missing: Vec<_> = wanted.split(',').filter(|name| !is_served(name)).collect();
    match missing.is_empty() {
        true => passed(json!({"protocols": protocols})),
        false => failed(json!({"reason": "No active listener", "missing": missing, "protocols": protocols})),
    }
}

fn healthy() -> Verdict {
    passed(json!({}))
}

fn passed(mut details: Value) -> Verdict {
    details["status"] = "ok".into();
    (StatusCode::OK, Json(details))
}

fn failed(mut details: Value) -> Verdict {
    details["status"] = "failed".into();
    (StatusCode::SERVICE_UNAVAILABLE, Json(details))
}
