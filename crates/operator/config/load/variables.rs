//! Which environment variable stands for which key.

use std::ffi::OsString;

use serde_json::Value;

use super::shape::Shape;

pub(super) const PREFIX: &str = "OPERATOR_";

/// A variable that is set and not empty.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
}

pub(super) struct Key<'a> {
    pub(super) path: Vec<&'a str>,
    /// Its variable, without the prefix.
    pub(super) name: String,
    pub(super) shape: &'a Shape,
}

impl Key<'_> {
    /// Whether its value may also come from a file. A section's may not: `OPERATOR_A_FILE` could stand for `a.file`.
    pub(super) fn takes_file(&self) -> bool {
        !matches!(self.shape, Shape::Section(_)) && self.shape.holds_secrets()
    }
}

/// Every section and key, parents first. An entry of a map has variables once the file names it.
pub(super) fn keys<'a>(shape: &'a Shape, file: &'a Value) -> Vec<Key<'a>> {
    let mut found = Vec::new();
    add_keys(shape, file, &[], &mut found);
    found
}

fn add_keys<'a>(shape: &'a Shape, file: &'a Value, path: &[&'a str], found: &mut Vec<Key<'a>>) {
    let children: Vec<(&String, &Shape)> = match (shape, file) {
        (Shape::Section(section), _) => section.keys.iter().collect(),
        (Shape::Map(item), Value::Object(entries)) => entries.keys().map(|name| (name, &**item)).collect(),
        _ => return,
    };
    for (key, shape) in children {
        let path = [path, &[key.as_str()]].concat();
        let name = path.join("_").to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        found.push(Key { path: path.clone(), name, shape });
        add_keys(shape, &file[key], &path, found);
    }
}
