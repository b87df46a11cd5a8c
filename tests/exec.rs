//! The tool `exec`: its result, its environment, its limits and its processes.

use crate::support::*;

#[test]
fn the_result_tells_all_that_happened() {
    let world = World::started(json!({}));
    let result = world.exec("echo out; echo err >&2; exit 3");
    let expected = json!({
        "exit_code": 3, "stdout": "out\n", "stderr": "err\n", "truncated": false, "timed_out": false,
        "duration_ms": result["duration_ms"].as_u64().unwrap(),
    });
    assert_eq!(result, expected);
    assert_ne!(world.exec("no-such-program-here")["exit_code"], 0);
    assert_eq!(world.stdout("cat; test -t 1 || echo no terminal"), "no terminal\n");
    assert_eq!(world.stdout(r"printf 'a\377b'"), "a\u{fffd}b");
}

#[test]
fn the_environment_is_built_anew() {
    let mut world = World::new();
    world.set_env("DATABASE_PASSWORD", CANARY);
    world.write(".bashrc", "echo profile was read");
    world.write(".profile", "echo profile was read");
    world.start(json!({"tools.exec.env": {"GREETING": "hello"}}));
    let listed = world.stdout("env | sort");
    assert_lacks(&listed, CANARY);
    assert_lacks(&listed, "profile was read");
    let inside = world.workspace.display();
    let expected = format!(
        "GREETING=hello HOME={inside} GIT_CONFIG_GLOBAL={inside}/ npm_config_cache={inside}/ WORKSPACE_ID= \
         TMPDIR= LANG= LC_ALL= GIT_TERMINAL_PROMPT=0 PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1"
    );
    for start in expected.split(' ') {
        assert!(listed.lines().any(|line| line.starts_with(start)), "{start} is missing from {listed}");
    }
    assert_eq!(world.stdout("printf 語 | wc -m").trim(), "1");
}

#[test]
fn working_dir_must_lie_inside() {
    let world = World::started(json!({}));
    world.write("app/marker", "");
    std::os::unix::fs::symlink(world.root.join("outside"), world.workspace.join("door")).unwrap();
    let list = |folder: &str| world.tool("exec", json!({"command": "ls", "working_dir": folder}));
    assert_has(&list("app"), "marker");
    for folder in ["door", "../outside", world.root.join("outside").to_str().unwrap()] {
        assert_has(&list(folder), "Command blocked by safety guard");
    }
}

#[test]
fn output_is_capped_at_a_character_boundary() {
    let world = World::started(json!({}));
    let result = world.exec("yes 語語 | head -n 700000; yes | head -c 5000000 >&2");
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| result[name].as_str().unwrap());
    assert_eq!((&result["truncated"], &result["exit_code"]), (&json!(true), &json!(0)));
    assert!((99_000..=100_000).contains(&stdout.len()) && (49_000..=50_000).contains(&stderr.len()));
    assert_lacks(stdout, "\u{fffd}");
}

#[test]
fn a_timeout_keeps_the_output_and_leaves_no_process() {
    let world = World::started(json!({"tools.exec.timeout_seconds": 2}));
    let (child, detached) = (unique_sleep(), unique_sleep());
    let result = world.exec(&format!("echo begun; setsid {detached} & sh -c '{child} & wait'"));
    assert_eq!(
        json!([result["timed_out"], result["exit_code"], result["stdout"]]),
        json!([true, -1, "begun\n"])
    );
    assert!(!running(&child) && !running(&detached));
}

#[test]
fn a_background_process_ends_with_its_command() {
    let world = World::started(json!({}));
    let sleep = unique_sleep();
    let result = world.exec(&format!("{sleep} & echo launched"));
    assert_eq!(result["stdout"], "launched\n");
    assert_has(result["stderr"].as_str().unwrap(), "background");
    assert!(!running(&sleep));
}

#[test]
fn no_process_outlives_a_killed_daemon() {
    let mut world = World::started(json!({}));
    let sleep = unique_sleep();
    world.begin([exec(&format!("setsid {sleep} & wait"))]);
    eventually("the command to start", || running(&sleep));
    world.stop(Signal::KILL);
    eventually("the command to end", || !running(&sleep));
}

#[test]
fn max_concurrent_makes_commands_take_turns() {
    let world = World::started(json!({"tools.exec.max_concurrent": 1}));
    let (command, friends) = ("echo in >> log; sleep 0.3; echo out >> log", world.chat.direct(&world.friend));
    let job = world.begin_as(&world.friend, &friends, [exec(command)]);
    world.exec(command);
    world.done_in(&friends, &job);
    assert_eq!(world.read("log"), "in\nout\nin\nout\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_refused_command_leaves_no_launcher_waiting() {
    let mut world = World::started(json!({"tools.exec.custom_deny_patterns": ["forbidden"]}));
    world.logged("sandbox: ");
    assert_eq!(world.exec("echo forbidden")["exit_code"], -1);
    eventually("the daemon to have no child", || launchers(&mut world).is_empty());
}

#[cfg(target_os = "linux")]
fn launchers(world: &mut World) -> Vec<String> {
    let pid = world.daemon().pid().as_raw_nonzero();
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    children.split_whitespace().map(String::from).collect()
}

/// Runs a command that writes `name`. Returns the launchers while it ran, and the one that is started after it.
#[cfg(target_os = "linux")]
fn launchers_around(world: &mut World, name: &str) -> (Vec<String>, String) {
    let job = world.begin([exec(&format!("touch {name}; while test -e {name}; do sleep 0.01; done"))]);
    eventually("the command to start", || world.exists(name));
    let during = launchers(world);
    std::fs::remove_file(world.workspace.join(name)).unwrap();
    world.done(&job);
    let mut spare = None;
    eventually("a spare launcher", || {
        spare = launchers(world).into_iter().find(|pid| !during.contains(pid));
        spare.is_some()
    });
    (during, spare.unwrap())
}

#[cfg(target_os = "linux")]
#[test]
fn a_sandbox_is_set_up_ahead_and_used_unless_its_folders_were_replaced() {
    let mut world = World::started(json!({}));
    world.logged("sandbox: ");
    let (_, spare) = launchers_around(&mut world, "first");
    let (during, spare_for_old_folder) = launchers_around(&mut world, "second");
    assert!(during.contains(&spare));

    std::fs::rename(&world.workspace, world.workspace.with_extension("old")).unwrap();
    let (_, last) = launchers_around(&mut world, "third");
    eventually("the unsuitable launcher to end", || !launchers(&mut world).contains(&spare_for_old_folder));
    world.stop(Signal::KILL);
    let has_arguments = || std::fs::read(format!("/proc/{last}/cmdline")).is_ok_and(|line| !line.is_empty());
    eventually("the spare launcher to end", || !has_arguments());
}

#[test]
fn commands_have_the_agents_time_zone_unless_they_are_given_another() {
    let mut world = World::started(json!({"agents.defaults.timezone": "Asia/Tokyo"}));
    assert_eq!(world.stdout("date +%z"), "+0900\n");
    world.start(json!({"agents.defaults.timezone": "Asia/Tokyo", "tools.exec.env": {"TZ": "UTC"}}));
    assert_eq!(world.stdout("date +%z"), "+0000\n");
}

#[test]
fn an_unknown_argument_is_an_error_that_lists_the_right_ones() {
    let world = World::started(json!({}));
    let error = world.tool("exec", json!({"command": "touch made", "cwd": "sub"}));
    assert_has(
        &error,
        r#"unknown argument "cwd" for exec. Its arguments are: command, working_dir, timeout"#,
    );
    assert!(!world.exists("made"));
    let job = json!({"action": "add", "cron_expr": "0 9 * * *", "message": "stretch", "tz": "Asia/Tokyo"});
    assert_has(&world.tool("cron", job), "unknown argument");
    assert_has(&world.tool("cron", json!({"action": "list"})), "No jobs");
}

#[test]
fn the_model_gets_both_ends_of_long_output_no_colours_and_a_note_on_a_shortened_timeout() {
    let world = World::started(json!({}));
    let command = r"seq 100000; printf '\033[1;31merror\033[0m: last'";
    let result: Value =
        serde_json::from_str(&world.tool("exec", json!({"command": command, "timeout": 9999}))).unwrap();
    let stdout = result["stdout"].as_str().unwrap();
    assert!(
        stdout.starts_with("1\n2\n") && stdout.ends_with("100000\nerror: last") && stdout.len() <= 100_000
    );
    assert_has(stdout, "bytes are left out");
    assert_has(result["note"].as_str().unwrap(), "from 9999 s to 300 s");
}
