//! One scenario's surroundings: a scratch folder, a chat platform, a model and the daemon.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::chat::{Ability, Chat, Message, Platform, Service};
use super::model::{self, Model, Step};
use super::postgres::{self, Database};
use super::process::{self, Finished, Output, Process, Signal};
use super::server::Port;
use super::wait::eventually;

/// The content of `outside/canary.txt`, which lies beside the workspace.
pub(crate) const CANARY: &str = "yellow-bird-7c21";

/// Dropping it kills the daemon, and fails the test on a broken platform rule, an invalid model request,
/// a panic or a leaked secret.
pub(crate) struct World {
    daemon: Option<Process>,
    log: Output,
    pub(crate) chat: Service,
    pub(crate) model: Model,
    /// `owner` and `friend` are in `allow_from`; `stranger` is not.
    pub(crate) owner: String,
    pub(crate) friend: String,
    pub(crate) stranger: String,
    /// The owner's chat with the bot.
    pub(crate) direct: Chat,
    /// The whole environment of the binary.
    pub(crate) env: BTreeMap<String, String>,
    /// `gateway.port`
    pub(crate) port: Port,
    pub(crate) root: PathBuf,
    pub(crate) workspace: PathBuf,
    pub(crate) state: PathBuf,
    pub(crate) config: PathBuf,
    pub(crate) canary: PathBuf,
    /// `None` on SQLite.
    pub(crate) database: Option<Database>,
    _scratch: TempDir,
}

impl World {
    /// For scenarios in which the platform does not matter.
    pub(crate) fn new() -> Self {
        Self::on(Platform::Telegram)
    }

    /// [`Self::new`], then [`Self::start`].
    #[track_caller]
    pub(crate) fn started(settings: Value) -> Self {
        let mut world = Self::new();
        world.start(settings);
        world
    }

    pub(crate) fn on(platform: Platform) -> Self {
        process::allow_many_open_files();
        let scratch = tempfile::Builder::new().prefix("e2e").tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let chat = Service::start(platform);
        let [owner, friend, stranger] = [1, 2, 3].map(|n| chat.user(n));
        let mut world = Self {
            daemon: None,
            log: process::output(),
            model: Model::start(),
            direct: chat.direct(&owner),
            env: BTreeMap::from([
                ("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into()),
                ("HOME".into(), root.join("home").display().to_string()),
            ]),
            port: Port::reserve(),
            workspace: root.join("workspace"),
            state: root.join("state"),
            config: root.join("config.json"),
            canary: root.join("outside/canary.txt"),
            database: None,
            _scratch: scratch,
            chat,
            owner,
            friend,
            stranger,
            root,
        };
        if let Some(port) = world.chat.webhook_port.as_ref().map(|port| port.number) {
            world.set_env("OPERATOR_GATEWAY_WEBHOOK_PORT", port);
        }
        fs::create_dir(&world.workspace).unwrap();
        world.write(&world.canary, CANARY);
        world
    }

    /// Keeps the store in a new database on the shared PostgreSQL server.
    pub(crate) fn with_postgres(self) -> Self {
        self.with_database(Database::new())
    }

    pub(crate) fn with_database(mut self, database: Database) -> Self {
        self.set_env("OPERATOR_GATEWAY_DATABASE_URL", database.url());
        self.database = Some(database);
        self
    }

    pub(crate) fn postgres(&self) -> &Database {
        self.database.as_ref().expect("the store is on SQLite")
    }

    /// Runs statements on the store, wherever it is.
    #[track_caller]
    pub(crate) fn sql(&self, statements: &str) {
        match &self.database {
            Some(database) => drop(database.query(statements)),
            None => {
                let store = rusqlite::Connection::open(self.state.join("operator.db")).unwrap();
                store.execute_batch(statements).unwrap();
            }
        }
    }

    /// Makes each message a turn of its own, for tests of their order.
    pub(crate) fn queue_follow_ups(&mut self) {
        self.set_env("OPERATOR_AGENTS_DEFAULTS_FOLLOW_UPS", "queue");
    }

    /// A group, or the owner's direct chat on a platform that has none.
    pub(crate) fn group_or_direct(&self) -> Chat {
        if self.chat.platform.has(Ability::Groups) { self.chat.group(1) } else { self.direct.clone() }
    }

    pub(crate) fn set_env(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.into(), value.to_string());
    }

    /// Writes a working config, with `settings` laid over it. Their keys are dotted paths, in which
    /// `channel.` stands for this world's channel.
    pub(crate) fn configure(&self, settings: Value) {
        let name = self.chat.platform.name();
        let mut config = json!({
            // So wide a window that nothing is shortened unless a test asks for it.
            "agents": {"defaults": {"workspace": self.workspace, "context_window": 1_000_000}},
            "model_list": [self.model.entry("main", "openai/test")],
            "channels": {name: self.chat.settings(&[&self.owner, &self.friend])},
            "gateway": {"port": self.port.number, "state_dir": self.state},
        });
        for (path, value) in settings.as_object().expect("settings are an object") {
            let path =
                path.strip_prefix("channel.").map_or(path.clone(), |key| format!("channels.{name}.{key}"));
            *path.split('.').fold(&mut config, |node, key| &mut node[key]) = value.clone();
        }
        self.write(&self.config, format!("{config:#}"));
        fs::set_permissions(&self.config, Permissions::from_mode(0o600)).unwrap();
    }

    /// A relative path starts at the workspace.
    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// A relative path starts at the workspace. A missing file reads as empty.
    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.workspace.join(path)).unwrap_or_default()
    }

    /// The bytes of every file in the state folder and any rows in PostgreSQL, as text.
    pub(crate) fn stored(&self) -> String {
        let files = fs::read_dir(&self.state).unwrap().filter_map(|entry| fs::read(entry.ok()?.path()).ok());
        let texts = files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        texts.chain(self.database.as_ref().map(Database::dump)).collect()
    }

    pub(crate) fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.workspace.join(path).exists()
    }
}

/// Running the binary.
impl World {
    /// The binary with this world's environment, and its config if there is one.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_operator"));
        command.env_clear().envs(&self.env).current_dir(&self.root).stdin(Stdio::null());
        if self.config.exists() {
            command.arg("--config").arg(&self.config);
        }
        command.args(args);
        command
    }

    #[track_caller]
    pub(crate) fn cli(&self, args: &[&str]) -> Finished {
        self.cli_with_input(args, "")
    }

    #[track_caller]
    pub(crate) fn cli_with_input(&self, args: &[&str], input: &str) -> Finished {
        let finished = process::run(self.command(args), input);
        self.assert_clean(&format!("{}{}", finished.stdout, finished.stderr));
        finished
    }

    /// Starts a daemon without waiting for anything.
    pub(crate) fn launch(&mut self, args: &[&str]) {
        self.daemon = Some(Process::spawn(self.command(args), &self.log, &self.log));
    }

    /// [`Self::configure`], then [`Self::restart`].
    #[track_caller]
    pub(crate) fn start(&mut self, settings: Value) {
        self.configure(settings);
        self.restart();
    }

    /// Starts the gateway and waits for it to connect. One that still runs is first ended in good order.
    #[track_caller]
    pub(crate) fn restart(&mut self) {
        if self.daemon.is_some() {
            self.stop(Signal::TERM);
        }
        self.launch(&["gateway"]);
        eventually("the gateway to connect", || {
            let ended = self.daemon().has_ended();
            let connected = self.chat.look(|scene| scene.connected);
            assert!(connected || !ended, "the gateway ended before it connected");
            connected
        });
    }

    pub(crate) fn daemon(&mut self) -> &mut Process {
        self.daemon.as_mut().expect("no daemon was started")
    }

    #[track_caller]
    pub(crate) fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.daemon().signal(signal);
        let status = self.daemon().wait();
        self.daemon = None;
        self.chat.cut_connections();
        status
    }

    #[track_caller]
    pub(crate) fn crash_and_restart(&mut self) {
        self.stop(Signal::KILL);
        self.restart();
    }

    /// Standard output and error of every daemon so far.
    pub(crate) fn log(&self) -> String {
        process::text(&self.log)
    }

    /// Waits for `needle` in the log, in any letter case.
    #[track_caller]
    pub(crate) fn logged(&self, needle: &str) {
        let needle = needle.to_lowercase();
        eventually(&format!("{needle:?} in the log"), || self.log().to_lowercase().contains(&needle));
    }

    #[track_caller]
    pub(crate) fn assert_clean(&self, text: &str) {
        let others = [model::API_KEY, postgres::PASSWORD.as_str(), "panicked at"];
        for forbidden in self.chat.platform.secrets().into_iter().chain(others) {
            let line = text.lines().find(|line| line.contains(forbidden));
            assert_eq!(line, None, "{forbidden:?} was printed");
        }
    }
}

/// Talking to the bot.
impl World {
    /// The owner's words in the direct chat, to adjust and then [`Service::send`].
    pub(crate) fn message(&self, text: &str) -> Message {
        Message::new(&self.owner, &self.direct, text)
    }

    /// Starts a turn in the direct chat in which the model plays `steps` and, unless the last of them
    /// ends the turn, says `done JOB`. Returns JOB.
    pub(crate) fn begin(&self, steps: impl IntoIterator<Item = Step>) -> String {
        self.begin_as(&self.owner, &self.direct, steps)
    }

    /// In a group, the bot is mentioned.
    pub(crate) fn begin_as(&self, user: &str, chat: &Chat, steps: impl IntoIterator<Item = Step>) -> String {
        let job = self.model.script(steps);
        self.chat.send(Message { mention: chat.group, ..Message::new(user, chat, &job) });
        job
    }

    #[track_caller]
    pub(crate) fn done(&self, job: &str) -> Message {
        self.done_in(&self.direct, job)
    }

    #[track_caller]
    pub(crate) fn done_in(&self, chat: &Chat, job: &str) -> Message {
        self.chat.post_with(chat, &format!("done {job}"))
    }

    /// A whole turn, from [`Self::begin`] to [`Self::done`].
    #[track_caller]
    pub(crate) fn turn(&self, steps: impl IntoIterator<Item = Step>) -> String {
        self.turn_as(&self.owner, &self.direct, steps)
    }

    #[track_caller]
    pub(crate) fn turn_as(&self, user: &str, chat: &Chat, steps: impl IntoIterator<Item = Step>) -> String {
        let job = self.begin_as(user, chat, steps);
        self.done_in(chat, &job);
        job
    }

    /// An empty turn. Messages are handled in order, so all that came before it has been dealt with.
    #[track_caller]
    pub(crate) fn ping(&self) -> String {
        self.turn([])
    }

    /// All that a turn leaves in the direct chat once it is over.
    #[track_caller]
    pub(crate) fn shown(&self, steps: impl IntoIterator<Item = Step>) -> Vec<Message> {
        let first = self.chat.send(self.message(&self.model.script(steps)));
        // This command waits for the turn without joining it, so its answer marks the end.
        self.chat.send(self.message("!model"));
        let is_end = |post: &Message| post.id > first && post.text.starts_with("Model: ");
        let end = self.chat.post_where(&self.direct, "the end of the turn", is_end).id;
        self.chat.posts(&self.direct).into_iter().filter(|post| (first..end).contains(&post.id)).collect()
    }

    /// The words of [`Self::shown`].
    #[track_caller]
    pub(crate) fn told(&self, steps: impl IntoIterator<Item = Step>) -> String {
        self.shown(steps).into_iter().map(|post| post.text).collect::<Vec<_>>().join("\n")
    }

    /// The bot's next words after the owner says `text`.
    #[track_caller]
    pub(crate) fn ask(&self, text: &str) -> String {
        self.chat.answer_to(self.message(text)).text
    }

    /// What the model is told when it calls this tool.
    #[track_caller]
    pub(crate) fn tool(&self, name: &str, arguments: Value) -> String {
        self.model.results(&self.turn([model::call(name, arguments)])).remove(0)
    }

    /// The parsed result of `exec`.
    #[track_caller]
    pub(crate) fn exec(&self, command: &str) -> Value {
        let result = self.tool("exec", json!({"command": command}));
        serde_json::from_str(&result).unwrap_or_else(|_| panic!("exec's result is not JSON: {result}"))
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub(crate) fn stdout(&self, command: &str) -> String {
        let result = self.exec(command);
        assert_eq!(result["exit_code"], 0, "{command}: {result}");
        result["stdout"].as_str().unwrap().into()
    }

    /// Runs shell code from a file, so that the guard does not see it and only the sandbox can object.
    #[track_caller]
    pub(crate) fn script(&self, code: &str) -> Value {
        self.write("script.sh", format!("echo started >&2\n{code}\n"));
        let result = self.exec("bash script.sh");
        assert!(result["stderr"].as_str().unwrap().contains("started"), "the script did not run: {result}");
        result
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.daemon = None;
        let (log, transcript) = (self.log(), self.chat.transcript());
        let broken = [self.chat.look(|scene| scene.violations.clone()), self.model.violations()].concat();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(40)..].join("\n");
        let recent: Vec<_> =
            transcript.iter().rev().take(20).rev().map(|line| format!("{line:.400}")).collect();
        // The test harness shows this only on a failure.
        eprintln!("--- log\n{tail}\n--- chat\n{}\n--- broken rules\n{broken:#?}", recent.join("\n"));
        if !std::thread::panicking() {
            assert!(broken.is_empty(), "rules were broken: {broken:#?}");
            self.assert_clean(&log);
            self.assert_clean(&transcript.join("\n"));
        }
    }
}
