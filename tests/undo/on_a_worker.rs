//! Undo when the workspace is on a worker.

use axum::routing::post;
use axum::{Json, Router};

use super::*;
use crate::support::server::Server;
use crate::worker::harness::Worker;

#[test]
fn the_worker_keeps_the_saved_contents_and_either_side_may_crash() {
    let mut worker = Worker::started(json!({}));
    let mut world = World::started(worker.for_gateway(confined(json!({"tools.file.deny_read": ["*.key"]}))));
    worker.write("default/a.key", CANARY);
    let job = world.begin([exec(&format!("echo new > b; rm a.key; {}", unique_sleep()))]);
    eventually("the file to go", || !worker.exists("default/a.key"));
    world.crash_and_restart();
    world.done(&job);
    world.chat.post_with(&world.direct, "removed 1 file");
    worker.stop(Signal::KILL);
    worker.serve(&[]);
    let changes = command(&world, "changes");
    assert_has(&changes, "+new");
    assert_lacks(&changes, CANARY);
    command(&world, "undo");
    assert_eq!((worker.read("default/a.key").as_str(), worker.exists("default/b")), (CANARY, false));
    assert!(worker.state.join("undo").exists() && !world.state.join("undo").exists());
}

#[test]
fn a_write_through_the_api_is_no_part_of_a_running_turn() {
    let worker = Worker::started(json!({}));
    let world = World::started(worker.for_gateway(confined(json!({}))));
    let job = world.begin([exec("touch first"), exec("touch second").held()]);
    eventually("the second request", || world.model.requests_for(&job).len() == 2);
    assert_eq!(worker.post("default/files/write", json!({"path": "theirs", "content": "x"})).0, 200);
    world.model.release();
    world.done(&job);
    command(&world, "undo");
    let exists = ["first", "second", "theirs"].map(|name| worker.exists(format!("default/{name}")));
    assert_eq!(exists, [false, false, true]);
}

#[test]
fn an_older_worker_still_runs_calls_and_undo_says_to_upgrade_it() {
    let wrote = post(async || Json(json!({"text": "Wrote it."})));
    let old = Server::start(Router::new().route("/workspaces/default/delegated", wrote));
    let world = World::started(json!({"worker.url": old.url, "worker.token": "worker-token-4f1a"}));
    assert_eq!(world.tool("write_file", json!({"path": "a", "content": "x"})), "Wrote it.");
    assert_has(&command(&world, "undo"), "older release");
}
