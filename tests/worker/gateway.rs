//! A gateway whose workspace is on a worker, and the gateway's own route.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;

use super::harness::{Worker, parsed};
use crate::support::server::{Server, hang_up, http};
use crate::support::*;

fn pair(settings: Value) -> (World, Worker) {
    let worker = Worker::started(json!({}));
    (World::started(worker.for_gateway(settings)), worker)
}

#[test]
fn tools_run_on_the_worker_under_the_gateways_policy() {
    let (world, worker) = pair(json!({"tools.file.deny_read": ["*.key"], "tools.exec.timeout_seconds": 3}));
    world.tool("write_file", json!({"path": "a.txt", "content": "remote"}));
    assert_eq!(world.stdout("cat a.txt"), "remote");
    assert!(worker.exists("default/a.txt") && !world.exists("a.txt"));
    assert_eq!(world.stdout("seq 1"), "1\n", "the worker's own preset does not know seq");
    worker.write("default/a.key", CANARY);
    assert_has(&world.tool("read_file", json!({"path": "a.key"})), "deny_read");
    assert_eq!(world.exec(&format!("cat {}", world.canary.display()))["exit_code"], -1);
    assert_eq!(world.exec("sleep 20")["timed_out"], true);
}

#[test]
fn a_read_only_gateway_stays_read_only() {
    let (world, worker) = pair(json!({"sandbox.default_profile": "readonly"}));
    assert_eq!(world.exec("touch made")["exit_code"], 1);
    assert!(!worker.exists("default/made"));
}

#[test]
fn files_larger_than_a_public_body_cross_both_ways() {
    let (world, worker) = pair(json!({}));
    let (job, bytes) = (world.model.script([]), vec![7; 20_000_000]);
    world.chat.send(Message {
        file: Some(File::new("in.bin", "application/zip", bytes.clone())),
        ..world.message(&job)
    });
    world.done(&job);
    let received =
        std::fs::read_dir(worker.workspace.join("default/inbox")).unwrap().next().unwrap().unwrap();
    assert!(std::fs::read(received.path()).unwrap() == bytes);
    worker.write("default/out.bin", vec![9; 49_000_000]);
    let shown = world.shown([call("send_file", json!({"path": "out.bin"}))]);
    assert_eq!(
        shown.iter().find_map(|post| post.file.as_ref()).map(|file| file.bytes.len()),
        Some(49_000_000)
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_goes_to_several_chats_is_never_in_memory() {
    let worker = Worker::started(json!({}));
    for settings in [json!({}), worker.for_gateway(json!({}))] {
        let mut world = World::started(settings);
        world.write("out.bin", vec![9; 45_000_000]);
        worker.write("default/out.bin", vec![9; 45_000_000]);
        let status = format!("/proc/{}/status", world.daemon().pid().as_raw_nonzero());
        let peak_kib = || -> u64 {
            let status = std::fs::read_to_string(&status).unwrap();
            status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
        };
        world.ping();
        let (before, groups) = (peak_kib(), [1, 2].map(|n| world.chat.group(n)));
        for group in &groups {
            world.begin_as(&world.owner, group, [call("send_file", json!({"path": "out.bin"}))]);
        }
        for group in &groups {
            world.chat.post_where(group, "the file", |post| post.file.is_some());
        }
        assert!(peak_kib() - before < 30_000, "from {before} KiB to {} KiB", peak_kib());
    }
}

#[test]
fn stop_ends_the_remote_command() {
    let (world, _worker) = pair(json!({}));
    let sleep = unique_sleep();
    world.begin([exec(&sleep)]);
    eventually("the command to start", || running(&sleep));
    world.ask("/stop");
    eventually("the command to end", || !running(&sleep));
}

#[test]
fn a_quiet_command_is_waited_for_but_a_frozen_worker_is_not() {
    let (world, mut worker) = pair(json!({}));
    assert_eq!(world.stdout("sleep 11; echo awake"), "awake\n");
    let sleep = unique_sleep();
    let job = world.begin([exec(&sleep)]);
    eventually("the command to start", || running(&sleep));
    worker.daemon().signal(Signal::STOP);
    world.done(&job);
    assert_has(&world.model.results(&job)[0], "silent");
    world.chat.post_with(&world.direct, "outcome is unknown");
}

#[test]
fn after_a_hang_up_or_a_proxys_error_a_call_is_repeated_only_with_approval() {
    for answer in
        [hang_up, || axum::response::IntoResponse::into_response(axum::http::StatusCode::BAD_GATEWAY)]
    {
        let posts = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&posts);
        let server = Server::start(Router::new().fallback(move |body: String| async move {
            counted.fetch_add(usize::from(body.contains("touch made")), Ordering::Relaxed);
            answer()
        }));
        let world = World::started(json!({"worker.url": server.url, "worker.token": "any"}));
        let job = world.begin([exec("touch made"), exec("touch made")]);
        let prompt = world.chat.prompt(&world.direct, "touch made");
        world.chat.post_with(&world.direct, "outcome is unknown");
        world.chat.press(&world.owner, &prompt, "Deny");
        world.done(&job);
        assert_eq!(posts.load(Ordering::Relaxed), 1);
        assert_has(&world.cli(&["audit", "--json"]).stdout, "unknown: the worker did not answer");
    }
}

#[test]
fn a_worker_that_cannot_be_reached_leaves_no_doubt() {
    let port = server::Port::reserve();
    let world = World::started(json!({"worker.url": port.url(), "worker.token": "any"}));
    let job = world.turn([exec("touch made"), exec("touch made")]);
    assert_has(&world.model.results(&job)[1], "cannot be reached");
    assert_has(&world.model.asked(&job).system, "could not be read");
}

#[test]
fn commands_on_the_worker_have_the_gateways_time_zone() {
    let (world, _worker) = pair(json!({"agents.defaults.timezone": "Asia/Tokyo"}));
    assert_eq!(world.stdout("date +%z"), "+0900\n");
}

#[test]
fn files_in_both_directions_obey_the_gateways_policy() {
    let (world, worker) =
        pair(json!({"sandbox.default_profile": "readonly", "tools.file.deny_read": ["*.key"]}));
    let file = Some(File::new("a.txt", "text/plain", "a"));
    assert_has(&world.chat.answer_to(Message { file, ..world.message("") }).text, "readonly");
    assert!(!worker.exists("default/inbox"));
    worker.write("default/a.key", CANARY);
    assert_has(&world.tool("send_file", json!({"path": "a.key"})), "deny_read");
}

fn api_exec(world: &World, token: &str, command: &str) -> (u16, Value) {
    let url = format!("{}/api/workspaces/default/exec", world.port.url());
    parsed(http(|client| client.post(url).bearer_auth(token).json(&json!({"command": command}))))
}

#[test]
fn a_lost_answer_or_a_dead_worker_is_an_error_and_nothing_runs_again_or_here() {
    let posts = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&posts);
    let server = Server::start(Router::new().fallback(move |body: String| async move {
        counted.fetch_add(usize::from(body.contains("touch made")), Ordering::Relaxed);
        hang_up()
    }));
    let settings =
        json!({"worker.url": server.url, "worker.token": "any", "gateway.api_token": "api-token-81"});
    let world = World::started(settings);
    assert_has(&api_exec(&world, "api-token-81", "touch made").1.to_string(), "may or may not");
    assert_eq!(posts.load(Ordering::Relaxed), 1);
    drop(server);
    assert_has(&api_exec(&world, "api-token-81", "touch made").1.to_string(), "cannot be reached");
    assert!(!world.exists("made"));
}

#[test]
fn the_gateways_route_exists_only_with_its_token() {
    let mut world = World::started(json!({}));
    assert_eq!(api_exec(&world, "", "touch made").0, 404);
    world.start(json!({"gateway.api_token": "api-token-81"}));
    assert_eq!(api_exec(&world, "wrong", "touch made").0, 401);
    assert_eq!(api_exec(&world, "api-token-81", "sudo ls").1["exit_code"], -1);
    assert!(!world.exists("made"));
    assert_eq!(api_exec(&world, "api-token-81", "touch made").1["exit_code"], 0);
    assert!(world.exists("made"));
}

#[test]
fn documents_images_and_the_end_of_long_output_come_from_the_worker() {
    let (world, worker) = pair(json!({}));
    worker.write("default/a.pdf", samples::pdf(&["Tides"], ""));
    worker.write("default/a.png", samples::png(9000, 9));
    let job = world
        .turn([call("read_file", json!({"path": "a.pdf"})).and(call("read_file", json!({"path": "a.png"})))]);
    assert_has(&world.model.results(&job)[0], "Tides");
    assert_has(&world.model.requests_for(&job).pop().unwrap().raw, "data:image/jpeg;base64,");
    assert!(world.stdout("seq 100000").ends_with("\n100000\n"));
}
