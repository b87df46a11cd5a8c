//! How the adapters reach their platforms. Sockets and HTTP calls share one client.

mod endpoint;
pub(crate) mod http;
#[cfg(feature = "websocket")]
pub(crate) mod socket;

pub use endpoint::{Endpoint, ProxyLookup};
