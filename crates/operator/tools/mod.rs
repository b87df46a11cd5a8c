//! Tools turn arguments into plans. Only the gate turns a plan into an effect.

mod catalogue;
mod conversion;
mod cron;
mod git;
mod outcome;
mod plan;

pub(crate) use self::catalogue::{Spec, built_in, plan, signatures};
pub(crate) use self::cron::{Cron, CronAction, describe_job, next_due};
pub(crate) use self::git::{Git, GitOperation, GitWords};
pub(crate) use self::outcome::*;
pub(crate) use self::plan::{INBOX, Plan, argument_text};

mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::de::{Error, Visitor};
    use serde::{Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>, T: From<Vec<u8>>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        deserializer.deserialize_str(Decoder).map(T::from)
    }

    /// Decodes the text where it lies, which saves a copy of a whole file.
    struct Decoder;

    impl Visitor<'_> for Decoder {
        type Value = Vec<u8>;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("base64 text")
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<Vec<u8>, E> {
            BASE64_STANDARD.decode(text).map_err(E::custom)
        }
    }
}
