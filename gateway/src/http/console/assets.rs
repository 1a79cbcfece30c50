//! The console's files, which `npm run build` makes from `console/`.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Nothing inline, nothing from elsewhere, no text that becomes markup, and no page that frames this one.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

static FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", include_str!("../../../assets/index.html")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("../../../assets/console.js")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../../../assets/console.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../../../assets/icon.svg")),
    ("/licences.txt", "text/plain; charset=utf-8", include_str!("../../../assets/licences.txt")),
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |routes, (path, kind, text)| {
        routes.route(path, get(async |request: HeaderMap| serve(&request, kind, text)))
    })
}

fn serve(request: &HeaderMap, kind: &str, text: &'static str) -> Response {
    let version = format!("\"{:x}\"", BuildHasherDefault::<DefaultHasher>::new().hash_one(text));
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
        (ETAG, &version),
    ];
    match request.get(IF_NONE_MATCH).is_some_and(|known| *known == version) {
        true => (StatusCode::NOT_MODIFIED, headers).into_response(),
        false => (headers, text).into_response(),
    }
}
