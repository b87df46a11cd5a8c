//! What only Telegram has: its kinds of message, pastes that it cuts, and its rate limits.

use std::time::Duration;

use crate::support::*;

/// What the model is told about a message with these fields and no text.
fn heard(world: &World, extra: Value) -> String {
    world.chat.send(Message { extra, ..world.message("") });
    world.model.asked(&world.ping()).raw.clone()
}

#[test]
fn rich_messages_and_places_reach_the_model() {
    let world = World::started(json!({}));
    let link = json!({"type": "url", "text": "the tides", "url": "https://example.test/tides"});
    let rich = json!({"rich_message": {"blocks": [{"type": "paragraph", "text": ["Look up ", link]}]}});
    assert_has(&heard(&world, rich), "Look up the tides (https://example.test/tides)");
    let place = json!({"location": {"latitude": 1.5, "longitude": 2.5}});
    assert_has(&heard(&world, place), "latitude 1.5, longitude 2.5");
}

#[test]
fn a_kind_of_message_from_the_future_gets_a_clear_answer() {
    let world = World::started(json!({}));
    let answer = world.chat.answer_to(Message { extra: json!({"hologram": {"id": 1}}), ..world.message("") });
    assert_has(&answer.text, "cannot read");
}

#[test]
fn a_reply_brings_the_photo_that_it_answers() {
    let world = World::started(json!({}));
    let (group, job) = (world.chat.group(1), world.model.script([]));
    let file = Some(File::new("", "image/jpeg", *b"\xff\xd8\xff\xe0\0\x10JFIF\0\xff\xd9"));
    let reply_to = Some(world.chat.send(Message { file, ..Message::new(&world.friend, &group, "") }));
    world.chat.send(Message { reply_to, mention: true, ..Message::new(&world.owner, &group, &job) });
    assert_eq!(world.model.asked(&job).entries.iter().map(|entry| entry.images).sum::<usize>(), 1);
}

#[test]
fn a_cut_paste_is_one_turn_across_polls_and_a_crash() {
    let mut world = World::started(json!({}));
    let (group, job) = (world.chat.group(1), world.model.script([]));
    let parts = [format!("{job} {}", "a".repeat(3000)), "b".repeat(4096), "c and the end".to_owned()];
    let part = |n: usize| Message {
        extra: json!({"date": 1}),
        mention: n == 0,
        ..Message::new(&world.owner, &group, &parts[n])
    };
    let [first, second, third] = [0, 1, 2].map(part);
    let polls = world.chat.look(|scene| scene.connections.len());
    world.chat.send(first);
    world.chat.until("another poll", |scene| scene.connections.len() > polls + 1);
    world.stop(Signal::KILL);
    assert_eq!(world.chat.unacknowledged(), 1);
    world.chat.send(second);
    world.chat.send(Message::new(&world.friend, &group, "small talk"));
    world.chat.send(third);
    world.restart();
    world.done_in(&group, &job);
    assert_has(world.model.asked(&job).last_message(), &format!("{}\n{}{}", parts[0], parts[1], parts[2]));
    world.turn_as(&world.owner, &group, []);
    assert_eq!(world.chat.posts(&group).len(), 2);
}

#[test]
fn a_group_that_has_had_20_messages_waits_alone() {
    let mut world = World::new();
    world.queue_follow_ups();
    world.start(json!({}));
    let group = world.chat.group(1);
    let jobs = [(); 21].map(|()| world.begin_as(&world.owner, &group, []));
    world.model.asked(&jobs[20]);
    world.done_in(&group, &jobs[19]);
    world.logged("rate limited");
    world.ping();
    assert_eq!(world.chat.posts(&group).len(), 20);
}

#[test]
fn a_preview_with_no_room_does_not_hold_up_the_answer() {
    let world = World::started(json!({}));
    let group = world.chat.group(1);
    for _ in 0..10 {
        world.turn_as(&world.owner, &group, []);
    }
    let text = format!("{}end", "word ".repeat(25));
    world.begin_as(&world.owner, &group, [say(&text).paced(Duration::from_millis(100))]);
    assert!(world.chat.post_with(&group, "word end").edits.is_empty());
}
