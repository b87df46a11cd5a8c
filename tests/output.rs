//! What all commands have in common: wrapping, colour, and notes on standard error.

use crate::support::pty::Pty;
use crate::support::*;

const HOSTILE: &str = "\x1b]0;title\x07\x1b[2J\u{9b}6n";

fn busy_world() -> World {
    let world = World::started(json!({}));
    let words = "several plain words ".repeat(8);
    let job = json!({"action": "add", "every_seconds": 3600, "message": format!("{words}{HOSTILE}")});
    world.turn([call("cron", job), exec(&format!("echo '{words}{HOSTILE}'")), exec("sudo true")]);
    world
}

const COMMANDS: [&[&str]; 9] = [
    &["usage"],
    &["audit"],
    &["status"],
    &["doctor"],
    &["cron", "list"],
    &["config", "show"],
    &["explain", "sudo \x1b[2J"],
    &["cron", "remove", "404"],
    &["agent", "-m", "/help"],
];

#[test]
fn output_fits_the_terminal_and_has_no_escape_sequence_under_no_color() {
    let mut world = busy_world();
    world.set_env("NO_COLOR", 1);
    for args in COMMANDS {
        let screen = Pty::finished(&world, args, 50);
        assert!(!screen.is_empty() && !screen.contains(['\x1b', '\x07', '\u{9b}']), "{args:?}: {screen:?}");
        // A single word, such as a path, may be longer.
        let is_too_long = |line: &&str| line.chars().count() > 50 && line.trim().contains(' ');
        assert_eq!(screen.lines().find(is_too_long), None, "{args:?}");
    }
}

#[test]
fn only_a_terminal_gets_colour() {
    let world = busy_world();
    for args in [&["audit"][..], &["status"], &["doctor"], &["usage"], &["explain", "true"]] {
        assert_has(&Pty::finished(&world, args, 100), "\x1b[0m");
        assert_lacks(&world.cli(args).stdout, "\x1b");
    }
}

#[test]
fn json_escapes_what_a_terminal_would_obey() {
    let world = busy_world();
    let line = world.cli(&["audit", "--json", "--tool", "cron"]).stdout;
    assert_lacks(&line, "\u{9b}");
    assert_has(line.parse::<Value>().unwrap()["arguments"]["message"].as_str().unwrap(), HOSTILE);
}

#[test]
fn a_table_narrows_its_text_columns() {
    let mut world = World::new();
    world.set_env("NO_COLOR", 1);
    world.start(json!({"model_list": [world.model.entry("a-model-with-a-very-long-name", "openai/test")]}));
    world.ping();
    let screen = Pty::finished(&world, &["usage"], 72);
    assert!(screen.lines().count() > 2 && screen.lines().all(|line| line.len() <= 72), "{screen}");
    assert!(screen.lines().next().unwrap().ends_with("COST"), "{screen}");
    assert_eq!(world.cli(&["usage"]).stdout.lines().count(), 2);
}

#[test]
fn finding_nothing_and_doing_something_are_said_on_standard_error() {
    let mut world = World::new();
    world.configure(json!({}));
    for is_started in [false, true] {
        if is_started {
            world.restart();
        }
        for args in [&["cron", "list"][..], &["usage"], &["audit"], &["history"]] {
            let finished = world.cli(args);
            assert_eq!((finished.code, finished.stdout.as_str()), (Some(0), ""), "{args:?}");
            assert!(finished.stderr.starts_with("No "), "{finished:?}");
        }
    }
    assert_eq!(world.cli(&["reload"]).stderr, "Reloaded.\n");
    assert_eq!(Pty::finished(&world, &["reload"], 80), "Reloaded.\n");
}
