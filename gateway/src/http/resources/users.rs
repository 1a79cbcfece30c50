//! Users.

use crate::http::Api;
use crate::http::auth::Operator;
use crate::http::definitions::UserItem;
use crate::http::error::{ApiError, Result};
use crate::http::extract::{Body, Path};
use crate::http::json;
use crate::http::listing::{Listing, Row};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use trivium_core::{Error, PasswordHash, UserSpec};

pub fn own_routes() -> Router<Api> {
    Router::new().route("/whoami", get(whoami))
}

pub fn routes() -> Router<Api> {
    Router::new()
        .route("/users", get(list))
        .route("/users/without-permissions", get(list_without_permissions))
        .route("/users/bulk-delete", post(delete_many))
        .route("/users/{user}", get(show).put(put).delete(delete))
}

impl Row for UserItem {
    fn names(&self) -> impl IntoIterator<Item = &str> {
        [&*self.name]
    }
}

fn missing(name: &str) -> ApiError {
    ApiError::not_found(format!("there is no user '{name}'"))
}

pub fn find(api: &Api, name: &str) -> Result<UserSpec> {
    api.broker.user(name).ok_or_else(|| missing(name))
}

/// Changes a user that exists, and returns what `change` does once that is safe.
pub async fn alter<T>(api: &Api, name: &str, change: impl FnOnce(&mut UserSpec) -> Result<T>) -> Result<T> {
    let mut outcome = Err(missing(name));
    let stored = api.broker.put_user(name, |current| {
        let changed = current.and_then(|mut user| {
            outcome = change(&mut user);
            outcome.is_ok().then_some(user)
        });
        changed.ok_or_else(|| Error::Invalid("the change is called off".into()))
    });
    let value = outcome?;
    api.stored(stored?).await;
    Ok(value)
}

async fn whoami(Operator { user, .. }: Operator) -> Json<Value> {
    Json(json!({"name": user.name(), "tags": user.tags(), "is_internal_user": !user.has_token()}))
}

async fn list(State(api): State<Api>, listing: Listing) -> Result<Response> {
    listing.answer(api.broker.users().iter().map(UserItem::of))
}

async fn list_without_permissions(State(api): State<Api>, listing: Listing) -> Result<Response> {
    listing.answer(api.broker.users().iter().filter(|user| user.permissions.is_empty()).map(UserItem::of))
}

async fn show(State(api): State<Api>, Path(name): Path<String>, listing: Listing) -> Result<Response> {
    listing.answer_one(UserItem::of(&find(&api, &name)?))
}

#[derive(Deserialize)]
struct Wanted {
    #[serde(flatten)]
    item: UserItem,
    #[serde(default, deserialize_with = "json::loose")]
    generate_password: bool,
}

async fn put(State(api): State<Api>, Path(name): Path<String>, Body(wanted): Body<Wanted>) -> Result<Response> {
    let Wanted { item, generate_password } = wanted;
    let (secret, fresh) = match (item.clear_password(), generate_password) {
        (Some(_), true) => return Err(ApiError::bad_request("give a password or generate_password, not both")),
        (Some(password), false) => (None, Some(api.broker.hash_password(password)?.await)),
        (None, _) => generate_password.then(PasswordHash::generate).unzip(),
    };
    let mut is_new = false;
    let stored = api.broker.put_user(&name, |current| {
        is_new = current.is_none();
        if is_new && item.tags.is_none() && !generate_password {
            return Err(Error::Invalid("a new user needs tags, which may be empty".into()));
        }
        let mut user = current.unwrap_or_default();
        item.apply(fresh, &mut user).map(|()| user).map_err(Error::Invalid)
    })?;
    let status = api.put(is_new, stored).await?;
    Ok(match secret {
        Some(secret) => {
            (if is_new { status } else { StatusCode::OK }, Json(json!({"password": secret}))).into_response()
        }
        None => status.into_response(),
    })
}

async fn delete(State(api): State<Api>, Path(name): Path<String>) -> Result<StatusCode> {
    match api.broker.delete_users(std::slice::from_ref(&name))? {
        (0, _) => Err(missing(&name)),
        (_, stored) => api.changed(stored).await,
    }
}

#[derive(Deserialize)]
struct Many {
    users: Vec<String>,
}

async fn delete_many(State(api): State<Api>, Body(Many { users }): Body<Many>) -> Result<StatusCode> {
    api.changed(api.broker.delete_users(&users)?.1).await
}
