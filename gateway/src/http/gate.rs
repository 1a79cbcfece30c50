//! Lets a request in: checks its login, then receives its body, and then runs its handler on a thread for blocking
//! work. So a handler may walk every queue or read the disk, and neither it nor a slow client holds up traffic.

use super::auth::{Operator, Tag};
use super::error::{ApiError, Result};
use super::{Api, blocking, extract};
use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

#[derive(Clone)]
struct Gate {
    api: Api,
    tag: Tag,
    max_body: usize,
}

/// Opens `routes` to the users who have `tag`.
pub fn behind(api: &Api, tag: Tag, max_body: usize, routes: Router<Api>) -> Router<Api> {
    routes.route_layer(middleware::from_fn_with_state(Gate { api: api.clone(), tag, max_body }, pass))
}

async fn pass(State(gate): State<Gate>, request: Request, next: Next) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    Operator::from_request_parts(&mut parts, &gate.api).await?.require(gate.tag)?;
    parts.extensions.insert(extract::receive(body, gate.max_body).await?);
    let handler = next.run(Request::from_parts(parts, Body::empty()));
    // A handler that waits for the disk must end with its connection, or it would hold up a stop.
    let (_is_wanted, abandoned) = oneshot::channel::<()>();
    blocking(move || {
        Handle::current().block_on(async {
            tokio::select! {
                response = handler => Ok(response),
                _ = abandoned => Err(ApiError::unavailable("the connection has ended")),
            }
        })
    })
    .await
}
