//! AMQP's channels.

use super::connections::{self, Reference};
use super::consumers::Owners;
use super::{at_each, consumers, queues};
use crate::http::Api;
use crate::http::auth::Operator;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Path, Within};
use crate::http::listing::{Listing, Row};
use crate::http::members::Members;
use crate::http::stats::{Stats, counts};
use axum::Router;
use axum::response::Response;
use axum::routing::get;
use serde::Serialize;
use std::collections::{BTreeSet, HashMap};
use trivium_core::ConnectionView;

pub fn routes() -> Router<Api> {
    at_each(&["/channels", "/vhosts/{vhost}/channels"], get(list))
        .route("/channels/{name}", get(show))
        .route("/connections/{name}/channels", get(list_of_connection))
}

pub fn name_of(connection: &str, number: u16) -> String {
    format!("{connection} ({number})")
}

#[derive(Serialize)]
struct ChannelRow<'a> {
    name: String,
    number: u16,
    vhost: &'a str,
    user: &'a str,
    node: &'a str,
    state: &'static str,
    confirm: bool,
    transactional: bool,
    prefetch_count: u16,
    global_prefetch_count: u16,
    consumer_count: usize,
    messages_unacknowledged: u32,
    messages_unconfirmed: u32,
    messages_uncommitted: u32,
    connection_details: Reference,
    message_stats: Stats,
}

impl Row for ChannelRow<'_> {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.name]
    }
}

fn rows<'a>(api: &Api, members: &'a Members, connections: &'a [ConnectionView]) -> Vec<ChannelRow<'a>> {
    let vhosts: BTreeSet<_> = connections.iter().map(|connection| &*connection.vhost).collect();
    let mut consumer_counts = HashMap::<_, usize>::new();
    for consumer in vhosts.iter().flat_map(|vhost| queues::of_vhost(api, vhost)).flat_map(|queue| queue.consumers) {
        *consumer_counts.entry((consumer.connection, consumer.channel)).or_default() += 1;
    }
    let channels = connections.iter().flat_map(|owner| connections::channels_of(owner).map(move |own| (owner, own)));
    Vec::from_iter(channels.map(|(connection, channel)| {
        let (facts, connection_details) = (channel.facts, Reference::to(connection));
        ChannelRow {
            name: name_of(&connection_details.name, facts.number),
            number: facts.number,
            vhost: &connection.vhost,
            user: &connection.user,
            node: members.name(connection.node),
            state: connections::state_of(connection),
            confirm: facts.confirms,
            transactional: facts.transactional,
            prefetch_count: facts.prefetch,
            global_prefetch_count: facts.shared_prefetch,
            consumer_count: consumer_counts.get(&(connection.id, facts.number)).copied().unwrap_or(0),
            messages_unacknowledged: channel.unsettled,
            messages_unconfirmed: channel.unconfirmed,
            messages_uncommitted: channel.uncommitted,
            connection_details,
            message_stats: Stats::of_traffic(counts(channel.traffic, channel.rates)),
        }
    }))
}

async fn list(operator: Operator, Path(Within { vhost }): Path<Within>, listing: Listing) -> Result<Response> {
    listing.answer(rows(&operator.api, &operator.api.members(), &connections::visible(&operator, vhost.as_deref())?))
}

async fn list_of_connection(operator: Operator, Path(name): Path<String>, listing: Listing) -> Result<Response> {
    listing.answer(rows(&operator.api, &operator.api.members(), &[connections::find(&operator, &name)?]))
}

#[derive(Serialize)]
struct Detailed<'a> {
    #[serde(flatten)]
    row: ChannelRow<'a>,
    consumer_details: Vec<consumers::ConsumerRow>,
}

async fn show(operator: Operator, Path(name): Path<String>, listing: Listing) -> Result<Response> {
    let (api, missing) = (&operator.api, || ApiError::not_found(format!("there is no channel '{name}'")));
    let connection = [connections::find(&operator, name.rsplit_once(" (").ok_or_else(missing)?.0)?];
    let members = api.members();
    let row = rows(api, &members, &connection).into_iter().find(|row| row.name == name).ok_or_else(missing)?;
    let own = (connection[0].id, row.number);
    let mut queues: Vec<_> = queues::of_vhost(api, row.vhost).collect();
    queues.iter_mut().for_each(|queue| queue.consumers.retain(|it| (it.connection, it.channel) == own));
    let owners = Owners::of(api, &queues);
    let consumers = queues.iter().flat_map(|queue| consumers::of_queue(&owners, &members, row.vhost, queue));
    listing.answer_one(Detailed { consumer_details: consumers.collect(), row })
}
