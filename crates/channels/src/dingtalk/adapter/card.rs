//! Cards, which are the only messages that have buttons and can be edited.

use reqwest::Method;
use serde_json::{Value, json};

use super::address::Target;
use super::api::Api;
use crate::translate::{items, text_of};
use crate::{Button, Chat, Error};

/// DingTalk's public template of Markdown above buttons.
const TEMPLATE: &str = "1366a1eb-bc54-4859-ac88-517c56a9acb1.schema";

/// A card's id ends with the id of its chat, since a press names only the card reliably.
pub(super) fn chat_id(card_id: &str) -> Option<&str> {
    card_id.split_once('.').map(|(_, chat_id)| chat_id)
}

/// Returns the card's id.
pub(super) async fn send(
    api: &Api,
    chat: &Chat,
    text: &str,
    buttons: &[Button],
    key: &str,
) -> Result<String, Error> {
    let id = format!("{key}.{}", chat.id);
    let mut body = content(&id, text, buttons);
    (body["cardTemplateId"], body["callbackType"]) = (json!(TEMPLATE), json!("STREAM"));
    let (model, space, target) = match Target::of(&chat.id) {
        Target::Person(id) => ("imRobot", "IM_ROBOT", id),
        Target::Group(id) => ("imGroup", "IM_GROUP", id),
    };
    body["openSpaceId"] = json!(format!("dtv1.card//{space}.{target}"));
    // The buttons of a forwarded card would work in another chat.
    body[format!("{model}OpenSpaceModel")] = json!({"supportForward": false});
    body[format!("{model}OpenDeliverModel")] = json!({"robotCode": api.client_id, "spaceType": space});
    let answer = api.call(Method::POST, "card/instances/createAndDeliver", &body).await?;
    match items(&answer["result"]["deliverResults"]).iter().find(|result| result["success"] == false) {
        Some(failed) => {
            Err(Error::Refused(format!("the card was not delivered: {:.300}", text_of(&failed["errorMsg"]))))
        }
        None => Ok(id),
    }
}

pub(super) async fn update(api: &Api, id: &str, text: &str, buttons: &[Button]) -> Result<(), Error> {
    if chat_id(id).is_none() {
        return Err(Error::Refused("only a card can be edited on DingTalk".into()));
    }
    api.call(Method::PUT, "card/instances", &content(id, text, buttons)).await.map(drop)
}

fn content(id: &str, text: &str, buttons: &[Button]) -> Value {
    let buttons = buttons.iter().enumerate().map(|(at, button)| {
        let color = if at == 0 { "blue" } else { "gray" };
        json!({"text": button.label, "id": button.payload, "request": true, "color": color})
    });
    let layout = json!({"msgButtons": buttons.collect::<Vec<_>>()});
    json!({"outTrackId": id, "cardData": {"cardParamMap": {"markdown": text, "sys_full_json_obj": layout.to_string()}}})
}
