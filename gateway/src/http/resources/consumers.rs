//! Consumers, of every protocol.

use super::{at_each, channels, connections, queues};
use crate::http::Api;
use crate::http::error::Result;
use crate::http::extract::Vhosts;
use crate::http::json::Fields;
use crate::http::listing::{Listing, Row};
use crate::http::members::Members;
use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use serde::Serialize;
use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use trivium_core::{AckMode, ConnectionView, ConsumerView, QueueView, Value};

pub fn routes() -> Router<Api> {
    at_each(&["/consumers", "/consumers/{vhost}"], get(list))
}

#[derive(Serialize)]
pub struct ConsumerRow {
    consumer_tag: String,
    queue: QueueReference,
    channel_details: ChannelReference,
    ack_required: bool,
    active: bool,
    activity_status: &'static str,
    exclusive: bool,
    prefetch_count: u32,
    consumer_timeout: u64,
    messages_unacknowledged: u32,
    arguments: Fields,
}

#[derive(Serialize)]
struct QueueReference {
    name: String,
    vhost: String,
}

#[derive(Serialize)]
struct ChannelReference {
    name: String,
    number: u16,
    connection_name: String,
    node: String,
    user: String,
    peer_host: IpAddr,
    peer_port: u16,
}

impl Row for ConsumerRow {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.consumer_tag, &self.queue.name]
    }
}

/// The connections that consume from some queues.
pub struct Owners(HashMap<u64, ConnectionView>);

impl Owners {
    pub fn of<'a>(api: &Api, queues: impl IntoIterator<Item = &'a QueueView>) -> Owners {
        let consumers = queues.into_iter().flat_map(|queue| &queue.consumers);
        let ids: HashSet<_> = consumers.map(|consumer| consumer.connection).collect();
        let connections = api.broker.connections_among(ids.into_iter().collect());
        Owners(connections.into_iter().map(|connection| (connection.id, connection)).collect())
    }

    /// `None` if it has just gone.
    pub fn get(&self, consumer: &ConsumerView) -> Option<&ConnectionView> {
        self.0.get(&consumer.connection)
    }
}

pub fn of_queue(owners: &Owners, members: &Members, vhost: &str, queue: &QueueView) -> Vec<ConsumerRow> {
    let has_single = queue.spec.arguments.get("x-single-active-consumer").is_some_and(Value::is_true);
    let row = |consumer: &ConsumerView| {
        let connection = owners.get(consumer)?;
        let connection_name = connections::name_of(connection);
        let priority = (consumer.priority != 0).then_some(("x-priority", Value::I32(consumer.priority)));
        Some(ConsumerRow {
            consumer_tag: consumer.name.clone(),
            queue: QueueReference { name: queue.spec.name.clone(), vhost: vhost.into() },
            channel_details: ChannelReference {
                name: channels::name_of(&connection_name, consumer.channel),
                number: consumer.channel,
                connection_name,
                node: members.name(connection.node).into(),
                user: connection.user.to_string(),
                peer_host: connection.address.ip(),
                peer_port: connection.address.port(),
            },
            ack_required: consumer.ack != AckMode::Auto,
            active: consumer.is_active,
            activity_status: match (has_single, consumer.is_active) {
                (false, _) => "up",
                (true, true) => "single_active",
                (true, false) => "waiting",
            },
            exclusive: consumer.exclusive,
            prefetch_count: consumer.prefetch,
            consumer_timeout: consumer.timeout,
            messages_unacknowledged: consumer.unsettled,
            arguments: Fields(priority.into_iter().collect()),
        })
    };
    queue.consumers.iter().filter_map(row).collect()
}

async fn list(State(api): State<Api>, Vhosts(vhosts): Vhosts, listing: Listing) -> Result<Response> {
    let (queues, members) = (queues::listed(&api, &vhosts), api.members());
    let owners = Owners::of(&api, queues.iter().map(|(_, queue)| queue));
    listing.answer(queues.iter().flat_map(|(vhost, queue)| of_queue(&owners, &members, vhost, queue)))
}
