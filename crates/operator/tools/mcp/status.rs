//! How a server is doing, for its owner.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct ServerStatus {
    pub(crate) name: String,
    /// `starting`, `running` or `down`.
    pub(crate) state: String,
    /// How many tools it last listed.
    pub(crate) tools: usize,
    /// Why it is down. It completes a sentence that begins with the server.
    pub(crate) error: Option<String>,
}
