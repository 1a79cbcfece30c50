//! Paging through waiting messages without disturbing them, and moving, replaying or deleting some.

use crate::http::Api;
use crate::http::auth::Operator;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Body, Named, Path, Query};
use crate::http::listing::MAX_PAGE_SIZE;
use crate::http::message::{MAX_BYTES, Shown, Style};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use trivium_core::{Browsed, DELAY_QUEUE, MoveTo, Moved, Selection};

pub fn routes() -> Router<Api> {
    Router::new()
        .route("/queues/{vhost}/{name}/messages", get(browse))
        .route("/queues/{vhost}/{name}/messages/{action}", post(act))
        .route("/delayed/{vhost}", get(browse_delayed))
        .route("/delayed/{vhost}/delete", post(delete_delayed))
}

#[derive(Deserialize)]
struct Window {
    #[serde(default)]
    offset: u64,
    count: Option<usize>,
}

/// How many messages a request for `count` is given at most.
pub fn page_size(count: Option<usize>, usual: usize) -> Result<usize> {
    match count.unwrap_or(usual) {
        count @ 1..=MAX_PAGE_SIZE => Ok(count),
        _ => Err(ApiError::bad_request(format!("count must be 1 to {MAX_PAGE_SIZE}"))),
    }
}

#[derive(Default, Serialize)]
struct Page {
    items: Vec<Waiting>,
    total_count: u64,
}

#[derive(Serialize)]
struct Waiting {
    id: String,
    #[serde(flatten)]
    message: Shown,
    delivery_count: u32,
    expires_at: Option<u64>,
}

async fn browse(
    operator: Operator,
    queue: Named,
    Query(window): Query<Window>,
    Query(style): Query<Style>,
) -> Result<Json<Page>> {
    let (client, mut channel) = operator.open(&queue.vhost).await?;
    let found = channel.browse(&queue.name, window.offset, page_size(window.count, 20)?, MAX_BYTES)?;
    let items = found.into_iter().map(|Browsed { id, message, redelivered, delivery_count, deadline }| {
        let mut message = Shown::new(&client, &message, &style);
        message.redelivered = redelivered;
        Waiting { id: id.to_string(), message, delivery_count, expires_at: deadline }
    });
    Ok(Json(Page { items: items.collect(), total_count: operator.api.broker.queue(&queue.vhost, &queue.name)?.ready }))
}

/// `None` until something has been delayed in the vhost.
fn delay_queue(operator: &Operator, vhost: String) -> Result<Option<Named>> {
    operator.check_vhost(&vhost)?;
    Ok(operator.api.broker.queue(&vhost, DELAY_QUEUE).ok().map(|_| Named { vhost, name: DELAY_QUEUE.into() }))
}

async fn browse_delayed(
    operator: Operator,
    Path(vhost): Path<String>,
    window: Query<Window>,
    style: Query<Style>,
) -> Result<Json<Page>> {
    let Some(queue) = delay_queue(&operator, vhost)? else { return Ok(Json::default()) };
    browse(operator, queue, window, style).await
}

#[derive(Deserialize)]
struct Doing {
    action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Move,
    Replay,
    Delete,
}

/// A misspelt field could change which messages go where, so it is refused.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Order {
    ids: Option<Vec<String>>,
    count: Option<u64>,
    all: bool,
    queue: Option<String>,
    exchange: Option<String>,
    routing_key: Option<String>,
}

#[derive(Default, Serialize)]
struct Outcome {
    count: u64,
    left_behind: u64,
    reason: Option<String>,
}

async fn act(
    operator: Operator,
    from: Named,
    Path(Doing { action }): Path<Doing>,
    Body(order): Body<Order>,
) -> Result<Json<Outcome>> {
    let selection = match (order.ids, order.count, order.all) {
        (Some(ids), None, false) => Selection::These(ids.iter().map(|id| id.parse()).collect::<Result<_, _>>()?),
        (None, Some(count), false) => Selection::First(count),
        (None, None, true) => Selection::First(u64::MAX),
        _ => return Err(ApiError::bad_request("give one of ids, count and all")),
    };
    let to = match (action, order.queue, order.exchange, order.routing_key) {
        (Action::Move, Some(queue), None, None) => MoveTo::Queue(queue),
        (Action::Move, None, Some(exchange), key) => {
            MoveTo::Exchange(super::exchanges::real_name(&exchange).into(), key.map(String::into_bytes))
        }
        (Action::Move, ..) => {
            return Err(ApiError::bad_request("give a queue, or an exchange and perhaps a routing_key"));
        }
        (Action::Replay, None, None, None) => MoveTo::Origin,
        (Action::Delete, None, None, None) => MoveTo::Nowhere,
        _ => return Err(ApiError::bad_request("only a move takes a destination")),
    };
    let Moved { count, left_behind, first_error, completion } =
        operator.channel(&from.vhost)?.move_messages(&from.name, selection, &to)?;
    operator.api.stored(completion).await;
    Ok(Json(Outcome { count, left_behind, reason: first_error.map(|error| error.to_string()) }))
}

async fn delete_delayed(operator: Operator, Path(vhost): Path<String>, order: Body<Order>) -> Result<Json<Outcome>> {
    let Some(queue) = delay_queue(&operator, vhost)? else { return Ok(Json::default()) };
    act(operator, queue, Path(Doing { action: Action::Delete }), order).await
}
