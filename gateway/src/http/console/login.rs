//! Tokens that stand in for a password, so that a browser needn't keep one. They live in memory only.

use crate::http::auth::Operator;
use crate::http::error::{ApiError, Result};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::time::{Duration, Instant};
use trivium_core::session::Peer;
use trivium_core::{Broker, PasswordHash, User, random_token};

const PREFIX: &str = "console-";
const MAX_IDLE: Duration = Duration::from_hours(8);
/// A further login ends the user's least recently used.
const MAX_PER_USER: usize = 100;

#[derive(Default)]
pub struct Logins(Mutex<HashMap<String, Login>>);

struct Login {
    user: User,
    /// As it was then. A new password ends the login.
    password: Option<PasswordHash>,
    /// Then it holds only on this machine, as guest's password does.
    is_local: bool,
    used_at: Instant,
}

fn password_of(broker: &Broker, user: &User) -> Option<PasswordHash> {
    broker.user(user.name()).and_then(|spec| spec.password)
}

fn token_in(headers: &HeaderMap) -> Option<&str> {
    headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ").filter(|token| token.starts_with(PREFIX))
}

impl Logins {
    /// `None` if the request has no token of this kind.
    pub fn user(&self, broker: &Broker, headers: &HeaderMap, peer: &Peer) -> Option<Result<User>> {
        let token = token_in(headers)?;
        let mut logins = self.0.lock();
        let login = logins.get_mut(token).filter(|login| {
            login.used_at.elapsed() < MAX_IDLE
                && (peer.is_local || !login.is_local)
                && login.password == password_of(broker, &login.user)
        });
        let Some(login) = login else { return Some(Err(ApiError::login_failed("the login has ended"))) };
        login.used_at = Instant::now();
        Some(Ok(login.user.clone()))
    }
}

/// The bearer of a JWT gets no token, which would outlast it: that goes on as its own.
pub async fn begin(operator: Operator, Extension(peer): Extension<Peer>) -> Json<Value> {
    let Operator { api, user, .. } = operator;
    if user.has_token() {
        return Json(json!({"token": null}));
    }
    let mut logins = api.console.logins.0.lock();
    logins.retain(|_, login| login.used_at.elapsed() < MAX_IDLE);
    let mut own: Vec<_> = logins.iter().filter(|(_, login)| login.user.name() == user.name()).collect();
    own.sort_by_key(|(_, login)| login.used_at);
    if let Some(stalest) = own.first().filter(|_| own.len() >= MAX_PER_USER).map(|(token, _)| token.to_string()) {
        logins.remove(&stalest);
    }
    let (token, password) = (format!("{PREFIX}{}", random_token()), password_of(&api.broker, &user));
    logins.insert(token.clone(), Login { user, password, is_local: peer.is_local, used_at: Instant::now() });
    Json(json!({"token": token}))
}

pub async fn end(operator: Operator, headers: HeaderMap) -> StatusCode {
    if let Some(token) = token_in(&headers) {
        operator.api.console.logins.0.lock().remove(token);
    }
    StatusCode::NO_CONTENT
}
