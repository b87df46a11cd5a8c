//! The only way from a plan to its effect: judge it, ask if a rule says so, commit the intent, and audit the outcome.

mod audit;
mod caller;
mod judge;
pub(crate) mod permit;

use std::sync::{Arc, OnceLock};

use futures_util::future::join_all;
use operator_guard::Action;
use serde_json::Map;
use tokio::sync::Semaphore;

pub(crate) use self::audit::mask_secrets;
pub(crate) use self::caller::Caller;
pub(crate) use self::judge::explain;
use self::judge::{Judge, Judgement, with_arguments};
use self::permit::{Effect, Permit};
use crate::config::{Config, Role};
use crate::history::Call;
use crate::metrics;
use crate::store::{AuditRecord, Store, StoreError, Turn};
use crate::text::clip;
use crate::tools::mcp::servers::McpServers;
use crate::tools::{self, Context, Plan, Spec};
use crate::workspace::{CallSettings, FailureKind, Outcome, WorkspaceId, Workspaces, profile_of};

pub(crate) struct Gate {
    pub(crate) workspaces: Workspaces,
    config: Arc<Config>,
    store: Store,
    pub(crate) servers: McpServers,
    /// Bounds the commands that run at once.
    slots: Arc<Semaphore>,
    /// The gate that replaced this one at a reload.
    successor: OnceLock<Arc<Self>>,
}

/// What became of a plan. The caller commits the record, together with whatever else follows from it.
#[must_use]
pub(crate) enum Submitted {
    /// It ran or was refused.
    Finished(Outcome, AuditRecord),
    NeedsApproval {
        /// The full text, which may name the rule and quote what it matched.
        reason: String,
        /// The same without the rule and the quotation.
        explanation: String,
        record: AuditRecord,
    },
}

/// Where a call runs, and under which settings.
struct Place {
    workspace: WorkspaceId,
    settings: CallSettings,
}

impl Gate {
    /// `previous` is the gate from before a reload. Whatever the new settings still allow carries over from it.
    pub(crate) fn new(config: Arc<Config>, role: Role, store: Store, previous: Option<&Self>) -> Arc<Self> {
        let concurrency = |config: &Config| match role {
            Role::Worker => config.worker.concurrency,
            _ => config.exec.max_concurrent,
        };
        let slots = match previous {
            Some(gate) if concurrency(&gate.config) == concurrency(&config) => Arc::clone(&gate.slots),
            _ => Arc::new(Semaphore::new(concurrency(&config).min(Semaphore::MAX_PERMITS))),
        };
        let workspaces =
            Workspaces::new(Arc::clone(&config), role, Some(&store), previous.map(|gate| &gate.workspaces));
        let servers = mcp_servers(&config, &workspaces, previous.map(|gate| &gate.servers));
        let gate = Arc::new(Self { workspaces, config, store, servers, slots, successor: OnceLock::new() });
        if let Some(previous) = previous {
            let _ = previous.successor.set(Arc::clone(&gate));
        }
        gate
    }

    pub(crate) async fn submit(&self, caller: Caller<'_>, plan: &Plan) -> Result<Submitted, StoreError> {
        let (judgement, mut record, mut place) = self.judge(caller, plan).await;
        match judgement.action {
            Action::Ask if record.approver.is_none() => {
                record.outcome = "waiting for approval".into();
                let (reason, explanation) = (judgement.reason, judgement.explanation);
                return Ok(Submitted::NeedsApproval { reason, explanation, record });
            }
            Action::Ask | Action::Allow => {}
            _ => {
                let refusal = refuse(plan, &mut record, judgement.reason);
                return Ok(Submitted::Finished(refusal, record));
            }
        }

        // Wait before committing the intent, so that a crash during the wait does not make the outcome unknown.
        let slot = if plan.effect() == Effect::RunsProgram { self.slots.acquire().await.ok() } else { None };
        let writing = match plan {
            // It keeps its own record of what it replaces.
            Plan::Undo(_) => None,
            _ => self.workspaces.begin_writing(&place.workspace, &mut place.settings, plan.effect()).await,
        };
        if let Some(successor) = self.successor.get() {
            // The settings were reloaded meanwhile, so the verdict is out of date.
            drop((slot, writing));
            return Box::pin(successor.submit(caller, plan)).await;
        }
        let turn = caller.chat().map(|chat| chat.turn);
        record.id = Some(self.store.record_intent(record.clone(), turn).await?);
        let (outcome, record) = self.run(caller, plan, place, record).await;
        if let Some(call) = writing {
            call.finish();
        }
        Ok(Submitted::Finished(outcome, record))
    }

    /// Runs calls that only read side by side, after one commit of all their intents. It stops before the first
    /// that is not allowed outright, so there may be fewer results than plans, or none.
    pub(crate) async fn submit_together(
        &self,
        turn: &Turn,
        plans: &[Plan],
    ) -> Result<Vec<(Outcome, AuditRecord)>, StoreError> {
        let (caller, mut records, mut places) =
            (Caller::Turn { turn, max_upload: 0 }, Vec::new(), Vec::new());
        for plan in plans.iter().take_while(|plan| plan.only_reads()) {
            let (judgement, record, place) = self.judge(caller, plan).await;
            if judgement.action != Action::Allow {
                break;
            }
            records.push(record);
            places.push(place);
        }
        // After a reload the verdicts are out of date.
        if records.is_empty() || self.successor.get().is_some() {
            return Ok(Vec::new());
        }
        let ids = self.store.record_intents(records.clone(), turn).await?;
        let records = records.into_iter().zip(ids).map(|(record, id)| AuditRecord { id: Some(id), ..record });
        let calls = plans.iter().zip(places).zip(records);
        Ok(join_all(calls.map(|((plan, place), record)| self.run(caller, plan, place, record))).await)
    }

    /// The verdict, an audit record that holds it, and what it was reached for.
    async fn judge(&self, caller: Caller<'_>, plan: &Plan) -> (Judgement, AuditRecord, Place) {
        let config = &self.config;
        let (workspace, settings) = (caller.workspace(config), caller.settings(config, plan.tool()));
        let arguments = Arc::new(plan.arguments());
        let judge = Judge {
            config,
            store: &self.store,
            workspaces: &self.workspaces,
            workspace: &workspace,
            settings: &settings,
            caller,
        };
        let judgement = judge.judge(plan, &arguments).await;
        let audited = with_arguments(&arguments, audit::arguments).await;
        let mut record = caller.record(config, plan.tool(), audited, &settings.profile);
        record.rule = judgement.rule.clone();
        record.verdict = judge::name(judgement.action).into();
        (judgement, record, Place { workspace, settings })
    }

    /// Runs a call whose intent is committed.
    async fn run(
        &self,
        caller: Caller<'_>,
        plan: &Plan,
        Place { workspace, settings }: Place,
        mut record: AuditRecord,
    ) -> (Outcome, AuditRecord) {
        metrics::TOOL_CALLS.add(1);
        let (config, turn) = (&self.config, caller.chat().map(|chat| chat.turn));
        // A turn closes its own records.
        let unfinished = audit::Unfinished::watch(&self.store, turn.is_none().then_some(&record));
        let workspace = self.workspaces.open(Permit::new(plan.effect()), &workspace, settings);
        let context =
            Context { workspace, config, store: &self.store, servers: &self.servers, chat: caller.chat() };
        let outcome = plan.run(context).await;
        unfinished.finish();
        if outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Forbidden) {
            audit::log_refusal(&record, "confinement");
        }
        let outcome = outcome.unwrap_or_else(|failure| plan.failed(failure));
        record.outcome = mask_secrets(&outcome.summary(), false);
        (outcome, record)
    }

    /// For callers that cannot wait for an approval.
    pub(crate) async fn submit_unattended(
        &self,
        caller: Caller<'_>,
        plan: &Plan,
    ) -> Result<Outcome, StoreError> {
        let (outcome, record) = match self.submit(caller, plan).await? {
            // The HTTP API has no form of its own for an unknown outcome.
            Submitted::Finished(Outcome::Unknown { why }, record) if matches!(caller, Caller::Api { .. }) => {
                let why = format!("{why}; the call may or may not have taken effect");
                (plan.failed(FailureKind::Unavailable.because(why)), record)
            }
            Submitted::Finished(outcome, record) => (outcome, record),
            Submitted::NeedsApproval { reason, mut record, .. } => {
                let why = format!("{} {reason} Nobody can approve it here.", judge::DENIED_BY_RULE);
                (refuse(plan, &mut record, why), record)
            }
        };
        // The effect has happened, so its outcome is worth more than the error, which the store logs.
        let _ = self.store.record_outcome(record).await;
        Ok(outcome)
    }

    /// The audit record of a call that was never submitted, because it was invalid or its turn was stopped.
    pub(crate) fn record_unjudged(&self, turn: &Turn, call: &Call, outcome: &str) -> AuditRecord {
        let arguments = serde_json::from_str(&call.arguments)
            .unwrap_or_else(|_| Map::from_iter([("unparsed".to_owned(), call.arguments.as_str().into())]));
        let (caller, profile) = (Caller::Turn { turn, max_upload: 0 }, profile_of(&self.config, &call.name));
        let record =
            caller.record(&self.config, &clip(&call.name, 100), audit::arguments(&arguments), profile);
        AuditRecord { verdict: judge::name(Action::Deny).into(), outcome: outcome.into(), ..record }
    }

    /// The tools that a model may call, in a stable order.
    pub(crate) async fn tools(&self) -> Vec<Arc<Spec>> {
        let mut specs = tools::offered(&self.config);
        specs.extend(Box::pin(self.servers.specs()).await);
        specs
    }

    /// Tests the sandbox and starts the MCP servers, so that problems show in the log at once.
    pub(crate) async fn warm_up(&self) {
        self.workspaces.warm_up().await;
        self.tools().await;
    }

    pub(crate) async fn confinement(&self) -> String {
        self.workspaces.confinement().await
    }
}

impl AsRef<Workspaces> for Gate {
    fn as_ref(&self) -> &Workspaces {
        &self.workspaces
    }
}

/// The owner allows an MCP server to start by listing it in the settings. Its calls are judged one by one.
pub(crate) fn mcp_servers(
    config: &Config,
    workspaces: &Workspaces,
    previous: Option<&McpServers>,
) -> McpServers {
    let launcher = workspaces.server_launcher(Permit::new(Effect::RunsProgram));
    McpServers::new(config, launcher, tools::built_in().count(), previous)
}

fn refuse(plan: &Plan, record: &mut AuditRecord, why: String) -> Outcome {
    metrics::TOOL_REFUSALS.add(1);
    audit::log_refusal(record, &record.rule);
    record.outcome = "refused".into();
    plan.failed(FailureKind::Forbidden.because(why))
}
