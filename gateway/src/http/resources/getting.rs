//! RabbitMQ's way to look at messages: take them from the queue, and settle them or put them back.

use crate::http::Api;
use crate::http::auth::{Operator, until, until_true};
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Body, Named};
use crate::http::json;
use crate::http::message::{MAX_BYTES, Shown, Style};
use axum::routing::post;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use trivium_core::{AckMode, Fetched, Settlement, Tags};

const MAX_COUNT: usize = 50_000;

pub fn routes() -> Router<Api> {
    Router::new().route("/queues/{vhost}/{name}/get", post(get))
}

#[derive(Deserialize)]
struct Get {
    #[serde(deserialize_with = "json::loose")]
    count: usize,
    ackmode: Option<String>,
    /// What older clients send in place of `ackmode`.
    #[serde(default, deserialize_with = "json::loose")]
    requeue: Option<bool>,
    #[serde(flatten)]
    style: Style,
}

#[derive(Serialize)]
struct Got {
    #[serde(flatten)]
    message: Shown,
    message_count: u64,
}

async fn get(operator: Operator, Named { vhost, name }: Named, Body(wanted): Body<Get>) -> Result<Json<Vec<Got>>> {
    let settlement = match (wanted.ackmode.as_deref(), wanted.requeue) {
        (Some("ack_requeue_true" | "reject_requeue_true"), _) | (None, Some(true)) => Settlement::Requeue,
        (Some("ack_requeue_false"), _) | (None, Some(false)) => Settlement::Ack,
        (Some("reject_requeue_false"), _) => Settlement::Reject,
        _ => return Err(ApiError::bad_request("ackmode must be ack_ or reject_, then requeue_true or requeue_false")),
    };
    let (client, mut channel) = operator.open(&vhost).await?;
    let (mut got, mut bytes) = (Vec::new(), 0);
    while got.len() < wanted.count.min(MAX_COUNT)
        && bytes < MAX_BYTES
        && let Some(Fetched { delivery, remaining }) = until(&client, || channel.get(&name, AckMode::Manual)).await??
    {
        let mut message = Shown::new(&client, &delivery.message, &wanted.style);
        message.redelivered = delivery.redelivered;
        bytes += delivery.message.body().len();
        got.push(Got { message, message_count: remaining });
    }
    channel.settle(Tags::All, settlement)?;
    let settled = channel.flush();
    until_true(&client, move || channel.is_complete(settled)).await?;
    Ok(Json(got))
}
