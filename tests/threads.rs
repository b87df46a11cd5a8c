//! Threads, topics, replies and quotes.

mod context;
mod signs;

use crate::support::*;

on_every_platform!(
    threads_are_separate_conversations: Threads,
    in_a_group_the_model_is_told_who_speaks: Groups,
    a_forwarded_command_is_context_and_does_not_run: Forwards
);

fn threads_are_separate_conversations(mut world: World) {
    world.start(json!({}));
    let [here, there] = [1, 2].map(|n| world.chat.thread(&world.chat.group(1), n));
    let first = world.turn_as(&world.owner, &here, []);
    assert_lacks(&world.model.asked(&world.turn_as(&world.owner, &there, [])).raw, &first);
    assert_has(&world.model.asked(&world.turn_as(&world.friend, &here, [])).raw, &first);
}

fn in_a_group_the_model_is_told_who_speaks(mut world: World) {
    world.start(json!({}));
    let request = world.model.asked(&world.turn_as(&world.friend, &world.chat.group(1), []));
    match world.chat.platform {
        // Its events carry no name.
        Platform::Line | Platform::Feishu => assert_has(request.last_message(), &world.friend),
        _ => assert_mentions(request.last_message(), &["nick2", "user2"]),
    }
}

#[test]
fn a_follow_up_needs_no_mention_in_a_thread_that_the_bot_answered_in() {
    for platform in Platform::with(Ability::Threads) {
        let mut world = World::on(platform);
        world.start(json!({}));
        let [joined, other] = [1, 2].map(|n| world.chat.thread(&world.chat.group(1), n));
        world.turn_as(&world.owner, &joined, []);
        world.restart();
        world.chat.send(Message::new(&world.owner, &other, "elsewhere"));
        world.chat.send(Message::new(&world.friend, &joined, "follow-up"));
        world.turn_as(&world.owner, &joined, []);
        // A Telegram topic is a room, not a thread.
        assert_eq!(world.chat.count(&joined, "follow-up"), usize::from(platform != Platform::Telegram));
        assert!(world.chat.posts(&other).is_empty());
    }
}

#[test]
fn a_reply_to_the_bot_counts_as_a_mention_and_a_reply_to_another_brings_its_words() {
    for platform in [Platform::Telegram, Platform::Discord, Platform::Feishu, Platform::OneBot] {
        let mut world = World::on(platform);
        world.start(json!({}));
        let group = world.chat.group(1);
        let reply = |id, text| Message { reply_to: Some(id), ..Message::new(&world.owner, &group, text) };
        let own = world.done_in(&group, &world.begin_as(&world.owner, &group, []));
        let job = world.model.script([]);
        world.chat.send(reply(own.id, &job));
        world.done_in(&group, &job);
        assert_has(&world.chat.answer_to(reply(own.id, "/model")).text, "Model: ");

        let theirs = world.chat.send(Message::new(&world.stranger, &group, "/run touch quoted"));
        world.chat.send(reply(theirs, "between us"));
        let asking = world.model.script([]);
        world.chat.send(Message { mention: true, ..reply(theirs, &asking) });
        let request = world.model.asked(&asking);
        assert_has(request.last_message(), "/run touch quoted");
        assert_mentions(&request.last_message().replace("quoted", ""), &["quot", "repl"]);
        assert_lacks(&request.raw, "between us");
    }
}

fn a_forwarded_command_is_context_and_does_not_run(mut world: World) {
    world.start(json!({}));
    let command = "/run touch made";
    let (text, extra) = match world.chat.platform {
        Platform::Telegram => (
            command,
            json!({"forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "Somebody"}}),
        ),
        Platform::Discord => ("", json!({"message_snapshots": [{"message": {"content": command}}]})),
        Platform::Slack => ("", json!({"attachments": [{"is_share": true, "text": command}]})),
        Platform::WhatsApp => (command, json!({"context": {"forwarded": true}})),
        Platform::Feishu => ("", json!({"message_type": "merge_forward", "forwards": [command]})),
        Platform::DingTalk => ("", json!({"msgtype": "chatRecord", "content": {"summary": command}})),
        Platform::Qq => ("", json!({"message_type": 102, "msg_elements": [{"content": command}]})),
        Platform::OneBot => {
            ("", json!({"message": [{"type": "forward", "data": {"content": [{"message": command}]}}]}))
        }
        other => panic!("{other:?} marks no forwards"),
    };
    world.chat.answer_to(Message { extra, ..world.message(text) });
    let request = &world.model.requests()[0];
    assert_has(request.last_message(), command);
    assert_mentions(request.last_message(), &["forward"]);
    assert!(!world.exists("made"));
}

#[test]
fn a_telegram_reply_chain_is_no_topic() {
    let world = World::started(json!({}));
    let group = world.chat.group(1);
    let (first, second) = (world.turn_as(&world.owner, &group, []), world.model.script([]));
    let extra = json!({"message_thread_id": world.done_in(&group, &first).id});
    let answer =
        world.chat.answer_to(Message { mention: true, extra, ..Message::new(&world.owner, &group, &second) });
    assert_eq!(answer.chat, group);
    assert_has(&world.model.asked(&second).raw, &first);
}

#[test]
fn a_telegram_entity_of_an_unknown_kind_loses_no_text() {
    let world = World::started(json!({}));
    let extra = json!({"entities": [{"type": "not_invented_yet", "offset": 0, "length": 4}]});
    assert_has(&world.chat.answer_to(Message { extra, ..world.message("noon it is") }).text, "noon it is");
}

#[test]
fn slack_answers_in_the_thread_and_hears_a_reply_that_is_also_sent_to_the_channel() {
    let mut world = World::on(Platform::Slack);
    world.start(json!({}));
    let group = world.chat.group(1);
    let (first, second) = (world.model.script([]), world.model.script([]));
    let root = world.chat.send(Message { mention: true, ..Message::new(&world.owner, &group, &first) });
    let thread = world.done_in(&group, &first).chat;
    assert_eq!(thread.thread.as_ref().map(|ts| ts.replace('.', "")), Some(root.to_string()));
    let extra = json!({"subtype": "thread_broadcast"});
    world.chat.send(Message { extra, ..Message::new(&world.owner, &thread, &second) });
    world.done_in(&thread, &second);
    assert_has(&world.model.asked(&second).raw, &first);
}

#[test]
fn a_threads_first_message_comes_once_with_its_file_and_never_for_a_stranger() {
    for platform in [Platform::Discord, Platform::Slack, Platform::Feishu] {
        let mut world = World::on(platform);
        world.start(json!({}));
        // On Feishu only a picture can come with text.
        let mime = if platform == Platform::Feishu { "image/gif" } else { "text/plain" };
        let file = Some(File::new("trace.txt", mime, "line 1"));
        let first =
            Message { file, ..Message::new(&world.stranger, &world.chat.group(1), "uploads time out") };
        let thread = world.chat.thread_on(world.chat.send(first));
        world.chat.send(Message { mention: true, ..Message::new(&world.stranger, &thread, "look") });
        world.ping();
        assert_eq!(world.chat.look(|scene| (scene.thread_reads, scene.downloads)), (0, 0));

        let request = world.model.asked(&world.turn_as(&world.owner, &thread, []));
        assert_has(request.last_message(), "> uploads time out");
        assert_has(request.last_message(), "saved as");
        assert_lacks(world.model.asked(&world.turn_as(&world.owner, &thread, [])).last_message(), "time out");
        assert_eq!(world.chat.look(|scene| scene.downloads), 1);
    }
}
