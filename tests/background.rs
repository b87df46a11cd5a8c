//! Background commands, on this machine and on a worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::StatusCode;
use axum::{Json, Router};

use crate::support::server::Server;
use crate::support::*;
use crate::worker::harness::Worker;

/// Turns each `fn scenario(start)` into two tests. `start` takes settings and gives a running gateway.
macro_rules! here_and_on_a_worker {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use super::*;

            #[test]
            fn here() {
                $scenario(&World::started);
            }

            #[test]
            fn on_a_worker() {
                let worker = Worker::started(json!({}));
                $scenario(&|settings| World::started(worker.for_gateway(settings)));
            }
        }
    )+};
}

here_and_on_a_worker!(
    a_process_takes_input_and_gives_each_line_once,
    its_end_starts_a_turn_with_the_exit_code_and_the_last_output,
    only_its_own_chat_sees_and_stops_it,
    a_stopped_process_may_clean_up_and_nothing_of_it_is_left,
    it_outlives_a_reload_and_a_stopped_turn,
    it_ends_with_the_daemon_and_the_chat_is_told_once,
    it_is_ended_at_its_time_limit,
    a_workspace_has_eight_and_they_take_no_slot,
    status_shows_the_last_lines_of_a_foreground_command,
);

type Start<'a> = &'a dyn Fn(Value) -> World;

fn in_background(command: &str) -> Step {
    call("exec", json!({"command": command, "background": true}))
}

#[track_caller]
fn parsed(result: &str) -> Value {
    serde_json::from_str(result).unwrap_or_else(|_| panic!("the result is not JSON: {result}"))
}

#[track_caller]
fn background(world: &World, command: &str) -> Value {
    parsed(&world.model.results(&world.turn([in_background(command)]))[0])
}

/// Starts a long sleep, and returns its id and its command line.
#[track_caller]
fn sleeper(world: &World) -> (Value, String) {
    let sleep = unique_sleep();
    let started = background(world, &sleep);
    assert_eq!(started["status"], "running", "{started}");
    eventually("the process to start", || running(&sleep));
    (started["process_id"].clone(), sleep)
}

#[track_caller]
fn output(world: &World, id: &Value, wait_seconds: u64) -> Value {
    parsed(
        &world.tool("process", json!({"action": "output", "process_id": id, "wait_seconds": wait_seconds})),
    )
}

fn input(id: &Value, text: &str) -> Value {
    json!({"action": "input", "process_id": id, "text": text})
}

fn a_process_takes_input_and_gives_each_line_once(start: Start) {
    let world = start(json!({}));
    let started = background(&world, "echo ready >&2; sed -u 's/^/got /'");
    let id = &started["process_id"];
    let first = if started["output"] == "" { output(&world, id, 60) } else { started.clone() };
    assert_eq!(first["output"], "ready\n");
    for (text, expected) in [("one", "got one\n"), ("twö\n", "got twö\n")] {
        assert_has(&world.tool("process", input(id, text)), "Sent");
        assert_eq!(output(&world, id, 60)["output"], expected);
    }
    assert_eq!(output(&world, id, 0)["output"], "");
    assert_has(&world.cli(&["audit", "--tool", "process"]).stdout, "twö");
    assert_has(&world.tool("process", json!({"action": "list"})), "sed -u");
    assert_has(&world.tool("process", json!({"action": "stop", "process_id": id})), "was stopped");
    assert_has(&world.tool("process", input(id, "late")), "was stopped");
    assert_has(&world.tool("process", json!({"action": "list"})), "No background command");
    assert_eq!(world.chat.count(&world.direct, "Background process"), 0, "stopping starts no turn");
}

fn its_end_starts_a_turn_with_the_exit_code_and_the_last_output(start: Start) {
    let world = start(json!({}));
    let id = &background(&world, "read go; seq 300000; exit 3")["process_id"];
    world.tool("process", input(id, "go"));
    world.chat.post_with(&world.direct, "exit code 3");
    let told = world.model.requests().last().unwrap().last_message().to_owned();
    assert!(told.contains("299999\n300000\n") && told.len() < 5000, "{told}");

    let rest = output(&world, id, 0);
    let (kept, dropped) =
        (rest["output"].as_str().unwrap(), rest["earlier_bytes_not_kept"].as_u64().unwrap());
    assert_eq!((&rest["exit_code"], kept.len(), dropped), (&json!(3), 100_000, 1_888_895));
    assert!(kept.ends_with("\n300000\n"));
}

fn only_its_own_chat_sees_and_stops_it(start: Start) {
    let world = start(json!({}));
    let ((id, sleep), other) = (sleeper(&world), world.chat.direct(&world.friend));
    let ask_there = |text: &str| world.chat.answer_to(Message::new(&world.friend, &other, text)).text;
    assert_lacks(&ask_there("!ps"), &sleep);
    assert_has(&ask_there(&format!("!stop {id}")), "There is no process");
    let calls = ["output", "input", "stop"]
        .map(|action| call("process", json!({"action": action, "process_id": id, "text": "a"})));
    let results = world.model.results(&world.turn_as(&world.friend, &other, calls));
    assert_eq!(results, vec![format!("Error: there is no process {id} in this chat"); 3]);

    assert_has(&world.ask("!ps"), &sleep);
    assert_has(&world.cli(&["status"]).stdout, &sleep);
    assert!(running(&sleep));
    assert_has(&world.ask(&format!("!stop {id}")), "was stopped");
    eventually("the process to end", || !running(&sleep));
    assert_lacks(&world.ask("!ps"), &sleep);
    assert_lacks(&world.cli(&["status"]).stdout, &sleep);
}

fn a_stopped_process_may_clean_up_and_nothing_of_it_is_left(start: Start) {
    let (world, polite, stubborn) = (start(json!({})), unique_sleep(), unique_sleep());
    let write =
        |path: &str, content: String| world.tool("write_file", json!({"path": path, "content": content}));
    // `chmod` is a supervised call, so the launcher has to go on answering.
    let clean_up = "echo saved > state && chmod 600 state && echo bye; exit";
    write("server.sh", format!("trap '{clean_up}' TERM; {polite} & wait"));
    write("script.sh", format!("(trap '' TERM; exec setsid {stubborn}) & bash server.sh; wait"));
    let id = &background(&world, "bash script.sh")["process_id"];
    eventually("the processes to start", || running(&polite) && running(&stubborn));
    let stopped = parsed(&world.tool("process", json!({"action": "stop", "process_id": id})));
    assert_eq!(stopped["status"], "was stopped");
    assert_has(stopped["output"].as_str().unwrap(), "bye");
    eventually("the processes to end", || !running(&polite) && !running(&stubborn));
    assert_eq!(world.stdout("cat state"), "saved\n");
}

fn it_outlives_a_reload_and_a_stopped_turn(start: Start) {
    let world = start(json!({}));
    let ((id, sleep), foreground) = (sleeper(&world), unique_sleep());
    assert_eq!(world.cli(&["reload"]).code, Some(0));
    world.begin([exec(&foreground)]);
    eventually("the command to start", || running(&foreground));
    world.chat.send(world.message("!stop"));
    eventually("the command to end", || !running(&foreground));
    assert_eq!(output(&world, &id, 0)["status"], "running");
    world.tool("process", json!({"action": "stop", "process_id": id}));
    eventually("the process to end", || !running(&sleep));
}

fn it_ends_with_the_daemon_and_the_chat_is_told_once(start: Start) {
    let mut world = start(json!({}));
    for signal in [Signal::KILL, Signal::TERM] {
        let (id, sleep) = sleeper(&world);
        world.stop(signal);
        eventually("the process to end", || !running(&sleep));
        world.restart();
        assert_has(&world.chat.post_with(&world.direct, &format!("process {id},")).text, "restart");
        assert_has(&output(&world, &id, 0).to_string(), "restart");
        assert!(!running(&sleep));
    }
    let request = world.model.asked(&world.ping());
    assert_eq!(request.entries.iter().filter(|entry| entry.text.contains("Background process")).count(), 2);
    assert_eq!(world.chat.count(&world.direct, "Background process"), 2);
}

fn it_is_ended_at_its_time_limit(start: Start) {
    let (world, sleep) = (start(json!({"tools.exec.background_seconds": 1})), unique_sleep());
    background(&world, &sleep);
    world.chat.post_with(&world.direct, "time limit of 1 s");
    assert!(!running(&sleep));
}

fn a_workspace_has_eight_and_they_take_no_slot(start: Start) {
    let world = start(json!({"tools.exec.max_concurrent": 1}));
    let results = world.model.results(&world.turn((0..9).map(|_| in_background(&unique_sleep()))));
    assert!(results[..8].iter().all(|result| parsed(result)["status"] == "running"), "{results:?}");
    assert_has(&results[8], "8 background processes");
    assert_eq!(world.ask("!ps").matches("running for").count(), 8);
    assert_eq!(world.stdout("echo free"), "free\n");

    let busy = unique_sleep();
    world.begin_as(&world.friend, &world.chat.direct(&world.friend), [exec(&busy)]);
    eventually("the only slot to be taken", || running(&busy));
    world.tool("process", json!({"action": "stop", "process_id": parsed(&results[0])["process_id"]}));
    sleeper(&world);
}

fn status_shows_the_last_lines_of_a_foreground_command(start: Start) {
    let (world, sleep) = (start(json!({})), unique_sleep());
    world.begin([exec(&format!("seq 20 | xargs printf '\\033[32mline-%s\\033[0m\\n'; {sleep}"))]);
    eventually("the command to start", || running(&sleep));
    eventually("its last lines", || {
        world.ask("!status").contains("line-16\nline-17\nline-18\nline-19\nline-20")
    });
}

#[test]
fn a_stopped_process_may_clean_up_under_bubblewrap_too() {
    a_stopped_process_may_clean_up_and_nothing_of_it_is_left(&|_| {
        World::started(json!({"sandbox.backend": "bubblewrap"}))
    });
}

#[test]
fn a_process_may_print_while_it_cleans_up_after_the_daemon_has_gone() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (mut world, sleep) = (World::started(json!({})), unique_sleep());
        world.write(
            "server.sh",
            format!("trap 'echo bye; echo bye >&2; touch saved; exit' TERM; {sleep} & wait"),
        );
        background(&world, "bash server.sh");
        eventually("the process to start", || running(&sleep));
        world.stop(signal);
        eventually("the process to save its state", || world.exists("saved"));
    }
}

#[test]
fn output_waits_for_the_rest_of_a_character() {
    let world = World::started(json!({}));
    let script = r"read go; printf 'a\342'; read go; sleep 1; printf '\202'; sleep 1; printf '\254'; read go";
    world.write("script.sh", script);
    let id = &background(&world, "bash script.sh")["process_id"];
    for expected in ["a", "€"] {
        world.tool("process", input(id, "go"));
        assert_eq!(output(&world, id, 60)["output"], expected);
    }
}

#[test]
fn it_passes_the_same_guard_and_sandbox() {
    let world = World::started(json!({}));
    let refused = background(&world, "sudo true");
    assert!(refused["exit_code"] == -1 && refused["process_id"].is_null(), "{refused}");
    world.write("script.sh", format!("cat {}; echo status $?", world.canary.display()));
    background(&world, "bash script.sh");
    assert_lacks(&world.chat.post_with(&world.direct, "status 1").text, CANARY);
}

#[test]
fn input_gets_the_verdict_that_its_command_would_get_now() {
    let rule = |action| json!({"permissions.rules": [{"tool": "exec", "args": {"command": "^tee"}, "action": action}]});
    let world = World::started(json!({}));
    let id = &background(&world, "tee typed")["process_id"];

    world.configure(rule("deny"));
    assert_eq!(world.cli(&["reload"]).code, Some(0));
    assert_has(&world.tool("process", input(id, "refused")), "denied by rule");

    world.configure(rule("ask"));
    assert_eq!(world.cli(&["reload"]).code, Some(0));
    let job = world.begin([call("process", input(id, "approved"))]);
    let prompt = world.chat.prompt(&world.direct, "text: approved");
    assert_eq!(world.read("typed"), "");
    world.chat.press(&world.owner, &prompt, "Approve");
    world.done(&job);
    eventually("the input to arrive", || world.read("typed") == "approved\n");
}

#[test]
fn input_for_a_shell_is_judged_as_a_command() {
    let world = World::started(json!({"tools.exec.custom_deny_patterns": ["forbidden"]}));
    let id = &background(&world, "bash")["process_id"];
    assert_has(&world.tool("process", input(id, "echo forbidden")), "blocked");
    world.tool("process", input(id, "echo fine"));
    assert_eq!(output(&world, id, 60)["output"], "fine\n");
}

#[test]
fn every_thread_of_a_chat_reaches_its_processes_and_the_first_hears_of_their_end() {
    for mut world in [World::on(Platform::Slack), World::on(Platform::Slack).with_postgres()] {
        world.start(json!({"tools.exec.custom_deny_patterns": ["forbidden"]}));
        let [first, second] = [1, 2].map(|n| world.chat.thread(&world.chat.group(1), n));
        let elsewhere = world.chat.thread(&world.chat.group(2), 1);
        let result = |chat, step| world.model.results(&world.turn_as(&world.owner, chat, [step])).remove(0);
        let ask = |chat, text: &str| {
            world.chat.answer_to(Message { mention: true, ..Message::new(&world.owner, chat, text) }).text
        };
        let sleep = unique_sleep();
        let [sleeper, shell] = [sleep.as_str(), "bash"]
            .map(|command| parsed(&result(&first, in_background(command)))["process_id"].clone());
        eventually("the process to start", || running(&sleep));

        assert_lacks(&ask(&elsewhere, "!ps"), &sleep);
        assert_has(&ask(&elsewhere, &format!("!stop {sleeper}")), "There is no process");
        assert_has(&ask(&second, "!ps"), &sleep);
        assert_has(&result(&second, call("process", json!({"action": "list"}))), &sleep);
        assert_has(&ask(&second, &format!("!stop {sleeper}")), "was stopped");
        eventually("the process to end", || !running(&sleep));
        world.chat.post_with(&first, "was stopped");

        assert_has(&result(&second, call("process", input(&shell, "echo forbidden"))), "blocked");
        assert_has(&result(&second, call("process", input(&shell, "exit 3"))), "Sent");
        world.chat.post_with(&first, "exit code 3");
        assert_eq!(world.chat.count(&second, "exit code 3"), 0);
    }
}

#[test]
fn nobody_types_into_another_persons_workspace() {
    let world = World::started(json!({"agents.defaults.workspace_per_user": true}));
    let [first, second] = [1, 2].map(|n| world.chat.thread(&world.chat.group(1), n));
    let result =
        |person: &str, chat, step| world.model.results(&world.turn_as(person, chat, [step])).remove(0);
    let id = &parsed(&result(&world.owner, &first, in_background("cat")))["process_id"];
    for chat in [&first, &second] {
        assert_has(
            &result(&world.friend, chat, call("process", input(id, "a"))),
            "another person's workspace",
        );
        assert_has(&result(&world.owner, chat, call("process", input(id, "a"))), "Sent");
    }
}

#[test]
fn a_model_that_keeps_restarting_a_command_is_refused_in_the_end() {
    let world = World::started(json!({}));
    world.model.intercept(|request| {
        let last = request.entries.last()?;
        Some(match &last.answers {
            None => in_background("echo ran >> count"),
            Some(_) if last.text.contains("no message from a person") => say("I give up"),
            Some(_) => say("NO_REPLY"),
        })
    });
    world.chat.send(world.message("keep it running"));
    world.chat.post_with(&world.direct, "I give up");
    assert_eq!(world.read("count").lines().count(), 20);
}

#[test]
fn it_ends_with_the_terminal_chat_and_the_next_one_is_told() {
    let (world, sleep) = (World::new(), unique_sleep());
    world.configure(json!({}));
    let job = world.model.script([in_background(&sleep)]);
    assert_has(&world.cli(&["agent", "-m", &job]).stdout, "done");
    assert_eq!(parsed(&world.model.results(&job)[0])["status"], "running");
    eventually("the process to end", || !running(&sleep));
    let next = world.cli(&["agent", "-m", "hello"]);
    assert_eq!(next.code, Some(0));
    assert_has(&next.stdout, "hello");
    assert_has(&(next.stdout + &next.stderr), "ended because of a restart");
}

#[test]
fn the_chat_is_told_when_the_worker_dies() {
    let mut worker = Worker::started(json!({}));
    let world = World::started(worker.for_gateway(json!({})));
    let (_, sleep) = sleeper(&world);
    worker.stop(Signal::KILL);
    world.chat.post_with(&world.direct, "the connection to the worker was lost");
    eventually("the process to end", || !running(&sleep));
    assert_lacks(&world.ask("!ps"), &sleep);
}

#[test]
fn a_released_worker_is_never_sent_the_command_as_an_exec() {
    let execs = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&execs);
    let released = Server::start(Router::new().fallback(async move |Json(body): Json<Value>| {
        match body["plan"]["tool"].as_str().unwrap() {
            "instructions" => {
                (StatusCode::OK, Json(json!({"instructions": {"documents": [], "skills": []}})))
            }
            tool => {
                counted.fetch_add(usize::from(tool == "exec"), Ordering::Relaxed);
                let error = format!("invalid body: unknown variant `{tool}`, expected one of `exec`, `git`");
                (StatusCode::BAD_REQUEST, Json(json!({"error": error})))
            }
        }
    }));
    let world = World::started(json!({"worker.url": released.url, "worker.token": "worker-token-4f1a"}));
    assert_has(background(&world, "echo ran")["error"].as_str().unwrap(), "too old for background commands");
    assert_eq!(execs.load(Ordering::Relaxed), 0);
    assert_has(&world.ask("!ps"), "No background command");
}

#[test]
fn the_workers_exec_route_still_waits_for_its_command() {
    let worker = Worker::started(json!({}));
    assert_eq!(worker.output("w/exec", json!({"command": "echo done", "background": true})), "done\n");
}

/// Release builds have no kill points.
#[cfg(debug_assertions)]
mod kill_points {
    use super::*;

    #[test]
    fn before_each_commit() {
        walk("before");
    }

    #[test]
    fn after_each_commit() {
        walk("after");
    }

    fn walk(side: &str) {
        let points = (1..).take_while(|n| survives(&format!("{side}:{n}"))).count();
        assert!(points >= 9, "only {points} commits were reached");
    }

    /// Plays a process from its start to the answer to its end. Returns whether the kill point was reached.
    fn survives(point: &str) -> bool {
        eprintln!("killing {point}");
        let mut world = World::new();
        world.set_env("KILL_AT_COMMIT", point);
        world.start(json!({}));
        world.env.remove("KILL_AT_COMMIT");
        let job = world.begin([in_background("echo ran >> count; exit 7")]);
        let mut died =
            wait_for(&mut world, |world| world.chat.count(&world.direct, &format!("done {job}")) > 0);
        let has_started = world.exists("count") || world.model.results(&job)[0].contains("process_id");
        if has_started {
            died |= wait_for(&mut world, |world| world.chat.count(&world.direct, "Background process") > 0);
        }
        // A kill in this last turn ends the walk, since it is past the commits of the process.
        let (last, was_killed) = (world.begin([]), died);
        wait_for(&mut world, |world| world.chat.count(&world.direct, &format!("done {last}")) > 0);

        let entries = &world.model.asked(&last).entries;
        let reports = entries
            .iter()
            .filter(|entry| entry.text.starts_with('[') && entry.text.contains("Background process"));
        assert!((usize::from(has_started)..=1).contains(&reports.count()), "its end is reported once");
        assert!(world.read("count").lines().count() <= 1, "it ran twice");
        was_killed
    }

    /// Restarts a dead daemon until `holds`. Returns whether it died.
    fn wait_for(world: &mut World, holds: impl Fn(&World) -> bool) -> bool {
        let mut died = false;
        eventually("the chat to get on", || {
            if world.daemon().has_ended() {
                assert_eq!(world.stop(Signal::KILL).code(), None, "it ended by itself");
                world.restart();
                died = true;
            }
            holds(world)
        });
        died
    }

    /// The report of a restart is itself a commit.
    #[test]
    fn on_each_side_of_reporting_a_restart() {
        let mut world = World::started(json!({}));
        for (earlier, point) in ["before:1", "after:1", "before:2", "after:2"].into_iter().enumerate() {
            sleeper(&world);
            world.stop(Signal::TERM);
            world.set_env("KILL_AT_COMMIT", point);
            world.launch(&["gateway"]);
            world.env.remove("KILL_AT_COMMIT");
            assert_eq!(world.daemon().wait().code(), None);
            world.restart();
            eventually("the notice", || world.chat.count(&world.direct, "restart") > earlier);
            world.ping();
            assert_eq!(world.chat.count(&world.direct, "restart"), earlier + 1, "{point}");
        }
    }
}
