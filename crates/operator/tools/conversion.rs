//! Converting the arguments that a model quoted, such as `"[1, 2]"` or `"true"`, to the types in a tool's schema.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 32;
/// The most schemas that are consulted for one value. References can form a cycle.
const MAX_ALTERNATIVES: usize = 64;

/// A string stays as it is where the schema allows a string, or where it does not spell an allowed type.
pub(super) fn convert_quoted(arguments: &mut Map<String, Value>, schema: &RawValue) {
    let root: Value = serde_json::from_str(schema.get()).unwrap_or_default();
    convert_fields(arguments, &[&root], &root, 0);
}

fn convert_fields(fields: &mut Map<String, Value>, schemas: &[&Value], root: &Value, depth: usize) {
    for (name, value) in fields {
        let declared = schemas.iter().filter_map(|schema| {
            schema["properties"]
                .get(name)
                .or(schema.get("additionalProperties").filter(|other| other.is_object()))
        });
        convert(value, declared.collect(), root, depth + 1);
    }
}

fn convert(value: &mut Value, schemas: Vec<&Value>, root: &Value, depth: usize) {
    let Some(schemas) = with_alternatives(schemas, root).filter(|_| depth <= MAX_DEPTH) else { return };
    let is_allowed = |value: &Value| schemas.iter().any(|schema| allows(schema, value));
    if let Some(parsed) = value.as_str().filter(|_| !is_allowed(value)).and_then(parse).filter(is_allowed) {
        *value = parsed;
    }
    match value {
        Value::Object(fields) => convert_fields(fields, &schemas, root, depth),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let declared = schemas
                    .iter()
                    .filter_map(|schema| schema["prefixItems"].get(index).or(schema.get("items")));
                convert(item, declared.collect(), root, depth + 1);
            }
        }
        _ => {}
    }
}

fn parse(text: &str) -> Option<Value> {
    match text.trim() {
        "True" => Some(true.into()),
        "False" => Some(false.into()),
        text => serde_json::from_str(text).ok(),
    }
}

/// Adds the schemas that these refer to or are made of. Returns `None` if there are too many.
fn with_alternatives<'a>(mut schemas: Vec<&'a Value>, root: &'a Value) -> Option<Vec<&'a Value>> {
    for next in 0..MAX_ALTERNATIVES {
        let Some(&schema) = schemas.get(next) else { return Some(schemas) };
        schemas.extend(schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)));
        schemas.extend(["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten());
    }
    None
}

/// Whether the schema names this value or its type.
fn allows(schema: &Value, value: &Value) -> bool {
    let has_type = |name: &Value| match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || name == "integer" && !number.is_f64(),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    };
    has_type(&schema["type"])
        || schema["type"].as_array().is_some_and(|names| names.iter().any(has_type))
        || schema["enum"].as_array().is_some_and(|values| values.contains(value))
        || schema.get("const") == Some(value)
}
