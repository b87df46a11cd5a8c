//! What is particular to WhatsApp: phone numbers, the 24-hour window, delivery statuses and Meta's terms.

use crate::support::*;

fn started(settings: Value) -> World {
    let mut world = World::on(Platform::WhatsApp);
    world.start(settings);
    world
}

fn chat_with(id: &str) -> Chat {
    Chat { id: id.into(), ..Chat::default() }
}

/// A message from so long ago that its window is closed.
fn late(world: &World, text: &str) -> Message {
    Message { extra: json!({"timestamp": "1000000000"}), ..world.message(text) }
}

#[test]
fn the_challenge_is_returned_only_for_the_verify_token() {
    let world = started(json!({}));
    let url = format!("{}/webhook/whatsapp", world.chat.webhook_port.as_ref().unwrap().url());
    let verify = |token| {
        let query = [("hub.mode", "subscribe"), ("hub.challenge", "4711"), ("hub.verify_token", token)];
        let answer = server::http(|client| client.get(&url).query(&query));
        (answer.status, answer.body)
    };
    let [_, (_, app_secret), (_, verify_token)] = Platform::WhatsApp.tokens() else { panic!() };
    assert_eq!(verify(*verify_token), (200, "4711".into()));
    assert_eq!([verify(*app_secret), verify("")], [const { (401, String::new()) }; 2]);
}

#[test]
fn mexican_and_argentine_numbers_are_heard_and_reached() {
    let world = started(json!({"channel.allow_from": ["+52 55 0000-0001", 541_100_000_002_u64]}));
    for (from, listed) in [("5215500000001", "525500000001"), ("5491100000002", "541100000002")] {
        world.done_in(&chat_with(listed), &world.begin_as(from, &chat_with(from), []));
    }
}

#[test]
fn a_scoped_id_admits_its_owner_with_or_without_a_number_and_a_username_nobody() {
    let world = started(json!({"channel.allow_from": ["US.000000000001", "user2", "US.15550000002"]}));
    world.begin_as(&world.friend, &world.chat.direct(&world.friend), []);
    world.ping();
    let job = world.model.script([]);
    world.chat.send(Message { extra: json!({"from": null}), ..world.message(&job) });
    world.done_in(&chat_with("US.000000000001"), &job);
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn an_answer_outside_the_window_is_held_until_the_person_writes() {
    let mut world = started(json!({}));
    let old = world.model.script([]);
    world.chat.send(late(&world, &old));
    assert_has(world.model.asked(&old).last_message(), "more than a day late");
    world.logged("held until the person writes");
    world.crash_and_restart();
    assert!(world.chat.posts(&world.direct).is_empty());
    let new = world.ping();
    assert!(world.done(&old).id < world.done(&new).id);
}

#[test]
fn a_message_that_fails_after_it_was_accepted_is_logged_and_sent_again() {
    let world = started(json!({}));
    world.chat.change(|scene| scene.reply_tokens_expired = true);
    let job = world.begin([]);
    world.logged("was not delivered: WhatsApp said Re-engagement message (error 131047)");
    world.logged("held until the person writes");
    world.chat.change(|scene| scene.reply_tokens_expired = false);
    world.ping();
    assert_eq!(world.chat.count(&world.direct, &job), 1);
}

/// Returns a job whose answer has failed, and lets Meta report that only after a restart.
fn fail_late(world: &mut World, cause: fn(&mut Scene)) -> String {
    world.chat.change(|scene| {
        scene.statuses_delayed = true;
        cause(scene);
    });
    let job = world.begin([]);
    world.model.asked(&job);
    world.restart();
    world.chat.change(|scene| (scene.statuses_delayed, scene.reply_tokens_expired) = (false, false));
    job
}

#[test]
fn a_late_report_of_a_closed_window_holds_the_reply() {
    let mut world = started(json!({}));
    let job = fail_late(&mut world, |scene| scene.reply_tokens_expired = true);
    world.logged("held until the person writes");
    assert!(world.chat.posts(&world.direct).is_empty());
    world.ping();
    assert_eq!(world.chat.count(&world.direct, &job), 1);
}

#[test]
fn parts_that_fail_late_are_sent_again_in_their_order() {
    let world = started(json!({}));
    world.chat.change(|scene| (scene.statuses_delayed, scene.reply_tokens_expired) = (true, true));
    let parts = ["a", "b"].map(|letter| letter.repeat(3000));
    world.begin([say(&parts.join("\n\n"))]);
    let url = format!("{}/metrics", world.port.url());
    eventually("the bot to take both parts as sent", || {
        server::http(|client| client.get(&url)).body.contains("\noperator_messages_sent_total 2\n")
    });
    world.chat.change(|scene| (scene.statuses_delayed, scene.reply_tokens_expired) = (false, false));
    world.logged("held until the person writes");
    eventually("both reports to be stored", || world.chat.unacknowledged() == 0);
    let job = world.ping();
    let texts: Vec<_> = world.chat.posts(&world.direct).into_iter().map(|post| post.text).collect();
    assert_eq!(texts, [&parts[..], &[format!("done {job}")]].concat());
}

#[test]
fn a_late_report_of_another_failure_is_shown_in_the_chat() {
    let mut world = started(json!({}));
    fail_late(&mut world, |scene| scene.faults = [Fault::Blocked].into());
    assert_has(&world.chat.post_with(&world.direct, "could not send a reply").text, "131026");
}

#[test]
fn of_too_many_held_replies_the_oldest_give_way_to_a_notice() {
    let world = started(json!({}));
    let (first, last) = (world.model.script([]), world.model.script([]));
    world.chat.send(late(&world, &first));
    world.logged("held until the person writes");
    for _ in 0..55 {
        world.chat.send(late(&world, "/help"));
    }
    world.chat.send(late(&world, &last));
    world.logged("held replies were dropped");
    world.model.asked(&last);
    world.ping();
    let posts = world.chat.posts(&world.direct);
    assert_has(&posts[0].text, "dropped");
    assert_eq!([&first, &last].map(|job| world.chat.count(&world.direct, job)), [0, 1]);
    assert_eq!(world.log().matches("held until the person writes").count(), 1);
    assert_lacks(&world.log(), "not sent yet");
}

#[test]
fn of_more_than_200_mib_of_held_files_the_oldest_gives_way_to_a_notice() {
    let world = started(json!({"agents.defaults.follow_ups": "queue"}));
    let hold = |name: &str| {
        world.write(name, "content");
        world.chat.send(late(&world, &world.model.script([call("send_file", json!({"path": name}))])));
    };
    hold("old.txt");
    world.logged("held until the person writes");
    // Growing the stored file is much quicker than having the bot copy that much.
    world.sql(&format!("UPDATE file_chunks SET bytes = zeroblob({})", 200 << 20));
    hold("new.txt");
    world.logged("held replies were dropped");
    world.ping();
    let posts = world.chat.posts(&world.direct);
    assert_has(&posts[0].text, "dropped");
    let files: Vec<_> = posts.into_iter().filter_map(|post| Some(post.file?.name)).collect();
    assert_eq!(files, ["new.txt"]);
}

#[test]
fn a_request_that_is_too_long_for_buttons_comes_as_a_list() {
    let world = started(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    let command = format!("echo {} > made", "x".repeat(2000));
    let job = world.begin([exec(&command)]);
    world.chat.press(&world.owner, &world.chat.prompt(&world.direct, &command), "Approve");
    world.done(&job);
    assert!(world.exists("made"));
}

#[test]
fn a_file_is_sent_under_a_type_that_meta_takes() {
    let world = started(json!({}));
    for (name, mime) in [("tides.csv", "text/plain"), ("tides.PDF", "application/pdf")] {
        world.write(name, "high at noon");
        let shown = world.shown([call("send_file", json!({"path": name}))]);
        assert_eq!(shown[0].file, Some(File::new(name, mime, "high at noon")));
    }
}

#[test]
fn reactions_start_no_turn_and_an_unknown_kind_gets_a_clear_answer() {
    let world = started(json!({}));
    let with = |extra| Message { extra, ..world.message("") };
    world.chat.send(with(json!({"type": "reaction", "reaction": {"emoji": "👍"}})));
    assert_has(&world.chat.answer_to(with(json!({"type": "novelty", "novelty": 7}))).text, "cannot read");
    let card = json!({"name": {"formatted_name": "Sam"}, "phones": [{"phone": "+1 555 0100"}]});
    world.chat.answer_to(with(json!({"type": "contacts", "contacts": [card]})));
    let [request] = &world.model.requests()[..] else { panic!("only the contact is for the model") };
    assert_has(request.last_message(), "[Contact: Sam]\n+1 555 0100");
}

#[test]
fn mistakes_in_the_settings_name_their_remedy() {
    let world = World::on(Platform::WhatsApp);
    let cloud_keys = "`access_token`, `phone_number_id`, `app_secret` and `verify_token`";
    for (settings, remedy) in [
        (json!({"channels.whatsapp": {"enabled": true, "bridge_url": "ws://localhost:3001"}}), cloud_keys),
        (json!({"channel.use_native": true}), cloud_keys),
        (json!({"channel.allow_from": ["07700 900123"]}), "country code"),
    ] {
        world.configure(settings);
        let finished = world.cli(&["gateway"]);
        assert_eq!(finished.code, Some(78), "{finished:?}");
        assert_has(&finished.stderr, remedy);
    }
    world.configure(json!({"channel.phone_number_id": 15_550_199}));
    assert_has(&world.cli(&["doctor"]).stdout, "not the phone number");
}

#[test]
fn a_bridge_that_is_turned_off_is_no_error() {
    let section = json!({"enabled": false, "bridge_url": "ws://localhost:3001", "use_native": false});
    World::started(json!({"channels.whatsapp": section})).ping();
}
