//! Logs go to standard error, and every line passes the redaction of secrets.

use std::io::{IsTerminal, Write};

use jiff::Timestamp;
use serde_json::json;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use crate::config::{self, redact};

/// Begins with the settings' `warnings`, which no log level hides from a person.
pub(super) fn start(default: LevelFilter, warnings: &[String]) {
    let settings = config::log_settings();
    let fallback = || Targets::new().with_default(default);
    let asked = settings.filter.map_or_else(|| Ok(fallback()), |filter| filter.parse::<Targets>());
    // A filter that names only other targets, or a misspelt level, must not silence us.
    let wanted = match asked {
        Ok(targets) if targets.default_level().is_none() => targets.with_default(default),
        Ok(targets) => targets,
        Err(error) => {
            let _ =
                writeln!(Redacting, "Warning: the log level is not understood ({error}); using {default}.");
            fallback()
        }
    };
    let layer = fmt::layer().with_writer(|| Redacting).with_target(false);
    let layer = match settings.json {
        true => layer.json().flatten_event(true).boxed(),
        false => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    let subscriber = tracing_subscriber::registry().with(layer.with_filter(wanted.and(filter_fn(is_safe))));
    let _ = tracing::subscriber::set_global_default(subscriber);
    for warning in warnings {
        if settings.json {
            tracing::warn!("{warning}");
        } else {
            let _ = writeln!(std::io::stderr(), "{}", redact(warning));
        }
    }
}

/// Says why the program ends, whatever the log level, and whether or not logging has started.
pub(super) fn last_words(error: &str, is_daemon: bool) {
    let error = redact(error);
    let _ = if is_daemon && config::log_settings().json {
        let event = json!({"timestamp": Timestamp::now().to_string(), "level": "ERROR", "message": error});
        writeln!(std::io::stderr(), "{event}")
    } else {
        writeln!(std::io::stderr(), "{error}")
    };
}

/// Libraries log URLs, frames and tokens at their finer levels, some in forms that no redaction would find.
fn is_safe(event: &Metadata<'_>) -> bool {
    event.target().starts_with("operator")
        || (*event.level() <= Level::WARN && !event.target().starts_with("slack_morphism"))
}

/// The formatter writes each event whole, so no secret is cut in two.
struct Redacting;

impl Write for Redacting {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        // A closed standard error must not stop the daemon.
        let _ = std::io::stderr().write_all(redact(&String::from_utf8_lossy(line)).as_bytes());
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
