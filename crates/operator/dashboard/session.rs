//! Codes, tokens, and the check in front of every route.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::IntoResponse;
use ring::rand::{SystemRandom, generate};
use serde::Deserialize;
use serde_json::json;

use super::Dashboard;
use super::answer::{Answer, Refusal, parse};
use crate::http::Authenticated;
use crate::store::{AuditRecord, Store};
use crate::text::{hex, sha256_hex};

pub(super) const ROUTE: &str = "/api/dashboard/session";

#[derive(Deserialize)]
struct SignIn {
    code: String,
}

/// Ends every session and every unused code. Returns how many there were.
pub(crate) async fn sign_out_all(store: &Store) -> anyhow::Result<usize> {
    let ended = store.end_dashboard_sessions().await?;
    store.record_outcome(audit_record("sign_out")).await?;
    Ok(ended)
}

pub(crate) async fn new_code(store: &Store) -> anyhow::Result<String> {
    let code = new_secret()?;
    store.add_dashboard_code(sha256_hex(&code)).await?;
    Ok(code)
}

pub(super) async fn begin(State(Dashboard { store, .. }): State<Dashboard>, body: Bytes) -> Answer {
    let SignIn { code } = parse(&body)?;
    let token = new_secret().map_err(Refusal::unavailable)?;
    if !store.exchange_dashboard_code(sha256_hex(code.trim()), sha256_hex(&token)).await? {
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, "That link was used already, or has expired."));
    }
    store.record_outcome(audit_record("sign_in")).await?;
    Ok(Json(json!({"token": token})).into_response())
}

pub(super) async fn end(State(Dashboard { store, .. }): State<Dashboard>, headers: HeaderMap) -> Answer {
    store.end_dashboard_session(token_hash(&headers).unwrap_or_default()).await?;
    store.record_outcome(audit_record("sign_out")).await?;
    Ok(Json(json!({})).into_response())
}

pub(super) async fn require_token(
    State(Dashboard { store, .. }): State<Dashboard>,
    request: Request,
    next: Next,
) -> Answer {
    if request.method() != Method::POST || request.uri().path() != ROUTE {
        let refusal = || Refusal::new(StatusCode::UNAUTHORIZED, "Run `operator dashboard` to sign in.");
        let hash = token_hash(request.headers()).ok_or_else(refusal)?;
        if !store.is_dashboard_token(hash).await? {
            return Err(refusal());
        }
        request.extensions().get::<Authenticated>().inspect(|connection| connection.set());
    }
    Ok(next.run(request).await)
}

fn audit_record(action: &str) -> AuditRecord {
    AuditRecord::of_dashboard(action, String::new(), "{}".into(), "ok".into())
}

fn token_hash(headers: &HeaderMap) -> Option<String> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("Bearer").then(|| sha256_hex(token.trim()))
}

fn new_secret() -> anyhow::Result<String> {
    let bytes = generate::<[u8; 32]>(&SystemRandom::new());
    Ok(hex(&bytes.map_err(|_| anyhow::anyhow!("the system gives no random numbers"))?.expose()))
}
