//! What the bot says, as a card. Only cards have buttons and can be edited any number of times.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::super::markup::without_mentions;
use super::origin::Origin;
use crate::{Chat, Outbound};

/// A press names neither its thread nor its kind of chat, so the button carries them.
#[derive(Serialize, Deserialize)]
pub(super) struct ButtonValue {
    pub(super) payload: String,
    pub(super) is_direct: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) thread: Option<String>,
}

pub(super) fn card(chat: &Chat, message: &Outbound<'_>) -> Value {
    let words = if message.plain {
        json!({"tag": "div", "text": plain_text(&without_mentions(&message.part.plain))})
    } else {
        json!({"tag": "markdown", "content": message.part.markup})
    };
    let is_direct = Origin::of(chat).is_direct;
    let buttons = message.buttons.iter().enumerate().map(|(at, button)| {
        let value = ButtonValue { payload: button.payload.clone(), is_direct, thread: chat.thread.clone() };
        json!({
            "tag": "button",
            "type": if at == 0 { "primary" } else { "default" },
            "text": plain_text(button.label),
            "behaviors": [{"type": "callback", "value": value}],
        })
    });
    let elements: Vec<_> = [words].into_iter().chain(buttons).collect();
    json!({"schema": "2.0", "config": {"update_multi": true}, "body": {"elements": elements}})
}

fn plain_text(content: &str) -> Value {
    json!({"tag": "plain_text", "content": content})
}
