//! The limits of vhosts and of users.

use super::users;
use crate::http::Api;
use crate::http::definitions::LimitValues;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Body, Path, Vhosts};
use crate::http::json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use trivium_core::{Error, Limits};

const LIFTED: i64 = -1;

pub fn routes() -> Router<Api> {
    Router::new().route("/vhost-limits", get(of_vhosts)).route("/vhost-limits/{vhost}", get(of_vhosts))
}

pub fn administration() -> Router<Api> {
    let for_vhost = put(async |api, path, Body(Wanted { value })| limit_vhost(api, path, value).await);
    let for_user = put(async |api, path, Body(Wanted { value })| limit_user(api, path, value).await);
    Router::new()
        .route("/vhost-limits/{vhost}/{name}", for_vhost.delete(|api, path| limit_vhost(api, path, LIFTED)))
        .route("/user-limits", get(of_users))
        .route("/user-limits/{user}", get(of_user))
        .route("/user-limits/{user}/{name}", for_user.delete(|api, path| limit_user(api, path, LIFTED)))
}

#[derive(Deserialize)]
struct Wanted {
    #[serde(deserialize_with = "json::loose")]
    value: i64,
}

/// Lists those that have any limit. `kind` is "vhost" or "user".
fn listed(kind: &str, holders: impl IntoIterator<Item = (String, Limits)>) -> Json<Vec<Value>> {
    let limited = holders.into_iter().filter(|(_, limits)| *limits != Limits::default());
    Json(limited.map(|(name, limits)| json!({kind: name, "value": LimitValues::of(limits)})).collect())
}

async fn of_vhosts(State(api): State<Api>, Vhosts(vhosts): Vhosts) -> Json<Vec<Value>> {
    listed("vhost", vhosts.iter().flat_map(|name| api.broker.vhost(name)).map(|vhost| (vhost.name, vhost.limits)))
}

async fn of_users(State(api): State<Api>) -> Json<Vec<Value>> {
    listed("user", api.broker.users().into_iter().map(|user| (user.name, user.limits)))
}

async fn of_user(State(api): State<Api>, Path(name): Path<String>) -> Result<Json<Vec<Value>>> {
    users::find(&api, &name).map(|user| listed("user", [(user.name, user.limits)]))
}

async fn limit_vhost(
    State(api): State<Api>,
    Path((vhost, name)): Path<(String, String)>,
    value: i64,
) -> Result<StatusCode> {
    let stored = api.broker.put_vhost(&vhost, |current| {
        let mut spec = current.ok_or_else(|| Error::UnknownVhost(vhost.clone()))?;
        LimitValues([(name, value)].into()).apply(&mut spec.limits).map(|()| spec).map_err(Error::Invalid)
    })?;
    api.changed(stored).await
}

async fn limit_user(
    State(api): State<Api>,
    Path((user, name)): Path<(String, String)>,
    value: i64,
) -> Result<StatusCode> {
    let wanted = LimitValues([(name, value)].into());
    users::alter(&api, &user, |user| wanted.apply(&mut user.limits).map_err(ApiError::bad_request)).await?;
    Ok(StatusCode::NO_CONTENT)
}
