//! The one HTTP server behind every port, with its limits on connections and bodies. It knows no route.

pub(crate) mod body;
mod server;

pub(crate) use self::server::{Authenticated, Server};
