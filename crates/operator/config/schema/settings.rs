//! The one definition of every key. Variable names, coercion, spelling checks, the JSON Schema and the
//! reference in the manual all come from these types, so the doc comments here are written for operators.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::load::shape::format::{Glob, Host, Id, MaybeSecret, Path, PrivateKey, Regex, Token, Url};

/// Declares groups of keys, each key with its default. `deny_unknown_fields` marks the groups in which
/// any unknown key is an error.
macro_rules! sections {
    (@or_empty) => { Default::default() };
    (@or_empty $default:expr) => { $default };
    ($(
        $(#[$meta:meta])*
        struct $name:ident { $($(#[$key_meta:meta])* $key:ident: $type:ty $(= $default:expr)?,)* }
    )*) => {$(
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[serde(default)]
        $(#[$meta])*
        pub(super) struct $name {
            $($(#[$key_meta])* pub(super) $key: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: sections!(@or_empty $($default)?),)* }
            }
        }
    )*};
}

sections! {
    #[schemars(title = "operator configuration")]
    struct Settings {
        agents: Agents,
        /// The models on offer. Entries that share a `model_name` share the load.
        model_list: Vec<Model>,
        channels: Channels,
        tools: Tools,
        permissions: Permissions,
        sandbox: Sandbox,
        gateway: Gateway,
        voice: Voice,
        worker: Worker,
    }

    struct Agents {
        defaults: AgentDefaults,
    }

    struct AgentDefaults {
        /// The folder that the agent works in. It is created on first use.
        #[schemars(with = "Path")]
        workspace: String = "$OPERATOR_HOME/workspace".into(),
        /// Keep commands and file tools inside the workspace.
        restrict_to_workspace: bool = true,
        /// Let `read_file`, `list_dir` and `grep` look outside the workspace.
        allow_read_outside_workspace: bool,
        /// Give each sender a workspace of their own under `workspace`.
        workspace_per_user: bool,
        /// The size at which a workspace takes no more writes. `0` lifts the limit.
        workspace_quota_mb: u32 = 5120,
        /// The most that undo may save for one workspace. `0` turns undo off.
        undo_mb: u32 = 1024,
        /// A name from `model_list`, or `provider/model`. Unset, the first of `model_list`.
        model_name: Option<String>,
        /// Another name for `model_name`.
        model: Option<String>,
        /// The models to try, in order, when the chosen one stays unavailable.
        #[schemars(with = "Vec<Id>")]
        model_fallbacks: Vec<String>,
        /// The longest answer of a model, in tokens. Unset, models that think before they answer get 32,000.
        #[schemars(range(min = 1))]
        max_tokens: u32 = 8192,
        /// The sampling temperature. Unset, none is sent.
        #[schemars(range(min = 0, max = 2))]
        temperature: Option<f64>,
        /// How many tokens a model can hold, its answer included. Unset, Anthropic's get 200,000, and Ollama is asked.
        #[schemars(range(min = 1))]
        context_window: u32 = 128_000,
        /// How many rounds of tool calls one turn may take.
        #[schemars(range(min = 1))]
        max_tool_iterations: u32 = 100,
        /// With `steer`, a person's new message joins their running turn. With `queue`, each message is a turn of its own.
        follow_ups: FollowUps = FollowUps::Steer,
        /// The daily token cap for everyone together. `0` lifts it.
        tokens_per_day: u64 = 10_000_000,
        /// The daily token cap for each sender. `0` lifts it.
        tokens_per_user_per_day: Option<u64>,
        /// The daily cost cap for everyone together, in the currency of the models' prices. `0` lifts it.
        #[schemars(range(min = 0, max = 1e12))]
        cost_per_day: Option<f64>,
        /// The time zone of schedules, such as `Europe/Oslo`. Unset, the host's.
        timezone: Option<String>,
    }

    #[derive(Clone)]
    #[schemars(extend("required" = ["model"]))]
    struct Model {
        /// What the entry is called in chat and in `agents.defaults`. Unset, the same as `model`.
        model_name: Option<String>,
        /// `provider/model`.
        model: String,
        /// Unset, the provider's usual variable is read.
        #[schemars(with = "Option<Token>")]
        api_key: Option<String>,
        /// Replaces the provider's usual address. A query in it is kept.
        #[schemars(with = "Option<Url>")]
        api_base: Option<String>,
        /// More headers to send with each request. Their values are treated as secrets.
        #[schemars(with = "BTreeMap<String, MaybeSecret>")]
        headers: BTreeMap<String, String>,
        /// Replaces `agents.defaults.max_tokens` for this entry.
        #[schemars(range(min = 1))]
        max_tokens: Option<u32>,
        /// Replaces `agents.defaults.context_window` for this entry.
        #[schemars(range(min = 1))]
        context_window: Option<u32>,
        /// How long the model thinks: `none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`. Unset, none is sent.
        reasoning_effort: Option<String>,
        price: Price,
    }

    #[derive(Clone)]
    #[serde(deny_unknown_fields)]
    struct Price {
        /// What a million input tokens cost, in any currency.
        #[schemars(range(min = 0, max = 1e12))]
        input: Option<f64>,
        /// The same for input tokens that the provider had cached. Unset, the same as `input`.
        #[schemars(range(min = 0, max = 1e12))]
        cached_input: Option<f64>,
        /// The same for output tokens.
        #[schemars(range(min = 0, max = 1e12))]
        output: Option<f64>,
    }

    // The keys that every channel has. Each platform adds its own in `channel_keys`.
    struct Channel {
        /// Unset, the channel is on where it has its tokens and a non-empty `allow_from`.
        enabled: Option<bool>,
        /// Who is heard. Empty admits everyone, with a warning; `["*"]` does so on purpose.
        #[schemars(with = "Vec<Id>")]
        allow_from: Vec<String>,
        /// Who may answer approvals. Empty leaves each to the person who asked.
        #[schemars(with = "Vec<Id>")]
        approvers: Vec<String>,
        group_trigger: GroupTrigger,
        /// Whose earlier messages in a thread the model reads: those of `allowed` people, or of `everyone`.
        context_from: ContextFrom = ContextFrom::Allowed,
        /// Let a slow answer grow in place.
        streaming: bool = true,
        /// Replaces the platform's address. The origin only, such as `http://127.0.0.1:8081`.
        #[schemars(with = "Option<Url>")]
        base_url: Option<String>,
        /// A proxy for the channel's HTTP calls and WebSockets: `http://`, `https://`, `socks5://` or `socks5h://`.
        #[schemars(with = "Option<Url>")]
        proxy: Option<String>,
    }

    struct GroupTrigger {
        /// In a group, answer only when addressed.
        mention_only: bool = true,
    }

    struct Tools {
        exec: Exec,
        shell: Shell,
        file: File,
        web: Web,
        mcp: Mcp,
        git: Git,
        process: Switch,
        read_file: Switch,
        list_dir: Switch,
        grep: Switch,
        write_file: Switch,
        append_file: Switch,
        edit_file: Switch,
        send_file: Switch,
        web_fetch: Switch,
        web_search: Switch,
        cron: Switch,
        recall: Switch,
    }

    struct Switch {
        /// `false` turns the tool off.
        enabled: bool = true,
    }

    #[serde(deny_unknown_fields)]
    struct Exec {
        /// `false` turns `exec` off, and with it `run` in chat and the exec routes.
        enabled: bool = true,
        /// The built-in command policy. The worker's default is `developer`.
        preset: Preset = Preset::Standard,
        /// `false` turns off the preset and `custom_deny_patterns`.
        enable_deny_patterns: bool = true,
        /// Commands to refuse, besides the preset's.
        #[schemars(with = "Vec<Regex>")]
        custom_deny_patterns: Vec<String>,
        /// Commands to exempt from the preset and from `custom_deny_patterns`.
        #[schemars(with = "Vec<Regex>")]
        custom_allow_patterns: Vec<String>,
        /// How long a command may run unless the call says otherwise.
        #[schemars(range(min = 1))]
        timeout_seconds: u32 = 120,
        /// How long a background command may run.
        #[schemars(range(min = 1))]
        background_seconds: u32 = 86_400,
        /// How many commands run at once.
        #[schemars(range(min = 1))]
        max_concurrent: u16 = 4,
        /// Folders that commands may read and run. Each, or its `bin`, is put on `PATH`.
        #[schemars(with = "Vec<Path>")]
        toolchains: Vec<String>,
        /// More variables for commands.
        env: BTreeMap<String, String>,
    }

    struct Shell {
        /// `false` does the same as in `tools.exec`.
        enabled: bool = true,
        /// More folders that commands may name, read and write.
        #[schemars(with = "Vec<Path>")]
        allowed_paths: Vec<String>,
        /// More folders that commands and the reading tools may read, such as logs.
        #[schemars(with = "Vec<Path>")]
        read_only_paths: Vec<String>,
    }

    #[serde(deny_unknown_fields)]
    struct File {
        /// What the file tools may not reveal.
        #[schemars(with = "Vec<Glob>")]
        deny_read: Vec<String>,
        /// Exceptions to `deny_read`.
        #[schemars(with = "Vec<Glob>")]
        allow_read: Vec<String>,
    }

    struct Web {
        /// `false` turns `web_fetch` and `web_search` off.
        enabled: bool = true,
        /// Loopback, private or link-local hosts that `web_fetch` may reach.
        #[schemars(with = "Vec<Host>")]
        allowed_private_hosts: Vec<String>,
        brave: KeyedSearch,
        tavily: KeyedSearch,
        searxng: SearXng,
    }

    struct KeyedSearch {
        /// `false` leaves the service out of `web_search`, even if it has a key.
        enabled: bool = true,
        /// Unset, `BRAVE_API_KEY` is read for Brave and `TAVILY_API_KEY` for Tavily.
        #[schemars(with = "Option<Token>")]
        api_key: Option<String>,
        /// More keys, each tried when the one before it fails.
        #[schemars(with = "Vec<Token>")]
        api_keys: Vec<String>,
        /// Replaces the service's origin.
        #[schemars(with = "Option<Url>")]
        base_url: Option<String>,
        /// The most results of one search.
        #[schemars(range(min = 1, max = 20))]
        max_results: u8 = 5,
    }

    struct SearXng {
        /// `false` leaves the service out of `web_search`, even if it has an address.
        enabled: bool = true,
        /// The address of a SearXNG server that allows the format `json`.
        #[schemars(with = "Option<Url>")]
        base_url: Option<String>,
        /// The most results of one search.
        #[schemars(range(min = 1, max = 20))]
        max_results: u8 = 5,
    }

    struct Mcp {
        /// `false` leaves every server out.
        enabled: bool = true,
        /// MCP servers, by name. Each has a `command` or a `url`.
        servers: BTreeMap<String, McpServer>,
    }

    struct McpServer {
        /// `false` leaves the server out.
        enabled: bool = true,
        /// `true` does the same, as in other programs' files.
        disabled: bool,
        /// The program of a stdio server.
        command: Option<String>,
        /// Its arguments.
        args: Vec<String>,
        /// Its variables.
        #[schemars(with = "BTreeMap<String, MaybeSecret>")]
        env: BTreeMap<String, String>,
        /// The address of a streamable HTTP server.
        #[schemars(with = "Option<Url>")]
        url: Option<String>,
        /// The headers to send to it.
        #[schemars(with = "BTreeMap<String, MaybeSecret>")]
        headers: BTreeMap<String, String>,
    }

    struct Git {
        /// `false` turns the tool and its route off.
        enabled: bool = true,
        /// What the `git` tool signs in with, by host.
        credentials: BTreeMap<String, GitCredential>,
    }

    struct GitCredential {
        /// A token for HTTPS.
        #[schemars(with = "Option<Token>")]
        token: Option<String>,
        /// The text of a private key for SSH.
        #[schemars(with = "Option<PrivateKey>")]
        ssh_private_key: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    struct Permissions {
        /// The first rule that matches a call decides it.
        rules: Vec<PermissionRule>,
        /// How long an approval waits for its answer.
        #[schemars(range(min = 1))]
        approval_timeout_seconds: u32 = 3600,
    }

    #[serde(deny_unknown_fields)]
    #[schemars(extend("required" = ["tool", "action"]))]
    struct PermissionRule {
        /// `*`, or a regular expression for the tool's whole name.
        tool: String,
        /// A regular expression for each argument that must match.
        #[schemars(with = "BTreeMap<String, Regex>")]
        args: BTreeMap<String, String>,
        /// What happens to a matching call.
        action: Option<Action>,
    }

    #[serde(deny_unknown_fields)]
    struct Sandbox {
        /// Confine commands with the kernel. Unset, it is off in an unrestricted workspace with no profile set.
        enabled: bool = true,
        /// `auto` takes the first that passes its self-test.
        backend: Backend = Backend::Auto,
        /// `readonly`, `workspace-write-no-network`, `workspace-write`, or one from `profiles_dir`.
        default_profile: String = "workspace-write".into(),
        /// The only hosts that commands, stdio MCP servers, `git` and `web_fetch` reach. `*` is every public address. Unset, they reach all.
        #[schemars(with = "Option<Vec<Host>>")]
        allowed_hosts: Option<Vec<String>>,
        /// Profiles for single tools. The first match wins.
        rules: Vec<SandboxRule>,
        /// A folder of custom profiles.
        #[schemars(with = "Option<Path>")]
        profiles_dir: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    #[schemars(extend("required" = ["tool", "profile"]))]
    struct SandboxRule {
        /// `*`, or a regular expression for the tool's whole name.
        tool: String,
        /// The profile that it runs under.
        profile: String,
    }

    struct Gateway {
        /// The address for health, readiness and metrics.
        host: String = "127.0.0.1".into(),
        /// Its port.
        port: u16 = 18790,
        /// The address for webhooks. It is opened only for a channel that needs one, and serves nothing else.
        webhook_host: String = "127.0.0.1".into(),
        /// Its port.
        webhook_port: u16 = 18791,
        /// Where history, the audit trail and the control socket are kept.
        #[schemars(with = "Path")]
        state_dir: String = "$OPERATOR_HOME/state".into(),
        /// A PostgreSQL database to hold the store in place of the state folder, so that several gateways can share it.
        #[schemars(with = "Option<Token>")]
        database_url: Option<String>,
        /// Older rows are removed. `0` keeps everything.
        retention_days: u16 = 90,
        /// The bearer token that opens the gateway's exec route.
        #[schemars(with = "Option<Token>")]
        api_token: Option<String>,
    }

    struct Voice {
        /// The model that transcribes voice notes and audio files: a name from `model_list`, or `provider/model`.
        model_name: Option<String>,
        /// Also show each transcript in the chat.
        echo_transcription: bool,
    }

    struct Worker {
        /// The address that the worker listens on.
        host: String = "127.0.0.1".into(),
        /// Its port.
        port: u16 = 8081,
        /// The folder that holds the worker's workspaces.
        #[schemars(with = "Path")]
        root: String = "$OPERATOR_HOME/workspaces".into(),
        /// The token that the worker asks of its callers.
        #[schemars(with = "Option<Token>")]
        token: Option<String>,
        /// How many commands the worker runs at once.
        #[schemars(range(min = 1))]
        concurrency: u16 = 3,
        /// Where the gateway finds a worker to run its commands and file operations.
        #[schemars(with = "Option<Url>")]
        url: Option<String>,
        /// Several workers, in place of `worker.url`. Each workspace stays on the one where it was made.
        #[schemars(with = "Vec<Url>")]
        urls: Vec<String>,
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ContextFrom {
    Allowed,
    Everyone,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FollowUps {
    Steer,
    Queue,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Preset {
    Standard,
    Developer,
    Confined,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Allow,
    Deny,
    Ask,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Backend {
    Auto,
    Landlock,
    Bubblewrap,
    Seatbelt,
}

/// A section for each platform, by its name. `channel_keys` gives it its defaults and its schema.
#[derive(Serialize, Deserialize)]
pub(super) struct Channels(pub(super) BTreeMap<String, ChannelSection>);

#[derive(Serialize, Deserialize)]
pub(super) struct ChannelSection {
    #[serde(flatten)]
    pub(super) common: Channel,
    /// The values of the platform's own keys.
    #[serde(flatten)]
    pub(super) own: Map<String, Value>,
}
