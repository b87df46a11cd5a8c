//! Variables, and secrets from files.

use super::{Home, TOKEN, Variables, assert_has_all};
use crate::support::{World, assert_has, assert_lacks, json, model};

#[test]
fn a_token_an_id_and_a_key_are_enough() {
    let variables = [
        ("TELEGRAM_BOT_TOKEN", TOKEN),
        ("OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM", "1001"),
        ("ANTHROPIC_API_KEY", "not-a-real-key"),
    ];
    let ran = Home::empty().run(&["config", "check"], &variables);
    assert_has_all(&ran.stdout, &["Model: anthropic/", "Channels: telegram"]);
    assert_eq!(ran.stderr, "");
}

#[test]
fn values_are_read_by_the_type_of_their_key() {
    let cases = [
        ("OPERATOR_SANDBOX_ENABLED", "No", "false"),
        ("OPERATOR_SANDBOX_ENABLED", "OFF", "false"),
        ("OPERATOR_AGENTS_DEFAULTS_WORKSPACE_PER_USER", "1", "true"),
        ("OPERATOR_AGENTS_DEFAULTS_WORKSPACE", "007", r#""~/007""#),
        ("OPERATOR_WORKER_TOKEN", "0123456789", r#""[redacted]""#),
        ("OPERATOR_CHANNELS_SLACK_ALLOW_FROM", "007, @sam,", r#"["007","@sam"]"#),
        ("OPERATOR_CHANNELS_SLACK_ALLOW_FROM", "[900000000000000001]", r#"["900000000000000001"]"#),
        ("OPERATOR_TOOLS_EXEC_TOOLCHAINS", "/opt/a, ~/b", r#"["/opt/a","~/b"]"#),
        ("OPERATOR_TOOLS_FILE_DENY_READ", "**/*.{a,b},**/c", r#"["**/*.{a,b}","**/c"]"#),
        ("OPERATOR_TOOLS_EXEC_CUSTOM_DENY_PATTERNS", r#"["\\bx\\b"]"#, r#"["\\bx\\b"]"#),
        ("OPERATOR_TOOLS_EXEC_CUSTOM_DENY_PATTERNS", r"\bx{1,2},y", r#"["\\bx{1,2},y"]"#),
        ("OPERATOR_TOOLS_EXEC_CUSTOM_DENY_PATTERNS", "[a-z]+x", r#"["[a-z]+x"]"#),
        ("OPERATOR_TOOLS_FILE", r#"{"deny_read": ["a"]}"#, r#"["a"]"#),
        ("WORKER_INTERNAL_TOKEN", "abc", r#""[redacted]""#),
        ("WORKER_HEALTH_PORT", "9", "9"),
        ("WORKER_CONCURRENCY", "9", "9"),
        ("WORKSPACE_VOLUME_PATH", "/srv/w", r#""/srv/w""#),
    ];
    for (name, value, read) in cases {
        assert_has(&Home::empty().shown(&[(name, value)]), &format!(" = {read}  # {name}\n"));
    }
}

#[test]
fn a_variable_overrides_the_file_unless_it_is_empty() {
    let home = Home::with(&json!({
        "agents.defaults.model_name": "ollama/a",
        "gateway.port": 1,
        "channels.slack.allow_from": [1, 2],
    }));
    let shown = home.shown(&[
        ("OPERATOR_AGENTS_DEFAULTS_MODEL", "ollama/b"),
        ("OPERATOR_GATEWAY_PORT", ""),
        ("OPERATOR_CHANNELS_SLACK_ALLOW_FROM", "3"),
    ]);
    assert_has_all(
        &shown,
        &[r#"defaults.model_name = "ollama/b""#, "gateway.port = 1 ", r#"allow_from = ["3"]"#],
    );
}

#[test]
fn a_bad_variable_is_named_with_its_remedy() {
    let right = "OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM?";
    let cases = [
        ("OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM", "", "empty"),
        ("OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM", " , ", "empty"),
        ("OPERATOR_CHANNELS_TELEGRAM_ALLOWFROM", "1", right),
        ("OPERATOR_CHANNEL_TELEGRAM_ALLOW_FORM", "1", right),
        ("OPERATOR_CHANNELS__TELEGRAM__ALLOW_FROM", "1", right),
        ("operator_channels_telegram_allow_from", "1", right),
        ("OPERATOR_TELEGRAM_ALLOW_FROM", "1", right),
        ("OPERATOR_SANDBOX_NETWORK", "off", "OPERATOR_SANDBOX_DEFAULT_PROFILE"),
        ("OPERATOR_CHANNELS_IRC_ENABLED", "true", "no such channel"),
        ("OPERATOR_GATEWAY_PORT", "70000", "65535"),
        ("OPERATOR_SANDBOX_ENABLED", "maybe", "true or false"),
        ("OPERATOR_TOOLS_EXEC_CUSTOM_DENY_PATTERNS", r#"["\bx\b"]"#, "backslash"),
        ("OPERATOR_TOOLS_EXEC_CUSTOM_ALLOW_PATTERNS", "[ls, cat]", "JSON"),
        ("OPERATOR_WORKER_TOKEN_FILE", "absent", "cannot be read"),
    ];
    for (name, value, remedy) in cases {
        assert_has_all(&Home::empty().errors(&[(name, value)]), &[name, remedy]);
    }
}

#[test]
fn any_other_variable_draws_one_warning() {
    for name in ["OPERATOR_PROVIDERS_OPENAI_API_KEY", "OPERATOR_CHANNELS_IRC_ALLOW_FROM", "OPERATOR_PORT"] {
        let warnings = Home::empty().warnings(&[(name, "CANARY")]);
        assert_eq!(warnings.matches(name).count(), 1, "{warnings}");
        assert_lacks(&warnings, "CANARY");
    }
}

#[test]
fn the_usual_names_fill_only_what_is_unset() {
    let home = Home::with(&json!({
        "channels.telegram.token": TOKEN,
        "model_list": [{"model": "openai/a"}, {"model": "openai/b", "api_key": "own"}, {"model": "groq/c"}],
    }));
    let variables = [("TELEGRAM_BOT_TOKEN", "1:a"), ("DISCORD_BOT_TOKEN", "b"), ("OPENAI_API_KEY", "c")];
    assert_has_all(
        &home.shown(&variables),
        &[
            r#"telegram.token = "[redacted]"  # ~/.operator/config.json"#,
            r#"discord.token = "[redacted]"  # DISCORD_BOT_TOKEN"#,
            r#"[0].api_key = "[redacted]"  # OPENAI_API_KEY"#,
            r#"[1].api_key = "[redacted]"  # ~/.operator/config.json"#,
            "[2].api_key = null",
        ],
    );
    assert_has(&home.warnings(&variables), "groq/c has no key; set GROQ_API_KEY");
}

#[test]
fn secrets_come_from_files() {
    let home = Home::with(&json!({"tools.git.credentials": {"git.example": {}}}));
    home.write("credentials/OPERATOR_TOOLS_GIT_CREDENTIALS_GIT_EXAMPLE_TOKEN", "a\n");
    home.write("credentials/DISCORD_BOT_TOKEN", "b\r\n");
    let file = home.write("key", "c\n");
    let variables = [
        ("CREDENTIALS_DIRECTORY", "credentials"),
        ("OPERATOR_WORKER_TOKEN_FILE", &file),
        ("MISTRAL_API_KEY_FILE", &file),
    ];
    assert_has_all(
        &home.shown(&variables),
        &[
            r#"git.example.token = "[redacted]"  # $CREDENTIALS_DIRECTORY/OPERATOR_TOOLS_GIT"#,
            r#"discord.token = "[redacted]"  # $CREDENTIALS_DIRECTORY/DISCORD_BOT_TOKEN"#,
            r#"worker.token = "[redacted]"  # OPERATOR_WORKER_TOKEN_FILE"#,
            r#"api_key = "[redacted]"  # MISTRAL_API_KEY_FILE"#,
        ],
    );
}

#[test]
fn a_variable_at_the_wrong_depth_is_given_its_right_name() {
    let home = Home::empty();
    for (written, right) in [
        ("OPERATOR_TOOLS_SHELL_CUSTOM_DENY_PATTERNS", "OPERATOR_TOOLS_EXEC_CUSTOM_DENY_PATTERNS"),
        ("OPERATOR_CHANNELS_TELEGRAM_GROUP_TRIGGER_ALLOW_FROM", "OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM"),
        ("OPERATOR_TELEGRAM_ALLOWFROM", "OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM"),
    ] {
        assert_has_all(&home.errors(&[(written, "1")]), &[written, right]);
    }
    assert_has(&home.errors(&[("OPERATOR_CHANNELS_TELEGRAM_ALLOWFROM", "")]), "is empty");
    assert_has(&home.warnings(&[("OPERATOR_CHANNELS_IRC_ALLOW_FROM", "1")]), "is ignored");
}

#[test]
fn one_pattern_may_begin_and_end_with_a_class() {
    let (home, name) = (Home::empty(), "OPERATOR_TOOLS_EXEC_CUSTOM_DENY_PATTERNS");
    assert_has(&home.shown(&[(name, "[a-z]+-[0-9]")]), r#""[a-z]+-[0-9]""#);
    assert_has(&home.errors(&[(name, "[one, tw[o0]]")]), "expected a list");
}

#[test]
fn a_reference_in_a_secret_needs_its_variable_unless_the_section_is_off() {
    let server = json!({"url": "http://127.0.0.1:${PORT:-9}/", "headers": {"X-Key": "Bearer ${env:SHOP}"}});
    let home = Home::with(&json!({"tools.mcp.servers.shop": server}));
    assert_has(&home.errors(&[]), "headers.X-Key: the variable SHOP is not set");
    assert_has(&home.shown(&[("SHOP", "a")]), r#"url = "http://127.0.0.1:9/""#);
    home.write("credentials/SHOP", "a\n");
    assert_eq!(home.warnings(&[("CREDENTIALS_DIRECTORY", "credentials")]), "");
    assert_eq!(home.warnings(&[("OPERATOR_TOOLS_MCP_SERVERS_SHOP_ENABLED", "false")]), "");

    assert_has(&Home::with(&json!({"worker.token": "${input:key}"})).errors(&[]), "expected ${NAME}");
    assert_eq!(Home::with(&json!({"worker.token": "a$${b}"})).warnings(&[]), "");
}

#[test]
fn a_reference_is_filled_in_before_the_secret_is_sent() {
    let mut world = World::new();
    world.set_env("OFFICE", model::API_KEY);
    let mut entry = world.model.entry("main", "openai/test");
    entry["api_key"] = json!("${OFFICE}");
    world.start(json!({"model_list": [entry]}));
    world.ping();
}

#[test]
fn two_sources_of_one_secret_that_differ_draw_a_warning() {
    let home = Home::with(&json!({"channels.telegram": {"token": TOKEN, "allow_from": [1]}}));
    home.write("rotated/TELEGRAM_BOT_TOKEN", "1:rotated\n");
    home.write("same/TELEGRAM_BOT_TOKEN", format!("{TOKEN}\n"));
    assert_eq!(home.warnings(&[("CREDENTIALS_DIRECTORY", "same")]), "");
    let key = home.write("key", "rotated");
    let cases: [(Variables, &str); 4] = [
        (&[("CREDENTIALS_DIRECTORY", "rotated")], "but $CREDENTIALS_DIRECTORY/TELEGRAM_BOT_TOKEN holds"),
        (&[("OPERATOR_CHANNELS_TELEGRAM_TOKEN", "1:rotated")], "config.json:"),
        (&[("GROQ_API_KEY", "old"), ("GROQ_API_KEY_FILE", &key)], "but GROQ_API_KEY_FILE holds"),
        (
            &[("OPERATOR_WORKER_TOKEN", "old"), ("WORKER_INTERNAL_TOKEN", "rotated")],
            "but WORKER_INTERNAL_TOKEN",
        ),
    ];
    for (variables, loser) in cases {
        let warnings = home.warnings(variables);
        assert_has_all(&warnings, &["a different secret", loser]);
        assert_lacks(&warnings, "rotated");
    }
    let shared =
        Home::with(&json!({"model_list": [{"model": "groq/a", "api_key": "own"}, {"model": "groq/b"}]}));
    assert_eq!(shared.warnings(&[("GROQ_API_KEY", "usual")]), "");
}
