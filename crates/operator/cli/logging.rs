//! Logs go to standard error, and every line has its secrets masked and its control characters spelled out.

use std::io::Write;
use std::sync::LazyLock;

use jiff::Timestamp;
use operator_channels::Platform;
use serde_json::json;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use super::output::{Layout, PLAIN, RED, YELLOW, printable};
use crate::config::{self, redact};

/// Whether standard error leads to journald. The variable is inherited, so being set is not enough.
static IS_JOURNAL: LazyLock<bool> = LazyLock::new(|| {
    config::log_settings().journal_stream.is_some_and(|stream| {
        let stderr = rustix::fs::fstat(std::io::stderr());
        stderr.is_ok_and(|stderr| stream == format!("{}:{}", stderr.st_dev, stderr.st_ino))
    })
});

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
            print_warning(&format!("Warning: the log level is not understood ({error}); using {default}."));
            fallback()
        }
    };
    let layer = fmt::layer().with_writer(Stderr(Level::INFO)).with_target(false).with_ansi(false);
    let layer = match settings.json {
        true => layer.json().flatten_event(true).boxed(),
        // The journal stamps each line itself.
        false if *IS_JOURNAL => layer.without_time().boxed(),
        false => layer.boxed(),
    };
    let subscriber = tracing_subscriber::registry().with(layer.with_filter(wanted.and(filter_fn(is_safe))));
    let _ = tracing::subscriber::set_global_default(subscriber);
    for warning in warnings {
        if settings.json {
            tracing::warn!("{warning}");
        } else {
            print_warning(warning);
        }
    }
}

/// Works whatever the log level, and whether or not logging has started.
pub(super) fn print_warning(warning: &str) {
    Stderr(Level::WARN).print(warning);
}

/// Says why the program ends, whatever the log level, and whether or not logging has started.
pub(super) fn print_fatal_error(error: &str, is_daemon: bool) {
    let error = redact(error);
    if is_daemon && config::log_settings().json {
        let event = json!({"timestamp": Timestamp::now().to_string(), "level": "ERROR", "message": error});
        Stderr(Level::ERROR).print(&event.to_string());
    } else {
        Stderr(Level::ERROR).print(&error);
    }
}

/// Libraries log URLs, frames and tokens at their finer levels, some in forms that no redaction would find.
fn is_safe(event: &Metadata<'_>) -> bool {
    let is_from = |target: &str| event.target().starts_with(target);
    let mut unsafe_targets =
        Platform::configurable().flat_map(|platform| platform.description().unsafe_log_targets);
    is_from("operator") || (*event.level() <= Level::WARN && !unsafe_targets.any(|target| is_from(target)))
}

/// Standard error, for text of this level.
struct Stderr(Level);

impl Stderr {
    fn print(&self, text: &str) {
        // The journal makes an entry of each line, and takes its syslog priority from this prefix.
        let prefix = match self.0 {
            _ if !*IS_JOURNAL => "",
            Level::ERROR => "<3>",
            Level::WARN => "<4>",
            Level::INFO => "<6>",
            _ => "<7>",
        };
        let style = match self.0 {
            Level::ERROR => RED,
            Level::WARN => YELLOW,
            _ => PLAIN,
        };
        let layout = Layout::stderr();
        let lay_out = |line: &str| match layout.width {
            Some(_) if !config::log_settings().json => layout.item(style, line),
            _ => format!("{prefix}{line}\n"),
        };
        let lines: String = printable(text).lines().map(lay_out).collect();
        // A closed standard error must not stop the daemon.
        let _ = std::io::stderr().write_all(lines.as_bytes());
    }
}

impl fmt::MakeWriter<'_> for Stderr {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        Self(self.0)
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Self {
        Self(*event.level())
    }
}

impl Write for Stderr {
    /// The formatter writes each event whole, so no secret is cut in two.
    fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
        self.print(&String::from_utf8_lossy(event));
        Ok(event.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
