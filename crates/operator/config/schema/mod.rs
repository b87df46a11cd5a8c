//! Every key: its type and default, and how the merged settings become a [`Config`].

mod access;
mod channel_keys;
mod channels;
mod database;
mod declared_tmp;
mod mistakes;
mod models;
mod policy;
mod resolved;
mod rules;
mod search;
mod services;
mod settings;
mod store_location;

use std::path::PathBuf;

use serde_json::{Value, json};

pub(crate) use self::access::AccessList;
pub(crate) use self::channel_keys::example_channel_variables;
pub(crate) use self::database::Database;
pub(crate) use self::resolved::*;
pub(crate) use self::rules::ToolSignature;
use self::settings::Settings;
pub(crate) use self::store_location::StoreLocation;
use super::load::environment::Environment;
use super::load::places::Base;
use super::load::report::{ConfigError, Report};
use super::load::shape::{self, Shape};
use super::load::{Alias, Layer, Loader, Schema};

const ALIASES: &[Alias] = &[Alias::new("agents.defaults", "model", "model_name")];

const WORKER_VARIABLES: &[(&str, &str)] = &[
    ("worker.token", "WORKER_INTERNAL_TOKEN"),
    ("worker.port", "WORKER_HEALTH_PORT"),
    ("worker.root", "WORKSPACE_VOLUME_PATH"),
    ("worker.concurrency", "WORKER_CONCURRENCY"),
];

/// Who the settings are for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Gateway,
    /// A command that connects to no channel, so a channel need not be ready to run.
    Local,
    Worker,
}

pub(crate) fn json_schema() -> Value {
    shape::json_schema::<Settings>()
}

pub(super) fn for_role(role: Role) -> Schema {
    let mut defaults = Settings::default();
    if role == Role::Worker {
        defaults.tools.exec.preset = settings::Preset::Developer;
    }
    Schema {
        shape: Shape::of(&json_schema()),
        defaults: json!(defaults),
        // The worker holds no chat or model secret, so it does not read them.
        skipped: if role == Role::Worker { &["channels", "model_list", "voice"] } else { &[] },
        aliases: ALIASES,
        second_variables: WORKER_VARIABLES,
        is_common: mistakes::is_common,
        synonym_of: mistakes::synonym_of,
        known_mistake: mistakes::in_entry,
        known_variable_mistake: mistakes::in_variable,
        is_switched_off: |section| section["enabled"] == false || section["disabled"] == true,
    }
}

/// The result of loading, with what `config show` and onboarding need to trace it.
pub(super) struct Loaded<'a> {
    pub(super) config: Config,
    settings: Settings,
    pub(super) loader: Loader<'a>,
}

impl<'a> Loaded<'a> {
    pub(super) fn new(
        mut loader: Loader<'a>,
        file: Layer,
        role: Role,
        tools: &'a [ToolSignature],
    ) -> Result<Self, ConfigError> {
        let mut settings = loader.merge(file)?;
        let Loader { schema, files, base, environment, report } = loader;
        let mut resolver = Resolver { role, tools, files, base, environment, report };
        let config = resolver.resolve(&mut settings)?;
        let Resolver { files, base, environment, report, .. } = resolver;
        Ok(Self { config, settings, loader: Loader { schema, files, base, environment, report } })
    }

    /// The settings in force, with those that were inferred.
    pub(super) fn values(&self) -> Value {
        json!(self.settings)
    }
}

/// Checks the merged settings against each other and against this machine.
struct Resolver<'a> {
    role: Role,
    tools: &'a [ToolSignature],
    files: Vec<PathBuf>,
    base: Base,
    environment: Environment<'a>,
    report: Report,
}

impl Resolver<'_> {
    /// Writes what it infers back into `settings`, for `config show`.
    fn resolve(&mut self, settings: &mut Settings) -> Result<Config, ConfigError> {
        let agent = self.agent(&settings.agents.defaults);
        let models = self.models(
            &mut settings.agents.defaults,
            &mut settings.model_list,
            settings.voice.model_name.as_deref(),
        );
        let sandbox = self.sandbox(settings);
        let confined = settings.agents.defaults.restrict_to_workspace && settings.sandbox.enabled;
        let channels = self.channels(&mut settings.channels, &settings.gateway, confined);
        let search_services = self.search_services(&mut settings.tools.web);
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
            search_services,
            echo_transcription: settings.voice.echo_transcription,
            mcp_servers,
            git_credentials,
            gateway,
            worker,
            warnings,
        })
    }

    fn fill_secret(&mut self, value: &mut Option<String>, variable: &str, path: &str) {
        self.environment.fill_secret(value, variable, path, &mut self.report);
    }
}
