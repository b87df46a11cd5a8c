use serde_json::{Value, json};

use super::super::window::assemble;
use super::*;

fn bot() -> Identity {
    Identity { id: "9".into(), name: "our_bot".into(), invite_url: None }
}

fn user(id: u64) -> Value {
    json!({"id": id, "is_bot": id == 9, "first_name": "Display", "username": "handle"})
}

fn post(mut fields: Value) -> Value {
    let base =
        [("message_id", json!(1)), ("from", user(5)), ("chat", json!({"id": -7, "type": "supergroup"}))];
    for (key, value) in base {
        fields.as_object_mut().unwrap().entry(key).or_insert(value);
    }
    fields
}

fn translate(posts: &[Value]) -> Vec<Event> {
    let updates = posts.iter().map(|fields| json!({"update_id": 1, "message": post(fields.clone())}));
    let updates = updates.map(|json| Update::parse(&json.to_string()).unwrap()).collect();
    assemble(updates).into_iter().filter_map(|parts| event(parts, &bot())).collect()
}

fn message(fields: Value) -> Option<Message> {
    match translate(&[fields]).pop()? {
        Event::Message(message) => Some(message),
        other => panic!("{other:?}"),
    }
}

fn words(fields: Value) -> Option<(String, bool)> {
    message(fields).map(|message| (message.text, message.addressed))
}

#[test]
fn a_mention_is_found_by_utf16_offset_beside_unknown_entities() {
    let entities = json!([{"type": "date_time", "offset": 0, "length": 2}, {"type": "mention", "offset": 3, "length": 8}]);
    assert_eq!(words(json!({"text": "😀 @Our_Bot hi", "entities": entities})), Some(("😀 hi".into(), true)));
    let entities = json!([{"type": "mention", "offset": 0, "length": 9}]);
    assert_eq!(
        words(json!({"text": "@our_bot2 hi", "entities": entities})),
        Some(("@our_bot2 hi".into(), false))
    );
}

#[test]
fn commands_count_by_their_target() {
    assert_eq!(words(json!({"text": "/run@our_bot ls a@b"})), Some(("/run ls a@b".into(), true)));
    assert_eq!(words(json!({"text": "/help"})), Some(("/help".into(), false)));
    assert_eq!(words(json!({"text": "/help@other_bot"})), None);
    assert!(words(json!({"text": "/srv/app@v2 is full"})).is_some());
}

#[test]
fn bots_stand_ins_service_messages_and_nonsense_are_dropped() {
    for fields in [
        json!({"text": "hi", "from": user(9)}),
        json!({"text": "hi", "from": user(777_000)}),
        json!({"text": "hi", "sender_chat": {"id": -7}}),
        json!({"new_chat_title": "x"}),
        json!({"text": "hi", "chat": 3}),
    ] {
        assert_eq!(translate(&[fields, json!({"text": "next"})]).len(), 1);
    }
}

#[test]
fn a_topic_needs_its_flag_and_its_opener_is_no_reply() {
    let replied = post(json!({"message_id": 4, "from": user(9), "text": "earlier"}));
    let mut fields = json!({"text": "hi", "message_thread_id": 4, "reply_to_message": replied});
    let reply = message(fields.clone()).unwrap();
    assert_eq!((reply.chat.thread, reply.addressed, &*reply.quotes[0].text), (None, true, "earlier"));
    fields["is_topic_message"] = true.into();
    let in_topic = message(fields).unwrap();
    assert_eq!(
        (in_topic.chat.thread, in_topic.addressed, in_topic.quotes.len()),
        (Some("4".into()), false, 0)
    );
}

#[test]
fn forwarded_words_are_never_the_senders_own() {
    let origin = json!({"type": "hidden_user", "sender_user_name": "Someone"});
    let message = message(json!({"text": "/run@our_bot ls", "forward_origin": origin})).unwrap();
    assert_eq!((&*message.text, message.addressed), ("", false));
    let quote = &message.quotes[0];
    assert_eq!(
        (quote.forwarded, quote.author.as_deref(), &*quote.text),
        (true, Some("Someone"), "/run@our_bot ls")
    );
}

#[test]
fn an_album_is_one_message_with_the_largest_photos() {
    let photo = |id| json!([{"file_id": "thumbnail"}, {"file_id": id}]);
    let events = translate(&[
        json!({"message_id": 1, "media_group_id": "g", "photo": photo("a")}),
        json!({"message_id": 2, "text": "between"}),
        json!({"message_id": 3, "media_group_id": "g", "photo": photo("b"), "caption": "both"}),
    ]);
    let [Event::Message(album), _] = &events[..] else { panic!("{events:?}") };
    let files: Vec<_> = album.attachments.iter().map(|file| &*file.reference).collect();
    assert_eq!((&*album.id, &*album.text, files), ("1", "both", vec!["a", "b"]));
}

#[test]
fn things_that_are_no_files_keep_their_kind() {
    let kind = |fields| message(fields).unwrap().attachments[0].kind;
    assert_eq!(kind(json!({"voice": {"file_id": "v"}})), AttachmentKind::Voice);
    assert_eq!(kind(json!({"sticker": {"file_id": "s"}})), AttachmentKind::Sticker);
    for unreadable in
        [json!({"story": {"id": 6}}), json!({"hologram": {}, "caption": "look"}), json!({"text": 3})]
    {
        assert_eq!(kind(unreadable), AttachmentKind::Other);
    }
}

#[test]
fn a_migration_is_heard_from_either_side() {
    let old = json!({"migrate_to_chat_id": -100, "from": user(1_087_968_824)});
    let new = json!({"migrate_from_chat_id": -7, "chat": {"id": -100}});
    for fields in [old, new] {
        assert!(
            matches!(&translate(&[fields])[..], [Event::ChatMoved { from, to }] if from == "-7" && to == "-100")
        );
    }
}

#[test]
fn a_press_comes_from_the_presser() {
    let query = json!({"id": "1", "from": user(6), "data": "yes", "message": post(json!({"from": user(9)}))});
    let update = Update::parse(&json!({"update_id": 1, "callback_query": query}).to_string()).unwrap();
    let Some(Event::Press(press)) = event(vec![update], &bot()) else { panic!("no press") };
    assert_eq!((&*press.id, &*press.sender.id, &*press.payload), ("press:1", "6", "yes"));
}

/// Checks the text of a message with these fields as it is sent, forwarded and quoted.
#[track_caller]
fn assert_reads(fields: Value, expected: &str) {
    assert_eq!(message(fields.clone()).unwrap().text, expected);
    let reply = json!({"text": "and this?", "reply_to_message": post(fields.clone())});
    let mut forward = fields;
    forward["forward_origin"] = json!({"sender_user_name": "Someone"});
    for fields in [reply, forward] {
        assert_eq!(message(fields).unwrap().quotes[0].text, expected);
    }
}

#[test]
fn whatever_can_be_seen_becomes_text() {
    let place = json!({"latitude": 1.5, "longitude": -2});
    assert_reads(
        json!({"location": place, "venue": {"title": "Inn", "address": "Quay 1", "location": place}}),
        "[Venue: Inn, Quay 1, at latitude 1.5, longitude -2]",
    );
    assert_reads(
        json!({"contact": {"first_name": "Al", "last_name": "Bo", "phone_number": "+1"}}),
        "[Contact: Al Bo, +1]",
    );
    assert_reads(json!({"dice": {"emoji": "🎲", "value": 6}}), "[Dice 🎲: 6]");
    assert_reads(
        json!({"poll": {"question": "Tea?", "options": [{"text": "Yes", "voter_count": 2}]}}),
        "[Poll: Tea?]\n- Yes (votes: 2)",
    );
    assert_reads(
        json!({"checklist": {"title": "Trip", "tasks": [{"text": "Pack", "completion_date": 5}, {"text": "Go"}]}}),
        "[Checklist: Trip]\n- [x] Pack\n- [ ] Go",
    );
    assert_reads(
        json!({
            "text": "see this", "entities": [{"type": "text_link", "offset": 0, "length": 3, "url": "https://a.test"}],
            "reply_markup": {"inline_keyboard": [[{"text": "Open", "url": "https://b.test"}]]},
        }),
        "see (https://a.test) this\n[Button: Open (https://b.test)]",
    );
}

#[test]
fn every_block_of_a_rich_message_is_read() {
    let paragraph = |text| json!([{"type": "paragraph", "text": text}]);
    let (blocks, expected): (Vec<_>, Vec<_>) = [
        (json!({"type": "heading", "size": 2, "text": ["a", {"type": "glitter", "text": "b"}]}), "## ab"),
        (json!({"type": "pre", "language": "sh", "text": "ls"}), "```sh\nls\n```"),
        (json!({"type": "mathematical_expression", "expression": "x^2"}), "$$x^2$$"),
        (json!({"type": "list", "items": [{"label": "1.", "has_checkbox": true, "blocks": paragraph("c")}]}), "1. [ ] c"),
        (json!({"type": "blockquote", "blocks": paragraph("d"), "credit": "e"}), "> d\ne"),
        (json!({"type": "table", "cells": [[{"text": "f"}, {}]], "caption": "g"}), "| f |  |\ng"),
        (json!({"type": "details", "summary": "h", "blocks": paragraph("i")}), "h\ni"),
        (json!({"type": "photo", "photo": [{"file_id": "p"}], "caption": {"text": "j", "credit": "k"}}), "[File: photo.jpg]\nj\nk"),
        (json!({"type": "hologram"}), "[A block of the kind \"hologram\", which cannot be read]"),
    ]
    .into_iter()
    .unzip();
    let fields = json!({"rich_message": {"blocks": blocks}});
    assert_eq!(message(fields.clone()).unwrap().attachments[0].reference, "p");
    assert_reads(fields, &expected.join("\n\n"));
    let mention = json!([{"type": "mention", "text": "@our_bot", "username": "our_bot"}, " hi"]);
    let fields = json!({"rich_message": {"blocks": [{"type": "paragraph", "text": mention}]}});
    assert_eq!(words(fields), Some(("hi".into(), true)));
}

#[test]
fn a_reply_to_another_chat_brings_its_passage_and_its_file() {
    let reply =
        json!({"origin": {"sender_user_name": "Al"}, "document": {"file_id": "d", "file_name": "a.pdf"}});
    let message = message(json!({"text": "why?", "external_reply": reply, "quote": {"text": "so"}})).unwrap();
    let (quote, file) = (&message.quotes[0], &message.attachments[0]);
    assert_eq!(
        (quote.author.as_deref(), &*quote.text, &*file.reference),
        (Some("Al"), "so\n[File: a.pdf]", "d")
    );
}
