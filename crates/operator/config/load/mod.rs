//! Reads settings from a file and the environment. It knows no key: a [`Schema`] tells it what there is.
//!
//! Each source is checked against the schema and becomes a [`Layer`], and figment merges the layers.
//! No step stops at a mistake, so all are reported at once.

pub(super) mod addresses;
mod check;
pub(super) mod document;
pub(super) mod environment;
mod layer;
pub(super) mod places;
mod references;
pub(super) mod report;
pub(super) mod secret;
pub(super) mod shape;
pub(super) mod show;
pub(super) mod spelling;
mod unknown_variables;
mod variable_value;
pub(super) mod variables;

use std::path::{Path, PathBuf};

use figment::Figment;
use figment::providers::Serialized;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::check::Checker;
use self::document::Node;
use self::environment::Environment;
pub(super) use self::layer::{Layer, Origin};
use self::places::Base;
use self::report::{ConfigError, Report};
use self::shape::Shape;

/// The keys, and what the loader cannot tell from their types. Paths are dotted.
pub(super) struct Schema {
    pub(super) shape: Shape,
    pub(super) defaults: Value,
    /// Top-level sections that are not read.
    pub(super) skipped: &'static [&'static str],
    pub(super) aliases: &'static [Alias],
    /// A key's path and a second variable for it, which yields to the `OPERATOR_` one.
    pub(super) second_variables: &'static [(&'static str, &'static str)],
    /// Names that any product may use in any section. They count as misplaced only just above or below
    /// the section that has them.
    pub(super) is_common: fn(&str) -> bool,
    /// The key that is meant by another word for it.
    pub(super) synonym_of: fn(&str) -> Option<&'static str>,
    /// Given a section's path and an entry of it, a message for a mistake that is known to be made.
    pub(super) known_mistake: fn(&str, &str, &Node) -> Option<&'static str>,
    /// The same for a variable's name, without the prefix, and its value.
    pub(super) known_variable_mistake: fn(&str, &str) -> Option<&'static str>,
    /// Whether a section's values turn it off.
    pub(super) is_switched_off: fn(&Value) -> bool,
}

/// A second name for a key, in the same section.
pub(super) struct Alias {
    section: &'static str,
    alias: &'static str,
    key: &'static str,
}

impl Alias {
    pub(super) const fn new(section: &'static str, alias: &'static str, key: &'static str) -> Self {
        Self { section, alias, key }
    }
}

impl Schema {
    fn skips(&self, path: &str) -> bool {
        path.split(['.', '[']).next().is_some_and(|section| self.skipped.contains(&section))
    }
}

pub(super) struct Loader<'a> {
    pub(super) schema: &'a Schema,
    /// The config files that were found. Only the first is read.
    pub(super) files: Vec<PathBuf>,
    pub(super) base: Base,
    pub(super) environment: Environment<'a>,
    pub(super) report: Report,
}

impl<'a> Loader<'a> {
    /// `file` is the `--config` option.
    pub(super) fn new(schema: &'a Schema, file: Option<&Path>) -> Self {
        let files = places::named_file(file).map_or_else(places::usual_files, |file| vec![file]);
        let mut report = Report::default();
        if let [read, ignored] = files.as_slice() {
            report.warn(format!("{} is ignored, because {} is there too", ignored.display(), read.display()));
        }
        let base = Base::beside(files.first().map(PathBuf::as_path));
        Self { schema, files, base, environment: Environment::new(schema), report }
    }

    /// Fails only where the file cannot be parsed at all. Other mistakes go to the report.
    pub(super) fn file_layer(&mut self) -> Result<Layer, ConfigError> {
        let Some(path) = self.files.first().cloned() else { return Ok(Layer::default()) };
        let document = self.parse_file(&path).ok_or_else(|| self.report.error_so_far())?;
        Ok(self.layer(&document, Origin::File(path)))
    }

    fn parse_file(&mut self, path: &Path) -> Option<Node> {
        let unreadable =
            |problem| self.report.error_at(&path.to_string_lossy(), format!("the config file {problem}"));
        let text = document::read_text(path).map_err(unreadable).ok()?;
        if text.trim().is_empty() {
            self.report.warn(format!("{} is empty", path.display()));
        }
        let mut errors = Vec::new();
        let document = document::parse(path, &text, &mut errors).map_err(|error| errors.push(error));
        for error in errors {
            self.report.error_at(&Origin::File(path.into()).at(error.line), error.message);
        }
        document.ok()
    }

    pub(super) fn layer(&mut self, document: &Node, origin: Origin) -> Layer {
        Checker::new(self.schema, origin, &mut self.report).layer(document, &self.schema.shape, &[])
    }

    /// Lays `file` over the defaults and the variables over both, and notes where each value came from.
    pub(super) fn merge<T: DeserializeOwned>(&mut self, file: Layer) -> Result<T, ConfigError> {
        let variables = self.environment.layers(&file, &mut self.report);
        let figment = std::iter::once(file)
            .chain(variables)
            .map(|layer| layer.without_aliases(self.schema.aliases))
            .fold(Figment::from(Serialized::defaults(&self.schema.defaults)), Figment::merge);
        let invalid = |error: &dyn std::error::Error| ConfigError::new(secret::redact(&error.to_string()));
        let mut merged: Value = figment.extract().map_err(|error| invalid(&error))?;
        for (path, origin) in layer::origins(&figment) {
            self.report.set_origin(&path, origin);
        }
        self.fill_references(&mut merged);
        serde_json::from_value(merged).map_err(|error| invalid(&error))
    }

    fn fill_references(&mut self, merged: &mut Value) {
        let Self { schema, environment, report, .. } = self;
        references::Filler { schema, environment, report }.fill(merged, &schema.shape, "");
    }
}
