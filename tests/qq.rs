//! What is particular to QQ's official API.

use crate::support::*;

fn started(settings: Value) -> World {
    let mut world = World::on(Platform::Qq);
    world.start(settings);
    world
}

/// The stand-in's groups take only replies, and drop one whose `msg_seq` they have seen.
#[test]
fn each_part_is_a_reply_with_a_number_of_its_own() {
    let world = started(json!({}));
    let group = world.chat.group(1);
    let text: String = (1..=3).map(|n| format!("part{n} {}\n\n", "x".repeat(3000))).collect();
    world.begin_as(&world.owner, &group, [say(&text)]);
    world.chat.post_with(&group, "part3");
    assert_eq!(world.chat.posts(&group).len(), 3);
}

#[test]
fn past_the_reply_budget_a_direct_chat_gets_the_rest_and_a_group_waits_for_its_next_message() {
    let mut world = started(json!({}));
    world.write("tides.txt", "high at noon");
    let six_files = || (0..6).map(|_| call("send_file", json!({"path": "tides.txt"})));
    world.turn(six_files());
    assert_eq!(world.chat.posts(&world.direct)[5].file.as_ref().unwrap().bytes, b"high at noon");

    let group = world.chat.group(1);
    let job = world.begin_as(&world.owner, &group, six_files());
    world.logged("is held until");
    eventually("the turn's last request", || world.model.requests_for(&job).len() == 7);
    assert_eq!(world.chat.posts(&group).len(), 5);
    world.restart();
    let next = world.turn_as(&world.owner, &group, []);
    assert!(world.done_in(&group, &job).id < world.done_in(&group, &next).id);
    assert_eq!(world.chat.posts(&group).len(), 8);
}

#[test]
fn an_account_number_is_an_error_that_points_to_onebot_and_an_openid_may_be_in_lower_case() {
    let mut world = World::on(Platform::Qq);
    world.configure(json!({"channel.allow_from": [123_456_789]}));
    let finished = world.cli(&["gateway"]);
    assert_eq!(finished.code, Some(78));
    assert_has(&finished.stderr, "onebot");
    world.start(json!({"channel.allow_from": [world.owner.to_lowercase()]}));
    world.ping();
}

#[test]
fn a_crash_resumes_the_session_and_saves_no_file_twice() {
    let mut world = started(json!({}));
    let (job, file) = (world.model.script([]), Some(File::new("a.txt", "text/plain", "a")));
    let id = world.chat.send(Message { file, ..world.message(&job) });
    world.done(&job);
    world.crash_and_restart();
    world.chat.redeliver(id);
    world.ping();
    assert_eq!(world.chat.look(|scene| (scene.logins.len(), scene.resumes, scene.downloads)), (1, 1, 1));
}

#[test]
fn a_failed_token_request_does_not_end_reconnection() {
    let world = started(json!({}));
    world.ping();
    world.chat.change(|scene| scene.hang_up_on = Some("accesstoken"));
    world.chat.interject(Frame::Close(4004));
    world.chat.until("a second request for a token", |scene| scene.turned_away >= 2);
    world.chat.change(|scene| scene.hang_up_on = None);
    world.ping();
}

#[test]
fn after_4009_the_session_is_resumed_and_a_send_that_only_seems_to_work_is_repeated() {
    let world = started(json!({}));
    world.ping();
    world.chat.interject(Frame::Close(4009));
    world.chat.change(|scene| scene.faults = [Fault::ServerError].into());
    assert_eq!(world.told([say("arrived")]), "arrived");
    assert_eq!(world.chat.look(|scene| (scene.logins.len(), scene.resumes)), (1, 1));
}

#[test]
fn an_ended_session_and_a_refused_button_intent_each_lead_to_a_new_login() {
    let world = started(json!({}));
    world.ping();
    world.chat.change(|scene| scene.refuse_resume = true);
    world.chat.cut_connections();
    world.chat.until("a second login", |scene| scene.logins.len() == 2);
    world.ping();
    world.chat.interject(Frame::Close(4014));
    world.chat.until("a third login", |scene| scene.logins.len() == 3);
    world.ping();
    assert_eq!(world.chat.look(|scene| scene.logins.clone()), [3 << 25, 3 << 25, 1 << 25]);
}

/// The stand-in counts such a tag as a broken rule.
#[test]
fn tags_stay_text_in_markdown_in_code_and_in_plain_text() {
    let world = started(json!({}));
    for faults in [vec![], vec![Fault::BadMarkup]] {
        world.chat.change(|scene| scene.faults = faults.into());
        let told = world.told([say("<qqbot-at-everyone /> `<QQBOT-at-everyone />` <@all>")]);
        assert_lacks(&told, "<@");
        assert_eq!(told.replace('\u{200b}', ""), "<qqbot-at-everyone /> <QQBOT-at-everyone /> <@all>");
    }
}

#[test]
fn a_refused_link_costs_no_reply() {
    let world = started(json!({}));
    assert_has(&world.told([say("See https://unregistered.test/a")]), "See https[:]//unregistered[.]test/a");
}

#[test]
fn an_approval_without_its_buttons_says_what_to_type() {
    let world = started(json!({"permissions.rules": [{"tool": "exec", "action": "ask"}]}));
    world.chat.change(|scene| scene.faults = [Fault::BadMarkup].into());
    let job = world.begin([exec("touch made")]);
    assert!(world.chat.post_with(&world.direct, "/approve").buttons.is_empty());
    world.chat.send(world.message("/approve"));
    world.done(&job);
    assert!(world.exists("made"));
}
