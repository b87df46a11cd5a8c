//! Running the daemon: its routes, logs, reloads and store.

mod reload;
mod store;
mod systemd;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::{fs, io, thread};

use crate::support::server::{Answer, http};
use crate::support::*;

fn get(world: &World, route: &str) -> Answer {
    http(|client| client.get(format!("{}{route}", world.port.url())))
}

#[track_caller]
fn status(world: &World) -> Value {
    world.cli(&["status", "--json"]).stdout.parse().unwrap()
}

#[test]
fn readiness_and_status_follow_the_channel() {
    let mut world = World::started(json!({}));
    world.ping();
    let ready = get(&world, "/ready");
    let expected = json!({"ready": true, "channels": {"telegram": "connected"}, "store": "writable"});
    assert_eq!((ready.status, ready.body.parse::<Value>().unwrap()), (200, expected));
    let said = world.cli(&["status"]).stdout;
    for line in ["is ready", "telegram (loopback_bot): connected", "model: main", "sandbox: workspace-write"]
    {
        assert_has(&said, line);
    }

    world.chat.change(|scene| scene.hang_up_on = Some("/"));
    world.chat.cut_connections();
    eventually("readiness to end", || get(&world, "/ready").status == 503);
    let said = status(&world);
    assert_eq!((&said["ready"], &said["channels"][0]["state"]), (&json!(false), &json!("reconnecting")));
    assert!(said["channels"][0]["error"].is_string());
    assert_eq!(get(&world, "/health").status, 200);
    assert_has(&get(&world, "/metrics").body, "operator_channel_connected{channel=\"telegram\"} 0\n");
    world.chat.change(|scene| scene.hang_up_on = None);
    eventually("readiness to return", || get(&world, "/ready").status == 200);

    world.stop(Signal::KILL);
    for command in ["status", "reload"] {
        let finished = world.cli(&[command]);
        assert_eq!(finished.code, Some(1));
        assert_has(&finished.stderr, "no gateway is running");
    }
}

#[test]
fn metrics_count_what_happened_name_nobody_and_are_all_in_the_manual() {
    let world = World::started(json!({}));
    world.begin_as(&world.stranger, &world.chat.direct(&world.stranger), []);
    world.turn([exec("true"), exec("cat ../outside/canary.txt")]);
    let metrics = get(&world, "/metrics").body;
    for (name, count) in [
        ("messages_admitted", 1),
        ("messages_ignored", 1),
        ("model_requests", 3),
        ("tool_calls", 1),
        ("tool_refusals", 1),
    ] {
        assert_has(&metrics, &format!("\noperator_{name}_total {count}\n"));
    }
    assert_lacks(&metrics, &world.owner);
    for family in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert_has(include_str!("../docs/operations.md"), &format!("`{family}`"));
    }
}

#[test]
fn logs_are_plain_or_json_and_hold_no_message_text() {
    for format in ["", "json"] {
        let mut world = World::new();
        world.set_env("OPERATOR_LOG_FORMAT", format);
        world.start(json!({"unheard_of": 1}));
        world.chat.send(Message::new(&world.stranger, &world.chat.direct(&world.stranger), "private words"));
        let job = world.model.script([exec("echo private words"), say("private words")]);
        world.chat.send(world.message(&format!("private words {job}")));
        world.ping();
        world.stop(Signal::TERM);
        let log = world.log();
        ["unheard_of", "connected as", &world.stranger].into_iter().for_each(|said| assert_has(&log, said));
        ["private words", "\x1b"].into_iter().for_each(|unsaid| assert_lacks(&log, unsaid));
        for line in log.lines() {
            let event: Value = line.parse().unwrap_or_default();
            let is_event = ["timestamp", "level", "message"].iter().all(|field| event[field].is_string());
            assert_eq!(is_event, format == "json", "{line}");
        }
    }
}

#[test]
fn the_error_that_ends_a_daemon_is_json_too() {
    let mut world = World::new();
    world.set_env("OPERATOR_LOG_FORMAT", "json");
    world.configure(json!({"gateway.port": "none"}));
    let finished = world.cli(&["gateway"]);
    let event: Value = finished.stderr.parse().unwrap();
    assert_eq!((finished.code, &event["level"]), (Some(78), &json!("ERROR")));
    assert_has(event["message"].as_str().unwrap(), "gateway.port");
}

#[test]
fn our_log_level_beats_rust_log_and_a_misspelt_one_silences_nothing() {
    for (level, tells) in [("error", false), ("wran", true)] {
        let mut world = World::new();
        world.set_env("RUST_LOG", "debug");
        world.set_env("OPERATOR_LOG_LEVEL", level);
        world.start(json!({}));
        world.ping();
        world.stop(Signal::TERM);
        assert_eq!(world.log().contains("connected as"), tells);
    }
}

#[test]
fn a_daemon_runs_on_secrets_from_files_and_a_reload_reads_them_again() {
    let mut world = World::new();
    let (credentials, key) = (world.root.join("credentials"), world.root.join("key"));
    world.write(credentials.join("TELEGRAM_BOT_TOKEN"), format!("{}\n", world.chat.platform.tokens()[0].1));
    world.write(&key, "an-expired-key");
    world.set_env("CREDENTIALS_DIRECTORY", credentials.display());
    world.set_env("OPENAI_API_KEY_FILE", key.display());
    let mut entry = world.model.entry("main", "openai/test");
    entry["api_key"] = Value::Null;
    world.start(json!({"channel.token": null, "model_list": [entry]}));
    assert_mentions(&world.ask("hello"), &["key"]);
    world.write(&key, model::API_KEY);
    assert_eq!(world.cli(&["reload"]).code, Some(0));
    world.ping();
}

#[test]
fn a_channel_goes_through_a_socks_proxy() {
    let (mut world, proxy) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, target) = (proxy.local_addr().unwrap(), world.chat.url().replace("http://", ""));
    let relay = move |mut client: TcpStream| {
        let (mut greeting, mut request) = ([0; 3], [0; 10]);
        client.read_exact(&mut greeting)?;
        client.write_all(&[5, 0])?;
        client.read_exact(&mut request)?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let mut server = TcpStream::connect(&target)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        io::Result::Ok(thread::spawn(move || io::copy(&mut server, &mut client)))
    };
    thread::spawn(move || proxy.incoming().flatten().for_each(|client| drop(relay(client))));
    // Nothing listens at this address, so only the proxy leads to the stand-in.
    let nowhere = server::Port::reserve();
    world.start(json!({"channel.proxy": format!("socks5://{address}"), "channel.base_url": nowhere.url()}));
    world.ping();
}

#[test]
fn completions_know_the_commands_and_a_usage_error_exits_2() {
    let world = World::new();
    for shell in ["zsh", "fish"] {
        assert_has(&world.cli(&["completions", shell]).stdout, "doctor");
    }
    fs::write(world.root.join("completions"), world.cli(&["completions", "bash"]).stdout).unwrap();
    let script = "source completions; COMP_WORDS=(operator onb) COMP_CWORD=1; _operator operator onb operator; echo $COMPREPLY";
    let completed = Command::new("bash").args(["-c", script]).current_dir(&world.root).output().unwrap();
    assert_eq!(completed.stdout, b"onboard\n");
    assert_eq!(world.cli(&["completions", "no-shell"]).code, Some(2));
}
