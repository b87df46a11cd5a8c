//! Connections that break, go silent or are refused.

use std::thread;
use std::time::Duration;

use crate::support::*;

on_every_platform!(
    a_cut_connection_comes_back_and_misses_nothing,
    an_outage_at_start_is_waited_out,
    a_rejected_token_is_reported_and_left_alone,
    no_failure_prints_a_token,
);

fn a_cut_connection_comes_back_and_misses_nothing(mut world: World) {
    world.start(json!({}));
    world.ping();
    world.chat.cut_connections();
    world.ping();
}

fn an_outage_at_start_is_waited_out(mut world: World) {
    world.chat.change(|scene| scene.hang_up_on = Some("/"));
    world.configure(json!({}));
    world.launch(&["gateway"]);
    world.chat.until("a second attempt", |scene| scene.turned_away >= 2);
    world.chat.change(|scene| scene.hang_up_on = None);
    world.chat.until("a connection", |scene| scene.connected);
    world.ping();
    assert_lacks(&world.log(), "rejected");
}

fn a_rejected_token_is_reported_and_left_alone(mut world: World) {
    let platform = Platform::ALL[(world.chat.platform as usize + 1) % 3];
    let broken = Service::start(platform);
    broken.change(|scene| scene.token_revoked = true);
    world.start(json!({format!("channels.{}", platform.name()): broken.settings(&["*"])}));
    world.logged("token was rejected");
    world.ping();
    thread::sleep(Duration::from_secs(2));
    let attempts = broken.look(|scene| scene.turned_away);
    assert!(attempts <= 2, "{attempts} attempts");
    platform.secrets().into_iter().for_each(|secret| assert_lacks(&world.log(), secret));
}

/// The log and the chat are searched when the world is dropped.
fn no_failure_prints_a_token(mut world: World) {
    world.set_env("RUST_LOG", "trace");
    world.start(json!({}));
    let downloads = if world.chat.platform == Platform::Discord { "/attachments/" } else { "/file" };
    world.chat.change(|scene| (scene.hang_up_on, scene.faults) = (Some(downloads), [Fault::HangUp].into()));
    let told = world
        .chat
        .answer_to(Message { file: Some(File::new("a.txt", "text/plain", "a")), ..world.message("") });
    assert_has(&told.text, "a.txt");
    world.chat.cut_connections();
    world.ping();
    world.assert_clean(&server::http(|client| client.get(format!("{}/ready", world.port.url()))).body);
    world.assert_clean(&world.stored());
}

/// One test, so that the three long waits overlap.
#[test]
fn a_silent_connection_is_replaced() {
    let scenario = |platform| {
        let mut world = World::on(platform);
        world.chat.change(|scene| scene.heartbeat = Some(Duration::from_secs(1)));
        world.start(json!({}));
        world.ping();
        let logged = world.log().len();
        world.chat.change(|scene| scene.go_silent = true);
        world.chat.until("the silence to begin", |scene| !scene.go_silent);
        world.ping();
        assert!(world.log().len() > logged, "the log says nothing");
    };
    thread::scope(|scope| {
        Platform::ALL.into_iter().for_each(|platform| drop(scope.spawn(move || scenario(platform))))
    });
}

#[test]
fn discord_gives_up_resuming_and_identifies_afresh() {
    let mut world = World::on(Platform::Discord);
    world.start(json!({}));
    world.ping();
    world.chat.change(|scene| scene.refuse_resume = true);
    world.chat.cut_connections();
    let job = world.begin([]);
    world.chat.until("an attempt to resume", |scene| scene.resumes > 0);
    let ready = server::http(|client| client.get(format!("{}/ready", world.port.url())));
    assert!(ready.status == 503 || world.chat.look(|scene| scene.connected));
    world.done(&job);
    assert!(world.chat.look(|scene| scene.resumes) <= 5);
}

#[test]
fn a_telegram_group_keeps_its_history_under_a_new_id() {
    let world = World::started(json!({}));
    let (old, new) = (world.chat.group(1), world.chat.group(2));
    let before = world.turn_as(&world.owner, &old, []);
    let extra = json!({"migrate_to_chat_id": new.id.parse::<i64>().unwrap()});
    world.chat.send(Message { extra, ..Message::new(&world.owner, &old, "") });
    assert_has(&world.model.asked(&world.turn_as(&world.owner, &new, [])).raw, &before);
}
