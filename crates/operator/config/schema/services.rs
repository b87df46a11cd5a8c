//! The agent's limits, what its tools connect to, and the addresses that we listen on.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use jiff::tz::TimeZone;
use reqwest::header::{HeaderName, HeaderValue};

use super::settings::{self, AgentDefaults, Tools};
use super::{
    Agent, Database, Exec, GatewaySettings, GitCredential, McpServer, Resolver, Role, WorkerSettings,
};
use crate::config::load::addresses;
use crate::config::load::secret::{self, Secret};

impl Resolver<'_> {
    pub(super) fn agent(&mut self, agent: &AgentDefaults) -> Option<Agent> {
        let timezone = match &agent.timezone {
            Some(name) => TimeZone::get(name)
                .map_err(|_| "expected the name of a time zone, such as Europe/Oslo or UTC"),
            None => Ok(host_time_zone()),
        };
        let cap = |amount: u64| (amount > 0).then_some(amount);
        Some(Agent {
            workspace: self.base.path(&agent.workspace),
            workspace_per_user: agent.workspace_per_user,
            workspace_quota_bytes: cap(u64::from(agent.workspace_quota_mb) * 1024 * 1024),
            undo_bytes: cap(u64::from(agent.undo_mb) * 1024 * 1024),
            max_tool_iterations: agent.max_tool_iterations,
            follow_ups: agent.follow_ups,
            tokens_per_day: cap(agent.tokens_per_day),
            tokens_per_user_per_day: agent.tokens_per_user_per_day.and_then(cap),
            cost_per_day: agent.cost_per_day.filter(|&cap| cap > 0.0),
            timezone: self.report.accept("agents.defaults.timezone", timezone)?,
        })
    }

    pub(super) fn exec(&mut self, tools: &Tools) -> Exec {
        self.check_variable_names("tools.exec.env", &tools.exec.env);
        let paths = |list: &[String]| list.iter().map(|path| self.base.path(path)).collect();
        Exec {
            timeout: Duration::from_secs(tools.exec.timeout_seconds.into()),
            background_time: Duration::from_secs(tools.exec.background_seconds.into()),
            max_concurrent: tools.exec.max_concurrent.into(),
            toolchains: paths(&tools.exec.toolchains),
            allowed_paths: paths(&tools.shell.allowed_paths),
            read_only_paths: paths(&tools.shell.read_only_paths),
            env: tools.exec.env.clone(),
        }
    }

    fn check_variable_names(&mut self, path: &str, variables: &BTreeMap<String, String>) {
        if variables.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            self.report.error(path, r#"a variable's name is empty or holds "="; write {"NAME": "value"}"#);
        }
    }

    pub(super) fn private_hosts(&mut self, web: &settings::Web) -> Vec<String> {
        self.report.accept_each("tools.web.allowed_private_hosts", &web.allowed_private_hosts, |written| {
            let address =
                written.trim_matches(['[', ']']).parse::<IpAddr>().ok().map(|address| address.to_string());
            let name = || {
                url::Host::parse(written).ok().filter(|_| !written.contains('*')).map(|host| host.to_string())
            };
            address
                .or_else(name)
                .ok_or_else(|| "expected a host name or an address, with no scheme, port or wildcard".into())
        })
    }

    pub(super) fn mcp_servers(&mut self, mcp: &settings::Mcp) -> BTreeMap<String, McpServer> {
        let enabled =
            mcp.servers.iter().filter(|(_, server)| mcp.enabled && server.enabled && !server.disabled);
        enabled.filter_map(|(name, server)| Some((name.clone(), self.mcp_server(name, server)?))).collect()
    }

    fn mcp_server(&mut self, name: &str, server: &settings::McpServer) -> Option<McpServer> {
        let path = format!("tools.mcp.servers.{name}");
        let secrets = |values: &BTreeMap<String, String>| {
            values.iter().map(|(name, value)| (name.clone(), Secret::new(value.clone()))).collect()
        };
        match (&server.command, &server.url) {
            (Some(command), None) => {
                self.check_variable_names(&format!("{path}.env"), &server.env);
                let located =
                    command.contains('/').then(|| self.base.path(command).to_string_lossy().into_owned());
                let command = located.unwrap_or_else(|| command.clone());
                Some(McpServer::Stdio { command, args: server.args.clone(), env: secrets(&server.env) })
            }
            (None, Some(url)) => {
                for (name, value) in &server.headers {
                    if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value).is_err() {
                        self.report.error(&format!("{path}.headers.{name}"), "is not a valid HTTP header");
                    }
                }
                let url =
                    self.report.accept(&format!("{path}.url"), addresses::url(url, &["http", "https"]))?;
                Some(McpServer::Http { url: url.into(), headers: secrets(&server.headers) })
            }
            _ => {
                self.report.error(&format!("{path}.command"), "expected either a command or a url");
                None
            }
        }
    }

    pub(super) fn git_credentials(&mut self, git: &settings::Git) -> BTreeMap<String, GitCredential> {
        let mut by_host = BTreeMap::new();
        for (host, credential) in &git.credentials {
            let path = format!("tools.git.credentials.{host}");
            if host.contains(['/', '@', '*'])
                || addresses::url(&format!("https://{host}"), &["https"]).is_err()
            {
                self.report
                    .error(&path, "expected a host name alone, such as github.com or git.example.com:8443");
            } else if credential.token.is_none() && credential.ssh_private_key.is_none() {
                self.report.error(&format!("{path}.token"), "expected a token or an ssh_private_key");
            }
            // OpenSSH refuses a key with CRLF, or without its last line end.
            let key =
                credential.ssh_private_key.as_ref().map(|key| Secret::new(key.replace("\r\n", "\n") + "\n"));
            let token = credential.token.clone().map(Secret::new);
            by_host.insert(host.to_lowercase(), GitCredential { token, ssh_private_key: key });
        }
        by_host
    }

    pub(super) fn gateway(&mut self, gateway: &settings::Gateway) -> Option<GatewaySettings> {
        let database = gateway.database_url.as_deref().map(Database::parse);
        let days = u64::from(gateway.retention_days);
        Some(GatewaySettings {
            state_dir: self.base.path(&gateway.state_dir),
            database: database.and_then(|parsed| self.report.accept("gateway.database_url", parsed)),
            retention: (days > 0).then(|| Duration::from_secs(days * 24 * 60 * 60)),
            api_token: self.access_token("gateway.api_token", gateway.api_token.as_deref()),
            address: self.address("gateway.host", &gateway.host, gateway.port)?,
        })
    }

    pub(super) fn worker(&mut self, worker: &settings::Worker) -> Option<WorkerSettings> {
        Some(WorkerSettings {
            root: self.base.path(&worker.root),
            token: self.access_token("worker.token", worker.token.as_deref()),
            concurrency: worker.concurrency.into(),
            urls: if self.role == Role::Worker { Vec::new() } else { self.worker_urls(worker) },
            is_list: !worker.urls.is_empty(),
            address: self.address("worker.host", &worker.host, worker.port)?,
        })
    }

    fn worker_urls(&mut self, worker: &settings::Worker) -> Vec<String> {
        if let Some(url) = &worker.url {
            if !worker.urls.is_empty() {
                self.report
                    .error("worker.url", "cannot be set together with worker.urls; move it into that list");
            }
            if worker.token.is_none() {
                self.report.error("worker.token", "is missing; worker.url needs the token of that worker");
            }
            return Vec::from_iter(self.report.accept("worker.url", addresses::base_url(url)));
        }
        if !worker.urls.is_empty() && worker.token.is_none() {
            self.report
                .error("worker.token", "is missing; worker.urls needs the token that those workers share");
        }
        let urls = self.report.accept_each("worker.urls", &worker.urls, addresses::base_url);
        if urls.iter().enumerate().any(|(index, url)| urls[..index].contains(url)) {
            self.report.error("worker.urls", "lists the same worker twice");
        }
        urls
    }

    /// A placeholder here would be a password that everyone knows.
    fn access_token(&mut self, path: &str, token: Option<&str>) -> Option<Secret> {
        if secret::is_placeholder(token?) {
            self.report.error(path, "is still a placeholder; set a long random string");
        }
        token.map(|token| Secret::new(token.into()))
    }

    fn address(&mut self, path: &str, host: &str, port: u16) -> Option<SocketAddr> {
        self.report.accept(path, addresses::socket_address(host, port))
    }
}

/// Reads `/etc/localtime` where it can, since asking jiff has it list the whole zone database at each start.
pub(super) fn host_time_zone() -> TimeZone {
    let linked = || {
        let link = std::fs::read_link("/etc/localtime").ok().filter(|_| std::env::var_os("TZ").is_none())?;
        let (_, name) = link.to_str()?.rsplit_once("zoneinfo/")?;
        TimeZone::tzif(name, &std::fs::read("/etc/localtime").ok()?).ok()
    };
    linked().unwrap_or_else(TimeZone::system)
}
