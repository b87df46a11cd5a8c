//! Tools turn arguments into plans. Only the gate turns a plan into an effect.

mod catalogue;
mod cron;
mod git;
mod outcome;
mod plan;

pub(crate) use self::catalogue::{Spec, built_in, plan, signatures};
pub(crate) use self::cron::{Cron, CronAction, describe_job, next_due};
pub(crate) use self::git::{Git, GitOperation, GitWords};
pub(crate) use self::outcome::*;
pub(crate) use self::plan::{Plan, argument_text};

mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
