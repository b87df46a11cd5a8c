//! What is particular to OneBot.

use crate::support::*;

fn started(settings: Value) -> World {
    let mut world = World::on(Platform::OneBot);
    world.start(settings);
    world
}

/// The stand-in counts a string, an `at` segment and a file that is not inline as broken rules.
#[test]
fn cq_codes_stay_text_and_files_go_inline() {
    let world = started(json!({}));
    let codes = "[CQ:at,qq=all] [CQ:image,file=file:///absent.png]";
    assert_eq!(world.told([say(codes)]), codes);
    for name in ["plot.png", "note.amr", "[CQ:at,qq=all].txt"] {
        world.write(name, "content");
        let shown = world.shown([call("send_file", json!({"path": name}))]);
        assert_eq!(shown[0].file.as_ref().unwrap().bytes, b"content");
    }
}

/// The stand-in counts a group's number in a private message as a broken rule.
#[test]
fn a_groups_answer_goes_to_the_group_after_a_restart_and_its_failure_is_noticed() {
    let mut world = started(json!({}));
    let group = world.chat.group(1);
    world.model.asked(&world.begin_as(&world.owner, &group, [say("at last").held()]));
    world.crash_and_restart();
    world.chat.change(|scene| scene.faults = [Fault::ServerError].into());
    world.model.release();
    world.chat.post_with(&group, "at last");
}

#[test]
fn a_reply_is_heard_with_its_quote_without_it_and_without_its_segment() {
    let world = started(json!({}));
    let group = world.chat.group(1);
    let own = world.done_in(&group, &world.begin_as(&world.owner, &group, [])).id;
    let cases =
        [(Some(own), false, "> done job"), (Some(9999), true, "could not be read"), (None, true, "job")];
    for (reply_to, mention, expected) in cases {
        let job = world.model.script([]);
        world.chat.send(Message { reply_to, mention, ..Message::new(&world.owner, &group, &job) });
        world.done_in(&group, &job);
        assert_has(world.model.asked(&job).last_message(), expected);
    }
}

#[test]
fn messages_may_come_as_strings_and_a_mention_of_everyone_is_none_of_the_bot() {
    let world = started(json!({}));
    let group = world.chat.group(1);
    let send = |text: &str| {
        world.chat.send(Message { extra: json!({"message": text}), ..Message::new(&world.owner, &group, "") })
    };
    send("[CQ:at,qq=all] unasked");
    send("&#91;CQ:at,qq=3100000999&#93; unasked");
    send("[CQ:at,qq=3100000999] a&#91;0&#93; &amp; b");
    world.chat.post_with(&group, "a[0] & b");
    assert_lacks(&world.model.requests()[0].raw, "unasked");
}

#[test]
fn an_approval_is_answered_in_words() {
    let world = started(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    let job = world.begin([exec("touch made")]);
    world.chat.post_with(&world.direct, "/approve");
    assert!(!world.exists("made"));
    world.chat.send(world.message("/approve"));
    world.done(&job);
    assert!(world.exists("made"));
}

#[test]
fn a_logout_and_a_token_that_is_refused_on_an_open_socket_are_reported() {
    let world = started(json!({}));
    world.ping();
    world.chat.interject(Frame::Json(json!({"post_type": "meta_event", "status": {"online": false}})));
    world.logged("logged out of QQ");
    world.chat.until("a new socket", |scene| scene.connections.len() == 2 && scene.connected);
    world.ping();
    world.chat.interject(Frame::Json(json!({"status": "failed", "retcode": 1403, "echo": null})));
    world.logged("token was rejected");
}

#[test]
fn a_turn_that_ends_during_shutdown_is_still_answered() {
    let mut world = started(json!({}));
    world.model.asked(&world.begin([say("just in time").held()]));
    world.chat.until("typing", |scene| scene.typing.contains(&world.direct));
    world.daemon().signal(Signal::TERM);
    world.model.release();
    assert!(world.daemon().wait().success());
    assert_eq!(world.chat.count(&world.direct, "just in time"), 1);
}

#[test]
fn an_address_that_is_no_websocket_is_named() {
    let world = World::on(Platform::OneBot);
    world.configure(json!({"channel.ws_url": "localhost:3001"}));
    assert_has(&world.cli(&["doctor"]).stdout, "ws_url must be");
}

#[test]
fn in_a_group_a_slow_question_gets_a_reaction_and_then_a_reply() {
    let world = started(json!({}));
    let (group, job) = (world.chat.group(1), world.model.script([say("at last").held()]));
    let asked = world.chat.send(Message { mention: true, ..Message::new(&world.owner, &group, &job) });
    world.chat.until("a reaction", |scene| scene.reactions == [asked]);
    world.model.release();
    assert_eq!(world.chat.post_with(&group, "at last").reply_to, Some(asked));
}

#[test]
fn a_waiting_reply_that_cannot_get_a_reaction_gets_a_line() {
    let world = started(json!({"agents.defaults.follow_ups": "queue"}));
    let own = world.done(&world.begin([])).id;
    world.chat.change(|scene| scene.few_permissions = true);
    world.model.asked(&world.begin([say("at last").held()]));
    world.chat.send(Message { reply_to: Some(own), ..world.message("and this") });
    world.chat.post_with(&world.direct, "I have your message");
    world.model.release();
}

#[test]
fn quoted_and_forwarded_messages_are_fetched_only_for_those_who_are_heard() {
    let world = started(json!({}));
    let group = world.chat.group(1);
    let own = world.done_in(&group, &world.begin_as(&world.owner, &group, [])).id;
    let forward = |user: &str| Message {
        extra: json!({"message": [{"type": "forward", "data": {"id": "seven"}}]}),
        ..Message::new(user, &world.chat.direct(user), "")
    };
    world.chat.send(Message { reply_to: Some(own), ..Message::new(&world.stranger, &group, "hello") });
    world.chat.send(forward(&world.stranger));
    world.chat.answer_to(forward(&world.owner));
    assert_has(world.model.requests()[1].last_message(), "bundle seven");
    assert_eq!(world.chat.look(|scene| scene.thread_reads), 1);
}
