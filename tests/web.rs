//! `web_fetch` against a site on loopback.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use axum::routing::{MethodRouter, get};

use crate::support::network::Proxy;
use crate::support::server::Server;
use crate::support::*;

/// A site that counts the visits to `/private`.
struct Site {
    server: Server,
    visits: Arc<AtomicUsize>,
}

fn typed(content_type: &'static str, body: &'static [u8]) -> MethodRouter {
    get(([("content-type", content_type)], body))
}

fn compressed(encoding: &'static str, body: Vec<u8>) -> MethodRouter {
    get(([("content-type", "text/plain"), ("content-encoding", encoding)], body))
}

/// "High tide" in each encoding.
const GZIP: &[u8] = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\xf3\xc8\x4c\xcf\x50\x28\xc9\x4c\x49\x05\x00\x69\x22\x82\xb8\x09\x00\x00\x00";
const DEFLATE: &[u8] = b"\x78\x9c\xf3\xc8\x4c\xcf\x50\x28\xc9\x4c\x49\x05\x00\x0f\xf2\x03\x47";
const BROTLI: &[u8] = b"\x0b\x04\x80High tide\x03";

/// 16 KB of deflate that expand to 16 MB of the letter a, and then break off.
fn bomb() -> Vec<u8> {
    [&b"\x78\xda\xec\xc1\x81\x00\x00\x00\x00\x80\x20\xd6\xfd\x25\x16\xa9\x0a\x00\x00\x00"[..], &[0; 16_000]]
        .concat()
}

impl Site {
    fn start() -> Self {
        let visits = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&visits);
        let private = async move || format!("visit {}", counter.fetch_add(1, Ordering::SeqCst) + 1);
        let endless = || futures_util::stream::repeat(Ok::<_, String>("語".repeat(10_000)));
        let router = Router::new()
            .route("/private", get(private))
            .route(
                "/page",
                get(Html("<h1>Tides</h1><script>track()</script><p>High &amp; <a href=/low>low</a>")),
            )
            .route("/deep", get(Html("<div>".repeat(100_000) + "the bottom")))
            .route("/json", typed("application/json", br#"{"a": "<b>"}"#))
            .route("/cyrillic", typed("text/plain; charset=\"KOI8-R\"", b"\xcd\xc9\xd2"))
            .route("/japanese", typed("text/html", b"<meta charset=shift_jis><p>\x93\xfa\x96\x7b"))
            .route("/unlabelled", typed("text/plain", b"caf\xe9 noir"))
            .route("/marked", typed("text/plain; charset=gbk", b"\xff\xfeo\0k\0"))
            .route("/feed", typed("text/xml", b"<?xml version='1.0' encoding='GBK'?>\xd6\xd0"))
            .route("/gzip", compressed("gzip", GZIP.into()))
            .route("/deflate", compressed("deflate", DEFLATE.into()))
            .route("/br", compressed("br", BROTLI.into()))
            .route("/bomb", compressed("deflate", bomb()))
            .route("/image", typed("image/png", b"\x89PNG"))
            .route("/blob", typed("text/plain", b"\x7fELF\x02\x01\0\0"))
            .route("/gone", get((StatusCode::GONE, "moved away")))
            .route("/endless", get(async move || Body::from_stream(endless())))
            .route("/loop", get(Redirect::to("/loop")))
            .route(
                "/go",
                get(async |Query(query): Query<HashMap<String, String>>| Redirect::to(&query["to"])),
            );
        Self { server: Server::start(router), visits }
    }

    fn url(&self, host: &str, path: &str) -> String {
        self.server.url.replace("127.0.0.1", host) + path
    }

    fn fetch(&self, world: &World, path: &str) -> String {
        fetch(world, &self.url("127.0.0.1", path))
    }

    fn visits(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }
}

fn fetch(world: &World, url: &str) -> String {
    world.tool("web_fetch", json!({"url": url}))
}

fn loopback_allowed() -> Value {
    json!({"tools.web.allowed_private_hosts": ["127.0.0.1"]})
}

#[test]
fn pages_come_back_as_text() {
    let (site, world) = (Site::start(), World::started(loopback_allowed()));
    assert_eq!(site.fetch(&world, "/page"), format!("# Tides\n\nHigh & low ({}/low)", site.server.url));
    assert_eq!(site.fetch(&world, "/deep"), "the bottom");
    assert_eq!(site.fetch(&world, "/json"), r#"{"a": "<b>"}"#);
    assert_eq!(site.fetch(&world, "/cyrillic"), "мир");
    assert_eq!(site.fetch(&world, "/japanese"), "日本");
    assert_eq!(site.fetch(&world, "/marked"), "ok");
    assert_has(&site.fetch(&world, "/feed"), "?>中");
    assert_has(&site.fetch(&world, "/unlabelled"), "caf\u{fffd} noir\n[some bytes were not valid UTF-8");
    assert_eq!(site.fetch(&world, "/go?to=/private"), "visit 1");
}

#[test]
fn what_cannot_be_read_is_explained() {
    let (site, world) = (Site::start(), World::started(loopback_allowed()));
    assert_has(&site.fetch(&world, "/image"), "binary (image/png)");
    assert_has(&site.fetch(&world, "/blob"), "binary");
    assert_has(&site.fetch(&world, "/gone"), "410 Gone\nmoved away");
    assert_has(&site.fetch(&world, "/loop"), "redirects more than");
    assert_has(&fetch(&world, "no url"), "invalid URL");
    assert_has(&fetch(&world, &format!("file://{}", world.canary.display())), "only http and https");
    assert_has(&fetch(&world, &server::Port::reserve().url()), "the fetch failed");
}

#[test]
fn an_endless_page_is_cut() {
    let text = Site::start().fetch(&World::started(loopback_allowed()), "/endless");
    assert!(text.starts_with('語') && text.len() < 51_000, "{} bytes", text.len());
    assert!(text.ends_with("[truncated: the text is longer; read on with offset=49998]"));
}

#[test]
fn compressed_pages_are_read_within_the_cap() {
    let (site, world) = (Site::start(), World::started(loopback_allowed()));
    for path in ["/gzip", "/deflate", "/br"] {
        assert_eq!(site.fetch(&world, path), "High tide", "{path}");
    }
    assert_has(&site.fetch(&world, "/bomb"), "aaa\n[truncated");
}

#[test]
fn loopback_is_refused_in_any_spelling() {
    let (site, world) = (Site::start(), World::started(json!({})));
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        assert_has(&fetch(&world, &site.url(host, "/private")), "tools.web.allowed_private_hosts");
    }
    assert_eq!(site.visits(), 0);
}

#[test]
fn a_redirect_is_judged_anew() {
    let (site, world) = (Site::start(), World::started(loopback_allowed()));
    let to = |url: &str| site.fetch(&world, &format!("/go?to={url}"));
    assert_has(&to(&site.url("localhost", "/private")), "tools.web.allowed_private_hosts");
    assert_has(&to(&format!("file://{}", world.canary.display())), "only http and https");
    assert_eq!(site.visits(), 0);
}

#[test]
fn loopback_does_not_take_the_environments_proxy() {
    let (site, proxy, mut world) = (Site::start(), Site::start(), World::new());
    world.set_env("HTTP_PROXY", &proxy.server.url);
    world.set_env("NO_PROXY", "127.0.0.1");
    world.start(json!({"tools.web.allowed_private_hosts": ["localhost"]}));
    fetch(&world, &site.url("localhost", "/private"));
    assert_eq!((site.visits(), proxy.visits()), (1, 0));
}

#[test]
fn behind_a_proxy_outside_names_work_and_private_ones_are_refused() {
    // A label this long is not valid in DNS, so the look-up here fails without sending a query.
    let [outside, unknown] = ["a", "b"].map(|letter| letter.repeat(64) + ".test");
    for scheme in ["http", "socks5h"] {
        let (site, proxy, mut world) = (Site::start(), Proxy::start(), World::new());
        for host in [&outside, "wiki", "wiki.internal", "127.0.0.1"] {
            proxy.add_host(host, &site.server.url);
        }
        world.set_env("HTTP_PROXY", proxy.url(scheme));
        world.start(json!({}));
        assert_eq!(fetch(&world, &site.url(&outside, "/gzip")), "High tide");
        for host in ["wiki", "wiki.internal", "127.0.0.1"] {
            let redirect = site.url(&outside, &format!("/go?to={}", site.url(host, "/private")));
            assert_has(&fetch(&world, &redirect), "tools.web.allowed_private_hosts");
        }
        assert_eq!(site.visits(), 0);
        let named = format!("through the proxy {scheme}://{}", proxy.listener.address);
        assert_has(&fetch(&world, &site.url(&unknown, "/")), &named);
    }
}

#[test]
fn a_profile_without_network_refuses() {
    let mut settings = loopback_allowed();
    settings["sandbox.rules"] = json!([{"tool": "web_fetch", "profile": "workspace-write-no-network"}]);
    let site = Site::start();
    assert_has(&site.fetch(&World::started(settings), "/private"), "no network");
    assert_eq!(site.visits(), 0);
}
