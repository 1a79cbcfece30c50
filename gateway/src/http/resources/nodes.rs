//! The nodes, with RabbitMQ's fields.

use crate::http::Api;
use crate::http::auth::{Operator, Tag};
use crate::http::error::{ApiError, Result};
use crate::http::extract::Path;
use crate::http::listing::{Listing, Row};
use crate::http::members::{id_of, name_at};
use axum::Router;
use axum::response::Response;
use axum::routing::get;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use trivium_cluster::NodeStatus;
use trivium_core::Machine;

pub fn routes() -> Router<Api> {
    Router::new().route("/nodes", get(list)).route("/nodes/{name}", get(show))
}

#[derive(Serialize)]
struct NodeRow {
    name: String,
    running: bool,
    /// What a member of a cluster has beside.
    #[serde(flatten)]
    status: Option<NodeStatus>,
    /// As in RabbitMQ, one that is down has no figures.
    #[serde(flatten)]
    machine: Option<Machine>,
    #[serde(flatten)]
    rest: Value,
}

impl Row for NodeRow {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.name]
    }
}

fn row(name: String, status: Option<NodeStatus>, machine: Option<Machine>) -> NodeRow {
    let rest = json!({
        "type": "disc",
        "being_drained": status.as_ref().is_some_and(|status| status.state == "leaving"),
        "rates_mode": "basic",
        "partitions": [],
        "cluster_links": [],
        // These describe Erlang, and typed clients insist on them.
        "proc_used": 0, "proc_total": 0, "run_queue": 0, "applications": [], "enabled_plugins": [],
    });
    NodeRow { name, running: machine.is_some(), status, machine, rest }
}

fn rows(operator: &Operator) -> Result<Vec<NodeRow>> {
    operator.require(Tag::Monitoring)?;
    let (mut machines, members) = (HashMap::<_, _>::from_iter(operator.api.broker.machines()), operator.api.members());
    if members.status.is_none() {
        return Ok(vec![row(members.own_name().into(), None, machines.remove(&members.own_id()))]);
    }
    let machine = |node| id_of(node).and_then(|id| machines.get(&id).cloned());
    Ok(members.nodes().map(|node| row(name_at(&node.address), Some(node.clone()), machine(node))).collect())
}

async fn list(operator: Operator, listing: Listing) -> Result<Response> {
    listing.answer(rows(&operator)?)
}

async fn show(operator: Operator, Path(name): Path<String>, listing: Listing) -> Result<Response> {
    let node = rows(&operator)?.into_iter().find(|node| node.name == name);
    listing.answer_one(node.ok_or_else(|| ApiError::not_found(format!("there is no node '{name}'")))?)
}
