//! The [`Channel`] for Slack.

mod api;
mod blocks;
mod content;
mod event;
mod limits;
mod listener;
mod text;
mod thread;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use slack_morphism::prelude::*;
use tokio::sync::OnceCell;

use self::api::{Api, sorted};
use self::content::{File, stub_id};
use super::SLACK_MANIFEST;
use crate::transport::socket::Socket;
use crate::{
    Abilities, Attachment, Button, Channel, Chat, Endpoint, Error, Finding, Identity, Inbox, Message,
    Outbound, Platform, Thread, Tone, Upload,
};

/// A Slack app. Nothing is sent until it is used.
pub fn slack(bot_token: &str, app_token: &str, endpoint: Endpoint) -> Result<Box<dyn Channel>, Error> {
    Ok(Box::new(Slack { api: Api::new(bot_token, app_token, endpoint)?, own_ids: OnceCell::new() }))
}

struct Slack {
    api: Api,
    own_ids: OnceCell<(SlackTeamId, SlackUserId)>,
}

/// Adds the one argument that slack-morphism's requests lack.
#[derive(Serialize)]
struct WithMarkup<T> {
    #[serde(flatten)]
    request: T,
    mrkdwn: bool,
}

// slack-morphism's own answers hold the whole message or user. Failing to read those after a send
// that worked would send it twice.
#[derive(Deserialize)]
struct Posted {
    ts: String,
}

#[derive(Deserialize)]
struct UserInfo {
    user: Account,
}

#[derive(Deserialize)]
struct Account {
    name: Option<String>,
    team_id: Option<SlackTeamId>,
}

#[derive(Deserialize)]
struct FileInfo {
    file: File,
}

impl Slack {
    async fn bot(&self) -> Result<Identity, Error> {
        let me = self.api.bot().auth_test().await.map_err(sorted)?;
        let _ = self.own_ids.set((me.team_id, me.user_id.clone()));
        let name = me.user.unwrap_or_else(|| me.user_id.0.clone());
        Ok(Identity { id: me.user_id.0, name, invite_url: None })
    }

    /// The bot's workspace and user.
    async fn own_ids(&self) -> Result<&(SlackTeamId, SlackUserId), Error> {
        let fetch =
            || async { self.api.bot().auth_test().await.map(|me| (me.team_id, me.user_id)).map_err(sorted) };
        self.own_ids.get_or_try_init(fetch).await
    }

    async fn file(&self, id: &str) -> Result<Attachment, Error> {
        Ok(self.api.get::<FileInfo>("files.info", &[("file", id)]).await?.file.attachment())
    }

    /// Looks up the files of which only the id is known.
    async fn fill_in(&self, files: &mut [Attachment]) -> Result<(), Error> {
        for file in files {
            if let Some(id) = stub_id(&file.reference) {
                *file = self.file(id).await?;
            }
        }
        Ok(())
    }

    /// Slack shows a bot at work only in threads.
    async fn set_status(&self, chat: &Chat, status: &str) -> Result<(), Error> {
        let Some(thread) = thread(chat) else { return Ok(()) };
        let request = SlackApiAssistantThreadsSetStatusRequest::new(channel(chat), status.into(), thread);
        self.api.bot().assistant_threads_set_status(&request).await.map(drop).map_err(sorted)
    }
}

#[async_trait]
impl Channel for Slack {
    fn platform(&self) -> Platform {
        Platform::Slack
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            has_captions: true,
            // A workspace gets about 50 edits a minute.
            edit_interval: Duration::from_millis(1200),
            typing_interval: Duration::from_secs(30),
            max_upload_bytes: 1_000_000_000,
            can_edit: true,
            has_buttons: true,
            can_read_threads: true,
            ..Abilities::TEXT_ONLY
        }
    }

    async fn identify(&self) -> Result<Identity, Error> {
        let bot = self.bot().await?;
        self.api.socket_url().await?;
        Ok(bot)
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let mut findings = Vec::from_iter(self.api.scopes().await?.as_deref().and_then(missing_scopes));
        match self.api.socket_url().await {
            Err(Error::TokenRejected(remedy)) => {
                findings.push(Finding { fatal: true, problem: "app_token opens no socket".into(), remedy });
            }
            // Slack sends an event that nobody acknowledges again, so a running gateway still gets it.
            url => findings.extend(Socket::probe(self.api.http(), &url?).await),
        }
        Ok(findings)
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), Error> {
        listener::listen(&self.api, &self.bot().await?, &*inbox).await
    }

    async fn send(&self, chat: &Chat, message: &Outbound<'_>, _key: &str) -> Result<String, Error> {
        let request = SlackApiChatPostMessageRequest::new(channel(chat), content(message))
            .opt_thread_ts(thread(chat))
            .with_unfurl_links(false)
            .with_unfurl_media(false);
        let Posted { ts } =
            self.api.post("chat.postMessage", &WithMarkup { request, mrkdwn: !message.plain }).await?;
        Ok(ts)
    }

    async fn edit(&self, chat: &Chat, id: &str, message: &Outbound<'_>) -> Result<(), Error> {
        let mut content = content(message);
        // Only an empty list is sure to remove the old buttons.
        content.blocks.get_or_insert_default();
        // Unlike a post, an edit would by default link bare names such as @channel.
        let request =
            SlackApiChatUpdateRequest::new(channel(chat), content, id.into()).with_parse("none".into());
        // A post ends the typing status. After an answer that is an edit, it would linger for two minutes.
        let end_typing = async {
            if matches!(message.tone, Tone::Answer | Tone::Failure) {
                let _ = self.set_status(chat, "").await;
            }
        };
        let request = WithMarkup { request, mrkdwn: !message.plain };
        tokio::join!(self.api.post::<IgnoredAny>("chat.update", &request), end_typing).0.map(drop)
    }

    async fn delete(&self, chat: &Chat, id: &str) -> Result<(), Error> {
        let request = SlackApiChatDeleteRequest::new(channel(chat), id.into());
        self.api.post::<IgnoredAny>("chat.delete", &request).await.map(drop)
    }

    async fn typing(&self, chat: &Chat) -> Result<(), Error> {
        self.set_status(chat, "is typing...").await
    }

    fn shows_typing(&self, chat: &Chat) -> bool {
        chat.thread.is_some()
    }

    async fn react(&self, chat: &Chat, message_id: &str) -> Result<(), Error> {
        let request = SlackApiReactionsAddRequest::new(channel(chat), "eyes".into(), message_id.into());
        match self.api.post::<IgnoredAny>("reactions.add", &request).await {
            Err(Error::Refused(why)) if why.ends_with("already_reacted") => Ok(()),
            other => other.map(drop),
        }
    }

    async fn upload(&self, chat: &Chat, file: &Upload<'_>, _key: &str) -> Result<(), Error> {
        file.refuse_if_empty("Slack")?;
        let size = usize::try_from(file.size()).map_err(|_| Error::TooLarge)?;
        let request = SlackApiFilesGetUploadUrlExternalRequest::new(file.name.into(), size);
        let ticket = self.api.bot().get_upload_url_external(&request).await.map_err(sorted)?;
        self.api.upload(ticket.upload_url.0, file).await?;
        let request =
            SlackApiFilesCompleteUploadExternalRequest::new(vec![SlackApiFilesComplete::new(ticket.file_id)])
                .with_channel_id(channel(chat))
                .opt_initial_comment(file.caption.map(text::escape))
                .opt_thread_ts(thread(chat));
        self.api.post::<IgnoredAny>("files.completeUploadExternal", &request).await.map(drop)
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        match stub_id(reference) {
            Some(id) => self.api.download(&self.file(id).await?.reference, max_bytes).await,
            None => self.api.download(reference, max_bytes).await,
        }
    }

    async fn read_thread(&self, chat: &Chat, after: Option<&str>, before: &str) -> Result<Thread, Error> {
        let (_, bot) = self.own_ids().await?;
        let mut thread = thread::read(&self.api, chat, (after, before), &bot.0).await?;
        if let Some(start) = &mut thread.start {
            // A file that cannot be looked up says so when it is downloaded.
            let _ = self.fill_in(&mut start.attachments).await;
        }
        Ok(thread)
    }

    async fn look_up_details(&self, message: &mut Message) -> Result<(), Error> {
        self.fill_in(&mut message.attachments).await
    }

    /// A name is unique only within a workspace, so people from other workspaces have none.
    async fn username(&self, user_id: &str) -> Result<Option<String>, Error> {
        let (team, _) = self.own_ids().await?;
        let UserInfo { user } = self.api.get("users.info", &[("user", user_id)]).await?;
        Ok(user.name.filter(|_| user.team_id.as_ref() == Some(team)))
    }
}

fn channel(chat: &Chat) -> SlackChannelId {
    SlackChannelId(chat.id.clone())
}

fn thread(chat: &Chat) -> Option<SlackTs> {
    chat.thread.clone().map(SlackTs)
}

/// Blocks are used only to carry buttons, since Slack never refuses bare text.
fn content(message: &Outbound<'_>) -> SlackMessageContent {
    let text = if message.plain { text::escape(&message.part.plain) } else { message.part.markup.clone() };
    let blocks = (!message.buttons.is_empty()).then(|| {
        let words = if message.plain {
            SlackBlockText::Plain(SlackBlockPlainText::new(text.clone()).with_emoji(false))
        } else {
            SlackBlockText::MarkDown(SlackBlockMarkDownText::new(text.clone()).with_verbatim(true))
        };
        vec![SlackSectionBlock::new().with_text(words).into(), actions(message.buttons).into()]
    });
    SlackMessageContent::new().with_text(text).opt_blocks(blocks)
}

fn actions(buttons: &[Button]) -> SlackActionsBlock {
    let elements = buttons.iter().enumerate().map(|(at, button)| {
        let style = match at {
            0 => Some(SlackBlockButtonStyle::Primary),
            _ => (at + 1 == buttons.len()).then_some(SlackBlockButtonStyle::Danger),
        };
        let element =
            SlackBlockButtonElement::new(button.label.into()).with_action_id(format!("button{at}").into());
        element.with_value(button.payload.clone()).opt_style(style).into()
    });
    SlackActionsBlock::new(elements.collect())
}

fn missing_scopes(granted: &str) -> Option<Finding> {
    let listed = SLACK_MANIFEST.lines().filter_map(|line| line.trim().strip_prefix("- "));
    let missing: Vec<_> = listed
        .filter(|item| item.contains(':') && granted.split(',').all(|scope| scope.trim() != *item))
        .collect();
    (!missing.is_empty()).then(|| Finding {
        fatal: missing.contains(&"chat:write"),
        problem: format!("bot_token lacks these scopes: {}", missing.join(", ")),
        remedy: api::SCOPE_REMEDY.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Part;

    #[test]
    fn plain_text_pings_nobody_with_or_without_buttons() {
        let part = Part { markup: String::new(), plain: "<!channel> a & b".into() };
        let buttons = [Button { label: "Approve", payload: "yes".into() }];
        let message = Outbound { plain: true, buttons: &buttons, ..Outbound::new(&part, Tone::Notice) };
        let json = serde_json::to_value(content(&message)).unwrap();
        assert_eq!(json["text"], "&lt;!channel&gt; a &amp; b");
        assert_eq!(json["blocks"][0]["text"]["text"], json["text"]);
        assert_eq!(json["blocks"][1]["elements"][0]["value"], "yes");
    }

    #[test]
    fn scopes_are_checked_against_the_manifest() {
        let most =
            "app_mentions:read,channels:history,chat:write,groups:history,im:history,mpim:history,users:read";
        let finding = missing_scopes(most).unwrap();
        assert!(!finding.fatal && finding.problem.ends_with(": files:read, files:write, reactions:write"));
        assert!(missing_scopes(&format!("{most}, files:read, files:write, reactions:write")).is_none());
        assert!(missing_scopes("users:read").unwrap().fatal);
    }
}
