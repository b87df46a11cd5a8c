//! Connections that break, go silent or are refused.

use std::thread;
use std::time::Duration;

use crate::support::*;

on_every_platform!(
    a_cut_connection_comes_back_and_misses_nothing: Connection + Backlog,
    an_outage_at_start_is_waited_out,
    a_rejected_token_is_reported_and_left_alone,
    a_token_revoked_later_is_reported_too: Connection,
    no_failure_prints_a_token,
);

/// Runs `scenario` against a connected daemon on each platform that has a socket, all at once so that waits overlap.
fn on_each_socket(scenario: impl Fn(World) + Sync) {
    let run = |platform| {
        let mut world = World::on(platform);
        world.start(json!({}));
        world.ping();
        scenario(world);
    };
    thread::scope(|scope| {
        for &platform in Platform::ALL.iter().filter(|platform| platform.has_socket()) {
            let named = thread::Builder::new().name(platform.name().into());
            named.spawn_scoped(scope, move || run(platform)).unwrap();
        }
    });
}

#[track_caller]
fn wait_for_health(world: &World, expected: &str) {
    eventually(&format!("the channel to be {expected}"), || {
        let ready = server::http(|client| client.get(format!("{}/ready", world.port.url())));
        serde_json::from_str::<Value>(&ready.body).unwrap()["channels"][world.chat.platform.name()]
            == expected
    });
}

/// Sends a frame that must end the socket, and waits for the next one to work.
#[track_caller]
fn reconnect_after(world: &World, frame: Frame) {
    let before = world.chat.look(|scene| scene.connections.len());
    world.chat.interject(frame);
    world.chat.until("a new socket", |scene| scene.connections.len() > before && scene.connected);
    world.ping();
}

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

fn a_token_revoked_later_is_reported_too(mut world: World) {
    world.start(json!({}));
    world.ping();
    world.chat.change(|scene| scene.token_revoked = true);
    world.chat.cut_connections();
    wait_for_health(&world, "token_rejected");
    world.logged("token was rejected");
}

/// The log and the chat are searched when the world is dropped.
fn no_failure_prints_a_token(mut world: World) {
    world.set_env("RUST_LOG", "trace");
    world.start(json!({}));
    let downloads = world.chat.platform.download_path();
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

/// One test, so that the long waits overlap.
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
        Platform::with(Ability::Connection)
            .into_iter()
            .for_each(|platform| drop(scope.spawn(move || scenario(platform))))
    });
}

#[test]
fn a_socket_that_keeps_closing_is_reopened_ever_more_slowly() {
    on_each_socket(|world| {
        for frame in [Frame::CloseWithoutCode, Frame::Close(1000), Frame::Close(1011), Frame::Close(4000)] {
            reconnect_after(&world, frame);
        }
        let opened = world.chat.look(|scene| scene.connections.clone());
        assert_eq!(opened.len(), 5);
        assert!(opened[4] - opened[3] >= Duration::from_secs(2), "{opened:?}");
    });
}

#[test]
fn health_is_true_while_a_socket_cannot_be_opened() {
    let mut world = World::on(Platform::Slack);
    world.set_env("RUST_LOG", "trace");
    world.start(json!({}));
    wait_for_health(&world, "connected");
    world.chat.change(|scene| scene.hang_up_on = Some("/link"));
    world.chat.cut_connections();
    world.chat.until("a second attempt", |scene| scene.turned_away >= 2);
    wait_for_health(&world, "reconnecting");
    world.chat.change(|scene| scene.hang_up_on = None);
    wait_for_health(&world, "connected");
    world.ping();
}

#[test]
fn a_socket_that_rejects_the_bot_is_not_reopened() {
    on_each_socket(|world| {
        world.chat.interject(match world.chat.platform {
            Platform::Discord => Frame::Close(4004),
            Platform::Slack => Frame::Json(json!({"type": "disconnect", "reason": "link_disabled"})),
            Platform::Qq => Frame::Close(4915),
            Platform::OneBot => Frame::Json(json!({"status": "failed", "retcode": 1403})),
            // The others say so only when the bot asks for the next socket.
            _ => {
                world.chat.change(|scene| scene.token_revoked = true);
                Frame::Close(1000)
            }
        });
        wait_for_health(&world, "token_rejected");
        thread::sleep(Duration::from_secs(1));
        assert_eq!(world.chat.look(|scene| scene.connections.len()), 1);
    });
}

#[test]
fn a_reload_that_moves_a_channel_closes_its_old_socket() {
    on_each_socket(|mut world| {
        let moved = Service::start(world.chat.platform);
        let settings = moved.settings(&[&world.owner]);
        world.configure(json!({format!("channels.{}", moved.platform.name()): settings}));
        world.daemon().signal(Signal::HUP);
        moved.until("a connection", |scene| scene.connected);
        world.chat.until("the old socket to close", |scene| scene.open_sockets == 0);
        // The new stand-in numbers its messages afresh, and the bot has seen the first number.
        moved.send(Message::new(&world.stranger, &moved.direct(&world.stranger), "hello"));
        assert_has(&moved.answer_to(world.message("still there?")).text, "still there?");
        assert_eq!(world.chat.look(|scene| scene.connections.len()), 1);
    });
}

#[test]
fn what_was_not_invented_yet_costs_no_message_and_no_socket() {
    on_each_socket(|world| {
        let (frames, extra) = match world.chat.platform {
            Platform::Discord => (
                [json!({"op": 99}), json!({"op": 0, "t": "NOVELTY", "d": 7})],
                json!({"flags": 1_u64 << 40, "components": [{"type": 99}], "embeds": [{"fields": 7}], "tts": null}),
            ),
            Platform::Qq => (
                [json!({"op": 99}), json!({"op": 0, "t": "NOVELTY", "d": 7})],
                json!({"mentions": 7, "msg_elements": "none"}),
            ),
            Platform::OneBot => (
                [json!({"post_type": "novelty"}), json!({"post_type": "message", "message": 7})],
                json!({"sub_type": "novelty", "sender": 7}),
            ),
            Platform::Feishu | Platform::DingTalk => (
                [json!({"headers": {"topic": "novelty"}}), json!({"headers": 7, "data": []})],
                json!({"mentions": 7, "senderNick": []}),
            ),
            _ => (
                [json!({"type": "novelty"}), json!({"type": "events_api", "payload": {"event": 7}})],
                json!({"blocks": [{"type": "novelty"}], "channel_type": 7, "reactions": "none"}),
            ),
        };
        frames
            .into_iter()
            .chain([json!("no object")])
            .for_each(|frame| world.chat.interject(Frame::Json(frame)));
        assert_has(
            &world.chat.answer_to(Message { extra, ..world.message("new things") }).text,
            "new things",
        );
        assert_eq!(world.chat.look(|scene| scene.connections.len()), 1);
    });
}

#[test]
fn slack_renews_its_socket_without_an_outage() {
    let mut world = World::on(Platform::Slack);
    world.start(json!({}));
    world.ping();
    reconnect_after(&world, Frame::Json(json!({"type": "disconnect", "reason": "refresh_requested"})));
    world.chat.until("the old socket to close", |scene| scene.open_sockets == 1);
    assert_lacks(&world.log(), "no connection");
}

#[test]
fn discord_resumes_its_session_unless_that_has_ended() {
    let mut world = World::on(Platform::Discord);
    world.start(json!({}));
    world.ping();
    let counts = || world.chat.look(|scene| (scene.logins.len(), scene.resumes));
    reconnect_after(&world, Frame::Json(json!({"op": 7})));
    assert_eq!(counts(), (1, 1));
    // A slash command is in no history, so only a resumed session can bring it.
    world.chat.cut_connections();
    world.chat.pick(world.message("/run expr 4200 + 42"));
    world.chat.post_with(&world.direct, "4242");
    world.ping();
    assert_eq!(counts(), (1, 2));
    reconnect_after(&world, Frame::Json(json!({"op": 9, "d": false})));
    assert_eq!(counts(), (2, 2));
}

#[test]
fn discord_works_without_the_message_content_intent_and_says_so() {
    let mut world = World::on(Platform::Discord);
    world.chat.change(|scene| scene.content_intent_off = true);
    world.start(json!({}));
    world.turn_as(&world.owner, &world.chat.group(1), []);
    world.logged("Message Content intent is off");
    assert_eq!(world.chat.look(|scene| scene.logins.len()), 2);
}

#[test]
fn discord_leaves_the_last_logins_of_the_day_unused() {
    let mut world = World::on(Platform::Discord);
    world.chat.change(|scene| scene.logins_run_low = true);
    world.configure(json!({}));
    world.launch(&["gateway"]);
    world.logged("daily logins");
    assert!(world.chat.look(|scene| scene.connections.is_empty()));
    world.chat.change(|scene| scene.logins_run_low = false);
    world.chat.until("a connection", |scene| scene.connected);
    world.ping();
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

#[test]
fn doctor_opens_the_socket_and_leaves_a_running_gateway_alone() {
    on_each_socket(|world| {
        let working = world.cli(&["doctor"]);
        assert_lacks(&working.stdout, "WebSockets");
        world.chat.until("doctor's socket to close", |scene| {
            (scene.connections.len(), scene.open_sockets) == (2, 1)
        });
        world.ping();
        assert!(world.chat.look(|scene| scene.connections.len() == 2 && scene.logins.len() <= 1));

        world.chat.change(|scene| scene.refuse_sockets = true);
        let blocked = world.cli(&["doctor"]);
        assert_eq!(blocked.code, Some(1), "{blocked:?}");
        // OneBot has only its socket, and refuses one to say that the token is wrong.
        let is_onebot = world.chat.platform == Platform::OneBot;
        assert_has(&blocked.stdout, if is_onebot { "HTTP 403" } else { "allow WebSockets to 127.0.0.1" });
    });
}
