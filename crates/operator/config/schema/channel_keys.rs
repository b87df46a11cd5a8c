//! The section `channels`, whose keys come from the platforms' descriptions.

use std::borrow::Cow;

use operator_channels::{Key, KeyKind, Platform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::settings::{Channel, ChannelSection, Channels};
use crate::config::load::shape::format::{Id, Token, Url};

impl Default for Channels {
    fn default() -> Self {
        let section = |platform: Platform| {
            let description = platform.description();
            let common = Channel { streaming: description.streams_by_default, ..Channel::default() };
            let own = description.keys.iter().map(|key| (key.name.into(), default_value(key))).collect();
            (platform.name().into(), ChannelSection { common, own })
        };
        Self(Platform::configurable().map(section).collect())
    }
}

impl JsonSchema for Channels {
    fn schema_name() -> Cow<'static, str> {
        "Channels".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let section = |platform: Platform| (platform.name().into(), section_schema(platform, generator));
        let sections: Map<_, _> = Platform::configurable().map(section).collect();
        json_schema!({ "type": "object", "properties": sections })
    }
}

fn section_schema(platform: Platform, generator: &mut SchemaGenerator) -> Value {
    let description = platform.description();
    let mut schema = Channel::json_schema(generator).to_value();
    let keys = &mut schema["properties"];
    for key in description.keys {
        keys[key.name] = key_schema(key, generator);
    }
    keys["streaming"]["default"] = json!(description.streams_by_default);
    if let Some(keys) = keys.as_object_mut().filter(|_| !description.has_base_url) {
        keys.remove("base_url");
    }
    schema
}

fn key_schema(key: &Key, generator: &mut SchemaGenerator) -> Value {
    let mut schema = match key.kind {
        KeyKind::Boolean => generator.subschema_for::<bool>(),
        KeyKind::Id => generator.subschema_for::<Option<Id>>(),
        KeyKind::Url => generator.subschema_for::<Option<Url>>(),
        _ => generator.subschema_for::<Option<Token>>(),
    };
    schema.insert("description".into(), key.help.into());
    schema.insert("default".into(), default_value(key));
    schema.to_value()
}

fn default_value(key: &Key) -> Value {
    if key.kind == KeyKind::Boolean { json!(false) } else { Value::Null }
}

/// The variable that messages suggest for a key: its usual one, if it has one.
pub(super) fn variable(platform: Platform, key: &Key) -> String {
    match key.kind {
        KeyKind::Secret { variable } => variable.into(),
        _ => own_variable(platform, key.name),
    }
}

/// The variables that are enough to turn on one channel, as an example for messages.
pub(crate) fn example_channel_variables() -> Vec<String> {
    let Some(platform) = Platform::configurable().min_by_key(|platform| !platform.can_open()) else {
        return Vec::new();
    };
    let required = platform.description().keys.iter().filter(|key| key.is_required);
    required.map(|key| variable(platform, key)).chain([own_variable(platform, "allow_from")]).collect()
}

fn own_variable(platform: Platform, key: &str) -> String {
    format!("OPERATOR_CHANNELS_{}_{key}", platform.name()).to_ascii_uppercase()
}
