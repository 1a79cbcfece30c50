//! Connections of every protocol. A user who does not monitor sees only its own.

use super::at_each;
use crate::http::Api;
use crate::http::auth::{Operator, Tag};
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Path, Within};
use crate::http::json::{self, Fields};
use crate::http::listing::{Listing, Row};
use crate::http::members::Members;
use crate::http::stats::{Stats, counts};
use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::get;
use serde::Serialize;
use std::net::{IpAddr, SocketAddr};
use trivium_core::{ChannelView, ConnectionView, Value};

pub fn routes() -> Router<Api> {
    at_each(&["/connections", "/vhosts/{vhost}/connections"], get(list))
        .route("/connections/{name}", get(show).delete(close))
        .route("/connections/username/{user}", get(list_of_user).delete(close_of_user))
}

/// The oldest first.
pub fn visible(operator: &Operator, vhost: Option<&str>) -> Result<Vec<ConnectionView>> {
    vhost.map(|vhost| operator.api.broker.vhost(vhost)).transpose()?;
    let (mut connections, sees_all) = (operator.api.broker.connections(), operator.has(Tag::Monitoring));
    connections.retain(|connection| {
        (sees_all || *connection.user == *operator.user.name()) && vhost.is_none_or(|vhost| *connection.vhost == *vhost)
    });
    connections.sort_unstable_by_key(|connection| (connection.connected_at, connection.id));
    Ok(connections)
}

pub fn find(operator: &Operator, name: &str) -> Result<ConnectionView> {
    let peer = name.split_once(" -> ").and_then(|(peer, _)| peer.parse().ok());
    let is_meant = |connection: &ConnectionView| Some(connection.address) == peer && name_of(connection) == name;
    let found = visible(operator, None)?.into_iter().find(is_meant);
    found.ok_or_else(|| ApiError::not_found(format!("there is no connection '{name}'")))
}

fn listener_of(connection: &ConnectionView) -> SocketAddr {
    connection.entrance.address.unwrap_or(([0; 4], 0).into())
}

pub fn name_of(connection: &ConnectionView) -> String {
    format!("{} -> {}", connection.address, listener_of(connection))
}

/// Those that its client knows of.
pub fn channels_of(connection: &ConnectionView) -> impl Iterator<Item = &ChannelView> {
    connection.channels.iter().filter(|channel| channel.facts.number > 0)
}

/// As RabbitMQ writes it: `AMQP 0-9-1`, `Web MQTT 5-0`.
fn protocol_of(ConnectionView { entrance, version: [major, minor, revision], .. }: &ConnectionView) -> String {
    let transport = if entrance.name.starts_with("web-") { "Web " } else { "" };
    let revision = if *revision > 0 { format!("-{revision}") } else { String::new() };
    format!("{transport}{} {major}-{minor}{revision}", entrance.protocol.to_uppercase())
}

pub fn state_of(connection: &ConnectionView) -> &'static str {
    if connection.is_blocked { "blocked" } else { "running" }
}

/// How other objects refer to a connection.
#[derive(Serialize)]
pub struct Reference {
    pub name: String,
    peer_host: IpAddr,
    peer_port: u16,
}

impl Reference {
    pub fn to(connection: &ConnectionView) -> Reference {
        Reference {
            name: name_of(connection),
            peer_host: connection.address.ip(),
            peer_port: connection.address.port(),
        }
    }
}

#[derive(Serialize)]
struct ConnectionRow<'a> {
    #[serde(flatten)]
    reference: Reference,
    host: IpAddr,
    port: u16,
    vhost: String,
    user: String,
    client_id: String,
    user_provided_name: String,
    node: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    protocol: String,
    ssl: bool,
    state: &'static str,
    connected_at: u64,
    channels: usize,
    client_properties: Fields,
    message_stats: Stats,
}

impl Row for ConnectionRow<'_> {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.reference.name, &self.user, &self.client_id, &self.user_provided_name]
    }
}

fn row(members: &Members, connection: ConnectionView) -> ConnectionRow<'_> {
    let (entrance, listener) = (&connection.entrance, listener_of(&connection));
    let provided_name = connection.client_properties.get("connection_name").and_then(Value::as_bytes);
    ConnectionRow {
        reference: Reference::to(&connection),
        host: listener.ip(),
        port: listener.port(),
        user_provided_name: provided_name.map(json::text).unwrap_or_default(),
        node: members.name(connection.node),
        kind: "network",
        protocol: protocol_of(&connection),
        ssl: entrance.is_tls,
        state: state_of(&connection),
        connected_at: connection.connected_at,
        channels: channels_of(&connection).count(),
        message_stats: Stats::of_traffic(counts(connection.traffic, connection.rates)),
        client_properties: Fields(connection.client_properties),
        client_id: connection.client_id.unwrap_or_default().to_string(),
        vhost: connection.vhost.to_string(),
        user: connection.user.to_string(),
    }
}

fn answer(api: &Api, listing: &Listing, connections: Vec<ConnectionView>) -> Result<Response> {
    let members = api.members();
    listing.answer(connections.into_iter().map(|connection| row(&members, connection)))
}

fn of_user(operator: &Operator, user: &str) -> Result<Vec<ConnectionView>> {
    Ok(visible(operator, None)?.into_iter().filter(|connection| *connection.user == *user).collect())
}

async fn list(operator: Operator, Path(Within { vhost }): Path<Within>, listing: Listing) -> Result<Response> {
    answer(&operator.api, &listing, visible(&operator, vhost.as_deref())?)
}

async fn list_of_user(operator: Operator, Path(user): Path<String>, listing: Listing) -> Result<Response> {
    answer(&operator.api, &listing, of_user(&operator, &user)?)
}

async fn show(operator: Operator, Path(name): Path<String>, listing: Listing) -> Result<Response> {
    listing.answer_one(row(&operator.api.members(), find(&operator, &name)?))
}

async fn close(operator: Operator, Path(name): Path<String>, headers: HeaderMap) -> Result<StatusCode> {
    let connection = find(&operator, &name)?;
    close_all(&operator, &connection.user.clone(), &[connection], &headers)
}

async fn close_of_user(operator: Operator, Path(user): Path<String>, headers: HeaderMap) -> Result<StatusCode> {
    close_all(&operator, &user, &of_user(&operator, &user)?, &headers)
}

fn close_all(
    operator: &Operator,
    owner: &str,
    connections: &[ConnectionView],
    headers: &HeaderMap,
) -> Result<StatusCode> {
    if owner != operator.user.name() {
        operator.require(Tag::Administrator)?;
    }
    let reason = headers.get("x-reason").map_or("closed by an operator".into(), |reason| json::text(reason.as_bytes()));
    operator.api.broker.close_connections(connections.iter().map(|connection| connection.id).collect(), &reason);
    Ok(StatusCode::NO_CONTENT)
}
