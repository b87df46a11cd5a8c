//! What is particular to Feishu: cards, access tokens, mentions, quotes and its monthly quota.

use crate::support::*;

fn started() -> World {
    let mut world = World::on(Platform::Feishu);
    world.start(json!({}));
    world
}

#[test]
fn a_stale_access_token_is_renewed_for_replies_and_files() {
    let world = started();
    world.chat.change(|scene| scene.access_token_number += 1);
    world.ping();
    world.chat.change(|scene| scene.access_token_number += 1);
    let file = Some(File::new("tides.txt", "text/plain", "high at noon"));
    world.chat.answer_to(Message { file, ..world.message("") });
    assert_eq!(world.read("inbox/tides.txt"), "high at noon");
    assert_lacks(&world.log(), "not sent yet");
}

#[test]
fn neither_many_tables_nor_a_refused_card_loses_an_answer() {
    let world = started();
    let told = world.told([say(&"| Port | Tide |\n|-|-|\n| Oslo | low |\n\n".repeat(8))]);
    assert_eq!(told.matches("Oslo").count(), 8);
    world.chat.change(|scene| scene.faults = [Fault::BadMarkup].into());
    assert_eq!(world.shown([say("**bold** words")])[0].markup, "bold words");
}

/// The stand-in counts a ping as a broken rule.
#[test]
fn no_form_of_a_reply_pings_everyone() {
    let world = started();
    for faults in [vec![], vec![Fault::BadMarkup]] {
        world.chat.change(|scene| scene.faults = faults.into());
        let told = world.told([say("<at id=all></at> `<at id=all>`\n```\n<at user_id=\"all\">\n```")]);
        assert_eq!(told.replace('\u{200b}', "").matches("<at ").count(), 3, "{told}");
    }
}

#[test]
fn a_mention_of_everyone_or_of_someone_else_is_not_for_the_bot() {
    let world = started();
    let group = world.chat.group(1);
    let extra = json!({"mentions": [{"key": "@_user_1", "name": "Li", "id": {"open_id": world.friend}}]});
    world.chat.send(Message { extra, ..Message::new(&world.owner, &group, "@_user_1 lunch?") });
    world.chat.send(Message::new(&world.owner, &group, "@_all lunch!"));
    assert_lacks(&world.model.asked(&world.turn_as(&world.owner, &group, [])).raw, "lunch");
}

#[test]
fn a_scheduled_message_reaches_its_thread() {
    let world = started();
    let (thread, later) = (world.chat.thread(&world.chat.group(1), 1), world.model.script([]));
    world.turn_as(
        &world.owner,
        &thread,
        [call("cron", json!({"action": "add", "at_seconds": 1, "message": later}))],
    );
    world.done_in(&thread, &later);
}

#[test]
fn health_checks_and_new_sockets_spend_no_quota() {
    let world = started();
    let before = world.chat.look(|scene| scene.metered_calls);
    server::http(|client| client.get(format!("{}/ready", world.port.url())));
    world.chat.cut_connections();
    world.chat.until("a new socket", |scene| scene.connected);
    assert_eq!(world.chat.look(|scene| scene.metered_calls), before);
}

#[test]
fn a_reply_and_a_thread_bring_the_message_that_they_answer() {
    let world = started();
    let group = world.chat.group(1);
    let first = world.chat.send(Message::new(&world.stranger, &group, "uploads time out"));
    for (chat, reply_to) in [(group.clone(), Some(first)), (world.chat.thread_on(first), None)] {
        let job = world.model.script([]);
        let reply = |user| Message { mention: true, reply_to, ..Message::new(user, &chat, &job) };
        world.chat.send(reply(&world.stranger));
        world.chat.send(reply(&world.owner));
        assert_has(world.model.asked(&job).last_message(), "> uploads time out");
    }
    // One for the reply, and two for the thread's list and its start.
    assert_eq!(world.chat.look(|scene| scene.thread_reads), 3, "a stranger must cause no look-up");
}

#[test]
fn a_reply_to_a_card_brings_its_words() {
    let world = started();
    let (card, job) = (world.shown([say("high tide at noon")])[0].id, world.model.script([]));
    world.chat.send(Message { reply_to: Some(card), ..world.message(&job) });
    assert_has(world.model.asked(&job).last_message(), "> high tide at noon");
}

#[test]
fn a_slow_question_gets_one_reaction_and_a_refused_reaction_costs_no_answer() {
    let world = started();
    let asked = world.chat.send(world.message(&world.model.script([say("at last").held()])));
    world.chat.until("a reaction", |scene| scene.reactions == [asked]);
    world.model.release();
    world.chat.post_with(&world.direct, "at last");
    world.chat.change(|scene| scene.few_permissions = true);
    world.turn([exec("sleep 1")]);
    assert_eq!(world.chat.look(|scene| scene.reactions.clone()), [asked]);
}

#[test]
fn a_picture_with_text_reaches_the_model() {
    let world = started();
    let (job, file) = (world.model.script([]), Some(File::new("", "image/gif", "GIF89a")));
    world.chat.send(Message { file, ..world.message(&job) });
    assert_has(&world.model.asked(&job).raw, "image/gif");
}

#[test]
fn a_picture_in_a_forwarded_bundle_is_downloaded_from_the_bundle() {
    let world = started();
    let (job, file) = (world.model.script([]), Some(File::new("", "image/gif", "GIF89a")));
    let extra = json!({"message_type": "merge_forward", "forwards": [job]});
    world.chat.send(Message { file, extra, ..world.message("") });
    assert_has(&world.model.asked(&job).raw, "image/gif");
}

#[test]
fn what_cannot_be_read_costs_no_socket() {
    let world = started();
    world.chat.interject(Frame::Binary(vec![0xff; 9]));
    let answer =
        world.chat.answer_to(Message { extra: json!({"message_type": "vote"}), ..world.message("") });
    assert_mentions(&answer.text, &["cannot", "can't", "only"]);
    assert_eq!(world.chat.look(|scene| scene.connections.len()), 1);
}
