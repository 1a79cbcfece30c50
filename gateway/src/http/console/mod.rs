//! The web console: its files, and the paths under `/api/console` that it needs beside the rest of the API.

mod address;
mod assets;
mod attention;
mod explain;
mod history;
mod login;
mod map;
mod tap;

use super::Api;
use super::auth::Tag;
use super::extract::MAX_BODY;
use super::gate::behind;
use axum::Router;
use axum::routing::{get, post};

#[derive(Default)]
pub struct Console {
    pub logins: login::Logins,
    history: history::History,
    trends: attention::Trends,
}

/// Also starts the recording of history.
pub fn routes(api: &Api) -> Router<Api> {
    tokio::spawn(history::record(api.clone()));
    let for_operators = Router::new()
        .route("/login", post(login::begin).delete(login::end))
        .route("/attention/{vhost}", get(attention::list))
        .route("/map/{vhost}", get(map::draw))
        .route("/explain/{vhost}", get(explain::answer))
        .route("/tap/{vhost}", get(tap::open));
    let for_monitors = Router::new().route("/history", get(history::list));
    let paths = behind(api, Tag::Management, MAX_BODY, for_operators).merge(behind(
        api,
        Tag::Monitoring,
        MAX_BODY,
        for_monitors,
    ));
    assets::routes().nest("/api/console", paths)
}
