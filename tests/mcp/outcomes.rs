//! Calls that a server may have carried out, and calls that it certainly has not.

use super::{remote, settings, started, stdio, use_tool};
use crate::support::*;

#[track_caller]
fn assert_unknown(world: &World, tool: &str) {
    let name = format!("mcp_s_{tool}");
    let job = world.begin([call(&name, json!({})), exec(&format!("touch after-{tool}"))]);
    let prompt = world.chat.prompt(&world.direct, &format!("after-{tool}"));
    world.chat.post_where(&world.direct, "the notice", |post| {
        post.text.contains(&name) && post.text.contains("unknown")
    });
    world.chat.press(&world.owner, &prompt, "Deny");
    world.done(&job);
    assert!(!world.exists(format!("after-{tool}")));
    assert_has(&world.cli(&["audit", "--json", "--tool", &name]).stdout, "unknown: the MCP server s");
}

#[test]
fn a_server_that_dies_or_times_out_leaves_the_outcome_unknown() {
    for tool in ["die", "hang"] {
        assert_unknown(&started(settings(stdio(), json!({"tools.exec.timeout_seconds": 2}))), tool);
    }
}

#[test]
fn a_5xx_or_a_stream_without_an_answer_leaves_the_outcome_unknown() {
    let (_server, remote, server) = remote();
    let world = started(settings(server, json!({})));
    assert_unknown(&world, "crash");
    assert_unknown(&world, "hang_up");
    assert_eq!(remote.lock().unwrap().calls, ["crash", "hang_up"]);
}

#[test]
fn a_call_that_is_refused_or_cannot_be_sent_is_a_plain_error_with_its_reason() {
    let (server, remote, entry) = remote();
    let world = started(settings(entry, json!({})));
    for (tool, reason) in [("refuse", "the plan has run out"), ("invalid", "no such shelf")] {
        let job = world.turn([call(&format!("mcp_s_{tool}"), json!({})), exec("true")]);
        assert_has(&world.model.results(&job)[0], reason);
        world.logged(reason);
    }
    assert_eq!(use_tool(&world, "greet"), "hello");
    assert_eq!(remote.lock().unwrap().calls, ["refuse", "invalid", "greet"]);
    drop(server);
    let job = world.turn([call("mcp_s_greet", json!({})), exec("true")]);
    assert_has(&world.model.results(&job)[0], "Error");
    assert_eq!(world.chat.count(&world.direct, "unknown"), 0);
}
