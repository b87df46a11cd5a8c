//! What stops the start, and what only draws a warning.

use super::{Home, TOKEN, assert_has_all};
use crate::support::{Value, assert_has, json};

/// A working Telegram bot with `changes` laid over it.
fn bot(changes: &Value) -> Home {
    let mut settings =
        json!({"channels": {"telegram": {"enabled": true, "token": TOKEN, "allow_from": [1]}}});
    settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Home::with(&settings)
}

/// Each case is a key, its value, and what the message must say.
fn cases(table: &Value) -> impl Iterator<Item = (Home, &str)> {
    let cases = table.as_array().unwrap().iter();
    cases.map(|case| (bot(&json!({ case[0].as_str().unwrap(): case[1] })), case[2].as_str().unwrap()))
}

#[track_caller]
fn assert_each_is_the_one_error(table: &Value) {
    for (home, message) in cases(table) {
        let errors = home.errors(&[]);
        assert_has_all(&errors, &["config.json:", message]);
        assert_eq!(errors.matches("config.json:").count(), 1, "{errors}");
    }
}

#[test]
fn a_bad_value_is_named_with_what_was_expected() {
    assert_each_is_the_one_error(&json!([
        ["agents.defaults.restrict_to_workspace", "maybe", "restrict_to_workspace: expected true or false"],
        ["agents.defaults.max_tokens", -1, "max_tokens: expected a whole number"],
        ["agents.defaults.max_tokens", 5_000_000_000_u64, "max_tokens: expected a whole number"],
        ["agents.defaults.timezone", "Mars/Olympus", "timezone: expected"],
        ["agents.defaults.model", "absent", "unknown model"],
        ["agents.defaults.model_fallbacks", ["absent"], "model_fallbacks[0]: unknown model"],
        ["model_list", [{"model": "gpt"}], "model_list[0].model: expected provider/model"],
        ["model_list", [{"model_name": "a"}], "model_list[0].model: is missing"],
        ["channels.telegram.allow_from", "", "allow_from[0]: expected an id"],
        ["channels.telegram.allow_from", [1, null], "allow_from[1]: expected an id"],
        ["channels.telegram.allow_from", [9e17], "allow_from[0]: expected an id"],
        ["channels.telegram.base_url", "http://127.0.0.1/api", "base_url: expected the origin"],
        ["channels.telegram.proxy", "127.0.0.1:9", "proxy: expected a URL"],
        ["tools.exec.preset", "strict", "standard, developer, confined"],
        ["tools.exec.custom_deny_patterns", ["a", "("], "custom_deny_patterns[1]"],
        ["tools.exec.custom_allow_patterns", ["\u{8}ls"], "control character"],
        ["tools.file.deny_read", ["a["], "deny_read[0]"],
        ["tools.web.allowed_private_hosts", ["http://nas"], "expected a host name"],
        ["tools.mcp.servers.a", {"args": []}, "either a command or a url"],
        ["sandbox.default_profile", "workspace-wirte", "default_profile: unknown profile"],
        ["sandbox.rules", [{"tool": "exec", "profile": "none"}], "rules[0].profile: unknown profile"],
        ["gateway.host", "a b", "gateway.host: expected an IP address"],
        ["worker.url", "http://127.0.0.1:9", "worker.token: is missing"],
        ["worker.token", "YOUR_TOKEN", "placeholder"],
    ]));
}

#[test]
fn a_rule_that_could_never_fire_is_refused() {
    let key = "permissions.rules";
    assert_each_is_the_one_error(&json!([
        [key, [{"tool": "exec", "action": "block"}], "action: expected one of allow, deny, ask"],
        [key, [{"tool": "exec"}], "action: is missing"],
        [key, [{"tool": "exce", "action": "deny"}], "did you mean exec?"],
        [key, [{"tool": "(exec|wrte_file)", "action": "deny"}], "did you mean write_file?"],
        [key, [{"tool": "mcp_notes_*", "action": "deny"}], "write .* for *"],
        [key, [{"tool": "exec", "args": {"cmd": "a"}, "action": "deny"}], "args.cmd: the tool has no such"],
        [key, [{"tool": "exec", "args": {"command": "("}, "action": "deny"}], "rules[0].args"],
        [key, [{"tool": "exec", "args": {"command": null}, "action": "allow"}], "args.command: expected"],
    ]));
    let rules = ["*", "workspace_exec", "(write|edit)_file|exec", "mcp_notes_add", "mcp_.*", ".*_delete"]
        .map(|tool| json!({"tool": tool, "args": {"command": "a"}, "action": "ask"}));
    assert_eq!(bot(&json!({ key: rules })).warnings(&[]), "");
}

#[test]
fn a_misspelt_or_misplaced_key_is_given_its_right_name() {
    assert_each_is_the_one_error(&json!([
        ["channels.telegram.allowFrom", [1], "channels.telegram.allow_from"],
        ["channels.telegram.allow_form", [1], "channels.telegram.allow_from"],
        ["channels.telegram.group_trigger.allow_from", [1], "nest it as channels.telegram.allow_from"],
        ["channels.telegram.mention_only", true, "channels.telegram.group_trigger.mention_only"],
        ["channels.allow_from", [1], "channels.telegram.allow_from"],
        ["channels.allow_form", [1], "channels.telegram.allow_from"],
        ["channels.telegram.allowed_users", [1], "channels.telegram.allow_from"],
        ["channels.telegram.allowList", [1], "channels.telegram.allow_from"],
        ["tools.shell.custom_deny_pattern", ["a"], "tools.exec.custom_deny_patterns"],
        ["channels.discrod", {}, "channels.discord"],
        ["permisions.rules", [], "permissions"],
        ["telegram", {"token": "a"}, "channels.telegram"],
        ["agents.workspace", "a", "agents.defaults.workspace"],
        ["tools.restrict_to_workspace", true, "agents.defaults.restrict_to_workspace"],
        ["agents.defaults.tools", {"exec": {}}, "nest it as tools"],
        ["mcpServers", {"a": {"command": "a"}}, r#"{"tools": {"mcp": {"servers": {"NAME""#],
        ["tools.mcp.servers.mcpServers", {"a": {"command": "a"}}, "move its entries to tools.mcp.servers"],
        ["model_list", [{"model": "groq/a", "api_keys": ["a", "b"]}], "one entry for each key"],
        ["model_list", [{"model": "groq/a", "api_key": ["a", "b"]}], "one entry for each key"],
        ["tools.sandbox", {}, "nest it as sandbox"],
        ["tools.exec.blocklist", [], "custom_deny_patterns"],
        ["tools.file.hide", [], "deny_read"],
        ["sandbox.network", false, "default_profile"],
        ["permissions.rules", [{"tool": "exec", "action": "allow", "when": "a"}], "rules[0].when"],
    ]));
}

#[test]
fn a_channel_that_cannot_run_safely_stops_the_start() {
    assert_each_is_the_one_error(&json!([
        ["channels.irc.enabled", true, "channels.irc: there is no such channel"],
        ["channels.telegram.token", null, "telegram.token: is missing"],
        ["channels.telegram.token", "YOUR_TELEGRAM_BOT_TOKEN", "telegram.token: is still a placeholder"],
        ["channels.slack", {"enabled": true, "bot_token": "xoxb-1"}, "slack.app_token: is missing"],
    ]));
    for lifted in ["agents.defaults.restrict_to_workspace", "sandbox.enabled"] {
        assert_has(
            &bot(&json!({lifted: false, "channels.telegram.allow_from": []})).errors(&[]),
            "allow_from",
        );
        assert_has(
            &bot(&json!({lifted: false, "channels.telegram.allow_from": ["*"]})).warnings(&[]),
            "sandbox",
        );
        assert_has(
            &bot(&json!({lifted: false, "tools.exec.preset": "confined"})).errors(&[]),
            "needs the sandbox",
        );
    }
}

#[test]
fn some_things_draw_one_warning() {
    let table = json!([
        ["devices", {"enabled": true, "allowFrom": [1], "token": "a"}, "devices"],
        ["channels.irc", {"enabled": false, "allow_from": []}, "channels.irc"],
        ["channels.telegram.reasoning_channel_id", "", "reasoning_channel_id"],
        ["cron", {"enabled": true}, "cron is not a setting"],
        ["tools.file.allow_read", ["/srv/data/**"], "allow_read_outside_workspace"],
        ["tools.file.allow_read", ["*.pem"], "deny_read, which is empty"],
        ["model_list", [{"model": "groq/a", "api_key": "$MY_KEY"}], "api_key is used as it is written"],
        ["model_list", [{"model": "ollama/a", "api_base": "http://127.0.0.1:9/"}], "under /v1"],
        ["model_list", [{"model": "openai/a", "api_base": "http://127.0.0.1:11434/v1"}], "ollama/NAME"],
        ["model_list", [{"model": "openai/a", "api_base": "http://127.0.0.1:9/v1/chat/completions"}], "remove that"],
        ["tools.web.proxy", "", "tools.web.proxy"],
        ["channels.telegram.allow_from", [], "allow_from is empty"],
        ["channels.telegram.allow_from", ["@sam"], "names can change hands"],
        ["channels.telegram.allow_from", [777_000], "matches nobody"],
        ["channels.telegram.approvers", [2], "cannot approve"],
        ["tools.exec.enable_deny_patterns", false, "Warning: deny patterns are disabled. All commands will be allowed.\n"],
    ]);
    for (home, message) in cases(&table) {
        let warnings = home.warnings(&[]);
        assert_has(&warnings, message);
        assert_eq!(warnings.lines().count(), 1, "{warnings}");
    }
}

#[test]
fn all_mistakes_are_reported_at_once_with_their_lines() {
    let home = Home::with_file(
        r#"{
        "gateway": {"port": "high"},
        "tools": {"exec": {"custom_deny_patterns": [false,
            "("]}},
        "gateway": {}
        }"#,
    );
    let errors = home.errors(&[("OPERATOR_WORKER_PORT", "low")]);
    let places = [
        ":2: gateway.port",
        ":3: tools.exec",
        ":4: tools.exec.custom_deny_patterns[1]",
        ":5: gateway: duplicate",
    ];
    assert_has_all(&errors, &places);
    assert_has(&errors, "OPERATOR_WORKER_PORT: worker.port");

    let home = Home::empty();
    home.write(".operator/config.toml", "[gateway]\nport = 'high'\nhost = '::1'\nhost = '::1'");
    assert_has_all(&home.errors(&[]), &["config.toml:2: gateway.port", "config.toml:4: host: duplicate"]);
}

#[test]
fn a_broken_huge_or_deep_file_is_refused() {
    let nested = |depth: usize| format!(r#"{{"other": {}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert_has(&Home::with_file(nested(64)).warnings(&[]), "other");
    for (name, content, message) in [
        ("a.json", "{\n\"a\": 1\n\"b\": 2}".into(), "invalid JSON"),
        ("a.json", "{\n\"a\": \"\\s\"}".into(), "a.json:2"),
        ("a.json", "[]".into(), "expected an object"),
        ("a.toml", "\n[gateway".into(), "a.toml:2"),
        ("a.json", format!("{{}}{}", " ".repeat(1 << 20)), "1 MB"),
        ("a.json", nested(65), "64 deep"),
        ("a.json", nested(100_000), "64 deep"),
        ("a.toml", format!("a = {}{}", "[".repeat(100_000), "]".repeat(100_000)), "64 deep"),
        ("a.toml", format!("{}a = 1", "a.".repeat(70)), "64 deep"),
    ] {
        let home = Home::empty();
        assert_has(&home.errors(&[("OPERATOR_CONFIG", &home.write(name, content))]), message);
    }
}

#[test]
fn commands_must_not_reach_the_config_the_secrets_or_the_state() {
    let home = Home::with_file("{}");
    let secret = home.write("work/token", "abc");
    std::os::unix::fs::symlink(home.path.join(".operator"), home.path.join("link")).unwrap();
    let workspace = ("OPERATOR_AGENTS_DEFAULTS_WORKSPACE", "~/work");
    for (variable, what) in [
        ((workspace.0, "~"), "the config file"),
        ((workspace.0, "~/link"), "the config file"),
        (("OPERATOR_TOOLS_SHELL_ALLOWED_PATHS", "~"), "the config file"),
        (("OPERATOR_TOOLS_EXEC_TOOLCHAINS", "~"), "the config file"),
        (("OPENAI_API_KEY_FILE", &secret), "the secret file"),
        (("OPERATOR_GATEWAY_STATE_DIR", "~/work/not/yet"), "the state folder"),
        (("OPERATOR_GATEWAY_STATE_DIR", "~"), "lies inside gateway.state_dir"),
        (("OPERATOR_SANDBOX_PROFILES_DIR", "~/work"), "profiles_dir"),
    ] {
        assert_has(&home.errors(&[workspace, variable]), what);
        home.warnings(&[workspace, variable, ("OPERATOR_AGENTS_DEFAULTS_RESTRICT_TO_WORKSPACE", "false")]);
    }
}

#[test]
fn a_missing_key_is_reported_at_its_section_in_the_file_though_a_variable_sets_another() {
    let home = Home::with_file("{\"channels\": {\n\"telegram\": {\"enabled\": true}}}");
    let errors = home.errors(&[("OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM", "1")]);
    assert_has(&errors, "config.json:2: channels.telegram.token: is missing");
}
