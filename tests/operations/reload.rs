//! New settings for a daemon that keeps running.

use super::{get, status};
use crate::support::*;

fn reloads(world: &World) -> usize {
    world.log().matches("reloaded the settings").count()
}

fn logins(chat: &Service) -> usize {
    chat.look(|scene| scene.connections.len())
}

#[track_caller]
fn by_signal(world: &mut World) {
    let before = reloads(world);
    world.daemon().signal(Signal::HUP);
    eventually("the reload", || reloads(world) > before);
}

#[track_caller]
fn by_command(world: &mut World) {
    assert_eq!(world.cli(&["reload"]).stdout, "Reloaded.\n");
}

#[test]
fn lists_guard_sandbox_and_model_change_with_no_dropped_connection_or_turn() {
    for reload in [by_signal, by_command] {
        let mut world = World::on(Platform::Discord);
        world.start(json!({}));
        world.stdout("echo fine; touch before");
        let running = world.begin([exec("true").held()]);
        world.model.asked(&running);
        world.configure(json!({
            "channel.allow_from": [world.owner, world.stranger],
            "tools.exec.custom_deny_patterns": ["\\bfine\\b"],
            "sandbox.default_profile": "readonly",
            "model_list": [world.model.entry("other", "openai/newer")],
        }));
        reload(&mut world);
        world.model.release();
        world.done(&running);

        let removed = world.begin_as(&world.friend, &world.chat.direct(&world.friend), []);
        let added = world.turn_as(&world.stranger, &world.chat.direct(&world.stranger), []);
        assert!(world.model.requests_for(&removed).is_empty());
        assert_eq!(world.model.asked(&added).model(), "newer");
        assert_has(&world.tool("exec", json!({"command": "echo fine"})), "blocked");
        world.script("touch after");
        assert!(!world.exists("after"));
        assert_eq!(logins(&world.chat), 1);
    }
}

#[test]
fn only_a_channel_that_changed_is_connected_or_disconnected() {
    let mut world = World::on(Platform::Discord);
    let [first, second] = [(); 2].map(|()| Service::start(Platform::Slack));
    world.start(json!({}));
    for slack in [&first, &second] {
        world.configure(json!({"channels.slack": slack.settings(&["*"])}));
        by_command(&mut world);
        let user = slack.user(1);
        assert_has(&slack.answer_to(Message::new(&user, &slack.direct(&user), "hello")).text, "hello");
    }
    world.configure(json!({}));
    by_command(&mut world);
    for slack in [&first, &second] {
        slack.until("the socket to close", |scene| !scene.connected);
    }
    world.ping();
    assert_eq!([&world.chat, &first, &second].map(logins), [1; 3]);
    assert_lacks(&get(&world, "/ready").body, "slack");
}

#[test]
fn a_rejected_token_is_tried_again() {
    let mut world = World::new();
    world.chat.change(|scene| scene.token_revoked = true);
    world.configure(json!({}));
    world.launch(&["gateway"]);
    world.logged("token was rejected");
    assert_eq!(status(&world)["channels"][0]["state"], "token_rejected");
    world.chat.change(|scene| scene.token_revoked = false);
    by_command(&mut world);
    world.ping();
}

#[test]
fn a_bad_file_or_a_new_port_keeps_all_the_old_settings() {
    let mut world = World::started(json!({}));
    for (key, value) in [("sandbox.default_profile", json!("no-such")), ("gateway.port", json!(1))] {
        world.configure(json!({"channel.allow_from": [world.stranger], key: value}));
        world.daemon().signal(Signal::HUP);
        world.logged(key);
        let refused = world.cli(&["reload"]);
        assert_eq!(refused.code, Some(78));
        assert_has(&refused.stderr, key);
        world.ping();
    }
    assert_eq!(reloads(&world), 0);
}

#[test]
fn with_no_channel_left_it_is_not_ready() {
    let mut world = World::started(json!({}));
    world.configure(json!({"channel.enabled": false}));
    by_command(&mut world);
    assert_eq!(get(&world, "/ready").status, 503);
    assert_has(&world.cli(&["status"]).stdout, "no channel is enabled");
}

#[test]
fn a_reload_that_opens_a_channel_says_so_and_status_shows_it() {
    let mut world = World::started(json!({}));
    assert_lacks(&world.cli(&["status"]).stdout, "open to everyone");
    world.configure(json!({"channel.allow_from": []}));
    assert_has(&world.cli(&["reload"]).stderr, "allow_from is empty");
    assert_has(&world.cli(&["status"]).stdout, "open to everyone");
    world.configure(json!({"channel.allow_from": ["*"]}));
    by_command(&mut world);
    assert_eq!(status(&world)["channels"][0]["open_to_everyone"], true);
}

#[test]
fn a_reload_command_that_fails_is_in_the_gateways_log() {
    let world = World::started(json!({}));
    world.configure(json!({"tools.exec.presett": "confined"}));
    assert_eq!(world.cli(&["reload"]).code, Some(78));
    world.logged("the reload failed");
    world.logged("presett");
}
