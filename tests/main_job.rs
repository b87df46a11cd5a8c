//! A message comes in, drives guarded tools and gets its answer.

use crate::support::*;

on_every_platform!(
    a_message_drives_tools_and_is_answered,
    typed_text_reaches_the_model_as_typed,
    history_is_private_and_survives_a_crash,
    a_burst_is_answered_in_order,
    the_environment_alone_is_enough,
);

fn a_message_drives_tools_and_is_answered(mut world: World) {
    world.start(json!({}));
    let job = world.turn([
        call("write_file", json!({"path": "notes/list.txt", "content": "milk\neggs\n"})),
        call("edit_file", json!({"path": "notes/list.txt", "old_text": "eggs", "new_text": "bread"})),
        exec("sort notes/list.txt | head -1").and(call("read_file", json!({"path": "notes/list.txt"}))),
    ]);
    let results = world.model.results(&job);
    assert_has(&results[2], r#""bread\n""#);
    assert_has(&results[3], "milk");
    assert_eq!(world.read("notes/list.txt"), "milk\nbread\n");
}

fn typed_text_reaches_the_model_as_typed(mut world: World) {
    world.start(json!({}));
    let text = "is a < b && b > c in 日本語 😀, snake_case or *stars*?";
    world.ask(text);
    assert_has(world.model.requests()[0].last_message(), text);
}

fn history_is_private_and_survives_a_crash(mut world: World) {
    world.start(json!({}));
    let first = world.ping();
    world.crash_and_restart();
    let other = world.turn_as(&world.friend, &world.chat.direct(&world.friend), []);
    let second = world.model.asked(&world.ping());
    assert_has(&second.raw, &format!("done {first}"));
    assert_lacks(&second.raw, &other);
    assert_lacks(&world.model.asked(&other).raw, &first);
}

fn a_burst_is_answered_in_order(mut world: World) {
    world.queue_follow_ups();
    world.start(json!({}));
    let jobs: Vec<_> = (0..12).map(|_| world.begin([])).collect();
    world.done(&jobs[11]);
    let answers: Vec<_> = world.chat.posts(&world.direct).into_iter().map(|post| post.text).collect();
    assert_eq!(answers, jobs.iter().map(|job| format!("done {job}")).collect::<Vec<_>>());
}

fn the_environment_alone_is_enough(mut world: World) {
    let platform = world.chat.platform;
    let channel = platform.name().to_uppercase();
    for (key, value) in world.chat.settings(&[]).as_object().unwrap() {
        let Some(value) = value.as_str() else { continue };
        let variable = match key.as_str() {
            "token" => format!("{channel}_BOT_TOKEN"),
            _ if platform.tokens().iter().any(|(token, _)| token == key) => format!("{channel}_{key}"),
            _ => format!("OPERATOR_CHANNELS_{channel}_{key}"),
        };
        world.set_env(&variable.to_uppercase(), value);
    }
    let models =
        json!([{"model_name": "m", "model": "openai/test", "api_base": format!("{}/v1", world.model.url())}]);
    world.set_env(&format!("OPERATOR_CHANNELS_{channel}_ALLOW_FROM"), world.owner.clone());
    world.set_env("OPERATOR_MODEL_LIST", models);
    world.set_env("OPENAI_API_KEY", model::API_KEY);
    world.set_env("OPERATOR_GATEWAY_PORT", world.port.number);
    world.restart();
    world.exec("touch made");
    assert!(world.root.join("home/.operator/workspace/made").exists());
}

#[test]
fn conversations_run_side_by_side() {
    let world = World::started(json!({}));
    let slow = world.begin([say("at last").held()]);
    world.model.asked(&slow);
    world.turn_as(&world.friend, &world.chat.direct(&world.friend), []);
    world.model.release();
    world.chat.post_with(&world.direct, "at last");
}

#[test]
fn three_platforms_share_one_daemon_and_no_history() {
    let mut world = World::new();
    let others = [Platform::Discord, Platform::Slack].map(Service::start);
    let [discord, slack] = others.each_ref().map(|other| other.settings(&[&other.user(1)]));
    world.start(json!({"channels.discord": discord, "channels.slack": slack}));
    let mut previous = world.ping();
    for other in &others {
        other.until("a connection", |scene| scene.connected);
        let (user, job) = (other.user(1), world.model.script([]));
        assert_has(&other.answer_to(Message::new(&user, &other.direct(&user), &job)).text, &job);
        assert_lacks(&world.model.asked(&job).raw, &previous);
        previous = job;
    }
}

#[test]
fn with_no_model_commands_work_and_other_text_says_how_to_set_one() {
    let world = World::started(json!({"model_list": []}));
    assert_mentions(&world.ask("hello"), &["model_list", "api_key", "onboard"]);
    world.chat.send(world.message("/run expr 6 '*' 707"));
    world.chat.post_with(&world.direct, "4242");
    assert_has(&world.ask("/help"), "run");
}
