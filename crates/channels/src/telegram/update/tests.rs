use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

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
    events(updates.map(|json| Update::parse(&json.to_string()).unwrap()).collect(), &bot())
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
        json!({"text": 3}),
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
    assert_eq!(kind(json!({"dice": {"value": 6}})), AttachmentKind::Other);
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
    let Some(Event::Press(press)) = update.event(&bot()) else { panic!("no press") };
    assert_eq!((&*press.id, &*press.sender.id, &*press.payload), ("press:1", "6", "yes"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn misplaced_mentions_change_nothing(text in "[a 😀é@]{0,12}", spans in prop::collection::vec((0..20usize, 0..20usize), 0..4)) {
        let mention = |&(offset, length)| Entity { kind: "mention".into(), offset, length, url: None, user: None };
        let entities: Vec<_> = spans.iter().map(mention).collect();
        prop_assert_eq!(apply_entities(&text, &entities, &bot()), (text, false));
    }
}
