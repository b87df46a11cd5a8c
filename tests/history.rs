//! `operator history`.

use crate::support::pty::Pty;
use crate::support::*;

fn objects(world: &World, args: &[&str]) -> Vec<Value> {
    let finished = world.cli(&[&["history", "--json"], args].concat());
    finished.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn conversations_are_listed_newest_first_and_each_has_its_own_transcript() {
    let world = World::started(json!({}));
    let group = world.chat.group(1);
    let job = world.turn([exec("seq 101 120")]);
    let in_group = world.turn_as(&world.friend, &group, []);
    let names = [&group, &world.direct].map(|chat| format!("telegram:{}", chat.id));
    let listed: Vec<_> = objects(&world, &[]).iter().map(|row| row["conversation"].clone()).collect();
    assert_eq!(json!(listed), json!(names));
    let table = world.cli(&["history"]).stdout;
    assert!(table.lines().nth(1).unwrap().ends_with(&format!("done {in_group}")), "{table}");

    let entries = objects(&world, &[&names[1]]);
    let said: Vec<_> = entries.iter().map(|entry| json!([entry["kind"], entry["text"]])).collect();
    assert_eq!(
        json!(said),
        json!([["words", job], ["call", "seq 101 120"], ["words", format!("done {job}")]])
    );
    assert_has(entries[0]["speaker"].as_str().unwrap(), &world.owner);
    assert_has(entries[1]["call"]["output"].as_str().unwrap(), "120");
    let text = world.cli(&["history", &names[1]]).stdout;
    for part in [
        "called exec\n  seq 101 120\n    101\n",
        "12 more lines",
        "→ exit 0",
        &format!("bot\n  done {job}\n"),
    ] {
        assert_has(&text, part);
    }
    assert_lacks(&text, &in_group);
}

/// [`World::cli`] fails on a secret in the output.
#[test]
fn a_message_can_neither_leak_a_secret_nor_command_the_terminal_nor_forge_a_heading() {
    let mut world = World::new();
    world.set_env("NO_COLOR", 1);
    world.configure(json!({}));
    let long = "word ".repeat(40);
    let message =
        format!("{} \x1b[2J\u{9b}6n\r\n2026-01-01 00:00:00  bot\n{long}{}", model::API_KEY, "x".repeat(200));
    world.command(&["agent", "-m", &message]).output().unwrap();
    world.cli(&["history", "--json", "terminal:local"]);
    for (args, headings) in [(&["history"][..], 2), (&["history", "terminal:local"], 2)] {
        let screen = Pty::finished(&world, args, 70);
        world.assert_clean(&screen);
        assert!(!screen.contains(['\x1b', '\u{9b}', '\r']), "{screen:?}");
        assert!(screen.lines().all(|line| line.chars().count() <= 70), "{screen}");
        assert_eq!(
            screen.lines().filter(|line| line.starts_with(|c| c != ' ')).count(),
            headings,
            "{screen}"
        );
    }
}

#[test]
fn an_unknown_conversation_is_an_error() {
    let world = World::started(json!({}));
    let finished = world.cli(&["history", "telegram:404"]);
    assert_eq!(finished.code, Some(1));
    assert_has(&finished.stderr, "no conversation telegram:404");
}
