//! How the adapters reach their platforms. Sockets and HTTP calls share one client.

pub(crate) mod access_token;
mod endpoint;
pub(crate) mod http;
#[cfg(any(feature = "onebot", feature = "qq"))]
pub(crate) mod inline_file;
pub(crate) mod opus;
pub(crate) mod pending;
#[cfg(feature = "webhook")]
pub(crate) mod signature;
#[cfg(feature = "websocket")]
pub(crate) mod socket;

pub use endpoint::{Endpoint, ProxyLookup};
