//! Health checks, at RabbitMQ's paths and in its shapes.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use trivium_core::Broker;

type Verdict = (StatusCode, Json<Value>);

pub fn routes() -> Router<Broker> {
    // No listener accepts before recovery is done or after a stop has begun, so whoever gets an answer can be served.
    Router::new().route("/alarms", get(alarms)).route("/ready-to-serve-clients", get(async || healthy()))
}

async fn alarms(State(broker): State<Broker>) -> Verdict {
    broker.shortage().map_or_else(healthy, |shortage| {
        let reason = format!("the broker is {shortage}");
        (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "failed", "reason": reason})))
    })
}

fn healthy() -> Verdict {
    (StatusCode::OK, Json(json!({"status": "ok"})))
}
