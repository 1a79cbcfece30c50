//! The parts of a request. Unlike axum's own extractors, these refuse with an [`ApiError`].

use super::Api;
use super::auth::Operator;
use super::error::{ApiError, Result};
use super::json;
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::time::Duration;

/// For all requests but publishes and imports.
pub const MAX_BODY: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Path<T>> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Path(path.0)).map_err(|why| ApiError::bad_request(why.body_text()))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Query<T>> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Query(query.0)).map_err(|why| ApiError::bad_request(why.body_text()))
    }
}

/// The parameters of a path that may name a vhost.
#[derive(Deserialize)]
pub struct Within {
    pub vhost: Option<String>,
}

/// The vhost that the path names, or else all that the user may look into.
pub struct Vhosts(pub Vec<String>);

impl FromRequestParts<Api> for Vhosts {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Vhosts> {
        let Path(Within { vhost }) = Path::from_request_parts(parts, api).await?;
        Operator::from_request_parts(parts, api).await?.vhosts(vhost).map(Vhosts)
    }
}

/// The path's `vhost`, which the user may look into, and its `name`.
#[derive(Deserialize)]
pub struct Named {
    pub vhost: String,
    pub name: String,
}

impl FromRequestParts<Api> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Named> {
        let Path(named) = Path::<Named>::from_request_parts(parts, api).await?;
        Operator::from_request_parts(parts, api).await?.check_vhost(&named.vhost).map(|()| named)
    }
}

/// A whole body.
#[derive(Clone)]
pub struct Received(pub Bytes);

pub async fn receive(body: axum::body::Body, limit: usize) -> Result<Received> {
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(whole)) => Ok(Received(whole.to_bytes())),
        Ok(Err(why)) if why.is::<LengthLimitError>() => {
            let reason = format!("the body of this request may have at most {limit} bytes");
            Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", reason))
        }
        Ok(Err(why)) => Err(ApiError::bad_request(why)),
        Err(_) => Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", "the body took too long")),
    }
}

/// A JSON object, whatever content type it claims. No body counts as an empty object.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(mut request: Request, _: &S) -> Result<Body<T>> {
        let Received(bytes) = match request.extensions_mut().remove() {
            Some(received) => received,
            None => receive(request.into_body(), MAX_BODY).await?,
        };
        let object = if bytes.is_empty() { Ok(Default::default()) } else { json::parse_object(&bytes) };
        object.and_then(|object| json::read(object.into())).map(Body).map_err(ApiError::bad_request)
    }
}
