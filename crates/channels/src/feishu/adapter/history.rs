//! Reading messages that were written earlier.

use reqwest::Method;
use serde_json::Value;

use super::api::Api;
use super::content::Content;
use crate::thread::with_file_names;
use crate::translate::{items, text_of};
use crate::{AttachmentKind, EarlierMessage, Error, Sender, Thread};

/// The most that one request returns.
const PAGE: &str = "50";
/// Enough for a full page of earlier messages besides the one that is being answered.
const MAX_PAGES: usize = 2;
/// Without this, a card such as the bot's own comes as a notice that asks for a newer client.
const CARDS_AS_SENT: (&str, &str) = ("card_msg_content_type", "user_card_content");

pub(super) struct History<'a> {
    pub(super) api: &'a Api,
    pub(super) bot_id: &'a str,
}

impl History<'_> {
    /// Returns the message with this id, followed by the messages that it forwards.
    pub(super) async fn message(&self, id: &str) -> Result<Vec<EarlierMessage>, Error> {
        let request = || self.api.request(Method::GET, &["im", "v1", "messages", id]).query(&[CARDS_AS_SENT]);
        let answer = self.api.call(request).await?;
        Ok(items(&answer["data"]["items"]).iter().filter_map(|item| self.read(item, id)).collect())
    }

    /// Ids have no order, so the two bounds are looked for in the list, which has the newest message first.
    pub(super) async fn thread(&self, id: &str, after: Option<&str>, before: &str) -> Result<Thread, Error> {
        let (mut listed, has_more) = self.list(id, after).await?;
        let root = listed.iter().map(|item| text_of(&item["root_id"])).find(|root| !root.is_empty());
        let root = root.map(str::to_owned);
        if let Some(at) = listed.iter().position(|item| item["message_id"] == before) {
            listed.drain(..=at);
        }
        listed.retain(|item| item["message_id"].as_str() != root.as_deref());
        let start = match root.filter(|root| after.is_none() && root != before) {
            Some(root) => match self.message(&root).await {
                Err(Error::MessageGone | Error::Refused(_)) => None,
                found => found?.into_iter().next(),
            },
            None => None,
        };
        Ok(Thread {
            start,
            messages: listed
                .iter()
                .rev()
                .filter_map(|item| self.read(item, text_of(&item["message_id"])))
                .collect(),
            has_more,
        })
    }

    /// Returns the newest messages since `after`, and whether there are more.
    async fn list(&self, thread: &str, after: Option<&str>) -> Result<(Vec<Value>, bool), Error> {
        let (mut listed, mut page_token) = (Vec::new(), None::<String>);
        for _ in 0..MAX_PAGES {
            let mut query = vec![("container_id_type", "thread"), ("container_id", thread)];
            query.extend([("sort_type", "ByCreateTimeDesc"), ("page_size", PAGE), CARDS_AS_SENT]);
            query.extend(page_token.as_deref().map(|token| ("page_token", token)));
            let request = || self.api.request(Method::GET, &["im", "v1", "messages"]).query(&query);
            let page = self.api.call(request).await?["data"].take();
            for item in items(&page["items"]) {
                if after.is_some_and(|after| item["message_id"] == after) {
                    return Ok((listed, false));
                }
                listed.push(item.clone());
            }
            if page["has_more"] != true {
                return Ok((listed, false));
            }
            page_token = Some(text_of(&page["page_token"]).to_owned());
        }
        Ok((listed, true))
    }

    /// None for a message that was recalled, and for Feishu's own notices.
    fn read(&self, item: &Value, holder: &str) -> Option<EarlierMessage> {
        if item["deleted"] == true || item["msg_type"] == "system" {
            return None;
        }
        let Content { text, mut attachments } = Content::of_fetched(item, holder);
        attachments.retain(|file| file.kind == AttachmentKind::File);
        // Here a bot goes by the id of its app.
        let author = text_of(&item["sender"]["id"]);
        let author = if author == self.api.app_id { self.bot_id } else { author };
        Some(EarlierMessage {
            id: item["message_id"].as_str()?.to_owned(),
            sender: Sender { id: author.to_owned(), username: None, display_name: None },
            is_from_bot: item["sender"]["sender_type"] == "app",
            text: with_file_names(text, &attachments),
            attachments,
        })
    }
}
