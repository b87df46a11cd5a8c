//! The chat commands. `approve` and `deny` are tested with approvals.

use crate::support::*;

const NAMES: [&str; 10] = ["help", "new", "stop", "ps", "status", "usage", "model", "run", "approve", "deny"];

on_every_platform!(commands_answer_without_the_model, stop_ends_a_command_and_the_next_turn_works);

fn commands_answer_without_the_model(mut world: World) {
    world.start(json!({}));
    for command in ["!help", "!start"] {
        let help = world.ask(command);
        NAMES[1..].iter().for_each(|name| assert_has(&help, name));
    }
    let status = world.ask("!status");
    assert!(status.contains("main") && status.contains("workspace-write"), "{status}");
    let group = world.group_or_direct();
    world.chat.send(Message {
        mention: true,
        ..Message::new(&world.owner, &group, "/run echo '<a>&' *_x_* | tr a-z A-Z")
    });
    world.chat.post_with(&group, "<A>& *_X_*");
    assert!(world.model.requests().is_empty());
}

fn stop_ends_a_command_and_the_next_turn_works(mut world: World) {
    world.start(json!({}));
    let sleep = unique_sleep();
    let job = world.begin([exec(&format!("sh -c '{sleep} & wait'")).and(exec("touch later"))]);
    eventually("the command to start", || running(&sleep));
    world.chat.send(world.message("!stop"));
    eventually("the command to end", || !running(&sleep));
    let results =
        world.model.asked(&world.ping()).entries.iter().filter(|entry| entry.answers.is_some()).count();
    assert_eq!((results, world.model.requests_for(&job).len(), world.exists("later")), (2, 1, false));
}

#[test]
fn the_menus_list_every_command_and_picking_one_works() {
    for platform in [Platform::Telegram, Platform::Discord] {
        let mut world = World::on(platform);
        world.start(json!({}));
        world
            .chat
            .until("the menu", |scene| NAMES.iter().all(|name| scene.menu.iter().any(|entry| entry == name)));
        world.chat.pick(world.message("/run expr 4200 + 42"));
        world.chat.post_with(&world.direct, "4242");
        world.chat.until("the pick to be acknowledged", |scene| scene.spinners == 0);
    }
}

#[test]
fn in_a_telegram_group_a_command_must_name_this_bot() {
    let world = World::started(json!({}));
    let group = world.chat.group(1);
    for text in ["/run@other_bot touch theirs", "/run touch bare", "/run@Loopback_Bot touch ours"] {
        world.chat.send(Message::new(&world.owner, &group, text));
    }
    world.turn_as(&world.owner, &group, []);
    assert_eq!(["theirs", "bare", "ours"].map(|file| world.exists(file)), [false, false, true]);
}

#[test]
fn text_that_only_looks_like_a_command_goes_to_the_model() {
    let world = World::started(json!({}));
    for text in ["/etc/hosts is what?", "!important: read this", "/newer things"] {
        assert_has(&world.ask(text), "echo: ");
    }
}

#[test]
fn new_forgets_this_conversation_alone() {
    let world = World::started(json!({}));
    let group = world.chat.group(1);
    let (forgotten, kept) = (world.ping(), world.turn_as(&world.owner, &group, []));
    world.ask("/new");
    assert_lacks(&world.model.asked(&world.ping()).raw, &forgotten);
    assert_has(&world.model.asked(&world.turn_as(&world.owner, &group, [])).raw, &kept);
}

#[test]
fn stop_ends_a_model_call_and_says_when_nothing_runs() {
    let world = World::started(json!({}));
    assert_mentions(&world.ask("/stop"), &["nothing"]);
    world.model.asked(&world.begin([say("too late").held()]));
    assert_mentions(&world.ask("/stop"), &["stopped"]);
    world.ping();
    world.model.release();
    world.ping();
    assert_eq!(world.chat.count(&world.direct, "too late"), 0);
}

#[test]
fn status_passes_the_queue_and_shows_what_is_running() {
    let world = World::started(json!({}));
    let sleep = unique_sleep();
    world.begin([exec(&sleep)]);
    eventually("the command to start", || running(&sleep));
    world.chat.send(world.message("/status"));
    assert_has(&world.chat.post_with(&world.direct, "workspace-write").text, &sleep);
}

#[test]
fn usage_counts_todays_tokens() {
    let world = World::started(json!({}));
    let used = world.model.asked(&world.ping()).tokens() + model::OUTPUT_TOKENS;
    assert_has(&world.ask("/usage").replace(',', ""), &used.to_string());
}

#[test]
fn model_switches_one_conversation_for_good() {
    let mut world = World::new();
    world.start(json!({"model_list": [world.model.entry("main", "openai/one"), world.model.entry("spare", "anthropic/two")]}));
    assert_has(&world.ask("/model"), "main");
    assert_has(&world.ask("/model no-such-model"), "spare");
    assert_eq!(world.model.asked(&world.turn([exec("true")])).model(), "one");
    world.ask("/model spare");
    world.restart();
    assert_eq!(world.model.asked(&world.ping()).model(), "two");
    assert_eq!(world.model.asked(&world.turn_as(&world.owner, &world.chat.group(1), [])).model(), "one");
}

#[test]
fn run_passes_the_same_gate() {
    let world = World::started(
        json!({"permissions.rules": [{"tool": "exec", "args": {"command": "^seq"}, "action": "ask"}]}),
    );
    assert_has(&world.ask("/run cat ../outside/canary.txt"), "Command blocked by safety guard");
    assert_mentions(&world.ask("/run"), &["command"]);
    world.chat.send(world.message("/run exit 73"));
    world.chat.post_with(&world.direct, "73");
    world.chat.send(world.message("/run seq 4240 2 4244"));
    world.chat.press(&world.owner, &world.chat.prompt(&world.direct, "seq 4240"), "Approve");
    world.chat.post_with(&world.direct, "4242");
    assert!(world.model.requests().is_empty());
}

#[test]
fn on_slack_advice_names_commands_as_they_can_be_typed_there() {
    let mut world = World::on(Platform::Slack);
    world.start(json!({}));
    world.ping();
    assert_has(&world.told([exec("true"), fail(400)]), "!new");
    world.start(json!({"model_list": []}));
    assert_has(&world.ask("hello"), "!help");
}

/// Sent while the daemon is down, they arrive together.
#[test]
fn stop_passes_over_commands_and_turns_that_are_stopped_already() {
    let mut world = World::new();
    world.chat.send(world.message("/new"));
    world.queue_follow_ups();
    for _ in 0..2 {
        world.begin([say("too late").held()]);
    }
    // The owner's own `stop` would drop the second turn as well.
    for _ in 0..2 {
        world.chat.send(Message::new(&world.friend, &world.direct, "/stop"));
    }
    world.start(json!({}));
    world.ping();
    assert_eq!(["fresh history", "Stopped"].map(|words| world.chat.count(&world.direct, words)), [1, 2]);
}

#[test]
fn help_names_only_what_is_turned_on() {
    let help = World::started(json!({"tools.exec.enabled": false, "tools.cron.enabled": false})).ask("/help");
    assert_has(&help, "I can work on files in my workspace and read web pages.");
    assert_has(&help, "/undo [all]");
    assert_lacks(&help, "/run");
}
