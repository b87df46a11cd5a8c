//! Prices, the daily caps, and the reports of what was used.

use crate::support::*;

fn priced(world: &World) -> Value {
    let mut entry = world.model.entry("main", "openai/test");
    entry["price"] = json!({"input": 1000, "cached_input": 100, "output": 5000});
    json!([entry])
}

/// An answer whose usage is reported as given.
fn using(prompt: u64, cached: u64, output: u64) -> Step {
    let usage = json!({"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}});
    let event =
        json!({"choices": [{"delta": {"content": "paid for"}, "finish_reason": "stop"}], "usage": usage});
    model::verbatim(&format!("data: {event}\n\ndata: [DONE]\n\n"))
}

on_both_databases!(
    usage_is_added_up_by_day_model_and_sender,
    the_chat_is_warned_once_and_then_the_cost_cap_stops_requests
);

fn usage_is_added_up_by_day_model_and_sender(mut world: World) {
    world.start(json!({"model_list": priced(&world)}));
    assert_has(&world.cli(&["usage"]).stderr, "No tokens");
    for _ in 0..2 {
        world.shown([using(3000, 2000, 100)]);
    }
    let row: Value = serde_json::from_str(&world.cli(&["usage", "--json", "--since", "2d"]).stdout).unwrap();
    assert_eq!([&row["input_tokens"], &row["cached_tokens"], &row["output_tokens"]], [2000, 4000, 200]);
    assert!((row["cost"].as_f64().unwrap() - 3.4).abs() < 1e-9, "{row}");
    assert_eq!(
        (&row["model"], &row["sender"]),
        (&json!("openai/test"), &json!(format!("telegram:{}", world.owner)))
    );
    assert_has(&world.cli(&["usage"]).stdout, "3.4000");
    assert_eq!(world.cli(&["usage", "--since", "2999-01-01"]).stdout, "");
    // A cached token counts a tenth.
    assert_has(&world.ask("/usage"), "last 30 days: 2600 by you, 2600 in all. Cost: 3.40 by you");
}

fn the_chat_is_warned_once_and_then_the_cost_cap_stops_requests(mut world: World) {
    world.start(json!({"model_list": priced(&world), "agents.defaults.cost_per_day": 10}));
    assert_lacks(&world.told([using(7000, 0, 0)]), "limit");
    assert_has(&world.told([using(1500, 0, 0)]), "85% used");
    world.restart();
    assert_lacks(&world.told([using(1500, 0, 0)]), "limit");
    let requests = world.model.requests().len();
    assert_has(&world.told([]), "is used up");
    assert_eq!(world.model.requests().len(), requests);
}

#[test]
fn a_failed_attempt_counts_unless_it_was_refused() {
    let world = World::started(json!({}));
    let event = json!({"choices": [{"delta": {"content": "half"}}], "usage": {"prompt_tokens": 5000}});
    let broken_off = model::verbatim(&format!("data: {event}\n\n"));
    let mut attempts = [model::fail(500), broken_off, using(300, 0, 20)].into_iter();
    world.model.intercept(move |_| attempts.next());
    world.chat.send(world.message("hello"));
    world.chat.post_with(&world.direct, "paid for");
    // The word "half" is estimated at one token.
    assert_has(&world.ask("/usage"), "today: 5321 by you");
}

#[test]
fn a_stopped_request_counts() {
    let world = World::started(json!({}));
    world.model.asked(&world.begin([model::say("never sent").held()]));
    assert_has(&world.ask("/stop"), "Stopped");
    eventually("the request to be counted", || !world.cli(&["usage", "--json"]).stdout.is_empty());
}

#[test]
fn people_who_talk_to_each_other_hear_of_a_reached_cap_once() {
    let mut world = World::on(Platform::Slack);
    world.start(json!({"agents.defaults.tokens_per_day": 1, "agents.defaults.follow_ups": "queue"}));
    let thread = world.chat.thread(&world.chat.group(1), 1);
    world.turn_as(&world.owner, &thread, []);
    for text in ["lunch?", "at noon"] {
        world.chat.send(Message::new(&world.owner, &thread, text));
    }
    // The command waits for the turns before it, so its answer marks their end.
    for text in ["are you there?", "!model"] {
        world.chat.send(Message { mention: true, ..Message::new(&world.owner, &thread, text) });
    }
    world.chat.post_with(&thread, "Available");
    assert_eq!(world.chat.count(&thread, "is used up"), 2);
}

#[test]
fn a_cost_cap_needs_a_price_for_every_model() {
    let world = World::new();
    world.configure(json!({"agents.defaults.cost_per_day": 10}));
    let checked = world.cli(&["config", "check"]);
    assert_eq!(checked.code, Some(78));
    assert_has(&checked.stderr, "the model main has no price");
}
