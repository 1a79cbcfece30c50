//! Health checks, at RabbitMQ's paths and in its shapes.

use crate::http::Api;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

type Verdict = (StatusCode, Json<Value>);

pub fn open_routes() -> Router<Api> {
    // No listener accepts before recovery is done or after a stop has begun, so whoever gets an answer can be served.
    Router::new()
        .route("/health/checks/alarms", get(alarms))
        .route("/health/checks/ready-to-serve-clients", get(async || healthy()))
}

async fn alarms(State(api): State<Api>) -> Verdict {
    api.broker.shortage().map_or_else(healthy, |shortage| {
        let reason = format!("the broker is {shortage}");
        (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "failed", "reason": reason})))
    })
}

fn healthy() -> Verdict {
    (StatusCode::OK, Json(json!({"status": "ok"})))
}
