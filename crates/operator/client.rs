//! What the program's HTTP clients have in common.

use std::error::Error;
use std::time::Duration;

pub(crate) fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("operator/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(7))
        // A redirect could carry a key to another host, or a request past an address check.
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(32)
}

/// The root cause, without the URL, which may hold a secret.
pub(crate) fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "timed out".into();
    }
    let error = error.without_url();
    let root = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source()).last();
    root.map(ToString::to_string).unwrap_or_default()
}

/// At most `max_bytes` of the body, and whether there was more.
pub(crate) async fn read_capped(
    mut response: reqwest::Response,
    max_bytes: usize,
) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            body.truncate(max_bytes);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}
