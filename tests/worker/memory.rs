//! Large bodies and answers, many at once.

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::harness::{TOKEN, Worker};
use super::load::answer;
use crate::support::*;

#[track_caller]
fn assert_peak_is_bounded(worker: &mut Worker) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", worker.daemon().pid().as_raw_nonzero()));
    let peak = status.unwrap().split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().to_owned();
    eprintln!("the peak was {peak} KiB");
    assert!(peak.parse::<u64>().unwrap() < 128 << 10, "the peak was {peak} KiB");
}

fn begin(worker: &Worker, method: &str, route: &str, header: &str) -> TcpStream {
    let mut connection = TcpStream::connect(("127.0.0.1", worker.port.number)).unwrap();
    let head = format!("Host: localhost\r\nX-Internal-Token: {TOKEN}\r\nConnection: close\r\n{header}");
    write!(connection, "{method} /workspaces/{route} HTTP/1.1\r\n{head}\r\n").unwrap();
    connection
}

fn delegated(tool: &str, args: Value) -> Value {
    let timeout = json!({"secs": 60, "nanos": 0});
    let delegation = json!({"writes": true, "network": false, "read_globs": [], "default_timeout": timeout});
    json!({"plan": {"tool": tool, "args": args}, "delegation": delegation})
}

#[test]
fn forty_large_bodies_stay_bounded_and_stalled_ones_hold_up_nobody() {
    let mut worker = Worker::started(json!({}));
    let body = json!({"path": "big", "content": "x".repeat(4_000_000)}).to_string();
    let stalled: Vec<_> = (0..40)
        .map(|n| {
            let (header, start, end) = match n % 2 {
                0 => (format!("Content-Length: {}\r\n", body.len() + 1), String::new(), " "),
                _ => (
                    "Transfer-Encoding: chunked\r\n".into(),
                    format!("{:x}\r\n", body.len()),
                    "\r\n0\r\n\r\n",
                ),
            };
            let mut connection = begin(&worker, "POST", "a/files/write", &header);
            connection.write_all((start + &body).as_bytes()).unwrap();
            (connection, end)
        })
        .collect();
    assert_eq!(worker.shell("echo small"), "small\n");
    assert_eq!(worker.post("b/files/write", &body).0, 200);
    for (connection, end) in &stalled {
        (&*connection).write_all(end.as_bytes()).unwrap();
    }
    assert_eq!(worker.shell("echo small"), "small\n");
    for (connection, _) in stalled {
        assert_has(&answer(connection), r#""size_bytes":4000000"#);
    }
    assert_peak_is_bounded(&mut worker);
}

#[test]
fn the_largest_attachments_stay_bounded() {
    let mut worker = Worker::started(json!({}));
    let bytes = "eHh4".repeat(20_000_000 / 3);
    let body = format!("{}", delegated("receive", json!({"name": "big", "bytes": "@"}))).replace('@', &bytes);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let length = format!("Content-Length: {}\r\n", body.len());
                let mut connection = begin(&worker, "POST", "a/delegated", &length);
                connection.write_all(body.as_bytes()).unwrap();
                connection.peek(&mut [0]).unwrap();
                assert_has(&answer(connection), "inbox/big");
            });
        }
    });
    assert_peak_is_bounded(&mut worker);
}

#[test]
fn answers_that_nobody_reads_stay_bounded() {
    let mut worker = Worker::started(json!({}));
    let text = "é\n".repeat(690_000);
    worker.write("a/text", &text);
    worker.write("a/large", vec![7; 20_000_000]);
    let load = |path: &str| delegated("load", json!({"path": path, "max_bytes": 50_000_000}));
    let unread = (0..40).map(|n| match n % 4 {
        0 => begin(&worker, "GET", "a/files/content?path=text", ""),
        _ => worker.send("a/delegated", load("large")),
    });
    let unread: Vec<_> = unread.collect();
    unread.iter().for_each(|connection| assert_eq!(connection.peek(&mut [0]).unwrap(), 1));
    assert!(worker.get("a/files/content?path=text").1["content"] == text);
    assert!(worker.result("a/delegated", load("text"))["bytes"] == BASE64_STANDARD.encode(&text));
    assert_peak_is_bounded(&mut worker);
}

#[test]
fn millions_of_git_arguments_are_refused_within_the_bound() {
    let mut worker = Worker::started(json!({}));
    let result = worker.result("a/git", json!({"operation": "status", "args": "a ".repeat(2_000_000)}));
    assert_has(result["error"].as_str().unwrap(), "blocked by safety guard");
    assert_peak_is_bounded(&mut worker);
}

#[test]
fn a_body_of_countless_small_values_is_refused() {
    let worker = Worker::started(json!({}));
    let (status, refusal) = worker.post("a/delegated", delegated("exec", json!(vec![0; 30_000])));
    assert_eq!(status, 400);
    assert_has(&refusal.to_string(), "more than 20000 JSON values");
}
