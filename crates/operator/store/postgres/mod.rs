//! The store in PostgreSQL, which several gateways share.

mod blocking;
pub(super) mod dialect;
mod heartbeat;
mod schema;
mod session;

pub(super) use self::blocking::Postgres;
pub(super) use self::heartbeat::Heartbeat;
pub(super) use self::schema::{create_tables, ensure_may_create, format_of, open};

/// Every write transaction takes this lock, so that they run one at a time, as they do in SQLite.
const LOCK_WRITES: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(8029759185026510706)";
/// The channel of `LISTEN` and `NOTIFY`. The payload names the sender.
const NEWS: &str = "operator";
