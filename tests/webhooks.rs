//! The port on which platforms call the bot.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use crate::support::*;

on_every_platform!(
    only_a_signed_request_is_read: Webhook,
    the_port_serves_nothing_else_and_bounds_what_it_reads: Webhook,
    a_channel_without_its_secret_does_not_start: Webhook,
    a_command_that_is_more_than_a_day_late_does_not_run: Webhook,
);

fn port(world: &World) -> &server::Port {
    world.chat.webhook_port.as_ref().unwrap()
}

fn address(world: &World) -> String {
    format!("{}/webhook/{}", port(world).url(), world.chat.platform.name())
}

fn only_a_signed_request_is_read(mut world: World) {
    world.start(json!({}));
    world.ping();
    eventually("the platform to have nothing left to deliver", || world.chat.unacknowledged() == 0);
    let [(first, (header, signature)), (second, (_, other_signature))] =
        ["first words", "second words"].map(|text| world.chat.signed_webhook(world.message(text)));
    let post = |body: &[u8], signature: Option<&str>| {
        let answer = server::http(|client| {
            let request = client.post(address(&world)).body(body.to_vec());
            signature.into_iter().fold(request, |request, value| request.header(header, value))
        });
        answer.status
    };
    for wrong in [None, Some(""), Some(&signature[..20]), Some(other_signature.as_str())] {
        assert_eq!(post(&first, wrong), 401, "{wrong:?}");
    }
    assert_eq!(post(&[&first[..], b" "].concat(), Some(&signature)), 401);
    assert_eq!(post(&second, Some(&other_signature)), 200);
    assert_has(&world.stored(), "second words");
    assert_lacks(&world.stored(), "first words");
    world.logged("does not match the channel's secret");
}

fn the_port_serves_nothing_else_and_bounds_what_it_reads(mut world: World) {
    world.start(json!({}));
    for path in ["/", "/health", "/ready", "/metrics", "/webhook/telegram"] {
        assert_eq!(server::http(|client| client.get(port(&world).url() + path)).status, 404, "{path}");
    }
    assert_eq!(server::http(|client| client.post(address(&world)).body(vec![b' '; 5 << 20])).status, 413);
    let head = format!(
        "POST /webhook/{} HTTP/1.1\r\nHost: bot\r\nContent-Length: 9\r\n\r\n{{",
        world.chat.platform.name()
    );
    let stall = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", port(&world).number)).unwrap();
        stream.write_all(head.as_bytes()).unwrap();
        stream
    };
    let stalled: Vec<_> = (0..20).map(stall).collect();
    world.ping();
    drop(stalled);
}

fn a_channel_without_its_secret_does_not_start(world: World) {
    let (key, _) = world.chat.platform.tokens()[1];
    for blank in [Value::Null, json!(""), json!("  ")] {
        world.configure(json!({format!("channel.{key}"): blank}));
        let finished = world.cli(&["gateway"]);
        assert_eq!(finished.code, Some(78), "{finished:?}");
        assert_has(&finished.stderr, key);
    }
}

fn a_command_that_is_more_than_a_day_late_does_not_run(mut world: World) {
    world.start(json!({}));
    let long_ago = if world.chat.platform == Platform::Line {
        json!(1_000_000_000_000_u64)
    } else {
        json!("1000000000")
    };
    world.chat.send(Message { extra: json!({"timestamp": long_ago}), ..world.message("/run touch made") });
    world.ping();
    world.chat.post_with(&world.direct, "more than a day late");
    assert!(!world.exists("made"));
}

#[test]
fn a_late_message_does_not_close_the_window_that_a_newer_one_opened() {
    let mut world = World::on(Platform::WhatsApp);
    world.start(json!({}));
    world.ping();
    let job = world.model.script([]);
    world.chat.send(Message { extra: json!({"timestamp": "1000000000"}), ..world.message(&job) });
    world.done(&job);
}

#[test]
fn two_channels_share_the_port_and_it_closes_with_the_last() {
    let mut world = World::on(Platform::Line);
    let (whatsapp, telegram) = (Service::start(Platform::WhatsApp), Service::start(Platform::Telegram));
    let user = whatsapp.user(1);
    world.start(json!({"channels.whatsapp": whatsapp.settings(&[&user])}));
    world.ping();
    let (body, (header, signature)) =
        whatsapp.signed_webhook(Message::new(&user, &whatsapp.direct(&user), "hello"));
    let url = format!("{}/webhook/whatsapp", port(&world).url());
    eventually("the other channel to take a message", || {
        server::http(|client| client.post(&url).header(header, &signature).body(body.clone())).status == 200
    });
    whatsapp.post_with(&whatsapp.direct(&user), "hello");

    world.configure(json!({"channels": {"telegram": telegram.settings(&["*"])}}));
    world.cli(&["reload"]);
    eventually("the port to close", || !port(&world).is_open());
}

#[test]
fn a_port_that_is_taken_is_reported_and_tried_again() {
    let mut world = World::on(Platform::Line);
    let taken = TcpListener::bind(("127.0.0.1", port(&world).number)).unwrap();
    world.configure(json!({}));
    world.launch(&["gateway"]);
    world.logged("gateway.webhook_port");
    drop(taken);
    world.ping();
}
