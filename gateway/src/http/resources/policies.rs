//! Policies.

use crate::http::Api;
use crate::http::auth::{Operator, Tag};
use crate::http::definitions::PolicyItem;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Body, Named, Vhosts};
use crate::http::listing::{Listing, Row};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;

pub fn routes() -> Router<Api> {
    Router::new()
        .route("/policies", get(list))
        .route("/policies/{vhost}", get(list))
        .route("/policies/{vhost}/{name}", get(show).put(put).delete(delete))
}

impl Row for PolicyItem {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.name]
    }
}

fn missing(Named { vhost, name }: &Named) -> ApiError {
    ApiError::not_found(format!("no policy '{name}' in vhost '{vhost}'"))
}

fn of_vhost(api: &Api, vhost: &str) -> impl Iterator<Item = PolicyItem> {
    api.broker.policies(vhost).unwrap_or_default().into_iter().map(|policy| PolicyItem::of(vhost, policy))
}

async fn list(State(api): State<Api>, Vhosts(vhosts): Vhosts, listing: Listing) -> Result<Response> {
    listing.answer(vhosts.iter().flat_map(|vhost| of_vhost(&api, vhost)))
}

async fn show(State(api): State<Api>, named: Named, listing: Listing) -> Result<Response> {
    let found = of_vhost(&api, &named.vhost).find(|policy| policy.name == named.name);
    listing.answer_one(found.ok_or_else(|| missing(&named))?)
}

async fn put(operator: Operator, Named { vhost, name }: Named, Body(mut item): Body<PolicyItem>) -> Result<StatusCode> {
    operator.require(Tag::Policymaker)?;
    item.name = name;
    let (is_new, stored) =
        operator.api.broker.put_policy(&vhost, item.into_policy().map_err(ApiError::bad_request)?)?;
    operator.api.put(is_new, stored).await
}

async fn delete(operator: Operator, named: Named) -> Result<StatusCode> {
    operator.require(Tag::Policymaker)?;
    match operator.api.broker.delete_policy(&named.vhost, &named.name)? {
        (true, stored) => operator.api.changed(stored).await,
        (false, _) => Err(missing(&named)),
    }
}
