//! Model providers: wire formats, their traps, retries, fallbacks and caps.

mod errors;
mod hidden;
mod images;
mod refusals;
mod settings;
mod streams;

use std::time::Duration;

use crate::support::server::Port;
use crate::support::*;

/// `model` is `provider/name`.
#[track_caller]
fn using(model: &str, mut settings: Value) -> World {
    let mut world = World::new();
    settings["model_list"] = json!([world.model.entry("main", model)]);
    world.start(settings);
    world
}

/// Turns each `fn scenario(World)` into one test per wire format.
macro_rules! in_every_format {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use super::*;

            #[test]
            fn chat_completions() {
                super::$scenario(speaking(Api::Chat));
            }

            #[test]
            fn responses() {
                super::$scenario(speaking(Api::Responses));
            }

            #[test]
            fn anthropic() {
                super::$scenario(speaking(Api::Anthropic));
            }
        }
    )+};
}

fn speaking(api: Api) -> World {
    let name = match api {
        Api::Chat => "deepseek/test",
        Api::Responses => "openai/gpt-5.6",
        Api::Anthropic => "anthropic/test",
    };
    let world = using(name, json!({}));
    world.model.speak_responses();
    assert_eq!(world.model.asked(&world.ping()).api, api);
    world
}

in_every_format!(
    calls_images_and_usage_cross_the_wire,
    reasoning_goes_back_after_a_restart_and_never_into_the_chat,
    a_confused_model_does_not_poison_the_history,
    a_broken_stream_is_retried_and_runs_nothing,
    an_answer_with_too_many_calls_runs_none,
);

fn calls_images_and_usage_cross_the_wire(world: World) {
    let job = world
        .model
        .script([exec("echo 語").and(exec("echo \"two\"")).saying("Two things."), say("語 😀 over")]);
    let file = Some(File::new("a.png", "image/png", b"\x89PNG\r\n\x1a\n"));
    world.chat.send(Message { file, ..world.message(&job) });
    world.chat.post_with(&world.direct, "語 😀 over");
    let results = world.model.results(&job);
    assert!(results[0].contains("語") && results[1].contains("two"), "{results:?}");
    assert_eq!(world.model.asked(&job).entries.last().unwrap().images, 1);
    let used: usize =
        world.model.requests().iter().map(|request| request.tokens() + model::OUTPUT_TOKENS).sum();
    assert_has(&world.ask("/usage").replace(',', ""), &used.to_string());
}

fn reasoning_goes_back_after_a_restart_and_never_into_the_chat(mut world: World) {
    let job = world.begin([
        exec("true").reasoning("a private thought"),
        exec("true").reasoning(""),
        say("over").held(),
    ]);
    eventually("the third request", || world.model.requests_for(&job).len() == 3);
    world.stop(Signal::KILL);
    world.model.release();
    world.restart();
    world.chat.post_with(&world.direct, "over");
    let request = world.model.requests_for(&job).pop().unwrap();
    let (expected, seals): (&[&str], _) = match request.api {
        Api::Chat => (&[r#""reasoning_content":"a private thought""#, r#""reasoning_content":"""#], 2),
        Api::Responses => (&[], 2),
        Api::Anthropic => (&[r#""thinking":"a private thought""#, r#""thinking":"""#], 4),
    };
    expected.iter().for_each(|field| assert_has(&request.raw, field));
    assert_eq!(request.raw.matches("sealed").count(), seals, "{}", request.raw);
    // The prompt changes here, and Anthropic binds thinking to it.
    world.write("AGENTS.md", "Be brief.");
    world.ping();
    assert_lacks(&world.chat.transcript().concat(), "private thought");
}

fn a_confused_model_does_not_poison_the_history(world: World) {
    assert_has(&world.tool("no_such_tool", json!({})), "no_such_tool");
    assert_mentions(&world.tool("exec", json!({"cmd": "ls"})), &["command"]);
    for arguments in [r#"{"command": "touch made"#, "[1]", ""] {
        assert_mentions(&world.model.results(&world.turn([call("exec", arguments)]))[0], &["error"]);
    }
    assert_mentions(&world.told([say("")]), &["empty", "no answer", "nothing"]);
    assert_ne!(world.told([exec("touch made").cut_off_at_length_limit()]), "");
    assert_has(&world.told([say("half a sen").cut_off_at_length_limit()]), "half a sen");
    assert!(!world.exists("made"));
}

fn a_broken_stream_is_retried_and_runs_nothing(world: World) {
    let steps = [exec("touch made").broken_off(), say("a false start").overloaded_midway(), say("whole")];
    assert_eq!(world.told(steps), "whole");
    assert!(!world.exists("made"));
}

fn an_answer_with_too_many_calls_runs_none(world: World) {
    let flood = (0..128).fold(exec("touch made"), |step, _| step.and(exec("touch made")));
    assert_has(&world.told([flood]), "more than 128 tool calls");
    assert!(!world.exists("made"));
}

#[test]
fn every_compatible_prefix_speaks_chat_completions() {
    let mut world = World::new();
    let prefixes = ["openai", "openrouter", "gemini", "groq", "deepseek", "mistral", "ollama", "llamacpp"];
    world.start(json!({"model_list": prefixes.map(|name| world.model.entry(name, &format!("{name}/vendor/{name}-1")))}));
    for name in prefixes {
        world.ask(&format!("/model {name}"));
        let request = world.model.asked(&world.ping());
        assert_eq!((request.api, request.model()), (Api::Chat, &*format!("vendor/{name}-1")));
        let cap = if matches!(name, "gemini" | "deepseek") { 32_000 } else { 8192 };
        assert_eq!((request.output_cap(), request.body.get("temperature")), (cap, None));
    }
}

#[test]
fn anthropic_takes_a_base_without_v1_and_is_asked_to_cache() {
    let mut world = World::new();
    let mut entry = world.model.entry("main", "anthropic/test");
    entry["api_base"] = json!(world.model.url());
    world.start(json!({"model_list": [entry]}));
    assert_has(&world.model.asked(&world.ping()).raw, "cache_control");
}

#[test]
fn one_providers_reasoning_is_not_sent_to_another() {
    let mut world = World::new();
    let models = [("a", "gemini/one"), ("b", "anthropic/two"), ("c", "mistral/three")];
    world.start(json!({"model_list": models.map(|(name, model)| world.model.entry(name, model))}));
    for (name, _) in models {
        world.ask(&format!("/model {name}"));
        let request = world.model.asked(&world.turn([exec("true").reasoning("a private thought")]));
        assert_lacks(&request.raw, "sealed");
        assert_lacks(&request.raw, "private thought");
    }
}

#[test]
fn a_refused_parameter_is_replaced_or_left_out() {
    for (refused, other) in [("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens")]
    {
        let world = using("openai/test", json!({"agents.defaults.temperature": 0.5}));
        world.model.intercept(move |request| {
            let (param, message) = if request.body.get(refused).is_some() {
                (refused, format!("Unsupported parameter: '{refused}' is not supported with this model. Use '{other}' instead."))
            } else {
                request.body.get("temperature")?;
                ("temperature", "Unsupported value: 'temperature' does not support 0.5 with this model.".into())
            };
            Some(fail(400).with_body(json!({"error": {"message": message, "param": param, "code": "unsupported_value"}})))
        });
        let requests = world.model.requests_for(&world.ping());
        assert_eq!(requests[0].body["temperature"], 0.5);
        assert_eq!(requests.last().unwrap().body[other], 8192);
    }
}

#[test]
fn a_model_that_refuses_tools_with_reasoning_works_without_the_responses_api() {
    let world = using("openai/gpt-5.6", json!({}));
    let refusal = "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. \
                   To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
    world.model.intercept(move |request| {
        (request.body["reasoning_effort"] != "none").then(|| fail(400).saying(refusal))
    });
    assert_eq!(world.stdout("echo works"), "works\n");
}

#[test]
fn a_busy_provider_is_waited_for_as_long_as_it_asks() {
    let world = World::started(json!({}));
    let requests = world.model.requests_for(&world.turn([fail(429).retry_after(2), fail(529)]));
    assert_eq!(requests.len(), 3);
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(2));
}

#[test]
fn after_three_to_five_attempts_the_fallbacks_are_tried_in_order() {
    let mut world = World::new();
    let closed = Port::reserve();
    let mut models =
        ["main", "unreachable", "spare"].map(|name| world.model.entry(name, &format!("openai/{name}")));
    models[1]["api_base"] = json!(closed.url());
    world.model.intercept(|request| (request.model() == "main").then(|| fail(503).retry_after(0)));
    world.start(json!({"model_list": models, "agents.defaults.model_fallbacks": ["unreachable", "spare"]}));
    let requests = world.model.requests_for(&world.ping());
    assert!((4..=6).contains(&requests.len()), "{} requests", requests.len());
    assert_eq!(requests.last().unwrap().model(), "spare");
}

#[test]
fn a_wrong_key_is_said_at_once_and_tries_no_fallback() {
    let mut world = World::new();
    let mut models = ["main", "spare"].map(|name| world.model.entry(name, "openai/test"));
    models[0]["api_key"] = json!("sk-mistyped-key");
    world.start(json!({"model_list": models, "agents.defaults.model_fallbacks": ["spare"]}));
    assert_mentions(&world.ask("hello"), &["key"]);
    assert_eq!(world.model.requests().len(), 1);
    assert_lacks(&world.log(), "sk-mistyped-key");
}

#[test]
fn a_final_error_names_its_cause_and_hides_the_key() {
    let world = World::started(json!({}));
    let quota =
        json!({"error": {"code": "insufficient_quota", "message": "You exceeded your current quota."}});
    let gemini =
        json!([{"error": {"code": 400, "message": "Region not served.", "status": "FAILED_PRECONDITION"}}]);
    assert_has(&world.told([fail(429).with_body(quota)]), "quota");
    assert_has(&world.told([fail(400).with_body(gemini)]), "Region not served.");
    assert_has(&world.told([fail(400).saying(&format!("No credit on {}", model::API_KEY))]), "No credit");
    assert_has(&world.told(vec![fail(500).saying("Out of GPUs").retry_after(0); 5]), "Out of GPUs");
}

#[test]
fn entries_with_one_name_share_the_load() {
    let mut world = World::new();
    world.start(json!({"model_list": [world.model.entry("main", "openai/one"), world.model.entry("main", "openai/two")]}));
    let used: Vec<_> =
        (0..12).map(|n| world.model.asked(&world.turn_as(&world.owner, &world.chat.group(n), []))).collect();
    assert!(["one", "two"].iter().all(|name| used.iter().any(|request| request.model() == *name)));
}

#[test]
fn a_loop_ends_at_the_iteration_limit_even_across_a_restart() {
    let mut world = World::started(json!({"agents.defaults.max_tool_iterations": 3}));
    let step = exec("echo ran >> count");
    let job = world.begin([step.clone(), step.clone(), step.clone().held(), step.clone(), step]);
    eventually("the third request", || world.model.requests_for(&job).len() == 3);
    world.stop(Signal::KILL);
    world.model.release();
    world.restart();
    world.chat.post_with(&world.direct, "max_tool_iterations");
    world.ping();
    assert_eq!(world.read("count"), "ran\n".repeat(3));
}

#[test]
fn token_caps_count_what_was_spent_before_a_restart() {
    let mut world = World::started(json!({}));
    let spent = world.model.asked(&world.ping()).tokens();
    world.start(json!({"agents.defaults.tokens_per_day": spent}));
    assert_has(&world.ask("hello"), "tokens_per_day");
    world.start(
        json!({"agents.defaults.tokens_per_day": 0, "agents.defaults.tokens_per_user_per_day": spent}),
    );
    assert_has(&world.ask("hello"), "tokens_per_user_per_day");
    assert_eq!(world.model.requests().len(), 1);
    world.turn_as(&world.friend, &world.chat.direct(&world.friend), []);
}
