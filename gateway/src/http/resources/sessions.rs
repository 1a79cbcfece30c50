//! MQTT sessions. Each is a queue, and its subscriptions are that queue's bindings.

use super::consumers::Owners;
use super::{at_each, connections, queues};
use crate::http::Api;
use crate::http::auth::Operator;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Named, Vhosts};
use crate::http::listing::{Listing, Row};
use crate::http::stats::Depth;
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use serde::Serialize;
use trivium_core::{Binding, DeleteIf, Destination, QueueRole, QueueView, Value};
use trivium_mqtt::address::{client_id_of, filter_for_pattern, session_queue};

pub fn routes() -> Router<Api> {
    at_each(&["/sessions", "/sessions/{vhost}"], get(list)).route("/sessions/{vhost}/{name}", get(show).delete(delete))
}

#[derive(Serialize)]
struct SessionRow<'a> {
    /// The client id.
    name: String,
    vhost: &'a str,
    queue: String,
    user: String,
    connected: bool,
    connection: Option<String>,
    persistent: bool,
    expiry_ms: Option<i128>,
    #[serde(flatten)]
    depth: Option<Depth>,
    subscriptions: Vec<Subscription>,
}

#[derive(Serialize)]
struct Subscription {
    filter: String,
    qos: u8,
}

impl Row for SessionRow<'_> {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.name, &self.user]
    }
}

/// `None` for a queue that is no session.
fn row<'a>(api: &Api, owners: &Owners, vhost: &'a str, queue: QueueView) -> Option<SessionRow<'a>> {
    let name = client_id_of(&queue.spec.name).filter(|_| queue.spec.role == QueueRole::Session)?.into();
    let connection = queue.consumers.iter().find_map(|consumer| owners.get(consumer));
    let bindings = api.broker.bindings_to(vhost, &Destination::Queue(queue.spec.name.clone())).ok()?;
    let subscription =
        |Binding { key, filter, .. }| Some(Subscription { qos: filter?.qos as u8, filter: filter_for_pattern(&key) });
    Some(SessionRow {
        name,
        vhost,
        connected: connection.is_some(),
        connection: connection.map(connections::name_of),
        persistent: queue.spec.durable,
        expiry_ms: queue.spec.arguments.get("x-expires").and_then(Value::as_integer),
        depth: Depth::of(&queue),
        subscriptions: bindings.into_iter().filter_map(subscription).collect(),
        user: queue.created_by.unwrap_or_default().to_string(),
        queue: queue.spec.name,
    })
}

fn find(api: &Api, Named { vhost, name }: &Named) -> Result<QueueView> {
    let queue =
        api.broker.queue(vhost, &session_queue(name)).ok().filter(|queue| queue.spec.role == QueueRole::Session);
    queue.ok_or_else(|| ApiError::not_found(format!("no session '{name}' in vhost '{vhost}'")))
}

async fn list(State(api): State<Api>, Vhosts(vhosts): Vhosts, listing: Listing) -> Result<Response> {
    let queues = queues::listed(&api, &vhosts);
    let owners = Owners::of(&api, queues.iter().map(|(_, queue)| queue));
    listing.answer(queues.into_iter().filter_map(|(vhost, queue)| row(&api, &owners, vhost, queue)))
}

async fn show(State(api): State<Api>, named: Named, listing: Listing) -> Result<Response> {
    let queue = find(&api, &named)?;
    let session = row(&api, &Owners::of(&api, [&queue]), &named.vhost, queue);
    listing.answer_one(session.ok_or_else(|| ApiError::not_found("the session has just ended"))?)
}

async fn delete(operator: Operator, named: Named) -> Result<StatusCode> {
    let queue = find(&operator.api, &named)?;
    let (_, stored) = operator.channel(&named.vhost)?.delete_queue(&queue.spec.name, DeleteIf::default())?;
    let clients = queue.consumers.iter().map(|consumer| consumer.connection).collect();
    operator.api.broker.close_connections(clients, "the session is deleted");
    operator.api.changed(stored).await
}
