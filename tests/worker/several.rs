//! `worker.urls`: where workspaces go, and what becomes of them when the list changes.

use std::fs;

use super::harness::{TOKEN, Worker, parsed};
use crate::support::server::{Port, http};
use crate::support::*;

const API_TOKEN: &str = "api-token-81";

on_both_databases!(
    new_workspaces_go_to_the_worker_with_the_fewest_and_stay_there,
    workspaces_that_exist_are_found_counted_and_never_made_again,
    a_workspace_of_a_removed_worker_waits_for_the_owner,
);

fn workers() -> [Worker; 2] {
    [(); 2].map(|()| Worker::started(json!({})))
}

fn listing(urls: &[String]) -> Value {
    json!({"worker.urls": urls, "worker.token": TOKEN, "gateway.api_token": API_TOKEN})
}

fn using(workers: &[&Worker]) -> Value {
    listing(&Vec::from_iter(workers.iter().map(|worker| worker.port.url())))
}

fn reload(world: &World, settings: Value) {
    world.configure(settings);
    assert_eq!(world.cli(&["reload"]).code, Some(0));
}

/// The output of a command in a workspace, or else the whole answer.
fn run(gateway: &Port, workspace: &str, command: &str) -> String {
    let url = format!("{}/api/workspaces/{workspace}/exec", gateway.url());
    let (_, answer) =
        parsed(http(|client| client.post(url).bearer_auth(API_TOKEN).json(&json!({"command": command}))));
    if answer["exit_code"] == 0 { answer["stdout"].as_str().unwrap().into() } else { answer.to_string() }
}

fn folders(worker: &Worker) -> Vec<String> {
    let entries = fs::read_dir(&worker.workspace).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

fn new_workspaces_go_to_the_worker_with_the_fewest_and_stay_there(mut world: World) {
    let [mut first, second] = workers();
    world.start(using(&[&first, &second]));
    for id in ["a", "b", "c"] {
        assert_eq!(run(&world.port, id, &format!("echo {id} > name")), "");
    }
    world.start(using(&[&second, &first]));
    assert_eq!(["a", "b", "c"].map(|id| run(&world.port, id, "cat name")), ["a\n", "b\n", "c\n"]);

    first.stop(Signal::KILL);
    let error = run(&world.port, "a", "cat name");
    assert_has(&error, &format!("{} cannot be reached", first.port.url()));
    assert_has(&error, "start it again");
    assert_eq!(["b", "d", "e"].map(|id| run(&world.port, id, "true")), [""; 3]);
    first.serve(&[]);
    assert_eq!(run(&world.port, "a", "cat name"), "a\n");
    assert_eq!(run(&world.port, "f", "true"), "");
    assert_eq!([folders(&first), folders(&second)], [["a", "c", "f"], ["b", "d", "e"]]);
}

fn workspaces_that_exist_are_found_counted_and_never_made_again(mut world: World) {
    let [mut old, new] = workers();
    for id in ["a", "b", "c"] {
        old.write(format!("{id}/name"), id);
    }
    fs::create_dir(new.workspace.join("a")).unwrap();
    new.write("c/name", "another");
    world.start(using(&[&old, &new]));
    assert_eq!(run(&world.port, "d", "true"), "");
    assert_has(&run(&world.port, "c", "cat name"), "has files on several workers");

    old.stop(Signal::KILL);
    for id in ["a", "b", "c"] {
        assert_has(&run(&world.port, id, "touch made"), "cannot be reached");
    }
    old.serve(&[]);
    fs::remove_dir_all(new.workspace.join("c")).unwrap();
    assert_eq!(["a", "b", "c"].map(|id| run(&world.port, id, "cat name")), ["a", "b", "c"]);
    assert_eq!(folders(&new), ["a", "d"]);
}

fn a_workspace_of_a_removed_worker_waits_for_the_owner(mut world: World) {
    let [old, new] = workers();
    world.start(old.for_gateway(json!({"gateway.api_token": API_TOKEN})));
    for id in ["copied", "emptied", "kept"] {
        assert_eq!(run(&world.port, id, "echo old > name"), "");
    }
    reload(&world, using(&[&new]));
    let error = run(&world.port, "kept", "cat name");
    for part in [old.port.url().as_str(), "copy the folder kept", "make an empty folder"] {
        assert_has(&error, part);
    }
    assert_eq!(folders(&new), [""; 0]);

    new.write("copied/name", "copy");
    fs::create_dir(new.workspace.join("emptied")).unwrap();
    assert_eq!(["copied", "emptied"].map(|id| run(&world.port, id, "ls")), ["name\n", ""]);
    world.logged("the workspace emptied was on");
    reload(&world, using(&[&old, &new]));
    assert_eq!(["copied", "kept"].map(|id| run(&world.port, id, "cat name")), ["copy", "old\n"]);
}

#[test]
fn a_workspace_is_followed_to_a_new_address_or_worker_but_a_lost_one_is_an_error() {
    let [first, second] = workers();
    let world = World::started(using(&[&first, &second]));
    world.stdout("echo once >> count");
    assert_eq!(world.cli(&["doctor"]).stdout.matches("ran a command").count(), 2);
    let renamed = first.port.url().replace("127.0.0.1", "localhost");
    reload(&world, listing(&[second.port.url(), renamed]));
    assert_eq!(world.stdout("cat count"), "once\n");

    // The scan for undo follows the reply, and the next turn waits for it.
    world.ping();
    let shelf = world.root.join("shelf");
    fs::rename(first.workspace.join("default"), &shelf).unwrap();
    assert_has(&world.exec("echo lost >> count").to_string(), "no configured worker has it now");
    assert!(!first.exists("default") && !second.exists("default"));
    fs::rename(&shelf, second.workspace.join("default")).unwrap();
    assert_eq!(run(&world.port, "default", "echo moved >> count; cat count"), "once\nmoved\n");
}

#[test]
fn worker_url_may_point_at_an_empty_worker_unless_a_list_placed_the_workspace() {
    let [first, second] = workers();
    let world = World::started(first.for_gateway(json!({})));
    world.stdout("touch first");
    reload(&world, second.for_gateway(json!({})));
    assert_eq!(world.stdout("touch second; ls"), "second\n");
    reload(&world, using(&[&first, &second]));
    assert_eq!(world.stdout("ls"), "second\n");
    fs::remove_dir_all(first.workspace.join("default")).unwrap();
    reload(&world, first.for_gateway(json!({})));
    assert_has(&world.exec("ls").to_string(), &format!("was on the worker {}", second.port.url()));
}

#[test]
fn a_worker_that_was_never_reached_holds_up_new_workspaces_only_after_an_upgrade() {
    let (mut old, new) = (Worker::new(json!({})), Worker::started(json!({})));
    let fresh = World::started(using(&[&old, &new]));
    assert_eq!(run(&fresh.port, "a", "true"), "");

    old.write("b/name", "b");
    let mut upgraded = World::new();
    fs::create_dir(&upgraded.state).unwrap();
    upgraded.sql(include_str!("../formats/1.sql"));
    upgraded.start(using(&[&old, &new]));
    assert_has(&run(&upgraded.port, "b", "cat name"), "has never said which workspaces it has");
    old.serve(&[]);
    assert_eq!(run(&upgraded.port, "b", "cat name"), "b");
}

#[test]
fn undo_and_background_commands_stay_with_their_workspace_through_a_reload() {
    let [first, second] = workers();
    let per_user = |mut settings: Value| {
        settings["agents.defaults.workspace_per_user"] = json!(true);
        settings
    };
    let world = World::started(per_user(using(&[&first, &second])));
    world.turn_as(&world.friend, &world.chat.direct(&world.friend), []);
    let sleep = unique_sleep();
    world.turn([call("exec", json!({"command": format!("echo listening; {sleep}"), "background": true}))]);
    world.stdout("touch made");
    let made = format!("telegram-{}/made", world.owner);
    assert!(second.exists(&made));

    reload(&world, per_user(using(&[&second, &first])));
    world.ask("/undo");
    assert!(!second.exists(&made));
    assert_has(&world.tool("process", json!({"action": "output", "process_id": 1})), "running");
    world.tool("process", json!({"action": "stop", "process_id": 1}));
    eventually("the command to end", || !running(&sleep));
    assert_eq!([folders(&first).len(), folders(&second).len()], [1, 1]);
}

#[test]
fn two_gateways_that_place_the_same_workspaces_at_once_agree() {
    let [first, second] = workers();
    let mut world = World::new().with_postgres();
    world.start(using(&[&first, &second]));
    // With the opposite order, each would break a tie in favour of another worker.
    world.configure(using(&[&second, &first]));
    let other = Replica::started(&world);
    let ids = ["a", "b", "c", "d", "e", "f"];
    std::thread::scope(|scope| {
        for id in ids {
            for port in [&world.port, &other.port] {
                scope.spawn(move || assert_eq!(run(port, id, "echo ran >> count"), ""));
            }
        }
    });
    assert_eq!([folders(&first).len(), folders(&second).len()], [3, 3]);
    assert_eq!(ids.map(|id| run(&other.port, id, "cat count")), ["ran\nran\n"; 6]);
}

#[test]
fn a_variable_may_separate_the_workers_by_commas() {
    let ([first, second], mut world) = (workers(), World::new());
    world.set_env("OPERATOR_WORKER_URLS", format!("{}, {}/", first.port.url(), second.port.url()));
    world.start(json!({"worker.token": TOKEN, "gateway.api_token": API_TOKEN}));
    assert_eq!(["a", "b"].map(|id| run(&world.port, id, "true")), [""; 2]);
    assert_eq!([folders(&first), folders(&second)], [["a"], ["b"]]);
}

#[test]
fn mistakes_in_the_list_are_named() {
    let world = World::new();
    let url = "http://127.0.0.1:9";
    for (settings, complaint) in [
        (json!({"worker.urls": [url]}), "worker.token: is missing"),
        (json!({"worker.urls": [url], "worker.url": url, "worker.token": TOKEN}), "move it into that list"),
        (listing(&[url.into(), format!("{url}/")]), "the same worker twice"),
        (listing(&[url.into(), "worker-2:8081".into()]), "worker.urls[1]"),
    ] {
        world.configure(settings);
        let checked = world.cli(&["config", "check"]);
        assert_eq!(checked.code, Some(78));
        assert_has(&checked.stderr, complaint);
    }
}
