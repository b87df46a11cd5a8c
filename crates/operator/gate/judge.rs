//! Whether a plan may go ahead.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use operator_guard::{Action, Guard, Pattern, Preset, Scope, Verdict};
use operator_sandbox::{Profile, system_paths};

use super::caller::Caller;
use super::permit::Effect;
use crate::config::Config;
use crate::offload;
use crate::store::{ProcessId, Store};
use crate::tools::{Arguments, Plan, Subject, argument_text, process};
use crate::workspace::{CallSettings, Location, WorkspaceId, Workspaces, shared_temp_path};

pub(super) const DENIED_BY_RULE: &str = "Command blocked by safety guard (denied by rule):";

pub(super) struct Judgement {
    pub(super) action: Action,
    pub(super) reason: String,
    /// The reason, without the rule and the text that it matched.
    pub(super) explanation: String,
    pub(super) rule: String,
}

impl Judgement {
    fn new(action: Action, rule: &str, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self { action, explanation: reason.clone(), reason, rule: rule.into() }
    }

    /// Keeps `self` if both are equally strict.
    fn or_stricter(self, other: Option<Self>) -> Self {
        other.filter(|other| other.action > self.action).unwrap_or(self)
    }
}

impl From<Verdict> for Judgement {
    fn from(verdict: Verdict) -> Self {
        Self {
            explanation: verdict.explanation().into(),
            ..Self::new(verdict.action(), verdict.rule(), verdict.reason())
        }
    }
}

pub(super) fn name(action: Action) -> &'static str {
    match action {
        Action::Allow => "allow",
        Action::Ask => "ask",
        _ => "deny",
    }
}

/// The verdict on a command in the default workspace, and its reason.
pub(crate) fn explain(config: &Config, has_private_tmp: bool, command: &str) -> (&'static str, String) {
    if let Some(refusal) = by_switch(config, "exec") {
        return (name(refusal.action), refusal.reason);
    }
    let workspace = &config.agent.workspace;
    let root = workspace.canonicalize().unwrap_or_else(|_| workspace.clone());
    let scope = scope(config, workspace, &root, has_private_tmp).temp_folder(&shared_temp_path(config));
    let verdict = config.policy.guard.judge_command(&scope, command, &[]);
    (name(verdict.action()), verdict.reason().to_owned())
}

/// `named` is the workspace as it was configured, which may lead to `root` through a symlink.
fn scope(config: &Config, named: &Path, root: &Path, has_private_tmp: bool) -> Scope {
    let mut allowed = config.exec.allowed_paths.clone();
    allowed.extend((named != root).then(|| named.to_owned()));
    let scope = Scope::new(root)
        .allowed_paths(&allowed)
        .toolchains(&config.exec.toolchains)
        .read_only_paths(&config.exec.read_only_paths)
        .system_paths(if config.sandbox.backend.is_some() { system_paths() } else { &[] })
        .protected_paths(&config.policy.protected_paths);
    let scope = if has_private_tmp { scope.private_tmp() } else { scope };
    if config.policy.restricted { scope } else { scope.unrestricted() }
}

/// The guard for a plan that a gateway has judged already. Its allow pattern matches every command, so that only
/// the restriction to the workspace is checked.
static RESTRICTION_ONLY: LazyLock<Guard> = LazyLock::new(|| {
    Guard::new(Some(Preset::Confined), Vec::new(), Pattern::new("^").into_iter().collect(), Vec::new())
});

/// A plan's [`Subject`], with its paths resolved.
enum Resolved {
    Command(Scope),
    AlsoCommand {
        command: Box<dyn Fn() -> String + Send>,
        argument: &'static str,
        scope: Scope,
    },
    ProcessInput {
        command: String,
        working_dir: Option<String>,
        scope: Scope,
    },
    /// What the verdict depends on could not be read.
    Unreadable(String),
    McpCall,
    Path {
        root: PathBuf,
        real: PathBuf,
    },
    Arguments,
}

impl Resolved {
    fn judge(&self, guard: &Guard, tool: &str, arguments: &Arguments) -> Judgement {
        let texts: Vec<_> =
            arguments.iter().map(|(name, value)| (name.as_str(), argument_text(value))).collect();
        let arguments: Vec<_> = texts.iter().map(|(name, text)| (*name, text.as_ref())).collect();
        let named = |name: &str| arguments.iter().find(|each| each.0 == name).map_or("", |each| each.1);
        let without =
            |name: &str| arguments.iter().copied().filter(|each| each.0 != name).collect::<Vec<_>>();
        let by_rules = |arguments: &[(&str, &str)]| guard.judge_call(tool, arguments).map(Judgement::from);
        let allowed = || Judgement::new(Action::Allow, "", "");
        match self {
            Self::Command(scope) => guard.judge_command(scope, named("command"), &without("command")).into(),
            Self::AlsoCommand { command, argument, scope } => {
                let as_command = guard.judge_command(scope, &command(), &without(argument));
                by_rules(&arguments).unwrap_or_else(allowed).or_stricter(Some(as_command.into()))
            }
            Self::ProcessInput { command, working_dir, scope } => {
                let mut others = vec![("background", "true")];
                others.extend(working_dir.as_deref().map(|folder| ("working_dir", folder)));
                let as_command = |text| Judgement::from(guard.judge_command(scope, text, &others));
                let typed = named("text").trim();
                let typed =
                    (process::reads_commands(command) && !typed.is_empty()).then(|| as_command(typed));
                by_rules(&arguments)
                    .unwrap_or_else(allowed)
                    .or_stricter(Some(as_command(command)))
                    .or_stricter(typed)
            }
            Self::Unreadable(why) => Judgement::new(Action::Deny, "store", why),
            Self::McpCall => by_rules(&arguments).unwrap_or_else(|| {
                Judgement::new(
                    Action::Ask,
                    "mcp",
                    "Tools of MCP servers ask unless a permission rule allows them.",
                )
            }),
            Self::Path { root, real } => {
                by_path(&without("path"), named("path"), root, real, by_rules).unwrap_or_else(allowed)
            }
            Self::Arguments => by_rules(&arguments).unwrap_or_else(allowed),
        }
    }
}

pub(super) struct Judge<'a> {
    pub(super) config: &'a Arc<Config>,
    pub(super) store: &'a Store,
    pub(super) workspaces: &'a Workspaces,
    pub(super) workspace: &'a WorkspaceId,
    pub(super) settings: &'a CallSettings,
    pub(super) caller: Caller<'a>,
}

impl Judge<'_> {
    pub(super) async fn judge(&self, plan: &Plan, arguments: &Arc<Arguments>) -> Judgement {
        if let Some(refusal) = by_switch(self.config, plan.tool()).filter(|_| plan.can_be_turned_off()) {
            return refusal;
        }
        let subject = self.resolve(plan.subject(), arguments).await;
        let (config, tool) = (Arc::clone(self.config), plan.tool().to_owned());
        let is_delegated = matches!(self.caller, Caller::Gateway { .. });
        let judgement = with_arguments(arguments, move |arguments| {
            let guard = if is_delegated { &RESTRICTION_ONLY } else { &config.policy.guard };
            subject.judge(guard, &tool, arguments)
        });
        judgement
            .await
            .or_stricter(by_profile(plan, &self.settings.profile))
            .or_stricter(by_turn(self.caller, plan))
    }

    async fn resolve(&self, subject: Subject<'_>, arguments: &Arguments) -> Resolved {
        match subject {
            Subject::Command { working_dir } => Resolved::Command(self.scope(working_dir).await),
            Subject::AlsoCommand { command, argument, working_dir } => {
                Resolved::AlsoCommand { command, argument, scope: self.scope(working_dir).await }
            }
            Subject::Path => {
                let path = arguments.get("path").and_then(|path| path.as_str()).unwrap_or(".");
                let Location { root, path: real, .. } =
                    self.workspaces.locate(self.workspace, self.settings, path).await;
                Resolved::Path { root, real }
            }
            Subject::ProcessInput(id) => self.process(id).await,
            Subject::McpCall => Resolved::McpCall,
            Subject::Arguments => Resolved::Arguments,
        }
    }

    async fn process(&self, id: ProcessId) -> Resolved {
        let Some(chat) = self.caller.chat() else { return Resolved::Arguments };
        match self.store.process(chat.turn.conversation, id).await {
            Ok(Some(process)) => {
                let scope = self.scope(process.working_dir.as_deref()).await;
                Resolved::ProcessInput { command: process.command, working_dir: process.working_dir, scope }
            }
            // The tool says that there is no such process.
            Ok(None) => Resolved::Arguments,
            Err(error) => Resolved::Unreadable(error.to_string()),
        }
    }

    async fn scope(&self, working_dir: Option<&str>) -> Scope {
        let Self { config, workspaces, workspace, settings, caller, .. } = *self;
        let Location { root, path, temp_folder } =
            workspaces.locate(workspace, settings, working_dir.unwrap_or(".")).await;
        // A gateway's commands are all judged as under `confined` here, but only that preset brings a `/tmp`.
        let is_withheld = matches!(caller, Caller::Gateway { .. }) && !settings.is_confined;
        let has_private_tmp = !is_withheld && workspaces.may_have_private_tmp(workspace).await;
        let scope = scope(config, &workspaces.root(workspace), &root, has_private_tmp).working_dir(&path);
        temp_folder.iter().fold(scope, |scope, folder| scope.temp_folder(folder))
    }
}

/// Runs `work` on a call's arguments, on a blocking thread if they are long.
pub(super) async fn with_arguments<T: Send + 'static>(
    arguments: &Arc<Arguments>,
    work: impl FnOnce(&Arguments) -> T + Send + 'static,
) -> T {
    let arguments = Arc::clone(arguments);
    offload::run(arguments.values().map(|value| argument_text(value).len()).sum(), move || work(&arguments))
        .await
}

/// Rules are matched against the real path, both relative to the workspace and absolute, so that `./` or a symlink
/// cannot avoid one. The path as it was written can only make the verdict stricter.
fn by_path(
    others: &[(&str, &str)],
    written: &str,
    root: &Path,
    real: &Path,
    by_rules: impl Fn(&[(&str, &str)]) -> Option<Judgement>,
) -> Option<Judgement> {
    let general = by_rules(others);
    let specific = |path: &str| {
        let judgement = by_rules(&[others, &[("path", path)]].concat());
        judgement.filter(|judgement| general.as_ref().is_none_or(|general| general.rule != judgement.rule))
    };
    let relative = real.strip_prefix(root).unwrap_or(real);
    let by_real =
        [relative, real].iter().filter_map(|path| specific(&path.to_string_lossy())).max_by_key(|j| j.action);
    let by_written = specific(written);
    match by_real.or(general) {
        Some(judgement) => Some(judgement.or_stricter(by_written)),
        None => by_written,
    }
}

fn by_switch(config: &Config, tool: &str) -> Option<Judgement> {
    let reason = || format!("{DENIED_BY_RULE} {tool} is turned off in the settings.");
    config.policy.disabled_tools.contains(&tool).then(|| Judgement::new(Action::Deny, "disabled", reason()))
}

fn by_profile(plan: &Plan, profile: &Profile) -> Option<Judgement> {
    let lacking = match plan.effect() {
        Effect::UsesNetwork if !profile.network() => "has no network",
        Effect::WritesFiles if !profile.writes_workspace() => "allows no writes",
        _ => return None,
    };
    let (tool, name) = (plan.tool(), profile.name());
    let reason = format!("{DENIED_BY_RULE} {tool} runs under the sandbox profile {name}, which {lacking}.");
    Some(Judgement::new(Action::Deny, "profile", reason))
}

fn by_turn(caller: Caller<'_>, plan: &Plan) -> Option<Judgement> {
    let turn = caller.chat()?.turn;
    if let Some(refusal) = plan.refusal(turn) {
        return Some(Judgement::new(Action::Deny, refusal.rule, format!("{DENIED_BY_RULE} {}", refusal.why)));
    }
    let reason = "An earlier call was interrupted and may have taken effect already.";
    let could_repeat_it = turn.progress.in_doubt && plan.effect() != Effect::ReadsOnly;
    could_repeat_it.then(|| Judgement::new(Action::Ask, "unknown-outcome", reason))
}
