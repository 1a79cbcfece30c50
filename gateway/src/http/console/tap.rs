//! A stream of the messages that pass under an address. Its tap closes when the response is dropped.

use super::address::Address;
use crate::http::auth::Operator;
use crate::http::blocking;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Path, Query};
use crate::http::message::{Shown, Style};
use axum::Extension;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde::Serialize;
use std::convert::Infallible;
use std::time::Duration;
use trivium_core::session::Peer;
use trivium_core::{TOPIC_EXCHANGE, Tap, Tapped};
use trivium_mqtt::address::exact_topic;

const INTERVAL: Duration = Duration::from_millis(500);
const SHOWN_BYTES: usize = 4096;

struct Watch {
    tap: Tap,
    operator: Operator,
    vhost: String,
    headers: HeaderMap,
    peer: Peer,
}

#[derive(Serialize)]
struct Line<'a> {
    messages: Vec<Caught<'a>>,
    sampled: bool,
}

#[derive(Serialize)]
struct Caught<'a> {
    #[serde(flatten)]
    message: Shown,
    topic: Option<String>,
    queues: &'a [String],
    queue_count: usize,
}

impl Watch {
    /// Fails once the user could not open the tap again.
    fn next_line(&self) -> Result<Vec<u8>> {
        let Operator { api, user, .. } = &self.operator;
        api.console.logins.user(&api.broker, &self.headers, &self.peer).transpose()?;
        let client = Operator::new(api, user.clone())?.client(&self.vhost)?;

        let (tapped, sampled) = self.tap.drain();
        let messages = tapped.iter().map(|Tapped { message, queues, queue_count }| Caught {
            message: Shown::new(&client, message, &Style { truncate: Some(SHOWN_BYTES), ..Style::default() }),
            topic: (message.exchange() == TOPIC_EXCHANGE.as_bytes()).then(|| exact_topic(message.key())),
            queues,
            queue_count: *queue_count,
        });
        let mut line =
            serde_json::to_vec(&Line { messages: messages.collect(), sampled }).map_err(ApiError::internal)?;
        line.push(b'\n');
        Ok(line)
    }
}

pub async fn open(
    operator: Operator,
    Path(vhost): Path<String>,
    Query(address): Query<Address>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
) -> Result<Response> {
    let (client, (exchange, pattern, syntax)) = (operator.client(&vhost)?, address.pattern()?);
    operator.api.broker.exchange(&vhost, &exchange)?;
    let watch = Watch { tap: client.tap(Some(&exchange), &pattern, syntax), operator, vhost, headers, peer };
    let lines = stream::unfold((watch, Duration::ZERO), async |(watch, pause)| {
        tokio::time::sleep(pause).await;
        let (line, watch) = blocking(move || Ok((watch.next_line()?, watch))).await.ok()?;
        Some((Ok::<_, Infallible>(line), (watch, INTERVAL)))
    });
    // The second header keeps nginx from holding lines back.
    let headers = [(CONTENT_TYPE.as_str(), "application/x-ndjson"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(lines)).into_response())
}
