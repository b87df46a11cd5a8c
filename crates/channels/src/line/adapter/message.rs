//! What the bot sends, as LINE's message objects.

use serde_json::{Value, json};

use crate::{Button, Outbound};

/// Comes between a button's label and its payload, in the text that the button sends in a group.
const PAYLOAD_MARK: &str = " #button:";

/// Buttons go in a Flex bubble, because quick replies vanish with the next message and templates hold little text.
pub(super) fn object(message: &Outbound<'_>, is_direct: bool) -> Value {
    let text = &message.part.plain;
    if message.buttons.is_empty() {
        return json!({"type": "text", "text": text});
    }
    let button = |button| json!({"type": "button", "action": action(button, is_direct)});
    let buttons: Vec<_> = message.buttons.iter().map(button).collect();
    json!({
        "type": "flex",
        "altText": format!("{text:.200}"),
        "contents": {
            "type": "bubble",
            "body": {"type": "box", "layout": "vertical", "contents": [{"type": "text", "text": text, "wrap": true}]},
            "footer": {"type": "box", "layout": "horizontal", "contents": buttons},
        },
    })
}

/// In a group, LINE names the sender only of messages, so a button there sends one in the person's name.
fn action(Button { label, payload }: &Button, is_direct: bool) -> Value {
    if is_direct {
        json!({"type": "postback", "label": label, "data": payload})
    } else {
        json!({"type": "message", "label": label, "text": format!("{label}{PAYLOAD_MARK}{payload}")})
    }
}

/// The payload, if a button in a group sent this text.
pub(super) fn button_payload(text: &str) -> Option<&str> {
    let (label, payload) = text.split_once(PAYLOAD_MARK)?;
    (!label.contains(char::is_whitespace) && !payload.contains(char::is_whitespace)).then_some(payload)
}
