//! The settings that one call runs under, and how a gateway passes them on to a worker.

use std::time::Duration;

use jiff::tz::TimeZone;
use operator_guard::{Preset, ReadGlobs};
use operator_sandbox::{AllowedHosts, Profile};
use operator_undo::Turn;
use serde::{Deserialize, Serialize};

use super::credentials::Credentials;
use crate::config::Config;

pub(crate) struct CallSettings {
    pub(crate) profile: Profile,
    /// Whether the preset is `confined`, under which the file tools see what sandboxed commands see.
    pub(crate) is_confined: bool,
    pub(crate) credentials: Option<Credentials>,
    /// The turn that the call's changes are recorded for.
    pub(crate) turn: Option<Turn>,
    /// A file can be read only if none of them denies it.
    pub(super) read_globs: Vec<ReadGlobs>,
    pub(super) default_timeout: Duration,
    /// The value of `TZ` for commands.
    pub(super) timezone: String,
    /// The name under which a command's last output can be asked for while it runs.
    pub(crate) output_key: Option<String>,
    /// Whether a model reads the result. The HTTP API keeps its released form.
    pub(crate) for_model: bool,
}

impl CallSettings {
    pub(crate) fn for_tool(config: &Config, tool: &str) -> Self {
        Self {
            profile: profile_of(config, tool).clone(),
            is_confined: config.policy.preset == Some(Preset::Confined),
            credentials: None,
            turn: None,
            read_globs: vec![config.policy.read_globs.clone()],
            default_timeout: config.exec.timeout,
            timezone: tz_variable(&config.agent.timezone),
            output_key: None,
            for_model: false,
        }
    }
}

/// The sandbox profile that a tool runs under.
pub(crate) fn profile_of<'a>(config: &'a Config, tool: &str) -> &'a Profile {
    let rule = config.sandbox.rules.iter().find(|(name, _)| name.matches(tool));
    rule.map_or(&config.sandbox.default_profile, |(_, profile)| profile)
}

/// A gateway's settings for a call, as it sends them to a worker. They cannot widen the worker's sandbox.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Delegation {
    writes: bool,
    /// False when there is a list, so that a worker which knows no lists gives no network.
    network: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    allowed_hosts: Option<AllowedHosts>,
    /// A gateway of the first release does not say.
    #[serde(default)]
    is_confined: bool,
    #[serde(with = "glob_sources")]
    read_globs: Vec<ReadGlobs>,
    credentials: Option<Credentials>,
    default_timeout: Duration,
    /// A gateway of the first release sends none.
    timezone: Option<String>,
    output_key: Option<String>,
    /// A gateway of the first release sends none, and a worker of that release ignores it.
    turn: Option<Turn>,
    /// A gateway of the first release never sets this, and could not read the outcomes that it allows.
    #[serde(default)]
    for_model: bool,
}

impl Delegation {
    pub(super) fn of(settings: &CallSettings) -> Self {
        Self {
            writes: settings.profile.writes_workspace(),
            network: settings.profile.network() && settings.profile.allowed_hosts().is_none(),
            allowed_hosts: settings.profile.allowed_hosts().cloned(),
            is_confined: settings.is_confined,
            read_globs: settings.read_globs.clone(),
            credentials: settings.credentials.clone(),
            default_timeout: settings.default_timeout,
            timezone: Some(settings.timezone.clone()),
            output_key: settings.output_key.clone(),
            turn: settings.turn.clone(),
            for_model: settings.for_model,
        }
    }

    pub(crate) fn restrict(&self, mut settings: CallSettings) -> CallSettings {
        if !self.writes {
            settings.profile = settings.profile.without_writes();
        }
        if let Some(hosts) = &self.allowed_hosts {
            settings.profile = settings.profile.limited_to(hosts);
        } else if !self.network {
            settings.profile = settings.profile.without_network();
        }
        settings.is_confined = self.is_confined;
        settings.read_globs.extend(self.read_globs.iter().cloned());
        settings.credentials = self.credentials.clone();
        settings.output_key = self.output_key.clone();
        settings.turn.clone_from(&self.turn);
        settings.default_timeout = self.default_timeout;
        settings.for_model = self.for_model;
        settings.timezone = self.timezone.clone().unwrap_or(settings.timezone);
        settings
    }
}

/// The zone as a value of `TZ`. A host's zone may have no name, and is then given by its present offset.
pub(crate) fn tz_variable(zone: &TimeZone) -> String {
    zone.iana_name().map(String::from).unwrap_or_else(|| {
        let now = jiff::Timestamp::now().to_zoned_datetime(zone.clone());
        // In POSIX, zones west of Greenwich have a positive offset.
        let sign = if now.offset().is_negative() { '+' } else { '-' };
        let minutes = now.offset().seconds().unsigned_abs() / 60;
        format!("<{}>{sign}{}:{:02}", now.strftime("%z"), minutes / 60, minutes % 60)
    })
}

mod glob_sources {
    use operator_guard::ReadGlobs;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(globs: &[ReadGlobs], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(globs.iter().map(ReadGlobs::sources))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<ReadGlobs>, D::Error> {
        let sources = Vec::<(Vec<String>, Vec<String>)>::deserialize(deserializer)?;
        sources.iter().map(|(deny, allow)| ReadGlobs::new(deny, allow).map_err(D::Error::custom)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_without_a_name_is_given_by_its_offset() {
        for (rule, expected) in [("IST-5:30", "<+0530>-5:30"), ("BRT3", "<-0300>+3:00")] {
            assert_eq!(tz_variable(&TimeZone::posix(rule).unwrap()), expected);
        }
    }
}
