//! Prometheus metrics, under RabbitMQ's names where they mean the same.
//!
//! As there, those are about what runs on this node, so that the sum over all nodes counts nothing twice. The names
//! that start with `trivium_cluster_` are about the whole cluster, and every node has them.

use super::auth::{Operator, Tag};
use super::error::{ApiError, Result};
use super::members::{Members, name_at};
use super::resources::listed_queues;
use super::{Api, blocking};
use axum::Router;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;
use std::collections::BTreeMap;
use std::fmt;
use trivium_core::session::{Peer, TrafficCounts};
use trivium_core::{NodeView, PRODUCT, QueueView, VERSION};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const STATES: [&str; 4] = ["running", "catching up", "leaving", "down"];

/// A name, what it means, and how it is read.
type Measure<T> = (&'static str, MetricType, &'static str, fn(&T) -> u64);

const OF_QUEUES: [Measure<QueueView>; 10] = [
    ("rabbitmq_queue_messages", Gauge, "Messages ready or unacknowledged", |queue| queue.ready + queue.unsettled),
    ("rabbitmq_queue_messages_ready", Gauge, "Messages that wait for a consumer", |queue| queue.ready),
    ("rabbitmq_queue_messages_unacked", Gauge, "Messages that wait for an ack", |queue| queue.unsettled),
    ("rabbitmq_queue_messages_ready_bytes", Gauge, "Bytes of the ready messages' bodies", |queue| queue.ready_bytes),
    ("rabbitmq_queue_consumers", Gauge, "Consumers", |queue| queue.consumers.len() as u64),
    ("rabbitmq_queue_process_memory_bytes", Gauge, "Memory that queues hold", |queue| queue.memory as u64),
    ("rabbitmq_queue_messages_published", Counter, "Messages put in queues", |queue| queue.counters.received),
    ("trivium_queue_messages_delivered", Counter, "Deliveries of any kind", |queue| queue.counters.delivered),
    ("rabbitmq_queue_messages_redelivered", Counter, "Repeated deliveries", |queue| queue.counters.redelivered),
    ("rabbitmq_queue_messages_acked", Counter, "Acknowledged deliveries", |queue| queue.counters.acked),
];

const OF_ALL_QUEUES: [Measure<QueueView>; 4] = [
    ("trivium_cluster_queue_messages", Gauge, "Messages ready or unacked", |queue| queue.ready + queue.unsettled),
    ("trivium_cluster_queue_messages_ready", Gauge, "Messages that wait for a consumer", |queue| queue.ready),
    ("trivium_cluster_queue_messages_unacked", Gauge, "Messages that wait for an ack", |queue| queue.unsettled),
    ("trivium_cluster_queue_consumers", Gauge, "Consumers", |queue| queue.consumers.len() as u64),
];

const OF_PROTOCOLS: [Measure<TrafficCounts>; 4] = [
    ("rabbitmq_global_messages_received", Counter, "Messages from publishers", |counts| counts.published),
    ("rabbitmq_global_messages_delivered", Counter, "Deliveries to consumers", |counts| counts.delivered),
    ("rabbitmq_global_messages_acknowledged", Counter, "Acknowledged deliveries", |counts| counts.acked),
    ("rabbitmq_global_messages_unroutable_dropped", Counter, "Messages that no queue took", |counts| counts.unroutable),
];

pub fn routes() -> Router<Api> {
    Router::new()
        .route("/metrics", get(|api, request| scrape(api, request, false)))
        .route("/metrics/per-object", get(|api, request| scrape(api, request, true)))
}

/// Like a client of any other protocol, a request without a login is guest where guest may connect.
async fn scrape(State(api): State<Api>, request: Request, is_per_object: bool) -> Result<Response> {
    let (mut parts, _) = request.into_parts();
    let operator = match parts.extensions.get::<Peer>().filter(|_| !parts.headers.contains_key(AUTHORIZATION)) {
        Some(peer) => Operator::new(&api, api.broker.login(None, peer).await?)?,
        None => Operator::from_request_parts(&mut parts, &api).await?,
    };
    operator.require(Tag::Monitoring)?;
    blocking(move || {
        let (mut registry, mut page) = (Registry::default(), String::new());
        registry.register_collector(Box::new(Scrape { api, is_per_object }));
        text::encode(&mut page, &registry).map_err(ApiError::internal)?;
        Ok(([(CONTENT_TYPE, OPEN_METRICS)], page).into_response())
    })
    .await
}

struct Scrape {
    api: Api,
    is_per_object: bool,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Scrape")
    }
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

fn write<'a>(
    out: &mut DescriptorEncoder<'_>,
    (name, kind, help): (&str, MetricType, &str),
    series: impl IntoIterator<Item = (Labels<'a>, u64)>,
) -> fmt::Result {
    let mut metric = out.encode_descriptor(name, help, None, kind)?;
    let put = |sample: &mut prometheus_client::encoding::MetricEncoder<'_>, value| match kind {
        Counter => sample.encode_counter::<NoLabelSet, u64, u64>(&value, None),
        _ => sample.encode_gauge(&value.min(i64::MAX.cast_unsigned())),
    };
    series.into_iter().try_for_each(|(labels, value)| match labels.is_empty() {
        true => put(&mut metric, value),
        false => put(&mut metric.encode_family(&labels)?, value),
    })
}

impl Scrape {
    fn write_queues(
        &self,
        out: &mut DescriptorEncoder<'_>,
        measures: &[Measure<QueueView>],
        queues: &[&(&str, QueueView)],
    ) -> fmt::Result {
        measures.iter().try_for_each(|&(name, kind, help, read)| {
            let each =
                queues.iter().map(|(vhost, queue)| (vec![("vhost", *vhost), ("queue", &queue.spec.name)], read(queue)));
            match self.is_per_object {
                true => write(out, (name, kind, help), each),
                false => write(out, (name, kind, help), [(vec![], queues.iter().map(|(_, queue)| read(queue)).sum())]),
            }
        })
    }

    fn write_cluster(
        &self,
        out: &mut DescriptorEncoder<'_>,
        members: &Members,
        queues: &[(&str, QueueView)],
    ) -> fmt::Result {
        let running: Vec<_> = queues.iter().filter(|(_, queue)| queue.node.is_some()).collect();
        self.write_queues(out, &OF_ALL_QUEUES, &running)?;
        let leaderless = members.groups().iter().filter(|group| group.leader.is_none()).count();
        for (name, help, value) in [
            ("trivium_cluster_has_majority", "Whether this node reaches a majority", members.has_majority().into()),
            ("trivium_cluster_members", "Members", members.nodes().count()),
            ("trivium_cluster_groups_without_leader", "Groups that have no leader in reach", leaderless),
            ("trivium_cluster_queues", "Queues", queues.len()),
            ("trivium_cluster_queues_down", "Queues that run nowhere in reach", queues.len() - running.len()),
        ] {
            write(out, (name, Gauge, help), [(vec![], value as u64)])?;
        }
        let nodes: Vec<_> = members.nodes().map(|node| (name_at(&node.address), node)).collect();
        let states = nodes.iter().flat_map(|(name, node)| {
            STATES.map(|state| (vec![("member", &**name), ("state", state)], u64::from(node.state == state)))
        });
        write(out, ("trivium_cluster_member_state", Gauge, "Whether a member is in this state"), states)?;
        let leads = nodes.iter().map(|(name, node)| (vec![("member", &**name)], node.leads as u64));
        write(out, ("trivium_cluster_member_leads", Gauge, "Groups that a member leads"), leads)
    }
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let api = &self.api;
        let vhosts: Vec<_> = api.broker.vhosts().into_iter().map(|spec| spec.name).collect();
        let (queues, node, members) = (listed_queues(api, &vhosts), api.broker.node(), api.members());
        let own: Vec<_> = queues.iter().filter(|(_, queue)| queue.node == Some(node.id)).collect();
        self.write_queues(&mut out, &OF_QUEUES, &own)?;
        if members.status.is_some() {
            self.write_cluster(&mut out, &members, &queues)?;
        }
        for (name, kind, help, read) in OF_PROTOCOLS {
            let mut sums = BTreeMap::<_, u64>::new();
            for (entrance, traffic) in &node.entrances {
                let protocol = if entrance.protocol == "amqp" { "amqp091" } else { &entrance.protocol };
                *sums.entry(protocol).or_default() += read(traffic);
            }
            write(
                &mut out,
                (name, kind, help),
                sums.into_iter().map(|(protocol, sum)| (vec![("protocol", protocol)], sum)),
            )?;
        }
        let consumers = own.iter().map(|(_, queue)| queue.consumers.len() as u64).sum();
        for (name, kind, help, value) in of_node(api, &node, consumers) {
            write(&mut out, (name, kind, help), [(vec![], value)])?;
        }
        let cluster_name = members.cluster_name();
        let identity = vec![("rabbitmq_node", members.own_name()), ("rabbitmq_cluster", &cluster_name)];
        write(&mut out, ("rabbitmq_identity_info", Gauge, "The broker's name"), [(identity, 1)])?;
        let build = vec![("product_name", PRODUCT), ("product_version", VERSION)];
        write(&mut out, ("rabbitmq_build_info", Gauge, "The broker's version"), [(build, 1)])
    }
}

fn of_node(api: &Api, node: &NodeView, consumers: u64) -> Vec<(&'static str, MetricType, &'static str, u64)> {
    let (totals, machine) = (api.broker.own_totals(), api.broker.machine());
    let NodeView { connections, channels, queues, .. } = node;
    vec![
        ("rabbitmq_connections", Gauge, "Open connections", connections.open()),
        ("rabbitmq_channels", Gauge, "Open AMQP channels", channels.open()),
        ("rabbitmq_consumers", Gauge, "Consumers", consumers),
        ("rabbitmq_queues", Gauge, "Queues", totals.queues),
        ("rabbitmq_connections_opened", Counter, "Connections opened", connections.opened),
        ("rabbitmq_connections_closed", Counter, "Connections closed", connections.closed),
        ("rabbitmq_channels_opened", Counter, "AMQP channels opened", channels.opened),
        ("rabbitmq_channels_closed", Counter, "AMQP channels closed", channels.closed),
        ("rabbitmq_queues_created", Counter, "Queues created or recovered", queues.opened),
        ("rabbitmq_queues_deleted", Counter, "Queues deleted", queues.closed),
        ("rabbitmq_process_resident_memory_bytes", Gauge, "Memory in use", machine.mem_used),
        ("rabbitmq_resident_memory_limit_bytes", Gauge, "Memory at which publishers wait", machine.mem_limit),
        ("rabbitmq_disk_space_available_bytes", Gauge, "Free disk space", machine.disk_free),
        ("rabbitmq_disk_space_available_limit_bytes", Gauge, "Space at which publishers wait", machine.disk_free_limit),
        ("rabbitmq_alarms_memory_used_watermark", Gauge, "Whether memory is short", machine.mem_alarm.into()),
        ("rabbitmq_alarms_free_disk_space_watermark", Gauge, "Whether disk is short", machine.disk_free_alarm.into()),
        ("rabbitmq_process_open_fds", Gauge, "Open files and sockets", machine.fd_used),
        ("rabbitmq_process_max_fds", Gauge, "The limit on open files", machine.fd_total),
        ("rabbitmq_erlang_uptime_seconds", Gauge, "Time since the start", machine.uptime / 1000),
        ("trivium_bindings", Gauge, "Bindings and subscriptions", totals.bindings),
        ("trivium_retained_messages", Gauge, "Retained messages", totals.retained),
        ("trivium_delayed_messages", Gauge, "Messages that are not due yet", totals.delayed),
        ("trivium_absent_subscribers", Gauge, "Durable subscriptions with no client", totals.absent_subscribers),
        ("trivium_shed_messages", Counter, "QoS 0 messages dropped for slow subscribers", totals.shed),
    ]
}
