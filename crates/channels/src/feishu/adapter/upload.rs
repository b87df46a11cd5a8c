//! Uploading a file as a picture, a voice note or a plain file.

use reqwest::Method;
use reqwest::multipart::Form;
use serde_json::{Value, json};

use super::api::Api;
use crate::transport::http::file_part;
use crate::transport::opus;
use crate::{Error, Upload};

pub(super) const MAX_BYTES: u64 = 30_000_000;
const MAX_PICTURE_BYTES: u64 = 10_000_000;

/// Returns the type and the content of the message that shows the file.
pub(super) async fn upload(api: &Api, file: &Upload<'_>) -> Result<(&'static str, Value), Error> {
    file.refuse_if_empty("Feishu")?;
    let is_picture = matches!(file.extension().as_str(), "png" | "jpg" | "jpeg" | "gif" | "webp" | "bmp");
    if is_picture && file.size() <= MAX_PICTURE_BYTES {
        match post(api, file, "image", &[("image_type", "message")]).await {
            // Feishu refuses a picture that is damaged or has too many pixels, but takes it as a file.
            Err(Error::Refused(_) | Error::TooLarge) => {}
            result => return result.map(|content| ("image", content)),
        }
    }
    let Some(duration) = opus::duration(file, MAX_BYTES).await else {
        return Ok((
            "file",
            post(api, file, "file", &[("file_type", "stream"), ("file_name", file.name)]).await?,
        ));
    };
    let millis = duration.as_millis().to_string();
    let fields = [("file_type", "opus"), ("file_name", file.name), ("duration", millis.as_str())];
    Ok(("audio", post(api, file, "file", &fields).await?))
}

/// `kind` is `image` or `file`. The route, the form's field and the answer's key are all named after it.
async fn post(
    api: &Api,
    file: &Upload<'_>,
    kind: &'static str,
    fields: &[(&str, &str)],
) -> Result<Value, Error> {
    let (route, key) = (format!("{kind}s"), format!("{kind}_key"));
    let request = || {
        let form = fields
            .iter()
            .fold(Form::new(), |form, &(name, value)| form.text(name.to_owned(), value.to_owned()));
        api.request(Method::POST, &["im", "v1", route.as_str()]).multipart(form.part(kind, file_part(file)))
    };
    let stored = api.upload(request).await?["data"][&key].take();
    Ok(json!({key: stored}))
}
