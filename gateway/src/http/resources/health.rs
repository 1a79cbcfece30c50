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
use trivium_cluster::GroupStatus;
use trivium_core::{EntranceView, Error, Shortage};

type Verdict = (StatusCode, Json<Value>);

/// No listener accepts before recovery is done or after a stop has begun, so whoever gets an answer has passed these.
const PASSED_BY_ANSWERING: [&str; 5] = [
    "/health/checks/virtual-hosts",
    "/health/checks/below-node-connection-limit",
    "/health/checks/node-is-mirror-sync-critical",
    "/health/checks/metadata-store/initialized",
    "/health/checks/metadata-store/initialized/with-data",
];

/// These tell nothing that a probe should not know, so they take no login.
pub fn open_routes() -> Router<Api> {
    at_each(&["/health/checks/ready-to-serve-clients", "/health/checks/is-in-service"], get(in_service))
        .route("/health/checks/alarms", get(async |api: State<Api>| alarm(api.broker.shortage())))
        .route("/health/checks/local-alarms", get(async |api: State<Api>| alarm(api.broker.own_shortage())))
        .route("/health/checks/node-is-quorum-critical", get(quorum_critical))
        .merge(at_each(&PASSED_BY_ANSWERING, get(async || healthy())))
}

pub fn routes() -> Router<Api> {
    at_each(&["/healthchecks/node", "/healthchecks/node/{node}"], get(takes_messages))
        .route("/aliveness-test/{vhost}", get(|api, _: Vhosts| takes_messages(api)))
        .route("/health/checks/port-listener/{port}", get(port))
        .route("/health/checks/protocol-listener/{protocols}", get(protocols))
}

/// RabbitMQ's name for what a listener speaks.
pub fn listener_protocol(entrance: &EntranceView) -> String {
    match (entrance.name.starts_with("web-"), &*entrance.protocol, entrance.is_tls) {
        (true, protocol, is_tls) => format!("http{}/web-{protocol}", if is_tls { "s" } else { "" }),
        (_, "http", true) => "https".into(),
        (_, protocol, true) => format!("{protocol}/ssl"),
        (_, protocol, false) => protocol.into(),
    }
}

fn alarm(shortage: Option<Shortage>) -> Verdict {
    shortage.map_or_else(healthy, |shortage| failed(json!({"reason": format!("the broker is {shortage}")})))
}

async fn in_service(State(api): State<Api>) -> Verdict {
    if api.members().has_majority() { healthy() } else { failed(json!({"reason": Error::NoMajority.to_string()})) }
}

async fn takes_messages(api: State<Api>) -> Verdict {
    match api.broker.shortage() {
        None => in_service(api).await,
        shortage => alarm(shortage),
    }
}

/// Fails if some group would have no majority that is up to date, were this node to stop.
async fn quorum_critical(State(api): State<Api>) -> Verdict {
    let members = api.members();
    let Some(own) = members.status.as_ref().map(|status| &status.node) else { return healthy() };
    let needs_this_node = |group: &&GroupStatus| {
        let voters = if group.leader.is_some() { &group.voters } else { &group.members };
        let others = members.nodes().filter(|node| node.state == "running" && node.id != *own);
        voters.contains(own) && others.filter(|node| voters.contains(&node.id)).count() * 2 <= voters.len()
    };
    match members.groups().iter().filter(needs_this_node).count() {
        0 => healthy(),
        count => failed(json!({"reason": format!("{count} groups would have no majority without this node")})),
    }
}

fn entrances(api: &Api) -> Vec<EntranceView> {
    api.broker.node().entrances.into_iter().map(|(entrance, _)| entrance).collect()
}

async fn port(State(api): State<Api>, Path(port): Path<u16>) -> Verdict {
    let ports: Vec<_> = entrances(&api).iter().filter_map(|entrance| Some(entrance.address?.port())).collect();
    match ports.contains(&port) {
        true => passed(json!({"port": port})),
        false => failed(json!({"reason": "No active listener", "missing": port, "ports": ports})),
    }
}

async fn protocols(State(api): State<Api>, Path(wanted): Path<String>) -> Verdict {
    let entrances = entrances(&api);
    let protocols: BTreeSet<_> = entrances.iter().map(listener_protocol).collect();
    let is_served = |name: &str| {
        let name = if matches!(name, "amqp091" | "amqp0-9-1") { "amqp" } else { name };
        protocols.contains(name) || entrances.iter().any(|entrance| entrance.name == name)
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
