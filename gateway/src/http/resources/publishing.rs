//! Publishing one message. The answer waits for its confirm.

use super::exchanges::real_name;
use crate::http::Api;
use crate::http::auth::{Operator, until, until_true};
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Body, Named};
use crate::http::json;
use crate::http::message::{AmqpProperties, Encoding};
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use std::task::Poll;
use trivium_core::{Draft, Format, Label, Outcome, is_directive};

/// The longest topic that MQTT can carry.
const MAX_KEY: usize = 65_535;
/// What fits in a frame of AMQP's usual size.
const MAX_PROPERTIES: usize = 128 * 1024;

pub fn routes() -> Router<Api> {
    Router::new().route("/exchanges/{vhost}/{name}/publish", post(publish))
}

#[derive(Deserialize)]
struct Publish {
    routing_key: String,
    #[serde(default, deserialize_with = "json::object")]
    properties: AmqpProperties,
    payload: String,
    #[serde(default)]
    payload_encoding: Encoding,
}

async fn publish(operator: Operator, Named { vhost, name }: Named, Body(wanted): Body<Publish>) -> Result<Json<Value>> {
    let body = match wanted.payload_encoding {
        Encoding::String => wanted.payload.into_bytes(),
        Encoding::Base64 => STANDARD
            .decode(wanted.payload.replace(['\r', '\n'], ""))
            .map_err(|why| ApiError::bad_request(format!("payload is not in base64: {why}")))?,
    };
    let properties = wanted.properties.to_neutral().map_err(ApiError::bad_request)?;
    let encoded = properties.encode();
    if wanted.routing_key.len() > MAX_KEY || encoded.len() > MAX_PROPERTIES {
        return Err(ApiError::bad_request(format!("a key may have {MAX_KEY} bytes, and properties {MAX_PROPERTIES}")));
    }
    let (client, mut channel) = operator.open(&vhost).await?;
    properties.user_id.iter().try_for_each(|claimed| client.check_user_id(claimed))?;
    if let Some(shortage) = operator.api.broker.shortage() {
        return Err(ApiError::unavailable(format!("the broker is {shortage}")));
    }
    let label = Label {
        exchange: real_name(&name).as_bytes(),
        key: wanted.routing_key.as_bytes(),
        persistent: properties.persistent == Some(true),
        priority: properties.priority.unwrap_or(0),
        ttl: properties.expiration,
        ..Label::default()
    };
    let has_directives = properties.headers.iter().any(|(name, _)| is_directive(name));
    let draft = Draft {
        label,
        format: Format::NEUTRAL.id,
        properties: &encoded,
        body: &body,
        has_directives,
        ..Draft::default()
    };
    // A node that has been out of touch may lack a binding.
    until_true(&client, || client.may_read()).await?;
    channel.publish(&draft, Some(0))?;
    let _confirm_covers_it = channel.flush();
    match until(&client, || channel.next_confirm().map_or(Poll::Pending, Poll::Ready)).await? {
        (_, Outcome::Refused) => Err(ApiError::bad_request("a full queue refused the message")),
        (_, outcome) => Ok(Json(json!({"routed": outcome == Outcome::Accepted}))),
    }
}
