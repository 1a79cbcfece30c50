//! Kinds of thing that RabbitMQ has and this broker lacks. Tools that list everything find none of them.

use super::at_each;
use crate::http::Api;
use crate::http::error::ApiError;
use axum::routing::get;
use axum::{Json, Router};

const LISTS: [&str; 10] = [
    "/deprecated-features",
    "/deprecated-features/used",
    "/extensions",
    "/feature-flags",
    "/global-parameters",
    "/operator-policies",
    "/operator-policies/{vhost}",
    "/parameters",
    "/parameters/{component}",
    "/parameters/{component}/{vhost}",
];
const ITEMS: [&str; 3] =
    ["/global-parameters/{name}", "/operator-policies/{vhost}/{name}", "/parameters/{component}/{vhost}/{name}"];
const WHY: &str = "parameters, shovels, federation and operator policies are not supported";

pub fn routes() -> Router<Api> {
    let missing = async || ApiError::not_found(WHY);
    let item = get(missing).delete(missing).put(async || ApiError::bad_request(WHY));
    at_each(&LISTS, get(async || Json([(); 0]))).merge(at_each(&ITEMS, item))
}
