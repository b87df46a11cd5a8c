//! The gateway's life as a daemon: start, reload, stop.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::Context;

use super::link::{Health, Link, open_channel};
use super::{Gateway, control, health};
use crate::config::{Config, ConfigError, Role, Source};
use crate::service::{self, Signal, Signals};
use crate::store;
use crate::turn::Agent;

/// How long running turns get after SIGTERM.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) async fn serve(config: Config, source: Source) -> anyhow::Result<()> {
    let mut signals = Signals::new()?;
    let (state_dir, address) = (config.gateway.state_dir.clone(), config.gateway.address);
    let _lock = store::lock(&state_dir, "gateway")?.with_context(|| {
        format!("another gateway is already running on the state folder {}", state_dir.display())
    })?;
    let port = service::listen(address).await?;
    let control =
        control::bind(&state_dir).context("cannot create the control socket in the state folder")?;
    let gateway = Gateway::new(config, Role::Gateway)?;
    gateway.store.close_abandoned_calls(&state_dir).await;
    let links = gateway.changed_links(&gateway.agent().config)?;
    for link in links {
        // If the disk is full, the store has said so, and work resumes when there is room.
        let _ = gateway.store.count_recovery(link.name.clone(), 1).await;
        gateway.connect(link);
    }
    tracing::info!("operator {} is listening on {}", env!("CARGO_PKG_VERSION"), port.local_addr()?);

    tokio::spawn(health::serve(Arc::clone(&gateway), port));
    tokio::spawn(Arc::clone(&gateway).serve_control(control, source.clone()));
    tokio::spawn(Arc::clone(&gateway).keep_time());
    tokio::spawn(service::keep_watch(gateway.store.clone()));
    let current = Arc::clone(&gateway);
    tokio::spawn(service::keep_pruning(gateway.store.clone(), move || {
        current.agent().config.gateway.retention
    }));
    gateway.warm_up();

    let mut was_ready = false;
    let ended = loop {
        tokio::select! {
            signal = signals.next() => match signal {
                Signal::Reload => drop(gateway.reload(&source)),
                Signal::Stop => break Ok(()),
            },
            () = gateway.links_changed.notified() => if let Err(error) = gateway.tell_systemd(&mut was_ready) {
                break Err(error.into());
            },
        }
    };
    gateway.close().await;
    ended
}

impl Gateway {
    pub(super) fn reload(self: &Arc<Self>, source: &Source) -> Result<(), ConfigError> {
        source
            .load(Role::Gateway)
            .and_then(|config| self.apply(config))
            .inspect_err(|error| tracing::error!("the reload failed; the old settings stay:\n{error}"))
    }

    fn apply(self: &Arc<Self>, config: Config) -> Result<(), ConfigError> {
        let links = self.changed_links(&config)?;
        if self.is_closing() {
            return Ok(());
        }
        let old = self.agent();
        if (config.gateway.address, &config.gateway.state_dir)
            != (old.config.gateway.address, &old.config.gateway.state_dir)
        {
            return Err(ConfigError::new(
                "gateway.host, gateway.port and gateway.state_dir change only with a restart",
            ));
        }
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        for link in self.all_links().iter().filter(|link| link.settings(&config).is_none()) {
            self.links.remove(&link.name);
            link.disconnect();
        }
        let agent = Agent::new(config, Role::Gateway, self.store.clone(), Some(&old));
        *self.agent.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(agent);
        links.into_iter().for_each(|link| self.connect(link));
        self.links_changed.notify_one();
        self.warm_up();
        tracing::info!("reloaded the settings");
        Ok(())
    }

    /// New links for the channels that have none yet, whose connection settings changed, or whose token was rejected.
    fn changed_links(&self, config: &Config) -> Result<Vec<Arc<Link>>, ConfigError> {
        let connections = config
            .channels
            .iter()
            .map(|settings| (settings.connection.tokens.channel_name(), &settings.connection));
        connections
            .filter(|&(name, new)| {
                self.link(name).is_none_or(|link| link.connection.as_ref() != Some(new) || link.is_rejected())
            })
            .map(|(name, connection)| {
                let channel = open_channel(connection)
                    .map_err(|error| ConfigError::new(format!("channels.{name}: {error}")))?;
                Ok(Link::new(name.into(), channel, Some(connection.clone())))
            })
            .collect()
    }

    fn warm_up(&self) {
        let gate = Arc::clone(&self.agent().gate);
        tokio::spawn(async move { gate.warm_up().await });
    }

    /// Ready means that a channel is connected and none is still on its first try: one that fails must not
    /// make systemd stop the others.
    fn tell_systemd(&self, was_ready: &mut bool) -> Result<(), ConfigError> {
        let links = self.all_links();
        let states: Vec<_> = links.iter().map(|link| link.health()).collect();
        let status: Vec<_> =
            links.iter().map(|link| format!("{}: {}", link.name, link.health().name())).collect();
        if !*was_ready && states.contains(&Health::Connected) && !states.contains(&Health::Connecting) {
            *was_ready = true;
            service::notify_ready(&status.join(", "));
        } else {
            service::notify_status(&status.join(", "));
        }
        if !*was_ready && service::is_supervised() && links.iter().all(|link| link.is_rejected()) {
            // Otherwise the start would time out, and each restart would try the same tokens.
            return Err(ConfigError::new(
                "every channel's token was rejected; `operator doctor` says what to change",
            ));
        }
        Ok(())
    }

    async fn close(&self) {
        service::notify_stopping();
        self.closing.store(true, Ordering::Relaxed);
        let links = self.all_links();
        links.iter().for_each(|link| link.disconnect());
        if tokio::time::timeout(GRACE, self.lanes.idle()).await.is_err() {
            tracing::warn!("stopping with work under way; it resumes at the next start");
        }
        for link in links {
            let _ = self.store.count_recovery(link.name.clone(), -1).await;
        }
    }
}
