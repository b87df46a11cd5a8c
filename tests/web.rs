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
    assert_eq!(site.fetch(&world, "/unlabelled"), "café noir");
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
    assert_has(&text, "truncated");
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
fn a_proxy_in_the_environment_is_not_used() {
    let (site, proxy, mut world) = (Site::start(), Site::start(), World::new());
    world.set_env("HTTP_PROXY", &proxy.server.url);
    world.set_env("NO_PROXY", "127.0.0.1");
    world.start(json!({"tools.web.allowed_private_hosts": ["localhost"]}));
    fetch(&world, &site.url("localhost", "/private"));
    assert_eq!((site.visits(), proxy.visits()), (1, 0));
}

#[test]
fn a_profile_without_network_refuses() {
    let mut settings = loopback_allowed();
    settings["sandbox.rules"] = json!([{"tool": "web_fetch", "profile": "workspace-write-no-network"}]);
    let site = Site::start();
    assert_has(&site.fetch(&World::started(settings), "/private"), "no network");
    assert_eq!(site.visits(), 0);
}
