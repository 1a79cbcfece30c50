//! Where a message would go, and what each protocol calls that.

use super::address::{Address, Route};
use crate::http::auth::Operator;
use crate::http::definitions::BindingItem;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Path, Query};
use crate::http::json::{Fields, text};
use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use trivium_core::{Draft, Format, Label, Properties, TOPIC_EXCHANGE};
use trivium_mqtt::address::topic_for_key;
use trivium_stomp::address::destination_for_route;

/// Of bindings, and of queues.
const MAX_LISTED: usize = 200;

#[derive(Deserialize)]
pub struct Extras {
    /// A JSON object.
    headers: Option<String>,
}

pub async fn answer(
    operator: Operator,
    Path(vhost): Path<String>,
    Query(address): Query<Address>,
    Query(Extras { headers }): Query<Extras>,
) -> Result<Json<Value>> {
    let (client, Route { exchange, key, delay }) = (operator.client(&vhost)?, address.route()?);
    let headers: Fields = serde_json::from_str(headers.as_deref().unwrap_or("{}"))
        .map_err(|why| ApiError::bad_request(format!("headers: {why}")))?;
    let properties = Properties { headers: headers.0, ..Properties::default() }.encode();
    let label = Label { exchange: exchange.as_bytes(), key: &key, ..Label::default() };
    let draft =
        Draft { label, format: Format::NEUTRAL.id, properties: &properties, has_directives: true, ..Draft::default() };
    let explanation = client.explain(&draft)?;

    let queues =
        explanation.queues.iter().take(MAX_LISTED).filter_map(|name| operator.api.broker.queue(&vhost, name).ok());
    let queues = queues.map(
        |queue| json!({"name": queue.spec.name, "messages_ready": queue.ready, "consumers": queue.consumers.len()}),
    );
    let bindings = explanation.bindings.iter().take(MAX_LISTED).map(|binding| BindingItem::of(&vhost, binding.clone()));
    let alternates = explanation
        .alternates
        .iter()
        .map(|(exchange, alternate)| json!({"exchange": exchange, "alternate": alternate}));
    Ok(Json(json!({
        "routing_key": text(&key),
        "topic": (exchange == TOPIC_EXCHANGE).then(|| topic_for_key(&key)),
        "destination": destination_for_route(exchange.as_bytes(), &key),
        "exchange": exchange,
        "bindings": Vec::from_iter(bindings),
        "binding_count": explanation.bindings.len(),
        "alternates": Value::from_iter(alternates),
        "delay_ms": delay.or(explanation.delays.first().map(|(_, delay)| *delay)),
        "queues": Value::from_iter(queues),
        "queue_count": explanation.queues.len(),
    })))
}
