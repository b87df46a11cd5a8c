//! What is particular to DingTalk: session webhooks, cards, staff ids and its monthly quota.

use std::time::Duration;

use crate::support::*;

fn started(settings: Value) -> World {
    let mut world = World::on(Platform::DingTalk);
    world.start(settings);
    world
}

fn metered_calls(world: &World) -> usize {
    world.chat.look(|scene| scene.metered_calls)
}

#[test]
fn by_default_a_slow_answer_is_one_message_by_the_webhook() {
    let world = started(json!({}));
    let shown = world.shown([say(&"word ".repeat(20)).paced(Duration::from_millis(100))]);
    assert_eq!((shown.len(), shown[0].edits.len(), metered_calls(&world)), (1, 0, 0));
}

#[test]
fn a_webhook_that_fails_with_http_200_loses_no_answer_even_with_a_stale_token() {
    let world = started(json!({}));
    for chat in [world.direct.clone(), world.chat.group(1)] {
        let extra = json!({"sessionWebhook": format!("{}/session/ended", world.chat.url())});
        let job = world.model.script([]);
        world.chat.send(Message { extra, mention: chat.group, ..Message::new(&world.owner, &chat, &job) });
        world.done_in(&chat, &job);
        world.chat.change(|scene| scene.access_token_number += 1);
    }
    assert_eq!(metered_calls(&world), 2);
}

#[test]
fn a_scheduled_message_needs_no_webhook() {
    let world = started(json!({}));
    let later = world.model.script([]);
    let job = world.model.script([call("cron", json!({"action": "add", "at_seconds": 1, "message": later}))]);
    world.chat.send(Message { extra: json!({"sessionWebhookExpiredTime": 1}), ..world.message(&job) });
    world.done(&job);
    world.done(&later);
    assert_eq!(metered_calls(&world), 2);
}

#[test]
fn without_the_permission_for_cards_an_approval_says_what_to_type() {
    let world = started(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    world.chat.change(|scene| scene.refuse_cards = true);
    let job = world.begin([exec("touch made")]);
    assert_has(&world.chat.post_with(&world.direct, "touch made").text, "/approve or /deny");
    world.chat.send(world.message("/approve"));
    world.done(&job);
    assert!(world.exists("made"));
}

#[test]
fn a_sender_without_a_staff_id_is_not_heard_even_if_everyone_is() {
    let world = started(json!({"channel.allow_from": ["*"]}));
    world.chat.send(Message { extra: json!({"senderStaffId": null}), ..world.message("outsider") });
    assert_lacks(&world.model.asked(&world.ping()).raw, "outsider");
    world.logged("no staff id");
}

#[test]
fn pings_unknown_frames_and_a_renewal_cause_no_outage() {
    let world = started(json!({}));
    let ping = json!({"headers": {"topic": "ping", "messageId": "ping"}, "data": r#"{"opaque": "1"}"#});
    for frame in [
        ping,
        json!(7),
        json!({"headers": {"topic": "novelty"}}),
        json!({"headers": {"topic": "disconnect"}}),
    ] {
        world.chat.interject(Frame::Json(frame));
    }
    world.chat.until("a new socket", |scene| scene.connections.len() == 2 && scene.connected);
    world.ping();
    assert_lacks(&world.log(), "no connection");
}

#[test]
fn pictures_and_transcripts_reach_the_model() {
    let world = started(json!({}));
    let (job, file) = (world.model.script([]), Some(File::new("", "image/gif", "GIF89a")));
    world.chat.send(Message {
        file,
        mention: true,
        ..Message::new(&world.owner, &world.chat.group(1), &job)
    });
    let request = world.model.asked(&job);
    assert_has(&request.raw, "image/gif");
    assert_lacks(request.last_message(), "@loopback_bot");
    let extra = json!({"msgtype": "audio", "content": {"downloadCode": "1", "recognition": "spoken words"}});
    assert_has(&world.chat.answer_to(Message { extra, ..world.message("") }).text, "spoken words");
}

#[test]
fn files_go_in_both_directions() {
    let world = started(json!({}));
    let file = File::new("tides.txt", "", "high at noon");
    world.chat.answer_to(Message { file: Some(file.clone()), ..world.message("") });
    world.chat.change(|scene| scene.access_token_number += 1);
    let shown = world.shown([call("send_file", json!({"path": "inbox/tides.txt"}))]);
    assert_eq!(shown[0].file, Some(file));
}

#[test]
fn lines_stay_apart_and_a_link_never_becomes_an_image() {
    let world = started(json!({}));
    let shown = world.shown([say("one\ntwo \\![x](https://example.test/x)\n```\na\nb\n```")]);
    assert_eq!(shown[0].markup, "one  \ntwo !\u{200b}[x](https://example.test/x)\n\n```\na\nb\n```");
    let shown = world.shown([say("\\![**x**](https://a.test) https://a.test/\\!\\[x\\](https://b.test)")]);
    assert_lacks(&shown[0].markup, "![");
}
