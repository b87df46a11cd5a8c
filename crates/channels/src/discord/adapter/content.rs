//! What a person sees in a Discord message, as text and files.
//!
//! Embeds, components and polls are read as loose JSON, so that a new kind of them loses no message.

use serde::Deserialize;
use serde_json::Value;

use crate::translate::{items, lines, quoted_file};
use crate::{Attachment, AttachmentKind};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Content {
    #[serde(rename = "content")]
    pub(super) text: String,
    attachments: Vec<File>,
    embeds: Value,
    components: Value,
    poll: Value,
    sticker_items: Value,
    message_snapshots: Vec<Forward>,
}

#[derive(Deserialize)]
struct Forward {
    message: Content,
}

#[derive(Deserialize)]
struct File {
    filename: String,
    size: Option<u64>,
    url: String,
    /// Only a voice note has one.
    waveform: Option<String>,
}

impl Content {
    /// Everything but the files, for a message that is quoted or forwarded.
    pub(super) fn all_text(&self) -> String {
        let stickers = self.stickers().map(|name| format!("[Sticker: {name}]"));
        let own = [self.text.clone(), self.poll(), self.embedded()];
        lines(own.into_iter().chain(stickers).chain(self.forwards().map(Self::all_text)))
    }

    /// Its own files, and those of what it forwards.
    pub(super) fn files(&self) -> Vec<Attachment> {
        let own = self.attachments.iter().map(|file| Attachment {
            kind: if file.waveform.is_some() { AttachmentKind::Voice } else { AttachmentKind::File },
            name: file.filename.clone(),
            size: file.size,
            reference: file.url.clone(),
            quoted: false,
        });
        own.chain(self.forwards().flat_map(Self::files).map(quoted_file)).collect()
    }

    pub(super) fn forwards(&self) -> impl Iterator<Item = &Self> {
        self.message_snapshots.iter().map(|forward| &forward.message)
    }

    pub(super) fn stickers(&self) -> impl Iterator<Item = &str> {
        items(&self.sticker_items).iter().map(|sticker| sticker["name"].as_str().unwrap_or_default())
    }

    pub(super) fn poll(&self) -> String {
        if self.poll.is_null() {
            return String::new();
        }
        let answers = items(&self.poll["answers"]).iter().map(|answer| {
            let mut counts = items(&self.poll["results"]["answer_counts"]).iter();
            let votes = counts.find(|count| count["id"] == answer["answer_id"]);
            let votes = votes.map(|votes| format!(" (votes: {})", votes["count"])).unwrap_or_default();
            format!("- {}{votes}", strings(&answer["poll_media"], &["/emoji/name", "/text"]).join(" "))
        });
        let question = self.poll["question"]["text"].as_str().unwrap_or_default();
        lines([format!("Poll: {question}")].into_iter().chain(answers))
    }

    /// The embeds, which include link previews, and the components.
    pub(super) fn embedded(&self) -> String {
        lines(items(&self.embeds).iter().map(embed).chain(items(&self.components).iter().map(component)))
    }
}

fn embed(embed: &Value) -> String {
    let head = strings(embed, &["/provider/name", "/author/name", "/title", "/url", "/description"]);
    let fields = items(&embed["fields"]).iter().map(|field| strings(field, &["/name", "/value"]).join(": "));
    let media = strings(embed, &["/image/url", "/thumbnail/url", "/video/url"]);
    let media = media.into_iter().map(|url| format!("[Picture or video, not shown: {url}]"));
    let foot = strings(embed, &["/footer/text", "/timestamp"]);
    lines(head.into_iter().chain(fields).chain(media).chain(foot))
}

fn component(component: &Value) -> String {
    const SEPARATOR: u64 = 14;
    let labels = strings(component, &["/label", "/placeholder", "/description", "/emoji/name", "/url"]);
    let labels = (!labels.is_empty()).then(|| format!("[{}]", labels.join(" ")));
    let media = strings(component, &["/media/url", "/file/url"]);
    let media = media.into_iter().map(|url| format!("[Picture or file, not shown: {url}]"));
    let children = ["components", "items", "options"].iter().flat_map(|key| items(&component[key]));
    let children = children.chain(component.get("accessory").filter(|accessory| accessory.is_object()));
    let own = strings(component, &["/content"]).into_iter().chain(labels).chain(media);
    let text = lines(own.chain(children.map(self::component)));
    if text.is_empty() && component["type"] != SEPARATOR {
        return "[A part that cannot be shown as text]".into();
    }
    text
}

/// The strings that `object` has at these JSON pointers.
fn strings(object: &Value, pointers: &[&str]) -> Vec<String> {
    pointers.iter().filter_map(|pointer| object.pointer(pointer)?.as_str()).map(str::to_owned).collect()
}
