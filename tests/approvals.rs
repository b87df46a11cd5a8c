//! Calls that wait for a person's yes or no.

use crate::support::*;

const COUNT: &str = "echo ran >> count";

fn asking(mut settings: Value) -> Value {
    settings["permissions.rules"] = json!([{"tool": "exec", "action": "ask"}]);
    settings
}

/// Starts a turn that wants to run [`COUNT`]; returns its job and the request for approval.
#[track_caller]
fn request(world: &World) -> (String, Message) {
    (world.begin([exec(COUNT)]), world.chat.prompt(&world.direct, COUNT))
}

/// The request as it stands once its buttons are gone or, without edits, the message that follows it up.
#[track_caller]
fn closed(world: &World, prompt: &Message) -> Message {
    let can_edit = world.chat.platform.has(Ability::Edits);
    world.chat.post_where(&prompt.chat, "the request to be closed", |post| {
        post.buttons.is_empty() && if can_edit { post.id == prompt.id } else { post.text.contains(COUNT) }
    })
}

on_every_platform_and_postgres!(
    only_an_approver_decides: Buttons + Groups,
    an_approval_survives_a_crash_and_is_used_once: Buttons,
    a_denial_is_the_result: Buttons
);

fn only_an_approver_decides(mut world: World) {
    // The stranger is listed, but does not pass `allow_from`.
    world.start(asking(json!({"channel.approvers": [world.friend, world.stranger]})));
    let group = world.chat.group(1);
    let job = world.begin_as(&world.owner, &group, [exec(COUNT)]);
    let prompt = world.chat.prompt(&group, COUNT);
    // Had any of these counted, the command would never run.
    world.chat.press(&world.stranger, &prompt, "Deny");
    world.chat.press(&world.owner, &prompt, "Deny");
    world.chat.send(Message { mention: true, ..Message::new(&world.owner, &prompt.chat, "!deny") });
    world.ping();
    assert_eq!(world.read("count"), "");
    world.chat.press(&world.friend, &prompt, "Approve");
    world.done_in(&group, &job);
    assert_eq!(world.read("count"), "ran\n");
    assert_mentions(&closed(&world, &prompt).text, &["user2", "nick2", &world.friend.to_lowercase()]);
    world.chat.until("the presses to be acknowledged", |scene| scene.spinners <= 1);
}

fn an_approval_survives_a_crash_and_is_used_once(mut world: World) {
    world.start(asking(json!({})));
    let (job, prompt) = request(&world);
    world.crash_and_restart();
    world.chat.press(&world.owner, &prompt, "Approve");
    world.chat.press(&world.owner, &prompt, "Approve");
    world.done(&job);
    world.ping();
    assert_eq!(world.read("count"), "ran\n");
}

fn a_denial_is_the_result(mut world: World) {
    world.start(asking(json!({})));
    let (job, prompt) = request(&world);
    world.chat.press(&world.owner, &prompt, "Deny");
    world.done(&job);
    assert_mentions(&world.model.results(&job)[0], &["denied"]);
    assert_mentions(&closed(&world, &prompt).text, &["denied"]);
    assert!(!world.exists("count"));
}

on_both_databases!(
    with_no_approvers_only_the_requester_decides,
    commands_answer_too_and_later_messages_wait,
    an_old_button_does_not_approve_the_next_call,
    an_expiry_is_the_result_and_the_message_says_so,
    stop_voids_a_pending_approval,
    an_approved_call_is_judged_again,
    an_approval_lifts_neither_a_denial_nor_the_sandbox,
    the_request_shows_the_exact_command_with_hidden_characters_made_visible,
    the_request_says_what_and_why_once_and_then_who_decided,
    a_line_feed_in_a_path_cannot_pass_for_its_end,
    approve_with_other_words_approves_nothing_and_each_step_is_logged,
);

fn with_no_approvers_only_the_requester_decides(mut world: World) {
    world.start(asking(json!({})));
    let group = world.chat.group(1);
    let job = world.begin_as(&world.owner, &group, [exec(COUNT)]);
    let prompt = world.chat.prompt(&group, COUNT);
    world.chat.press(&world.friend, &prompt, "Approve");
    world.chat.press(&world.owner, &prompt, "Deny");
    world.done_in(&group, &job);
    assert!(!world.exists("count"));
}

fn commands_answer_too_and_later_messages_wait(mut world: World) {
    world.queue_follow_ups();
    world.start(asking(json!({})));
    for answer in ["/approve", "!deny"] {
        let (job, prompt) = request(&world);
        let later = world.begin([]);
        world.ask("/status");
        assert!(world.model.requests_for(&later).is_empty());
        world.chat.send(world.message(answer));
        assert!(world.done(&job).id < world.done(&later).id);
        closed(&world, &prompt);
        assert_eq!(world.read("count"), "ran\n");
    }
    assert_mentions(&world.ask("/approve"), &["no ", "nothing"]);
}

fn an_old_button_does_not_approve_the_next_call(mut world: World) {
    world.start(asking(json!({})));
    let job = world.begin([exec(COUNT).and(exec("touch second"))]);
    let first = world.chat.prompt(&world.direct, COUNT);
    world.chat.press(&world.owner, &first, "Approve");
    let second = world.chat.prompt(&world.direct, "touch second");
    world.chat.press(&world.owner, &first, "Approve");
    world.chat.press(&world.owner, &second, "Deny");
    world.done(&job);
    assert_eq!((world.read("count").as_str(), world.exists("second")), ("ran\n", false));
}

fn an_expiry_is_the_result_and_the_message_says_so(mut world: World) {
    world.start(asking(json!({"permissions.approval_timeout_seconds": 1})));
    let job = world.turn([exec(COUNT)]);
    assert_mentions(&world.model.results(&job)[0], &["expired"]);
    let said = |post: &Message| post.text.to_lowercase().contains("expired") && post.buttons.is_empty();
    world.chat.post_where(&world.direct, "word of the expiry", said);
    assert!(!world.exists("count"));
}

fn stop_voids_a_pending_approval(mut world: World) {
    world.start(asking(json!({})));
    let (_, prompt) = request(&world);
    world.chat.send(world.message("/stop"));
    closed(&world, &prompt);
    world.chat.press(&world.owner, &prompt, "Approve");
    world.ping();
    assert!(!world.exists("count"));
}

fn an_approved_call_is_judged_again(mut world: World) {
    world.start(asking(json!({})));
    let (job, prompt) = request(&world);
    world.start(asking(json!({"tools.exec.custom_deny_patterns": ["count"]})));
    world.chat.press(&world.owner, &prompt, "Approve");
    world.done(&job);
    assert_has(&world.model.results(&job)[0], "Command blocked by safety guard");
    assert!(!world.exists("count"));
}

fn an_approval_lifts_neither_a_denial_nor_the_sandbox(mut world: World) {
    world.start(asking(json!({})));
    assert_eq!(world.exec("cat ../outside/canary.txt")["exit_code"], -1);
    world.write("peek.sh", format!("echo started; cat {}", world.canary.display()));
    let job = world.begin([exec("sh peek.sh")]);
    world.chat.press(&world.owner, &world.chat.prompt(&world.direct, "sh peek.sh"), "Approve");
    world.done(&job);
    assert_has(&world.model.results(&job)[0], "started");
    assert_lacks(&world.model.results(&job)[0], CANARY);
}

fn the_request_shows_the_exact_command_with_hidden_characters_made_visible(mut world: World) {
    world.start(asking(json!({})));
    world.begin([exec("echo '<b>*a*</b> & \u{202e}txt.exe \u{1b}[2K'")]);
    let prompt = world.chat.prompt(&world.direct, "echo '<b>*a*</b> & ");
    assert!(!prompt.text.contains(['\u{202e}', '\u{1b}']), "{:?}", prompt.text);
    assert_mentions(&prompt.text, &["202e"]);
}

fn the_request_says_what_and_why_once_and_then_who_decided(mut world: World) {
    world.start(asking(json!({})));
    let (_, prompt) = request(&world);
    let lines = |post: &Message| -> Vec<String> {
        post.text.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect()
    };
    let why = "The owner wants to approve such calls. Rule: permissions.rules[0]";
    assert_eq!(lines(&prompt), ["Approval needed", COUNT, why]);
    world.chat.press(&world.owner, &prompt, "Approve");
    assert_eq!(lines(&closed(&world, &prompt)), [&format!("Approved by user1 ({})", world.owner), COUNT]);
}

fn a_line_feed_in_a_path_cannot_pass_for_its_end(mut world: World) {
    world.start(json!({"permissions.rules": [{"tool": "write_file", "action": "ask"}]}));
    world.begin([call("write_file", json!({"path": "notes.txt\nmore", "content": "x"}))]);
    assert_has(&world.chat.prompt(&world.direct, "notes.txt").text, "notes.txt<U+000A>more");
}

fn approve_with_other_words_approves_nothing_and_each_step_is_logged(mut world: World) {
    world.start(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    let job = world.begin([exec("touch made")]);
    world.chat.prompt(&world.direct, "touch made");
    assert_has(&world.ask("/approve no, wait"), "Nothing was approved");
    world.chat.send(world.message("/deny"));
    world.done(&job);
    assert!(!world.exists("made"));
    for line in ["a call waits for approval", "an approval was answered", "a turn has ended"] {
        world.logged(line);
    }
}
