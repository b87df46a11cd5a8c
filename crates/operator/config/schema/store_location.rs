//! The few settings that say where the store is, read in spite of mistakes in the others.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;

use super::settings::Settings;
use super::{Config, Database, Role, services};
use crate::config::load::{Layer, Loader, Origin, document, spelling};

/// The keys under `gateway` that say where the store is.
const KEYS: [&str; 2] = ["state_dir", "database_url"];

pub(crate) struct StoreLocation {
    pub(crate) state_dir: PathBuf,
    pub(crate) database: Option<Database>,
    /// The zone in which to show the times of jobs.
    pub(crate) timezone: TimeZone,
    pub(crate) has_other_mistakes: bool,
}

impl From<Config> for StoreLocation {
    fn from(config: Config) -> Self {
        Self {
            state_dir: config.gateway.state_dir,
            database: config.gateway.database,
            timezone: config.agent.timezone,
            has_other_mistakes: false,
        }
    }
}

impl StoreLocation {
    /// None where a mistake leaves the store's place in doubt, since a backup of the wrong store is worse than none.
    pub(crate) fn despite_mistakes(file: Option<&Path>) -> Option<Self> {
        let schema = super::for_role(Role::Local);
        let mut loader = Loader::new(&schema, file);
        let (mut layer, mut text) = (Layer::default(), String::new());
        if let Some(path) = loader.files.first().cloned() {
            text = document::read_text(&path).ok()?;
            if let Some(document) = document::parse_leniently(&path, &text) {
                layer = loader.layer(&document, Origin::File(path));
            }
        }
        let settings: Settings = loader.merge(layer).ok()?;
        for key in KEYS {
            let origin = loader.report.origin(&format!("gateway.{key}"));
            let was_missed = origin.is_none() && spelling::letters(&text).contains(&key.replace('_', ""));
            let is_from_variable = origin == Some(&format!("OPERATOR_GATEWAY_{}", key.to_uppercase()));
            if !is_from_variable && (was_missed || loader.report.has_error_about(key)) {
                return None;
            }
        }
        let database = settings.gateway.database_url.as_deref().map(Database::parse).transpose().ok()?;
        let timezone = settings.agents.defaults.timezone.and_then(|name| TimeZone::get(&name).ok());
        Some(Self {
            state_dir: loader.base.path(&settings.gateway.state_dir),
            database,
            timezone: timezone.unwrap_or_else(services::host_time_zone),
            has_other_mistakes: true,
        })
    }
}
