//! The paths under `/api`, a file for each resource.

mod absent;
mod bindings;
mod browsing;
mod channels;
mod cluster;
pub mod connections;
mod consumers;
mod definitions;
mod exchanges;
mod getting;
mod health;
mod limits;
mod nodes;
mod overview;
mod permissions;
mod policies;
mod publishing;
mod queues;
mod retained;
mod sessions;
mod users;
mod vhosts;

pub use queues::listed as listed_queues;

use super::Api;
use super::auth::Tag;
use super::extract::MAX_BODY;
use super::gate::behind;
use axum::Router;
use axum::routing::MethodRouter;

const MAX_DEFINITIONS: usize = 128 << 20;

pub fn routes(api: &Api) -> Router<Api> {
    let for_operators = [
        absent::routes(),
        bindings::routes(),
        browsing::routes(),
        channels::routes(),
        cluster::routes(),
        connections::routes(),
        consumers::routes(),
        exchanges::routes(),
        getting::routes(),
        health::routes(),
        limits::routes(),
        nodes::routes(),
        overview::routes(),
        policies::routes(),
        queues::routes(),
        retained::routes(),
        sessions::routes(),
        users::own_routes(),
        vhosts::routes(),
    ];
    let for_administrators = [
        cluster::administration(),
        limits::administration(),
        permissions::routes(),
        users::routes(),
        vhosts::administration(),
    ];
    // Room for the largest body in base64, or as text with many escapes.
    let max_publish = api.broker.settings().max_message_size.saturating_mul(2).saturating_add(MAX_BODY);
    health::open_routes()
        .merge(behind(api, Tag::Management, max_publish, publishing::routes()))
        .merge(behind(api, Tag::Management, MAX_BODY, merged(for_operators)))
        .merge(behind(api, Tag::Administrator, MAX_BODY, merged(for_administrators)))
        .merge(behind(api, Tag::Administrator, MAX_DEFINITIONS, definitions::routes()))
}

fn merged(parts: impl IntoIterator<Item = Router<Api>>) -> Router<Api> {
    parts.into_iter().fold(Router::new(), Router::merge)
}

fn at_each(paths: &[&str], methods: MethodRouter<Api>) -> Router<Api> {
    paths.iter().fold(Router::new(), |routes, path| routes.route(path, methods.clone()))
}
