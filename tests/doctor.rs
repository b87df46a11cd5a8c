//! `operator doctor`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::*;
use crate::worker::harness::Worker;

on_every_platform!(a_good_set_up_passes_and_a_revoked_token_fails, it_leaves_a_running_gateway_alone);

/// The messages and remedies of one check's findings with this status. The exit code must agree with them all.
#[track_caller]
fn findings(world: &World, check: &str, status: &str) -> String {
    findings_with(world, &[], check, status)
}

#[track_caller]
fn findings_with(world: &World, options: &[&str], check: &str, status: &str) -> String {
    let finished = world.cli(&[&["doctor", "--json"], options].concat());
    let report: Value = finished.stdout.parse().unwrap();
    let all = report["findings"].as_array().unwrap();
    let fails = all.iter().any(|finding| finding["status"] == "failure");
    assert_eq!((finished.code, &report["ok"]), (Some(fails.into()), &json!(!fails)));
    assert!(all.iter().all(|finding| (finding["status"] == "ok") == finding["remedy"].is_null()), "{report}");
    let wanted = all.iter().filter(|finding| finding["check"] == check && finding["status"] == status);
    wanted.map(|finding| format!("{} {}\n", finding["message"], finding["remedy"])).collect()
}

fn a_good_set_up_passes_and_a_revoked_token_fails(world: World) {
    world.configure(json!({}));
    let finished = world.cli(&["doctor"]);
    assert_eq!(finished.code, Some(0), "{finished:?}");
    for said in ["loopback_bot", "main answers", "passed its self-test", "mode 0600", "not running"] {
        assert_has(&finished.stdout, said);
    }
    assert!(!world.state.exists());
    // A socket is opened once, with no login. Telegram is not polled, since that would take events.
    let sockets = usize::from(world.chat.platform.has_socket());
    assert_eq!(world.chat.look(|scene| (scene.connections.len(), scene.logins.len())), (sockets, 0));

    world.chat.change(|scene| scene.token_revoked = true);
    assert_has(&findings(&world, world.chat.platform.name(), "failure"), "put a working token");
    world.chat.change(|scene| scene.hang_up_on = Some("/"));
    assert_has(&findings(&world, world.chat.platform.name(), "failure"), "check the network");
}

fn it_leaves_a_running_gateway_alone(mut world: World) {
    world.start(json!({}));
    world.logged("connected as");
    assert_has(&findings(&world, "gateway", "ok"), "and ready");
    assert_has(&findings(&world, "store", "ok"), "is sound");
    world.ping();
    assert_lacks(&world.log(), "reconnecting");
}

#[test]
fn each_model_is_asked_and_a_failure_has_the_remedy_that_fits() {
    let world = World::new();
    let [mut key, mut address] = ["key", "address"].map(|name| world.model.entry(name, "openai/test"));
    (key["api_key"], address["api_base"]) = (json!("mistyped"), json!(world.port.url()));
    world.configure(json!({"model_list": [world.model.entry("good", "anthropic/test"), key, address]}));
    let failures = findings(&world, "model", "failure");
    let lines: Vec<_> = failures.lines().collect();
    assert_eq!(lines.len(), 2, "{failures}");
    assert_has(lines[0], "OPENAI_API_KEY");
    assert_has(lines[1], "check its api_base");
}

#[test]
fn an_empty_home_and_a_broken_file_are_findings() {
    let world = World::new();
    assert_has(&findings(&world, "model", "failure"), "operator onboard");
    world.configure(json!({"channel.allowFrom": []}));
    assert_has(&findings(&world, "config", "failure"), "allow_from");
}

#[test]
fn loose_modes_and_unusable_folders_are_found() {
    let mut world = World::new();
    world.configure(json!({"agents.defaults.workspace": world.canary}));
    assert_has(&findings(&world, "workspace", "failure"), "is not a folder");
    fs::set_permissions(&world.config, Permissions::from_mode(0o666)).unwrap();
    assert_has(&findings(&world, "files", "failure"), "chmod");

    let secret = world.root.join("secret");
    world.write(&secret, model::API_KEY);
    fs::set_permissions(&secret, Permissions::from_mode(0o644)).unwrap();
    world.set_env("OPENAI_API_KEY_FILE", secret.display());
    assert_has(&findings(&world, "files", "warning"), "secret has mode 0644");

    world.write(world.state.join("operator.db"), "no database ".repeat(100));
    assert_has(&findings(&world, "store", "failure"), "restore a backup");
}

#[test]
fn the_sandbox_is_really_tried_and_its_gaps_are_named() {
    let mut world = World::new();
    world.configure(json!({"sandbox.backend": "bubblewrap"}));
    assert_has(&findings(&world, "sandbox", "warning"), "Unix sockets");
    world.configure(json!({"sandbox.backend": "landlock"}));
    world.set_env("SANDBOX_TEST_MAX_ABI", 4);
    assert_has(&findings(&world, "sandbox", "ok"), "ABI 4");
    world.set_env("SANDBOX_TEST_MAX_ABI", 0);
    assert_has(&findings(&world, "sandbox", "failure"), "commands are refused");
}

#[test]
fn a_remote_worker_must_take_the_token_and_run_a_command() {
    let (mut world, mut worker) = (World::new(), Worker::started(json!({})));
    world.configure(worker.for_gateway(json!({})));
    assert_has(&findings(&world, "worker", "ok"), "ran a command");
    world.set_env("OPERATOR_WORKER_TOKEN", "another-token");
    assert_has(&findings(&world, "worker", "failure"), "does not accept");
    worker.stop(Signal::TERM);
    assert_has(&findings(&world, "worker", "failure"), "start the worker");
}

#[test]
fn the_example_config_passes_once_it_is_filled_in() {
    let world = World::new();
    world.configure(json!({}));
    let working: Value = world.read(&world.config).parse().unwrap();
    let mut example: Value = include_str!("../config.example.json").parse().unwrap();
    for key in ["token", "allow_from", "base_url"] {
        example["channels"]["telegram"][key] = working["channels"]["telegram"][key].clone();
    }
    example["model_list"][0] = world.model.entry("main", example["model_list"][0]["model"].as_str().unwrap());
    example["gateway"]["port"] = json!(world.port.number);
    world.write(&world.config, example.to_string());
    assert_eq!(findings(&world, "config", "warning"), "");
    let finished = world.cli(&["doctor"]);
    assert_eq!(finished.code, Some(0), "{finished:?}");
}

#[test]
fn each_mcp_server_is_started_and_status_shows_them_too() {
    let good = json!({"command": "python3", "args": ["-c", include_str!("mcp/server.py")]});
    let bad = json!({"command": "sh", "args": ["-c", "echo no licence >&2"]});
    let world = World::started(json!({"tools.mcp.servers": {"good": good, "bad": bad}}));
    assert_has(&findings(&world, "mcp", "ok"), "good starts, and offers 15 tools");
    let failure = findings(&world, "mcp", "failure");
    assert_has(&failure, "no licence");
    assert_has(&failure, "tools.mcp.servers.bad");
    eventually("status to show both", || {
        let said = world.cli(&["status"]).stdout;
        said.contains("MCP server good: running; 15 tools")
            && said.contains("MCP server bad: down; it could not start")
    });
}

#[test]
fn skills_are_listed_and_a_broken_one_is_named() {
    let world = World::new();
    world.configure(json!({}));
    assert_has(&findings(&world, "skills", "ok"), "none found");
    world.write("skills/tides/SKILL.md", "---\ndescription: High water\n---\n");
    world.write("skills/broken/SKILL.md", "---\nname: [\n---\n");
    assert_has(&findings(&world, "skills", "ok"), "2 skills: broken, tides");
    assert_has(&findings(&world, "skills", "warning"), "skills/broken/SKILL.md");
    world.configure(json!({"agents.defaults.workspace_per_user": true}));
    world.write("telegram-7/skills/own/SKILL.md", "");
    assert_has(&findings(&world, "skills", "ok"), "telegram-7 has 1 skill: own");
}

#[test]
fn extra_paths_are_tried_and_left_as_they_were() {
    let world = World::new();
    let [shared, missing] = ["shared", "missing"].map(|name| world.root.join(name));
    fs::create_dir(&shared).unwrap();
    // Not even root can open a socket as a file.
    let socket = world.root.join("socket");
    std::os::unix::net::UnixListener::bind(&socket).unwrap();
    world.configure(json!({
        "tools.shell.allowed_paths": [shared, missing, socket],
        "tools.shell.read_only_paths": [world.canary],
    }));
    let (usable, warnings) = (findings(&world, "paths", "ok"), findings(&world, "paths", "warning"));
    assert_has(&usable, &format!("can read and write {}", shared.display()));
    assert_has(&usable, &format!("can read {}", world.canary.display()));
    assert_has(&warnings, "missing does not exist");
    assert_has(&warnings, &format!("cannot read and write {}", socket.display()));
    assert_eq!(fs::read_dir(&shared).unwrap().count(), 0);
}

#[test]
fn a_worker_is_checked_with_its_own_settings() {
    let mut world = World::new();
    let root = world.root.join("workspaces");
    world.configure(json!({"worker": {"root": root, "port": world.port.number}, "model_list": []}));
    let found = |world: &World, check, status| findings_with(world, &["--worker"], check, status);
    assert_has(&found(&world, "worker", "warning"), "--no-token");
    assert_has(&found(&world, "workspace", "ok"), "workspaces is writable");
    assert_eq!(world.cli(&["doctor", "--worker"]).code, Some(0));

    world.set_env("OPERATOR_WORKER_TOKEN", "the-token-of-this-worker");
    assert_has(&found(&world, "worker", "ok"), "not running");
    world.launch(&["worker"]);
    world.logged("serving");
    assert_has(&found(&world, "worker", "ok"), "ran a command");
    world.set_env("OPERATOR_WORKER_TOKEN", "another-token");
    assert_has(&found(&world, "worker", "failure"), "does not accept");
}

#[test]
fn the_address_of_postgres_is_shown_with_its_port() {
    let mut world = World::new().with_postgres();
    world.start(json!({}));
    let store = findings(&world, "store", "ok");
    assert_has(&store, "postgres://");
    assert_lacks(&store, "redacted");
}
