//! Reads the settings: defaults, then the file, then the environment. Nothing else in the program does.
//!
//! Each source is checked against the schema and becomes a layer; figment merges the layers; the merged
//! settings are then resolved into a [`Config`]. No step stops at a mistake, so all are reported at once.

mod access;
mod channels;
mod check;
mod document;
mod draft;
mod environment;
mod models;
mod places;
mod policy;
mod references;
mod report;
mod resolved;
mod rules;
mod secret;
mod services;
mod settings;
mod shape;
mod show;
mod spelling;
mod store_location;

use std::path::{Path, PathBuf};

use figment::Figment;
use figment::providers::Serialized;
use serde_json::{Value, json};

pub(crate) use self::access::{AccessList, is_id};
use self::check::Checker;
pub(crate) use self::draft::Draft;
use self::environment::{Environment, variable};
use self::places::Base;
pub(crate) use self::places::base_url;
pub(crate) use self::report::ConfigError;
use self::report::{Report, Source};
pub(crate) use self::resolved::*;
pub(crate) use self::secret::{Secret, redact};
use self::settings::Settings;
use self::shape::Shape;
pub(crate) use self::shape::json_schema;
pub(crate) use self::store_location::{StoreLocation, locate_store};

const MODEL_ALIAS: &str = "agents.defaults.model";

/// Who the settings are for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Gateway,
    /// A command that connects to no channel, so a channel need not be ready to run.
    Local,
    Worker,
}

impl Role {
    /// The worker holds no chat or model secret, so it does not read them.
    fn ignores(self, path: &str) -> bool {
        self == Self::Worker && matches!(path.split(['.', '[']).next(), Some("channels" | "model_list"))
    }
}

/// `file` is the `--config` option. Creates nothing on disk.
pub(crate) fn load(file: Option<&Path>, role: Role) -> Result<Config, ConfigError> {
    let shape = Shape::of(&json_schema());
    let mut loader = Loader::new(&shape, file, role);
    let file = loader.file_layer()?;
    let mut settings = loader.merge(file)?;
    loader.resolve(&mut settings)
}

/// Loads, and gives a line for each effective value with its origin, secrets masked.
pub(crate) fn describe(file: Option<&Path>) -> Result<(Config, Vec<String>), ConfigError> {
    let shape = Shape::of(&json_schema());
    let mut loader = Loader::new(&shape, file, Role::Local);
    let file = loader.file_layer()?;
    let mut settings = loader.merge(file)?;
    let config = loader.resolve(&mut settings)?;
    let mut lines = Vec::new();
    loader.show(&json!(settings), &shape, "", &mut lines);
    Ok((config, lines))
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

struct Loader<'a> {
    shape: &'a Shape,
    role: Role,
    /// The config files that were found. Only the first is read.
    files: Vec<PathBuf>,
    base: Base,
    environment: Environment<'a>,
    report: Report,
}

impl<'a> Loader<'a> {
    fn new(shape: &'a Shape, file: Option<&Path>, role: Role) -> Self {
        let files = places::named_file(file).map_or_else(places::usual_files, |file| vec![file]);
        let mut report = Report::default();
        if let [read, ignored] = files.as_slice() {
            report.warn(format!("{} is ignored, because {} is there too", ignored.display(), read.display()));
        }
        let base = Base::beside(files.first().map(PathBuf::as_path));
        Self { shape, role, files, base, environment: Environment::new(shape, role), report }
    }

    fn merge(&mut self, mut file: Value) -> Result<Settings, ConfigError> {
        let mut defaults = Settings::default();
        if self.role == Role::Worker {
            defaults.tools.exec.preset = settings::Preset::Developer;
        }
        self.rename_model_alias(&mut file);
        let variables = self.environment.layers(&file, &mut self.report);
        let mut figment =
            Figment::from(Serialized::defaults(json!(defaults))).merge(Serialized::defaults(file));
        for mut layer in variables {
            self.rename_model_alias(&mut layer);
            figment = figment.merge(Serialized::defaults(layer));
        }
        let invalid = |error: &dyn std::error::Error| ConfigError::new(redact(&error.to_string()));
        let mut merged: Value = figment.extract().map_err(|error| invalid(&error))?;
        references::fill(&mut merged, self.shape, "", &mut self.environment, &mut self.report);
        serde_json::from_value(merged).map_err(|error| invalid(&error))
    }

    fn file_layer(&mut self) -> Result<Value, ConfigError> {
        self.read_file().ok_or_else(|| self.report.error_so_far())
    }

    /// None where the file cannot be read at all.
    fn read_file(&mut self) -> Option<Value> {
        let Some(path) = self.files.first() else { return Some(json!({})) };
        let source = Source::File(path);
        let unreadable =
            |problem| self.report.error_at(&path.to_string_lossy(), format!("the config file {problem}"));
        let text = document::read_text(path).map_err(unreadable).ok()?;
        if text.trim().is_empty() {
            self.report.warn(format!("{} is empty", path.display()));
        }
        let mut errors = Vec::new();
        let document = document::parse(path, &text, &mut errors).map_err(|error| errors.push(error));
        for error in errors {
            self.report.error_at(&source.at(error.line), error.message);
        }
        let layer = Checker::new(self.shape, self.role, source, &mut self.report).key(
            &document.ok()?,
            self.shape,
            "",
        );
        Some(layer.unwrap_or_else(|| json!({})))
    }

    /// Done layer by layer, so that a variable overrides the file under either name.
    fn rename_model_alias(&mut self, layer: &mut Value) {
        let Some(Value::Object(agent)) = layer.pointer_mut("/agents/defaults") else { return };
        if let Some(model) = agent.remove("model")
            && !agent.contains_key("model_name")
        {
            agent.insert("model_name".into(), model);
            let origin = self.report.origin(MODEL_ALIAS).unwrap_or_default().to_owned();
            self.report.set_origin("agents.defaults.model_name", origin);
        }
    }

    /// Writes what it infers back into `settings`, for `config show`.
    fn resolve(&mut self, settings: &mut Settings) -> Result<Config, ConfigError> {
        let agent = self.agent(&settings.agents.defaults);
        let models = self.models(&mut settings.agents.defaults, &mut settings.model_list);
        let sandbox = self.sandbox(settings);
        let confined = settings.agents.defaults.restrict_to_workspace && settings.sandbox.enabled;
        let channels = self.channels(&mut settings.channels, confined);
        let policy = self.policy(settings);
        let exec = self.exec(&settings.tools);
        let allowed_private_hosts = self.private_hosts(&settings.tools.web);
        let mcp_servers = self.mcp_servers(&settings.tools.mcp);
        let git_credentials = self.git_credentials(&settings.tools.git);
        let (gateway, worker) = (self.gateway(&settings.gateway), self.worker(&settings.worker));
        self.environment.warn_of_unused_secrets(&mut self.report);
        let warnings = self.report.verdict()?;
        let (Some(agent), Some(policy), Some(sandbox), Some(gateway), Some(worker)) =
            (agent, policy, sandbox, gateway, worker)
        else {
            return Err(self.report.error_so_far());
        };
        Ok(Config {
            file: self.files.first().cloned(),
            agent,
            models,
            channels,
            policy,
            exec,
            sandbox,
            allowed_private_hosts,
            mcp_servers,
            git_credentials,
            gateway,
            worker,
            warnings,
        })
    }

    /// Fills a secret that is unset, or still a placeholder, from its usual variable.
    fn fill_secret(&mut self, value: &mut Option<String>, variable: &str, path: &str) {
        match value.as_deref().filter(|value| !secret::is_placeholder(value)) {
            Some(own) => self.environment.note_override(variable, path, own, &self.report),
            None => *value = self.environment.secret(variable, path, &mut self.report).or(value.take()),
        }
    }
}
