//! Exports and imports, of everything or of one vhost.

use crate::http::Api;
use crate::http::definitions::{export, export_vhost, import};
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Path, Received, Within};
use crate::http::json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use trivium_core::Error;

pub fn routes() -> Router<Api> {
    super::at_each(&["/definitions", "/definitions/{vhost}", "/all-configuration"], get(show).post(add))
}

async fn show(State(api): State<Api>, Path(Within { vhost }): Path<Within>) -> Result<Response> {
    let all = api.broker.export();
    let Some(name) = vhost else { return Ok(Json(export(all)).into_response()) };
    let vhost = all.vhosts.into_iter().find(|vhost| vhost.spec.name == name).ok_or(Error::UnknownVhost(name))?;
    Ok(Json(export_vhost(vhost)).into_response())
}

async fn add(
    State(api): State<Api>,
    Path(Within { vhost }): Path<Within>,
    Extension(Received(body)): Extension<Received>,
) -> Result<StatusCode> {
    vhost.as_deref().map(|vhost| api.broker.vhost(vhost)).transpose()?;
    let file = json::parse_object(&body).map_err(ApiError::bad_request)?;
    api.changed(import(&api.broker, file, vhost.as_deref()).map_err(ApiError::refused_import)?).await
}
