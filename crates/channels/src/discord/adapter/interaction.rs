//! Slash commands and button presses, each of which Discord wants answered within three seconds.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serenity::all::{
    ApplicationId, ChannelId, CreateInteractionResponse, CreateInteractionResponseMessage, InteractionId,
    InteractionType,
};
use serenity::http::{LightMethod, Request, Route};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::api::{Api, with_json};
use super::event::User;
use crate::{Chat, Error, Event, Message, Place, Press};

const ANSWER_WINDOW: Duration = Duration::from_secs(3);
/// How much of that window the store may use.
const STORE_WAIT: Duration = Duration::from_millis(1500);
const DISCORD_EPOCH: Duration = Duration::from_secs(1_420_070_400);

#[derive(Deserialize)]
pub(super) struct Interaction {
    id: InteractionId,
    application_id: ApplicationId,
    token: String,
    #[serde(rename = "type")]
    kind: InteractionType,
    channel_id: ChannelId,
    guild_id: Option<IgnoredAny>,
    /// 2 is a private chat between other people, where an app installed by a user can be called too.
    context: Option<u8>,
    user: Option<User>,
    member: Option<Member>,
    data: Data,
}

#[derive(Deserialize)]
struct Member {
    user: User,
}

#[derive(Deserialize)]
struct Data {
    #[serde(alias = "custom_id")]
    name: String,
    #[serde(default)]
    options: Vec<Argument>,
}

#[derive(Deserialize)]
struct Argument {
    value: String,
}

impl Interaction {
    pub(super) fn take_event(&mut self) -> Option<Event> {
        let sender = self.member.take().map(|member| member.user).or(self.user.take())?.person()?;
        let (id, chat) = (self.id.to_string(), Chat::new(self.channel_id.to_string(), None));
        let place =
            if self.guild_id.is_some() || self.context == Some(2) { Place::Group } else { Place::Direct };
        let Data { name, options } = &self.data;
        match self.kind {
            InteractionType::Component => {
                Some(Event::Press(Press { id, chat, place, sender, payload: name.clone() }))
            }
            InteractionType::Command => Some(Event::Message(Message {
                id,
                chat,
                place,
                sender,
                text: options.iter().fold(format!("/{name}"), |text, argument| text + " " + &argument.value),
                addressed: true,
                quotes: Vec::new(),
                attachments: Vec::new(),
                cursor: None,
                sent_at: None,
                to_look_up: None,
            })),
            _ => None,
        }
    }

    /// By this machine's clock, so only to be asked of replayed interactions.
    pub(super) fn is_too_old_to_answer(&self) -> bool {
        let created = UNIX_EPOCH + DISCORD_EPOCH + Duration::from_millis(self.id.get() >> 22);
        SystemTime::now() > created + ANSWER_WINDOW
    }

    /// Answers once `stored` ends or time runs short. Owners and strangers get the same empty answer;
    /// the real reply, if any, is an ordinary message.
    pub(super) async fn answer(self, api: Arc<Api>, stored: oneshot::Receiver<()>) {
        let _ = timeout(STORE_WAIT, stored).await;
        if let Err(error) = self.acknowledge(&api).await {
            tracing::warn!(%error, "a Discord interaction could not be answered");
        }
    }

    async fn acknowledge(&self, api: &Api) -> Result<(), Error> {
        let token = &self.token;
        let callback = Route::InteractionResponse { interaction_id: self.id, token };
        if self.kind != InteractionType::Command {
            let response = CreateInteractionResponse::Acknowledge;
            return api.call_now(with_json(callback, LightMethod::Post, &response)).await.map(drop);
        }
        // A command has no invisible answer. The least is a placeholder for its sender alone, removed at once.
        let response =
            CreateInteractionResponse::Defer(CreateInteractionResponseMessage::new().ephemeral(true));
        api.call_now(with_json(callback, LightMethod::Post, &response)).await?;
        let placeholder =
            Route::WebhookOriginalInteractionResponse { application_id: self.application_id, token };
        api.call_now(Request::new(placeholder, LightMethod::Delete)).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn event(kind: u8, data: Value) -> Option<Event> {
        let member = json!({"user": {"id": "5", "username": "handle"}});
        let json = json!({
            "id": "3", "application_id": "9", "token": "t", "type": kind,
            "channel_id": "7", "guild_id": "1", "member": member, "data": data,
        });
        serde_json::from_str::<Interaction>(&json.to_string()).unwrap().take_event()
    }

    #[test]
    fn a_slash_command_is_an_addressed_message_that_moves_no_cursor() {
        let data = json!({"name": "run", "options": [{"name": "command", "type": 3, "value": "ls -l"}]});
        let Some(Event::Message(message)) = event(2, data) else { panic!("no message") };
        assert_eq!((&*message.text, message.addressed, message.cursor), ("/run ls -l", true, None));
    }

    #[test]
    fn a_press_in_a_server_comes_from_the_member() {
        let Some(Event::Press(press)) = event(3, json!({"custom_id": "yes"})) else { panic!("no press") };
        assert_eq!((&*press.sender.id, &*press.payload, press.place), ("5", "yes", Place::Group));
    }
}
