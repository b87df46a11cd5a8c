//! The Graph API's routes for one business number.

use reqwest::Url;
use reqwest::multipart::Form;
use serde_json::Value;

use super::failure::Failure;
use crate::translate::{number_of, parse_id};
use crate::transport::http::{CALL_DEADLINE, Http, Reply, checked_token, file_part};
use crate::{Endpoint, Error, Upload};

const ORIGIN: &str = "https://graph.facebook.com";
/// Meta retires a version after about two years.
const VERSION: &str = "v26.0";
const INVALID_PARAMETER: u64 = 100;

/// What Meta answered. Getting no answer from Meta is an [`Error`] around this.
type Answer = Result<Value, Failure>;

pub(super) struct Api {
    http: Http,
    token: String,
    pub(super) number_id: String,
}

impl Api {
    pub(super) fn new(token: &str, number_id: &str, endpoint: Endpoint) -> Result<Self, Error> {
        let number_id = number_id.trim();
        if !number_id.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(wrong_number_id());
        }
        let token = checked_token("access_token", token)?;
        Ok(Self { http: Http::new("WhatsApp", ORIGIN, endpoint)?, token, number_id: number_id.into() })
    }

    /// The business number's own details.
    pub(super) async fn number(&self) -> Result<Value, Error> {
        self.get(&self.number_id).await?.map_err(|failure| match failure.code {
            INVALID_PARAMETER => wrong_number_id(),
            _ => failure.into(),
        })
    }

    pub(super) async fn post_message(&self, mut body: Value) -> Result<Answer, Error> {
        body["messaging_product"] = "whatsapp".into();
        let request = self.http.client.post(self.url(&format!("{}/messages", self.number_id))).json(&body);
        self.answer(&self.http.fetch(request.bearer_auth(&self.token), CALL_DEADLINE).await?)
    }

    /// Returns the media id.
    pub(super) async fn upload(&self, file: &Upload<'_>, media_type: &'static str) -> Result<String, Error> {
        let content = file_part(file).mime_str(media_type).map_err(|error| self.http.failure(error))?;
        let form =
            Form::new().text("messaging_product", "whatsapp").text("type", media_type).part("file", content);
        let request = self.http.client.post(self.url(&format!("{}/media", self.number_id))).multipart(form);
        let media = self.answer(&self.http.upload(request.bearer_auth(&self.token)).await?)??;
        media["id"]
            .as_str()
            .map(Into::into)
            .ok_or_else(|| Error::Refused("WhatsApp gave the file no id".into()))
    }

    pub(super) async fn download(&self, media_id: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let media = self.get(&parse_id::<u128>(media_id)?.to_string()).await??;
        if number_of(&media["file_size"]).is_some_and(|size| size > max_bytes) {
            return Err(Error::TooLarge);
        }
        // The token goes with the request, so it must be encrypted unless `base_url` is not.
        let url = media["url"].as_str().and_then(|url| Url::parse(url).ok());
        let url = url.filter(|url| ["https", self.http.origin.scheme()].contains(&url.scheme()));
        let url = url.ok_or_else(|| Error::Refused("WhatsApp gave no HTTPS address for the file".into()))?;
        match self.http.download(self.http.client.get(url).bearer_auth(&self.token), max_bytes).await {
            // The address soon expires, and the next attempt asks for a new one.
            Err(Error::Refused(why)) => Err(Error::Outage(why)),
            other => other.map(|reply| reply.body),
        }
    }

    async fn get(&self, node: &str) -> Result<Answer, Error> {
        let request = self.http.client.get(self.url(node)).bearer_auth(&self.token);
        self.answer(&self.http.fetch(request, CALL_DEADLINE).await?)
    }

    fn url(&self, route: &str) -> String {
        format!("{}{VERSION}/{route}", self.http.origin)
    }

    fn answer(&self, reply: &Reply) -> Result<Answer, Error> {
        if reply.status.is_success() {
            return reply.json().map(Ok);
        }
        let body: Value = reply.json().unwrap_or_default();
        if !body["error"]["code"].is_u64() {
            return Err(reply.status_error());
        }
        let mut failure = Failure::read(&body["error"]);
        // Meta may quote the token that it refuses.
        failure.reason = failure.reason.replace(&self.token, "...");
        Ok(Err(failure))
    }
}

fn wrong_number_id() -> Error {
    Error::TokenRejected(
        "it has no number with this phone_number_id; copy the id from API Setup, not the phone number".into(),
    )
}
