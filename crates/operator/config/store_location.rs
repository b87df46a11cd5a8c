//! The few settings that say where the store is, read in spite of mistakes in the others.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use serde_json::json;

use super::check::Checker;
use super::report::Source;
use super::shape::Shape;
use super::{ConfigError, Loader, Role, document, json_schema, services, spelling};

const KEY: &str = "gateway.state_dir";
const VARIABLE: &str = "OPERATOR_GATEWAY_STATE_DIR";

pub(crate) struct StoreLocation {
    pub(crate) state_dir: PathBuf,
    /// The zone in which to show the times of jobs.
    pub(crate) timezone: TimeZone,
    pub(crate) has_other_mistakes: bool,
}

/// Fails only where a mistake leaves the state folder in doubt, since a backup of the wrong store is worse
/// than none.
pub(crate) fn locate_store(file: Option<&Path>) -> Result<StoreLocation, ConfigError> {
    match super::load(file, Role::Local) {
        Ok(config) => Ok(StoreLocation {
            state_dir: config.gateway.state_dir,
            timezone: config.agent.timezone,
            has_other_mistakes: false,
        }),
        Err(mistakes) => despite_mistakes(file).ok_or(mistakes),
    }
}

fn despite_mistakes(file: Option<&Path>) -> Option<StoreLocation> {
    let shape = Shape::of(&json_schema());
    let mut loader = Loader::new(&shape, file, Role::Local);
    let (mut layer, mut text) = (None, String::new());
    if let Some(path) = loader.files.first() {
        text = document::read_text(path).ok()?;
        layer = document::parse_leniently(path, &text).and_then(|node| {
            Checker::new(&shape, Role::Local, Source::File(path), &mut loader.report).key(&node, &shape, "")
        });
    }
    let settings = loader.merge(layer.unwrap_or_else(|| json!({}))).ok()?;
    let origin = loader.report.origin(KEY);
    let was_missed = origin.is_none() && spelling::letters(&text).contains("statedir");
    if origin != Some(VARIABLE) && (was_missed || loader.report.has_error_about("state_dir")) {
        return None;
    }
    let timezone = settings.agents.defaults.timezone.and_then(|name| TimeZone::get(&name).ok());
    Some(StoreLocation {
        state_dir: loader.base.path(&settings.gateway.state_dir),
        timezone: timezone.unwrap_or_else(services::host_time_zone),
        has_other_mistakes: true,
    })
}
