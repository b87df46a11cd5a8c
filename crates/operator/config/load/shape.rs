//! The JSON Schema of the settings, and the same as a tree that the loader can walk.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

pub(crate) enum Shape {
    Bool,
    Integer(RangeInclusive<u64>),
    Number(RangeInclusive<f64>),
    Choice(Vec<String>),
    Text(Format),
    List(Box<Shape>),
    Map(Box<Shape>),
    Section(Section),
}

pub(crate) struct Section {
    pub(crate) keys: BTreeMap<String, Shape>,
    pub(crate) required: Vec<String>,
    /// Any unknown key in it is an error.
    pub(crate) closed: bool,
}

macro_rules! formats {
    ($($name:ident = $format:literal as $type:tt,)*) => {
        /// What a string stands for.
        #[derive(Clone, Copy, PartialEq)]
        pub(crate) enum Format { Plain, $($name,)* }

        impl Format {
            fn named(name: Option<&str>) -> Self {
                match name {
                    $(Some($format) => Self::$name,)*
                    _ => Self::Plain,
                }
            }
        }

        /// Markers that put a `format` into the schema.
        pub(crate) mod format {
            $(pub(crate) enum $name {}

            impl schemars::JsonSchema for $name {
                fn schema_name() -> std::borrow::Cow<'static, str> {
                    $format.into()
                }

                fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                    schemars::json_schema!({ "type": $type, "format": $format })
                }
            })*
        }
    };
}

formats! {
    Id = "id" as ["string", "integer"],
    Path = "path" as "string",
    Host = "host" as "string",
    Glob = "glob" as "string",
    Regex = "pattern" as "string",
    Url = "url" as "string",
    Token = "secret" as "string",
    PrivateKey = "private-key" as "string",
    MaybeSecret = "maybe-secret" as "string",
}

pub(crate) fn json_schema<T: JsonSchema>() -> Value {
    let tidy = RecursiveTransform(|schema: &mut Schema| {
        let required = strings(schema.get("required").unwrap_or(&Value::Null));
        let Some(keys) = schema.get_mut("properties").and_then(Value::as_object_mut) else { return };
        for (_, key) in keys.iter_mut().filter(|(name, _)| required.contains(name)) {
            key.as_object_mut().map(|key| key.remove("default"));
        }
        schema.remove("default");
        schema.insert("patternProperties".into(), json!({ "^_comment": true }));
    });
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(tidy).into_generator().into_root_schema_for::<T>().to_value()
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
}

/// The path of a key in a section or map.
pub(crate) fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

impl Shape {
    pub(crate) fn of(schema: &Value) -> Self {
        if let Some(keys) = schema["properties"].as_object() {
            return Self::Section(Section {
                keys: keys.iter().map(|(name, key)| (name.clone(), Self::of(key))).collect(),
                required: strings(&schema["required"]),
                closed: schema["additionalProperties"] == false,
            });
        }
        if schema["enum"].is_array() {
            return Self::Choice(strings(&schema["enum"]));
        }
        let (min, max, format) = (&schema["minimum"], &schema["maximum"], schema["format"].as_str());
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("boolean") => Self::Bool,
            Some("integer") => {
                let widest = if format == Some("uint32") { u32::MAX.into() } else { i64::MAX.unsigned_abs() };
                Self::Integer(min.as_u64().unwrap_or(0)..=max.as_u64().unwrap_or(widest))
            }
            Some("number") => {
                Self::Number(min.as_f64().unwrap_or(f64::MIN)..=max.as_f64().unwrap_or(f64::MAX))
            }
            Some("array") => Self::List(Box::new(Self::of(&schema["items"]))),
            Some("object") => Self::Map(Box::new(Self::of(&schema["additionalProperties"]))),
            _ => Self::Text(Format::named(format)),
        }
    }

    pub(crate) fn is_object(&self) -> bool {
        matches!(self, Self::Section(_) | Self::Map(_))
    }

    /// Whether the value is a secret or a collection with secrets in it.
    pub(crate) fn holds_secrets(&self) -> bool {
        match self {
            Self::Text(format) => {
                matches!(format, Format::Token | Format::PrivateKey | Format::MaybeSecret | Format::Url)
            }
            Self::List(item) | Self::Map(item) => item.holds_secrets(),
            Self::Section(section) => section.keys.values().any(Self::holds_secrets),
            _ => false,
        }
    }

    /// Completes "expected ...".
    pub(crate) fn expectation(&self) -> String {
        match self {
            Self::Bool => "true or false".into(),
            Self::Integer(range) => format!("a whole number from {} to {}", range.start(), range.end()),
            Self::Number(range) => format!("a number from {} to {}", range.start(), range.end()),
            Self::Choice(choices) => format!("one of {}", choices.join(", ")),
            Self::Text(Format::Id) => "an id or a name".into(),
            Self::Text(Format::Plain | Format::MaybeSecret) => "a string".into(),
            Self::Text(_) => "a string that is not empty".into(),
            Self::List(item) if item.is_object() => "a list of objects, as in [{...}]".into(),
            Self::List(_) => r#"a list, as in ["a", "b"]"#.into(),
            Self::Map(_) | Self::Section(_) => r#"an object, as in {"key": ...}"#.into(),
        }
    }
}
