//! The cluster's members and groups.

use crate::config::node_address;
use crate::http::Api;
use crate::http::auth::{Operator, Tag};
use crate::http::error::{ApiError, Result};
use crate::http::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use trivium_cluster::{Cluster, Error, Status};

pub fn routes() -> Router<Api> {
    Router::new().route("/cluster", get(show))
}

pub fn administration() -> Router<Api> {
    Router::new().route("/cluster/nodes/{node}", put(add).delete(remove))
}

fn cluster_of(operator: &Operator) -> Result<&Cluster> {
    operator.api.cluster.as_ref().ok_or_else(|| ApiError::not_found("this broker is a single node, and in no cluster"))
}

fn refusal(error: Error) -> ApiError {
    match error {
        Error::Refused(why) => ApiError::bad_request(why),
        Error::Core(error) => error.into(),
        other => ApiError::internal(other),
    }
}

async fn show(operator: Operator) -> Result<Json<Status>> {
    operator.require(Tag::Monitoring)?;
    Ok(Json(cluster_of(&operator)?.status()))
}

async fn add(operator: Operator, Path(address): Path<String>) -> Result<StatusCode> {
    let address = node_address(&address).map_err(ApiError::bad_request)?;
    cluster_of(&operator)?.add(address).await.map_err(refusal)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn remove(operator: Operator, Path(node): Path<String>) -> Result<StatusCode> {
    cluster_of(&operator)?.remove(node.to_ascii_lowercase()).await.map_err(refusal)?;
    Ok(StatusCode::NO_CONTENT)
}
