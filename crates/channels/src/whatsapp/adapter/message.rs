//! What the bot sends, as the Cloud API's message objects.

use serde_json::{Value, json};

use crate::{Button, Outbound, Upload};

/// The longest text above reply buttons. A list takes as much as any message.
const MAX_BUTTON_TEXT_UNITS: usize = 1024;
const MAX_IMAGE_BYTES: u64 = 5_000_000;
pub(super) const MAX_RECORDING_BYTES: u64 = 16_000_000;

pub(super) fn text(message: &Outbound<'_>) -> Value {
    let text = if message.plain { &message.part.plain } else { &message.part.markup };
    if message.buttons.is_empty() {
        return bare_text(text);
    }
    let choices =
        message.buttons.iter().map(|Button { label, payload }| json!({"id": payload, "title": label}));
    let (kind, action) = if text.encode_utf16().count() <= MAX_BUTTON_TEXT_UNITS {
        let buttons: Vec<_> = choices.map(|choice| json!({"type": "reply", "reply": choice})).collect();
        ("button", json!({"buttons": buttons}))
    } else {
        let rows: Vec<_> = choices.collect();
        ("list", json!({"button": "Answer", "sections": [{"rows": rows}]}))
    };
    json!({"type": "interactive", "interactive": {"type": kind, "body": {"text": text}, "action": action}})
}

pub(super) fn bare_text(text: &str) -> Value {
    json!({"type": "text", "text": {"body": text, "preview_url": false}})
}

pub(super) fn voice_note(media_id: &str) -> Value {
    json!({"type": "audio", "audio": {"id": media_id, "voice": true}})
}

pub(super) fn file(media_id: &str, file: &Upload<'_>) -> Value {
    let (kind, mut media) = if media_type(file).starts_with("image/") {
        ("image", json!({"id": media_id}))
    } else {
        ("document", json!({"id": media_id, "filename": file.name}))
    };
    if let Some(caption) = file.caption {
        media["caption"] = caption.into();
    }
    json!({"type": kind, kind: media})
}

/// Meta takes only a few types, so any other file is declared as plain text and keeps its name.
pub(super) fn media_type(file: &Upload<'_>) -> &'static str {
    match file.extension().as_str() {
        "jpg" | "jpeg" if file.size() <= MAX_IMAGE_BYTES => "image/jpeg",
        "png" if file.size() <= MAX_IMAGE_BYTES => "image/png",
        "mp3" if file.size() <= MAX_RECORDING_BYTES => "audio/mpeg",
        "mp4" if file.size() <= MAX_RECORDING_BYTES => "video/mp4",
        "pdf" => "application/pdf",
        "doc" => "application/msword",
        "xls" => "application/vnd.ms-excel",
        "ppt" => "application/vnd.ms-powerpoint",
        "docx" => "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
        "xlsx" => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        "pptx" => "application/vnd.openxmlformats-officedocument.presentationml.presentation",
        _ => "text/plain",
    }
}
