//! The images that a model is shown. The history keeps their paths, and the workspace their bytes.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Agent;
use crate::history::Entry;
use crate::models::Image;
use crate::store::{Place, Turn};
use crate::tools::{Outcome, Plan};

/// Five megabytes in base64, the most that every provider takes.
const MAX_BYTES: usize = 3_750_000;
/// Of earlier turns; the newest turn's are all shown, up to `MAX_SHOWN`.
const MAX_EARLIER: usize = 3;
const MAX_SHOWN: usize = 10;

/// The media type of an image that a model can be shown, judged by its content.
pub(crate) fn showable_image(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        _ if bytes.len() > MAX_BYTES => None,
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

pub(super) async fn load(agent: &Agent, turn: &Turn, history: &[Entry]) -> HashMap<String, Image> {
    let newest = history
        .iter()
        .rfind(|entry| matches!(entry, Entry::User { .. }))
        .map_or(0, |entry| entry.images().len());
    // Another speaker's path would name a different file in this sender's workspace, perhaps a private one.
    let mixes_workspaces = agent.config.agent.workspace_per_user && turn.place != Place::Direct;
    let shown = newest.clamp(if mixes_workspaces { 0 } else { MAX_EARLIER }, MAX_SHOWN);
    let paths = history.iter().flat_map(Entry::images).rev().take(shown);
    let mut images = HashMap::new();
    for path in paths.cloned().collect::<Vec<_>>() {
        let plan = Plan::Load { path: path.clone(), max_bytes: MAX_BYTES as u64 };
        if let Ok(Outcome::Bytes(bytes)) = agent.gate.errand(&turn.sender, &plan).await
            && let Some(media_type) = showable_image(&bytes)
        {
            images.insert(path, Image { media_type, base64: BASE64_STANDARD.encode(bytes) });
        }
    }
    images
}
