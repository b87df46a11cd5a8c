//! Settings as the rest of the program sees them: validated, with defaults filled in and paths absolute.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;
use operator_channels::Platform;
use operator_guard::{Guard, Preset, ReadGlobs, ToolName};
use operator_sandbox::{Backend, Profile};

use super::AccessList;
use crate::config::load::secret::Secret;

pub(crate) use super::settings::{ContextFrom, FollowUps};

pub(crate) struct Config {
    pub(crate) file: Option<PathBuf>,
    pub(crate) agent: Agent,
    pub(crate) models: Models,
    /// The enabled ones.
    pub(crate) channels: Vec<ChannelSettings>,
    pub(crate) policy: Policy,
    pub(crate) exec: Exec,
    pub(crate) sandbox: SandboxSettings,
    /// Host names in lower case, or addresses.
    pub(crate) allowed_private_hosts: Vec<String>,
    /// In the order in which they are tried.
    pub(crate) search_services: Vec<SearchService>,
    pub(crate) echo_transcription: bool,
    /// The enabled ones, by name.
    pub(crate) mcp_servers: BTreeMap<String, McpServer>,
    /// By host in lower case, with its port if it has one.
    pub(crate) git_credentials: BTreeMap<String, GitCredential>,
    pub(crate) gateway: GatewaySettings,
    pub(crate) worker: WorkerSettings,
    /// Each is a whole line for the operator to read at start.
    pub(crate) warnings: Vec<String>,
}

impl Config {
    /// None for the terminal, and for a channel that is off.
    pub(crate) fn channel(&self, name: &str) -> Option<&ChannelSettings> {
        self.channels.iter().find(|settings| settings.connection.platform.name() == name)
    }
}

pub(crate) struct Agent {
    pub(crate) workspace: PathBuf,
    pub(crate) workspace_per_user: bool,
    pub(crate) workspace_quota_bytes: Option<u64>,
    /// None where undo is off.
    pub(crate) undo_bytes: Option<u64>,
    pub(crate) max_tool_iterations: u32,
    pub(crate) follow_ups: FollowUps,
    pub(crate) tokens_per_day: Option<u64>,
    pub(crate) tokens_per_user_per_day: Option<u64>,
    pub(crate) cost_per_day: Option<f64>,
    pub(crate) timezone: TimeZone,
}

pub(crate) struct Models {
    /// `model_list`, and an entry of that name for each `provider/model` given as the default or a fallback.
    /// Those that only transcribe are left out.
    pub(crate) entries: Vec<ModelEntry>,
    /// The entries named by `voice.model_name`.
    pub(crate) voice: Vec<ModelEntry>,
    pub(crate) default: Option<String>,
    pub(crate) fallbacks: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct ModelEntry {
    pub(crate) name: String,
    pub(crate) provider: Provider,
    /// Without the provider's prefix.
    pub(crate) model: String,
    pub(crate) api_key: Option<Secret>,
    /// With no slash at the end; for Anthropic it always ends in `/v1`.
    pub(crate) api_base: String,
    /// The query of `api_base` with its `?`, or empty.
    pub(crate) query: Secret,
    pub(crate) headers: BTreeMap<String, Secret>,
    /// None where neither the entry nor `agents.defaults` sets it.
    pub(crate) max_tokens: Option<u32>,
    /// None where neither the entry nor `agents.defaults` sets it.
    pub(crate) context_window: Option<u32>,
    pub(crate) reasoning_effort: Option<String>,
    pub(crate) temperature: Option<f64>,
    pub(crate) price: Option<Price>,
}

/// Each for a million tokens.
#[derive(Clone, Copy)]
pub(crate) struct Price {
    pub(crate) input: f64,
    pub(crate) cached_input: f64,
    pub(crate) output: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provider {
    Anthropic,
    OpenAi,
    OpenRouter,
    Gemini,
    Groq,
    DeepSeek,
    Mistral,
    Ollama,
    LlamaCpp,
}

#[derive(Clone)]
pub(crate) struct ChannelSettings {
    pub(crate) connection: Connection,
    pub(crate) allow_from: AccessList,
    pub(crate) approvers: AccessList,
    pub(crate) mention_only: bool,
    pub(crate) context_from: ContextFrom,
    pub(crate) streaming: bool,
}

/// The settings whose change needs a new connection.
#[derive(Clone, PartialEq)]
pub(crate) struct Connection {
    pub(crate) platform: Platform,
    /// The platform's own keys that are set, by name.
    pub(crate) values: Vec<(&'static str, Secret)>,
    /// With no slash at the end.
    pub(crate) base_url: Option<String>,
    pub(crate) proxy: Option<Secret>,
    /// Where it listens, if its platform uses a webhook.
    pub(crate) webhook_address: Option<SocketAddr>,
}

pub(crate) struct Policy {
    pub(crate) guard: Guard,
    /// None where the deny patterns are off.
    pub(crate) preset: Option<Preset>,
    /// The built-in tools that are neither offered nor run.
    pub(crate) disabled_tools: Vec<&'static str>,
    pub(crate) restricted: bool,
    pub(crate) read_outside: bool,
    pub(crate) read_globs: ReadGlobs,
    /// The config file and its backup, secret files and the state folder, symlinks resolved.
    pub(crate) protected_paths: Vec<PathBuf>,
    /// Whether this program's `/tmp` may be given to commands, or else why not.
    pub(crate) declared_tmp: Result<(), String>,
    pub(crate) approval_timeout: Duration,
}

pub(crate) struct Exec {
    pub(crate) timeout: Duration,
    pub(crate) background_time: Duration,
    pub(crate) max_concurrent: usize,
    pub(crate) toolchains: Vec<PathBuf>,
    pub(crate) allowed_paths: Vec<PathBuf>,
    pub(crate) read_only_paths: Vec<PathBuf>,
    pub(crate) env: BTreeMap<String, String>,
}

pub(crate) struct SearchService {
    pub(crate) engine: SearchEngine,
    /// The whole address of its search route.
    pub(crate) url: String,
    pub(crate) api_key: Option<Secret>,
    pub(crate) max_results: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SearchEngine {
    Brave,
    Tavily,
    SearXng,
}

pub(crate) struct SandboxSettings {
    /// None where commands run bare.
    pub(crate) backend: Option<Backend>,
    pub(crate) default_profile: Profile,
    /// The first match wins.
    pub(crate) rules: Vec<(ToolName, Profile)>,
}

impl SandboxSettings {
    /// `sandbox.allowed_hosts` is part of each profile that has network.
    pub(crate) fn has_host_list(&self) -> bool {
        let profiles = self.rules.iter().map(|(_, profile)| profile);
        profiles.chain([&self.default_profile]).any(|profile| profile.allowed_hosts().is_some())
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum McpServer {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, Secret> },
    Http { url: String, headers: BTreeMap<String, Secret> },
}

#[derive(Clone)]
pub(crate) struct GitCredential {
    pub(crate) token: Option<Secret>,
    pub(crate) ssh_private_key: Option<Secret>,
}

pub(crate) struct GatewaySettings {
    pub(crate) address: SocketAddr,
    pub(crate) state_dir: PathBuf,
    /// None keeps the store in the state folder.
    pub(crate) database: Option<super::Database>,
    /// None keeps everything.
    pub(crate) retention: Option<Duration>,
    pub(crate) api_token: Option<Secret>,
}

pub(crate) struct WorkerSettings {
    pub(crate) address: SocketAddr,
    pub(crate) root: PathBuf,
    pub(crate) token: Option<Secret>,
    pub(crate) concurrency: usize,
    /// `worker.urls` or `worker.url`, with no slash at the end. It is empty for the worker itself.
    pub(crate) urls: Vec<String>,
    /// Whether they come from `worker.urls`.
    pub(crate) is_list: bool,
}

impl WorkerSettings {
    /// Whether commands and file operations run on a worker.
    pub(crate) fn is_used(&self) -> bool {
        !self.urls.is_empty()
    }
}
