//! Retained messages, by their MQTT topics.

use super::browsing::page_size;
use crate::http::Api;
use crate::http::auth::Operator;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Named, Path, Query};
use crate::http::message::{Shown, Style};
use axum::http::StatusCode;
use axum::routing::{self, get};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use trivium_core::{Message, Syntax};
use trivium_mqtt::address::{exact_key, exact_topic, pattern_for_filter};

pub fn routes() -> Router<Api> {
    Router::new().route("/retained/{vhost}", get(list)).route("/retained/{vhost}/{*name}", routing::delete(delete))
}

#[derive(Deserialize)]
struct Window {
    filter: Option<String>,
    after: Option<String>,
    count: Option<usize>,
}

#[derive(Serialize)]
struct Page {
    items: Vec<Retained>,
    /// The `after` for the next page, if there may be one.
    next: Option<String>,
}

#[derive(Serialize)]
struct Retained {
    topic: String,
    #[serde(flatten)]
    message: Shown,
}

async fn list(
    operator: Operator,
    Path(vhost): Path<String>,
    Query(window): Query<Window>,
    Query(style): Query<Style>,
) -> Result<Json<Page>> {
    let (client, count) = (operator.client(&vhost)?, page_size(window.count, 100)?);
    let (pattern, syntax) = match &window.filter {
        Some(filter) => (pattern_for_filter(filter).map_err(ApiError::bad_request)?, Syntax::Filter),
        None => (b"#".to_vec(), Syntax::Binding),
    };
    let found = client.retained(&pattern, syntax, window.after.as_deref().map(exact_key).as_deref(), count)?;
    let next = found.get(count - 1).map(|last| exact_topic(last.key()));
    let show = |message: Message| Retained {
        topic: exact_topic(message.key()),
        message: Shown::new(&client, &message, &style),
    };
    Ok(Json(Page { items: found.into_iter().map(show).collect(), next }))
}

async fn delete(operator: Operator, Named { vhost, name }: Named) -> Result<StatusCode> {
    let deleted = operator.client(&vhost)?.delete_retained(&exact_key(&name))?;
    match deleted {
        (true, stored) => operator.api.changed(stored).await,
        (false, _) => Err(ApiError::not_found(format!("nothing is retained on the topic '{name}'"))),
    }
}
