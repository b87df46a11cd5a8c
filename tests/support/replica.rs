//! One more gateway on a world's config file, as if on another machine.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use super::process::{self, Finished, Output, Process};
use super::server::{Port, http};
use super::wait::eventually;
use super::world::World;

/// Dropping it kills the gateway, and fails the test if that has panicked.
pub(crate) struct Replica {
    process: Option<Process>,
    log: Output,
    /// Laid over the world's environment.
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) port: Port,
    pub(crate) state: PathBuf,
}

impl Replica {
    /// It has its own port and state folder, and does not run yet.
    pub(crate) fn of(world: &World) -> Self {
        let port = Port::reserve();
        let state = world.root.join(format!("state-{}", port.number));
        let env = BTreeMap::from([
            ("OPERATOR_GATEWAY_PORT".into(), port.number.to_string()),
            ("OPERATOR_GATEWAY_STATE_DIR".into(), state.display().to_string()),
        ]);
        Self { process: None, log: process::output(), env, port, state }
    }

    /// [`Self::of`], then [`Self::launch`] and [`Self::wait_until_ready`].
    #[track_caller]
    pub(crate) fn started(world: &World) -> Self {
        let mut replica = Self::of(world);
        replica.launch(world);
        replica.wait_until_ready();
        replica
    }

    /// Starts the gateway without waiting for anything. One that still runs is killed first.
    pub(crate) fn launch(&mut self, world: &World) {
        self.process = None;
        self.process = Some(Process::spawn(self.command(world, &["gateway"]), &self.log, &self.log));
    }

    #[track_caller]
    pub(crate) fn wait_until_ready(&mut self) {
        eventually("a gateway to be ready", || {
            assert!(!self.process().has_ended(), "the gateway ended");
            self.port.is_open() && http(|client| client.get(self.port.url() + "/ready")).status == 200
        });
    }

    pub(crate) fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the gateway was not launched")
    }

    #[track_caller]
    pub(crate) fn cli(&self, world: &World, args: &[&str]) -> Finished {
        process::run(self.command(world, args), "")
    }

    pub(crate) fn log(&self) -> String {
        process::text(&self.log)
    }

    fn command(&self, world: &World, args: &[&str]) -> Command {
        let mut command = world.command(args);
        command.envs(&self.env);
        command
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.process = None;
        let log = self.log();
        // The test harness shows this only on a failure.
        eprintln!("--- log of the gateway on port {}\n{log}", self.port.number);
        if !std::thread::panicking() {
            super::assert_lacks(&log, "panicked at");
            super::assert_lacks(&log, &super::postgres::PASSWORD);
        }
    }
}
