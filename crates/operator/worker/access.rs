//! Who may call. All of it happens before a body is read.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use super::api::Api;
use super::error::{self, ApiError};
use crate::config::{Config, ConfigError, Secret};
use crate::http::Authenticated;

pub(super) const TOKEN_HEADER: &str = "X-Internal-Token";

pub(super) fn check_token_setting(config: &Config, no_token: bool) -> Result<(), ConfigError> {
    match (&config.worker.token, no_token) {
        (Some(_), _) => Ok(()),
        (None, true) if config.worker.address.ip().is_loopback() => {
            tracing::warn!("there is no token, so any program here, commands too, can use every workspace");
            Ok(())
        }
        (None, true) => Err(ConfigError::new("--no-token needs a loopback address in worker.host")),
        (None, false) => Err(ConfigError::new(
            "worker.token is missing: set it or WORKER_INTERNAL_TOKEN, or pass --no-token on a loopback address",
        )),
    }
}

pub(super) async fn require_token(
    State(api): State<Api>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let headers = request.headers();
    let admitted = match &api.config().worker.token {
        Some(token) => headers.get(TOKEN_HEADER).is_some_and(|given| is_token(given.as_bytes(), token)),
        None => !is_from_web_page(headers),
    };
    if admitted {
        request.extensions().get::<Authenticated>().inspect(|connection| connection.set());
    } else if !(matches!(*request.method(), Method::GET | Method::HEAD) && request.uri().path() == "/health")
    {
        return Err(unauthorized());
    }
    Ok(next.run(request).await)
}

pub(super) async fn require_bearer(
    State(api): State<Api>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let Some(token) = api.config().gateway.api_token.clone() else { return Err(error::no_route().await) };
    match request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7)) {
        Some((scheme, given))
            if scheme.eq_ignore_ascii_case(b"Bearer ") && is_token(given.trim_ascii(), &token) =>
        {
            request.extensions().get::<Authenticated>().inspect(|connection| connection.set());
            Ok(next.run(request).await)
        }
        _ => Err(unauthorized()),
    }
}

fn unauthorized() -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "Unauthorized")
}

/// Digests are of one length, so the time taken tells nothing about the token's either.
fn is_token(given: &[u8], token: &Secret) -> bool {
    let (given, token) = (digest(&SHA256, given), digest(&SHA256, token.expose().as_bytes()));
    given.as_ref().ct_eq(token.as_ref()).into()
}

/// A page in a browser can reach loopback too, directly or under a name of its own.
fn is_from_web_page(headers: &HeaderMap) -> bool {
    let is_local = |authority: Authority| {
        authority.host() == "localhost" || authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    let named_otherwise =
        headers.get(HOST).is_some_and(|host| !host.as_bytes().try_into().is_ok_and(is_local));
    named_otherwise || headers.contains_key(ORIGIN)
}
