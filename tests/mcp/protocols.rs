//! The protocol's revisions and transports, and the forms of arguments and results.

use std::convert::Infallible;

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use tokio::sync::broadcast;

use super::{offered, settings, started, stdio, use_tool};
use crate::support::server::Server;
use crate::support::*;

const NEWEST: &str = "2026-07-28";

/// A server whose tool `find` returns its arguments as structured content, beside a short text.
fn answer(request: &Value) -> Value {
    let schema = json!({
        "properties": {
            "text": {"type": "string"},
            "count": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "force": {"type": "boolean"},
            "either": {"type": ["string", "number"]},
            "sizes": {"type": "array", "items": {"type": "number"}},
            "filter": {"$ref": "#/$defs/filter"},
            "cycle": {"$ref": "#/properties/cycle"},
        },
        "$defs": {"filter": {"type": "object", "properties": {"new": {"type": "boolean"}}}},
    });
    let arguments = &request["params"]["arguments"];
    let result = match request["method"].as_str().unwrap() {
        "initialize" => json!({
            "protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"},
        }),
        "server/discover" => json!({
            "resultType": "complete", "supportedVersions": [NEWEST], "capabilities": {"tools": {}},
            "ttlMs": 0, "cacheScope": "private",
        }),
        "tools/list" => json!({"tools": [{"name": "find", "inputSchema": schema}]}),
        _ => json!({"content": [{"type": "text", "text": "Found."}], "structuredContent": arguments}),
    };
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

fn newest_only() -> Server {
    Server::start(Router::new().fallback(post(|headers: HeaderMap, Json(request): Json<Value>| async move {
        let has = |name: &str, value: &str| headers.get(name).is_some_and(|given| given == value);
        if has("mcp-protocol-version", NEWEST) && has("mcp-method", request["method"].as_str().unwrap()) {
            return Json(answer(&request)).into_response();
        }
        let error = json!({"code": -32022, "message": "too old", "data": {"supported": [NEWEST]}});
        (StatusCode::BAD_REQUEST, Json(json!({"jsonrpc": "2.0", "id": request["id"], "error": error})))
            .into_response()
    })))
}

fn older_transport(endpoint: String) -> Server {
    let answers = broadcast::Sender::<String>::new(8);
    let source = answers.clone();
    let events = get(move || async move {
        let messages = stream::unfold(source.subscribe(), |mut answers| async {
            Some((Event::default().event("message").data(answers.recv().await.ok()?), answers))
        });
        Sse::new(
            stream::iter([Event::default().event("endpoint").data(endpoint)])
                .chain(messages)
                .map(Ok::<_, Infallible>),
        )
    });
    let messages = post(move |Json(request): Json<Value>| async move {
        if request.get("id").is_some() {
            answers.send(answer(&request).to_string()).unwrap();
        }
        StatusCode::ACCEPTED
    });
    Server::start(Router::new().route("/sse", events).route("/messages", messages))
}

/// The arguments as the server got them.
#[track_caller]
fn received(world: &World, arguments: Value) -> Value {
    let result = world.tool("mcp_s_find", arguments);
    serde_json::from_str(result.strip_prefix("Found.\n").expect(&result)).unwrap()
}

#[test]
fn servers_of_the_newest_revision_work_over_http_and_stdio() {
    let server = newest_only();
    let world = started(settings(json!({"url": server.url}), json!({})));
    assert_eq!(received(&world, json!({"text": "a"})), json!({"text": "a"}));
    let mut server = stdio();
    server["env"]["NEWEST_ONLY"] = "1".into();
    let world = started(settings(server, json!({})));
    assert_eq!(use_tool(&world, "echo"), "{}");
    use_tool(&world, "grow");
    eventually("the new tool", || offered(&world).contains(&"mcp_s_grown".into()));
}

#[test]
fn the_older_transport_works_but_only_within_its_origin() {
    let server = older_transport("/messages?session=1".into());
    let other = older_transport(format!("{}/messages", server.url));
    let more = json!({"tools.mcp.servers.other.url": format!("{}/sse", other.url)});
    let world = started(settings(json!({"url": format!("{}/sse", server.url)}), more));
    assert_eq!(received(&world, json!({"text": "a"})), json!({"text": "a"}));
    world.logged("not on the same origin");
}

#[test]
fn the_reason_for_refusing_a_start_is_logged() {
    let server = Server::start(Router::new().fallback((StatusCode::UNAUTHORIZED, "the key has expired")));
    World::started(settings(json!({"url": server.url}), json!({}))).logged("the key has expired");
}

#[test]
fn quoted_arguments_are_converted_by_the_schema_before_they_are_judged() {
    let server = newest_only();
    let mut settings = settings(json!({"url": server.url}), json!({}));
    let deny = json!({"tool": "mcp_s_find", "args": {"force": "^true$"}, "action": "deny"});
    settings["permissions.rules"].as_array_mut().unwrap().insert(0, deny);
    let world = started(settings);
    assert_eq!(
        received(
            &world,
            json!({"count": "3", "force": "false", "sizes": r#"[1.5, "2"]"#, "filter": r#"{"new": "true"}"#})
        ),
        json!({"count": 3, "force": false, "sizes": [1.5, 2], "filter": {"new": true}})
    );
    let unchanged =
        json!({"text": "[1]", "either": "7", "count": "1.5", "sizes": "[1", "cycle": "1", "other": "2"});
    assert_eq!(received(&world, unchanged.clone()), unchanged);
    assert_has(&world.tool("mcp_s_find", json!({"force": " True"})), "denied by rule");
}
