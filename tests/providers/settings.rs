//! The settings of one entry in `model_list`, and their defaults.

use crate::support::*;

/// An entry for `model` with `keys` laid over it.
fn entry(world: &World, name: &str, model: &str, keys: Value) -> Value {
    let mut entry = world.model.entry(name, model);
    entry.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    entry
}

#[test]
fn headers_and_a_query_are_sent_and_header_values_are_never_shown() {
    let mut world = World::new();
    let api_base = format!("{}/v1/?api-version=2025-01-01", world.model.url());
    let keys = json!({"api_base": api_base, "headers": {"X-Team": "night-shift"}});
    world.start(json!({"model_list": [entry(&world, "main", "openai/test", keys)]}));
    let request = world.model.asked(&world.ping());
    assert_eq!(request.headers["x-team"], "night-shift");
    assert_eq!(request.query.as_deref(), Some("api-version=2025-01-01"));
    let told = world.told([fail(400).saying("No team is called night-shift")]);
    assert_has(&told, "No team is called");
    assert_lacks(&[told, world.log(), world.cli(&["config", "show"]).stdout].concat(), "night-shift");
}

#[test]
fn the_workspace_id_goes_to_anthropic_unless_it_is_blank() {
    let mut world = World::new();
    for (model, id, sent) in [
        ("anthropic/test", "wrkspc_1", true),
        ("anthropic/test", " ", false),
        ("openai/test", "wrkspc_1", false),
    ] {
        world.set_env("ANTHROPIC_WORKSPACE_ID", id);
        world.start(json!({"model_list": [world.model.entry("main", model)]}));
        let request = world.model.asked(&world.ping());
        assert_eq!(
            request.headers.get("anthropic-workspace-id").map(|value| value == id),
            sent.then_some(true)
        );
    }
}

#[test]
fn the_output_cap_comes_from_the_entry_then_the_agent_then_the_provider() {
    let mut world = World::new();
    for (own, agents, cap) in [(None, None, 32_000), (None, Some(8192), 8192), (Some(700), Some(8192), 700)] {
        let entry = entry(&world, "main", "anthropic/test", json!({"max_tokens": own}));
        world.start(json!({"model_list": [entry], "agents.defaults.max_tokens": agents}));
        assert_eq!(world.model.asked(&world.ping()).output_cap(), cap);
        assert_has(&world.cli(&["doctor"]).stdout, "main answers");
        let doctors = world.model.requests().pop().unwrap();
        assert_eq!((doctors.output_cap(), &doctors.tools), (cap, &world.model.requests()[0].tools));
    }
}

#[test]
fn reasoning_effort_takes_each_formats_form_and_is_dropped_if_refused() {
    let mut world = World::new();
    world.model.speak_responses();
    let forms = [
        ("openai/gpt-5.6", "/reasoning/effort"),
        ("anthropic/test", "/output_config/effort"),
        ("groq/test", "/reasoning_effort"),
    ];
    let models = forms.map(|(model, _)| entry(&world, model, model, json!({"reasoning_effort": "low"})));
    world.start(json!({"model_list": models}));
    for (model, pointer) in forms {
        world.ask(&format!("/model {model}"));
        assert_eq!(world.model.asked(&world.ping()).body.pointer(pointer), Some(&json!("low")));
    }
    let refused = |_| fail(400).saying("`reasoning_effort` is not supported with this model");
    world.model.intercept(move |request| request.body.get("reasoning_effort").cloned().map(refused));
    assert_eq!(world.model.requests_for(&world.ping()).len(), 2);
}

#[test]
fn a_mistake_in_an_entry_shows_the_right_form() {
    let world = World::new();
    for (keys, form) in [
        (json!({"model": "vllm/qwen3"}), "\"openai/vllm/qwen3\""),
        (json!({"reasoning_effort": "hard"}), "one of none, minimal"),
        (json!({"headers": {"X Team": "a"}}), "not a valid HTTP header"),
        (json!({"api_keys": ["one", "two"]}), "the same model_name"),
    ] {
        world.configure(json!({"model_list": [entry(&world, "main", "openai/test", keys)]}));
        assert_has(&world.cli(&["config", "check"]).stderr, form);
    }
}

#[test]
fn a_providers_variable_that_would_go_to_another_server_draws_a_warning() {
    let mut world = World::new();
    world.set_env("OPENAI_API_KEY", model::API_KEY);
    let warning = format!("OPENAI_API_KEY is sent to its api_base, {}", world.model.url());
    world.configure(json!({}));
    assert_lacks(&world.cli(&["doctor"]).stdout, &warning);
    world.start(json!({"model_list": [entry(&world, "main", "openai/test", json!({"api_key": null}))]}));
    world.logged(&warning);
    assert_has(&world.cli(&["doctor"]).stdout, &warning);
}
