//! `sandbox.allowed_hosts`, from the config to the result and the audit trail. Every target is on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;

use crate::support::server::Server;
use crate::support::*;
use crate::worker::harness::{TOKEN, Worker};

/// Two servers. `/away` on the listed one redirects to the other, which counts its visits.
struct Sites {
    listed: String,
    other: String,
    visits: Arc<AtomicUsize>,
    _servers: [Server; 2],
}

impl Sites {
    fn new() -> Self {
        let visits = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&visits);
        let other =
            Server::start(Router::new().fallback(async move || _ = counted.fetch_add(1, Ordering::SeqCst)));
        let pages = Router::new().route("/", get("welcome")).route("/away", get(Redirect::to(&other.url)));
        let servers = [Server::start(pages), other];
        let [listed, other] = servers.each_ref().map(|server| server.url.replace("http://", ""));
        Self { listed, other, visits, _servers: servers }
    }

    fn refusal(&self) -> String {
        format!("sandbox.allowed_hosts does not allow {}", self.other)
    }

    fn assert_holds_in(&self, world: &World) {
        assert_eq!(world.stdout(&format!("curl -s {}", self.listed)), "welcome");
        let command = format!("curl -s {}", self.other);
        assert_has(&world.tool("exec", json!({"command": command})), &self.refusal());
        assert_has(&world.cli(&["audit"]).stdout, &self.refusal());
        assert_eq!(self.visits.load(Ordering::SeqCst), 0);
    }
}

#[test]
fn commands_git_and_web_fetch_reach_only_listed_hosts() {
    let sites = Sites::new();
    let world = World::started(
        json!({"sandbox.allowed_hosts": [sites.listed], "tools.web.allowed_private_hosts": ["127.0.0.1"], 
"tools.git.credentials": {"a.test": {"token": "token-for-another-host"}}}),
    );
    sites.assert_holds_in(&world);
    let fetch = |path| world.tool("web_fetch", json!({"url": format!("http://{}{path}", sites.listed)}));
    assert_has(&fetch("/"), "welcome");
    assert_has(&fetch("/away"), &sites.refusal());
    let clone = json!({"operation": "clone", "args": format!("http://{}/a.git", sites.other)});
    assert_has(&world.tool("git", clone), &sites.refusal());
    assert_eq!(sites.visits.load(Ordering::SeqCst), 0);
}

#[test]
fn a_background_command_is_told_what_was_refused() {
    let sites = Sites::new();
    let world = World::started(json!({"sandbox.allowed_hosts": []}));
    world.write("try.sh", format!("read -r _; curl -s {}; read -r _", sites.other));
    world.tool("exec", json!({"command": "sh try.sh", "background": true}));
    world.tool("process", json!({"action": "input", "process_id": 1, "text": "go"}));
    let output = world.tool("process", json!({"action": "output", "process_id": 1, "wait_seconds": 60}));
    assert_has(&output, &sites.refusal());
    assert_has(&world.cli(&["audit"]).stdout, &sites.refusal());
}

#[test]
fn a_stdio_mcp_server_is_held_to_the_list() {
    let sites = Sites::new();
    let script = format!("curl -s {} >&2; exec python3 -c \"$0\"", sites.other);
    let world = World::started(json!({
        "sandbox.allowed_hosts": [],
        "tools.mcp.servers.s": {"command": "sh", "args": ["-c", script, include_str!("mcp/server.py")]},
        "permissions.rules": [{"tool": "mcp_.*", "action": "allow"}],
    }));
    world.logged("the MCP server s has");
    assert_has(&world.tool("mcp_s_echo", json!({})), &sites.refusal());
    assert_has(&world.cli(&["audit"]).stdout, &sites.refusal());
    assert_eq!(sites.visits.load(Ordering::SeqCst), 0);
}

#[test]
fn a_worker_keeps_both_its_own_list_and_the_gateways() {
    let sites = Sites::new();
    let (narrow, wide) = (json!([sites.listed]), json!(["127.0.0.1"]));
    for (gateways, workers) in [(&narrow, &wide), (&wide, &narrow)] {
        let worker = Worker::started(json!({"sandbox.allowed_hosts": workers}));
        sites
            .assert_holds_in(&World::started(worker.for_gateway(json!({"sandbox.allowed_hosts": gateways}))));
    }
}

#[test]
fn a_worker_that_knows_no_lists_is_told_to_give_no_network() {
    let (sender, requests) = std::sync::mpsc::channel();
    let worker = Server::start(Router::new().fallback(async move |body: String| _ = sender.send(body)));
    let world = World::started(
        json!({"sandbox.allowed_hosts": ["a.test"], "worker.url": worker.url, "worker.token": TOKEN}),
    );
    world.tool("exec", json!({"command": "ls"}));
    let request = requests.try_iter().find(|body| body.contains(r#""ls""#)).unwrap();
    assert_has(&request, r#""network":false"#);
    assert_has(&request, r#""allowed_hosts":[["a.test"]]"#);
}

#[test]
fn a_custom_profile_can_have_a_list() {
    let (sites, mut world) = (Sites::new(), World::new());
    let folder = world.root.join("profiles");
    world.write(
        folder.join("few.json"),
        json!({"write": ["{workspace}"], "network": [sites.listed]}).to_string(),
    );
    world.start(json!({"sandbox.profiles_dir": folder, "sandbox.default_profile": "few"}));
    sites.assert_holds_in(&world);
}

#[test]
fn a_backend_that_cannot_enforce_the_list_gives_no_network_and_says_so() {
    let sites = Sites::new();
    let world =
        World::started(json!({"sandbox.allowed_hosts": [sites.listed], "sandbox.backend": "bubblewrap"}));
    assert_eq!(world.exec(&format!("curl -s {}", sites.listed))["exit_code"], 7);
    world.logged("cannot enforce sandbox.allowed_hosts");
    assert_has(&world.cli(&["doctor"]).stdout, "cannot enforce sandbox.allowed_hosts");
}

#[test]
fn a_list_that_would_not_hold_is_a_config_error() {
    let mut world = World::new();
    let error = |world: &World, settings| {
        world.configure(settings);
        world.cli(&["config", "check"]).stderr
    };
    assert_has(
        &error(&world, json!({"sandbox.allowed_hosts": [], "sandbox.enabled": false})),
        "needs the sandbox",
    );
    assert_has(&error(&world, json!({"sandbox.allowed_hosts": ["https://a.test"]})), "is a URL");
    for empty in ["", " "] {
        world.set_env("OPERATOR_SANDBOX_ALLOWED_HOSTS", empty);
        assert_has(&error(&world, json!({})), "OPERATOR_SANDBOX_ALLOWED_HOSTS is empty");
    }
}
