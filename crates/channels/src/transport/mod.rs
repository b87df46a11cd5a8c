//! How the adapters reach their platforms. Sockets and HTTP calls share one client.

mod endpoint;
pub(crate) mod http;
#[cfg(any(feature = "discord", feature = "slack"))]
pub(crate) mod socket;

pub use endpoint::{Endpoint, ProxyLookup};
