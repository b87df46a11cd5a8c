//! Finding the file, and reading it as people write it.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Home, TOKEN, assert_has_all};
use crate::support::{assert_has, assert_lacks, json};

const CLEAN: &str = r#"{
  "agents": {"defaults": {"max_tokens": 4096, "workspace_per_user": true}},
  "channels": {"discord": {"token": "abc", "allow_from": ["9223372036854775809"]}}
}"#;

#[test]
fn with_nothing_set_the_defaults_hold_and_nothing_is_created() {
    let home = Home::empty();
    assert_has_all(
        &home.shown(&[]),
        &[
            r#"agents.defaults.workspace = "~/.operator/workspace"  # default"#,
            "agents.defaults.restrict_to_workspace = true",
            "channels.telegram.enabled = false",
            r#"tools.exec.preset = "standard""#,
            "sandbox.enabled = true",
            "gateway.port = 18790",
        ],
    );
    assert_eq!(home.warnings(&[]), "");
    assert_eq!(home.path.read_dir().unwrap().count(), 0);
    assert_has(&Home::with_file("").warnings(&[]), "config.json is empty");
}

#[test]
fn the_option_beats_the_variable_which_beats_the_home_folder() {
    let home = Home::empty();
    let port = |name: &str, port: u16| home.write(name, format!("gateway.port = {port}"));
    port(".operator/config.toml", 1);
    port("other/config.toml", 2);
    let (variable, option) = (port("a.toml", 3), port("b.conf", 4));
    assert_has(&home.shown(&[]), "gateway.port = 1  # ~/.operator/config.toml:1");
    assert_has_all(&home.shown(&[("OPERATOR_HOME", "other")]), &["gateway.port = 2 ", "\"~/other/state\""]);
    assert_has(&home.shown(&[("OPERATOR_CONFIG", &variable)]), "gateway.port = 3 ");
    let ran = home.run(&["config", "show", "--config", &option], &[("OPERATOR_CONFIG", &variable)]);
    assert_has(&ran.stdout, "gateway.port = 4 ");
    assert_has(&home.errors(&[("OPERATOR_CONFIG", "absent.json")]), "absent.json");
}

#[test]
fn everyday_forms_load_like_a_clean_file() {
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(bytes).collect();
    let edited = |from, to| CLEAN.replace(from, to).into_bytes();
    let forms: [Vec<u8>; _] = [
        format!("\u{feff}{CLEAN}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        edited("\n", "\r\n"),
        edited("\n", " // ours\n /* too */"),
        edited("}", ",}"),
        edited("{", r#"{"_comment": "a", "_comment": "b", "$schema": "c","#),
        edited("4096", r#""4096""#),
        edited("true", r#""True""#),
        edited("abc", " abc "),
        edited(r#"["9223372036854775809"]"#, r#"" 9223372036854775809 ""#),
        edited(r#"["9223372036854775809"]"#, "9223372036854775809"),
        edited(r#""9223372036854775809""#, "9223372036854775809"),
        edited(r#""token""#, r#""enabled": null, "group_trigger": null, "proxy": "", "token""#),
    ];
    let clean = Home::with_file(CLEAN).values();
    assert!(clean.contains(&r#"channels.discord.allow_from = ["9223372036854775809"]"#.into()));
    for form in forms {
        let home = Home::with_file(&form);
        assert_eq!((home.values(), home.warnings(&[])), (clean.clone(), String::new()));
    }
    let toml = Home::empty();
    let agents = "[agents.defaults]\nmax_tokens = 4_096\nworkspace_per_user = true";
    toml.write(
        ".operator/config.toml",
        format!("{agents}\n[channels.discord]\ntoken = 'abc'\nallow_from = [9223372036854775809]"),
    );
    assert_eq!(toml.values(), clean);
}

#[test]
fn paths_start_at_home_or_beside_the_file() {
    let home = Home::with(
        &json!({"agents.defaults.workspace": "~/work", "tools.shell.allowed_paths": ["data", "../up"]}),
    );
    assert_has_all(&home.shown(&[]), &[r#"workspace = "~/work""#, r#"["~/.operator/data","~/up"]"#]);
}

#[test]
fn a_channel_is_on_once_it_has_its_tokens_and_someone_to_hear() {
    let home = Home::with(&json!({
        "channels.telegram": {"token": TOKEN, "allow_from": [1]},
        "channels.discord": {"token": "abc"},
        "channels.slack": {"bot_token": "xoxb-1", "allow_from": ["U0123ABCD"]},
    }));
    assert_has_all(
        &home.shown(&[]),
        &["telegram.enabled = true", "discord.enabled = false", "slack.enabled = false"],
    );
    assert_has_all(&home.warnings(&[]), &["discord stays off until it has its allow_from", "its app_token"]);
    assert_has(&home.shown(&[("SLACK_APP_TOKEN", "xapp-1")]), "slack.enabled = true");
}

#[test]
fn an_unrestricted_workspace_turns_the_sandbox_off_unless_it_is_asked_for() {
    let home = Home::with(&json!({"agents.defaults.restrict_to_workspace": false}));
    assert_has(&home.shown(&[]), "sandbox.enabled = false");
    assert_has_all(&home.warnings(&[]), &["restrict_to_workspace", "sandbox is off"]);
    for asked in [("OPERATOR_SANDBOX_ENABLED", "on"), ("OPERATOR_SANDBOX_DEFAULT_PROFILE", "workspace-write")]
    {
        assert_has(&home.shown(&[asked]), "sandbox.enabled = true");
    }
}

#[test]
fn no_secret_is_shown() {
    let home = Home::with(&json!({
        "channels.telegram": {"token": "1:CANARY", "proxy": "http://me:CANARY@127.0.0.1:9"},
        "model_list": [{"model": "openai/x", "api_key": "CANARY"}],
        "tools.exec.env": {"NPM_TOKEN": "CANARY", "CI": "plain"},
        "tools.git.credentials.host": {"token": "CANARY", "ssh_private_key": "a\nCANARY"},
        "tools.mcp.servers.a": {"command": "a", "args": ["--api-key", "CANARY", "--token=CANARY"], "env": {"A": "CANARY"}},
        "tools.mcp.servers.b": {"url": "http://127.0.0.1:9/?k=CANARY", "headers": {"B": "CANARY"}},
        "gateway.api_token": "CANARY",
        "worker.token": "CANARY",
    }));
    let shown = home.shown(&[]);
    assert_lacks(&shown, "CANARY");
    assert_has_all(&shown, &["127.0.0.1:9", "plain", "--api-key"]);
}

#[test]
fn no_secret_is_quoted_in_an_error() {
    for content in [
        r#"{"channels": {"telegram": {"token": CANARY}}}"#,
        r#"{"channels": {"telegram": {"token": "1:CANARY" "enabled": true}}}"#,
        r#"{"channels": {"telegram": {"token": ["1:CANARY"]}}}"#,
        r#"{"channels": {"telegram": "1:CANARY"}}"#,
        r#"{"worker": {"token": "CANARY-CANARY"}, "agents": {"defaults": {"model": "CANARY-CANARY"}}}"#,
    ] {
        assert_lacks(&Home::with_file(content).errors(&[]), "CANARY");
    }
    let home = Home::empty();
    assert_lacks(&home.errors(&[("OPERATOR_MODEL_LIST", r#"[{"api_key": "CANARY""#)]), "CANARY");
    assert_lacks(&home.errors(&[("OPERATOR_WORKER_TOKEN_FILE", "CANARY")]), "CANARY");
    home.write(".operator/config.toml", "[worker]\ntoken = \"CANARY");
    assert_lacks(&home.errors(&[]), "CANARY");
}

/// Known keys with any values, bits of both languages, or any bytes.
fn arbitrary_file() -> impl Strategy<Value = Vec<u8>> {
    let path = prop::sample::select(vec![
        "agents.defaults.workspace",
        "agents.defaults.model",
        "agents.defaults.timezone",
        "channels.slack.allow_from",
        "tools.file.deny_read",
        "tools.web.allowed_private_hosts",
        "tools.exec.custom_deny_patterns",
        "tools.mcp.servers.a.url",
        "gateway.port",
    ]);
    let keyed = (path, r"[~/*{\[.:|@é\x00a1 -]{0,8}", any::<bool>()).prop_map(|(path, text, listed)| {
        let value = if listed { json!([text]) } else { json!(text) };
        path.rsplit('.').fold(value, |inner, key| json!({ key: inner })).to_string().into_bytes()
    });
    let bits = r#"(\{|\}|\[|\]|:|=|,|\.|\n|"|\\|/\*|é|1e999|null|"tools"|"model_list"|sandbox){0,24}"#;
    prop_oneof![3 => keyed, 2 => bits.prop_map(String::into_bytes), 1 => any::<Vec<u8>>()]
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(78), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_file_is_loaded_or_refused(content in arbitrary_file()) {
        let home = Home::empty();
        let ran = home.run(&["config", "show"], &[("OPERATOR_CONFIG", &home.write("etc/config", content))]);
        prop_assert!(matches!(ran.code, Some(0 | 78)), "{}", ran.stderr);
    }
}
