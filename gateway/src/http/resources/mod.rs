//! The paths under `/api`, a file for each resource.

mod definitions;
mod health;
mod limits;
mod permissions;
mod policies;
mod users;
mod vhosts;

use super::Api;
use super::auth::Tag;
use super::extract::MAX_BODY;
use super::gate::behind;
use axum::Router;

const MAX_DEFINITIONS: usize = 128 << 20;

pub fn routes(api: &Api) -> Router<Api> {
    let for_operators = [limits::routes(), policies::routes(), users::own_routes(), vhosts::routes()];
    let for_administrators =
        [limits::administration(), permissions::routes(), users::routes(), vhosts::administration()];
    health::open_routes()
        .merge(behind(api, Tag::Management, MAX_BODY, merged(for_operators)))
        .merge(behind(api, Tag::Administrator, MAX_BODY, merged(for_administrators)))
        .merge(behind(api, Tag::Administrator, MAX_DEFINITIONS, definitions::routes()))
}

fn merged(parts: impl IntoIterator<Item = Router<Api>>) -> Router<Api> {
    parts.into_iter().fold(Router::new(), Router::merge)
}
