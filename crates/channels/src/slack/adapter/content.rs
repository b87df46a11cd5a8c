//! What a person sees in a Slack message, as text, quotes and files.

use serde::Deserialize;
use serde_json::Value;

use super::blocks;
use super::text::as_typed;
use crate::translate::{fileless, items, lines, quoted_file};
use crate::{Attachment, AttachmentKind, Quote};

/// Begins the reference of a file of which only the id is known.
const FILE_ID: &str = "id:";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Content {
    pub(super) text: String,
    blocks: Value,
    attachments: Value,
    files: Vec<File>,
}

#[derive(Deserialize)]
pub(super) struct File {
    id: Option<String>,
    name: Option<String>,
    size: Option<u64>,
    subtype: Option<String>,
    file_access: Option<String>,
    #[serde(default)]
    is_external: bool,
    url_private: Option<String>,
    url_private_download: Option<String>,
}

impl Content {
    /// What the author put in beside the text, such as a pasted table.
    pub(super) fn pasted(&self, bot_id: &str) -> String {
        let tables = items(&self.attachments).iter().filter(|each| is_pasted(each)).map(blocks::attachment);
        as_typed(&lines([blocks::beyond(&self.text, &self.blocks)].into_iter().chain(tables)), bot_id).0
    }

    /// Shared messages, link previews and cards, which are other people's words.
    pub(super) fn quotes(&self, bot_id: &str) -> Vec<Quote> {
        let quotes = items(&self.attachments).iter().filter(|each| !is_pasted(each)).map(|each| Quote {
            forwarded: each["is_share"] == true || each["is_msg_unfurl"] == true,
            author: each["author_name"].as_str().or(each["service_name"].as_str()).map(str::to_owned),
            text: as_typed(&blocks::attachment(each), bot_id).0,
        });
        quotes.collect()
    }

    /// Everything but the files, for a message that is itself quoted.
    pub(super) fn all_text(&self, bot_id: &str) -> String {
        let quotes = self.quotes(bot_id).into_iter().map(|quote| quote.text);
        lines([as_typed(&self.text, bot_id).0, self.pasted(bot_id)].into_iter().chain(quotes))
    }

    /// Its own files, and those of the messages that it shares.
    pub(super) fn files(self) -> Vec<Attachment> {
        let shared = items(&self.attachments).iter().flat_map(|each| items(&each["files"]));
        let shared = shared.filter_map(|file| File::deserialize(file).ok());
        self.files
            .into_iter()
            .map(File::attachment)
            .chain(shared.map(File::attachment).map(quoted_file))
            .collect()
    }
}

/// Slack puts pasted cells in an attachment that holds only tables and comes from no other place.
fn is_pasted(attachment: &Value) -> bool {
    let blocks = items(&attachment["blocks"]);
    let has_source = ["is_share", "is_msg_unfurl", "is_app_unfurl", "from_url", "app_unfurl_url"]
        .iter()
        .any(|key| attachment[key] == true || attachment[key].is_string());
    !has_source && !blocks.is_empty() && blocks.iter().all(|block| block["type"] == "table")
}

impl File {
    pub(super) fn attachment(self) -> Attachment {
        let name = self.name.unwrap_or_default();
        // In a channel that is shared with another workspace, an event has only the file's id.
        let stub = self.id.filter(|_| self.file_access.as_deref() == Some("check_file_info"));
        let url = self.url_private_download.or(self.url_private).filter(|_| !self.is_external);
        let Some(reference) = url.or(stub.map(|id| format!("{FILE_ID}{id}"))) else {
            return fileless(AttachmentKind::Other, &name);
        };
        let is_voice = self.subtype.as_deref() == Some("slack_audio");
        let kind = if is_voice { AttachmentKind::Voice } else { AttachmentKind::File };
        Attachment { kind, name, size: self.size, reference, quoted: false }
    }
}

/// The file's id, if it has yet to be looked up.
pub(super) fn stub_id(reference: &str) -> Option<&str> {
    reference.strip_prefix(FILE_ID)
}
