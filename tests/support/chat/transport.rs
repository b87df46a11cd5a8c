//! HTTP, long polls and WebSockets for any [`super::Wire`].

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::ws::{CloseFrame, Message, WebSocket};
use axum::extract::{self, DefaultBodyLimit, FromRequest, Multipart, State, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Json, Response};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::super::server::hang_up;
use super::super::wait::Watched;
use super::scene::RETRY_AFTER;
use super::{File, Stage};

type Shared = Arc<Watched<Stage>>;

pub(super) struct Request {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) authorization: String,
    pub(super) headers: HeaderMap,
    /// From the query and from a JSON, form or multipart body.
    pub(super) args: Value,
    /// From a multipart body, or the whole of any other.
    pub(super) file: Option<File>,
}

pub(super) enum Reply {
    Json(u16, Value),
    NoContent,
    RateLimited(Value),
    WithHeaders(u16, Vec<(&'static str, String)>, Value),
    Download(Option<Vec<u8>>),
    /// Answers with the next outgoing frame, or with `otherwise` once the time is over.
    Poll {
        wait: Duration,
        otherwise: Value,
    },
    BadGateway,
    HangUp,
}

pub(crate) enum Frame {
    Json(Value),
    Binary(Vec<u8>),
    /// A request to the bot's webhook, with the name and the value of the header that signs it.
    Webhook {
        signature: (&'static str, String),
        body: Vec<u8>,
    },
    Close(u16),
    CloseWithoutCode,
}

pub(super) fn router(stage: Shared) -> Router {
    Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(stage)
}

async fn serve(State(stage): State<Shared>, request: extract::Request) -> Response {
    let path = request.uri().path().to_lowercase();
    if stage.lock().scene.hang_up_on.is_some_and(|part| path.contains(part)) {
        stage.update(|stage| stage.scene.turned_away += 1);
        return hang_up();
    }
    if request.headers().contains_key(header::UPGRADE) {
        let authorization =
            request.headers().get(header::AUTHORIZATION).map_or("", |value| value.to_str().unwrap());
        if stage
            .update(|Stage { scene, wire }| scene.refuse_sockets || !wire.admits_socket(scene, authorization))
        {
            return StatusCode::FORBIDDEN.into_response();
        }
        let upgrade = WebSocketUpgrade::from_request(request, &()).await;
        return upgrade.map(|upgrade| upgrade.on_upgrade(|socket| converse(stage, socket))).into_response();
    }
    // A daemon that is killed leaves half a request behind.
    let Some(request) = read(request).await else { return hang_up() };
    match stage.update(|Stage { scene, wire }| wire.answer(scene, &request)) {
        Reply::Json(status, body) => (StatusCode::from_u16(status).unwrap(), Json(body)).into_response(),
        Reply::NoContent => StatusCode::NO_CONTENT.into_response(),
        Reply::RateLimited(body) => {
            let wait = [(header::RETRY_AFTER, RETRY_AFTER.as_secs().to_string())];
            (StatusCode::TOO_MANY_REQUESTS, wait, Json(body)).into_response()
        }
        Reply::WithHeaders(status, headers, body) => {
            (StatusCode::from_u16(status).unwrap(), AppendHeaders(headers), Json(body)).into_response()
        }
        Reply::Download(bytes) => bytes.ok_or(StatusCode::NOT_FOUND).into_response(),
        Reply::Poll { wait, otherwise } => {
            match timeout(wait, next_frame(&stage, begin_poll(&stage))).await {
                Ok(Some(Frame::Json(body))) => Json(body).into_response(),
                Ok(_) => std::future::pending().await,
                Err(_) => Json(otherwise).into_response(),
            }
        }
        Reply::BadGateway => (StatusCode::BAD_GATEWAY, "<html>Bad Gateway</html>").into_response(),
        Reply::HangUp => hang_up(),
    }
}

async fn read(request: extract::Request) -> Option<Request> {
    let [authorization, kind] = [header::AUTHORIZATION, header::CONTENT_TYPE].map(|name| {
        request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or("").to_owned()
    });
    let (method, path) = (request.method().to_string(), request.uri().path().to_owned());
    let headers = request.headers().clone();
    let (mut args, mut file) = (json!({}), None);
    add_form(&mut args, request.uri().query().unwrap_or("").as_bytes());
    if kind.starts_with("multipart/") {
        let mut parts = Multipart::from_request(request, &()).await.ok()?;
        while let Some(part) = parts.next_field().await.ok()? {
            let (key, name) = (part.name()?.to_owned(), part.file_name().map(str::to_owned));
            match name {
                Some(name) => file = Some(File::new(&name, "", part.bytes().await.ok()?)),
                None if key == "payload_json" => {
                    args = serde_json::from_str(&part.text().await.ok()?).ok()?
                }
                None => args[key] = json!(part.text().await.ok()?),
            }
        }
    } else {
        let body = Bytes::from_request(request, &()).await.ok()?;
        if kind.starts_with("application/json") && !body.is_empty() {
            args = serde_json::from_slice(&body).ok()?;
        } else if kind.starts_with("application/x-www-form-urlencoded") {
            add_form(&mut args, &body);
        } else if !body.is_empty() {
            file = Some(File::new("", &kind, body));
        }
    }
    Some(Request { method, path, authorization, headers, args, file })
}

fn add_form(args: &mut Value, form: &[u8]) {
    for (key, value) in url::form_urlencoded::parse(form) {
        args[key.as_ref()] = json!(value);
    }
}

/// Returns the new connection's number.
fn connect(stage: &Shared) -> usize {
    stage.update(|Stage { scene, .. }| {
        scene.connections.push(Instant::now());
        scene.connections.len()
    })
}

/// A new long poll ends the one before it.
fn begin_poll(stage: &Shared) -> usize {
    let connection = connect(stage);
    stage.update(|Stage { scene, .. }| scene.receivers = vec![connection]);
    connection
}

/// Only the newest receiver gets frames. `None` tells it to go silent.
async fn next_frame(stage: &Shared, connection: usize) -> Option<Frame> {
    let probe = |Stage { scene, wire }: &mut Stage| {
        if scene.receivers.last() != Some(&connection) {
            None
        } else if std::mem::take(&mut scene.go_silent) {
            scene.connected = false;
            scene.receivers.clear();
            Some(None)
        } else {
            scene.interjections.pop_front().or_else(|| wire.outgoing(scene)).map(Some)
        }
    };
    stage.when(probe).await
}

async fn converse(stage: Shared, mut socket: WebSocket) {
    let connection = connect(&stage);
    let join = |Stage { scene, wire }: &mut Stage| {
        scene.receivers.push(connection);
        wire.socket_opened(scene);
    };
    let prompt = stage.update(|Stage { scene, wire }| {
        scene.open_sockets += 1;
        wire.login_prompt(scene)
    });
    let mut joined = prompt.is_none();
    match prompt {
        Some(prompt) => drop(socket.send(Message::text(prompt.to_string())).await),
        None => stage.update(join),
    }
    loop {
        tokio::select! {
            frame = next_frame(&stage, connection) => {
                let message = match frame {
                    Some(Frame::Json(frame)) => Message::text(frame.to_string()),
                    Some(Frame::Binary(bytes)) => Message::binary(bytes),
                    Some(Frame::Webhook { .. }) => panic!("a webhook needs the ability Webhook, and no socket"),
                    Some(Frame::Close(code)) => Message::Close(Some(CloseFrame { code, reason: "".into() })),
                    Some(Frame::CloseWithoutCode) => Message::Close(None),
                    None => std::future::pending().await,
                };
                if socket.send(message).await.is_err() {
                    break;
                }
            }
            heard = socket.recv() => match heard {
                Some(Ok(Message::Text(text))) => {
                    let frame = serde_json::from_str(&text).unwrap_or_default();
                    if !std::mem::replace(&mut joined, true) {
                        stage.update(join);
                    }
                    stage.update(|Stage { scene, wire }| wire.socket_heard(scene, &frame));
                }
                Some(Ok(Message::Binary(bytes))) => {
                    stage.update(|Stage { scene, wire }| wire.socket_heard_bytes(scene, &bytes));
                }
                Some(Ok(_)) => {}
                _ => break,
            },
            // Retries fall due without any change of state.
            () = tokio::time::sleep(Duration::from_millis(500)) => {}
        }
    }
    stage.update(|Stage { scene, .. }| {
        scene.open_sockets -= 1;
        scene.receivers.retain(|other| *other != connection);
        scene.connected &= !scene.receivers.is_empty();
    });
}
