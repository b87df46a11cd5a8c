//! Slack's events in the common shape.
//!
//! Only the fields in use are read, so that a new kind of block loses no message.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::content::Content;
use super::text::as_typed;
use crate::thread::with_file_names;
use crate::translate::parse;
use crate::{Chat, EarlierMessage, Identity, Message, Place, Press, Sender};

#[derive(Deserialize)]
struct Callback<T> {
    event: T,
}

/// Enough to tell whether an event is a person's new message.
#[derive(Deserialize)]
struct Heading<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    subtype: Option<&'a str>,
    bot_id: Option<IgnoredAny>,
    /// An edit that adds a mention comes as an `app_mention`.
    edited: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Post {
    channel: String,
    user: String,
    user_profile: Option<Profile>,
    ts: String,
    thread_ts: Option<String>,
    parent_user_id: Option<String>,
    #[serde(flatten)]
    content: Content,
}

/// A message in a thread's history, by a person or by an app.
#[derive(Deserialize)]
pub(super) struct Earlier {
    ts: String,
    user: Option<String>,
    bot_id: Option<String>,
    username: Option<String>,
    user_profile: Option<Profile>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Deserialize)]
struct Profile {
    real_name: Option<String>,
}

#[derive(Deserialize)]
struct BlockActions {
    user: Named,
    channel: Named,
    container: Option<Threaded>,
    message: Option<Threaded>,
    actions: Vec<Action>,
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

#[derive(Deserialize)]
struct Threaded {
    thread_ts: Option<String>,
}

#[derive(Deserialize)]
struct Action {
    value: Option<String>,
    action_ts: String,
}

/// A mention comes as both `message` and `app_mention`. Only what they share is used, so they translate alike.
pub(super) fn message(payload: &str, bot: &Identity) -> Option<Message> {
    let Callback::<Heading> { event: heading } = parse("slack", payload)?;
    let is_new = matches!(heading.kind, "message" | "app_mention")
        && matches!(heading.subtype, None | Some("file_share" | "thread_broadcast" | "me_message"));
    if !is_new || heading.bot_id.is_some() || heading.edited.is_some() {
        return None;
    }
    let Callback::<Post> { event: post } = parse("slack", payload)?;
    if post.user == bot.id || ["USLACKBOT", "USLACK"].contains(&post.user.as_str()) {
        return None;
    }
    let (text, mentioned) = as_typed(&post.content.text, &bot.id);
    let pasted = post.content.pasted(&bot.id);
    let thread = post.thread_ts.filter(|root| *root != post.ts);
    let place = place(&post.channel, thread.is_some());
    let thread = if place == Place::Group { Some(post.ts.clone()) } else { thread };
    let display_name = post.user_profile.and_then(|profile| profile.real_name);
    let mut message = Message {
        id: post.ts,
        chat: Chat::new(post.channel, thread),
        place,
        sender: Sender { id: post.user, username: None, display_name },
        text,
        addressed: mentioned || post.parent_user_id.as_ref() == Some(&bot.id),
        quotes: post.content.quotes(&bot.id),
        attachments: post.content.files(),
        cursor: None,
        sent_at: None,
        to_look_up: None,
    };
    message.add_own_content(pasted);
    Some(message)
}

pub(super) fn press(payload: &str) -> Option<Press> {
    let BlockActions { user, channel, container, message, actions } = parse("slack", payload)?;
    let action = actions.into_iter().next()?;
    let thread = [container, message].into_iter().find_map(|source| source?.thread_ts);
    Some(Press {
        id: format!("press:{}:{}", action.action_ts, user.id),
        place: place(&channel.id, thread.is_some()),
        chat: Chat::new(channel.id, thread),
        sender: Sender { id: user.id, username: None, display_name: None },
        payload: action.value?,
    })
}

fn place(channel: &str, in_thread: bool) -> Place {
    match (channel.starts_with('D'), in_thread) {
        (true, _) => Place::Direct,
        (false, true) => Place::Thread,
        (false, false) => Place::Group,
    }
}

impl Earlier {
    /// None for a message with no author or with nothing to read.
    pub(super) fn message(self, own_id: &str) -> Option<EarlierMessage> {
        let is_from_bot = self.bot_id.is_some();
        // An app can post in a person's name, which does not make the words that person's.
        let id = if self.user.as_deref() == Some(own_id) { self.user } else { self.bot_id.or(self.user) }?;
        let display_name = self.user_profile.and_then(|profile| profile.real_name).or(self.username);
        let (text, attachments) = (self.content.all_text(own_id), self.content.files());
        let text = with_file_names(text, &attachments);
        let sender = Sender { id, username: None, display_name };
        (!text.is_empty()).then_some(EarlierMessage { id: self.ts, sender, is_from_bot, text, attachments })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::AttachmentKind;

    fn heard(fields: Value) -> Option<Message> {
        let mut event = json!({"type": "message", "channel": "C1", "user": "U1", "ts": "2.0", "text": "hi"});
        event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let bot = Identity { id: "UBOT".into(), name: "bot".into(), invite_url: None };
        message(&json!({"event": event}).to_string(), &bot)
    }

    #[test]
    fn both_events_of_a_mention_translate_alike() {
        let [first, second] =
            ["message", "app_mention"].map(|kind| heard(json!({"type": kind, "text": "<@UBOT> hi"})));
        assert_eq!(format!("{first:?}"), format!("{second:?}"));
        assert!(first.is_some_and(|message| message.addressed && message.text == "hi"));
    }

    #[test]
    fn answers_go_into_threads_except_in_direct_chats() {
        for (fields, place, thread) in [
            (json!({}), Place::Group, Some("2.0")),
            (json!({"thread_ts": "2.0"}), Place::Group, Some("2.0")),
            (json!({"thread_ts": "1.0", "subtype": "thread_broadcast"}), Place::Thread, Some("1.0")),
            (json!({"channel": "D1"}), Place::Direct, None),
            (json!({"channel": "D1", "thread_ts": "1.0"}), Place::Direct, Some("1.0")),
        ] {
            let message = heard(fields).unwrap();
            assert_eq!((message.place, message.chat.thread.as_deref()), (place, thread));
        }
    }

    #[test]
    fn bots_edits_and_notices_are_dropped() {
        for fields in [
            json!({"bot_id": "B1"}),
            json!({"user": "UBOT"}),
            json!({"subtype": "message_changed"}),
            json!({"subtype": "channel_join"}),
            json!({"type": "app_mention", "edited": {"ts": "3.0"}}),
            json!({"type": "reaction_added"}),
        ] {
            assert!(heard(fields.clone()).is_none(), "{fields}");
        }
    }

    #[test]
    fn a_shared_message_and_a_preview_are_quotes() {
        let attachments = json!([{"is_share": true, "text": "<@UBOT> a &amp; b"}, {"text": "a web page"}]);
        let message = heard(json!({"attachments": attachments})).unwrap();
        let quotes: Vec<_> = message.quotes.iter().map(|quote| (quote.forwarded, &*quote.text)).collect();
        assert_eq!((message.addressed, &*message.text), (false, "hi"));
        assert_eq!(quotes, [(true, "a & b"), (false, "a web page")]);
    }

    #[test]
    fn only_files_that_slack_keeps_can_be_fetched() {
        let files = json!([{"name": "a", "url_private": "u"}, {"url_private": "u", "is_external": true}, {"id": "F"}]);
        let message = heard(json!({"subtype": "file_share", "files": files})).unwrap();
        let kinds: Vec<_> = message.attachments.iter().map(|file| file.kind).collect();
        assert_eq!(kinds, [AttachmentKind::File, AttachmentKind::Other, AttachmentKind::Other]);
    }

    #[test]
    fn a_press_belongs_to_the_thread_of_its_button() {
        let payload = json!({
            "user": {"id": "U1"}, "channel": {"id": "C1"}, "container": {}, "message": {"thread_ts": "1.0"},
            "actions": [{"value": "yes", "action_ts": "3.0"}],
        });
        let press = press(&payload.to_string()).unwrap();
        assert_eq!(
            (press.chat.thread.as_deref(), press.place, &*press.payload),
            (Some("1.0"), Place::Thread, "yes")
        );
    }
}
