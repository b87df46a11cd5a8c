//! Many clients at once.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::{Resource, Rlimit, prlimit};

use super::harness::{TOKEN, Worker};
use crate::support::*;

pub(super) fn answer(mut connection: TcpStream) -> String {
    let mut text = String::new();
    connection.set_read_timeout(Some(wait::patience())).unwrap();
    connection.read_to_string(&mut text).unwrap();
    text
}

/// The worker's descriptors and children.
fn holdings(worker: &mut Worker) -> (usize, String) {
    let pid = worker.daemon().pid().as_raw_nonzero().to_string();
    let children = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("stat")).ok());
    let children = children.filter(|stat| stat.rsplit(") ").next().unwrap().split(' ').nth(1) == Some(&pid));
    (fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(), children.collect())
}

#[test]
fn five_hundred_requests_over_fifty_workspaces_each_get_a_result_or_429_and_leave_nothing() {
    let mut worker = Worker::started(json!({}));
    worker.shell("true");
    let (descriptors, _) = holdings(&mut worker);
    let sleep = unique_sleep();
    let command = json!({"command": format!("{sleep} & echo in-$WORKSPACE_ID-")});
    let connections: Vec<_> =
        (0..500).map(|n| worker.send(&format!("w{}/exec", n % 50), command.clone())).collect();
    let mut results = 0;
    for (n, answer) in connections.into_iter().map(answer).enumerate() {
        if !answer.starts_with("HTTP/1.1 429") {
            assert_has(&answer, &format!("in-w{}-", n % 50));
            results += 1;
        }
    }
    eprintln!("{results} results");
    assert!(results > 64);
    eventually("everything to be released", || {
        let (open, children) = holdings(&mut worker);
        open <= descriptors && children.is_empty() && !running(&sleep)
    });
}

#[test]
fn commands_wait_their_turn_in_a_bounded_queue() {
    let worker = Worker::started(json!({"worker.concurrency": 1}));
    let sleep = unique_sleep();
    let blocker = worker.send("a/exec", json!({"command": sleep}));
    eventually("the first command to start", || running(&sleep));
    let connections: Vec<_> =
        (0..66).map(|_| worker.send("a/exec", json!({"command": "touch ran"}))).collect();
    connections.iter().for_each(|connection| connection.set_nonblocking(true).unwrap());
    let answered = || connections.iter().filter(|connection| connection.peek(&mut [0]).is_ok()).count();
    eventually("two to be turned away", || answered() == 2);
    assert_eq!(worker.get("a/files/content?path=ran").0, 404, "files do not wait, and nothing else has run");
    drop(blocker);
    connections.iter().for_each(|connection| connection.set_nonblocking(false).unwrap());
    let ran = connections.into_iter().map(answer).filter(|answer| answer.starts_with("HTTP/1.1 200"));
    assert_eq!(ran.count(), 64);
}

#[test]
fn idle_connections_without_the_token_make_room() {
    let mut worker = Worker::started(json!({}));
    let sleep = unique_sleep();
    let _client = worker.send("a/exec", json!({"command": sleep}));
    eventually("the command to start", || running(&sleep));
    let connect = |_| TcpStream::connect(("127.0.0.1", worker.port.number)).unwrap();
    let _idle: Vec<_> = (0..600).map(connect).collect();
    assert_eq!(worker.get("a/files").0, 200);
    assert!(holdings(&mut worker).0 < 560 && running(&sleep));
}

fn limit_descriptors(world: &mut World, most: u64) {
    let limit = Rlimit { current: Some(most), maximum: Some(most) };
    prlimit(Some(world.daemon().pid()), Resource::Nofile, limit).unwrap();
}

#[test]
fn idle_connections_to_the_gateways_port_leave_descriptors_for_commands() {
    let mut world = World::started(json!({}));
    limit_descriptors(&mut world, 200);
    let connect = |_| TcpStream::connect(("127.0.0.1", world.port.number)).unwrap();
    let _idle: Vec<_> = (0..220).map(connect).collect();
    assert_eq!(server::http(|client| client.get(world.port.url() + "/health")).status, 200);
    assert_eq!(world.stdout("echo hi"), "hi\n");
    assert_lacks(&world.log(), "cannot accept");
}

#[test]
fn idle_connections_with_the_token_make_room_too() {
    let mut worker = Worker::started(json!({}));
    limit_descriptors(&mut worker, 200);
    let sleep = unique_sleep();
    let _client = worker.send("a/exec", json!({"command": sleep}));
    eventually("the command to start", || running(&sleep));
    let ask_and_stay = |_| {
        let mut connection = TcpStream::connect(("127.0.0.1", worker.port.number)).unwrap();
        write!(connection, "GET /health HTTP/1.1\r\nHost: a\r\nX-Internal-Token: {TOKEN}\r\n\r\n").unwrap();
        assert_eq!(connection.peek(&mut [0]).unwrap(), 1);
        connection
    };
    let _idle: Vec<_> = (0..220).map(ask_and_stay).collect();
    assert_eq!(worker.shell("echo hi"), "hi\n");
    assert!(running(&sleep));
    assert_lacks(&worker.log(), "cannot accept");
}
