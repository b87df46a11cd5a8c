//! What ordinary messages and the blocks of rich messages have in common.

use serde_json::Value;

use crate::translate::items;
use crate::{Attachment, AttachmentKind};

/// The file of a message or of a block in a rich message.
pub(super) fn attachment(holder: &Value) -> Option<Attachment> {
    const FILES: [(&str, AttachmentKind, &str); 9] = [
        ("photo", AttachmentKind::File, "photo.jpg"),
        ("animation", AttachmentKind::File, "animation.mp4"),
        ("document", AttachmentKind::File, "file"),
        ("audio", AttachmentKind::File, "audio.mp3"),
        ("video", AttachmentKind::File, "video.mp4"),
        ("video_note", AttachmentKind::File, "video.mp4"),
        ("voice", AttachmentKind::Voice, "voice.ogg"),
        ("voice_note", AttachmentKind::Voice, "voice.ogg"),
        ("sticker", AttachmentKind::Sticker, "sticker"),
    ];
    FILES.into_iter().find_map(|(field, kind, unnamed)| {
        // A photo is a list of sizes, with the largest last.
        let file = items(&holder[field]).last().unwrap_or(&holder[field]);
        let reference = file["file_id"].as_str()?.to_owned();
        let name = file["file_name"].as_str().unwrap_or(unnamed).to_owned();
        Some(Attachment { kind, name, size: file["file_size"].as_u64(), reference, quoted: false })
    })
}

pub(super) fn coordinates(location: &Value) -> String {
    format!("latitude {}, longitude {}", location["latitude"], location["longitude"])
}

/// A label, followed by the address behind it if that differs.
pub(super) fn with_target(label: String, target: &Value) -> String {
    match target.as_str() {
        Some(target) if target != label => format!("{label} ({target})"),
        _ => label,
    }
}
