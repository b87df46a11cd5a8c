//! What is particular to LINE: reply tokens, the quota of pushes, and its events.

use crate::support::*;

fn started(settings: Value) -> World {
    let mut world = World::on(Platform::Line);
    world.start(settings);
    world
}

/// A reply of `parts` messages.
fn long_reply(parts: usize) -> Step {
    say(&(0..parts).map(|n| format!("part{n} {}\n\n", "x".repeat(4000))).collect::<String>())
}

#[test]
fn five_messages_and_a_table_share_one_reply_token_also_after_a_crash() {
    let mut world = started(json!({}));
    world.chat.change(|scene| scene.pushes_left = Some(0));
    world.model.asked(&world.begin([long_reply(5).held()]));
    world.stop(Signal::KILL);
    world.model.release();
    world.restart();
    world.chat.post_with(&world.direct, "part4");
    world.begin([say("Tides:\n\n| Port | Tide |\n|-|-|\n| Oslo | low |")]);
    assert_has(&world.chat.post_with(&world.direct, "Tides:").text, "Oslo");
    assert_eq!(world.chat.look(|scene| (scene.posted, scene.turned_away)), (6, 0));
}

#[test]
fn a_late_answer_is_pushed_once_even_if_the_confirmation_is_lost() {
    let world = started(json!({}));
    world.chat.change(|scene| {
        (scene.reply_tokens_expired, scene.pushes_left) = (true, Some(9));
        scene.faults = [Fault::AnswerLost].into();
    });
    let job = world.ping();
    world.ping();
    assert_eq!(
        (world.chat.count(&world.direct, &job), world.chat.look(|scene| scene.pushes_left)),
        (1, Some(7))
    );
}

#[test]
fn with_no_token_and_no_quota_the_rest_is_held_until_the_person_writes() {
    let mut world = started(json!({}));
    world.chat.change(|scene| scene.pushes_left = Some(0));
    world.begin([long_reply(7)]);
    world.logged("held until the person writes");
    world.logged("monthly quota");
    assert_eq!(world.chat.posts(&world.direct).len(), 5);
    assert_has(&world.cli(&["doctor"]).stdout, "push messages are used up");
    assert!(world.chat.look(|scene| scene.turned_away) <= 3, "a spent quota is no passing fault");
    world.crash_and_restart();
    world.ping();
    assert_eq!(["part4", "part5", "part6"].map(|part| world.chat.count(&world.direct, part)), [1; 3]);
}

#[test]
fn audio_that_is_not_ready_yet_is_waited_for() {
    let world = started(json!({}));
    let file = Some(File::new("talk.mp3", "audio/mpeg", "sounds"));
    world.chat.answer_to(Message { file, ..world.message("") });
    assert_eq!(world.read("inbox/talk.mp3"), "sounds");
}

#[test]
fn a_quote_of_the_bot_addresses_it_and_a_quote_of_a_person_does_not() {
    let world = started(json!({}));
    let group = world.chat.group(1);
    let own = world.done_in(&group, &world.turn_as(&world.owner, &group, [])).id;
    // The bot has learnt that message's id by the time it sends the next.
    world.turn_as(&world.owner, &group, []);
    let theirs = world.chat.send(Message::new(&world.friend, &group, "small talk"));
    let quoting = |id, text| Message { reply_to: Some(id), ..Message::new(&world.owner, &group, text) };
    world.chat.send(quoting(theirs, "between us"));
    let job = world.model.script([]);
    world.chat.send(quoting(own, &job));
    assert_lacks(&world.model.asked(&job).raw, "between us");
}

#[test]
fn events_that_are_not_for_the_bot_start_no_turn() {
    let world = started(json!({"channel.allow_from": ["*"], "channel.group_trigger.mention_only": false}));
    for extra in [
        json!({"mode": "standby"}),
        json!({"type": "messageEdited"}),
        json!({"type": "novelty", "source": 7}),
        json!({"source": {"type": "group", "groupId": world.chat.group(1).id}}),
    ] {
        world.chat.send(Message { extra, ..world.message("unheard") });
    }
    assert_lacks(&world.model.asked(&world.ping()).raw, "unheard");
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn a_location_is_text_and_what_cannot_be_fetched_gets_a_clear_answer() {
    let world = started(json!({}));
    let answer = |content| {
        world.chat.answer_to(Message { extra: json!({"message": content}), ..world.message("") }).text
    };
    let external =
        json!({"type": "external", "originalContentUrl": format!("{}/elsewhere", world.chat.url())});
    assert_has(&answer(json!({"type": "image", "id": "1", "contentProvider": external})), "cannot read");
    assert_has(&answer(json!({"type": "sticker", "id": "2"})), "sticker");
    answer(json!({"type": "location", "address": "Pier 4", "latitude": 35.5, "longitude": 139.5}));
    assert_has(world.model.requests()[0].last_message(), "[Location: 35.5, 139.5]\nPier 4");
}

#[test]
fn the_model_is_told_that_no_file_can_be_sent_and_a_very_long_reply_stays_text() {
    let world = started(json!({}));
    world.write("tides.txt", "high at noon");
    assert_has(&world.tool("send_file", json!({"path": "tides.txt"})), "takes no files");
    assert_eq!(world.shown([long_reply(12)]).len(), 12);
}

#[test]
fn a_voice_note_is_not_taken_for_a_video() {
    let world = started(json!({}));
    let file = Some(File::new("", "audio/ogg", "sounds"));
    assert_has(&world.chat.answer_to(Message { file, ..world.message("") }).text, "voice.m4a");
}
