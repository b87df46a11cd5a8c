//! Requests from platforms that call the bot. The caller runs the server, and the adapter reads each request.

use crate::Event;

/// A request to `/webhook/NAME`. Anyone may have sent it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WebhookRequest<'a> {
    /// `GET` or `POST`.
    pub(crate) method: &'a str,
    /// Exactly as it arrived, for checking its signature.
    pub(crate) body: &'a [u8],
    headers: &'a [(&'a str, &'a str)],
    query: &'a [(&'a str, &'a str)],
}

impl<'a> WebhookRequest<'a> {
    /// The names and values in `query` are already decoded.
    pub fn new(
        method: &'a str,
        headers: &'a [(&'a str, &'a str)],
        query: &'a [(&'a str, &'a str)],
        body: &'a [u8],
    ) -> Self {
        Self { method, body, headers, query }
    }

    /// Empty if the header is missing.
    pub(crate) fn header(&self, name: &str) -> &'a str {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    /// Empty if the query lacks the parameter.
    pub(crate) fn parameter(&self, name: &str) -> &'a str {
        self.query.iter().find(|(key, _)| *key == name).map_or("", |(_, value)| value)
    }
}

/// What a request turned out to be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Webhook {
    /// It is from the platform, and is acknowledged once these events are stored. There may be none.
    Events(Vec<Event>),
    /// The platform is checking the address, and wants this text back.
    Challenge(String),
    /// Its signature or token is wrong or missing.
    Unauthorized,
    /// Its signature is right, but its body cannot be read.
    Malformed,
}
