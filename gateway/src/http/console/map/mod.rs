//! The map of a vhost: publishers, exchanges, queues and consumers, and the ways between them.
//!
//! `graph` gathers all of it, and `view` cuts that down to what a person can read.

mod graph;
mod view;

use crate::http::auth::Operator;
use crate::http::error::Result;
use crate::http::extract::{Path, Query};
use crate::http::resources::connections;
use axum::Json;
use graph::{Graph, Parts};
use view::{Interest, View};

pub async fn draw(
    operator: Operator,
    Path(vhost): Path<String>,
    Query(interest): Query<Interest>,
) -> Result<Json<View>> {
    operator.check_vhost(&vhost)?;
    let (broker, connections) = (&operator.api.broker, connections::visible(&operator, Some(&vhost))?);
    let (exchanges, queues, bindings) = (broker.exchanges(&vhost)?, broker.queues(&vhost)?, broker.bindings(&vhost)?);
    let parts = Parts { exchanges, queues, bindings, connections };
    Ok(Json(View::of(&Graph::of(&parts), &interest, broker.now())))
}
