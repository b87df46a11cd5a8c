//! Reads the settings: defaults, then the file, then the environment. Nothing else in the program does.
//!
//! `load` reads and merges the sources and knows no key. `schema` holds the keys, and makes a [`Config`] of them.

mod draft;
mod load;
mod schema;

use std::path::{Path, PathBuf};

pub(crate) use self::draft::Draft;
pub(crate) use self::load::report::ConfigError;
pub(crate) use self::load::secret::{Secret, redact, redact_unfinished};
use self::load::variables::variable;
use self::load::{Loader, Schema, show};
pub(crate) use self::schema::*;

/// What it takes to load the settings, at the start and at each reload.
#[derive(Clone)]
pub(crate) struct Source {
    /// The `--config` option.
    pub(crate) file: Option<PathBuf>,
    /// The tools that rules may name.
    pub(crate) tools: Vec<ToolSignature>,
}

impl Source {
    /// Creates nothing on disk.
    pub(crate) fn load(&self, role: Role) -> Result<Config, ConfigError> {
        Ok(self.load_with(&schema::for_role(role), role)?.config)
    }

    /// Loads, and gives a line for each effective value with its origin, secrets masked.
    pub(crate) fn describe(&self) -> Result<(Config, Vec<String>), ConfigError> {
        let schema = schema::for_role(Role::Local);
        let loaded = self.load_with(&schema, Role::Local)?;
        let lines = show::lines(&loaded.loader, &loaded.values());
        Ok((loaded.config, lines))
    }

    /// Works in spite of mistakes in the settings that have nothing to do with the store.
    pub(crate) fn locate_store(&self) -> Result<StoreLocation, ConfigError> {
        let loaded = self.load(Role::Local).map(StoreLocation::from);
        loaded.or_else(|mistakes| StoreLocation::despite_mistakes(self.file.as_deref()).ok_or(mistakes))
    }

    pub(crate) fn with_file(&self, file: &Path) -> Self {
        Self { file: Some(file.into()), tools: self.tools.clone() }
    }

    fn load_with<'a>(&'a self, schema: &'a Schema, role: Role) -> Result<Loaded<'a>, ConfigError> {
        let mut loader = Loader::new(schema, self.file.as_deref());
        let file = loader.file_layer()?;
        Loaded::new(loader, file, role, &self.tools)
    }
}

pub(crate) struct LogSettings {
    pub(crate) filter: Option<String>,
    pub(crate) json: bool,
    /// The device and inode of the stream that systemd has connected to the journal.
    pub(crate) journal_stream: Option<String>,
}

pub(crate) fn log_settings() -> LogSettings {
    let text = |name| Some(variable(name)?.to_string_lossy().trim().to_owned());
    LogSettings {
        filter: text("OPERATOR_LOG_LEVEL").or_else(|| text("RUST_LOG")),
        json: text("OPERATOR_LOG_FORMAT").is_some_and(|format| format.eq_ignore_ascii_case("json")),
        journal_stream: text("JOURNAL_STREAM"),
    }
}

/// Whether output on a terminal may be coloured.
pub(crate) fn allows_colour() -> bool {
    variable("NO_COLOR").is_none() && variable("TERM").is_none_or(|name| name != "dumb")
}
