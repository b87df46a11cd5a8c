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

on_both_databases!(
    a_job_starts_a_turn_where_it_was_made_and_cannot_add_jobs,
    a_job_missed_while_down_fires_once_with_its_creators_rights_as_they_are_then,
    a_scheduled_turn_may_stay_silent,
    a_scheduled_turn_that_speaks_loses_only_the_word_for_silence,
    a_conversation_lists_and_removes_only_its_own_jobs,
    a_bad_schedule_is_explained_to_the_model,
    the_command_line_shows_and_ends_jobs_beside_a_running_gateway,
    a_job_can_have_a_date_and_a_time_zone_of_its_own,
    a_watcher_wakes_the_model_only_if_it_prints_or_fails,
    a_watchers_command_is_judged_when_it_is_added_and_when_it_runs,
    a_chat_sees_and_removes_its_jobs_from_any_of_its_threads,
    a_job_behind_an_approval_shows_its_message_at_once_and_its_turn_follows,
);

fn a_job_starts_a_turn_where_it_was_made_and_cannot_add_jobs(mut world: World) {
    world.start(json!({}));
    let topic = world.chat.thread(&world.chat.group(1), 1);
    let later = world.model.script([exec("touch made"), add(json!({"every_seconds": 60}), "offspring")]);
    world.turn_as(&world.owner, &topic, [add(json!({"at_seconds": 1}), &later)]);
    world.done_in(&topic, &later);
    assert!(world.exists("made"));
    assert_has(&world.model.results(&later)[1], "Error");
    let remaining = world.cli(&["cron", "list"]).stdout;
    assert!(!remaining.contains("offspring") && !remaining.contains(&later), "{remaining}");
}

fn a_job_missed_while_down_fires_once_with_its_creators_rights_as_they_are_then(mut world: World) {
    world.start(json!({}));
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

fn a_scheduled_turn_may_stay_silent(mut world: World) {
    world.start(json!({}));
    for last in ["NO_REPLY", "**NO_REPLY**.", ""] {
        assert_eq!(
            posted_by_job(&world, vec![exec("true").saying("Let me look."), say(last)]),
            [""; 0],
            "{last}"
        );
    }
}

fn a_scheduled_turn_that_speaks_loses_only_the_word_for_silence(mut world: World) {
    world.start(json!({}));
    let steps = vec![exec("true").saying("The disk is full."), say("I cleared the cache.\n\nNO_REPLY")];
    assert_eq!(posted_by_job(&world, steps), ["The disk is full.\n\nI cleared the cache."]);
}

fn a_conversation_lists_and_removes_only_its_own_jobs(mut world: World) {
    world.start(json!({"agents.defaults.timezone": "Asia/Kathmandu"}));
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

fn a_bad_schedule_is_explained_to_the_model(mut world: World) {
    world.start(json!({}));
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

fn the_command_line_shows_and_ends_jobs_beside_a_running_gateway(mut world: World) {
    world.start(json!({}));
    world.turn([add(json!({"every_seconds": 3600}), "check the backups")]);
    assert_has(&world.cli(&["cron", "list"]).stdout, "check the backups");
    let listing = listed(&world);
    assert_eq!(world.cli(&["cron", "remove", first_id(&listing)]).code, Some(0));
    assert_eq!(world.cli(&["cron", "remove", first_id(&listing)]).code, Some(1));
    assert_lacks(&listed(&world), "check the backups");
}

fn a_job_can_have_a_date_and_a_time_zone_of_its_own(mut world: World) {
    world.start(json!({"agents.defaults.timezone": "Europe/Oslo"}));
    let year = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).year() + 1;
    let added = |arguments| world.model.results(&world.turn([add(arguments, "call home")])).remove(0);
    assert_has(&added(json!({"at": format!("{year}-01-05T09:00")})), "-01-05 09:00:00 CET");
    assert_has(
        &added(json!({"at": format!("{year}-01-05 09:00:30"), "timezone": "Asia/Tokyo"})),
        "09:00:30 JST",
    );
    assert_has(&added(json!({"at": format!("{year}-01-05T09:00:00Z")})), "10:00:00 CET");
    assert_has(&added(json!({"cron_expr": "15 7 * * *", "timezone": "Asia/Tokyo"})), "07:15:00 JST");
    assert_has(&world.cli(&["cron", "list"]).stdout, "07:15:00 JST");
    for (arguments, cause) in [
        (json!({"at": "2020-01-05T09:00"}), "in the past"),
        (json!({"at": format!("{year}-01-05")}), "date and a time"),
        (json!({"at": format!("{year}-02-30T09:00")}), "date and a time"),
        (json!({"at": "9999-01-01T09:00"}), "ten years"),
        (json!({"at": format!("{year}-01-05T09:00"), "at_seconds": 5}), "one of"),
        (json!({"at_seconds": 5, "timezone": "Mars/Olympus"}), "Mars/Olympus"),
    ] {
        assert_has(&added(arguments), cause);
    }
    assert_eq!(listed(&world).lines().count(), 4);
}

fn a_watcher_wakes_the_model_only_if_it_prints_or_fails(mut world: World) {
    world.start(json!({}));
    let [quiet, printing, failing] = [(); 3].map(|()| world.model.script([]));
    let watch = |command: &str, job| add(json!({"at_seconds": 1, "command": command}), job);
    let turn = world.turn([
        watch("touch checked", &quiet),
        watch("expr 500 + 17", &printing),
        watch("false", &failing),
    ]);
    world.done(&failing);
    assert_has(world.model.asked(&printing).last_message(), "517");
    assert_has(world.model.asked(&failing).last_message(), "Exit code 1");
    assert!(world.exists("checked") && world.model.requests_for(&quiet).is_empty());
    let posts = world.chat.posts(&world.direct).into_iter().map(|post| post.text);
    assert_eq!(Vec::from_iter(posts), [turn, printing, failing].map(|job| format!("done {job}")));
}

fn a_watchers_command_is_judged_when_it_is_added_and_when_it_runs(mut world: World) {
    let rule = |action| json!({"permissions.rules": [{"tool": "exec", "args": {"command": "touch"}, "action": action}]});
    let job = world.model.script([]);
    let watch = || add(json!({"at_seconds": 1, "command": "touch made"}), &job);
    for settings in [rule("deny"), json!({"tools.exec.enabled": false})] {
        world.start(settings);
        assert_has(&world.model.results(&world.turn([watch()]))[0], "Error");
        assert_lacks(&listed(&world), "touch");
    }

    world.start(rule("ask"));
    let turn = world.begin([watch()]);
    world.chat.press(&world.owner, &world.chat.prompt(&world.direct, "touch made"), "Approve");
    world.done(&turn);
    let prompt = world.chat.prompt(&world.direct, "touch made");
    assert!(!world.exists("made"));
    // What waited for approval is judged again under the new settings.
    world.start(rule("deny"));
    world.chat.press(&world.owner, &prompt, "Approve");
    assert_has(world.model.asked(&job).last_message(), "denied by rule");
    assert!(!world.exists("made"));
}

fn a_chat_sees_and_removes_its_jobs_from_any_of_its_threads(mut world: World) {
    world.start(json!({}));
    let group = world.chat.group(1);
    let [first, second] = [1, 2].map(|n| world.chat.thread(&group, n));
    let jobs = |chat| {
        world.chat.answer_to(Message { mention: true, ..Message::new(&world.owner, chat, "!jobs") }).text
    };
    world.turn_as(&world.owner, &first, [add(json!({"every_seconds": 3600}), "post the *rota*")]);
    let listing = jobs(&second);
    assert_has(&listing, "post the *rota*");
    assert_has(&world.ask("!jobs"), "No jobs");
    world.turn_as(
        &world.owner,
        &second,
        [call("cron", json!({"action": "remove", "job_id": first_id(&listing)}))],
    );
    assert_has(&jobs(&first), "No jobs");
}

fn a_job_behind_an_approval_shows_its_message_at_once_and_its_turn_follows(mut world: World) {
    world.start(json!({"permissions.rules": [{"tool": "write_file", "action": "ask"}]}));
    let [early, late, watcher] = [(); 3].map(|()| world.model.script([]));
    // The first job is due before the approval is asked for, and the last one after.
    world.begin([
        add(json!({"at_seconds": 1}), &early).and(add(json!({"at_seconds": 1, "command": "true"}), &watcher)),
        exec("sleep 1.5"),
        add(json!({"at_seconds": 1}), &late),
        call("write_file", json!({"path": "made", "content": "x"})),
    ]);
    let prompt = world.chat.prompt(&world.direct, "write_file");
    world.chat.post_with(&world.direct, &format!("Reminder: {late}"));
    assert!(world.model.requests_for(&early).is_empty());
    world.chat.press(&world.owner, &prompt, "Approve");
    world.done(&late);
    assert_eq!(
        [early, late, watcher].map(|job| world.chat.count(&world.direct, &format!("Reminder: {job}"))),
        [1, 1, 0]
    );
}
