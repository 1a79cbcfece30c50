//! Exchanges.

use super::at_each;
use super::queues::Conditions;
use crate::http::Api;
use crate::http::auth::Operator;
use crate::http::definitions::ExchangeItem;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Body, Named, Query, Vhosts};
use crate::http::listing::{Listing, Row};
use crate::http::stats::Stats;
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use serde::Serialize;
use trivium_core::ExchangeView;

pub fn routes() -> Router<Api> {
    at_each(&["/exchanges", "/exchanges/{vhost}"], get(list))
        .route("/exchanges/{vhost}/{name}", get(show).put(put).delete(delete))
}

/// A path can spell the default exchange's empty name as `amq.default`.
pub fn real_name(name: &str) -> &str {
    if name == "amq.default" { "" } else { name }
}

#[derive(Serialize)]
struct ExchangeRow {
    #[serde(flatten)]
    item: ExchangeItem,
    policy: String,
    message_stats: Stats,
}

impl Row for ExchangeRow {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.item.name]
    }
}

fn row(vhost: &str, exchange: ExchangeView) -> ExchangeRow {
    ExchangeRow {
        message_stats: Stats::of_exchange(&exchange),
        policy: exchange.policy.unwrap_or_default().name,
        item: ExchangeItem::of(vhost, exchange.spec),
    }
}

async fn list(State(api): State<Api>, Vhosts(vhosts): Vhosts, listing: Listing) -> Result<Response> {
    listing.answer(vhosts.iter().flat_map(|vhost| {
        api.broker.exchanges(vhost).unwrap_or_default().into_iter().map(|exchange| row(vhost, exchange))
    }))
}

async fn show(State(api): State<Api>, Named { vhost, name }: Named, listing: Listing) -> Result<Response> {
    listing.answer_one(row(&vhost, api.broker.exchange(&vhost, real_name(&name))?))
}

async fn put(
    operator: Operator,
    Named { vhost, name }: Named,
    Body(mut item): Body<ExchangeItem>,
) -> Result<StatusCode> {
    item.name = real_name(&name).into();
    let is_new = operator.api.broker.exchange(&vhost, &item.name).is_err();
    let stored = operator.channel(&vhost)?.declare_exchange(item.into_spec().map_err(ApiError::bad_request)?)?;
    operator.api.put(is_new, stored).await
}

async fn delete(
    operator: Operator,
    Named { vhost, name }: Named,
    Query(only): Query<Conditions>,
) -> Result<StatusCode> {
    operator.api.broker.exchange(&vhost, real_name(&name))?;
    let stored = operator.channel(&vhost)?.delete_exchange(real_name(&name), only.if_unused)?;
    operator.api.changed(stored).await
}
