//! Who asks, and what their tags allow. Permissions within a vhost are the core's to check.

use super::Api;
use super::error::{ApiError, Result};
use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use trivium_core::session::Peer;
use trivium_core::{Channel, Client, Credentials, Error, User};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Management,
    Policymaker,
    Monitoring,
    Administrator,
}

impl Tag {
    /// Its own name, and those of the tags that include it.
    fn names(self) -> &'static [&'static str] {
        match self {
            Tag::Management => &["management", "policymaker", "monitoring", "administrator"],
            Tag::Policymaker => &["policymaker", "administrator"],
            Tag::Monitoring => &["monitoring", "administrator"],
            Tag::Administrator => &["administrator"],
        }
    }
}

/// A user who has logged in, and has at least the tag `management`.
#[derive(Clone)]
pub struct Operator {
    pub api: Api,
    pub user: User,
    tags: Vec<String>,
}

impl FromRequestParts<Api> for Operator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Operator> {
        if let Some(known) = parts.extensions.get::<Operator>() {
            return Ok(known.clone());
        }
        let peer = parts.extensions.get::<Peer>().expect("the server adds it to each request");
        let user = match api.console.logins.user(&api.broker, &parts.headers, peer) {
            Some(user) => user?,
            None => log_in(api, &parts.headers, peer).await?,
        };
        let operator = Operator::new(api, user)?;
        parts.extensions.insert(operator.clone());
        Ok(operator)
    }
}

async fn log_in(api: &Api, headers: &HeaderMap, peer: &Peer) -> Result<User> {
    let header = headers.get(AUTHORIZATION).ok_or_else(|| ApiError::login_failed("a login is required"))?;
    let (user, password) = read_credentials(header)
        .ok_or_else(|| ApiError::login_failed("the Authorization header is neither Basic nor Bearer"))?;
    Ok(api.broker.login(Some(Credentials { user: &user, password: &password }), peer).await?)
}

/// A token is a password without a user.
fn read_credentials(header: &HeaderValue) -> Option<(String, Vec<u8>)> {
    let (scheme, secret) = header.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some((String::new(), secret.trim().into()));
    }
    let pair = STANDARD.decode(secret.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = pair.iter().position(|byte| *byte == b':')?;
    Some((str::from_utf8(&pair[..colon]).ok()?.into(), pair[colon + 1..].into()))
}

impl Operator {
    pub fn new(api: &Api, user: User) -> Result<Operator> {
        let operator = Operator { api: api.clone(), tags: user.tags(), user };
        operator.require(Tag::Management).map(|()| operator)
    }

    pub fn has(&self, tag: Tag) -> bool {
        self.tags.iter().any(|own| tag.names().contains(&own.as_str()))
    }

    pub fn require(&self, tag: Tag) -> Result<()> {
        match self.has(tag) {
            true => Ok(()),
            false => {
                Err(ApiError::forbidden(format!("user '{}' lacks the tag '{}'", self.user.name(), tag.names()[0])))
            }
        }
    }

    /// Whether it may look at what is in this vhost.
    pub fn sees(&self, vhost: &str) -> bool {
        self.has(Tag::Administrator) || self.user.may_enter(vhost)
    }

    pub fn check_vhost(&self, vhost: &str) -> Result<()> {
        if !self.api.broker.has_vhost(vhost) {
            Err(Error::UnknownVhost(vhost.into()).into())
        } else if !self.sees(vhost) {
            Err(Error::VhostRefused { vhost: vhost.into(), user: self.user.name().into() }.into())
        } else {
            Ok(())
        }
    }

    /// The vhost that a path names, or else all that it may look into.
    pub fn vhosts(&self, named: Option<String>) -> Result<Vec<String>> {
        match named {
            Some(vhost) => self.check_vhost(&vhost).map(|()| vec![vhost]),
            None => {
                Ok(self.api.broker.vhosts().into_iter().map(|spec| spec.name).filter(|name| self.sees(name)).collect())
            }
        }
    }

    /// Acts in a vhost under the user's permissions there.
    pub fn client(&self, vhost: &str) -> Result<Client> {
        Ok(self.api.broker.connect(self.user.clone(), vhost, Waker::noop().clone())?)
    }

    /// For work that does not wait to be woken.
    pub fn channel(&self, vhost: &str) -> Result<Channel> {
        Ok(self.client(vhost)?.open_channel(Waker::noop().clone()))
    }

    /// With a client and a channel that wake the calling task.
    pub async fn open(&self, vhost: &str) -> Result<(Client, Channel)> {
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let client = self.api.broker.connect(self.user.clone(), vhost, waker.clone())?;
        let channel = client.open_channel(waker);
        Ok((client, channel))
    }
}

/// Waits for a client from [`Operator::open`], unless the broker gives its work up.
pub async fn until<T>(client: &Client, mut poll: impl FnMut() -> Poll<T>) -> Result<T> {
    poll_fn(|_| match client.eviction() {
        Some(why) => Poll::Ready(Err(ApiError::unavailable(why))),
        None => poll().map(Ok),
    })
    .await
}

/// The same, for a condition.
pub async fn until_true(client: &Client, mut holds: impl FnMut() -> bool) -> Result<()> {
    until(client, || if holds() { Poll::Ready(()) } else { Poll::Pending }).await
}
