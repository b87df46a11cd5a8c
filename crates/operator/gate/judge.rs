//! Whether a plan may go ahead.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use operator_guard::{Action, Guard, Pattern, Preset, Scope, Verdict};
use operator_sandbox::Profile;

use super::offload::{self, Arguments};
use super::{Caller, Gate};
use crate::config::Config;
use crate::store::Input;
use crate::tools::{CronAction, Git, Plan, argument_text};

pub(super) const DENIED_BY_RULE: &str = "Command blocked by safety guard (denied by rule):";

pub(super) struct Judgement {
    pub(super) action: Action,
    pub(super) reason: String,
    pub(super) rule: String,
}

impl Judgement {
    fn new(action: Action, rule: &str, reason: impl Into<String>) -> Self {
        Self { action, reason: reason.into(), rule: rule.into() }
    }

    /// On a tie the first stands.
    fn or_stricter(self, other: Option<Self>) -> Self {
        other.filter(|other| other.action > self.action).unwrap_or(self)
    }
}

impl From<Verdict> for Judgement {
    fn from(verdict: Verdict) -> Self {
        Self::new(verdict.action(), verdict.rule(), verdict.reason())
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
pub(crate) fn explain(config: &Config, command: &str) -> (&'static str, String) {
    if let Some(refusal) = by_switch(config, "exec") {
        return (name(refusal.action), refusal.reason);
    }
    let workspace = &config.agent.workspace;
    let root = workspace.canonicalize().unwrap_or_else(|_| workspace.clone());
    let verdict = config.policy.guard.judge_command(&scope(config, workspace, &root), command, &[]);
    (name(verdict.action()), verdict.reason().to_owned())
}

/// `named` is the workspace as it was configured, which may lead to `root` through a symlink.
fn scope(config: &Config, named: &Path, root: &Path) -> Scope {
    let mut allowed = config.exec.allowed_paths.clone();
    allowed.extend((named != root).then(|| named.to_owned()));
    let scope = Scope::new(root)
        .allowed_paths(&allowed)
        .toolchains(&config.exec.toolchains)
        .protected_paths(&config.policy.protected_paths);
    if config.policy.restricted { scope } else { scope.unrestricted() }
}

/// Exempts every command from its preset, which leaves the workspace restriction in its mildest form.
static RESTRICTION_ONLY: LazyLock<Guard> = LazyLock::new(|| {
    Guard::new(Some(Preset::Confined), Vec::new(), Pattern::new("^").into_iter().collect(), Vec::new())
});

/// What judging a plan needs besides its arguments.
enum Subject {
    Command(Scope),
    Git(Git, Scope),
    Mcp,
    Path { root: PathBuf, real: PathBuf },
    Other,
}

impl Subject {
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
            Self::Git(git, scope) => {
                let as_command = guard.judge_command(scope, &git.command_line(), &without("args"));
                by_rules(&arguments).unwrap_or_else(allowed).or_stricter(Some(as_command.into()))
            }
            Self::Mcp => by_rules(&arguments).unwrap_or_else(|| {
                Judgement::new(
                    Action::Ask,
                    "mcp",
                    "Tools of MCP servers ask unless a permission rule allows them.",
                )
            }),
            Self::Path { root, real } => {
                by_path(&without("path"), named("path"), root, real, by_rules).unwrap_or_else(allowed)
            }
            Self::Other => by_rules(&arguments).unwrap_or_else(allowed),
        }
    }
}

impl Gate {
    pub(super) async fn judge(
        &self,
        caller: Caller<'_>,
        workspace: &str,
        plan: &Plan,
        arguments: &Arc<Arguments>,
        profile: &Profile,
    ) -> Judgement {
        if let Some(refusal) = by_switch(&self.config, plan.tool())
            && !matches!(plan, Plan::Instructions { .. })
        {
            return refusal;
        }
        let subject = match (plan, arguments.get("path").and_then(|path| path.as_str())) {
            (Plan::Exec { working_dir, .. }, _) => {
                Subject::Command(self.scope(workspace, working_dir.as_deref()).await)
            }
            (Plan::Git(git), _) => {
                Subject::Git(git.clone(), self.scope(workspace, git.working_dir.as_deref()).await)
            }
            (Plan::Mcp { .. }, _) => Subject::Mcp,
            (_, Some(path)) => {
                let (root, real) = self.locate(workspace, Some(path)).await;
                Subject::Path { root, real }
            }
            _ => Subject::Other,
        };
        let (config, tool) = (Arc::clone(&self.config), plan.tool().to_owned());
        let is_delegated = matches!(caller, Caller::Gateway { .. });
        let judgement = offload::with_arguments(arguments, move |arguments| {
            subject.judge(
                if is_delegated { &RESTRICTION_ONLY } else { &config.policy.guard },
                &tool,
                arguments,
            )
        });
        judgement.await.or_stricter(by_profile(plan, profile)).or_stricter(by_turn(caller, plan))
    }

    async fn scope(&self, workspace: &str, working_dir: Option<&str>) -> Scope {
        let (root, working_dir) = self.locate(workspace, working_dir).await;
        scope(&self.config, &self.host.root(workspace), &root).working_dir(&working_dir)
    }

    /// The real paths of a workspace and of a path in it. Those of a remote one can only be tidied.
    async fn locate(&self, workspace: &str, path: Option<&str>) -> (PathBuf, PathBuf) {
        let path = path.unwrap_or(".");
        let real = if self.remote.is_none() { self.host.resolve(workspace, path).await } else { None };
        real.unwrap_or_else(|| {
            let root = self.host.root(workspace);
            let tidied = root.join(path).components().collect();
            (root, tidied)
        })
    }
}

/// Rules see a path as it really is, from the workspace and from the root, so that `./` or a symlink dodges none.
/// The path as it was written can only tighten the verdict.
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
    let lacking = match plan {
        Plan::WebFetch { .. } if !profile.network() => "has no network",
        _ if plan.writes_file() && !profile.writes_workspace() => "allows no writes",
        _ => return None,
    };
    let (tool, name) = (plan.tool(), profile.name());
    let reason = format!("{DENIED_BY_RULE} {tool} runs under the sandbox profile {name}, which {lacking}.");
    Some(Judgement::new(Action::Deny, "profile", reason))
}

fn by_turn(caller: Caller<'_>, plan: &Plan) -> Option<Judgement> {
    let Caller::Turn { turn, .. } = caller else { return None };
    match (plan, &turn.input) {
        (Plan::Cron(cron), Input::Scheduled { .. }) if cron.action == CronAction::Add => {
            Some(Judgement::new(
                Action::Deny,
                "scheduled",
                format!("{DENIED_BY_RULE} a scheduled turn cannot add jobs."),
            ))
        }
        _ if turn.progress.in_doubt && plan.has_effect() => {
            let reason = "An earlier call was interrupted and may have taken effect already.";
            Some(Judgement::new(Action::Ask, "unknown-outcome", reason))
        }
        _ => None,
    }
}
