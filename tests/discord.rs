//! What is particular to Discord: embeds and polls, threads, and its rate limits.

use std::time::Duration;

use crate::support::*;

fn started() -> World {
    let mut world = World::on(Platform::Discord);
    world.start(json!({}));
    world
}

fn rich_content() -> Value {
    let field = json!({"name": "Host", "value": "db-north"});
    let embed = json!({"title": "Nightly check", "fields": [field], "footer": {"text": "sent by cron"}});
    let inner = json!([{"type": 10, "content": "disk at 97%"}, {"type": 1, "components": [{"type": 2, "label": "Mute"}]}]);
    let answers = json!([{"answer_id": 1, "poll_media": {"text": "Thursday"}}]);
    json!({
        "embeds": [embed], "components": [{"type": 17, "components": inner}, {"type": 99}],
        "poll": {"question": {"text": "Which day?"}, "answers": answers},
    })
}

#[test]
fn embeds_components_and_polls_reach_the_model_however_they_come() {
    let world = started();
    let alert =
        world.chat.send(Message { from_another_bot: true, extra: rich_content(), ..world.message("") });
    let forward = json!({"message_snapshots": [{"message": rich_content()}]});
    for (extra, reply_to) in [(rich_content(), None), (forward, None), (Value::Null, Some(alert))] {
        let job = world.model.script([]);
        world.chat.send(Message { extra, reply_to, ..world.message(&job) });
        let request = world.model.asked(&job);
        for words in [
            "Nightly check",
            "Host: db-north",
            "by cron",
            "97%",
            "[Mute]",
            "cannot be shown",
            "Which day?",
            "Thursday",
        ] {
            assert_has(request.last_message(), words);
        }
    }
}

#[test]
fn a_reply_brings_the_file_and_the_sticker_that_it_answers() {
    let world = started();
    let (group, job) = (world.chat.group(1), world.model.script([]));
    let (file, extra) =
        (Some(File::new("log.txt", "text/plain", "x")), json!({"sticker_items": [{"name": "shrug"}]}));
    let theirs = world.chat.send(Message { file, extra, ..Message::new(&world.stranger, &group, "") });
    world.chat.send(Message {
        mention: true,
        reply_to: Some(theirs),
        ..Message::new(&world.owner, &group, &job)
    });
    let request = world.model.asked(&job);
    assert_has(request.last_message(), "saved as");
    assert_has(request.last_message(), "shrug");
}

#[test]
fn a_forum_post_comes_with_the_first_mention_under_it() {
    let world = started();
    let post = world.chat.thread(&world.chat.group(1), 1);
    world.chat.send(Message::new(&world.stranger, &post, "the printer is on fire"));
    assert_has(world.model.asked(&world.turn_as(&world.owner, &post, [])).last_message(), "on fire");
}

/// The stand-in notes a post into an empty bucket as a violation.
#[test]
fn posts_wait_for_an_empty_bucket_to_refill() {
    let world = started();
    world.chat.change(|scene| scene.one_post_per_bucket = true);
    world.begin([say(&"A long answer needs several messages.\n\n".repeat(120))]);
    world.chat.until("three posts", |scene| scene.posted >= 3);
    assert_eq!(world.chat.look(|scene| scene.violations.clone()), [""; 0]);
}

#[test]
fn fresh_logins_are_five_seconds_apart() {
    let world = started();
    world.chat.interject(Frame::Json(json!({"op": 9, "d": false})));
    world.chat.until("a second login", |scene| scene.logins.len() == 2);
    assert!(world.chat.look(|scene| scene.connections[1] - scene.connections[0]) >= Duration::from_secs(5));
}

#[test]
fn events_wait_for_the_session_to_be_resumed() {
    let world = started();
    world.ping();
    world.chat.change(|scene| scene.hang_up_on = Some("/"));
    world.chat.cut_connections();
    let job = world.begin([]);
    assert!(world.chat.unacknowledged() > 0);
    world.chat.change(|scene| scene.hang_up_on = None);
    world.done(&job);
    eventually("every event to be taken", || world.chat.unacknowledged() == 0);
}
