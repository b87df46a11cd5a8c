//! What is particular to Slack: blocks and attachments, shared channels, look-ups and rate limits.

use std::time::Duration;

use crate::support::*;

fn started(settings: Value) -> World {
    let mut world = World::on(Platform::Slack);
    world.start(settings);
    world
}

fn table() -> Value {
    let row = |cells: [&str; 2]| cells.map(|text| json!({"type": "raw_text", "text": text}));
    json!([{"type": "table", "rows": [row(["City", "Orders"]), row(["Lyon", "12"])]}])
}

#[test]
fn tables_previews_and_shared_messages_reach_the_model() {
    let world = started(json!({}));
    let shared = json!({"is_share": true, "message_blocks": [{"message": {"blocks": table()}}]});
    let preview =
        json!({"from_url": "https://example.test", "fields": [{"title": "State", "value": "open"}]});
    for (extra, words) in [
        (json!({"blocks": table()}), "| Lyon | 12 |"),
        (json!({"attachments": [{"blocks": table()}]}), "| Lyon | 12 |"),
        (json!({"attachments": [shared]}), "> | Lyon | 12 |"),
        (json!({"attachments": [preview]}), "> State: open"),
        (json!({"blocks": [{"type": "not_invented_yet"}]}), "cannot be shown"),
    ] {
        let job = world.model.script([]);
        world.chat.send(Message { extra, ..world.message(&job) });
        assert_has(world.model.asked(&job).last_message(), words);
    }
}

#[test]
fn a_pasted_table_is_no_part_of_a_command() {
    let world = started(json!({}));
    world
        .chat
        .answer_to(Message { extra: json!({"blocks": table()}), ..world.message("!run echo ran > out") });
    eventually("the command to run", || world.exists("out") && world.read("out") == "ran\n");
}

#[test]
fn a_file_in_a_shared_channel_is_looked_up() {
    let world = started(json!({}));
    let file = Some(File::new("terms.txt", "text/plain", "net 30"));
    let holder = world.chat.send(Message { file, ..Message::new(&world.stranger, &world.chat.group(1), "") });
    let extra = json!({"files": [{"id": format!("F{holder}"), "file_access": "check_file_info"}]});
    let job = world.model.script([]);
    world.chat.send(Message { extra, ..world.message(&job) });
    let request = world.model.asked(&job);
    assert_has(request.last_message(), "saved as");
    assert_has(request.last_message(), "terms.txt");
}

#[test]
fn a_failing_look_up_makes_only_that_senders_message_wait() {
    let world = started(json!({"channel.allow_from": ["@user1", "@user2"]}));
    world.chat.change(|scene| scene.failing_look_up = Some(world.friend.clone()));
    let theirs = world.chat.direct(&world.friend);
    let waiting = world.begin_as(&world.friend, &theirs, []);
    world.logged("cannot look up the name");
    world.ping();
    assert!(world.model.requests_for(&waiting).is_empty());
    world.chat.change(|scene| scene.failing_look_up = None);
    world.done_in(&theirs, &waiting);
    assert_eq!(world.chat.look(|scene| scene.connections.len()), 1);
}

#[test]
fn a_limit_on_edits_holds_up_no_post_and_is_not_tried_again() {
    let world = started(json!({}));
    world.chat.change(|scene| scene.refused_edits = Some(0));
    world.begin([say(&"a slow answer ".repeat(40)).paced(Duration::from_millis(400))]);
    world.chat.until("an edit to be refused", |scene| scene.refused_edits > Some(0));
    world.turn_as(&world.friend, &world.chat.direct(&world.friend), []);
    assert_eq!(world.chat.look(|scene| scene.refused_edits), Some(1));
}

#[test]
fn the_model_is_told_when_a_threads_first_message_cannot_be_read() {
    let world = started(json!({}));
    world.chat.change(|scene| scene.hang_up_on = Some("conversations.replies"));
    let job = world.turn_as(&world.owner, &world.chat.thread(&world.chat.group(1), 1), []);
    assert_has(world.model.asked(&job).last_message(), "could not be read");
}
