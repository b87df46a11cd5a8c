//! Calls of one answer that only read run side by side.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use tokio::sync::watch;

use crate::support::server::Server;
use crate::support::*;

/// A site whose pages wait until it is opened.
struct Site {
    server: Server,
    visits: Arc<AtomicUsize>,
    is_open: watch::Sender<bool>,
}

impl Site {
    fn start() -> (Self, World) {
        let (visits, (is_open, opened)) = (Arc::new(AtomicUsize::new(0)), watch::channel(false));
        let counter = Arc::clone(&visits);
        let page = async move |Path(name): Path<String>| {
            counter.fetch_add(1, Ordering::SeqCst);
            _ = opened.clone().wait_for(|&is_open| is_open).await.map(drop);
            name
        };
        let server = Server::start(Router::new().route("/{name}", get(page)));
        (
            Self { server, visits, is_open },
            World::started(json!({"tools.web.allowed_private_hosts": ["127.0.0.1"]})),
        )
    }

    fn fetches(&self, count: usize) -> Step {
        let fetch = |page| call("web_fetch", json!({"url": format!("{}/{page}", self.server.url)}));
        (0..count).map(fetch).reduce(Step::and).unwrap()
    }

    fn wait_for_visits(&self, count: usize) {
        eventually("the fetches to arrive together", || self.visits.load(Ordering::SeqCst) == count);
    }
}

fn outcomes(world: &World) -> Vec<String> {
    let trail = world.cli(&["audit", "--json"]).stdout;
    let outcome = |line| serde_json::from_str::<Value>(line).unwrap()["outcome"].as_str().unwrap().to_owned();
    trail.lines().map(outcome).collect()
}

#[test]
fn eight_run_at_once_after_their_intents_and_the_results_keep_their_order() {
    let (site, world) = Site::start();
    let job = world.begin([site.fetches(10)]);
    site.wait_for_visits(8);
    assert_eq!(outcomes(&world), ["started"; 8]);
    site.is_open.send_replace(true);
    world.done(&job);
    assert_eq!(world.model.results(&job), Vec::from_iter((0..10).map(|page| page.to_string())));
    assert_eq!(outcomes(&world), ["ok"; 10]);
}

#[test]
fn no_read_overtakes_a_write_or_escapes_its_verdict() {
    let world = World::started(json!({"tools.file.deny_read": ["*.key"]}));
    world.write("a", "old");
    world.write("a.key", CANARY);
    let read = |path| call("read_file", json!({"path": path}));
    let write = call("write_file", json!({"path": "a", "content": "new"}));
    let job =
        world.turn([read("a").and(read("a.key")).and(read("a")).and(write).and(read("a")).and(read("a"))]);
    let results = world.model.results(&job);
    assert_eq!([0, 2, 4, 5].map(|at| results[at].as_str()), ["old", "old", "new", "new"]);
    assert_has(&results[1], "deny_read");
    assert_eq!(outcomes(&world).len(), 6);
}

#[test]
fn after_a_crash_none_is_repeated_and_no_row_stays_open() {
    let (site, mut world) = Site::start();
    let job = world.begin([site.fetches(3)]);
    site.wait_for_visits(3);
    world.crash_and_restart();
    world.done(&job);
    assert_eq!(world.model.results(&job).iter().filter(|result| result.contains("unknown")).count(), 3);
    assert_eq!(outcomes(&world), ["unknown: interrupted"; 3]);
    assert_eq!(site.visits.load(Ordering::SeqCst), 3);
}

#[test]
fn stop_closes_the_row_of_each_call_once() {
    let (site, world) = Site::start();
    world.begin([site.fetches(2).and(exec("touch late"))]);
    site.wait_for_visits(2);
    world.ask("/stop");
    world.ping();
    let interrupted = "interrupted: the turn was stopped";
    assert_eq!(outcomes(&world), [interrupted, interrupted, "not run: the turn was stopped"]);
}

#[test]
fn a_new_message_joins_before_the_call_that_follows_them() {
    let (site, world) = Site::start();
    world.begin([site.fetches(2).and(exec("touch late"))]);
    site.wait_for_visits(2);
    let correction = world.begin([]);
    eventually("the message to be stored", || world.stored().contains(&correction));
    site.is_open.send_replace(true);
    world.done(&correction);
    assert_eq!(outcomes(&world), ["ok", "ok", "not run: the person sent a new message first"]);
    assert!(!world.exists("late"));
}
