//! A tool as a model sees it, and checking a model's arguments against that.

use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::conversion::convert_quoted;
use crate::config::Config;
use crate::text::clip;

pub(crate) struct Spec {
    pub(crate) name: String,
    pub(crate) description: String,
    /// A JSON Schema of type `object`.
    pub(crate) parameters: Box<RawValue>,
}

/// How a built-in tool is offered to models.
pub(super) struct Offer {
    pub(super) spec: Arc<Spec>,
    /// In the order of the struct's fields.
    pub(super) parameters: Vec<Parameter>,
    pub(super) is_configured: fn(&Config) -> bool,
}

pub(super) struct Parameter {
    pub(super) name: String,
    kind: Kind,
    is_required: bool,
}

enum Kind {
    String,
    Integer,
    Other,
}

impl Offer {
    /// The doc comments of `T` and of its fields become the descriptions, which are sent with every request.
    pub(super) fn of<T: JsonSchema>(name: &str) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        let generator = settings.with_transform(RecursiveTransform(compact)).into_generator();
        let mut schema = generator.into_root_schema_for::<T>();
        let description = schema.remove("description").and_then(|text| text.as_str().map(String::from));
        schema.ensure_object().entry("properties").or_insert(Map::new().into());
        let spec = Spec {
            name: name.into(),
            description: description.unwrap_or_default(),
            parameters: to_raw_value(&schema).expect("a schema is JSON"),
        };
        Self { spec: Arc::new(spec), parameters: parameters::<T>(schema.as_value()), is_configured: |_| true }
    }

    /// Offers the tool only under some settings.
    pub(super) fn only_if(self, is_configured: fn(&Config) -> bool) -> Self {
        Self { is_configured, ..self }
    }

    /// Corrects the harmless mistakes that models make, and explains the others.
    pub(super) fn check(&self, mut given: Map<String, Value>) -> Result<Map<String, Value>, String> {
        let tool = &self.spec.name;
        let names: Vec<_> = self.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        if let Some(unknown) = given.keys().find(|key| !names.contains(&key.as_str())) {
            let (unknown, names) = (clip(unknown, 100), names.join(", "));
            return Err(format!("unknown argument {unknown:?} for {tool}. Its arguments are: {names}"));
        }
        convert_quoted(&mut given, &self.spec.parameters);
        let mut checked = Map::new();
        for Parameter { name, kind, is_required } in &self.parameters {
            // Models fill optional parameters with null or an empty string.
            let value = given.remove(name).filter(|value| !(value.is_null() || !is_required && value == ""));
            let Some(value) = value else { continue };
            let value = match kind {
                Kind::Integer => whole_number(&value)
                    .ok_or(format!("{name} of {tool} must be a number, 0 or more"))?
                    .into(),
                Kind::String if !value.is_string() => {
                    return Err(format!("{name} of {tool} must be a string"));
                }
                Kind::String | Kind::Other => value,
            };
            checked.insert(name.clone(), value);
        }
        Ok(checked)
    }
}

/// Removes what costs tokens and tells a model nothing. Some providers also refuse `null` as a type.
fn compact(schema: &mut schemars::Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.retain(|key, _| !matches!(key.as_str(), "$schema" | "title" | "format" | "minimum" | "default"));
    if let Some(kind) = fields.get_mut("type")
        && let Some(first) = kind.get(0).cloned()
    {
        *kind = first;
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(text)) = fields.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

fn parameters<T: JsonSchema>(schema: &Value) -> Vec<Parameter> {
    let position =
        |schema: &Value, name: &str| schema["required"].as_array()?.iter().position(|each| each == name);
    let properties = schema["properties"].as_object().into_iter().flatten();
    let mut parameters: Vec<_> = properties
        .map(|(name, property)| {
            let kind = match property["type"].as_str() {
                Some("string") => Kind::String,
                Some("integer") => Kind::Integer,
                _ => Kind::Other,
            };
            Parameter { name: name.clone(), kind, is_required: position(schema, name).is_some() }
        })
        .collect();
    // Properties are sorted by name. The schema for serialising lists every field as required, in the declared order.
    let declared = SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<T>();
    parameters.sort_by_key(|parameter| position(declared.as_value(), &parameter.name).unwrap_or(usize::MAX));
    parameters
}

fn whole_number(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number >= 0.0).then_some(number.ceil() as u64)
}
