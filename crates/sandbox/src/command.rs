//! Describing a command: its words, its environment and what it may touch.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::firewall::Firewall;
use crate::plan::Plan;
use crate::toolchain::Toolchain;
use crate::{HostProxy, Profile, TempFolder, system};

type OutputHandler = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// A command for a [`Sandbox`](crate::Sandbox). It inherits nothing from the daemon's environment.
pub struct Command {
    plan: Plan,
    profile: Profile,
    toolchains: Vec<PathBuf>,
    allowed: Vec<PathBuf>,
    host_proxy: HostProxy,
    pub(crate) on_output: OutputHandler,
    pub(crate) keeps_end: bool,
    pub(crate) is_one_of_many: bool,
    pub(crate) temp_folder: Option<TempFolder>,
}

// Callers may rely on these, and the output handler would otherwise take them away.
impl UnwindSafe for Command {}
impl RefUnwindSafe for Command {}

impl Command {
    /// A program, looked up in the command's own `PATH`, and its arguments.
    pub fn program(words: Vec<String>, workspace: &Path, profile: &Profile) -> Command {
        let plan =
            Plan { words, workspace: workspace.into(), working_dir: workspace.into(), ..Plan::default() };
        Command {
            plan,
            keeps_end: false,
            is_one_of_many: false,
            profile: profile.clone(),
            toolchains: Vec::new(),
            allowed: Vec::new(),
            host_proxy: HostProxy::default(),
            on_output: Arc::new(|_| ()),
            temp_folder: None,
        }
    }

    /// A script for a `bash` that reads no profile, or for `sh` where there is no bash.
    pub fn shell(script: &str, workspace: &Path, profile: &Profile) -> Command {
        let words = match system::find_program("bash") {
            Some(_) => vec!["bash", "--noprofile", "--norc", "-c", "--", script],
            None => vec!["sh", "-c", "--", script],
        };
        Command::program(words.into_iter().map(String::from).collect(), workspace, profile)
    }

    /// An absolute path. The default is the workspace.
    pub fn working_dir(mut self, folder: &Path) -> Command {
        self.plan.working_dir = folder.into();
        self
    }

    /// Sets a variable, overriding a default of that name.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Command {
        self.plan.env.insert(name.into(), value.as_ref().into());
        self
    }

    /// Folders to read and run. Each one, or its `bin` if it has one, leads the `PATH`.
    /// rustup's `.cargo` brings its `.rustup` along.
    pub fn toolchains(mut self, folders: &[PathBuf]) -> Command {
        self.toolchains.extend_from_slice(folders);
        self
    }

    /// Folders that the profile treats as it treats the workspace.
    pub fn allowed_paths(mut self, folders: &[PathBuf]) -> Command {
        self.allowed.extend_from_slice(folders);
        self
    }

    /// A `TMPDIR` that outlasts the command, in place of a new one. A command with secret files does not
    /// get it, since the workspace's other commands could reach what it leaves there.
    pub fn temp_folder(mut self, folder: &TempFolder) -> Command {
        self.temp_folder = Some(folder.clone());
        self
    }

    /// Where the sandbox's proxy passes connections on to, if the profile has a list of hosts.
    pub fn host_proxy(mut self, proxy: HostProxy) -> Command {
        self.host_proxy = proxy;
        self
    }

    /// One more file or folder to read.
    pub fn readable(mut self, path: &Path) -> Command {
        self.plan.read.push(path.into());
        self
    }

    /// One more existing file or folder to write, whatever the profile.
    pub fn writable(mut self, path: &Path) -> Command {
        self.plan.write.push(path.into());
        self
    }

    /// Appears as `$SECRETS_DIR/name`, for this command alone and only while it runs.
    pub fn secret_file(mut self, name: &str, contents: &[u8]) -> Command {
        self.plan.secrets.push((name.into(), contents.into()));
        self
    }

    /// [`Sandbox::run`](crate::Sandbox::run) calls `handler` with each piece of either output stream as it comes.
    pub fn on_output(mut self, handler: impl Fn(&[u8]) + Send + Sync + 'static) -> Command {
        self.on_output = Arc::new(handler);
        self
    }

    /// Output that is too long loses its middle instead of its end, and says how much is missing.
    pub fn keep_end_of_output(mut self) -> Command {
        self.keeps_end = true;
        self
    }

    /// Says that commands like this one will follow. [`Sandbox::run`](crate::Sandbox::run) then returns before the
    /// command's private folder is removed, and sets up the next sandbox ahead. A command with secrets or a list of
    /// hosts gets neither.
    pub fn one_of_many(mut self) -> Command {
        self.is_one_of_many = true;
        self
    }

    pub(crate) fn into_plan(self) -> io::Result<Plan> {
        self.check().map_err(|reason| io::Error::new(io::ErrorKind::InvalidInput, reason))?;
        let found: Vec<_> = self.toolchains.iter().map(|folder| Toolchain::at(folder)).collect();
        let mut env = self.default_env(&found);
        let Command { mut plan, profile, toolchains, allowed, host_proxy, temp_folder, .. } = self;
        if let Some(folder) = temp_folder.filter(|_| plan.secrets.is_empty()) {
            env.insert("TMPDIR".into(), folder.path().into());
            plan.write.push(folder.path().into());
            plan.tmp = folder.replaces_tmp.then(|| folder.path().into());
        }
        env.append(&mut plan.env);
        plan.read.extend(toolchains.into_iter().chain(found.into_iter().filter_map(|each| each.rustup_home)));
        if profile.seatbelt.is_none() {
            plan.read.extend(profile.readable(&plan.workspace, &allowed));
            plan.write.extend(profile.writable(&plan.workspace, &allowed));
        }
        let firewall = |hosts| Firewall::new(hosts, host_proxy, &plan.workspace);
        Ok(Plan {
            firewall: profile.allowed_hosts().cloned().map(firewall).transpose()?,
            env,
            system: system::READABLE.clone(),
            network: profile.network(),
            seatbelt: profile.seatbelt.clone().map(|rules| (rules, profile.writes_workspace())),
            temp_dir: std::path::absolute(std::env::temp_dir())?,
            ..plan
        })
    }

    fn check(&self) -> Result<(), String> {
        let Plan { words, env, secrets, working_dir, .. } = &self.plan;
        if words.is_empty() || words.iter().any(|word| word.contains('\0')) {
            return Err("a command needs a program, and cannot hold a NUL character".into());
        }
        if !working_dir.is_dir() {
            return Err(format!("the working directory {} does not exist", working_dir.display()));
        }
        for (name, value) in env {
            if name.is_empty() || name.contains(['=', '\0']) || value.as_encoded_bytes().contains(&0) {
                return Err(format!("the variable {name:?} has an invalid name or value"));
            }
        }
        match secrets.iter().find(|(name, _)| Path::new(name).file_name() != Some(name.as_ref())) {
            Some((name, _)) => Err(format!("{name:?} is not a plain file name")),
            None => Ok(()),
        }
    }

    fn default_env(&self, toolchains: &[Toolchain]) -> BTreeMap<String, OsString> {
        let mut path = OsString::new();
        for folder in toolchains.iter().flat_map(|toolchain| &toolchain.programs) {
            path.push(folder);
            path.push(":");
        }
        path.push(system::PATH);
        let workspace = &self.plan.workspace;
        let variables = [
            ("PATH", path),
            ("HOME", workspace.into()),
            ("LANG", (*system::LOCALE).into()),
            ("LC_ALL", (*system::LOCALE).into()),
            ("GIT_CONFIG_GLOBAL", workspace.join(".gitconfig").into()),
            ("GIT_TERMINAL_PROMPT", "0".into()),
            ("npm_config_cache", workspace.join(".npm").into()),
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
            ("PYTHONUNBUFFERED", "1".into()),
        ];
        let rustup =
            toolchains.iter().find_map(|each| Some(("RUSTUP_HOME", each.rustup_home.clone()?.into())));
        variables.into_iter().chain(rustup).map(|(name, value)| (name.into(), value)).collect()
    }
}
