//! A person writes while their turn is running.

use crate::support::*;

/// Runs until the test makes the file `go`.
const WAIT: &str = "touch begun; until [ -e go ]; do sleep 0.05; done";

fn stored(world: &World) {
    eventually("the message to be stored", || world.chat.unacknowledged() == 0);
}

fn begin_slow_turn(world: &World) -> String {
    let job = world.begin([exec(WAIT).and(exec("touch second"))]);
    eventually("the command to start", || world.exists("begun"));
    job
}

fn assert_a_correction_skips_the_second_call(world: &World) {
    let correction = world.begin([]);
    stored(world);
    world.write("go", "");
    world.done(&correction);
    assert!(!world.exists("second"));
    assert_has(&world.model.asked(&correction).raw, "not run, since the person sent a new message");
}

#[test]
fn a_correction_skips_the_calls_that_have_not_started() {
    let world = World::started(json!({}));
    let first = begin_slow_turn(&world);
    assert_a_correction_skips_the_second_call(&world);
    assert_eq!(world.chat.count(&world.direct, &format!("done {first}")), 0);
}

#[test]
fn a_correction_reaches_the_turn_that_follows_a_background_command() {
    let world = World::started(json!({}));
    world.write("job", world.model.script([exec(WAIT).and(exec("touch second"))]));
    world.turn([call("exec", json!({"command": "cat job", "background": true}))]);
    eventually("the command to start", || world.exists("begun"));
    assert_a_correction_skips_the_second_call(&world);
}

#[test]
fn a_correction_overtakes_a_call_that_waits_for_other_commands() {
    let world = World::started(json!({"tools.exec.max_concurrent": 1}));
    world.begin_as(&world.friend, &world.chat.direct(&world.friend), [exec(WAIT)]);
    eventually("the other command to start", || world.exists("begun"));
    world.begin([exec("touch unwanted").saying("Starting.")]);
    world.chat.post_with(&world.direct, "Starting.");
    let correction = world.begin([]);
    stored(&world);
    world.write("go", "");
    world.done(&correction);
    assert!(!world.exists("unwanted"));
}

#[test]
fn quick_lines_get_one_answer() {
    let world = World::started(json!({"channel.streaming": false}));
    world.begin([say("half an answer").held()]);
    world.chat.send(world.message("and in euros"));
    let last = world.ping();
    assert_has(world.model.asked(&last).last_message(), "and in euros");
    assert_eq!(world.chat.posts(&world.direct).len(), 1);
}

#[test]
fn a_second_picture_does_not_displace_the_first() {
    let world = World::started(json!({"channel.streaming": false}));
    let with_picture = |name, text: &str| Message {
        file: Some(File::new(name, "image/png", b"\x89PNG")),
        ..world.message(text)
    };
    let (first, second) = (world.model.script([say("half an answer").held()]), world.model.script([]));
    world.chat.send(with_picture("a.png", &first));
    world.model.asked(&first);
    world.chat.send(with_picture("b.png", &second));
    assert_eq!(world.model.asked(&second).raw.matches("data:image/png").count(), 2);
}

#[test]
fn a_file_that_cannot_be_taken_does_not_end_the_work_that_it_joins() {
    let world = World::started(json!({}));
    begin_slow_turn(&world);
    world.chat.send(Message { extra: json!({"story": {"id": 1}}), ..world.message("") });
    stored(&world);
    world.write("go", "");
    eventually("the model to be asked again", || {
        world.model.requests().iter().any(|request| request.raw.contains("was not received"))
    });
}

#[test]
fn a_message_after_stop_does_not_join_the_stopped_turn() {
    // Messages that waited for the daemon are admitted in one commit.
    let mut world = World::new();
    world.begin([say("half an answer").held()]);
    world.chat.send(world.message("/stop"));
    let after = world.begin([]);
    world.start(json!({}));
    world.done(&after);
}

#[test]
fn other_people_and_the_queue_mode_do_not_steer() {
    for (follow_ups, is_own) in [("steer", false), ("queue", true)] {
        let world = World::started(json!({
            "agents.defaults.follow_ups": follow_ups,
            "channel.group_trigger.mention_only": false,
        }));
        let group = world.chat.group(1);
        let first = world.begin_as(&world.owner, &group, [exec(WAIT).and(exec("touch second"))]);
        eventually("the command to start", || world.exists("begun"));
        let second = world.begin_as(if is_own { &world.owner } else { &world.friend }, &group, []);
        stored(&world);
        world.write("go", "");
        assert!(world.done_in(&group, &first).id < world.done_in(&group, &second).id);
        assert!(world.exists("second"));
    }
}

#[test]
fn a_message_after_a_chat_command_stays_behind_it() {
    let world = World::started(json!({}));
    let first = begin_slow_turn(&world);
    world.chat.send(world.message("/new"));
    let after = world.begin([]);
    stored(&world);
    world.write("go", "");
    world.done(&after);
    assert_lacks(&world.model.asked(&after).raw, &first);
}

#[test]
fn a_message_during_an_approval_is_told_so_and_waits() {
    let world = World::started(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    world.begin([exec("touch approved")]);
    let prompt = world.chat.prompt(&world.direct, "touch approved");
    let later = world.begin([]);
    world.chat.post_with(&world.direct, "An approval is pending");
    assert!(world.model.requests_for(&later).is_empty());
    world.chat.press(&world.owner, &prompt, "Approve");
    world.done(&later);
    assert!(world.exists("approved"));
}

#[test]
fn the_reason_for_a_denial_reaches_the_model() {
    let world = World::started(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    let job = world.begin([exec("touch made")]);
    world.chat.prompt(&world.direct, "touch made");
    world.chat.send(world.message("/deny use the other branch"));
    world.done(&job);
    assert_has(&world.model.results(&job)[0], "use the other branch");
}

#[test]
fn status_lists_what_waits_and_stop_drops_it() {
    let world = World::started(json!({}));
    begin_slow_turn(&world);
    let waiting = [world.begin([exec("touch deployed")]), world.begin([])];
    for (command, answer) in [("/help", "Write to me"), ("/usage", "Tokens used"), ("/status", "% full")] {
        world.chat.send(world.message(command));
        world.chat.post_with(&world.direct, answer);
    }
    assert_has(&world.chat.post_with(&world.direct, "Messages waiting: 2").text, &waiting[1]);
    world.chat.send(world.message("/stop"));
    world.chat.post_with(&world.direct, "dropped your 2 waiting messages");
    assert_lacks(&world.model.asked(&world.ping()).raw, &waiting[0]);
    assert!(!world.exists("deployed"));
}

#[test]
fn the_answer_after_slow_work_is_a_new_message() {
    let world = World::started(json!({}));
    let job = world.begin([exec("sleep 5.2")]);
    let progress = world.chat.post_with(&world.direct, "Running");
    assert_ne!(world.done(&job).id, progress.id);
    eventually("the progress note to go", || world.chat.count(&world.direct, "Running") == 0);
}

#[test]
fn the_model_learns_what_run_printed_and_that_its_answer_was_cut_off() {
    let world = World::started(json!({}));
    world.ask("/run expr 6000 + 42");
    world.told([say("The first half").cut_off_at_length_limit()]);
    let request = world.model.asked(&world.ping());
    assert_has(&request.raw, "6042");
    assert_has(&request.raw, "was cut off");
}

/// Release builds have no kill points.
#[cfg(debug_assertions)]
#[test]
fn a_crash_on_either_side_of_the_join_neither_loses_nor_repeats_the_message() {
    // The commits are two admissions, an answer, an intent and a result, and then the join.
    for side in ["before", "after"] {
        let mut world = World::new();
        world.set_env("KILL_AT_COMMIT", format!("{side}:6"));
        world.start(json!({"channel.streaming": false}));
        world.env.remove("KILL_AT_COMMIT");
        begin_slow_turn(&world);
        let correction = world.begin([]);
        stored(&world);
        world.write("go", "");
        eventually("the daemon to die", || world.daemon().has_ended());
        assert!(world.model.requests_for(&correction).is_empty());
        world.crash_and_restart();
        world.done(&correction);
        assert_eq!(world.model.asked(&correction).raw.matches(&correction).count(), 1);
        assert!(!world.exists("second"));
    }
}
