//! Calling the bot's webhook, for a [`super::Wire`] whose frames are [`Frame::Webhook`].

use std::sync::Weak;
use std::time::{Duration, UNIX_EPOCH};

use ring::hmac::{HMAC_SHA256, Key, sign};
use tokio::runtime::Builder;
use tokio::time::{sleep, timeout};

use super::super::wait::{Watched, patience};
use super::{Frame, Stage};

const PAUSE: Duration = Duration::from_millis(100);

pub(super) fn hmac(secret: &str, body: &[u8]) -> Vec<u8> {
    sign(&Key::new(HMAC_SHA256, secret.as_bytes()), body).as_ref().into()
}

pub(super) fn seconds_now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// Posts each frame to `url` until it gets a 200, in order, for as long as the stage lives.
pub(super) fn start(stage: Weak<Watched<Stage>>, url: String) {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::spawn(move || runtime.block_on(deliver(stage, url)));
}

async fn deliver(stage: Weak<Watched<Stage>>, url: String) {
    let client = reqwest::Client::builder().no_proxy().timeout(patience()).build().unwrap();
    let mut pending = None;
    while let Some(stage) = stage.upgrade() {
        let Some(Frame::Webhook { signature: (header, value), body }) = &pending else {
            pending = timeout(PAUSE, stage.when(|Stage { scene, wire }| wire.outgoing(scene))).await.ok();
            continue;
        };
        let request = client.post(&url).header("content-type", "application/json").header(*header, value);
        if request.body(body.clone()).send().await.is_ok_and(|response| response.status() == 200) {
            stage.update(|Stage { wire, .. }| wire.webhook_acknowledged());
            pending = None;
        } else {
            sleep(PAUSE).await;
        }
    }
}
