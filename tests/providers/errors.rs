//! Each provider's errors get the cure that fits them.

use std::time::Duration;

use super::using;
use crate::support::*;

fn refusal(status: u16, error: Value) -> Step {
    fail(status).with_body(json!({"error": error}))
}

/// Groq counts the output cap against the allowance, and OpenAI does not.
fn limit_a_minute(world: &World, status: u16, limit: usize, counts_cap: bool) {
    world.model.intercept(move |request| {
        let asked = request.tokens() + if counts_cap { request.output_cap() } else { 0 };
        let why = format!(
            "Request too large for test on tokens per minute (TPM): Limit {limit}, Requested {asked}"
        );
        (asked > limit).then(|| refusal(status, json!({"message": why, "code": "rate_limit_exceeded"})))
    });
}

#[test]
fn groqs_free_plan_works_with_the_default_settings() {
    let world = using("groq/test", json!({"agents.defaults.context_window": null}));
    limit_a_minute(&world, 413, 8000, true);
    assert_eq!(world.model.requests_for(&world.ping()).len(), 2);
    assert_eq!(world.model.requests_for(&world.ping()).len(), 1);
    let doctor = world.cli(&["doctor"]).stdout;
    assert_has(&doctor, "main answers, but its server takes only 8000 tokens");
}

#[test]
fn a_request_over_a_minutes_allowance_is_made_smaller() {
    let world = World::started(json!({}));
    limit_a_minute(&world, 429, 6000, false);
    world.write("long", "a line of the report\n".repeat(2000));
    let job = world.turn([call("read_file", json!({"path": "long"}))]);
    assert_has(&world.model.results(&job)[0], "shortened");
}

#[test]
fn an_output_cap_that_is_too_large_is_lowered_to_the_one_named() {
    for why in [
        "max_tokens: 32000 > 4096, which is the maximum allowed number of output tokens for claude-3-haiku-20240307",
        "it has a maxOutputTokens value of 32000 but the supported range is from 1 (inclusive) to 4097 (exclusive)",
    ] {
        let world = using("anthropic/test", json!({}));
        world.model.intercept(move |request| (request.output_cap() > 4096).then(|| fail(400).saying(why)));
        world.ping();
        assert_eq!(world.model.asked(&world.ping()).output_cap(), 4096);
    }
}

#[test]
fn geminis_wait_is_kept_unless_the_quota_is_a_days() {
    let world = using("gemini/test", json!({}));
    let quota = |id| {
        let details = json!([{"violations": [{"quotaId": id}]}, {"retryDelay": "1.5s"}]);
        fail(429).with_body(json!([{"error": {"code": 429, "message": "Over quota.", "details": details}}]))
    };
    let requests = world.model.requests_for(&world.turn([quota("RequestsPerMinutePerProject")]));
    assert!(requests[1].at - requests[0].at >= Duration::from_millis(1500));
    assert_has(&world.told([quota("RequestsPerDayPerProject")]), "out of credit or quota");
}

#[test]
fn a_call_that_the_server_finds_malformed_is_asked_for_again() {
    let world = using("groq/test", json!({}));
    let error =
        json!({"message": "Bad call.", "code": "tool_use_failed", "failed_generation": "context length"});
    let requests = world.model.requests_for(&world.turn([exec("echo kept"), refusal(400, error)]));
    assert_has(&requests[2].system, "was not valid");
    assert_has(&requests[2].entries.last().unwrap().text, "kept");
}

#[test]
fn the_cause_behind_openrouter_is_shown() {
    let world = using("openrouter/test", json!({}));
    for raw in ["No such region.", r#"{"error": {"message": "No such region."}}"#] {
        let error = json!({"message": "Provider returned error", "metadata": {"raw": raw}});
        assert_has(&world.told([refusal(400, error)]), "Provider returned error: No such region.");
    }
}

#[test]
fn a_refusal_that_a_setting_cures_names_it_in_the_chat_and_in_doctor() {
    let world = World::started(json!({}));
    for (status, why, remedy) in [
        (400, "tiny:1b does not support tools", "choose a model that supports tools"),
        (500, "tools param requires --jinja flag", "start llama-server with --jinja"),
        (400, "The anthropic-workspace-id header is required.", "set ANTHROPIC_WORKSPACE_ID"),
        (407, "Who are you?", "the proxy's user name and password"),
        (308, "Moved.", "set api_base to the address"),
        (404, "There is nothing here.", "check the model's name"),
    ] {
        world.model.intercept(move |request| (!request.tools.is_empty()).then(|| fail(status).saying(why)));
        assert_has(&world.ask("hello"), remedy);
        assert_has(&world.cli(&["doctor"]).stdout, remedy);
    }
}

/// The stand-in is the proxy here, so the name in `api_base` is never looked up.
#[test]
fn an_error_status_names_the_proxy_that_it_came_through() {
    let mut world = World::new();
    let (mut entry, proxy) = (world.model.entry("main", "openai/test"), world.model.url().to_owned());
    entry["api_base"] = json!("http://model.invalid/v1");
    world.set_env("HTTP_PROXY", &proxy);
    world.start(json!({"model_list": [entry]}));
    assert_has(&world.told([fail(407)]), &format!("(through the proxy {proxy})"));
}
