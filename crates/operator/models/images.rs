//! Images in a request. They are loaded for one attempt, and turned into base64 only as the body is sent.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Body;

use crate::budget::Reservation;
use crate::text::random_id;

/// An estimate.
pub(crate) const TOKENS_PER_IMAGE: usize = 1600;
/// A multiple of three, so that only the last piece is padded.
const PIECE_BYTES: usize = 48 << 10;

#[async_trait]
pub(crate) trait ImageSource: Sync {
    async fn load(&self) -> Images;
}

pub(crate) struct Image {
    pub(crate) path: String,
    pub(crate) media_type: &'static str,
    pub(crate) bytes: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Images {
    list: Vec<Image>,
    /// Stands on both sides of an image's index in the JSON. It is random, so no message holds it.
    marker: String,
    _reservation: Option<Reservation>,
}

/// An image as a wire format sees it.
pub(super) struct Placeholder {
    pub(super) media_type: &'static str,
    /// Goes where the image's base64 belongs.
    pub(super) data: String,
}

impl Placeholder {
    pub(super) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

impl Images {
    pub(crate) fn new(list: Vec<Image>, reservation: Reservation) -> Self {
        Self { list, marker: random_id(24), _reservation: Some(reservation) }
    }

    pub(super) fn count(&self) -> usize {
        self.list.len()
    }

    pub(super) fn placeholder(&self, path: &str) -> Option<Placeholder> {
        let index = self.list.iter().position(|image| image.path == path)?;
        Some(Placeholder {
            media_type: self.list[index].media_type,
            data: format!("{0}{index}{0}", self.marker),
        })
    }

    /// The body for `json` with its placeholders filled in, and its length. The images and their share of the budget
    /// go with the body, which the client drops as soon as it is sent.
    pub(super) fn into_body(self, json: String) -> (Body, usize) {
        if self.list.is_empty() {
            let length = json.len();
            return (json.into(), length);
        }
        let parts: Vec<_> = json.split(&self.marker).collect();
        // Each text, with the index of the image that follows it.
        let segments: Vec<(String, Option<usize>)> = parts
            .chunks(2)
            .map(|pair| (pair[0].into(), pair.get(1).and_then(|index| index.parse().ok())))
            .collect();
        let length =
            segments.iter().map(|(text, index)| text.len() + self.bytes(*index).len().div_ceil(3) * 4).sum();
        let images = Arc::new(self);
        let pieces = segments.into_iter().flat_map(move |(text, index)| {
            let (images, size) = (Arc::clone(&images), images.bytes(index).len());
            let encode =
                move |at| BASE64_STANDARD.encode(&images.bytes(index)[at..size.min(at + PIECE_BYTES)]);
            std::iter::once(text).chain((0..size).step_by(PIECE_BYTES).map(encode))
        });
        (Body::wrap_stream(futures_util::stream::iter(pieces.map(std::io::Result::Ok))), length)
    }

    fn bytes(&self, index: Option<usize>) -> &[u8] {
        index.and_then(|index| self.list.get(index)).map_or(&[], |image| &image.bytes)
    }
}
