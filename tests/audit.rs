//! `operator audit`: one line for each tool call.

use crate::support::pty::Pty;
use crate::support::*;

#[track_caller]
fn trail(world: &World, filters: &[&str]) -> Vec<Value> {
    let finished = world.cli(&[&["audit", "--json"], filters].concat());
    assert_eq!(finished.code, Some(0), "{finished:?}");
    finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

on_both_databases!(
    each_call_is_recorded_with_its_verdict_approver_and_outcome,
    the_last_calls_are_counted_after_the_filters_and_only_a_terminal_gets_a_header,
);

fn each_call_is_recorded_with_its_verdict_approver_and_outcome(mut world: World) {
    world.start(json!({
        "permissions.rules": [{"tool": "write_file", "action": "ask"}],
        "channel.approvers": [world.friend],
    }));
    let group = world.chat.group(1);
    let write = call("write_file", json!({"path": "notes.txt", "content": "x"}));
    let job =
        world.begin_as(&world.owner, &group, [exec("exit 7"), exec("cat ../outside/canary.txt"), write]);
    world.chat.press(&world.friend, &world.chat.prompt(&group, "notes.txt"), "Approve");
    world.done_in(&group, &job);

    let rows = trail(&world, &[]);
    let summary: Vec<_> = rows.iter().map(|row| json!([row["tool"], row["verdict"]])).collect();
    assert_eq!(json!(summary), json!([["exec", "allow"], ["exec", "deny"], ["write_file", "ask"]]));
    for (row, field, expected) in [
        (0, "sender", world.owner.as_str()),
        (0, "conversation", &group.id),
        (0, "arguments", "exit 7"),
        (0, "profile", "workspace-write"),
        (0, "outcome", "7"),
        (2, "approver", &world.friend),
    ] {
        assert_has(&rows[row][field].to_string(), expected);
    }
    assert!(rows[0]["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert!(rows[1..].iter().all(|row| row["rule"].as_str().is_some_and(|rule| !rule.is_empty())));
    assert_eq!(trail(&world, &["--tool", "write_file"]), rows[2..]);
    assert_eq!(trail(&world, &["--sender", &world.owner, "--conversation", "telegram"]), rows);
}

#[test]
fn the_intent_is_on_record_before_the_effect_and_stays_after_a_crash() {
    let mut world = World::started(json!({}));
    let sleep = unique_sleep();
    let job = world.begin([exec(&sleep)]);
    eventually("the command to start", || running(&sleep));
    assert_has(&trail(&world, &[])[0].to_string(), &sleep);
    world.crash_and_restart();
    world.done(&job);
    let rows = trail(&world, &[]);
    assert_eq!(rows.len(), 1);
    assert_has(rows[0]["outcome"].as_str().unwrap(), "unknown");
}

/// [`World::cli`] fails on a secret in the output.
#[test]
fn arguments_can_neither_leak_a_secret_nor_forge_a_line() {
    let world = World::started(json!({}));
    world.exec(&format!("echo '{}\n\u{1b}[2K' > /dev/null", model::API_KEY));
    assert_eq!(trail(&world, &[]).len(), 1);
    let text = world.cli(&["audit"]).stdout;
    assert!(text.lines().any(|line| line.contains("echo") && line.contains("/dev/null")), "{text}");
    assert_lacks(&text, "\u{1b}");
}

#[test]
fn a_denial_names_who_denied() {
    let world = World::started(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    let job = world.begin([exec("true")]);
    world.chat.press(&world.owner, &world.chat.prompt(&world.direct, "true"), "Deny");
    world.done(&job);
    assert_eq!(trail(&world, &[])[0]["outcome"], format!("not run: denied by telegram:{}", world.owner));
}

#[test]
fn each_refusal_is_one_line_in_the_log_without_its_arguments() {
    let mut world = World::new();
    world.set_env("RUST_LOG", "info");
    world.start(json!({}));
    let long = format!("echo {}; sudo ls private-words", "a ".repeat(2_000));
    world.turn([exec("true"), exec(&long), call("read_file", json!({"path": "../private-words"}))]);
    eventually("two refusals", || world.log().matches("refused a call").count() == 2);
    assert_lacks(&world.log(), "private-words");
    let verdicts: Vec<_> =
        trail(&world, &["--tool", "exec"]).iter().map(|row| row["verdict"].clone()).collect();
    assert_eq!(verdicts, ["allow", "deny"]);
}

fn the_last_calls_are_counted_after_the_filters_and_only_a_terminal_gets_a_header(mut world: World) {
    world.start(json!({}));
    world.turn([exec("echo 1"), exec("echo 2"), exec("echo 3"), exec("sudo 4")]);
    let all = trail(&world, &[]);
    assert_eq!(trail(&world, &["-n", "2"]), all[2..]);
    assert_eq!(trail(&world, &["-n", "2", "--verdict", "allow"]), all[1..3]);
    assert_eq!(trail(&world, &["-n", "9", "--since", "Yesterday"]), all);
    assert!(trail(&world, &["-n", "0"]).is_empty());
    let fields: Vec<_> = world.cli(&["audit"]).stdout.lines().map(|line| line.split('\t').count()).collect();
    assert_eq!(fields, [10; 4]);
    let screen = Pty::finished(&world, &["audit"], 80);
    assert_eq!(screen.matches("VERDICT").count(), 1);
    assert_has(&screen, "command: echo 2");
}

#[test]
fn following_waits_for_the_store_and_shows_a_call_again_when_it_ends() {
    let mut world = World::new();
    world.configure(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    let mut pty = Pty::run(&world, &["audit", "--follow", "--tool", "exec"]);
    pty.expect("Waiting for tool calls");
    world.restart();
    world.begin([call("list_dir", json!({"path": "."})), exec("exit 7")]);
    pty.expect("waiting for approval");
    world.chat.press(&world.owner, &world.chat.prompt(&world.direct, "exit 7"), "Approve");
    pty.expect("exit 7; rule");
    assert_lacks(&pty.screen(), "list_dir");
    assert_eq!(pty.screen().matches("waiting for approval").count(), 1);
}
