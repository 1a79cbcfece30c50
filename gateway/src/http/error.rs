//! Refusals, with RabbitMQ's statuses and in its shape.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use std::fmt::Display;
use trivium_core::{Error, ErrorKind};

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug, Serialize)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    error: &'static str,
    reason: String,
    /// The parts of the reason, for an import.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, error: &'static str, reason: impl Display) -> ApiError {
        ApiError { status, error, reason: reason.to_string(), problems: Vec::new() }
    }

    pub fn bad_request(reason: impl Display) -> ApiError {
        ApiError::new(StatusCode::BAD_REQUEST, "bad_request", reason)
    }

    pub fn refused_import(problems: Vec<String>) -> ApiError {
        let reason = format!("nothing was imported: {}", problems.join("; "));
        ApiError { problems, ..ApiError::bad_request(reason) }
    }

    pub fn login_failed(reason: impl Display) -> ApiError {
        ApiError::new(StatusCode::UNAUTHORIZED, "not_authorized", reason)
    }

    /// For a user who has logged in. In RabbitMQ too, only the spelling tells this from a failed login.
    pub fn forbidden(reason: impl Display) -> ApiError {
        ApiError::new(StatusCode::UNAUTHORIZED, "not_authorised", reason)
    }

    pub fn not_found(reason: impl Display) -> ApiError {
        ApiError::new(StatusCode::NOT_FOUND, "Object Not Found", reason)
    }

    pub fn wrong_method() -> ApiError {
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this path does not take this method")
    }

    pub fn unavailable(reason: impl Display) -> ApiError {
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "service_unavailable", reason)
    }

    pub fn internal(reason: impl Display) -> ApiError {
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", reason)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> ApiError {
        match (&error, error.kind()) {
            (Error::UnknownVhost(_), _) | (_, ErrorKind::NotFound) => ApiError::not_found(error),
            (Error::LimitReached { .. }, _) | (_, ErrorKind::PreconditionFailed | ErrorKind::Locked) => {
                ApiError::bad_request(error)
            }
            (_, ErrorKind::LoginRefused) => ApiError::login_failed(error),
            (_, ErrorKind::AccessRefused | ErrorKind::VhostRefused) => ApiError::forbidden(error),
            (_, ErrorKind::Exhausted) => ApiError::unavailable(error),
        }
    }
}

/// The reason for a 401 or 403, on its way to the log.
#[derive(Clone)]
pub struct Refusal(pub String);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        if matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            response.extensions_mut().insert(Refusal(self.reason));
        }
        response
    }
}
