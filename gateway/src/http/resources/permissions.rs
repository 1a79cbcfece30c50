//! Permissions and topic permissions.

use super::users;
use crate::http::Api;
use crate::http::definitions::{Grant, TopicGrant};
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Body, Path};
use crate::http::listing::{Listing, Row};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{delete, get};
use serde::Deserialize;
use trivium_core::UserSpec;

pub fn routes() -> Router<Api> {
    let lists = ["", "/users/{user}", "/vhosts/{vhost}"].into_iter().fold(Router::new(), |routes, whose| {
        routes
            .route(&format!("{whose}/permissions"), get(list))
            .route(&format!("{whose}/topic-permissions"), get(list_topics))
    });
    lists
        .route("/permissions/{vhost}/{user}", get(show).put(grant).delete(revoke))
        .route("/topic-permissions/{vhost}/{user}", get(show_topics).put(grant_topics).delete(revoke_topics))
        .route("/topic-permissions/{vhost}/{user}/{exchange}", delete(revoke_topics))
}

impl Row for Grant {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.user]
    }
}

impl Row for TopicGrant {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.user]
    }
}

/// What a path narrows a list to.
#[derive(Deserialize)]
struct Whose {
    user: Option<String>,
    vhost: Option<String>,
}

impl Whose {
    fn users(&self, api: &Api) -> Result<Vec<UserSpec>> {
        let mut users = match &self.user {
            Some(name) => vec![users::find(api, name)?],
            None => api.broker.users(),
        };
        if let Some(only) = &self.vhost {
            api.broker.vhost(only)?;
            for user in &mut users {
                user.permissions.retain(|vhost, _| vhost == only);
                user.topic_permissions.retain(|(vhost, _), _| vhost == only);
            }
        }
        Ok(users)
    }
}

#[derive(Deserialize)]
struct Target {
    vhost: String,
    user: String,
    exchange: Option<String>,
}

impl Target {
    /// RabbitMQ takes a PUT for what is missing as a bad request.
    fn check(&self, api: &Api) -> Result<()> {
        let Target { vhost, user, .. } = self;
        match (api.broker.has_vhost(vhost), api.broker.has_user(user)) {
            (true, true) => Ok(()),
            (false, _) => Err(ApiError::bad_request(format!("vhost_or_user_not_found: there is no vhost '{vhost}'"))),
            (_, false) => Err(ApiError::bad_request(format!("vhost_or_user_not_found: there is no user '{user}'"))),
        }
    }
}

fn none() -> ApiError {
    ApiError::not_found("the user has no such permissions")
}

fn granted<T>(replaced: Option<T>) -> Result<StatusCode> {
    Ok(if replaced.is_none() { StatusCode::CREATED } else { StatusCode::NO_CONTENT })
}

async fn list(State(api): State<Api>, Path(whose): Path<Whose>, listing: Listing) -> Result<Response> {
    listing.answer(whose.users(&api)?.iter().flat_map(Grant::all_of))
}

async fn list_topics(State(api): State<Api>, Path(whose): Path<Whose>, listing: Listing) -> Result<Response> {
    listing.answer(whose.users(&api)?.iter().flat_map(TopicGrant::all_of))
}

async fn show(State(api): State<Api>, Path(whose): Path<Whose>, listing: Listing) -> Result<Response> {
    listing.answer_one(whose.users(&api)?.iter().flat_map(Grant::all_of).next().ok_or_else(none)?)
}

async fn show_topics(State(api): State<Api>, Path(whose): Path<Whose>, listing: Listing) -> Result<Response> {
    let grants: Vec<_> = whose.users(&api)?.iter().flat_map(TopicGrant::all_of).collect();
    if grants.is_empty() { Err(none()) } else { listing.answer(grants) }
}

async fn grant(State(api): State<Api>, Path(to): Path<Target>, Body(grant): Body<Grant>) -> Result<StatusCode> {
    to.check(&api)?;
    users::alter(&api, &to.user, |user| granted(user.permissions.insert(to.vhost, grant.patterns))).await
}

async fn grant_topics(
    State(api): State<Api>,
    Path(to): Path<Target>,
    Body(grant): Body<TopicGrant>,
) -> Result<StatusCode> {
    to.check(&api)?;
    let place = (to.vhost, grant.exchange);
    users::alter(&api, &to.user, |user| granted(user.topic_permissions.insert(place, grant.patterns))).await
}

async fn revoke(State(api): State<Api>, Path(from): Path<Target>) -> Result<StatusCode> {
    users::alter(&api, &from.user, |user| user.permissions.remove(&from.vhost).ok_or_else(none)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn revoke_topics(State(api): State<Api>, Path(from): Path<Target>) -> Result<StatusCode> {
    let is_meant = |(vhost, exchange): &(String, String), _: &mut _| {
        *vhost == from.vhost && from.exchange.as_ref().is_none_or(|only| only == exchange)
    };
    users::alter(&api, &from.user, |user| user.topic_permissions.extract_if(.., is_meant).last().ok_or_else(none))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
