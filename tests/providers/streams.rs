//! Streams that are odd but valid, and failures that arrive with status 200.

use super::using;
use crate::support::model::verbatim;
use crate::support::*;

const DONE: &str = "data: [DONE]\n\n";

fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

fn chunk(delta: Value, finish_reason: Option<&str>) -> String {
    event(json!({"choices": [{"delta": delta, "finish_reason": finish_reason}]}))
}

fn words(text: &str) -> String {
    chunk(json!({"content": text}), Some("stop"))
}

#[test]
fn odd_streams_are_read() {
    let world = World::started(json!({}));
    for stream in [
        format!("\u{feff}{}{DONE}", words("whole")),
        (words("whole") + DONE).replace('\n', "\r"),
        format!("event: ping\ndata: still here\n\nretry: 5\nid: 1\n{}", words("whole")),
        words("whole") + &event(json!({"usage": {"prompt_tokens": 5.0}})) + DONE,
        words("whole") + DONE + "data: goodbye\n\n",
        words("whole").trim_end().into(),
    ] {
        assert_eq!(world.told([verbatim(&stream), say("asked again")]), "whole", "{stream:?}");
    }
}

#[test]
fn a_stream_that_is_kept_open_does_not_hold_the_answer_back() {
    let world = World::started(json!({}));
    assert_eq!(world.told([verbatim(&(words("whole") + DONE)).held()]), "whole");
    assert_eq!(world.told([verbatim(&words("whole")).held()]), "whole");
}

#[test]
fn an_error_inside_a_stream_is_retried_and_runs_nothing() {
    let world = World::started(json!({}));
    let call = json!({"id": "a", "function": {"name": "exec", "arguments": r#"{"command": "touch made"}"#}});
    for error in [
        chunk(json!({}), Some("error")),
        chunk(json!({}), Some("insufficient_system_resource")),
        event(json!({"object": "error", "message": "The engine died."})),
        event(json!({"error": {"code": 429, "message": "Too many tokens, please wait."}})),
        "event: error\ndata: {\"message\": \"Upstream is gone.\"}\n\n".into(),
        "error: {\"message\": \"No slot is free.\"}\n\n".into(),
    ] {
        let stream = chunk(json!({"tool_calls": [call]}), None) + &error + DONE;
        assert_eq!(world.told([verbatim(&stream), say("whole")]), "whole", "{error}");
        assert!(!world.exists("made"), "{error}");
    }
}

#[test]
fn a_final_error_inside_a_stream_is_said_at_once() {
    let world = World::started(json!({}));
    let error = json!({"error": {"code": 400, "message": "Region not served."}});
    for body in [error.clone(), json!([error])] {
        assert_has(&world.told([verbatim(&event(body))]), "Region not served.");
    }
}

#[test]
fn an_address_that_serves_a_web_page_is_named_as_the_cause() {
    let world = World::started(json!({}));
    assert_has(&world.told(vec![verbatim("<html>Welcome</html>"); 5]), "api_base");
}

#[test]
fn a_call_is_put_together_from_any_pieces() {
    let world = World::started(json!({}));
    let piece = |function| chunk(json!({"tool_calls": [{"index": -1, "function": function}]}), None);
    let pieces = [
        json!({"name": "ex"}),
        json!({"name": "ec", "arguments": r#"{"command": "touch"#}),
        json!({"name": "exec", "arguments": r#" one"}"#}),
        json!({"name": "exec", "arguments": {"command": "touch two"}}),
    ];
    world.turn([verbatim(&(pieces.map(piece).concat() + DONE))]);
    assert!(world.exists("one") && world.exists("two"));
}

#[test]
fn cached_tokens_count_once() {
    let world = using("anthropic/test", json!({}));
    let first =
        json!({"input_tokens": 7000, "cache_read_input_tokens": 300, "cache_creation_input_tokens": 20});
    let last = json!({"input_tokens": 0, "output_tokens": 1, "total_tokens": 7321});
    let events = [
        json!({"type": "message_start", "message": {"usage": first}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "hi"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last}),
    ];
    assert_eq!(world.ask(&world.model.script([verbatim(&events.map(event).concat())])), "hi");
    // The 300 cached tokens count a tenth.
    assert_has(&world.ask("/usage"), "7051");
}

#[test]
fn without_a_usage_report_an_image_does_not_count_by_its_bytes() {
    let world = World::started(json!({"agents.defaults.tokens_per_day": 20_000}));
    let job = world.model.script([verbatim(&words("a cat"))]);
    let file = Some(File::new("a.png", "image/png", b"\x89PNG".repeat(100_000)));
    world.chat.send(Message { file, ..world.message(&job) });
    world.chat.post_with(&world.direct, "a cat");
    assert_has(&world.ask("thanks"), "echo");
}

#[test]
fn input_cached_and_output_tokens_are_told_apart() {
    let mut world = World::new();
    world.set_env("OPERATOR_LOG_LEVEL", "operator=debug");
    world.start(json!({}));
    let usage = json!({"prompt_tokens": 900, "completion_tokens": 5, "total_tokens": 925,
                       "prompt_tokens_details": {"cached_tokens": 600}});
    world.told([verbatim(&(words("hi") + &event(json!({"usage": usage})) + DONE))]);
    world.logged(r#"model="openai/test" usage.input=300 usage.cached=600 usage.output=25"#);
}

#[test]
fn mistrals_signed_thinking_goes_back_in_one_part() {
    let world = using("mistral/test", json!({}));
    let thought = |text| json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
    let signed = |text| {
        let mut part = thought(text);
        part["signature"] = json!("sealed");
        part
    };
    let pieces = [thought("one and "), signed("two")].map(|part| chunk(json!({"content": [part]}), None));
    assert_eq!(world.told([verbatim(&(pieces.concat() + &words("hi")))]), "hi");
    let sent = world.model.asked(&world.ping()).body["messages"][2]["content"].clone();
    assert_eq!(sent, json!([signed("one and two"), {"type": "text", "text": "hi"}]));
}

#[test]
fn the_phase_of_a_message_goes_back() {
    let world = using("openai/gpt-5.6", json!({}));
    world.model.speak_responses();
    let content = json!([{"type": "output_text", "text": "hi"}]);
    let item = json!({"type": "message", "role": "assistant", "phase": "final_answer", "content": content});
    let events = [
        json!({"type": "response.output_text.delta", "delta": "hi"}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed"}),
    ];
    assert_eq!(world.told([verbatim(&events.map(event).concat())]), "hi");
    assert_has(&world.model.asked(&world.ping()).raw, "final_answer");
}
