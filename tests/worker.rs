//! The worker's HTTP API.

mod gateway;
pub(crate) mod harness;
mod load;
mod memory;
mod several;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use self::harness::{TOKEN, Worker, parsed};
use crate::support::server::http;
use crate::support::*;

#[test]
fn a_command_a_refusal_and_a_timeout_are_all_results() {
    let rule = json!({"tool": "exec", "args": {"command": "^touch asked"}, "action": "ask"});
    let worker = Worker::started(json!({"permissions.rules": [rule]}));
    worker.write("a/sub/file", "");
    let ran =
        worker.result("a/exec", json!({"command": "echo $WORKSPACE_ID $NODE_ENV *; exit 3", "cwd": "sub"}));
    assert_eq!((&ran["exit_code"], &ran["stdout"]), (&json!(3), &json!("a test file\n")));
    for refused in [
        json!({"command": "perl -v"}),
        json!({"command": "touch asked"}),
        json!({"command": "ls", "cwd": "/"}),
    ] {
        let result = worker.result("a/exec", refused);
        assert!(result["exit_code"] == -1 && result["error"].is_string(), "{result}");
    }
    assert!(!worker.exists("a/asked"));
    let slow = worker.result("a/exec", json!({"command": "echo early; sleep 200", "timeout": 1}));
    assert_eq!((&slow["exit_code"], &slow["timed_out"]), (&json!(-1), &json!(true)));
}

#[test]
fn only_health_answers_without_the_token() {
    let worker = Worker::started(json!({}));
    let url = |path: &str| format!("{}{path}", worker.port.url());
    assert_eq!(http(|client| client.get(url("/health"))).status, 200);
    for path in ["/openapi.json", "/workspaces/a/files", "/workspaces/.a/files", "/nothing"] {
        for token in ["", "wrong", &TOKEN[1..]] {
            let answer = parsed(http(|client| client.get(url(path)).header("X-Internal-Token", token)));
            assert_eq!(answer, (401, json!({"error": "Unauthorized"})), "{path}");
        }
    }
    let mut connection = TcpStream::connect(("127.0.0.1", worker.port.number)).unwrap();
    write!(connection, "POST /workspaces/a/exec HTTP/1.1\r\nHost: a\r\nContent-Length: 999\r\n\r\n").unwrap();
    let mut status = [0; 12];
    connection.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 401", "the body is not waited for");
    assert!(!worker.exists("a"));
}

#[test]
fn without_a_token_it_starts_only_when_told_to_and_on_loopback() {
    let mut worker = Worker::new(json!({"worker.host": "0.0.0.0"}));
    worker.env.remove("WORKER_INTERNAL_TOKEN");
    for (args, named) in [(&["worker"][..], "worker.token"), (&["worker", "--no-token"], "loopback")] {
        let finished = worker.cli(args);
        assert_eq!(finished.code, Some(78));
        assert_has(&finished.stderr, named);
    }
    worker.configure(json!({}));
    worker.serve(&["--no-token"]);
    let url = worker.url("a/files");
    assert_eq!(http(|client| client.get(&url)).status, 200);
    assert_eq!(http(|client| client.get(&url).header("Origin", "https://example.test")).status, 401);
    assert_eq!(http(|client| client.get(&url).header("Host", "example.test")).status, 401);
}

#[test]
fn bad_requests_get_their_status_and_an_error() {
    let worker = Worker::started(json!({}));
    for body in
        ["", "{", "{}", r#"["ls", null, null]"#, r#"{"command": 1}"#, r#"{"command": "ls", "timeout": -1}"#]
    {
        assert_eq!(worker.post("a/exec", body).0, 400, "{body}");
    }
    for id in [".a", "-a", "a.b", "a%2Fb", "%FF", "a%0A", &"a".repeat(65)] {
        assert_eq!(worker.get(&format!("{id}/files")).0, 400, "{id}");
    }
    assert_eq!(worker.post("a/git", json!({"operation": "gc"})).0, 400);
    assert_eq!(worker.post("a/files/write", json!({"path": "big", "content": "x".repeat(11 << 20)})).0, 413);
    assert_eq!(worker.post("a/files/write", json!({"path": "big", "content": "x".repeat(9 << 20)})).0, 200);
    for (route, status) in
        [("files/content", 400), ("files/grep?pattern=(", 400), ("exec", 405), ("nothing", 404)]
    {
        assert_eq!(worker.get(&format!("a/{route}")).0, status, "{route}");
    }
}

#[test]
fn files_are_written_listed_read_searched_and_downloaded() {
    let worker = Worker::started(json!({}));
    let text = "é\n".repeat(300);
    let written = worker.result("a/files/write", json!({"path": "d/n.txt", "content": text}));
    assert_eq!(written, json!({"written": true, "path": "d/n.txt", "size_bytes": 900}));
    let content = worker.get("a/files/content?path=d/n.txt").1;
    assert_eq!(content, json!({"path": "d/n.txt", "name": "n.txt", "content": text, "size": 900}));
    assert_eq!(worker.get("a/files").1["entries"][0]["type"], "directory");
    let entry = &worker.get("a/files?path=d").1["entries"][0];
    assert_eq!(
        [&entry["path"], &entry["type"], &entry["size"]],
        [&json!("d/n.txt"), &json!("file"), &json!(900)]
    );
    for (option, total) in [("", 50), ("&max_results=2", 2), ("&max_results=999&include=*.txt", 200)] {
        let found = worker.get(&format!("a/files/grep?pattern=é{option}")).1;
        assert_eq!((&found["total"], &found["truncated"]), (&json!(total), &json!(true)));
        assert_eq!(found["matches"][1], json!({"file": "d/n.txt", "line": 2, "content": "é"}));
    }
    let large = "0123456789".repeat(300_000);
    worker.write("a/large", &large);
    assert_eq!(worker.get("a/files/content?path=large").0, 413);
    let url = worker.url("a/files/download?path=large");
    assert!(http(|client| client.get(url).header("X-Internal-Token", TOKEN)).body == large);
    std::fs::File::create(worker.workspace.join("a/huge")).unwrap().set_len((100 << 20) + 1).unwrap();
    assert_eq!(worker.get("a/files/download?path=huge").0, 413);
}

#[test]
fn a_workspace_cannot_see_another() {
    let worker = Worker::started(json!({}));
    worker.write("b/note", CANARY);
    let note = worker.workspace.join("b/note").display().to_string();
    assert_lacks(&worker.shell(&format!("ln -s {note} link; cat link ../b/note || true")), CANARY);
    for route in ["files?", "files/content?", "files/download?", "files/grep?pattern=.&"] {
        for (path, status) in [("../b/note", 403), (&note, 403), ("link", 403), ("missing", 404)] {
            assert_eq!(worker.get(&format!("a/{route}path={path}")).0, status, "{route}{path}");
        }
    }
    assert_eq!(worker.post("a/files/write", json!({"path": note, "content": ""})).0, 403);
    assert_eq!(worker.read("b/note"), CANARY);
}

#[test]
fn a_full_workspace_takes_no_more_but_its_neighbour_does() {
    let worker = Worker::started(json!({"agents.defaults.workspace_quota_mb": 1}));
    worker.write("a/full", vec![1; 2 << 20]);
    let file = json!({"path": "more", "content": "x"});
    let (status, refusal) = worker.post("a/files/write", &file);
    assert_eq!(status, 413);
    assert_has(&refusal.to_string(), "quota");
    assert_eq!(worker.post("b/files/write", &file).0, 200);
}

#[test]
fn hanging_up_or_stopping_ends_the_command_and_the_audit_trail_says_so() {
    let mut worker = Worker::started(json!({}));
    let [abandoned, stopped] = [unique_sleep(), unique_sleep()];
    let [first, _second] =
        [&abandoned, &stopped].map(|sleep| worker.send("a/exec", json!({"command": sleep})));
    eventually("both to start", || running(&abandoned) && running(&stopped));
    drop(first);
    eventually("the first to end", || !running(&abandoned));
    assert!(running(&stopped));
    assert!(worker.stop(Signal::TERM).success());
    eventually("the second to end", || !running(&stopped));
    let audit = worker.audit();
    assert!(audit.len() == 2 && audit.iter().all(|row| row.1.starts_with("interrupted")), "{audit:?}");
}

#[test]
fn a_killed_daemon_closes_its_own_open_audit_rows_at_its_next_start() {
    let mut worker = Worker::started(json!({}));
    let mut gateway = World::started(json!({"gateway.state_dir": worker.state, "gateway.api_token": TOKEN}));
    let [on_worker, on_gateway] = [unique_sleep(), unique_sleep()];
    let _first = worker.send("a/exec", json!({"command": on_worker}));
    eventually("the first command to start", || running(&on_worker));
    let mut second = TcpStream::connect(("127.0.0.1", gateway.port.number)).unwrap();
    let body = json!({"command": on_gateway}).to_string();
    let head = format!("Host: a\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {}", body.len());
    write!(second, "POST /api/workspaces/default/exec HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    eventually("the second command to start", || running(&on_gateway));

    worker.stop(Signal::KILL);
    worker.serve(&[]);
    let audit = worker.audit();
    assert_has(&audit[0].1, "outcome is unknown");
    assert_eq!(audit[1].1, "started", "the gateway's command still runs");
    gateway.crash_and_restart();
    assert_has(&worker.audit()[1].1, "outcome is unknown");
}

#[test]
fn the_audit_trail_masks_passwords_in_urls_but_hides_no_code() {
    let worker = Worker::started(json!({}));
    worker.result("a/exec", json!({"command": "echo db://sam:hunter2@h/ db://sam:$(id)@h"}));
    worker.result("a/files/write", json!({"path": "settings", "content": "db://:hun;ter2@h"}));
    let audit = format!("{:?}", worker.audit());
    assert_has(&audit, "db://sam:[redacted]@h/ db://sam:$(id)@h");
    assert_lacks(&audit, "ter2");
}

#[test]
fn a_reload_applies_good_settings_and_never_drops_the_token() {
    let mut worker = Worker::new(json!({"worker.token": "an-earlier-token"}));
    worker.env.remove("WORKER_INTERNAL_TOKEN");
    worker.serve(&[]);
    assert_eq!(worker.get("a/files").0, 401);
    worker.configure(json!({"worker.token": TOKEN}));
    worker.daemon().signal(Signal::HUP);
    eventually("the new token to work", || worker.get("a/files").0 == 200);
    worker.configure(json!({}));
    worker.daemon().signal(Signal::HUP);
    worker.logged("worker.token is missing");
    assert_eq!(http(|client| client.get(worker.url("a/files"))).status, 401);
}

#[test]
fn every_described_route_exists() {
    let worker = Worker::started(json!({}));
    let request = |method: &str, path: &str| {
        let (method, url) = (method.to_uppercase().parse().unwrap(), format!("{}{path}", worker.port.url()));
        parsed(http(|client| client.request(method, url).header("X-Internal-Token", TOKEN)))
    };
    let description = request("get", "/openapi.json").1;
    let paths = description["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 9);
    for (path, item) in paths {
        let (method, operation) = item.as_object().unwrap().iter().next().unwrap();
        let status = request(method, &path.replace("{id}", "a")).0;
        assert!(
            matches!(status, 200 | 400) && operation["responses"][status.to_string()].is_object(),
            "{path}"
        );
    }
}

#[test]
fn the_examples_in_the_manual_print_what_it_says() {
    let worker = Worker::started(json!({}));
    let blocks = include_str!("../docs/worker.md").split("```console\n").skip(1);
    let examples: Vec<_> =
        blocks.flat_map(|block| block.split("```").next().unwrap().split("$ ").skip(1)).collect();
    assert!(examples.len() >= 6);
    for example in examples {
        let example = example.replace("\\\n", "");
        let (command, expected) = example.split_once('\n').unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).env_clear().envs(&worker.env).env("WORKER", worker.port.url());
        let printed = process::run(shell, "").stdout;
        let mut rest = printed.as_str();
        for part in expected.trim_end().split('…') {
            rest = rest.split_once(part).unwrap_or_else(|| panic!("{command} printed {printed}")).1;
        }
    }
}
