//! MCP servers: `mcp/server.py` over stdio, and one in this file over streamable HTTP.

mod outcomes;
mod protocols;

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use axum::{Json, Router};

use crate::support::server::Server;
use crate::support::*;

const TOKEN: &str = "Bearer token-of-the-mcp-server";

fn stdio() -> Value {
    json!({"command": "python3", "args": ["-c", include_str!("mcp/server.py")], "env": {"FLAVOUR": "plum"}})
}

/// The server `s` with its tools allowed, and `more` settings.
fn settings(server: Value, mut more: Value) -> Value {
    more["tools.mcp.servers.s"] = server;
    more["permissions.rules"] = json!([{"tool": "mcp_.*", "action": "allow"}]);
    more
}

fn offered(world: &World) -> Vec<String> {
    let tools = world.model.asked(&world.ping()).tools.clone();
    tools.into_iter().filter(|name| name.starts_with("mcp_")).collect()
}

/// On a busy machine a server can take longer to start than a turn waits for it.
fn started(settings: Value) -> World {
    let world = World::started(settings);
    world.logged("the MCP server s has");
    world
}

fn use_tool(world: &World, tool: &str) -> String {
    world.tool(&format!("mcp_s_{tool}"), json!({}))
}

#[test]
fn a_tool_asks_unless_a_rule_allows_it() {
    let world = started(json!({"tools.mcp.servers.s": stdio()}));
    let job = world.begin([call("mcp_s_echo", json!({"n": [1]}))]);
    let prompt = world.chat.prompt(&world.direct, "mcp_s_echo");
    assert!(!world.exists("calls.log"));
    world.chat.press(&world.owner, &prompt, "Approve");
    world.done(&job);
    assert_eq!(world.model.results(&job), [r#"{"n": [1]}"#]);
}

#[test]
fn names_and_schemas_suit_providers_and_follow_the_server() {
    let world = started(settings(stdio(), json!({})));
    let names = offered(&world);
    let valid = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();
    assert!(names.len() == 15 && names.iter().all(|name| valid.is_match(name)), "{names:?}");
    let awkward = names.iter().filter(|name| name.contains("a_b") || name.contains("long"));
    let reached: Vec<_> = awkward.map(|name| world.tool(name, json!({}))).collect();
    let long = "long".repeat(20);
    assert_eq!(
        reached,
        ["a.b", "a_b", &format!("{long}1"), &format!("{long}2")].map(|name| format!("I am {name}"))
    );

    let request = world.model.asked(&world.ping());
    let schema = &request.body["tools"].as_array().unwrap().last().unwrap()["function"]["parameters"];
    assert_eq!(*schema, json!({"type": "object", "properties": {"list": {"type": "array", "items": {}}}}));

    use_tool(&world, "grow");
    eventually("the new tool", || offered(&world).contains(&"mcp_s_grown".into()));
}

#[test]
fn results_are_text_of_bounded_size() {
    let world = started(settings(stdio(), json!({})));
    assert_eq!(
        use_tool(&world, "mixed"),
        "[image: image/png, about 3 bytes, not shown]\n[resource note://1]\na note"
    );
    assert_eq!(use_tool(&world, "fail"), "Error: I am fail");
    let long = world.tool("mcp_s_flood", json!({"bytes": 300_000}));
    assert!(long.len() <= 100_000 && long.contains("truncated"), "{} bytes", long.len());
    assert_has(&world.tool("mcp_s_flood", json!({"bytes": 9 << 20})), "more than");
    assert_eq!(use_tool(&world, "echo"), "{}");
}

#[test]
fn a_server_is_confined_and_has_only_its_own_variables() {
    let mut world = World::new();
    world.set_env("OF_THE_DAEMON", "1");
    world.start(settings(stdio(), json!({"tools.exec.env": {"OF_COMMANDS": "1"}})));
    world.logged("the MCP server s has");
    let env = use_tool(&world, "env");
    assert_has(&env, r#""FLAVOUR": "plum""#);
    assert_lacks(&env, "OF_");
    world.write("note", "inside");
    assert_eq!(world.tool("mcp_s_read", json!({"path": "note"})), "inside");
    assert_eq!(world.tool("mcp_s_read", json!({"path": world.canary})), "unreadable");
}

#[test]
fn a_shared_server_sees_no_private_workspace() {
    let world = started(settings(stdio(), json!({"agents.defaults.workspace_per_user": true})));
    let diary = world.workspace.join(format!("telegram-{}/diary", world.owner));
    world.write(&diary, "private");
    assert_eq!(world.tool("mcp_s_read", json!({"path": diary})), "unreadable");
}

#[test]
fn a_dead_or_hung_server_costs_one_call_and_is_restarted() {
    let world = started(settings(stdio(), json!({"tools.exec.timeout_seconds": 3})));
    let (tools, mut life) = (offered(&world), use_tool(&world, "life"));
    for (tool, error) in [("die", "failed"), ("hang", "timed out")] {
        assert_has(&use_tool(&world, tool), error);
        assert_eq!(offered(&world), tools);
        let before = life.clone();
        eventually("a new process", || {
            life = use_tool(&world, "life");
            !life.starts_with("Error")
        });
        assert_ne!(life, before);
        assert_eq!(world.read("calls.log").matches(tool).count(), 1);
    }
}

#[test]
fn servers_that_never_start_cost_the_others_nothing() {
    let sleep = unique_sleep();
    let mut world = started(settings(
        stdio(),
        json!({
            "tools.mcp.servers.mute": {"command": "sh", "args": ["-c", sleep]},
            "tools.mcp.servers.broken": {"command": "sh", "args": ["-c", "echo no licence >&2"]},
            "tools.mcp.servers.absent": {"url": server::Port::reserve().url()},
        }),
    ));
    assert_eq!(use_tool(&world, "echo"), "{}");
    world.logged("no licence");
    world.logged("the MCP server absent could not start");
    eventually("the mute server", || running(&sleep));
    world.stop(Signal::KILL);
    eventually("the server to end with the daemon", || !running(&sleep));
}

#[test]
fn stopping_a_turn_cancels_its_call() {
    let world = started(settings(stdio(), json!({})));
    world.begin([call("mcp_s_ignore", json!({}))]);
    eventually("the call", || world.read("calls.log") == "ignore\n");
    world.ask("/stop");
    eventually("the cancellation", || world.read("calls.log") == "ignore\ncancelled\n");
}

#[test]
fn a_reload_restarts_a_server_only_if_it_must() {
    let world = started(settings(stdio(), json!({})));
    let life = use_tool(&world, "life");
    let reload = |more| {
        world.configure(settings(stdio(), more));
        assert_eq!(world.cli(&["reload"]).code, Some(0));
        eventually("the tools", || !offered(&world).is_empty());
        use_tool(&world, "life")
    };
    assert_eq!(reload(json!({"agents.defaults.max_tool_iterations": 9})), life);
    let rule = json!({"tool": "mcp_s_.+", "profile": "workspace-write-no-network"});
    let next = reload(json!({"sandbox.rules": [rule]}));
    assert!(next != life && next.len() == life.len(), "{next}");
}

#[derive(Default)]
struct Remote {
    session: u32,
    calls: Vec<String>,
}

type Shared = Arc<Mutex<Remote>>;

async fn serve(State(remote): State<Shared>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let mut remote = remote.lock().unwrap();
    let session = remote.session.to_string();
    let has = |name: &str, value: &str| headers.get(name).is_some_and(|given| given == value);
    let reply = |result| json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    let events = |data: String| ([("content-type", "text/event-stream")], format!("data: {data}\n\n"));
    match request["method"].as_str().unwrap() {
        _ if !has("authorization", TOKEN) => StatusCode::UNAUTHORIZED.into_response(),
        "initialize" => {
            let info = json!({"name": "stand-in", "version": "1"});
            let result =
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info});
            ([("mcp-session-id", session)], Json(reply(result))).into_response()
        }
        _ if !has("mcp-session-id", &session) => {
            [StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND][remote.session as usize % 2].into_response()
        }
        "tools/list" => {
            let tools = ["greet", "crash", "flood", "refuse", "invalid", "hang_up"]
                .map(|name| json!({"name": name, "inputSchema": {}}));
            Json(reply(json!({"tools": tools}))).into_response()
        }
        "tools/call" => {
            let name = request["params"]["name"].as_str().unwrap();
            remote.calls.push(name.into());
            let text = match name {
                "crash" => return StatusCode::BAD_GATEWAY.into_response(),
                "refuse" => return (StatusCode::FORBIDDEN, "the plan has run out").into_response(),
                "invalid" => {
                    let error =
                        json!({"id": request["id"], "error": {"code": -32602, "message": "no such shelf"}});
                    return (StatusCode::BAD_REQUEST, Json(error)).into_response();
                }
                "hang_up" => return events(String::new()).into_response(),
                "flood" => "x".repeat(9 << 20),
                _ => "hello".into(),
            };
            events(reply(json!({"content": [{"type": "text", "text": text}]})).to_string()).into_response()
        }
        _ => StatusCode::ACCEPTED.into_response(),
    }
}

/// The server, its state and its settings.
fn remote() -> (Server, Shared, Value) {
    let remote = Shared::default();
    let router = Router::new().route("/mcp", post(Redirect::temporary("/mcp/"))).route("/mcp/", post(serve));
    let server = Server::start(router.with_state(Arc::clone(&remote)));
    let settings = json!({"url": format!("{}/mcp", server.url), "headers": {"Authorization": TOKEN}});
    (server, remote, settings)
}

#[test]
fn an_http_server_outlasts_failures_and_gets_each_call_once() {
    let (_server, remote, server) = remote();
    let world = started(settings(server, json!({})));
    assert_eq!(use_tool(&world, "greet"), "hello");
    assert_has(&use_tool(&world, "crash"), "502");
    assert_has(&use_tool(&world, "flood"), "Error");
    assert_eq!(use_tool(&world, "greet"), "hello");
    for _each_way_to_say_expired in 0..2 {
        remote.lock().unwrap().session += 1;
        assert_eq!(use_tool(&world, "greet"), "hello");
    }
    assert_eq!(remote.lock().unwrap().calls, ["greet", "crash", "flood", "greet", "greet", "greet"]);
    assert_lacks(&world.log(), TOKEN);
}

#[test]
fn a_tool_whose_profile_has_no_network_is_refused() {
    let (_server, remote, server) = remote();
    let rules =
        json!({"sandbox.rules": [{"tool": "mcp_s_(greet|echo)", "profile": "workspace-write-no-network"}]});
    assert_has(&use_tool(&started(settings(server, rules.clone())), "greet"), "no network");
    assert!(remote.lock().unwrap().calls.is_empty());
    assert_has(&use_tool(&started(settings(stdio(), rules)), "echo"), "no network");
}
