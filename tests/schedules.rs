//! The tool `cron` and `operator cron`.

use crate::support::*;

fn add(mut arguments: Value, message: &str) -> Step {
    (arguments["action"], arguments["message"]) = (json!("add"), json!(message));
    call("cron", arguments)
}

fn listed(world: &World) -> String {
    world.tool("cron", json!({"action": "list"}))
}

/// The first number in a listing.
fn first_id(listing: &str) -> &str {
    listing.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty()).expect("no job is listed")
}

#[test]
fn a_job_starts_a_turn_where_it_was_made_and_cannot_add_jobs() {
    let world = World::started(json!({}));
    let topic = world.chat.thread(&world.chat.group(1), 1);
    let later = world.model.script([exec("touch made"), add(json!({"every_seconds": 60}), "offspring")]);
    world.turn_as(&world.owner, &topic, [add(json!({"at_seconds": 1}), &later)]);
    world.done_in(&topic, &later);
    assert!(world.exists("made"));
    assert_has(&world.model.results(&later)[1], "Error");
    let remaining = world.cli(&["cron", "list"]).stdout;
    assert!(!remaining.contains("offspring") && !remaining.contains(&later), "{remaining}");
}

#[test]
fn a_job_missed_while_down_fires_once_with_its_creators_rights_as_they_are_then() {
    let mut world = World::started(json!({}));
    let friends = world.chat.direct(&world.friend);
    let [kept, revoked] = [(); 2].map(|()| world.model.script([]));
    // Each turn is held open, so that its job cannot start before the crash.
    let schedule = |job| [add(json!({"at_seconds": 1}), job), say("noted").held()];
    let turns = [world.begin_as(&world.friend, &friends, schedule(&revoked)), world.begin(schedule(&kept))];
    eventually("both jobs to be stored", || turns.iter().all(|turn| !world.model.results(turn).is_empty()));
    world.stop(Signal::KILL);
    world.model.release();
    std::thread::sleep(std::time::Duration::from_secs(1));
    world.start(json!({"channel.allow_from": [world.owner]}));
    world.done(&kept);
    world.restart();
    world.ping();
    assert_eq!([kept, revoked].map(|job| world.model.requests_for(&job).len()), [1, 0]);
}

/// What the chat gets from a job in which the model plays `steps`.
fn posted_by_job(world: &World, steps: Vec<Step>) -> Vec<String> {
    let (before, later) = (world.chat.posts(&world.direct).len(), world.model.script(steps));
    world.turn([add(json!({"at_seconds": 1}), &later)]);
    world.model.asked(&later);
    world.ping();
    let posts = world.chat.posts(&world.direct);
    posts[before + 1..posts.len() - 1].iter().map(|post| post.text.clone()).collect()
}

#[test]
fn a_scheduled_turn_may_stay_silent() {
    let world = World::started(json!({}));
    for last in ["NO_REPLY", "**NO_REPLY**.", ""] {
        assert_eq!(
            posted_by_job(&world, vec![exec("true").saying("Let me look."), say(last)]),
            [""; 0],
            "{last}"
        );
    }
}

#[test]
fn a_scheduled_turn_that_speaks_loses_only_the_word_for_silence() {
    let world = World::started(json!({}));
    let steps = vec![exec("true").saying("The disk is full."), say("I cleared the cache.\n\nNO_REPLY")];
    assert_eq!(posted_by_job(&world, steps), ["The disk is full.\n\nI cleared the cache."]);
}

#[test]
fn a_conversation_lists_and_removes_only_its_own_jobs() {
    let world = World::started(json!({"agents.defaults.timezone": "Asia/Kathmandu"}));
    world.turn([add(json!({"cron_expr": "17 9 * * 1"}), "water the plants")]);
    let listing = listed(&world);
    assert_has(&listing, "water the plants");
    assert_has(&listing, "09:17");
    let remove = || call("cron", json!({"action": "remove", "job_id": first_id(&listing)}));
    let elsewhere = world.turn_as(
        &world.friend,
        &world.chat.group(1),
        [call("cron", json!({"action": "list"})), remove()],
    );
    assert_lacks(&world.model.results(&elsewhere).concat(), "water the plants");
    assert_has(&listed(&world), "water the plants");
    world.turn([remove()]);
    assert_lacks(&listed(&world), "water the plants");
}

#[test]
fn a_bad_schedule_is_explained_to_the_model() {
    let world = World::started(json!({}));
    for (arguments, cause) in [
        (json!({"every_seconds": 59}), "60"),
        (json!({"cron_expr": "every day"}), "cron_expr"),
        (json!({"at_seconds": 5, "every_seconds": 60}), "one of"),
        (json!({}), "one of"),
        (json!({"at_seconds": u64::MAX}), "Error"),
    ] {
        assert_has(&world.model.results(&world.turn([add(arguments, "never stored")]))[0], cause);
    }
    assert_lacks(&listed(&world), "never stored");
}

#[test]
fn the_command_line_shows_and_ends_jobs_beside_a_running_gateway() {
    let world = World::started(json!({}));
    world.turn([add(json!({"every_seconds": 3600}), "check the backups")]);
    assert_has(&world.cli(&["cron", "list"]).stdout, "check the backups");
    let listing = listed(&world);
    assert_eq!(world.cli(&["cron", "remove", first_id(&listing)]).code, Some(0));
    assert_eq!(world.cli(&["cron", "remove", first_id(&listing)]).code, Some(1));
    assert_lacks(&listed(&world), "check the backups");
}
