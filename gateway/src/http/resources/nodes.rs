//! The broker as RabbitMQ's one node.

use crate::http::Api;
use crate::http::auth::{Operator, Tag};
use crate::http::error::{ApiError, Result};
use crate::http::extract::Path;
use crate::http::listing::{Listing, Row};
use axum::Router;
use axum::response::Response;
use axum::routing::get;
use serde::Serialize;
use serde_json::{Value, json};
use trivium_core::{Shortage, Totals};

pub fn routes() -> Router<Api> {
    Router::new().route("/nodes", get(list)).route("/nodes/{name}", get(show))
}

/// What the process uses, and may use.
#[derive(Serialize)]
pub struct Machine {
    pub mem_used: u64,
    pub mem_limit: u64,
    pub mem_alarm: bool,
    pub disk_free: u64,
    pub disk_free_limit: u64,
    pub disk_free_alarm: bool,
    pub fd_used: u64,
    pub fd_total: u64,
    /// Milliseconds.
    pub uptime: u64,
}

impl Machine {
    pub fn of(api: &Api, totals: &Totals) -> Machine {
        let (settings, shortage) = (api.broker.settings(), api.broker.shortage());
        let (disk_free, disk_size) = api.broker.disk_space().unwrap_or_default();
        Machine {
            mem_used: totals.resident_bytes,
            mem_limit: settings.memory_limit,
            mem_alarm: shortage == Some(Shortage::Memory),
            disk_free,
            disk_free_limit: settings.free_limit_on(disk_size),
            disk_free_alarm: shortage == Some(Shortage::Disk),
            fd_used: std::fs::read_dir("/dev/fd").map_or(0, |files| files.count() as u64),
            fd_total: rlimit::Resource::NOFILE.get_soft().unwrap_or_default(),
            uptime: api.started.elapsed().as_millis() as u64,
        }
    }
}

#[derive(Serialize)]
struct NodeRow {
    name: String,
    #[serde(flatten)]
    machine: Machine,
    #[serde(flatten)]
    rest: Value,
}

impl Row for NodeRow {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.name]
    }
}

fn row(operator: &Operator) -> Result<NodeRow> {
    operator.require(Tag::Monitoring)?;
    let api = &operator.api;
    let machine = Machine::of(api, &api.broker.totals());
    let rest = json!({
        "type": "disc",
        "running": true,
        "being_drained": false,
        "os_pid": std::process::id().to_string(),
        "processors": std::thread::available_parallelism().map_or(1, usize::from),
        "sockets_used": api.broker.connection_count(),
        "sockets_total": machine.fd_total,
        "rates_mode": "basic",
        "partitions": [],
        "cluster_links": [],
        // These describe Erlang, and typed clients insist on them.
        "proc_used": 0, "proc_total": 0, "run_queue": 0, "applications": [], "enabled_plugins": [],
    });
    Ok(NodeRow { name: api.node.clone(), machine, rest })
}

async fn list(operator: Operator, listing: Listing) -> Result<Response> {
    listing.answer([row(&operator)?])
}

async fn show(operator: Operator, Path(name): Path<String>, listing: Listing) -> Result<Response> {
    let node = Some(row(&operator)?).filter(|node| node.name == name);
    listing.answer_one(node.ok_or_else(|| ApiError::not_found(format!("there is no node '{name}'")))?)
}
