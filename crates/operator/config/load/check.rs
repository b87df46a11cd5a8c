//! Holds what was written against the schema, and turns it into values of the right types.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::document::{Data, Node};
use super::report::Report;
use super::shape::{Format, Section, Shape, join};
use super::spelling::{self, KeyIndex};
use super::{Layer, Origin, Schema, secret};

const MAX_PATH_BYTES: usize = 4096;

/// Checks one source: the file, or one variable.
pub(super) struct Checker<'a> {
    schema: &'a Schema,
    source: Origin,
    report: &'a mut Report,
    key_index: OnceCell<KeyIndex>,
    lines: BTreeMap<String, usize>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(schema: &'a Schema, source: Origin, report: &'a mut Report) -> Self {
        Self { schema, source, report, key_index: OnceCell::new(), lines: BTreeMap::new() }
    }

    /// The layer in which `node` is the value at `keys`.
    pub(super) fn layer(mut self, node: &Node, shape: &Shape, keys: &[&str]) -> Layer {
        let nest = |value| keys.iter().rev().fold(value, |inner, key| json!({ *key: inner }));
        let values = self.key(node, shape, &keys.join(".")).map_or_else(|| json!({}), nest);
        Layer { origin: self.source, values, lines: self.lines.into() }
    }

    /// None where the key is left at its default, or its value is refused.
    pub(super) fn key(&mut self, node: &Node, shape: &Shape, path: &str) -> Option<Value> {
        match (&node.data, shape) {
            _ if self.schema.skips(path) => None,
            (Data::Null, _) => None,
            (Data::Text(text), Shape::Text(_)) if text.trim().is_empty() => None,
            (Data::Text(text), Shape::Text(_)) => {
                self.value(&Node { line: node.line, data: Data::Text(text.trim().into()) }, shape, path)
            }
            (Data::Number(_), Shape::Text(Format::Id)) => self.value(node, shape, path),
            (Data::Bool(_) | Data::Number(_), Shape::Text(_)) => {
                self.refuse(node, path, expected(shape, node))
            }
            _ => self.value(node, shape, path),
        }
    }

    fn value(&mut self, node: &Node, shape: &Shape, path: &str) -> Option<Value> {
        let value = match (shape, &node.data) {
            (Shape::Section(section), Data::Object(entries)) => self.section(node, entries, section, path),
            (Shape::Map(item), Data::Object(entries)) => self.map(entries, item, path),
            (Shape::List(item), Data::List(items)) => self.list(items, item, path),
            (Shape::List(item), Data::Text(ids) | Data::Number(ids))
                if matches!(**item, Shape::Text(Format::Id)) =>
            {
                let ids = ids.trim_end_matches([',', ' ']).split(',');
                let ids: Vec<_> =
                    ids.map(|id| Node { line: node.line, data: Data::Text(id.into()) }).collect();
                self.list(&ids, item, path)
            }
            _ => match scalar(node, shape, path) {
                Ok(value) => value,
                Err(message) => return self.refuse(node, path, message),
            },
        };
        self.lines.insert(path.into(), node.line);
        Some(value)
    }

    fn refuse(&mut self, node: &Node, path: &str, message: String) -> Option<Value> {
        self.report.refuse(&self.source.at(node.line), path, message);
        None
    }

    /// A refused item leaves a blank, so that later messages count the others rightly.
    fn list(&mut self, items: &[Node], shape: &Shape, path: &str) -> Value {
        let blank = || if shape.is_object() { json!({}) } else { json!("") };
        let items = items.iter().enumerate();
        items
            .map(|(index, item)| self.value(item, shape, &format!("{path}[{index}]")).unwrap_or_else(blank))
            .collect()
    }

    fn map(&mut self, entries: &[(String, Node)], shape: &Shape, path: &str) -> Value {
        let mut values = Map::new();
        for (name, node) in self.distinct(entries, path) {
            // Leaving out a condition would widen its rule.
            let is_unset = matches!(node.data, Data::Null) && !matches!(shape, Shape::Text(Format::Regex));
            if !is_unset && let Some(value) = self.value(node, shape, &join(path, name)) {
                values.insert(name.clone(), value);
            }
        }
        values.into()
    }

    fn section(&mut self, whole: &Node, entries: &[(String, Node)], section: &Section, path: &str) -> Value {
        let mut values = Map::new();
        for (key, node) in self.distinct(entries, path) {
            match section.keys.get(key) {
                Some(shape) => {
                    values.extend(self.key(node, shape, &join(path, key)).map(|value| (key.clone(), value)))
                }
                None => self.unknown(key, node, section, path),
            }
        }
        for key in section.required.iter().filter(|key| !values.contains_key(*key)) {
            let path = join(path, key);
            if !self.report.is_refused(&path) {
                self.refuse(
                    whole,
                    &path,
                    format!("is missing; expected {}", section.keys[key].expectation()),
                );
            }
        }
        values.into()
    }

    /// Leaves out comments, and reports repeated keys and known mistakes.
    fn distinct<'n>(&mut self, entries: &'n [(String, Node)], path: &str) -> Vec<&'n (String, Node)> {
        let is_comment =
            |key: &str| key.starts_with("_comment") || matches!(key, "$schema" | "$comment" | "//");
        let mut seen = BTreeSet::new();
        let entries = entries.iter().filter(|(key, _)| !is_comment(key));
        let entries = entries.filter(|(key, node)| {
            let mistake = (self.schema.known_mistake)(path, key, node);
            mistake.map(|message| self.refuse(node, &join(path, key), message.into())).is_none()
        });
        let (first, repeated): (Vec<_>, Vec<_>) = entries.partition(|(key, _)| seen.insert(key));
        for (key, node) in repeated {
            let message = format!("{}: duplicate key; keep one", join(path, key));
            self.report.error_at(&self.source.at(node.line), message);
        }
        first
    }

    fn unknown(&mut self, key: &str, node: &Node, section: &Section, parent: &str) {
        let (origin, path) = (self.source.at(node.line), join(parent, key));
        let known = || section.keys.keys().map(String::as_str);
        if let Some(right) = spelling::nearest((self.schema.synonym_of)(key).unwrap_or(key), known()) {
            let message = format!("found the unknown key \"{key}\"; did you mean \"{right}\"?");
            return self.report.refuse(&origin, &join(parent, right), message);
        }
        let is_object = matches!(node.data, Data::Object(_));
        let paths = self.key_index.get_or_init(|| KeyIndex::of(self.schema)).find(parent, key, is_object);
        let mistake = if !paths.is_empty() {
            format!("is in the wrong place; nest it as {}", paths.join(" or "))
        } else if section.closed {
            format!("unknown key; expected one of {}", known().collect::<Vec<_>>().join(", "))
        } else {
            return self
                .report
                .warn(format!("{origin}: {path} is not a setting of this program and is ignored"));
        };
        self.report.refuse(&origin, &path, mistake);
    }
}

fn scalar(node: &Node, shape: &Shape, path: &str) -> Result<Value, String> {
    let value = match (shape, &node.data) {
        (Shape::Bool, _) => node.as_bool().map(Value::from),
        (Shape::Integer(range), Data::Number(text) | Data::Text(text)) => {
            let digits = text.trim();
            let number = digits.strip_suffix(".0").unwrap_or(digits).parse::<u64>().ok();
            number.filter(|number| range.contains(number)).map(Value::from)
        }
        (Shape::Number(range), Data::Number(text) | Data::Text(text)) => {
            text.trim().parse::<f64>().ok().filter(|number| range.contains(number)).map(Value::from)
        }
        (Shape::Choice(choices), Data::Text(text)) => {
            choices.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim())).cloned().map(Value::from)
        }
        (Shape::Text(format), Data::Text(text)) => string(text, *format, path)?.map(Value::from),
        (Shape::Text(Format::Id), Data::Number(digits)) => digits.parse::<i128>().ok().map(|_| json!(digits)),
        (Shape::Text(Format::Plain | Format::MaybeSecret), Data::Number(digits)) => Some(json!(digits)),
        (Shape::Text(Format::Plain | Format::MaybeSecret), Data::Bool(value)) => {
            Some(json!(value.to_string()))
        }
        _ => None,
    };
    value.ok_or_else(|| expected(shape, node))
}

/// None for a string that must not be empty, and is.
pub(super) fn string<'t>(text: &'t str, format: Format, path: &str) -> Result<Option<&'t str>, String> {
    let name = path.rsplit('.').next().unwrap_or(path);
    match format {
        Format::Token | Format::PrivateKey => secret::remember(text),
        Format::MaybeSecret if secret::looks_secret(name, text) => secret::remember(text),
        Format::MaybeSecret | Format::Url => secret::remember_in_url(text),
        _ => {}
    }
    let is_free_text = matches!(format, Format::Plain | Format::MaybeSecret | Format::PrivateKey);
    let text = if is_free_text || format == Format::Regex { text } else { text.trim() };
    if text.contains(|c: char| c == '\0' || c.is_control() && !is_free_text) {
        return Err(
            r"holds a control character; in double quotes a backslash is written twice, as in \\b".into()
        );
    }
    if matches!(format, Format::Path | Format::Glob) && text.len() > MAX_PATH_BYTES {
        return Err(format!("is longer than {MAX_PATH_BYTES} bytes"));
    }
    if format == Format::Token && text.contains(|c: char| !c.is_ascii()) {
        return Err("holds a character that is not ASCII; copy it again".into());
    }
    Ok(Some(text).filter(|text| is_free_text || !text.is_empty()))
}

/// Says what kind of value was found, but not the value, which may be a secret in the wrong place.
fn expected(shape: &Shape, found: &Node) -> String {
    let found = match (&found.data, shape) {
        (Data::Number(_) | Data::Text(_), Shape::Bool | Shape::Integer(_) | Shape::Number(_)) => "",
        (Data::Text(text), _) if text.trim().is_empty() => ", found an empty string",
        (Data::Text(text), Shape::Choice(_)) if text.len() < 16 => &format!(", found \"{text}\""),
        (Data::Text(_), Shape::Choice(_)) => "",
        (Data::Text(_), _) => ", found a string",
        (Data::Number(_), _) => ", found a number",
        (Data::Bool(_), _) => ", found true or false",
        (Data::Null, _) => ", found null",
        (Data::List(_), _) => ", found a list",
        (Data::Object(_), _) => ", found an object",
    };
    format!("expected {}{found}", shape.expectation())
}
