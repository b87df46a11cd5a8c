//! The images that a model is shown. The history keeps their paths, and the workspace their bytes.

use async_trait::async_trait;

use super::agent::Agent;
use crate::budget;
use crate::history::Entry;
use crate::models::{Image, ImageSource, Images};
use crate::store::{Place, Turn};

/// Five megabytes in base64, the most that every provider takes.
const MAX_BYTES: usize = 3_750_000;
/// How many images of earlier turns are shown. All of the newest turn's are, up to `MAX_SHOWN`.
const MAX_EARLIER: usize = 3;
const MAX_SHOWN: usize = 10;

/// The media type of an image that a model can be shown, judged by its content.
pub(super) fn showable_image(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        _ if bytes.len() > MAX_BYTES => None,
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// The images of a history that go with its requests.
pub(super) struct ShownImages<'a> {
    agent: &'a Agent,
    turn: &'a Turn,
    paths: Vec<&'a String>,
}

impl<'a> ShownImages<'a> {
    pub(super) fn of(agent: &'a Agent, turn: &'a Turn, history: &'a [Entry]) -> Self {
        let newest = history
            .iter()
            .rfind(|entry| matches!(entry, Entry::User { .. }))
            .map_or(0, |entry| entry.images().len());
        // Another speaker's path would name a different file in this sender's workspace, perhaps a private one.
        let mixes_workspaces = agent.config.agent.workspace_per_user && turn.place != Place::Direct;
        let shown = newest.clamp(if mixes_workspaces { 0 } else { MAX_EARLIER }, MAX_SHOWN);
        Self { agent, turn, paths: history.iter().flat_map(Entry::images).rev().take(shown).collect() }
    }
}

#[async_trait]
impl ImageSource for ShownImages<'_> {
    async fn load(&self) -> Images {
        if self.paths.is_empty() {
            return Images::default();
        }
        // Sizes are not known yet. One image at a time is in transit, which from a worker takes several copies.
        let in_transit = if self.agent.config.worker.url.is_some() { 4 } else { 1 };
        let reservation = budget::reserve((self.paths.len() + in_transit) * MAX_BYTES).await;
        let reader = self.agent.gate.workspaces.unjudged_reader(&self.turn.sender);
        let mut images = Vec::new();
        for &path in &self.paths {
            if let Ok(bytes) = reader.load(path, MAX_BYTES as u64).await
                && let Some(media_type) = showable_image(&bytes)
            {
                images.push(Image { path: path.clone(), media_type, bytes });
            }
        }
        Images::new(images, reservation)
    }
}
