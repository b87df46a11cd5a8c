//! What every tool implements, and what it is given to run.

use operator_sandbox::Workspace as Files;
use serde::Serialize;
use serde_json::{Map, Value};

use super::describe;
use super::mcp::servers::McpServers;
use super::spec::Offer;
use crate::config::Config;
pub(super) use crate::gate::permit::Effect;
use crate::store::{ProcessId, Store, StoreError, Turn};
use crate::workspace::{Failure, FailureKind, LocalWorkspace, Outcome, ReadScope, Workspace};

pub(crate) type Arguments = Map<String, Value>;

/// A tool is the struct of its arguments. Approvals store that struct and workers receive it, so a released field
/// keeps its name, and a new one must be optional.
pub(super) trait Tool: Clone + Serialize + Send + Sync + 'static {
    /// The struct's name in snake case.
    const NAME: &str;
    /// Whether a gateway that has a worker sends the call there.
    const RUNS_ON_WORKER: bool;
    /// Whether the settings' switch for [`Tool::judged_as`] applies.
    const CAN_BE_TURNED_OFF: bool = true;

    /// `None` for a tool that only the program itself calls.
    fn offer() -> Option<Offer>;

    fn effect(&self) -> Effect;

    fn subject(&self) -> Subject<'_>;

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure>;

    /// The name that permission rules, sandbox rules and the audit trail use.
    fn judged_as(&self) -> &str {
        Self::NAME
    }

    /// The arguments as rules and the audit trail see them.
    fn arguments(&self) -> Arguments {
        let Ok(Value::Object(mut arguments)) = serde_json::to_value(self) else { return Map::new() };
        arguments.retain(|_, value| !value.is_null());
        arguments
    }

    /// What a person needs to see to approve the call. Commands, paths and addresses are never shortened.
    fn describe(&self) -> String {
        describe::arguments(self.judged_as(), &self.arguments())
    }

    /// The call in a few words, for `status` and for notices.
    fn label(&self) -> String {
        self.judged_as().into()
    }

    /// Why this turn cannot make the call, whatever the permission rules say.
    fn refusal(&self, _turn: &Turn) -> Option<Refusal> {
        None
    }
}

/// What the gate judges. Permission rules are matched against the arguments in every case.
pub(crate) enum Subject<'a> {
    /// Nothing besides the arguments.
    Arguments,
    /// The argument `path`, with its symlinks resolved.
    Path,
    /// The argument `command`, under the rules of `exec`.
    Command { working_dir: Option<&'a str> },
    /// The call under its own rules, and also the command that it stands for under those of `exec`.
    AlsoCommand {
        /// A function, so that a long command can be built off the runtime thread.
        command: Box<dyn Fn() -> String + Send>,
        /// The argument that the command is made from.
        argument: &'static str,
        working_dir: Option<&'a str>,
    },
    /// The call under its own rules, and also the process's command under those of `exec`. If that command is a
    /// shell, the argument `text` is judged as a command too.
    ProcessInput(ProcessId),
    /// A call that needs approval unless a rule allows it.
    McpCall,
}

pub(crate) struct Refusal {
    /// A short id for the audit trail.
    pub(crate) rule: &'static str,
    pub(crate) why: &'static str,
}

/// What a running tool can use. Only the gate can build one, because opening a [`Workspace`] takes a permit.
pub(crate) struct Context<'a> {
    pub(crate) workspace: Workspace<'a>,
    pub(crate) config: &'a Config,
    pub(crate) store: &'a Store,
    pub(crate) servers: &'a McpServers,
    /// `None` unless a turn made the call.
    pub(crate) chat: Option<ChatContext<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct ChatContext<'a> {
    pub(crate) turn: &'a Turn,
    /// The size in bytes of the largest file that the chat takes.
    pub(crate) max_upload: u64,
}

impl<'a> Context<'a> {
    pub(super) fn require_chat(&self) -> Result<ChatContext<'a>, Failure> {
        self.chat.ok_or_else(|| FailureKind::Invalid.because("this tool works only in a chat"))
    }

    /// Runs `work` on the machine that has the workspace. If that is a worker, the call is sent there, and the
    /// worker's own [`Tool::run`] reaches `work`.
    pub(super) async fn in_workspace<'s, T: Tool, F: Future<Output = Result<Outcome, Failure>>>(
        &'s self,
        tool: &T,
        work: impl FnOnce(LocalWorkspace<'s>) -> F,
    ) -> Result<Outcome, Failure> {
        const { assert!(T::RUNS_ON_WORKER, "a worker would refuse this tool") };
        self.workspace.run(T::NAME, tool, work).await
    }

    /// [`Self::in_workspace`] for blocking work that reads files.
    pub(super) async fn read_files<T: Tool>(
        &self,
        tool: &T,
        read: fn(T, &Files) -> Result<Outcome, Failure>,
    ) -> Result<Outcome, Failure> {
        self.in_workspace(tool, |workspace| {
            let tool = tool.clone();
            workspace.read_files(ReadScope::Configured, move |files| read(tool, files))
        })
        .await
    }

    /// [`Self::in_workspace`] for blocking work that writes files. `added_bytes` must fit in the quota.
    pub(super) async fn write_files<T: Tool>(
        &self,
        tool: &T,
        added_bytes: usize,
        write: fn(T, &Files) -> Result<Outcome, Failure>,
    ) -> Result<Outcome, Failure> {
        self.in_workspace(tool, |workspace| {
            let tool = tool.clone();
            workspace.write_files(added_bytes, move |files| write(tool, files))
        })
        .await
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        FailureKind::Unavailable.because(error.to_string())
    }
}
