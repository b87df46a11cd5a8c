//! The gateways and workers, and the ways to make them fail.

use std::time::Duration;

use fastrand::Rng;

use crate::support::*;
use crate::worker::harness::{TOKEN, Worker};

pub(super) const LEASE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub(super) enum Failure {
    Kill,
    Terminate,
    Pause,
    CutConnections,
    SilentNetwork,
    /// It is set up for every gateway, since not all of them have work.
    CutAtCommit(Cut),
    RestartDatabase,
    CrashDatabase,
}

pub(super) struct Cluster<'a> {
    world: &'a World,
    /// Each reaches the database through a relay of its own.
    gateways: [(Replica, Relay); 3],
    workers: [Worker; 2],
}

impl<'a> Cluster<'a> {
    pub(super) fn start(world: &'a World, mut settings: Value) -> Self {
        let workers = [(); 2].map(|()| Worker::started(json!({})));
        settings["worker.urls"] = workers.iter().map(|worker| worker.port.url()).collect();
        settings["worker.token"] = json!(TOKEN);
        settings["agents.defaults.workspace_per_user"] = json!(true);
        world.configure(settings);
        let gateways = [0, 1, 2].map(|index| {
            let (mut gateway, (relay, url)) = (Replica::of(world), world.postgres().relay());
            eprintln!("gateway {index} has port {}", gateway.port.number);
            gateway.env.insert("OPERATOR_GATEWAY_DATABASE_URL".into(), url);
            gateway.env.insert("TEST_LEASE_MS".into(), LEASE.as_millis().to_string());
            gateway.launch(world);
            (gateway, relay)
        });
        let mut cluster = Self { world, gateways, workers };
        cluster.wait_until_ready();
        cluster
    }

    pub(super) fn wait_until_ready(&mut self) {
        self.gateways.iter_mut().for_each(|(gateway, _)| gateway.wait_until_ready());
    }

    pub(super) fn begin(&mut self, failure: Failure, target: usize, random: &mut Rng) {
        let ((gateway, relay), server) = (&mut self.gateways[target], &self.world.postgres().server);
        assert!(!gateway.process().has_ended(), "gateway {target} ended by itself");
        match failure {
            Failure::Kill => gateway.process().signal(Signal::KILL),
            Failure::Terminate => gateway.process().signal(Signal::TERM),
            Failure::Pause => gateway.process().signal(Signal::STOP),
            Failure::CutConnections => relay.set_refusing(true),
            Failure::SilentNetwork => relay.set_silent(true),
            Failure::CutAtCommit(cut) => {
                self.gateways.iter().for_each(|(_, relay)| relay.cut_at_commit(cut, random.usize(..8)));
            }
            Failure::RestartDatabase => server.restart(),
            Failure::CrashDatabase => server.crash(),
        }
    }

    pub(super) fn has_struck(&self, failure: Failure) -> bool {
        !matches!(failure, Failure::CutAtCommit(_))
            || self.gateways.iter().any(|(_, relay)| !relay.is_waiting_to_cut())
    }

    pub(super) fn end(&mut self, failure: Failure, target: usize) {
        let (gateway, relay) = &mut self.gateways[target];
        match failure {
            Failure::Kill | Failure::Terminate => {
                gateway.process().wait();
                gateway.launch(self.world);
                gateway.wait_until_ready();
            }
            Failure::Pause => gateway.process().signal(Signal::CONT),
            Failure::CutConnections => relay.set_refusing(false),
            Failure::SilentNetwork => relay.set_silent(false),
            Failure::CutAtCommit(_) => self.gateways.iter().for_each(|(_, relay)| relay.cancel_cut()),
            Failure::RestartDatabase => {}
            Failure::CrashDatabase => self.world.postgres().server.resume(),
        }
    }

    /// Whether every message was taken, and no turn, job or reply is left.
    pub(super) fn is_idle(&self) -> bool {
        let left = "SELECT 1 FROM turns UNION ALL SELECT 1 FROM jobs UNION ALL SELECT 1 FROM outbox";
        self.world.chat.unacknowledged() == 0 && self.world.postgres().query(left).is_empty()
    }

    /// The lines of the file `effects` in every workspace.
    pub(super) fn effects(&self) -> Vec<String> {
        let folders = self.workers.iter().flat_map(|worker| std::fs::read_dir(&worker.workspace).unwrap());
        let text: String =
            folders.map(|folder| self.world.read(folder.unwrap().path().join("effects"))).collect();
        text.lines().map(String::from).collect()
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let database = self.world.postgres();
            eprintln!("--- log of PostgreSQL\n{}", database.server.log());
            eprintln!("--- the whole chat\n{}", self.world.chat.transcript().join("\n"));
            if database.server.port.is_open() {
                eprintln!("--- the store\n{}", database.dump());
            }
        }
    }
}
