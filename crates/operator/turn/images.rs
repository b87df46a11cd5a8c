//! The images that a model is shown. The history keeps their paths, and the workspace their bytes.

use async_trait::async_trait;
use operator_documents::{Kind, MAX_FILE_BYTES, MAX_IMAGE_BYTES, scale_to_fit};

use super::agent::Agent;
use crate::budget;
use crate::history::Entry;
use crate::models::{Image, ImageSource, Images};
use crate::store::{Place, Turn};

/// How many images of earlier turns are shown. All of the newest turn's are, up to `MAX_SHOWN`.
const MAX_EARLIER: usize = 3;
const MAX_SHOWN: usize = 10;

/// The images of a history that go with its requests.
pub(super) struct ShownImages<'a> {
    agent: &'a Agent,
    turn: &'a Turn,
    paths: Vec<&'a String>,
}

impl<'a> ShownImages<'a> {
    pub(super) fn of(agent: &'a Agent, turn: &'a Turn, history: &'a [Entry]) -> Self {
        let turn_start = history.iter().rposition(|entry| matches!(entry, Entry::User { .. })).unwrap_or(0);
        let newest: usize = history[turn_start..].iter().map(|entry| entry.images().len()).sum();
        // Another speaker's path would name a different file in this sender's workspace, perhaps a private one.
        let mixes_workspaces = agent.config.agent.workspace_per_user && turn.place != Place::Direct;
        let shown = newest.clamp(if mixes_workspaces { 0 } else { MAX_EARLIER }, MAX_SHOWN);
        let mut paths: Vec<_> = history.iter().flat_map(Entry::images).rev().take(shown).collect();
        paths.sort();
        paths.dedup();
        Self { agent, turn, paths }
    }
}

#[async_trait]
impl ImageSource for ShownImages<'_> {
    async fn load(&self) -> Images {
        if self.paths.is_empty() {
            return Images::default();
        }
        // Sizes are not known yet, and the buffer of the image in transit may grow to twice its size.
        let reservation = budget::reserve((self.paths.len() + 1) * MAX_IMAGE_BYTES).await;
        let reader = self.agent.gate.workspaces.unjudged_reader(&self.turn.sender);
        let mut images = Vec::new();
        for &path in &self.paths {
            if let Ok(file) = reader.open(path, MAX_FILE_BYTES).await
                && let Ok(bytes) = scale_to_fit(&file).await
                && let Some(Kind::Image(media_type)) = Kind::of(&bytes)
            {
                images.push(Image { path: path.clone(), media_type, bytes });
            }
        }
        Images::new(images, reservation)
    }
}
