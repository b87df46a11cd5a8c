//! The one way from a plan to an effect: judge, ask if a rule says so, commit the intent, run confined.

mod audit;
mod commands;
mod files;
mod git;
mod host;
mod instructions;
mod judge;
mod mcp;
mod offload;
mod quota;
mod remote;
mod schedules;
mod skills;
mod transfer;
mod web;

use std::sync::{Arc, OnceLock};

use operator_guard::Action;
use operator_sandbox::Profile;
pub(crate) use operator_sandbox::Standby;
use serde_json::Map;
use tokio::sync::Semaphore;

pub(crate) use self::git::{Credentials, Login};
use self::host::{Host, Terms};
pub(crate) use self::judge::explain;
use self::mcp::McpServers;
pub(crate) use self::remote::Delegation;
use self::remote::Remote;
use crate::config::{Config, Role, redact};
use crate::history::Call;
use crate::metrics;
use crate::store::{self, AuditRecord, Person, Store, StoreError, Turn};
use crate::text::clip;
use crate::tools::{self, Failure, FailureKind, Outcome, Plan, Spec};

/// The workspace of a gateway that has only one.
const DEFAULT_WORKSPACE: &str = "default";

pub(crate) struct Gate {
    config: Arc<Config>,
    store: Store,
    host: Host,
    /// Takes the place of `host` for commands and files.
    remote: Option<Remote>,
    mcp: McpServers,
    /// Bounds the commands that run at once.
    slots: Arc<Semaphore>,
    /// The gate that a reload has put in this one's place.
    successor: OnceLock<Arc<Self>>,
}

/// On whose behalf a plan passes.
#[derive(Clone, Copy)]
pub(crate) enum Caller<'a> {
    /// Carries its own approval, if it has one. Files up to `max_upload` bytes can be sent to its chat.
    Turn { turn: &'a Turn, max_upload: u64 },
    /// A person whose message has a file to save, before the turn has made any call.
    Sender { turn: &'a Turn },
    /// A client of the HTTP API, with the git credentials of its request.
    Api { workspace: &'a str, credentials: Option<&'a Credentials> },
    /// A gateway that has judged the plan already.
    Gateway { workspace: &'a str, delegation: &'a Delegation },
}

/// The caller commits the record, together with whatever else follows from it.
#[must_use]
pub(crate) enum Passage {
    Done(Outcome, AuditRecord),
    Ask { why: String, record: AuditRecord },
}

impl Gate {
    /// `previous` is the gate before a reload: what its settings still allow carries over.
    pub(crate) fn new(config: Arc<Config>, role: Role, store: Store, previous: Option<&Self>) -> Arc<Self> {
        let concurrency = |config: &Config| match role {
            Role::Worker => config.worker.concurrency,
            _ => config.exec.max_concurrent,
        };
        let slots = match previous {
            Some(gate) if concurrency(&gate.config) == concurrency(&config) => Arc::clone(&gate.slots),
            _ => Arc::new(Semaphore::new(concurrency(&config).min(Semaphore::MAX_PERMITS))),
        };
        let gate = Arc::new(Self {
            host: Host::new(Arc::clone(&config), role, previous.map(|gate| &gate.host)),
            remote: Remote::new(&config),
            mcp: McpServers::new(&config, previous.map(|gate| &gate.mcp)),
            config,
            store,
            slots,
            successor: OnceLock::new(),
        });
        if let Some(previous) = previous {
            let _ = previous.successor.set(Arc::clone(&gate));
        }
        gate
    }

    pub(crate) async fn pass(&self, caller: Caller<'_>, plan: &Plan) -> Result<Passage, StoreError> {
        let workspace = self.workspace_for(caller);
        let terms = self.terms(caller, plan);
        let arguments = Arc::new(plan.arguments());
        let judgement = self.judge(caller, &workspace, plan, &arguments, &terms.profile).await;
        let audited = offload::with_arguments(&arguments, audit::arguments).await;
        drop(arguments);
        let mut record = self.record(caller, plan.tool(), audited, &terms.profile);
        record.rule = judgement.rule;
        record.verdict = judge::name(judgement.action).into();
        match judgement.action {
            Action::Ask if record.approver.is_none() => {
                record.outcome = "waiting for approval".into();
                return Ok(Passage::Ask { why: judgement.reason, record });
            }
            Action::Ask | Action::Allow => {}
            _ => {
                let refusal = refuse(plan, &mut record, judgement.reason);
                return Ok(Passage::Done(refusal, record));
            }
        }
        // Waiting comes before the intent, so that a crash meanwhile leaves no doubt.
        let slot = if plan.runs_program() { self.slots.acquire().await.ok() } else { None };
        if let Some(successor) = self.successor.get() {
            // The settings were reloaded meanwhile, so the verdict and the terms are out of date.
            drop(slot);
            return Box::pin(successor.pass(caller, plan)).await;
        }
        let turn = if let Caller::Turn { turn, .. } = caller { Some(turn) } else { None };
        record.id = Some(self.store.record_intent(record.clone(), turn).await?);
        metrics::TOOL_CALLS.add(1);
        // A turn closes its own records.
        let unfinished = audit::Unfinished::watch(&self.store, turn.is_none().then_some(&record));
        let outcome = Box::pin(self.carry_out(caller, &workspace, plan, &terms)).await;
        unfinished.finish();
        if outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Forbidden) {
            audit::log_refusal(&record, "confinement");
        }
        let outcome = outcome.unwrap_or_else(|failure| Outcome::failed(plan, failure));
        record.outcome = audit::masked(&redact(&outcome.summary()), false);
        Ok(Passage::Done(outcome, record))
    }

    /// For callers that cannot wait for an approval.
    pub(crate) async fn pass_unattended(
        &self,
        caller: Caller<'_>,
        plan: &Plan,
    ) -> Result<Outcome, StoreError> {
        let (outcome, record) = match self.pass(caller, plan).await? {
            // The HTTP API has no form of its own for an unknown outcome.
            Passage::Done(Outcome::Unknown { why }, record) if matches!(caller, Caller::Api { .. }) => {
                let why = format!("{why}; the call may or may not have taken effect");
                (Outcome::failed(plan, FailureKind::Unavailable.because(why)), record)
            }
            Passage::Done(outcome, record) => (outcome, record),
            Passage::Ask { why, mut record } => {
                let why = format!("{} {why} Nobody can approve it here.", judge::DENIED_BY_RULE);
                (refuse(plan, &mut record, why), record)
            }
        };
        // The effect has happened, so its outcome is worth more than the error, which the store logs.
        let _ = self.store.record_outcome(record).await;
        Ok(outcome)
    }

    /// The audit record of a call that never reaches the gate: a broken one, or one cut short by a stop.
    pub(crate) fn record_unjudged(&self, turn: &Turn, call: &Call, outcome: &str) -> AuditRecord {
        let arguments = serde_json::from_str(&call.arguments)
            .unwrap_or_else(|_| Map::from_iter([("unparsed".to_owned(), call.arguments.as_str().into())]));
        let caller = Caller::Turn { turn, max_upload: 0 };
        let record = self.record(
            caller,
            &clip(&call.name, 100),
            audit::arguments(&arguments),
            self.profile(&call.name),
        );
        AuditRecord { verdict: judge::name(Action::Deny).into(), outcome: outcome.into(), ..record }
    }

    /// Reads instructions or images for a person's prompt: confined like a tool, but not judged or audited.
    pub(crate) async fn errand(&self, person: &Person, plan: &Plan) -> Result<Outcome, Failure> {
        self.in_workspace(&self.workspace_of(person), plan, &self.own_terms(plan)).await
    }

    /// The tools on offer, in a stable order.
    pub(crate) async fn tools(&self) -> Vec<Arc<Spec>> {
        let usable = |spec: &&Arc<Spec>| spec.name != "git" || !self.config.git_credentials.is_empty();
        let mut specs: Vec<_> = tools::built_in().iter().filter(usable).cloned().collect();
        specs.retain(|spec| !self.config.policy.disabled_tools.contains(&spec.name.as_str()));
        specs.extend(Box::pin(self.mcp.tools(self)).await);
        specs
    }

    /// Runs the sandbox's self-test and starts the MCP servers, so that the log tells of trouble at once.
    pub(crate) async fn warm_up(&self) {
        if self.remote.is_none() {
            let _ = self.host.sandbox().await;
        }
        self.tools().await;
    }

    /// Gets ready for a call of `tool`, with no effect yet. Keep the result until the call has passed.
    pub(crate) fn expect(&self, tool: &str) -> Option<Standby> {
        if tool == "exec" && self.remote.is_none() { self.host.stand_by() } else { None }
    }

    /// What confines commands, in a line.
    pub(crate) async fn confinement(&self) -> String {
        let profile = self.profile("exec").name();
        match (&self.remote, self.config.sandbox.backend) {
            (Some(_), _) => format!("{profile}, on a remote worker"),
            (None, None) => "off".into(),
            (None, Some(_)) => match self.host.sandbox().await {
                Ok(sandbox) => format!("{profile}, {}", sandbox.describe()),
                Err(_) => format!("{profile}, but no backend works, so commands are refused"),
            },
        }
    }

    pub(crate) fn profile(&self, tool: &str) -> &Profile {
        let sandbox = &self.config.sandbox;
        sandbox
            .rules
            .iter()
            .find(|(name, _)| name.matches(tool))
            .map_or(&sandbox.default_profile, |rule| &rule.1)
    }

    async fn carry_out(
        &self,
        caller: Caller<'_>,
        workspace: &str,
        plan: &Plan,
        terms: &Terms,
    ) -> Result<Outcome, Failure> {
        match (plan, caller) {
            (Plan::WebFetch { url }, _) => {
                web::fetch(url, &self.config.allowed_private_hosts).await.map(Outcome::Text)
            }
            (Plan::Mcp { name, arguments }, _) => self.mcp.call(self, name, arguments).await,
            (Plan::Cron(cron), Caller::Turn { turn, .. }) => {
                self.schedule(turn, cron).await.map(Outcome::Text)
            }
            (Plan::SendFile { path }, Caller::Turn { max_upload, .. }) => {
                match self
                    .in_workspace(workspace, &Plan::Open { path: path.clone(), max_bytes: max_upload }, terms)
                    .await?
                {
                    Outcome::File { size: 0, .. } => Err(FailureKind::Invalid
                        .because(format!("{path} is empty, and chats take no empty file"))),
                    outcome => Ok(outcome),
                }
            }
            _ => self.in_workspace(workspace, plan, terms).await,
        }
    }

    async fn in_workspace(&self, workspace: &str, plan: &Plan, terms: &Terms) -> Result<Outcome, Failure> {
        match &self.remote {
            Some(remote) => Box::pin(remote.carry_out(workspace, plan, terms)).await,
            None => self.host.carry_out(workspace, plan, terms).await,
        }
    }

    fn workspace_for(&self, caller: Caller<'_>) -> String {
        match caller {
            Caller::Turn { turn, .. } | Caller::Sender { turn } => self.workspace_of(&turn.sender),
            Caller::Api { workspace, .. } | Caller::Gateway { workspace, .. } => workspace.into(),
        }
    }

    fn workspace_of(&self, person: &Person) -> String {
        if !self.config.agent.workspace_per_user {
            return DEFAULT_WORKSPACE.into();
        }
        // Platforms' ids are letters and digits; anything else is spelt out so that no two ids meet.
        let spelt = |byte: u8| {
            if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("_{byte:02x}") }
        };
        format!("{}-{}", person.platform, person.id.bytes().map(spelt).collect::<String>())
    }

    fn own_terms(&self, plan: &Plan) -> Terms {
        Terms {
            profile: self.profile(plan.tool()).clone(),
            read_globs: vec![self.config.policy.read_globs.clone()],
            credentials: None,
            default_timeout: self.config.exec.timeout,
            timezone: commands::tz_variable(&self.config.agent.timezone),
        }
    }

    fn terms(&self, caller: Caller<'_>, plan: &Plan) -> Terms {
        let terms = self.own_terms(plan);
        match (caller, plan) {
            (Caller::Turn { .. }, Plan::Git(_)) => {
                Terms { credentials: Some(Credentials::stored(&self.config)), ..terms }
            }
            (Caller::Turn { .. } | Caller::Sender { .. }, _) => terms,
            (Caller::Api { credentials, .. }, _) => Terms { credentials: credentials.cloned(), ..terms },
            (Caller::Gateway { delegation, .. }, _) => delegation.tighten(terms),
        }
    }

    fn record(&self, caller: Caller<'_>, tool: &str, arguments: String, profile: &Profile) -> AuditRecord {
        let (id, sender, conversation, approver) = match caller {
            Caller::Turn { turn, .. } => {
                let decision = turn.approval.as_ref().and_then(|approval| approval.decision.as_ref());
                let approver =
                    decision.filter(|decision| decision.approved).map(|decision| decision.by.key());
                (
                    turn.open_call.map(|call| call.audit_id),
                    turn.sender.key(),
                    turn.address.to_string(),
                    approver,
                )
            }
            Caller::Sender { turn } => (None, turn.sender.key(), turn.address.to_string(), None),
            Caller::Api { workspace, .. } => (None, "api".into(), format!("workspace:{workspace}"), None),
            Caller::Gateway { workspace, .. } => {
                (None, "gateway".into(), format!("workspace:{workspace}"), None)
            }
        };
        let confined = self.config.sandbox.backend.is_some() || self.remote.is_some();
        AuditRecord {
            id,
            at: store::now(),
            sender,
            conversation,
            tool: tool.into(),
            arguments,
            verdict: String::new(),
            rule: String::new(),
            approver,
            profile: if confined { profile.name() } else { "none" }.into(),
            outcome: String::new(),
        }
    }
}

fn refuse(plan: &Plan, record: &mut AuditRecord, why: String) -> Outcome {
    metrics::TOOL_REFUSALS.add(1);
    audit::log_refusal(record, &record.rule);
    record.outcome = "refused".into();
    Outcome::failed(plan, FailureKind::Forbidden.because(why))
}
