//! An access token that expires. It is fetched on first use, and all calls share it.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::Error;

/// How long before its end a token is renewed. Some platforms give out the old one until its last minute.
const RENEWAL_MARGIN: Duration = Duration::from_secs(45);
const LONGEST_LIFETIME: Duration = Duration::from_hours(24);

#[derive(Default)]
pub(crate) struct AccessToken(Mutex<Option<Current>>);

struct Current {
    token: String,
    renew_at: Instant,
}

impl AccessToken {
    /// Makes `call` with a current token. `fetch` gets a new token and its lifetime.
    ///
    /// `call` reports a stale token as [`Error::TokenRejected`], and is then repeated once with a new one. Only
    /// `fetch` can show that the app's secret is wrong, so a second rejection becomes an outage.
    pub(crate) async fn call<T, Fetch, Call>(
        &self,
        fetch: impl Fn() -> Fetch,
        call: impl Fn(String) -> Call,
    ) -> Result<T, Error>
    where
        Fetch: Future<Output = Result<(String, Duration), Error>>,
        Call: Future<Output = Result<T, Error>>,
    {
        let token = self.get(&fetch).await?;
        match call(token.clone()).await {
            Err(Error::TokenRejected(_)) => self.discard(&token).await,
            other => return other,
        }
        call(self.get(&fetch).await?).await.map_err(|error| match error {
            Error::TokenRejected(why) => Error::Outage(format!("a new access token was refused too: {why}")),
            other => other,
        })
    }

    /// Callers that come during a fetch wait for its token.
    pub(crate) async fn get<Fetch>(&self, fetch: impl Fn() -> Fetch) -> Result<String, Error>
    where
        Fetch: Future<Output = Result<(String, Duration), Error>>,
    {
        let mut current = self.0.lock().await;
        if let Some(current) = current.as_ref().filter(|current| Instant::now() < current.renew_at) {
            return Ok(current.token.clone());
        }
        let (token, lifetime) = fetch().await?;
        let lifetime = lifetime.min(LONGEST_LIFETIME);
        let renew_at = Instant::now() + (lifetime - RENEWAL_MARGIN.min(lifetime / 2));
        *current = Some(Current { token: token.clone(), renew_at });
        Ok(token)
    }

    /// Forgets a stale token, unless another call has replaced it already.
    pub(crate) async fn discard(&self, stale: &str) {
        self.0.lock().await.take_if(|current| current.token == stale);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::{Ready, ready};

    use super::*;

    /// Gives out the tokens "1", "2" and so on.
    fn issuer(seconds: u64) -> impl Fn() -> Ready<Result<(String, Duration), Error>> {
        let count = Cell::new(0);
        move || {
            count.set(count.get() + 1);
            ready(Ok((count.get().to_string(), Duration::from_secs(seconds))))
        }
    }

    #[tokio::test]
    async fn a_token_is_kept_until_it_ends() {
        for (seconds, second_token) in [(u64::MAX, "1"), (0, "2")] {
            let (token, fetch) = (AccessToken::default(), issuer(seconds));
            assert_eq!(token.get(&fetch).await.unwrap(), "1");
            assert_eq!(token.get(&fetch).await.unwrap(), second_token);
        }
    }

    #[tokio::test]
    async fn a_stale_token_is_renewed_once() {
        let (token, fetch) = (AccessToken::default(), issuer(7200));
        let accepting = |good: &'static str| {
            move |given: String| {
                ready(if given == good { Ok(()) } else { Err(Error::TokenRejected("stale".into())) })
            }
        };
        assert_eq!(token.call(&fetch, accepting("2")).await, Ok(()));
        token.discard("1").await;
        assert!(matches!(token.call(&fetch, accepting("4")).await, Err(Error::Outage(_))));
        assert_eq!(token.get(&fetch).await.unwrap(), "3");
    }
}
