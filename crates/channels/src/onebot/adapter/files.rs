//! Incoming files. A path in an event is on the implementation's own disk, so it is never opened.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::link::Link;
use super::segments::word;
use crate::translate::number_of;
use crate::transport::http::{Http, TRANSFER_DEADLINE};
use crate::{Attachment, AttachmentKind, Error};

/// How to get a file. Its JSON is the attachment's reference.
#[derive(Serialize, Deserialize)]
enum Source {
    Url(String),
    Voice(String),
    /// A picture or a video.
    Media(String),
    File {
        id: String,
        group: Option<String>,
    },
}

pub(super) fn attachment(segment: &str, data: &Value, group: Option<&str>) -> Attachment {
    let file = word(&data["file"]).unwrap_or_default();
    let name = word(&data["name"]).unwrap_or_else(|| file.clone());
    let size = number_of(&data["file_size"]);
    let (kind, name, size, source) = match (segment, web_address(data)) {
        // The address leads to SILK, which transcribers cannot read.
        ("record", _) => (AttachmentKind::Voice, "voice.mp3".into(), None, Source::Voice(file)),
        (_, Some(url)) => (AttachmentKind::File, name, size, Source::Url(url)),
        ("file", None) => {
            let id = word(&data["file_id"]).unwrap_or(file);
            (AttachmentKind::File, name, size, Source::File { id, group: group.map(str::to_owned) })
        }
        (_, None) => (AttachmentKind::File, name, size, Source::Media(file)),
    };
    Attachment { kind, name, size, reference: json!(source).to_string(), quoted: false }
}

pub(super) async fn download(
    link: &Link,
    http: &Http,
    reference: &str,
    max_bytes: u64,
) -> Result<Vec<u8>, Error> {
    let unusable = || Error::Refused("OneBot gave neither the file nor a web address for it".into());
    let ask = |action, params| link.call(action, params, TRANSFER_DEADLINE);
    let found = match serde_json::from_str(reference).map_err(|_| unusable())? {
        Source::Url(url) => json!({"url": url}),
        Source::Voice(file) => ask("get_record", json!({"file": file, "out_format": "mp3"})).await?,
        Source::Media(file) => ask("get_file", json!({"file": file})).await?,
        Source::File { id, group: None } => ask("get_private_file_url", json!({"file_id": id})).await?,
        Source::File { id, group } => {
            ask("get_group_file_url", json!({"file_id": id, "group_id": group})).await?
        }
    };
    if let Some(encoded) = found["base64"].as_str().filter(|encoded| !encoded.is_empty()) {
        let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| unusable())?;
        return if bytes.len() as u64 > max_bytes { Err(Error::TooLarge) } else { Ok(bytes) };
    }
    let request = http.client.get(web_address(&found).ok_or_else(unusable)?);
    Ok(http.download(request, max_bytes).await?.body)
}

fn web_address(data: &Value) -> Option<String> {
    word(&data["url"]).filter(|url| url.starts_with("https://") || url.starts_with("http://"))
}
