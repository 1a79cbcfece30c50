//! What it takes to be safe in front of a browser, which sends a saved login with any page's requests.

use super::error::{ApiError, Refusal};
use axum::extract::Request;
use axum::http::header::{CACHE_CONTROL, HOST, ORIGIN, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use trivium_core::session::Peer;

pub async fn guard(request: Request, next: Next) -> Response {
    // A page that shows a login of its own says so, and is spared the browser's.
    let has_own_login = request.headers().contains_key("x-requested-with");
    let peer = request.extensions().get::<Peer>().map(|peer| tracing::field::display(peer.address));
    let mut response = match request.method().is_safe() || !is_cross_site(request.headers()) {
        true => next.run(request).await,
        false => ApiError::new(StatusCode::FORBIDDEN, "forbidden", "another site's page may not change anything")
            .into_response(),
    };
    if let Some(Refusal(cause)) = response.extensions().get() {
        tracing::warn!(peer, ?cause, "refused an HTTP request");
    }
    let asks_for_login = response.status() == StatusCode::UNAUTHORIZED && !has_own_login;
    let headers = response.headers_mut();
    if asks_for_login {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"Trivium\", charset=\"UTF-8\""));
    }
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// The browser's own verdict counts first, since a proxy may have rewritten the host.
fn is_cross_site(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    headers.get(ORIGIN).is_some_and(|origin| {
        let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        authority
            .zip(headers.get(HOST))
            .is_none_or(|((_, page), host)| !host.as_bytes().eq_ignore_ascii_case(page.as_bytes()))
    })
}
