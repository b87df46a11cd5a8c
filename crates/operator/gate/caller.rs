//! Who submits a plan, and what follows from that.

use operator_sandbox::Profile;

use crate::config::Config;
use crate::store::{self, AuditRecord, Turn};
use crate::tools::ChatContext;
use crate::workspace::{CallSettings, Credentials, Delegation, WorkspaceId, foreground_key, recorded_as};

#[derive(Clone, Copy)]
pub(crate) enum Caller<'a> {
    /// A turn, which carries its own approval if it has one. Its chat takes files of up to `max_upload` bytes.
    Turn { turn: &'a Turn, max_upload: u64 },
    /// A person whose message has a file to save, before the turn has made any call.
    Sender { turn: &'a Turn },
    /// A client of the HTTP API, with the git credentials of its request.
    Api { workspace: &'a WorkspaceId, credentials: Option<&'a Credentials> },
    /// A gateway that has judged the plan already.
    Gateway { workspace: &'a WorkspaceId, delegation: &'a Delegation },
}

impl<'a> Caller<'a> {
    pub(super) fn chat(self) -> Option<ChatContext<'a>> {
        if let Self::Turn { turn, max_upload } = self { Some(ChatContext { turn, max_upload }) } else { None }
    }

    pub(super) fn workspace(self, config: &Config) -> WorkspaceId {
        match self {
            Self::Turn { turn, .. } | Self::Sender { turn } => {
                WorkspaceId::of_person(config, turn.workspace_owner())
            }
            Self::Api { workspace, .. } | Self::Gateway { workspace, .. } => workspace.clone(),
        }
    }

    pub(super) fn settings(self, config: &Config, tool: &str) -> CallSettings {
        let mut settings = CallSettings::for_tool(config, tool);
        match self {
            Self::Turn { turn, .. } => {
                settings.for_model = true;
                settings.output_key = (tool == "exec").then(|| foreground_key(turn));
                settings.turn = Some(recorded_as(turn));
            }
            Self::Sender { .. } => {}
            Self::Api { credentials, .. } => settings.credentials = credentials.cloned(),
            Self::Gateway { delegation, .. } => settings = delegation.restrict(settings),
        }
        settings
    }

    /// The audit record of a call that has no verdict or outcome yet.
    pub(super) fn record(
        self,
        config: &Config,
        tool: &str,
        arguments: String,
        profile: &Profile,
    ) -> AuditRecord {
        let (sender, conversation) = match self {
            Self::Turn { turn, .. } | Self::Sender { turn } => (turn.sender.key(), turn.address.to_string()),
            Self::Api { workspace, .. } => ("api".into(), format!("workspace:{}", workspace.as_str())),
            Self::Gateway { workspace, .. } => {
                ("gateway".into(), format!("workspace:{}", workspace.as_str()))
            }
        };
        let turn = self.chat().map(|chat| chat.turn);
        let decision = turn.and_then(|turn| turn.approval.as_ref()?.decision.as_ref());
        let is_confined = config.sandbox.backend.is_some() || config.worker.is_used();
        AuditRecord {
            id: turn.and_then(|turn| turn.open_call).map(|call| call.audit_id),
            at: store::now(),
            sender,
            conversation,
            tool: tool.into(),
            arguments,
            verdict: String::new(),
            rule: String::new(),
            approver: decision.filter(|decision| decision.approved).map(|decision| decision.by.key()),
            profile: if is_confined { profile.name() } else { "none" }.into(),
            outcome: String::new(),
        }
    }
}
