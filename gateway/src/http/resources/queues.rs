//! Queues.

use super::consumers::Owners;
use super::{at_each, consumers};
use crate::http::Api;
use crate::http::auth::Operator;
use crate::http::definitions::QueueItem;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Body, Named, Query, Vhosts};
use crate::http::json::{self, Fields};
use crate::http::listing::{Listing, Row};
use crate::http::members::{Members, name_at};
use crate::http::stats::{Depth, Stats};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{self, get};
use serde::{Deserialize, Serialize};
use trivium_core::{DIRECT_REPLY_PREFIX, DeleteIf, QueueRole, QueueView, Value};

pub fn routes() -> Router<Api> {
    at_each(&["/queues", "/queues/detailed", "/queues/{vhost}"], get(list))
        .route("/queues/{vhost}/{name}", get(show).put(put).delete(delete))
        .route("/queues/{vhost}/{name}/contents", routing::delete(purge))
}

/// Without those that hold delayed messages or carry direct replies.
pub fn of_vhost(api: &Api, vhost: &str) -> impl Iterator<Item = QueueView> + use<> {
    let is_listed =
        |queue: &QueueView| queue.spec.role != QueueRole::Delay && !queue.spec.name.starts_with(DIRECT_REPLY_PREFIX);
    api.broker.queues(vhost).unwrap_or_default().into_iter().filter(is_listed)
}

/// With their vhosts, and sorted by name in each.
pub fn listed<'a>(api: &Api, vhosts: &'a [String]) -> Vec<(&'a str, QueueView)> {
    let mut all = Vec::new();
    for vhost in vhosts {
        let start = all.len();
        all.extend(of_vhost(api, vhost).map(|queue| (vhost.as_str(), queue)));
        all[start..].sort_by_cached_key(|(_, queue)| queue.spec.name.clone());
    }
    all
}

#[derive(Serialize)]
struct QueueRow<'a> {
    #[serde(flatten)]
    item: QueueItem,
    exclusive: bool,
    node: &'a str,
    state: &'static str,
    policy: String,
    effective_policy_definition: Fields,
    #[serde(flatten)]
    replicas: Option<Replicas<'a>>,
    /// As in RabbitMQ, a queue that is down has no figures, since zeros would pass for an empty one.
    #[serde(flatten)]
    figures: Option<Figures>,
}

/// The fields of RabbitMQ's quorum queues.
#[derive(Serialize)]
struct Replicas<'a> {
    leader: &'a str,
    members: Vec<String>,
    online: Vec<String>,
}

#[derive(Serialize)]
struct Figures {
    consumers: usize,
    exclusive_consumer_tag: String,
    single_active_consumer_tag: String,
    memory: usize,
    message_bytes_ready: u64,
    messages_waiting_for_room: u64,
    #[serde(flatten)]
    depth: Depth,
    message_stats: Stats,
}

impl Row for QueueRow<'_> {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.item.name]
    }
}

fn figures(queue: &QueueView) -> Option<Figures> {
    let has_single = queue.spec.arguments.get("x-single-active-consumer").is_some_and(Value::is_true);
    let exclusive_consumer = queue.consumers.iter().find(|consumer| consumer.exclusive);
    let single_consumer = queue.consumers.iter().find(|consumer| has_single && consumer.is_active);
    Some(Figures {
        depth: Depth::of(queue)?,
        consumers: queue.consumers.len(),
        exclusive_consumer_tag: exclusive_consumer.map(|consumer| consumer.name.clone()).unwrap_or_default(),
        single_active_consumer_tag: single_consumer.map(|consumer| consumer.name.clone()).unwrap_or_default(),
        memory: queue.memory,
        message_bytes_ready: queue.ready_bytes,
        messages_waiting_for_room: queue.waiting,
        message_stats: Stats::of_queue(queue),
    })
}

fn row<'a>(members: &'a Members, vhost: &str, queue: QueueView) -> QueueRow<'a> {
    let (node, figures) = (queue.node.map_or("", |node| members.name(node)), figures(&queue));
    let replicas = queue.group.and_then(|group| members.groups().get(usize::from(group))).map(|group| Replicas {
        leader: node,
        members: members.holders(group).map(|node| name_at(&node.address)).collect(),
        online: members.holders(group).filter(|node| node.state != "down").map(|node| name_at(&node.address)).collect(),
    });
    let policy = queue.policy.unwrap_or_default();
    QueueRow {
        exclusive: queue.spec.exclusive,
        item: QueueItem::of(vhost, queue.spec),
        node,
        state: if figures.is_some() { "running" } else { "down" },
        policy: policy.name,
        effective_policy_definition: Fields(policy.definition),
        replicas,
        figures,
    }
}

async fn list(State(api): State<Api>, Vhosts(vhosts): Vhosts, listing: Listing) -> Result<Response> {
    let (queues, members) = (listed(&api, &vhosts), api.members());
    listing.answer(queues.into_iter().map(|(vhost, queue)| row(&members, vhost, queue)))
}

#[derive(Serialize)]
struct Detailed<'a> {
    #[serde(flatten)]
    row: QueueRow<'a>,
    consumer_details: Vec<consumers::ConsumerRow>,
}

async fn show(State(api): State<Api>, Named { vhost, name }: Named, listing: Listing) -> Result<Response> {
    let (queue, members) = (api.broker.queue(&vhost, &name)?, api.members());
    let consumer_details = consumers::of_queue(&Owners::of(&api, [&queue]), &members, &vhost, &queue);
    listing.answer_one(Detailed { row: row(&members, &vhost, queue), consumer_details })
}

async fn put(operator: Operator, Named { vhost, name }: Named, Body(mut item): Body<QueueItem>) -> Result<StatusCode> {
    if name.is_empty() {
        return Err(ApiError::bad_request("a queue needs a name"));
    }
    item.name = name;
    let queue = operator.channel(&vhost)?.declare_queue(item.into_spec().map_err(ApiError::bad_request)?)?;
    operator.api.put(queue.is_new, queue.completion).await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Conditions {
    #[serde(deserialize_with = "json::loose")]
    pub if_unused: bool,
    #[serde(deserialize_with = "json::loose")]
    if_empty: bool,
}

async fn delete(
    operator: Operator,
    Named { vhost, name }: Named,
    Query(only): Query<Conditions>,
) -> Result<StatusCode> {
    operator.api.broker.queue(&vhost, &name)?;
    let only = DeleteIf { unused: only.if_unused, empty: only.if_empty };
    let (_, stored) = operator.channel(&vhost)?.delete_queue(&name, only)?;
    operator.api.changed(stored).await
}

async fn purge(operator: Operator, Named { vhost, name }: Named) -> Result<StatusCode> {
    let (_, stored) = operator.channel(&vhost)?.purge_queue(&name)?;
    operator.api.changed(stored).await
}
