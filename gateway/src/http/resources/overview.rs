//! The broker at a glance.

use super::{connections, health, queues};
use crate::http::Api;
use crate::http::auth::{Operator, Tag};
use crate::http::definitions::RABBITMQ_VERSION;
use crate::http::error::Result;
use crate::http::listing::Listing;
use crate::http::members::Members;
use crate::http::stats::{Count, Depth, Stats, counts};
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use trivium_core::{NodeView, PRODUCT, Turnover, VERSION};

const EXCHANGE_TYPES: [&str; 6] = ["direct", "fanout", "headers", "topic", "x-consistent-hash", "x-delayed-message"];

pub fn routes() -> Router<Api> {
    Router::new()
        .route("/overview", get(overview))
        .route("/cluster-name", get(async |State(api): State<Api>| Json(json!({"name": api.members().cluster_name()}))))
        .route("/version", get(async || Json(RABBITMQ_VERSION)))
}

/// The sum of what is in some vhosts.
pub struct Contents {
    pub depth: Depth,
    pub message_stats: Stats,
    queues: usize,
    exchanges: usize,
    consumers: usize,
}

impl Contents {
    pub fn of<'a>(api: &Api, vhosts: impl IntoIterator<Item = &'a str>) -> Contents {
        let (mut depth, mut counts) = (Depth::default(), [Count::default(); 4]);
        let (mut queues, mut exchanges, mut consumers) = (0, 0, 0);
        for vhost in vhosts {
            for queue in queues::of_vhost(api, vhost) {
                let [_, delivered, acked, _] = Stats::of_queue(&queue).counts;
                depth += Depth::of(&queue).unwrap_or_default();
                (counts[1], counts[2]) = (counts[1] + delivered, counts[2] + acked);
                (queues, consumers) = (queues + 1, consumers + queue.consumers.len());
            }
            for exchange in api.broker.exchanges(vhost).unwrap_or_default() {
                let [received, routed, ..] = Stats::of_exchange(&exchange).counts;
                (counts[0], counts[3]) = (counts[0] + received, counts[3] + received.without(routed));
                exchanges += 1;
            }
        }
        Contents { depth, message_stats: Stats::of_traffic(counts), queues, exchanges, consumers }
    }
}

/// A user who does not monitor is told only of its own vhosts and connections.
async fn overview(operator: Operator, listing: Listing) -> Result<Response> {
    let (api, sees_all) = (&operator.api, operator.has(Tag::Monitoring));
    let vhosts = api.broker.vhosts();
    let contents =
        Contents::of(api, vhosts.iter().map(|spec| &*spec.name).filter(|name| sees_all || operator.sees(name)));
    let (nodes, members) = (api.broker.nodes(), api.members());
    let sum = |part: fn(&NodeView) -> Turnover| Turnover {
        opened: nodes.iter().map(|node| part(node).opened).sum(),
        closed: nodes.iter().map(|node| part(node).closed).sum(),
    };
    let (connections, channels, queues) = (sum(|node| node.connections), sum(|node| node.channels), nodes[0].queues);
    let (message_stats, open_connections, open_channels) = if sees_all {
        let each: Vec<_> = nodes.iter().map(|node| counts(node.traffic, node.rates)).collect();
        let traffic = std::array::from_fn(|index| each.iter().fold(Count::default(), |sum, own| sum + own[index]));
        (Stats::of_traffic(traffic), connections.open(), channels.open())
    } else {
        let own = connections::visible(&operator, None)?;
        (contents.message_stats, own.len() as u64, own.iter().flat_map(connections::channels_of).count() as u64)
    };
    listing.answer_one(json!({
        "product_name": PRODUCT,
        "product_version": VERSION,
        "rabbitmq_version": RABBITMQ_VERSION,
        "management_version": RABBITMQ_VERSION,
        "cluster_name": members.cluster_name(),
        "node": members.own_name(),
        "rates_mode": "basic",
        "default_queue_type": "classic",
        "exchange_types": EXCHANGE_TYPES.map(|name| json!({"name": name, "description": name, "enabled": true})),
        "listeners": if sees_all { nodes.iter().flat_map(|node| listeners(&members, node)).collect() } else { Vec::new() },
        "message_stats": message_stats,
        "queue_totals": contents.depth,
        "object_totals": {
            "connections": open_connections,
            "channels": open_channels,
            "consumers": contents.consumers,
            "exchanges": contents.exchanges,
            "queues": contents.queues,
        },
        "churn_rates": {
            "connection_created": connections.opened,
            "connection_closed": connections.closed,
            "channel_created": channels.opened,
            "channel_closed": channels.closed,
            "queue_declared": queues.opened,
            "queue_created": queues.opened,
            "queue_deleted": queues.closed,
        },
        // These describe what only RabbitMQ has, and typed clients insist on them.
        "erlang_version": "", "erlang_full_version": "", "statistics_db_event_queue": 0,
        "cluster_tags": {}, "node_tags": {}, "contexts": [],
    }))
}

fn listeners(members: &Members, node: &NodeView) -> impl Iterator<Item = Value> {
    node.entrances.iter().filter_map(|(entrance, _)| {
        Some(json!({
            "node": members.name(node.id),
            "protocol": health::listener_protocol(entrance),
            "ip_address": entrance.address?.ip(),
            "port": entrance.address?.port(),
            "tls": entrance.is_tls,
        }))
    })
}
