//! No conversation jams, however long it is or however large one result.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::model::SUMMARY;
use crate::support::*;

const WINDOW: usize = 8_000;

/// The model and the config agree on a small window.
fn narrow(model: &str) -> World {
    let mut world = World::new();
    world.model.limit_window(WINDOW);
    world.queue_follow_ups();
    world.start(json!({
        "model_list": [world.model.entry("main", model)],
        "agents.defaults.context_window": WINDOW,
        "agents.defaults.max_tokens": 2_000,
        "agents.defaults.tokens_per_day": 0,
    }));
    world
}

/// A turn of about 750 tokens of plain talk; returns its job.
#[track_caller]
fn chat_at_length(world: &World) -> String {
    let job = world.model.script([]);
    world.chat.send(world.message(&format!("{job} {}", "many words ".repeat(270))));
    world.done(&job);
    job
}

#[test]
fn old_tool_output_goes_before_old_turns() {
    let world = narrow("openai/test");
    world.write("data", "0123456789 data\n".repeat(220));
    let jobs = [(); 4].map(|()| world.turn([call("read_file", json!({"path": "data"}))]));
    let last = world.model.requests_for(&jobs[3]).pop().unwrap();
    assert_has(&last.raw, &jobs[0]);
    assert_eq!(last.entries.last().unwrap().text.matches("0123456789").count(), 220);
    assert_eq!(world.model.overflows(), 0);
}

#[test]
fn old_turns_are_summarised_and_the_summary_survives_a_restart() {
    let mut world = narrow("openai/test");
    let jobs = [(); 12].map(|()| chat_at_length(&world));
    world.restart();
    let request = world.model.asked(&world.ping());
    assert_has(&request.raw, SUMMARY);
    assert_has(&request.raw, &jobs[11]);
    assert_lacks(&request.raw, &jobs[0]);
    assert_eq!(world.model.overflows(), 0);
}

#[test]
fn when_summarising_fails_old_turns_are_dropped() {
    let world = narrow("openai/test");
    world.model.intercept(|request| request.tools.is_empty().then(|| fail(400)));
    let jobs = [(); 12].map(|()| chat_at_length(&world));
    assert_lacks(&world.model.asked(&jobs[11]).raw, &jobs[0]);
    assert_eq!(world.model.overflows(), 0);
}

#[test]
fn results_larger_than_the_window_are_shortened_with_thinking_kept_valid() {
    let world = narrow("anthropic/test");
    let flood = || exec("seq 100000").reasoning("hm");
    let job = world.turn([flood().and(flood()), flood(), flood()]);
    assert!(world.model.results(&job).iter().all(|result| result.contains(r"1\n2\n3\n")));
    world.ping();
    assert_eq!(world.model.overflows(), 0);
}

#[test]
fn arguments_larger_than_the_window_do_not_jam_the_conversation() {
    let world = narrow("openai/test");
    assert_ne!(
        world.told([call("write_file", json!({"path": "big", "content": "words ".repeat(10_000)}))]),
        ""
    );
    assert_eq!(world.read("big").len(), 60_000);
}

#[test]
fn a_providers_overflow_error_compacts_and_retries_once() {
    for name in ["openai/test", "anthropic/test"] {
        let mut world = World::new();
        world.start(
            json!({"model_list": [world.model.entry("main", name)], "agents.defaults.max_tokens": 2_000}),
        );
        let jobs = [(); 8].map(|()| chat_at_length(&world));
        world.model.limit_window(world.model.asked(&jobs[7]).tokens() + 2_000);
        assert_eq!(world.model.requests_for(&world.ping()).len(), 2, "{name}");

        world.model.limit_window(1);
        let job = world.model.script([]);
        assert_mentions(&world.ask(&job), &["too long", "context"]);
        assert!(world.model.requests_for(&job).len() <= 2, "{name}");
    }
}

#[test]
fn an_overflow_in_unfamiliar_words_is_compacted_too() {
    let why = "Way past what we take";
    let error = json!({"error": {"type": "invalid_request_error", "message": why}});
    for refusal in [fail(400).saying(why), fail(200).with_body(error)] {
        let world = World::started(json!({}));
        let jobs = [(); 14].map(|()| chat_at_length(&world));
        // So far over the limit that half of the history is still too much.
        world.model.intercept(move |request| (request.raw.len() > 16_000).then(|| refusal.clone()));
        assert_lacks(&world.model.requests_for(&world.ping()).pop().unwrap().raw, &jobs[0]);
    }
}

#[test]
fn a_refusal_that_compacting_does_not_cure_costs_no_history() {
    let world = World::started(json!({}));
    let jobs = [(); 6].map(|()| chat_at_length(&world));
    world
        .model
        .intercept(|request| request.last_message().ends_with("bad").then(|| fail(400).saying("Not that")));
    assert_has(&world.ask("bad"), "Not that");
    assert_has(&world.model.asked(&world.ping()).raw, &jobs[0]);
}

#[test]
fn a_fallback_gets_a_request_that_fits_its_own_limits() {
    let mut world = World::new();
    let mut models = ["main", "spare"].map(|name| world.model.entry(name, &format!("openai/{name}")));
    (models[1]["context_window"], models[1]["max_tokens"]) = (json!(WINDOW), json!(500));
    world.start(json!({"model_list": models, "agents.defaults.model_fallbacks": ["spare"]}));
    (0..12).for_each(|_| drop(chat_at_length(&world)));
    world.model.intercept(|request| (request.model() == "main").then(|| fail(402)));
    let requests = world.model.requests_for(&world.ping());
    let [main, spare] = &requests[..] else { panic!("{} requests", requests.len()) };
    assert!(main.tokens() > WINDOW && spare.tokens() + 500 <= WINDOW);
    assert_eq!((main.output_cap(), spare.output_cap()), (8192, 500));
    assert_has(&spare.raw, SUMMARY);
}

#[test]
fn ollama_is_asked_for_its_window_since_it_would_forget_in_silence() {
    for (window, is_small) in [(4096, true), (32_768, false)] {
        let mut world = World::new();
        world.model.act_as_ollama(window);
        let entry = world.model.entry("main", "ollama/test");
        world.start(json!({"model_list": [entry], "agents.defaults.context_window": null}));
        let jobs = [(); 6].map(|()| chat_at_length(&world));
        assert!(
            world.model.requests().iter().all(|request| request.tokens() + request.output_cap() <= window)
        );
        assert_eq!(world.model.asked(&jobs[5]).raw.contains(SUMMARY), is_small);
        assert_eq!(world.cli(&["doctor"]).stdout.contains("OLLAMA_CONTEXT_LENGTH"), is_small);
    }
}

#[test]
fn roles_still_alternate_after_a_summary() {
    let world = narrow("llamacpp/test");
    let jobs = [(); 12].map(|()| chat_at_length(&world));
    let request = world.model.asked(&jobs[11]);
    assert_has(&request.raw, SUMMARY);
    assert!(request.entries.windows(2).all(|pair| pair[0].role != pair[1].role));
}

#[test]
fn a_shortened_call_keeps_its_signature() {
    let world = narrow("openai/test");
    let write = call("write_file", json!({"path": "big", "content": "words ".repeat(10_000)}));
    let job = world.turn([write.reasoning("hm")]);
    assert_has(&world.model.requests_for(&job).pop().unwrap().raw, "sealed");
}

#[test]
fn reasoning_larger_than_the_window_costs_neither_the_turn_nor_its_result() {
    let world = narrow("deepseek/test");
    let job = world.turn([exec("seq 200").reasoning(&"thought ".repeat(5_000))]);
    assert_has(&world.model.results(&job)[0], r"\n100\n");
    assert_eq!(world.model.overflows(), 0);
}

/// The stand-in refuses an invalid history, and the world fails the test for it.
#[test]
fn two_thousand_turns_never_send_an_invalid_or_oversized_request() {
    let world = narrow("anthropic/test");
    world.model.forget_requests();
    let summaries = Arc::new(AtomicUsize::new(0));
    let counter = summaries.clone();
    world.model.intercept(move |request| {
        let every_third_fails = request.tools.is_empty() && counter.fetch_add(1, Ordering::Relaxed) % 3 == 2;
        every_third_fails.then(|| fail(400))
    });
    world.write("lines", "a line of the file\n".repeat(3_000));
    let mut random = fastrand::Rng::with_seed(2_000);
    let mut read = move || {
        let limit = if random.u8(..50) == 0 { 3_000 } else { random.u32(1..40) };
        call("read_file", json!({"path": "lines", "limit": limit}))
    };
    for batch in 0..40 {
        let mut step = |turn| {
            if turn % 5 == 0 { read().and(read()).reasoning("hm") } else { read() }
        };
        let jobs: Vec<_> = (0..50).map(|turn| world.begin([step(turn)])).collect();
        world.done(&jobs[49]);
        assert_eq!(world.chat.count(&world.direct, "done job"), 50 * (batch + 1));
    }
    assert_eq!(world.model.overflows(), 0);
    assert!(summaries.load(Ordering::Relaxed) > 10);
}
