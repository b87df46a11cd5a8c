//! Tools and MCP servers that are turned off.

use crate::support::server::http;
use crate::support::*;

#[test]
fn each_tool_on_offer_can_be_turned_off_under_its_name() {
    let mut world = World::new();
    let credentials = json!({"git.example": {"token": "a"}});
    world.start(json!({"tools.git.credentials": credentials}));
    let all = world.model.asked(&world.ping()).tools.clone();
    assert!(all.contains(&"git".into()), "{all:?}");
    let sections = all.iter().map(|name| (name.as_str(), name.as_str()));
    for (section, tool) in sections.chain([("web", "web_fetch"), ("shell", "exec")]) {
        world.configure(
            json!({"tools.git.credentials": credentials, format!("tools.{section}.enabled"): false}),
        );
        assert_eq!(world.cli(&["reload"]).stderr, "Reloaded.\n");
        let is_off = |name: &str| name == tool || (name, tool) == ("process", "exec");
        let others: Vec<_> = all.iter().filter(|name| !is_off(name)).cloned().collect();
        assert_eq!(world.model.asked(&world.ping()).tools, others);
    }
}

#[test]
fn a_tool_that_is_off_is_not_run_for_the_model_a_person_or_a_route() {
    let world = World::started(json!({"tools.exec.enabled": false, "gateway.api_token": "api-token-81"}));
    assert_has(&world.tool("exec", json!({"command": "touch made"})), "unknown tool");
    assert_has(&world.ask("/run touch made"), "turned off");
    let url = format!("{}/api/workspaces/default/exec", world.port.url());
    let answer =
        http(|client| client.post(&url).bearer_auth("api-token-81").json(&json!({"command": "touch made"})));
    assert_has(&answer.body, "turned off");
    assert_has(&world.cli(&["explain", "ls"]).stdout, "deny");
    assert!(!world.exists("made"));
}

#[test]
fn an_mcp_server_that_is_off_is_not_started() {
    let server = |name: &str| json!({"command": "touch", "args": [name]});
    let mut world = World::started(json!({"tools.mcp": {"enabled": false, "servers": {"a": server("a")}}}));
    world.ping();
    let servers = json!({"b": server("b"), "c": server("c")});
    world.start(json!({"tools.mcp.servers": servers, "tools.mcp.servers.b.disabled": true}));
    world.ping();
    eventually("the server that is on", || world.exists("c"));
    assert!(!world.exists("a") && !world.exists("b"));
}
