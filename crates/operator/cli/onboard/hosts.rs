//! The offer to keep commands away from this machine and its local network.

use std::io::{self, IsTerminal};

use anyhow::Result;
use operator_sandbox::Sandbox;
use serde_json::json;

use super::Onboarding;
use super::dialogue::say;
use crate::config::Role;

impl Onboarding {
    pub(super) async fn hosts(&mut self) -> Result<()> {
        let config = self.draft.load(Role::Local)?;
        let Some(backend) = config.sandbox.backend.filter(|_| !config.sandbox.has_host_list()) else {
            return Ok(());
        };
        // Where a list cannot be enforced, it would take the whole network away.
        if !Sandbox::probe(backend).await.is_ok_and(|sandbox| sandbox.enforces_allowed_hosts()) {
            return Ok(());
        }
        say("\nNetwork");
        say("Commands can reach every address, including services on this machine and its local network.");
        say(
            "With sandbox.allowed_hosts set to [\"*\"] they reach only the public internet and their own servers.",
        );
        // Scripts that pipe their answers in were written without this question.
        if io::stdin().is_terminal() && self.dialogue.confirm("Allow public addresses only?", true).await? {
            self.draft.answer("sandbox.allowed_hosts", json!(["*"]))?;
        }
        Ok(())
    }
}
