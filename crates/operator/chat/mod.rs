//! Everything that talks to a chat platform: connections, intake and delivery.

mod connection;
mod connector;
mod delivery;
mod for_turns;
mod holding;
mod input;
mod intake;
mod open;
pub(crate) mod setup;
mod thread;
mod webhook;

pub(crate) use self::connection::{Connections, Health};
pub(crate) use self::connector::Connector;
pub(crate) use self::delivery::Delivery;
pub(crate) use self::holding::keep_holding_bots;
pub(crate) use self::webhook::webhook_url;
