//! Making a channel from its settings.

use std::sync::Arc;
use std::time::Duration;

use operator_channels::{Channel, Endpoint, Error, ProxyLookup};
use reqwest::redirect::Policy;

use crate::client::Route;
use crate::config::{Connection, Secret};

const POOL_IDLE: Duration = Duration::from_secs(60);

pub(super) fn open_channel(connection: &Connection) -> Result<Box<dyn Channel>, Error> {
    let route = Route::configured(connection.proxy.as_ref().map(Secret::expose))
        .map_err(|why| Error::Refused(format!("proxy: {why}")))?;
    // Downloads are redirected, and a socket can be opened only over HTTP/1.
    let client =
        route.builder().redirect(Policy::default()).http1_only().pool_idle_timeout(POOL_IDLE).build();
    let client = client.map_err(|error| Error::Refused(route.describe(error)))?;
    let proxy_name: ProxyLookup = Arc::new(move |url| route.proxy_name(url));
    let endpoint = Endpoint::new(connection.base_url.as_deref(), None).with_client(&client, &proxy_name);
    let values: Vec<_> = connection.values.iter().map(|(key, value)| (*key, value.expose())).collect();
    connection.platform.open(&values, endpoint)
}
