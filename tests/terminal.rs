//! `operator agent`, through pipes and on a terminal.

use crate::support::pty::{CTRL_C, CTRL_D, Pty};
use crate::support::*;

fn answer(world: &World, text: &str) -> Finished {
    world.cli(&["agent", "-m", text])
}

#[test]
fn one_message_gets_its_answer_alone_on_standard_output() {
    let world = World::new();
    world.configure(json!({}));
    let job = world.model.script([exec("touch made")]);
    let finished = answer(&world, &job);
    assert_eq!((finished.code, finished.stdout), (Some(0), format!("done {job}\n")));
    assert!(world.exists("made"));
    assert!(world.chat.look(|scene| scene.connections.is_empty()));
}

#[test]
fn it_works_beside_a_running_gateway_and_leaves_its_turns_alone() {
    let world = World::started(json!({}));
    let in_chat = world.begin([say("for the chat").held()]);
    world.model.asked(&in_chat);
    let job = world.model.script([exec("true")]);
    assert_eq!(answer(&world, &job).stdout, format!("done {job}\n"));
    assert_lacks(&world.model.asked(&job).raw, &in_chat);
    world.model.release();
    world.ping();
    assert_eq!((world.chat.posts(&world.direct).len(), world.model.requests_for(&in_chat).len()), (2, 1));
}

#[test]
fn a_failure_goes_to_standard_error_with_exit_code_1() {
    let world = World::new();
    world.configure(json!({}));
    let finished = answer(&world, &world.model.script([fail(400).saying("No such model")]));
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""));
    assert_has(&finished.stderr, "No such model");
}

#[test]
fn with_no_terminal_an_approval_is_refused() {
    let world = World::new();
    world.configure(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    let job = world.model.script([exec("touch made")]);
    assert_has(&answer(&world, &job).stdout, &job);
    assert!(!world.exists("made"));
}

#[test]
fn commands_work_with_no_config_at_all() {
    let world = World::new();
    assert_has(&answer(&world, "/run expr 4200 + 42").stdout, "4242");
    assert_has(&answer(&world, "/help").stdout, "run");
}

#[test]
fn piped_lines_are_one_conversation() {
    let world = World::new();
    world.configure(json!({}));
    let [first, second] = [(); 2].map(|()| world.model.script([]));
    let finished = world.cli_with_input(&["agent"], &format!("{first}\n{second}\n"));
    assert_eq!(finished.code, Some(0));
    assert_has(&finished.stdout, &format!("done {second}"));
    assert_has(&world.model.asked(&second).raw, &format!("done {first}"));
}

fn chat_on_a_terminal(world: &World) -> Pty {
    let mut pty = Pty::run(world, &["agent"]);
    pty.expect("> ");
    pty
}

#[test]
fn a_line_can_be_edited_and_recalled_in_a_later_run() {
    const HOME: &str = "\x01";
    const UP: &str = "\x1b[A";
    let world = World::new();
    world.configure(json!({}));
    for (keys, answer) in
        [(format!("two{HOME}one \r"), "] one two"), (format!("{UP} three\r"), "] one two three")]
    {
        let mut pty = chat_on_a_terminal(&world);
        pty.press(&keys);
        pty.expect(answer);
        pty.expect("> ");
        pty.press(CTRL_D);
        assert_eq!((pty.exit_code(), pty.echoes()), (Some(0), true));
    }
}

#[test]
fn ctrl_c_stops_a_command_and_the_chat_goes_on() {
    let (world, sleep) = (World::new(), unique_sleep());
    world.configure(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    let mut pty = chat_on_a_terminal(&world);
    pty.press(&format!("{}\r", world.model.script([exec(&sleep)])));
    pty.answer("[y/N]", "y");
    eventually("the command to start", || running(&sleep));
    pty.press(CTRL_C);
    eventually("the command to end", || !running(&sleep));
    pty.answer("> ", "still there");
    pty.expect("echo: ");
}

#[test]
fn markdown_is_rendered_on_a_terminal_and_kept_in_a_pipe() {
    const MARKDOWN: &str =
        "Use **bold** and `code`.\n\n- one two three four five six seven eight\n\n&#27;[2J \x1b[2J";
    let mut world = World::new();
    world.configure(json!({}));
    let shown =
        |world: &World| Pty::finished(world, &["agent", "-m", &world.model.script([say(MARKDOWN)])], 30);
    let styled = shown(&world);
    assert_has(&styled, "Use \x1b[1mbold\x1b[22m and \x1b[36mcode\x1b[39m.");
    assert_has(&styled, "• one two three four five six\n  seven eight");
    assert_lacks(&styled, "\x1b[2J");
    world.set_env("NO_COLOR", 1);
    assert_has(&shown(&world), "Use bold and `code`.");
    let piped = answer(&world, &world.model.script([say(MARKDOWN)])).stdout;
    assert_eq!(piped, MARKDOWN.replace('\x1b', "\\u{1b}") + "\n");
}

#[test]
fn standard_input_is_added_to_the_message_only_when_asked_for() {
    let world = World::new();
    world.configure(json!({}));
    let [with, without] = [(); 2].map(|()| world.model.script([]));
    world.cli_with_input(&["agent", "-m", &without], "the minutes");
    assert_lacks(&world.model.asked(&without).raw, "the minutes");
    let finished =
        world.cli_with_input(&["agent", "-m", &with, "--stdin"], "\u{feff}the minutes\r\nof Monday\r\n");
    assert_eq!(finished.stdout, format!("done {with}\n"));
    assert_has(&world.model.asked(&with).raw, &format!(r#"{with}\n\nthe minutes\nof Monday""#));
}

#[test]
fn standard_input_is_limited_and_never_becomes_a_command() {
    let world = World::new();
    world.configure(json!({}));
    let long = "x".repeat((1 << 20) + 1);
    for (message, input, why) in [
        ("sum up", long.as_str(), "1 MiB"),
        ("/run true", "touch made", "chat command"),
        ("", "/run touch made", "chat command"),
    ] {
        let finished = world.cli_with_input(&["agent", "-m", message, "--stdin"], input);
        assert_eq!(finished.code, Some(1));
        assert_has(&finished.stderr, why);
    }
    assert!(!world.exists("made"));
    assert_eq!(world.cli(&["agent", "--stdin"]).code, Some(2));
}
