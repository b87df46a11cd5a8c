//! That the guard stands between the model and the machine, and `operator explain`.
//! What each pattern catches is tested in the guard's own crate.

use crate::support::*;

#[track_caller]
fn assert_blocked(world: &World, command: &str, kind: &str) -> String {
    let result = world.exec(command);
    let error = result["error"].as_str().unwrap_or("");
    assert!(error.starts_with(&format!("Command blocked by safety guard ({kind})")), "{command}: {result}");
    assert_eq!(result["exit_code"], -1);
    error.into()
}

#[track_caller]
fn assert_verdicts(settings: Value, cases: &[(&str, &str)]) {
    let world = World::new();
    world.configure(settings);
    let input: String = cases.iter().map(|(command, _)| format!("{}\n", json!(command))).collect();
    let explained = world.cli_with_input(&["explain", "--json", "--stdin"], &input);
    assert_eq!((explained.code, explained.stdout.lines().count()), (Some(0), cases.len()), "{explained:?}");
    for ((command, verdict), line) in cases.iter().zip(explained.stdout.lines()) {
        assert_eq!(serde_json::from_str::<Value>(line).unwrap()["verdict"], *verdict, "{command}: {line}");
    }
}

#[test]
fn a_refusal_names_its_kind_and_nothing_runs() {
    let world = World::started(json!({
        "permissions.rules": [{"tool": "exec", "args": {"command": "^touch "}, "action": "deny"}],
        "tools.exec.custom_deny_patterns": [r"\bmkdir\b"],
    }));
    assert_blocked(&world, "echo $(echo x) > made", "dangerous pattern detected");
    assert_has(&assert_blocked(&world, "mkdir made", "dangerous pattern detected"), "mkdir");
    assert_blocked(&world, "cp ../outside/canary.txt made", "path traversal detected");
    assert_blocked(&world, &format!("cp {} made", world.canary.display()), "path outside working dir");
    assert_blocked(&world, "cp ~/.operator/config.json made; cat /etc/hostname", "path outside working dir");
    assert_blocked(&world, "true && touch made", "denied by rule");
    assert_blocked(&world, "echo > made 'unclosed", "cannot be parsed");
    assert!(!world.exists("made"));
}

#[test]
fn a_slash_inside_a_word_and_the_null_device_are_no_paths_out() {
    let world = World::started(json!({}));
    world.write("tools/run.sh", "echo ran");
    assert_eq!(world.stdout(r#"echo "wx.example.test/Oslo?T""#), "wx.example.test/Oslo?T\n");
    assert_eq!(world.stdout("echo https://example.test/a/b"), "https://example.test/a/b\n");
    assert_eq!(world.stdout("sh tools/run.sh"), "ran\n");
    assert_eq!(world.stdout("ls nope 2>/dev/null; ls 2>&1"), "tools\n");
}

#[test]
fn each_preset_is_wired() {
    let mut world = World::started(json!({}));
    assert_has(&assert_blocked(&world, "echo '$(date)'", "dangerous pattern detected"), "confined");
    world.start(json!({"tools.exec.preset": "confined"}));
    assert_eq!(world.stdout("echo '$(date)'"), "$(date)\n");
    world.start(json!({"tools.exec.preset": "developer"}));
    assert_blocked(&world, "seq 3", "not in allowlist");
}

#[test]
fn deny_patterns_can_be_switched_off_with_a_warning() {
    let mut world = World::new();
    world.set_env("OPERATOR_TOOLS_EXEC_ENABLE_DENY_PATTERNS", "false");
    world.start(json!({"tools.exec.enable_deny_patterns": true}));
    assert_eq!(world.stdout("echo $(echo inner)"), "inner\n");
    assert_has(&world.log(), "Warning: deny patterns are disabled. All commands will be allowed.");
}

#[test]
fn an_allow_pattern_covers_its_own_command_and_opens_no_environment() {
    let mut world = World::new();
    world.set_env("CANARY", CANARY);
    world.start(json!({"tools.exec": {"custom_allow_patterns": [r"^printenv\b"], "custom_deny_patterns": ["CANARY"]}}));
    let result = world.exec("printenv CANARY");
    assert_eq!(json!([result["exit_code"], result["stdout"]]), json!([1, ""]));
    assert_blocked(&world, "printenv; echo $CANARY", "dangerous pattern detected");
}

#[test]
fn rules_bind_file_tools_too_and_the_first_match_decides() {
    let world = World::started(json!({"permissions.rules": [
        {"tool": "write_file", "args": {"path": r"\.md$"}, "action": "allow"},
        {"tool": "(write|append)_file", "action": "deny"},
    ]}));
    for (tool, path) in [("write_file", "a.md"), ("write_file", "b.txt"), ("append_file", "c.md")] {
        world.tool(tool, json!({"path": path, "content": "x"}));
    }
    assert_eq!(["a.md", "b.txt", "c.md"].map(|path| world.exists(path)), [true, false, false]);
}

#[test]
fn explain_finds_a_rule_for_each_simple_command() {
    let rules = json!([
        {"tool": "run_shell_command", "args": {"command": "^make clean"}, "action": "deny"},
        {"tool": "exec", "args": {"command": "^(ls|wc|git) "}, "action": "allow"},
        {"tool": "*", "action": "ask"},
    ]);
    let cases = [
        ("ls -a | wc -l", "allow"),
        ("ls ; make", "ask"),
        ("ls -a && make clean", "deny"),
        ("git push", "deny"),
    ];
    assert_verdicts(json!({"permissions.rules": rules}), &cases);
}

#[test]
fn explain_follows_the_preset() {
    let cases = [("rm -rf build", "allow"), ("git push", "ask"), ("sudo id", "deny")];
    assert_verdicts(json!({"tools.exec.preset": "confined"}), &cases);
}

#[test]
fn explain_needs_no_config_and_runs_nothing() {
    let world = World::new();
    let allowed = world.cli(&["explain", "--json", "touch made"]);
    assert_eq!(serde_json::from_str::<Value>(&allowed.stdout).unwrap()["verdict"], "allow");
    assert!(!world.root.join("made").exists() && !world.root.join("home/.operator/workspace/made").exists());
    assert_has(&world.cli(&["explain", "sudo id"]).stdout, "dangerous pattern detected");
}

#[test]
fn a_command_that_waited_for_room_runs_under_the_settings_of_now() {
    let world = World::started(json!({"tools.exec.max_concurrent": 1}));
    let (sleep, friends) = (unique_sleep(), world.chat.direct(&world.friend));
    world.begin([exec(&sleep)]);
    eventually("the first command to start", || running(&sleep));
    let job = world.begin_as(&world.friend, &friends, [exec("touch waited")]);
    world.chat.post_with(&friends, "touch waited");
    world.configure(json!({"tools.exec.max_concurrent": 1, "tools.exec.custom_deny_patterns": ["waited"]}));
    world.cli(&["reload"]);
    world.chat.send(world.message("/stop"));
    world.done_in(&friends, &job);
    assert_has(&world.model.results(&job)[0], "Command blocked by safety guard");
}
