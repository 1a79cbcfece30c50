//! Virtual hosts.

use super::overview::Contents;
use super::users;
use crate::http::Api;
use crate::http::auth::{Operator, Tag};
use crate::http::definitions::VhostItem;
use crate::http::error::Result;
use crate::http::extract::{Body, Path};
use crate::http::listing::{Listing, Row};
use crate::http::members::name_at;
use crate::http::stats::{Depth, Stats};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{self, get};
use serde::Serialize;
use trivium_core::{Error, Permission, VhostSpec};

pub fn routes() -> Router<Api> {
    Router::new().route("/vhosts", get(list)).route("/vhosts/{vhost}", get(show))
}

pub fn administration() -> Router<Api> {
    Router::new().route("/vhosts/{vhost}", routing::put(put).delete(delete))
}

#[derive(Serialize)]
struct VhostRow {
    #[serde(flatten)]
    item: VhostItem,
    cluster_state: serde_json::Value,
    #[serde(flatten)]
    depth: Depth,
    message_stats: Stats,
}

impl Row for VhostRow {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.item.name]
    }
}

fn row(api: &Api, spec: &VhostSpec) -> VhostRow {
    let Contents { depth, message_stats, .. } = Contents::of(api, [&*spec.name]);
    let members = api.members();
    let mut cluster_state = serde_json::json!({members.own_name(): "running"});
    for node in members.nodes() {
        cluster_state[name_at(&node.address)] = if node.state == "down" { "nodedown" } else { "running" }.into();
    }
    VhostRow { item: VhostItem::of(spec), cluster_state, depth, message_stats }
}

async fn list(operator: Operator, listing: Listing) -> Result<Response> {
    let is_shown = |spec: &&VhostSpec| operator.has(Tag::Monitoring) || operator.sees(&spec.name);
    listing.answer(operator.api.broker.vhosts().iter().filter(is_shown).map(|spec| row(&operator.api, spec)))
}

async fn show(operator: Operator, Path(name): Path<String>, listing: Listing) -> Result<Response> {
    if !operator.has(Tag::Monitoring) {
        operator.check_vhost(&name)?;
    }
    listing.answer_one(row(&operator.api, &operator.api.broker.vhost(&name)?))
}

/// As in RabbitMQ, whoever makes a vhost gets every permission in it.
async fn put(
    Operator { api, user, .. }: Operator,
    Path(name): Path<String>,
    Body(item): Body<VhostItem>,
) -> Result<StatusCode> {
    let mut is_new = false;
    let stored = api.broker.put_vhost(&name, |current| {
        is_new = current.is_none();
        let mut spec = current.unwrap_or_default();
        item.apply(&mut spec).map(|()| spec).map_err(Error::Invalid)
    })?;
    if is_new && !user.has_token() {
        users::alter(&api, user.name(), |maker| Ok(maker.permissions.insert(name, Permission::everything()))).await?;
    }
    api.put(is_new, stored).await
}

async fn delete(State(api): State<Api>, Path(name): Path<String>) -> Result<StatusCode> {
    api.changed(api.broker.delete_vhost(&name)?).await
}
