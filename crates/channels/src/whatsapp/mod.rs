//! WhatsApp, through Meta's Cloud API.

#[cfg(feature = "whatsapp")]
mod adapter;
mod markup;
mod user_id;

use crate::{Description, Key, KeyKind};

const CLOUD_API_ONLY: &str = "is for personal accounts, which are not supported. Remove it, and set up Meta's Cloud \
                              API with `access_token`, `phone_number_id`, `app_secret` and `verify_token`.";

pub(super) static DESCRIPTION: Description = Description {
    keys: &[
        Key::required(
            "phone_number_id",
            KeyKind::Id,
            "Meta's id for the business number, not the number itself.",
        )
        .asked_as("Phone number id"),
        Key::required(
            "access_token",
            KeyKind::Secret { variable: "WHATSAPP_ACCESS_TOKEN" },
            "A system user's access token.",
        )
        .asked_as("Access token"),
        Key::required(
            "app_secret",
            KeyKind::Secret { variable: "WHATSAPP_APP_SECRET" },
            "The app secret, with which Meta signs its webhooks.",
        )
        .asked_as("App secret"),
        Key::required(
            "verify_token",
            KeyKind::Secret { variable: "WHATSAPP_VERIFY_TOKEN" },
            "A password of your choice, which you also enter beside the callback URL.",
        )
        .asked_as("Verify token, a password of your choice"),
        Key { is_refused: true, ..Key::optional("bridge_url", KeyKind::Url, CLOUD_API_ONLY) },
        Key { is_refused: true, ..Key::optional("use_native", KeyKind::Boolean, CLOUD_API_ONLY) },
    ],
    uses_webhook: true,
    parse_user_id: user_id::parse,
    caveat: Some(
        "Meta's terms bar general-purpose AI assistants from WhatsApp in most countries, and Meta alone decides \
         what counts as one. It may close your business account. Read the terms before you go on.",
    ),
    setup_steps: &[
        "At https://developers.facebook.com/apps, create an app with the WhatsApp use case.",
        "Copy the phone number id from API Setup, and the app secret from the app's basic settings.",
        "In the business settings, add a system user and assign it the app and the WhatsApp account.",
        "Make it a token with whatsapp_business_messaging, whatsapp_business_management and business_management.",
        "Once the code is shown below, save the callback URL and the verify token under WhatsApp, Configuration.",
        "Subscribe to the field `messages` there, and set the app to Live.",
    ],
    invite_step: Some("Open a chat with the bot:"),
    markup: Some(&markup::Formatting),
    #[cfg(feature = "whatsapp")]
    open: Some(adapter::open),
    ..Description::DEFAULT
};
