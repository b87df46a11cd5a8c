//! What the agent may do: the guard, the sandbox, and the paths that it must never reach.

use std::path::{Path, PathBuf};
use std::time::Duration;

use operator_guard::{Guard, Pattern, Preset, ReadGlobs};
use operator_sandbox::{AllowedHosts, Backend, Profile};

use super::settings::{self, Settings};
use super::{Policy, Resolver, Role, SandboxSettings, rules};
use crate::config::load::places::{absolute, backup_of, real};

const ALLOWED_HOSTS: &str = "sandbox.allowed_hosts";

impl Resolver<'_> {
    /// Comes after everything that reads secrets, since their files are protected.
    pub(super) fn policy(&mut self, settings: &Settings) -> Option<Policy> {
        let (agent, exec) = (&settings.agents.defaults, &settings.tools.exec);
        let mut deny = self.report.accept_each(
            "tools.exec.custom_deny_patterns",
            &exec.custom_deny_patterns,
            Pattern::new,
        );
        let allow = self.report.accept_each(
            "tools.exec.custom_allow_patterns",
            &exec.custom_allow_patterns,
            Pattern::new,
        );
        let rules = settings.permissions.rules.iter().enumerate().filter_map(|(index, rule)| {
            rules::permission_rule(rule, &format!("permissions.rules[{index}]"), self.tools, &mut self.report)
        });
        let rules = rules.collect();
        let preset = exec.enable_deny_patterns.then_some(match exec.preset {
            settings::Preset::Standard => Preset::Standard,
            settings::Preset::Developer => Preset::Developer,
            settings::Preset::Confined => Preset::Confined,
        });
        if preset.is_none() {
            deny.clear();
            self.report.warn("deny patterns are disabled. All commands will be allowed.");
        }
        self.review_allow_read(settings);
        let protected = self.protected(settings);
        if agent.restrict_to_workspace {
            self.keep_out_of_reach(settings, &protected);
        } else {
            self.report.warn(
                "restrict_to_workspace is false: commands and file tools can reach outside the workspace",
            );
        }
        // It holds secrets too, and may appear while the gateway runs.
        let backups = self.files.iter().map(|file| real(&backup_of(file)));
        let protected_paths = protected.iter().map(|(_, path)| real(path)).chain(backups).collect();
        Some(Policy {
            guard: Guard::new(preset, deny, allow, rules),
            preset,
            disabled_tools: disabled_tools(&settings.tools),
            restricted: agent.restrict_to_workspace,
            read_outside: agent.allow_read_outside_workspace,
            read_globs: self.read_globs(&settings.tools.file)?,
            protected_paths,
            declared_tmp: self.declared_tmp(settings, &protected),
            approval_timeout: Duration::from_secs(settings.permissions.approval_timeout_seconds.into()),
        })
    }

    fn read_globs(&mut self, file: &settings::File) -> Option<ReadGlobs> {
        let checked = |written: &str| {
            let glob = self.base.glob(written);
            ReadGlobs::new(std::slice::from_ref(&glob), &[]).map(|_| glob)
        };
        let deny = self.report.accept_each("tools.file.deny_read", &file.deny_read, checked);
        let allow = self.report.accept_each("tools.file.allow_read", &file.allow_read, checked);
        self.report.accept("tools.file", ReadGlobs::new(&deny, &allow))
    }

    /// `allow_read` is easily taken for a way to open more folders.
    fn review_allow_read(&mut self, settings: &Settings) {
        let (agent, file) = (&settings.agents.defaults, &settings.tools.file);
        let workspace = if self.role == Role::Worker { &settings.worker.root } else { &agent.workspace };
        let reachable: Vec<_> = std::iter::once(workspace)
            .chain(&settings.tools.shell.allowed_paths)
            .chain(&settings.tools.shell.read_only_paths)
            .map(|folder| real(&self.base.path(folder)))
            .collect();
        for (index, written) in file.allow_read.iter().enumerate() {
            let glob = PathBuf::from(self.base.glob(written));
            let is_outside = glob.is_absolute() && !reachable.iter().any(|folder| glob.starts_with(folder));
            let problem = if is_outside && agent.restrict_to_workspace && !agent.allow_read_outside_workspace
            {
                "opens nothing outside the workspace, since it only makes exceptions to deny_read; set \
                 agents.defaults.allow_read_outside_workspace, or add the folder to tools.shell.allowed_paths"
            } else if file.deny_read.is_empty() {
                "has no effect, since it only makes exceptions to deny_read, which is empty"
            } else {
                continue;
            };
            self.report.warn(format!("tools.file.allow_read[{index}] {problem}"));
        }
    }

    fn protected(&self, settings: &Settings) -> Vec<(&'static str, PathBuf)> {
        let secret_files = self.environment.secret_files.iter().map(absolute);
        let mut paths: Vec<_> = self.files.iter().map(|file| ("the config file", file.clone())).collect();
        paths.extend(secret_files.map(|file| ("the secret file", file)));
        paths.push(("the state folder (gateway.state_dir)", self.base.path(&settings.gateway.state_dir)));
        paths.sort();
        paths.dedup();
        paths
    }

    /// No folder that commands can reach may hold a protected path, or settings that they could rewrite.
    fn keep_out_of_reach(&mut self, settings: &Settings, protected: &[(&str, PathBuf)]) {
        let workspace = match self.role {
            Role::Worker => ("worker.root".to_owned(), &settings.worker.root),
            _ => ("agents.defaults.workspace".to_owned(), &settings.agents.defaults.workspace),
        };
        let has_neighbours = self.role == Role::Worker || settings.agents.defaults.workspace_per_user;
        let workspaces = has_neighbours.then(|| ("the folder of workspaces", self.base.path(workspace.1)));
        for (what, path) in protected.iter().chain(&workspaces).filter(|_| settings.sandbox.enabled) {
            if let Some(folder) = operator_sandbox::system_folder_holding(&real(path)) {
                let (path, folder) = (path.display(), folder.display());
                let message = format!("every command can read {folder}, which holds {what} {path}; move it");
                self.report.error("sandbox", message);
            }
        }
        let mut folders = vec![workspace];
        for (key, list) in [
            ("tools.shell.allowed_paths", &settings.tools.shell.allowed_paths),
            ("tools.shell.read_only_paths", &settings.tools.shell.read_only_paths),
            ("tools.exec.toolchains", &settings.tools.exec.toolchains),
        ] {
            folders
                .extend(list.iter().enumerate().map(|(index, folder)| (format!("{key}[{index}]"), folder)));
        }
        let profiles = settings.sandbox.profiles_dir.as_ref();
        let profiles = profiles.map(|folder| ("sandbox.profiles_dir", self.base.path(folder)));
        let state = real(&self.base.path(&settings.gateway.state_dir));
        for (key, folder) in folders {
            let folder = real(&self.base.path(folder));
            let is_read_only = key.starts_with("tools.shell.read_only_paths");
            let rewritable =
                profiles.iter().filter(|_| !is_read_only && !key.starts_with("tools.exec.toolchains"));
            let neighbours = workspaces.iter().filter(|_| is_read_only);
            for (what, path) in protected.iter().chain(rewritable).chain(neighbours) {
                let (outer, inner) = (folder.display(), path.display());
                if contains(&folder, path) {
                    let clash = format!("{outer} contains {what} {inner}, where commands could reach it");
                    self.report.error(&key, format!("{clash}; move one of them"));
                }
            }
            if folder.parent().is_some_and(|parent| parent.starts_with(&state)) {
                let message = "lies inside gateway.state_dir, which no tool may enter; move one of them";
                self.report.error(&key, message);
            }
        }
    }

    /// Settles `sandbox.enabled`.
    pub(super) fn sandbox(&mut self, settings: &mut Settings) -> Option<SandboxSettings> {
        let sandbox = &mut settings.sandbox;
        let is_set = |key| self.report.origin(key).is_some();
        let is_asked_for =
            is_set("sandbox.enabled") || is_set("sandbox.default_profile") || !sandbox.rules.is_empty();
        sandbox.enabled &= settings.agents.defaults.restrict_to_workspace || is_asked_for;
        if !sandbox.enabled {
            self.report.warn("the sandbox is off (sandbox.enabled): commands have all this program's rights");
            if settings.tools.exec.preset == settings::Preset::Confined {
                let message =
                    "confined needs the sandbox; set sandbox.enabled to true, or choose another preset";
                self.report.error("tools.exec.preset", message);
            }
        }
        let folder = sandbox.profiles_dir.as_ref().map(|folder| self.base.path(folder));
        let hosts = self.allowed_hosts(sandbox.allowed_hosts.as_deref());
        let profile = |name: &str| {
            Profile::load(name, folder.as_deref())
                .map(|profile| hosts.iter().fold(profile, Profile::limited_to))
        };
        let default_profile =
            self.report.accept("sandbox.default_profile", profile(&sandbox.default_profile));
        let rules = sandbox.rules.iter().enumerate().filter_map(|(index, rule)| {
            let tool = self
                .report
                .accept(&format!("sandbox.rules[{index}].tool"), rules::tool_name(&rule.tool, self.tools));
            tool.zip(self.report.accept(&format!("sandbox.rules[{index}].profile"), profile(&rule.profile)))
        });
        let backend = sandbox.enabled.then_some(match sandbox.backend {
            settings::Backend::Auto => Backend::Auto,
            settings::Backend::Landlock => Backend::Landlock,
            settings::Backend::Bubblewrap => Backend::Bubblewrap,
            settings::Backend::Seatbelt => Backend::Seatbelt,
        });
        let resolved = SandboxSettings { backend, rules: rules.collect(), default_profile: default_profile? };
        if backend.is_none() && (hosts.is_some() || resolved.has_host_list()) {
            let key = if hosts.is_some() { ALLOWED_HOSTS } else { "sandbox.enabled" };
            self.report.error(
                key,
                "a list of hosts needs the sandbox; set sandbox.enabled to true, or remove the list",
            );
        }
        Some(resolved)
    }

    fn allowed_hosts(&mut self, entries: Option<&[String]>) -> Option<AllowedHosts> {
        const VARIABLE: &str = "OPERATOR_SANDBOX_ALLOWED_HOSTS";
        // Any other empty variable counts as unset, which here would allow every host.
        if std::env::var(VARIABLE).is_ok_and(|value| value.trim().is_empty()) {
            self.report
                .error(ALLOWED_HOSTS, format!("{VARIABLE} is empty; set it to [] for no host, or unset it"));
        }
        self.report.accept(ALLOWED_HOSTS, AllowedHosts::parse(entries?))
    }
}

fn disabled_tools(tools: &settings::Tools) -> Vec<&'static str> {
    let switches = [
        ("exec", tools.exec.enabled && tools.shell.enabled),
        ("process", tools.process.enabled && tools.exec.enabled && tools.shell.enabled),
        ("git", tools.git.enabled),
        ("read_file", tools.read_file.enabled),
        ("list_dir", tools.list_dir.enabled),
        ("grep", tools.grep.enabled),
        ("write_file", tools.write_file.enabled),
        ("append_file", tools.append_file.enabled),
        ("edit_file", tools.edit_file.enabled),
        ("send_file", tools.send_file.enabled),
        ("web_fetch", tools.web_fetch.enabled && tools.web.enabled),
        ("web_search", tools.web_search.enabled && tools.web.enabled),
        ("cron", tools.cron.enabled),
        ("recall", tools.recall.enabled),
    ];
    switches.into_iter().filter(|(_, enabled)| !enabled).map(|(name, _)| name).collect()
}

/// A link on the way counts as much as its target: whoever can replace it chooses what is read.
pub(super) fn contains(folder: &Path, path: &Path) -> bool {
    let mut steps = path.ancestors().filter_map(|step| step.canonicalize().ok());
    real(path).starts_with(folder) || steps.any(|step| step.starts_with(folder))
}
