//! The stand-ins speak plain HTTP, but real services do not. A client with no crypto provider would panic here.

use std::io::Read;
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use crate::support::*;

/// Takes the first bytes of each connection, and hangs up.
struct Peer {
    url: String,
    openings: Receiver<[u8; 6]>,
}

impl Peer {
    fn start() -> Self {
        let (listener, (sender, openings)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("https://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut opening = [0; 6];
                let _ = stream.read_exact(&mut opening).map(|()| sender.send(opening));
            }
        });
        Self { url, openings }
    }

    #[track_caller]
    fn assert_greeted(&self) {
        let opening = self.openings.recv_timeout(wait::patience()).unwrap();
        assert!(matches!(opening, [0x16, 3, _, _, _, 1]), "not a ClientHello: {opening:?}");
    }
}

on_every_platform!(a_platform_is_called_over_tls);

fn a_platform_is_called_over_tls(mut world: World) {
    let peer = Peer::start();
    world.configure(json!({"channel.base_url": peer.url}));
    world.launch(&["gateway"]);
    peer.assert_greeted();
    world.logged("reconnecting");
}

#[test]
fn sockets_are_opened_over_tls() {
    for platform in [Platform::Discord, Platform::Slack] {
        let (mut world, peer) = (World::on(platform), Peer::start());
        world.chat.change(|scene| scene.url.clone_from(&peer.url));
        world.configure(json!({}));
        world.launch(&["gateway"]);
        peer.assert_greeted();
        world.logged("the socket failed");
    }
}

#[test]
fn a_model_is_asked_over_tls() {
    let peer = Peer::start();
    let model = json!({"model_name": "main", "model": "openai/test", "api_base": peer.url});
    let world = World::started(json!({"model_list": [model]}));
    world.begin([]);
    peer.assert_greeted();
}

#[test]
fn a_page_is_fetched_over_tls() {
    let (world, peer) =
        (World::started(json!({"tools.web.allowed_private_hosts": ["127.0.0.1"]})), Peer::start());
    assert_has(&world.tool("web_fetch", json!({"url": peer.url})), "Error");
    peer.assert_greeted();
}
