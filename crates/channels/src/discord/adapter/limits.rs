//! Discord's rate limits: a bucket for each route, method and channel, and one limit over all of them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use serenity::http::{LightMethod, Ratelimit, RatelimitingBucket, Request};
use tokio::sync::OwnedMutexGuard;

use crate::Error;
use crate::transport::http::Reply;

/// A longer wait is left to the caller, so that each call keeps to a deadline.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Above this many buckets, those that hold nothing back are forgotten.
const MAX_BUCKETS: usize = 1024;
const REMAINING: &str = "x-ratelimit-remaining";
const RESET_AFTER: &str = "x-ratelimit-reset-after";

#[derive(Default)]
pub(super) struct Limits(Mutex<State>);

#[derive(Default)]
struct State {
    buckets: HashMap<(RatelimitingBucket, LightMethod), Arc<tokio::sync::Mutex<Ratelimit>>>,
    global_end: Option<Instant>,
}

/// Held for the length of one request, so that the next in its bucket knows what the answer said.
pub(super) struct Permit<'a> {
    limits: &'a Limits,
    bucket: OwnedMutexGuard<Ratelimit>,
    /// Without its body, since serenity puts the request in a log span.
    request: Request<'a>,
}

impl Limits {
    /// Waits until the request's bucket has room.
    pub(super) async fn permit<'a>(&'a self, request: &'a Request<'_>) -> Result<Permit<'a>, Error> {
        let (route, method) = (*request.route_ref(), *request.method_ref());
        let mut bucket = self.bucket((route.ratelimiting_bucket(), method)).lock_owned().await;
        if let Some(wait) = wait(&bucket).filter(|wait| *wait > LONGEST_PAUSE) {
            return Err(Error::RateLimited { wait, all_chats: false });
        }
        let request = Request::new(route, method);
        bucket.pre_hook(&request, &|_| {}).await;
        Ok(Permit { limits: self, bucket, request })
    }

    fn bucket(&self, key: (RatelimitingBucket, LightMethod)) -> Arc<tokio::sync::Mutex<Ratelimit>> {
        let buckets = &mut self.state().buckets;
        if buckets.len() >= MAX_BUCKETS {
            buckets
                .retain(|_, bucket| Arc::get_mut(bucket).is_none_or(|idle| wait(idle.get_mut()).is_some()));
        }
        Arc::clone(buckets.entry(key).or_default())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Permit<'_> {
    /// Fails while the limit over all routes is in force.
    pub(super) fn check_global(&self) -> Result<(), Error> {
        let wait = self.limits.state().global_end.and_then(|end| end.checked_duration_since(Instant::now()));
        wait.map_or(Ok(()), |wait| Err(Error::RateLimited { wait, all_chats: true }))
    }

    pub(super) async fn record(mut self, outcome: &Result<Reply, Error>) {
        let (remaining, reset_after) = match outcome {
            Ok(reply) => match allowance(reply) {
                Some(allowance) => allowance,
                None => return,
            },
            Err(Error::RateLimited { wait, all_chats: false }) => (0, *wait),
            Err(Error::RateLimited { wait, all_chats: true }) => {
                let mut state = self.limits.state();
                state.global_end = state.global_end.max(Some(Instant::now() + *wait));
                return;
            }
            Err(_) => return,
        };
        // `post_hook` sleeps on a 429 and panics on a negative time, so it is given checked values only.
        let response = http::Response::builder()
            .header(REMAINING, remaining)
            .header(RESET_AFTER, reset_after.as_secs_f64().to_string())
            .body("");
        if let Ok(response) = response.map(reqwest::Response::from) {
            let _ = self.bucket.post_hook(&response, &self.request, &|_| {}, false).await;
        }
    }
}

/// How many more requests the bucket takes, and when it is full again.
fn allowance(reply: &Reply) -> Option<(u32, Duration)> {
    let reset_after = Duration::try_from_secs_f64(reply.header(RESET_AFTER)?.parse().ok()?).ok()?;
    Some((reply.header(REMAINING)?.parse().ok()?, reset_after.min(Duration::from_hours(24))))
}

fn wait(bucket: &Ratelimit) -> Option<Duration> {
    bucket.reset().filter(|_| bucket.remaining() == 0)?.duration_since(SystemTime::now()).ok()
}

#[cfg(test)]
mod tests {
    use serenity::http::Route;

    use super::*;
    use crate::transport::http::tests::reply;

    fn post(channel: u64) -> Request<'static> {
        Request::new(Route::ChannelMessages { channel_id: channel.into() }, LightMethod::Post)
    }

    async fn after_an_empty_bucket(reset_after: &str) -> Limits {
        let (limits, mut answer) = (Limits::default(), reply(200, ""));
        answer.headers.insert(REMAINING, 0.into());
        answer.headers.insert(RESET_AFTER, reset_after.parse().unwrap());
        limits.permit(&post(1)).await.unwrap().record(&Ok(answer)).await;
        limits
    }

    #[tokio::test]
    async fn an_empty_bucket_holds_back_its_own_channel_only() {
        for reset_after in ["600", "1e18"] {
            let limits = after_an_empty_bucket(reset_after).await;
            assert!(matches!(
                limits.permit(&post(1)).await,
                Err(Error::RateLimited { all_chats: false, .. })
            ));
            assert!(limits.permit(&post(2)).await.is_ok());
        }
    }

    #[tokio::test]
    async fn a_time_that_makes_no_sense_is_ignored() {
        for reset_after in ["-1", "NaN", "1e300", "soon"] {
            assert!(after_an_empty_bucket(reset_after).await.permit(&post(1)).await.is_ok());
        }
    }

    #[tokio::test]
    async fn a_global_limit_holds_back_every_channel() {
        let limits = Limits::default();
        let refusal = Err(Error::RateLimited { wait: Duration::from_secs(600), all_chats: true });
        limits.permit(&post(1)).await.unwrap().record(&refusal).await;
        assert!(limits.permit(&post(2)).await.unwrap().check_global().is_err());
    }
}
