//! A history that a strict provider refuses must not jam its conversation.

use crate::support::*;

/// The history holds a call of one model, and the next refuses with `why` each call that `lacks` something.
fn goes_on_after_a_switch(why: &'static str, lacks: fn(&Value, &Value) -> bool) {
    let mut world = World::new();
    let models =
        [world.model.entry("first", "anthropic/first"), world.model.entry("strict", "openai/strict")];
    world.start(json!({"model_list": models}));
    world.turn([exec("true")]);
    world.ask("/model strict");
    world.model.intercept(move |request| {
        let mut messages = request.body["messages"].as_array()?.iter();
        let refused = |message: &Value| message["tool_calls"].get(0).is_some_and(|call| lacks(message, call));
        messages.any(refused).then(|| fail(400).saying(why))
    });
    assert_has(&world.ask("hello"), "echo");
    assert_eq!(world.model.requests_for(&world.ping()).len(), 1);
}

#[test]
fn another_models_call_ids() {
    for why in [
        "Invalid 'messages[2].tool_calls[0].id': string too long.",
        "Tool call id was call_1_0 but must be a-z, A-Z, 0-9, with a length of 9.",
    ] {
        goes_on_after_a_switch(why, |_, call| call["id"].as_str().unwrap().len() != 9);
    }
}

#[test]
fn a_call_without_reasoning() {
    let why =
        "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2";
    goes_on_after_a_switch(why, |message, _| message["reasoning_content"].is_null());
}

#[test]
fn a_call_without_a_signature() {
    let why = "Function call is missing a thought_signature in functionCall parts.";
    goes_on_after_a_switch(why, |_, call| call["extra_content"]["google"]["thought_signature"].is_null());
}

#[test]
fn a_result_that_a_content_filter_refuses() {
    let world = World::started(json!({}));
    world.write("page", "filtered words");
    world.model.intercept(|request| {
        request.raw.contains("filtered words").then(|| fail(400).saying("Content Exists Risk"))
    });
    assert_has(&world.told([call("read_file", json!({"path": "page"}))]), "Content Exists Risk");
    assert_has(&world.ask("hello"), "echo");
}

#[test]
fn a_spent_key_is_not_a_wrong_one() {
    let mut world = World::new();
    let models = ["main", "spare"].map(|name| world.model.entry(name, &format!("openrouter/{name}")));
    world
        .model
        .intercept(|request| (request.model() == "main").then(|| fail(403).saying("Key limit exceeded")));
    world.start(json!({"model_list": models, "agents.defaults.model_fallbacks": ["spare"]}));
    assert_has(&world.ask("hello"), "echo");
}
