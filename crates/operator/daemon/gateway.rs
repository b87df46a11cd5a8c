//! The parts of a gateway, wired together.

use std::sync::Arc;
use std::time::Duration;

use crate::chat::{self, Connections, Connector, Delivery};
use crate::config::{Config, ConfigError, Role, Source};
use crate::scheduler::Scheduler;
use crate::store::{MemberKind, Profile, Store};
use crate::turn::{Agent, CurrentAgent};
use crate::{service, workspace};

/// How long running turns get after SIGTERM.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct Gateway {
    pub(super) agent: CurrentAgent,
    pub(super) store: Store,
    pub(super) connections: Arc<Connections>,
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) connector: Connector,
}

impl Gateway {
    pub(super) fn new(config: Config, role: Role) -> anyhow::Result<Self> {
        let store = Store::open(&config.gateway.state_dir, config.gateway.database.as_ref())?;
        let agent = CurrentAgent::new(Agent::new(config, role, store.clone(), None));
        let connections = Arc::<Connections>::default();
        let delivery = Delivery::new(agent.clone(), Arc::clone(&connections));
        let scheduler = Scheduler::new(agent.clone(), Box::new(delivery));
        let connector = Connector::new(agent.clone(), Arc::clone(&connections), Arc::clone(&scheduler));
        Ok(Self { agent, store, connections, scheduler, connector })
    }

    pub(super) async fn start(&self) -> anyhow::Result<()> {
        let config = &self.agent.get().config;
        let opened = self.connector.open_changed(config)?;
        let profile = service::profile(MemberKind::Gateway, config.gateway.address.port());
        self.store.join(Profile { has_worker: config.worker.is_used(), ..profile }).await?;
        self.connector.connect(opened);
        if self.store.is_shared() {
            tokio::spawn(chat::keep_holding_bots(self.store.clone(), Arc::clone(&self.connections)));
        }
        self.scheduler.follow_other_gateways();
        self.warm_up();
        Ok(())
    }

    pub(super) fn keep_maintaining_undo(&self) {
        let agent = self.agent.clone();
        tokio::spawn(workspace::keep_maintaining_undo(move || Arc::clone(&agent.get().gate)));
    }

    pub(super) fn is_ready(&self) -> bool {
        let connections = self.connections.all();
        !self.scheduler.is_closing()
            && self.store.is_writable()
            && !connections.is_empty()
            && connections.iter().all(|connection| connection.health().is_ready())
    }

    pub(super) fn reload(&self, source: &Source) -> Result<(), ConfigError> {
        let applied = source.load(Role::Gateway).and_then(|config| self.apply(config));
        applied.inspect_err(|error| tracing::error!("the reload failed; the old settings stay:\n{error}"))
    }

    pub(super) async fn close(&self) {
        self.connections.all().iter().for_each(|connection| connection.disconnect());
        self.store.update_profile(|profile| profile.is_closing = true);
        self.scheduler.close(GRACE).await;
        self.store.leave().await;
    }

    fn apply(&self, config: Config) -> Result<(), ConfigError> {
        let (old, opened) = (self.agent.get(), self.connector.open_changed(&config)?);
        if self.scheduler.is_closing() {
            return Ok(());
        }
        let (before, after) = (&old.config.gateway, &config.gateway);
        if (before.address, &before.state_dir) != (after.address, &after.state_dir) {
            return Err(ConfigError::new(
                "gateway.host, gateway.port and gateway.state_dir change only with a restart",
            ));
        }
        if before.database != after.database
            || after.database.is_some() && old.config.worker.is_used() != config.worker.is_used()
        {
            return Err(ConfigError::new(
                "gateway.database_url changes only with a restart, and so does using workers or not while it is set",
            ));
        }
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.agent.replace(Agent::new(config, Role::Gateway, self.store.clone(), Some(&old)));
        self.connector.connect(opened);
        self.warm_up();
        tracing::info!("reloaded the settings");
        Ok(())
    }

    fn warm_up(&self) {
        let gate = Arc::clone(&self.agent.get().gate);
        tokio::spawn(async move { gate.warm_up().await });
    }
}
