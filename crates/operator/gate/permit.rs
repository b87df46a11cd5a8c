//! The proof that the gate has allowed an effect. This file imports nothing, so that the layers below can name it.

/// What a call can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Changes nothing, so it is safe to repeat.
    ReadsOnly,
    /// Refused under a sandbox profile that allows no writes.
    WritesFiles,
    /// Waits for one of the `max_concurrent` slots, and has an exit code also when it fails.
    RunsProgram,
    /// The same in the background, where it needs no slot.
    StartsProcess,
    /// Acts on a background process, which may write to the workspace.
    ControlsProcess,
    /// Refused under a sandbox profile that has no network.
    UsesNetwork,
    /// Whatever an MCP server does, which may include writing to the workspace.
    CallsServer,
    /// Changes something outside the workspace, such as the chat or its jobs.
    ChangesChat,
}

impl Effect {
    pub(crate) fn may_write_workspace(self) -> bool {
        match self {
            Self::WritesFiles
            | Self::RunsProgram
            | Self::StartsProcess
            | Self::ControlsProcess
            | Self::CallsServer => true,
            Self::ReadsOnly | Self::UsesNetwork | Self::ChangesChat => false,
        }
    }
}

/// Running a tool takes one, and only the gate can make one. It cannot be cloned.
pub(crate) struct Permit(Effect);

impl Permit {
    pub(super) fn new(effect: Effect) -> Self {
        Self(effect)
    }

    pub(crate) fn effect(&self) -> Effect {
        self.0
    }
}
