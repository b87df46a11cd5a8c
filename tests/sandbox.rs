//! That the sandbox's settings reach the commands. How well it contains is tested in its own crate.

use std::net::TcpListener;

use crate::support::*;

/// Whether a command can write to the workspace, and whether it can reach a server on loopback.
fn abilities(world: &World) -> (bool, bool) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    (world.script("touch probe && rm probe")["exit_code"] == 0, world.script(&connect)["exit_code"] == 0)
}

#[test]
fn a_script_reaches_nothing_outside_and_the_daemon_keeps_its_own_access() {
    let mut world = World::started(json!({}));
    let daemon = world.daemon().pid().as_raw_nonzero();
    let [canary, config, state] = [&world.canary, &world.config, &world.state].map(|path| path.display());
    for attempt in [
        format!("cat {canary}"),
        format!("echo changed > {canary}"),
        format!("cat {config}"),
        format!("ls {state}"),
        format!("cat /proc/{daemon}/environ"),
    ] {
        assert_ne!(world.script(&attempt)["exit_code"], 0, "{attempt}");
    }
    assert_eq!(world.read(&world.canary), CANARY);
    let steps = (0..8).flat_map(|_| [exec("true"), call("cron", json!({"action": "list"}))]);
    assert_lacks(&world.model.results(&world.turn(steps)).concat().to_lowercase(), "error");
}

#[test]
fn a_tilde_does_not_lead_to_the_daemons_home() {
    let world = World::started(json!({}));
    world.write(world.root.join("home/.operator/config.json"), CANARY);
    assert_lacks(&world.exec("cat ~/.operator/config.json").to_string(), CANARY);
    assert_lacks(&world.script("cat ~/.operator/config.json").to_string(), CANARY);
}

#[test]
fn what_every_shell_needs_works_inside() {
    let world = World::started(json!({}));
    let code =
        "echo hi >/dev/null && head -c 1 /dev/urandom >$TMPDIR/byte && awk 'BEGIN { print 1 }' >/dev/stdout";
    assert_eq!(world.script(code)["stdout"], "1\n");
}

#[test]
fn each_profile_sets_writes_and_network() {
    for (profile, writes, network) in [
        ("readonly", false, false),
        ("workspace-write-no-network", true, false),
        ("workspace-write", true, true),
    ] {
        let world = World::started(json!({"sandbox.default_profile": profile}));
        assert_eq!(abilities(&world), (writes, network), "{profile}");
        world.tool("write_file", json!({"path": "by-tool", "content": "x"}));
        assert_eq!(world.exists("by-tool"), writes, "{profile}");
    }
}

#[test]
fn a_rule_gives_one_tool_its_own_profile() {
    let world = World::started(json!({"sandbox.rules": [{"tool": "exec", "profile": "readonly"}]}));
    assert_eq!(abilities(&world), (false, false));
    world.tool("write_file", json!({"path": "by-tool", "content": "x"}));
    assert!(world.exists("by-tool"));
}

#[test]
fn a_custom_profile_is_read_from_its_folder() {
    let mut world = World::new();
    let profile = json!({"read": ["{workspace}", world.root.join("outside")], "write": ["{workspace}/out"], "network": true});
    world.write(world.root.join("profiles/reports.json"), profile.to_string());
    world.write("out/keep", "");
    world.start(
        json!({"sandbox": {"profiles_dir": world.root.join("profiles"), "default_profile": "reports"}}),
    );
    assert_eq!(abilities(&world), (false, true));
    world.script(&format!("cp {} out/copy", world.canary.display()));
    assert_eq!(world.read("out/copy"), CANARY);
}

#[test]
fn toolchains_can_be_run_and_allowed_paths_written() {
    let mut world = World::new();
    let (toolchain, shared) = (world.root.join("toolchain"), world.root.join("outside"));
    std::fs::create_dir_all(toolchain.join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/echo", toolchain.join("bin/own-tool")).unwrap();
    world.start(json!({"tools.exec.toolchains": [toolchain], "tools.shell.allowed_paths": [shared]}));
    assert_has(&world.stdout("command -v own-tool"), toolchain.to_str().unwrap());
    assert_ne!(world.script(&format!("touch {}/bin/planted", toolchain.display()))["exit_code"], 0);
    world.stdout(&format!("cp {0}/canary.txt {0}/copy", shared.display()));
    assert_eq!(world.read(shared.join("copy")), CANARY);
}

#[test]
fn nothing_private_may_lie_among_the_systems_programs() {
    let world = World::new();
    for settings in [
        json!({"gateway.state_dir": "/usr/bin/env/state"}),
        json!({"agents.defaults.workspace": "/usr/bin/env/people", "agents.defaults.workspace_per_user": true}),
    ] {
        world.configure(settings);
        let finished = world.cli(&["gateway"]);
        assert_eq!(finished.code, Some(78));
        assert_has(&finished.stderr, "every command can read /usr");
    }
}

#[test]
fn with_no_working_backend_chat_works_and_commands_are_refused() {
    let foreign = if cfg!(target_os = "macos") { "landlock" } else { "seatbelt" };
    let world = World::started(json!({"sandbox.backend": foreign}));
    let result = world.exec("touch made");
    assert_eq!(result["exit_code"], -1);
    assert_has(result["error"].as_str().unwrap(), "sandbox");
    assert!(!world.exists("made"));
}

#[test]
fn switched_off_it_warns_and_only_the_guard_remains() {
    let world = World::started(json!({"sandbox.enabled": false}));
    let command = format!("cat {}", world.canary.display());
    assert_eq!(world.script(&command)["stdout"], CANARY);
    assert_eq!(world.exec(&command)["exit_code"], -1);
    world.logged("sandbox");
}

#[test]
fn a_custom_profile_is_written_like_the_config_file_and_its_mistakes_are_named() {
    let world = World::new();
    let folder = world.root.join("profiles");
    world.configure(json!({"sandbox": {"profiles_dir": folder, "default_profile": "own"}}));
    let check = |name: &str, content: &[u8]| {
        world.write(folder.join(name), content);
        world.cli(&["config", "check"]).stderr
    };
    if cfg!(target_os = "linux") {
        assert_has(&check("own.sb", b"(version 1)"), "works only on macOS");
    }
    let text = "\u{feff}// Reports\r\n{\"_comment\": \"a\", /* b */ \"read\": [\"{workspace}\",],}";
    assert_eq!(check("own.json", text.as_bytes()), "");
    assert_eq!(check("own.json", &text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), "");
    assert_has(&check("own.json", b"{\"raed\": []}"), "raed");
    assert_has(&check("own.json", b"[[], [], true]"), "expected a JSON object");
}
