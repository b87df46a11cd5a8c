//! slack-morphism's client on our HTTP client, which has the deadlines and the proxy that its own lacks.

use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::multipart::{Form, Part};
use reqwest::{Body, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use slack_morphism::errors::{SlackClientError, SlackClientSystemError};
use slack_morphism::multipart_form::FileMultipartData;
use slack_morphism::prelude::*;

use super::limits::{Call, Limits};
use crate::transport::http::{CALL_DEADLINE, Http, Reply, checked_token};
use crate::{Endpoint, Error, Upload};

pub(super) const SCOPE_REMEDY: &str = "add what is missing under OAuth & Permissions, and reinstall the app";
const BOT_REMEDY: &str = "bot_token must be the xoxb- token under OAuth & Permissions";
const APP_REMEDY: &str = "app_token must be an xapp- token with connections:write, from Basic Information, and Socket Mode must be on";

pub(super) struct Api {
    client: SlackClient<Connector>,
    bot_token: SlackApiToken,
    app_token: SlackApiToken,
}

pub(super) struct Connector {
    http: Http,
    limits: Mutex<Limits>,
}

#[derive(Deserialize)]
struct Outcome {
    ok: bool,
    #[serde(default)]
    error: String,
    needed: Option<String>,
}

impl Api {
    pub(super) fn new(bot_token: &str, app_token: &str, endpoint: Endpoint) -> Result<Self, Error> {
        let http = Http::new("Slack", "https://slack.com", endpoint)?;
        Ok(Self {
            client: SlackClient::new(Connector { http, limits: Mutex::default() }),
            bot_token: SlackApiToken::new(checked_token("bot_token", bot_token)?.into()),
            app_token: SlackApiToken::new(checked_token("app_token", app_token)?.into()),
        })
    }

    pub(super) fn bot(&self) -> SlackClientSession<'_, Connector> {
        self.client.open_session(&self.bot_token)
    }

    pub(super) async fn post<T: DeserializeOwned + Send>(
        &self,
        method: &str,
        request: &(impl Serialize + Send + Sync),
    ) -> Result<T, Error> {
        self.bot().http_session_api.http_post(method, request, None).await.map_err(sorted)
    }

    pub(super) async fn get<T: DeserializeOwned + Send>(
        &self,
        method: &str,
        query: &[(&str, &str)],
    ) -> Result<T, Error> {
        let http = self.http();
        let request = http.client.get(format!("{}api/{method}", http.origin)).query(query);
        self.client.http_api.connector.call(authorised(request, Some(&self.bot_token))).await.map_err(sorted)
    }

    /// An upload URL is signed, so it gets no token.
    pub(super) async fn upload(&self, url: Url, file: &Upload<'_>) -> Result<(), Error> {
        let request = self.http().client.post(url).header(CONTENT_TYPE, "application/octet-stream");
        let request = request.header(CONTENT_LENGTH, file.size()).body(Body::wrap_stream(file.chunks()));
        let reply = self.http().upload(request).await?;
        if reply.status.is_success() { Ok(()) } else { Err(failure(&reply)) }
    }

    /// A URL that opens one socket. It is as secret as a token.
    pub(super) async fn socket_url(&self) -> Result<Url, Error> {
        let session = self.client.open_session(&self.app_token);
        match session.apps_connections_open(&SlackApiAppsConnectionOpenRequest::new()).await.map_err(sorted) {
            Ok(opened) => Ok(opened.url.0),
            Err(Error::TokenRejected(why) | Error::Refused(why)) if why.starts_with("Slack answered: ") => {
                let answer = why.split(';').next().unwrap_or_default();
                Err(Error::TokenRejected(format!("{answer}; {APP_REMEDY}")))
            }
            Err(other) => Err(other),
        }
    }

    /// The bot's scopes, which only a header tells.
    pub(super) async fn scopes(&self) -> Result<Option<String>, Error> {
        let http = self.http();
        let request = http.client.post(format!("{}api/auth.test", http.origin));
        let reply = checked(http.fetch(authorised(request, Some(&self.bot_token)), CALL_DEADLINE).await?)?;
        Ok(reply.header("x-oauth-scopes").map(str::to_owned))
    }

    pub(super) async fn download(&self, url: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let http = self.http();
        let url = Url::parse(url).ok().filter(|url| may_see_token(url, &http.origin));
        let url = url.ok_or_else(|| Error::Refused("the file is not kept by Slack".into()))?;
        let named_as_page = url.path().to_ascii_lowercase().contains(".htm");
        let reply = http.download(authorised(http.client.get(url), Some(&self.bot_token)), max_bytes).await?;
        // Where the token is not good enough, Slack answers 200 with its sign-in page.
        let is_page = reply.header("content-type").is_some_and(|kind| kind.starts_with("text/html"));
        if is_page && !named_as_page && reply.header("content-disposition").is_none() {
            return Err(Error::Refused(format!("Slack wants the scope files:read; {SCOPE_REMEDY}")));
        }
        Ok(reply.body)
    }

    pub(super) fn http(&self) -> &Http {
        &self.client.http_api.connector.http
    }
}

/// A file's URL can be chosen by whoever shares it.
fn may_see_token(url: &Url, origin: &Url) -> bool {
    let is_file_host = |host: &str| matches!(host, "files.slack.com" | "files-origin.slack.com");
    url.origin() == origin.origin() || (url.scheme() == "https" && url.host_str().is_some_and(is_file_host))
}

fn authorised(request: RequestBuilder, token: Option<&SlackApiToken>) -> RequestBuilder {
    match token {
        Some(token) => request.bearer_auth(&token.token_value.0),
        None => request,
    }
}

/// No limit of Slack's covers all that is sent to all chats.
fn failure(reply: &Reply) -> Error {
    if reply.status.as_u16() == 429 { reply.rate_limit(None, false) } else { reply.status_error() }
}

fn checked(reply: Reply) -> Result<Reply, Error> {
    if !reply.status.is_success() {
        return Err(failure(&reply));
    }
    let Outcome { ok: false, error, needed } = reply.json()? else { return Ok(reply) };
    let why = format!("Slack answered: {error}");
    Err(match error.as_str() {
        "invalid_auth"
        | "not_authed"
        | "token_revoked"
        | "token_expired"
        | "account_inactive"
        | "not_allowed_token_type" => Error::TokenRejected(format!("{why}; {BOT_REMEDY}")),
        // One missing scope must not stop what the others allow.
        "missing_scope" => Error::Refused(format!("{why} {}; {SCOPE_REMEDY}", needed.unwrap_or_default())),
        "ratelimited" | "rate_limited" => reply.rate_limit(None, false),
        "internal_error"
        | "fatal_error"
        | "service_unavailable"
        | "request_timeout"
        | "team_added_to_org" => Error::Outage(why),
        "invalid_blocks" | "invalid_blocks_format" | "msg_blocks_too_long" | "msg_too_long" => {
            Error::BadMarkup(why)
        }
        "message_not_found" => Error::MessageGone,
        "file_upload_size_restricted" => Error::TooLarge,
        _ => Error::Refused(why),
    })
}

fn wrapped(error: Error) -> SlackClientError {
    SlackClientError::SystemError(SlackClientSystemError::new().with_cause(Box::new(error)))
}

/// Takes back the error that the connector passed through slack-morphism.
pub(super) fn sorted(error: SlackClientError) -> Error {
    let ours = match error {
        SlackClientError::SystemError(error) => error.cause.and_then(|cause| cause.downcast().ok()),
        _ => None,
    };
    ours.map_or_else(|| Error::Refused("no request to Slack can be made".into()), |error| *error)
}

impl Connector {
    fn call<'a, T: DeserializeOwned + Send + 'a>(
        &'a self,
        request: RequestBuilder,
    ) -> BoxFuture<'a, ClientResult<T>> {
        async move { self.fetch(request).await.and_then(|reply| reply.json()).map_err(wrapped) }.boxed()
    }

    async fn fetch(&self, request: RequestBuilder) -> Result<Reply, Error> {
        let (client, request) = request.build_split();
        let request = request.map_err(|error| self.http.failure(error))?;
        let method = request.url().path().rsplit('/').next().unwrap_or_default();
        let call = Call::new(method, request.body().and_then(Body::as_bytes).unwrap_or_default());
        // Checked after the wait for a slot, since a limit may have begun meanwhile.
        let _slot = self.http.call_slot().await;
        self.limits().check(&call)?;
        let request = RequestBuilder::from_parts(client, request);
        let outcome = self.http.fetch_now(request, CALL_DEADLINE).await.and_then(checked);
        match &outcome {
            Ok(_) => self.limits().record_success(call),
            Err(Error::RateLimited { wait, .. }) => self.limits().record_refusal(call, *wait),
            Err(_) => {}
        }
        outcome
    }

    fn limits(&self) -> MutexGuard<'_, Limits> {
        self.limits.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SlackClientHttpConnector for Connector {
    fn create_method_uri_path(&self, method: &str) -> ClientResult<Url> {
        Ok(format!("{}api/{method}", self.http.origin).parse()?)
    }

    fn http_get_uri<'a, RS>(
        &'a self,
        url: Url,
        context: SlackClientApiCallContext<'a>,
    ) -> BoxFuture<'a, ClientResult<RS>>
    where
        RS: for<'de> Deserialize<'de> + Send + 'a,
    {
        self.call(authorised(self.http.client.get(url), context.token))
    }

    fn http_get_with_client_secret<'a, RS>(
        &'a self,
        url: Url,
        id: &'a SlackClientId,
        secret: &'a SlackClientSecret,
    ) -> BoxFuture<'a, ClientResult<RS>>
    where
        RS: for<'de> Deserialize<'de> + Send + 'a,
    {
        self.call(self.http.client.get(url).basic_auth(&id.0, Some(&secret.0)))
    }

    fn http_post_uri<'a, RQ, RS>(
        &'a self,
        url: Url,
        body: &'a RQ,
        context: SlackClientApiCallContext<'a>,
    ) -> BoxFuture<'a, ClientResult<RS>>
    where
        RQ: Serialize + Send + Sync,
        RS: for<'de> Deserialize<'de> + Send + 'a,
    {
        let request = self.http.client.post(url).header(CONTENT_TYPE, "application/json; charset=utf-8");
        self.call(authorised(request.json(body), context.token))
    }

    fn http_post_uri_multipart_form<'a, 'p, RS, PT, TS>(
        &'a self,
        url: Url,
        file: Option<FileMultipartData<'p>>,
        fields: &'p PT,
        context: SlackClientApiCallContext<'a>,
    ) -> BoxFuture<'a, ClientResult<RS>>
    where
        RS: for<'de> Deserialize<'de> + Send + 'a,
        PT: IntoIterator<Item = (&'p str, Option<TS>)> + Clone,
        TS: AsRef<str> + 'p + Send,
    {
        let given = fields.clone().into_iter().filter_map(|(name, value)| Some((name, value?)));
        let mut form = given
            .fold(Form::new(), |form, (name, value)| form.text(name.to_owned(), value.as_ref().to_owned()));
        if let Some(file) = file {
            form = form.part("file", Part::bytes(file.data.to_vec()).file_name(file.name));
        }
        self.call(authorised(self.http.client.post(url).multipart(form), context.token))
    }

    /// Files go through [`Api::upload`], which does not hold them in memory.
    fn http_post_uri_binary<'a, 'p, RS>(
        &'a self,
        _url: Url,
        _content_type: String,
        _data: &'a [u8],
        _context: SlackClientApiCallContext<'a>,
    ) -> BoxFuture<'a, ClientResult<RS>>
    where
        RS: for<'de> Deserialize<'de> + Send + 'a,
    {
        std::future::ready(Err(wrapped(Error::Refused("a file must be streamed to Slack".into())))).boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::http::tests::reply;

    #[test]
    fn failures_are_sorted_by_what_to_do_next() {
        let error = |code: &str| {
            sorted(wrapped(
                checked(reply(200, &format!(r#"{{"ok": false, "error": "{code}"}}"#))).err().unwrap(),
            ))
        };
        assert!(matches!(error("token_revoked"), Error::TokenRejected(_)));
        assert!(matches!(error("ratelimited"), Error::RateLimited { all_chats: false, .. }));
        assert!(matches!(error("internal_error"), Error::Outage(_)));
        assert!(matches!(error("invalid_blocks"), Error::BadMarkup(_)));
        assert!(matches!(error("not_in_channel"), Error::Refused(_)));
        assert_eq!(error("message_not_found"), Error::MessageGone);
    }

    #[test]
    fn the_token_goes_only_to_slack_or_the_base_url() {
        let origin = Url::parse("http://127.0.0.1:81").unwrap();
        let allowed = |url| may_see_token(&Url::parse(url).unwrap(), &origin);
        assert!(allowed("https://files.slack.com/a") && allowed("http://127.0.0.1:81/a"));
        for url in [
            "http://files.slack.com/a",
            "https://files.slack.com.example.test/a",
            "https://files.slack.com@example.test/a",
            "http://127.0.0.1:82/a",
        ] {
            assert!(!allowed(url), "{url}");
        }
    }
}
