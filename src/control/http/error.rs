//! Every error that a client sees is a status and `{"error": "..."}`.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::{engine, store};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct ApiError {
    status: StatusCode,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    /// For a request that would destroy data, and is not confirmed.
    pub fn unconfirmed(what: &str) -> Self {
        Self::new(StatusCode::CONFLICT, format!("this {what} permanently; add \"confirm\": true"))
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        let status = match (error.downcast_ref::<Self>(), error.downcast_ref::<store::Error>()) {
            (Some(ours), _) => ours.status,
            (_, Some(store::Error::NoRoom(_))) => StatusCode::INSUFFICIENT_STORAGE,
            (_, Some(_)) => StatusCode::INTERNAL_SERVER_ERROR,
            _ if error.is::<engine::Error>() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, format!("{error:#}"))
    }
}

impl From<JsonRejection> for ApiError {
    fn from(rejection: JsonRejection) -> Self {
        let is_misread = matches!(rejection, JsonRejection::JsonDataError(_));
        let status = if is_misread { StatusCode::BAD_REQUEST } else { rejection.status() };
        Self::new(status, rejection.body_text())
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": self.message}))).into_response()
    }
}
