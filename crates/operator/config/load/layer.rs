//! The checked values of the file or of one variable, as a figment provider.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use figment::providers::Serialized;
use figment::value::{Dict, Map};
use figment::{Figment, Metadata, Profile, Provider};
use serde_json::{Value, json};

use super::Alias;
use super::shape::join;

#[derive(Clone)]
pub(crate) enum Origin {
    File(PathBuf),
    /// A variable, or any other source that has no lines.
    Named(String),
}

impl Origin {
    pub(super) fn at(&self, line: usize) -> String {
        match self {
            Self::File(path) => format!("{}:{line}", path.display()),
            Self::Named(name) => name.clone(),
        }
    }
}

pub(crate) struct Layer {
    pub(super) origin: Origin,
    /// An object, from the top level down.
    pub(crate) values: Value,
    /// The line of each value, by its path.
    pub(super) lines: Arc<BTreeMap<String, usize>>,
}

impl Default for Layer {
    fn default() -> Self {
        Self { origin: Origin::Named(String::new()), values: json!({}), lines: Arc::default() }
    }
}

impl Layer {
    pub(super) fn origin_of(&self, path: &str) -> Option<String> {
        origin_in(&self.metadata(), path)
    }

    /// Done layer by layer, so that a variable overrides the file under either name.
    pub(super) fn without_aliases(mut self, aliases: &[Alias]) -> Self {
        for Alias { section, alias, key } in aliases {
            let pointer = format!("/{}", section.replace('.', "/"));
            if let Some(Value::Object(values)) = self.values.pointer_mut(&pointer)
                && let Some(value) = values.remove(*alias)
                && !values.contains_key(*key)
            {
                values.insert((*key).into(), value);
                let line = self.lines.get(&join(section, alias)).map(|line| (join(section, key), *line));
                Arc::make_mut(&mut self.lines).extend(line);
            }
        }
        self
    }
}

impl Provider for Layer {
    /// It interpolates a path to `file:line` or the variable, and to nothing if this layer does not set it.
    fn metadata(&self) -> Metadata {
        let metadata = match &self.origin {
            Origin::File(path) => Metadata::from("config file", path.as_path()),
            Origin::Named(name) => Metadata::named(name.clone()),
        };
        let (origin, lines) = (self.origin.clone(), Arc::clone(&self.lines));
        metadata.interpolater(move |_: &Profile, keys: &[&str]| {
            lines.get(&keys.join(".")).map(|line| origin.at(*line)).unwrap_or_default()
        })
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Serialized::defaults(&self.values).data()
    }
}

/// None for the defaults, whose source is code.
fn origin_in(metadata: &Metadata, path: &str) -> Option<String> {
    let is_default = matches!(metadata.source, Some(figment::Source::Code(_)));
    (!is_default)
        .then(|| metadata.interpolate(&Profile::Default, &[path]))
        .filter(|origin| !origin.is_empty())
}

/// The path and the origin of each merged value that is not a default.
pub(super) fn origins(figment: &Figment) -> Vec<(String, String)> {
    use figment::value::Value::{Array, Dict};

    let mut found = Vec::new();
    let mut pending = Vec::from_iter(figment.find_value("").map(|root| (String::new(), root)));
    while let Some((path, value)) = pending.pop() {
        let own = figment.get_metadata(value.tag()).and_then(|metadata| origin_in(metadata, &path));
        let origin = match value {
            Dict(_, entries) => {
                pending.extend(entries.into_iter().map(|(key, value)| (join(&path, &key), value)));
                // A section has the tag of the last layer that set a key in it, which may be one variable.
                own.or_else(|| figment.metadata().filter_map(|metadata| origin_in(metadata, &path)).last())
            }
            Array(_, items) => {
                pending.extend(
                    items.into_iter().enumerate().map(|(index, item)| (format!("{path}[{index}]"), item)),
                );
                own
            }
            _ => own,
        };
        found.extend(origin.map(|origin| (path, origin)));
    }
    found
}
