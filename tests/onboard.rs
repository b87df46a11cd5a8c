//! `operator onboard`, and the bare `operator` in an empty home.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::model::API_KEY;
use crate::support::pty::{CTRL_C, CTRL_D, Pty};
use crate::support::*;

on_every_platform!(an_empty_home_becomes_a_bot_that_hears_only_its_owner);

/// Points the channel at its stand-in, and returns where the config file belongs.
fn empty_home(world: &mut World) -> PathBuf {
    let variable = format!("OPERATOR_CHANNELS_{}_BASE_URL", world.chat.platform.name().to_uppercase());
    if world.chat.settings(&[])["base_url"].is_string() {
        world.set_env(&variable, world.chat.url().to_owned());
    }
    world.set_env("OPERATOR_GATEWAY_PORT", world.port.number);
    world.root.join("home/.operator/config.json")
}

fn token(world: &World) -> &'static str {
    world.chat.platform.tokens()[0].1
}

fn written(file: &Path) -> Value {
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

#[track_caller]
fn shown_code(pty: &mut Pty) -> String {
    pty.expect("direct message: ");
    pty.expect("\r\n")
}

#[track_caller]
fn assert_answers_only_new_messages(world: &World, posts_before: usize, code: &str) {
    let ignored = world.begin_as(&world.stranger, &world.chat.direct(&world.stranger), []);
    let job = world.ping();
    assert_lacks(&world.model.asked(&job).raw, code);
    assert!(world.model.requests_for(&ignored).is_empty());
    assert_eq!(world.chat.posts(&world.direct).len(), posts_before + 1);
}

/// Answers the questions that come before the secrets.
fn answer_ids(pty: &mut Pty, world: &World) {
    let settings = world.chat.settings(&[]);
    if world.chat.platform == Platform::Feishu {
        pty.answer("on Lark", "n");
    }
    for (key, question) in [
        ("ws_url", "WebSocket address"),
        ("app_id", "App ID, "),
        ("client_id", "Client ID, "),
        ("phone_number_id", "Phone number id"),
    ] {
        settings[key].as_str().into_iter().for_each(|id| pty.answer(question, id));
    }
}

fn an_empty_home_becomes_a_bot_that_hears_only_its_owner(mut world: World) {
    let (file, platform) = (empty_home(&mut world), world.chat.platform);
    let mut pty = Pty::run(&world, &[]);
    pty.answer("Provider:", "42");
    pty.answer("Provider:", "llamacpp");
    pty.answer("Address", "localhost");
    pty.expect("expected a URL");
    pty.answer("Address", &format!("{}/v1", world.model.url()));
    pty.answer("Model name", "test");
    pty.answer("(hidden)", "a-mistyped-key");
    pty.expect("Incorrect API key");
    pty.answer("(hidden)", API_KEY);
    pty.answer("Channel, or", platform.name());
    answer_ids(&mut pty, &world);
    platform.tokens().iter().for_each(|_| pty.answer("(hidden)", "7000000001:mistyped"));
    pty.expect("the token was rejected");
    answer_ids(&mut pty, &world);
    platform.tokens().iter().for_each(|(_, token)| pty.answer("(hidden)", token));

    let code = shown_code(&mut pty);
    world.chat.send(Message::new(&world.stranger, &world.chat.direct(&world.stranger), "00000000x"));
    world.chat.send(world.message(&code));
    world.chat.post_with(&world.direct, "my owner");
    pty.answer("Another channel", "");
    assert!(!file.exists());
    pty.answer("Search service", "");
    pty.answer("confined preset?", "y");
    pty.answer("public addresses only?", "");
    pty.expect("connected as");

    let settings = written(&file);
    assert_eq!(settings["channels"][platform.name()]["allow_from"], json!([world.owner]));
    assert_eq!(settings["sandbox"]["allowed_hosts"], json!(["*"]));
    assert_eq!(settings["channels"][platform.name()]["base_url"], world.chat.settings(&[])["base_url"]);
    assert_answers_only_new_messages(&world, 1, &code);
    assert_eq!(world.stdout("echo $(echo confined)"), "confined\n");
    pty.press(CTRL_C);
    assert_eq!(pty.exit_code(), Some(0));
    let guide = match platform {
        Platform::Telegram => format!("https://t.me/loopback_bot?start={code}"),
        Platform::Discord => "https://discord.com/oauth2/authorize?client_id=".into(),
        Platform::Slack => "socket_mode_enabled: true".into(),
        Platform::Qq => "https://q.qq.com".into(),
        Platform::OneBot => "Tencent does not sanction".into(),
        Platform::Feishu => "im.message.receive_v1".into(),
        Platform::DingTalk => "Stream mode".into(),
        Platform::WhatsApp => "terms bar general-purpose AI assistants".into(),
        Platform::Line => "/webhook/line".into(),
    };
    assert_has(&pty.screen(), &guide);
    assert_lacks(&pty.screen(), "mistyped");
    world.assert_clean(&pty.screen());
}

#[test]
fn an_existing_file_changes_only_when_told_to_and_keeps_its_other_settings() {
    let mut world = World::on(Platform::Discord);
    world.start(json!({
        "tools.exec.custom_deny_patterns": ["\\bmake\\b"], "agents.defaults.allow_read_outside_workspace": true,
    }));
    world.ping();
    world.stop(Signal::TERM);
    let before = world.read(&world.config);
    let mut pty = Pty::run(&world, &["onboard"]);
    pty.answer("Change it? [y/N]", "");
    assert_eq!((pty.exit_code(), world.read(&world.config)), (Some(0), before.clone()));

    let mut pty = Pty::run(&world, &["onboard"]);
    pty.answer("Change it?", "y");
    pty.answer("main is set up already", "");
    pty.answer("Another channel", "discord");
    pty.answer("Use that?", "");
    pty.answer("Keep that?", "n");
    let code = shown_code(&mut pty);
    pty.press(&format!("{code}\r"));
    pty.expect("not here");
    world.chat.send(world.message(&code));
    pty.answer("Another channel", "");
    pty.answer("Search service", "");
    pty.answer("confined preset?", "");
    pty.answer("public addresses only?", "n");
    assert_eq!(pty.exit_code(), Some(0));

    let (backup, mut expected) = (world.root.join("config.json.bak"), before.parse::<Value>().unwrap());
    assert_eq!(written(&backup), expected);
    expected["channels"]["discord"]["allow_from"] = json!([world.owner]);
    expected["channels"]["discord"].as_object_mut().unwrap().remove("enabled");
    assert_eq!(written(&world.config), expected);
    world.chat.cut_connections();
    world.restart();
    assert_answers_only_new_messages(&world, 2, &code);
    assert_lacks(&world.tool("read_file", json!({"path": backup})), "model_list");
}

#[test]
fn a_broken_toml_file_is_replaced_by_toml_and_kept() {
    let mut world = World::new();
    let file = empty_home(&mut world).with_extension("toml");
    world.write(&file, "[broken");
    let answers = format!("y\nskip\n1\n{}\n{}\n\n\nn\n", token(&world), world.owner);
    assert_has(&world.cli_with_input(&["onboard"], &answers).stdout, "invalid TOML");
    assert_eq!(world.read(file.with_added_extension("bak")), "[broken");
    assert_has(&world.cli(&["config", "check"]).stdout, "Channels: telegram");
}

#[test]
fn leaving_midway_writes_nothing_and_gives_the_terminal_back() {
    let mut world = World::new();
    let file = empty_home(&mut world);
    for key in [CTRL_C, CTRL_D] {
        let mut pty = Pty::run(&world, &["onboard"]);
        pty.answer("Provider:", "skip");
        pty.answer("Channel, or", "1");
        pty.expect("(hidden)");
        assert!(!pty.echoes());
        pty.press(key);
        pty.expect("othing was written");
        assert_eq!((pty.exit_code(), pty.echoes(), file.parent().unwrap().exists()), (Some(1), true, false));
    }
}

#[test]
fn piped_answers_work_and_their_end_is_an_error_at_every_question() {
    let mut world = World::new();
    let file = empty_home(&mut world);
    let address = format!("{}/v1", world.model.url());
    let answers =
        ["openai", &address, "openai/test", API_KEY, "telegram", token(&world), &world.owner, "", "", "n"];
    for count in 0..=answers.len() {
        let input: String = answers[..count].iter().flat_map(|answer| [answer, "\n"]).collect();
        let finished = world.cli_with_input(&["onboard"], &input);
        let is_whole = count == answers.len();
        assert_eq!((finished.code, file.exists()), (Some((!is_whole).into()), is_whole), "{finished:?}");
        assert_eq!(finished.stderr.contains("The input ended"), !is_whole);
    }
    assert_eq!(written(&file)["model_list"][0]["model"], "openai/test");
    world.chat.cut_connections();
    world.restart();
    world.ping();
}

#[test]
fn secrets_in_the_environment_are_used_and_stay_there() {
    let mut world = World::new();
    let file = empty_home(&mut world);
    world.set_env("OPERATOR_MODEL_LIST", json!([world.model.entry("main", "openai/test")]));
    world.set_env("OPERATOR_CHANNELS_TELEGRAM_TOKEN", token(&world));
    // A token that is typed would never take effect.
    let answers = format!("y\n1\nn\n1:typed\n1\ny\n{}\n\n\nn\n", world.owner);
    let finished = world.cli_with_input(&["onboard"], &answers);
    assert_has(&finished.stdout, "OPERATOR_CHANNELS_TELEGRAM_TOKEN is set, and overrides");
    let channel = json!({"allow_from": [world.owner], "base_url": world.chat.url()});
    assert_eq!(written(&file), json!({"channels": {"telegram": channel}}));
}

#[test]
fn a_list_from_the_environment_leaves_no_open_bot_behind() {
    let mut world = World::new();
    empty_home(&mut world);
    world.set_env("OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM", world.owner.clone());
    assert_eq!(
        world.cli_with_input(&["onboard"], &format!("skip\n1\n{}\n\n\nn\n", token(&world))).code,
        Some(0)
    );
    assert_has(&world.cli(&["config", "check"]).stdout, "Channels: telegram");
    world.env.remove("OPERATOR_CHANNELS_TELEGRAM_ALLOW_FROM");
    assert_has(&world.cli(&["config", "check"]).stdout, "Channels: none");
}

#[test]
fn a_skipped_channel_is_left_out_and_the_terminal_chat_begins() {
    let mut world = World::new();
    let file = empty_home(&mut world);
    assert_eq!(world.cli(&[]).code, Some(78), "with no terminal, nothing is asked");
    let mut pty = Pty::run(&world, &[]);
    pty.answer("Provider:", "skip");
    pty.answer("Channel, or", "1");
    pty.answer("(hidden)", token(&world));
    pty.answer("Waiting", "skip");
    pty.answer("Channel, or", "");
    pty.answer("Search service", "");
    pty.answer("confined preset?", "");
    pty.answer("public addresses only?", "n");
    pty.expect("Chatting in the terminal");
    pty.answer("> ", "/run expr 4200 + 42");
    pty.expect("4242");
    assert_eq!(written(&file), json!({"tools": {"exec": {"preset": "confined"}}}));
}

#[test]
fn removing_the_owner_afterwards_turns_the_channel_off() {
    let mut world = World::new();
    let file = empty_home(&mut world);
    world.cli_with_input(&["onboard"], &format!("skip\n1\n{}\n{}\n\n\nn\n", token(&world), world.owner));
    assert_has(&world.cli(&["config", "check"]).stdout, "Channels: telegram");
    let mut settings = written(&file);
    settings["channels"]["telegram"]["allow_from"] = json!([]);
    world.write(&file, settings.to_string());
    assert_has(&world.cli(&["config", "check"]).stdout, "Channels: none");
}

#[test]
fn a_secret_that_names_a_variable_stays_out_of_the_file() {
    let mut world = World::new();
    world.set_env("BOT", token(&world));
    world.configure(json!({"channel.token": "${BOT}"}));
    let finished = world.cli_with_input(&["onboard"], "y\nskip\n1\ny\ny\n\n\nn\n");
    assert_has(&finished.stdout, "The bot is loopback_bot");
    assert_has(&finished.stdout, "Wrote ");
    assert_eq!(written(&world.config)["channels"]["telegram"]["token"], "${BOT}");
}
